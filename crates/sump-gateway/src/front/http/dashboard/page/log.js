// A server's log, which follows along for as long as it is scrolled to its end.

import { explain, readLog } from "./api.js";
import { button, make, setNotice, span } from "./dom.js";

const KEPT_LINES = 1000;

const CLOCK = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

/** @param {import("./api.js").LogLine} line */
function row({ time, text }) {
  const when = new Date(time);
  const clock = Number.isNaN(when.getTime()) ? "" : CLOCK.format(when);
  const source = /^(sump|stdout): /.exec(text)?.[1] ?? "";
  return make("div", {}, make("time", { title: time }, clock), " ", span(source, text));
}

/** @param {string} server */
export function logView(server) {
  let [next, isReading, isFollowing] = ["", false, true];
  const lines = make("div", { className: "lines", role: "log", ariaLabel: "Log", tabIndex: 0 });
  // A chatty server would leave a screen reader no time to say anything else.
  lines.ariaLive = "off";
  const problem = make("p", { className: "alert", hidden: true });
  const filter = make("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter log" });
  const toEnd = () => lines.scrollTo({ top: lines.scrollHeight });
  const resume = button("Paused. Follow again", () => {
    toEnd();
    lines.focus();
  });
  resume.hidden = true;

  /** @param {Element} line */
  function sift(line) {
    const isWanted = line.textContent?.toLowerCase().includes(filter.value.toLowerCase());
    line.toggleAttribute("hidden", !isWanted);
  }

  filter.oninput = () => {
    [...lines.children].forEach(sift);
    toEnd();
  };
  let lastTop = 0;
  lines.onscroll = () => {
    // The end also moves away when the box shrinks, and only scrolling up should pause.
    const isAtEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 8;
    isFollowing = isAtEnd || (isFollowing && lines.scrollTop >= lastTop);
    lastTop = lines.scrollTop;
    resume.hidden = isFollowing;
  };
  // The log's box changes with the form beside it, and is scrolled to the top when put back.
  new ResizeObserver(() => isFollowing && toEnd()).observe(lines);

  /** @param {import("./api.js").Excerpt} excerpt */
  function append(excerpt) {
    const rows = excerpt.lines.slice(-KEPT_LINES).map(row);
    if (excerpt.skipped && next) {
      rows.unshift(make("div", { className: "gap" }, `Lines skipped. See: sump logs ${server}`));
    }
    next = excerpt.next;
    if (!rows.length) return;
    rows.forEach(sift);
    lines.append(...rows);
    while (lines.childElementCount > KEPT_LINES) lines.firstElementChild?.remove();
    toEnd();
  }

  async function update() {
    if (isReading || !isFollowing) return;
    isReading = true;
    try {
      const excerpt = await readLog(server, next);
      if (isFollowing) append(excerpt);
      setNotice(problem, null);
    } catch (error) {
      setNotice(problem, explain(error));
    } finally {
      isReading = false;
    }
  }

  const heading = make("header", {}, make("h3", {}, "Log"), resume, filter);
  return { element: make("section", { className: "log" }, heading, problem, lines), update };
}
