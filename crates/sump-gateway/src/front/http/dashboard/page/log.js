// A server's log, which follows along for as long as it is scrolled to its end.

import { explain, readLog } from "./api.js";
import { button, make, setNotice, span } from "./dom.js";
import { clock } from "./format.js";

const KEPT_LINES = 1000;

/** @param {import("./api.js").LogLine} line */
function row({ time, text }) {
  const source = /^(sump|stdout): /.exec(text)?.[1] ?? "";
  const when = make("time", { title: time }, clock(new Date(time)));
  return make("div", {}, when, " ", span(source, text));
}

/**
 * One scrolling box of lines: all of them, or those of the whole stored log that hold `find`.
 * @param {string} server
 * @param {string} find
 * @param {() => void} onChange
 */
function linesView(server, find, onChange) {
  const element = make("div", { className: "lines", role: "log", ariaLabel: "Log", tabIndex: 0 });
  // A chatty server would leave a screen reader no time to say anything else.
  element.ariaLive = "off";
  const view = { element, isFollowing: true, problem: "", follow, restore, update };
  let [next, isReading, lastTop] = ["", false, 0];

  function follow() {
    element.scrollTo({ top: element.scrollHeight });
  }

  /** A box that was out of the page has lost its position. */
  function restore() {
    if (view.isFollowing) follow();
    else element.scrollTo({ top: lastTop });
  }

  element.onscroll = () => {
    if (!element.checkVisibility()) return;
    // The end also moves away when the box shrinks, and only scrolling up should pause.
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 8;
    view.isFollowing = isAtEnd || (view.isFollowing && element.scrollTop >= lastTop);
    lastTop = element.scrollTop;
    onChange();
  };
  new ResizeObserver(restore).observe(element);

  /** @param {import("./api.js").Excerpt} excerpt */
  function append(excerpt) {
    const rows = excerpt.lines.map(row);
    if (excerpt.skipped && (next || find)) {
      const text = `${next ? "Lines" : "Earlier matches"} skipped. See: sump logs ${server}`;
      rows.unshift(make("div", { className: "gap" }, text));
    }
    next = excerpt.next;
    element.dataset.empty = find ? "No stored line matches." : "Nothing is logged yet.";
    if (!rows.length) return;
    element.append(...rows.slice(-KEPT_LINES));
    if (element.childElementCount > KEPT_LINES || rows.length > KEPT_LINES) {
      while (element.childElementCount >= KEPT_LINES) element.firstElementChild?.remove();
      element.prepend(make("div", { className: "gap" }, `For earlier lines: sump logs ${server}`));
    }
    follow();
  }

  async function update() {
    if (isReading || !view.isFollowing) return;
    isReading = true;
    try {
      const excerpt = await readLog(server, next, find);
      if (view.isFollowing) append(excerpt);
      view.problem = "";
    } catch (error) {
      view.problem = explain(error);
    }
    isReading = false;
    onChange();
  }

  return view;
}

/** @param {string} server */
export function logView(server) {
  // The whole log stays as it is during a search, so it is found again at the same position.
  const whole = linesView(server, "", showState);
  let shown = whole;
  const problem = make("p", { className: "alert", hidden: true });
  const filter = make("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter log" });
  const resume = button("Paused. Follow again", () => {
    shown.follow();
    shown.element.focus();
  });
  resume.hidden = true;

  function showState() {
    resume.hidden = shown.isFollowing;
    setNotice(problem, shown.isFollowing ? shown.problem : null);
  }

  let typing = 0;
  filter.oninput = () => {
    const next = filter.value ? linesView(server, filter.value, showState) : whole;
    if (next !== shown) shown.element.replaceWith(next.element);
    shown = next;
    shown.restore();
    showState();
    // A search reads the whole log, so it waits for a pause in the typing.
    clearTimeout(typing);
    typing = window.setTimeout(shown.update, 200);
  };

  const heading = make("header", {}, make("h3", {}, "Log"), resume, filter);
  const element = make("section", { className: "log" }, heading, problem, whole.element);
  return { element, update: () => shown.update() };
}
