// The list of servers, a row each.

import { keyOf } from "./api.js";
import { keyedList, make, setNotice, setText, span } from "./dom.js";
import { amount, duration } from "./format.js";
import { LATENCY, plot, RATE } from "./plot.js";
import { RecentRates } from "./rates.js";

/**
 * @typedef {import("./api.js").Server} Server
 * @typedef {{server: Server, at: number, isChosen: boolean, trends?: import("./api.js").Trends}} Row
 */

/** @param {HTMLElement} parent */
export function serverList(parent) {
  const show = keyedList(parent, (/** @type {Row} */ { server }) => keyOf(server), row);
  /** @param {Row[]} rows */
  return (rows) => show(rows.toSorted((a, b) => urgency(b.server) - urgency(a.server)));
}

/**
 * Servers that need attention come first, and the others keep the config's order.
 * @param {Server} server
 */
function urgency({ state, condition, cannot_start }) {
  if (condition || ["backoff", "failed", "needs_login"].includes(state)) return 2;
  // A server that cannot start is idle between the calls that try it.
  return cannot_start ? 1 : 0;
}

/** @param {Server} server */
export function troubleOf({ name, state, condition, last_failure }) {
  if (state === "needs_login") return `It needs a login. Run: sump login ${name}`;
  if (condition) return `Its process ${condition}`;
  return last_failure && `${state === "ready" ? "Earlier" : "Last"} failure: ${last_failure}`;
}

/** @param {string} label */
function counter(label) {
  const figure = span("");
  const element = span("counter number", span("label", label), figure);
  /** @param {number} number */
  function update(number) {
    setText(figure, amount(number));
    element.classList.toggle("faint", number === 0);
  }
  return { element, update };
}

/**
 * @param {Row} first
 * @returns {import("./dom.js").View<Row>}
 */
function row({ server: first }) {
  const rates = new RecentRates();
  const [tag, state, trouble] = [span("tag"), span("state"), span("trouble")];
  const rate = plot("Calls per second", RATE, amount);
  const latency = plot("Mean latency", LATENCY, duration);
  const [inFlight, waiting] = [counter("In flight"), counter("Waiting")];
  const link = make(
    "a",
    { className: "columns", href: `#${keyOf(first)}` },
    span("name", make("strong", {}, first.name), tag),
    state,
    ...[rate, latency, inFlight, waiting].map(({ element }) => element),
    trouble,
  );
  return {
    element: make("li", {}, link),
    update({ server, at, isChosen, trends }) {
      rates.add(server, at);
      const recent = rates.recent();
      const intervals = trends?.servers[keyOf(server)]?.intervals ?? [];
      link.ariaCurrent = isChosen ? "true" : null;
      setNotice(tag, server.wrap_pid ? "wrapped" : server.lane && `lane ${server.lane}`);
      setText(state, server.state.replace("_", " "));
      state.dataset.state = server.state;
      rate.update(intervals, trends?.at ?? 0, recent.rate);
      latency.update(intervals, trends?.at ?? 0, recent.latency);
      inFlight.update(server.in_flight);
      waiting.update(server.queued);
      setNotice(trouble, troubleOf(server));
      trouble.classList.toggle("faint", server.state === "ready" && !server.condition);
    },
  };
}
