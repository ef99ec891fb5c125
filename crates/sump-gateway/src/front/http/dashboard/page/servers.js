// The list of servers, a row each.

import { keyOf } from "./api.js";
import { keyedList, make, setNotice, setText, span } from "./dom.js";
import { amount, duration } from "./format.js";
import { History } from "./history.js";
import { LATENCY, plot, RATE } from "./plot.js";

/**
 * @typedef {import("./api.js").Server} Server
 * @typedef {{server: Server, at: number, isChosen: boolean}} Row
 */

/** @param {HTMLElement} parent */
export function serverList(parent) {
  return keyedList(parent, (/** @type {Row} */ { server }) => keyOf(server), row);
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
  const history = new History();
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
    update({ server, at, isChosen }) {
      history.add(server, at);
      const recent = history.recent();
      link.ariaCurrent = isChosen ? "true" : null;
      setNotice(tag, server.wrap_pid ? "wrapped" : server.lane && `lane ${server.lane}`);
      setText(state, server.state);
      state.dataset.state = server.state;
      rate.update(history.intervals, recent.rate);
      latency.update(history.intervals, recent.latency);
      inFlight.update(server.in_flight);
      waiting.update(server.queued);
      const failure = server.last_failure && `Last failure: ${server.last_failure}`;
      setNotice(trouble, server.condition ? `Its process ${server.condition}` : failure);
      trouble.classList.toggle("faint", server.state === "ready" && !server.condition);
    },
  };
}
