// The calls that wait for a yes. A new one is added at the end, and one that has ended keeps its
// place, so that neither moves a button under a finger.

import { answerPending, explain } from "./api.js";
import { button, keyedList, make, setText } from "./dom.js";
import { pretty, visible } from "./json.js";
import { longText } from "./text.js";

/**
 * @typedef {import("./api.js").PendingCall} PendingCall
 * @typedef {{key: string, call: PendingCall, hasEnded: boolean}} Entry
 */

/** Nobody has read a call in less time, so an earlier press was meant for something else. */
const READING_MS = 700;

/** Ended calls give way only when this many are listed. */
const MAX_ENTRIES = 200;

/** @param {unknown} values */
function argumentsView(values) {
  try {
    return longText(pretty(values), "arguments.json");
  } catch {
    return make("p", { className: "alert" }, "Its arguments are nested too deeply to be shown.");
  }
}

/**
 * @param {Entry} first
 * @param {() => void} refresh
 * @returns {import("./dom.js").View<Entry>}
 */
function entry({ call }, refresh) {
  const verdict = make("span", { role: "status" });
  let state = "new";
  /** @param {"new" | "open" | "answered" | "ended"} next */
  function become(next) {
    state = next;
    for (const it of buttons) it.ariaDisabled = next === "open" ? null : "true";
  }

  /** @param {"approve" | "refuse"} answer */
  async function act(answer) {
    holdIfMoved();
    if (state !== "open") return;
    become("answered");
    try {
      await answerPending(call.id, answer);
      setText(verdict, answer === "approve" ? "Approved." : "Refused.");
    } catch (error) {
      setText(verdict, explain(error));
      become("open");
    }
    refresh();
  }

  const buttons = [button("Refuse", () => act("refuse")), button("Approve", () => act("approve"))];
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let opening;
  /** The buttons wait when they first appear, and again whenever something has moved them. */
  function hold() {
    become("new");
    clearTimeout(opening);
    opening = setTimeout(() => state === "new" && become("open"), READING_MS);
  }
  function holdIfMoved() {
    if (element.offsetTop !== top && (state === "new" || state === "open")) hold();
    top = element.offsetTop;
  }
  hold();
  let top = 0;
  // By then the element is in the page.
  queueMicrotask(() => {
    top = element.offsetTop;
  });
  const name = make("code", {}, visible(`${call.server}.${call.tool}`));
  const heading = make("h3", {}, visible(call.client), " wants to call ", name);
  const actions = make("div", { className: "actions" }, ...buttons, verdict);
  const element = make(
    "li",
    { className: "card" },
    heading,
    argumentsView(call.arguments),
    actions,
  );
  return {
    element,
    update({ hasEnded }) {
      holdIfMoved();
      element.classList.toggle("ended", hasEnded);
      if (!hasEnded || state === "answered") return;
      become("ended");
      setText(verdict, "No longer waits.");
    },
  };
}

/**
 * @param {HTMLElement} parent
 * @param {() => void} refresh
 */
export function pendingView(parent, refresh) {
  const items = make("ol");
  const none = make("p", { className: "card empty" }, "No call waits for a yes.");
  parent.append(none, items);
  const show = keyedList(
    items,
    (/** @type {Entry} */ { key }) => key,
    (it) => entry(it, refresh),
  );
  /** @type {Map<string, Entry>} */
  const entries = new Map();
  return {
    /** Forgets the calls that have ended. That is safe while the view is being opened. */
    reset() {
      entries.clear();
      show([]);
    },
    /** @param {import("./api.js").Status} status */
    update({ pid, pending }) {
      for (const [key, known] of entries) {
        if (known.hasEnded && entries.size > MAX_ENTRIES) entries.delete(key);
        known.hasEnded = true;
      }
      for (const call of pending) {
        const key = `${pid} ${call.id}`;
        entries.set(key, { key, call, hasEnded: false });
      }
      none.hidden = entries.size > 0;
      show([...entries.values()]);
    },
  };
}
