// The chosen server: its figures, its buttons, its log and its tools.

import { explain, steer } from "./api.js";
import { button, keyedList, make, setNotice, setText } from "./dom.js";
import { age, amount, count, duration, size } from "./format.js";
import { logView } from "./log.js";
import { toolsView } from "./tools.js";

/**
 * @typedef {import("./api.js").Server} Server
 * @typedef {[label: string, value: string]} Fact
 */

/**
 * @param {Server} server
 * @returns {Fact[]}
 */
function facts({ pids, uptime_ms, memory_bytes, restarts, latency_ms, outcomes, ...server }) {
  const others = pids.length > 1 ? ` +${pids.length - 1}` : "";
  const { result = 0, ...mishaps } = outcomes;
  const counts = Object.entries({ ...mishaps, "log lines lost": server.log_dropped_lines });
  return [
    ["pid", pids.length ? pids[0] + others : "–"],
    ["up", uptime_ms === null ? "–" : age(uptime_ms)],
    ["memory", memory_bytes === null ? "–" : size(memory_bytes)],
    ["restarts", amount(restarts)],
    ["p50", latency_ms ? duration(latency_ms.p50) : "–"],
    ["p99", latency_ms ? duration(latency_ms.p99) : "–"],
    ["results", amount(result)],
    ...counts
      .filter(([, number]) => number > 0)
      .map(([name, number]) => /** @type {Fact} */ ([name.replace("_", " "), amount(number)])),
  ];
}

/**
 * @param {Fact} first
 * @returns {import("./dom.js").View<Fact>}
 */
function fact([label]) {
  const figure = make("dd");
  const element = make("div", {}, make("dt", {}, label), figure);
  return { element, update: ([, value]) => setText(figure, value) };
}

/** @param {number} pid */
function wrapNote(pid) {
  const text =
    `A client runs this server through sump wrap, as pid ${pid}. ` +
    "Only that client can call or restart it. To hand it to the daemon, see ";
  const note = make("p", { className: "faint" }, text, make("code", {}, "sump adopt --share"), ".");
  return make("section", { className: "tools" }, make("header", {}, make("h3", {}, "Tools")), note);
}

/**
 * @param {Server} server
 * @param {() => void} refresh
 * @returns {import("./dom.js").View<Server>}
 */
export function serverView(server, refresh) {
  const { name, wrap_pid } = server;
  let inFlight = 0;
  const problem = make("p", { className: "alert", role: "alert", hidden: true });
  const failure = make("p", { className: "failure" });
  const figures = make("dl");
  const showFacts = keyedList(figures, (/** @type {Fact} */ [label]) => label, fact);
  const [log, tools] = [logView(name), toolsView(name)];
  const beside = wrap_pid ? wrapNote(wrap_pid) : tools.element;

  /** @param {"restart" | "stop"} action */
  async function act(action) {
    const question = `${name} has ${count(inFlight, "call")} in flight, which would fail. Go on?`;
    if (inFlight > 0 && !confirm(question)) return;
    setNotice(problem, await steer(name, action).then(() => null, explain));
    refresh();
  }

  const restart = button("Restart", () => act("restart"));
  const stop = button("Stop", () => act("stop"));
  const actions = make("div", { className: "actions" }, ...(wrap_pid ? [] : [restart, stop]));
  return {
    element: make(
      "section",
      { className: "card server", ariaLabel: `Server ${name}` },
      make("header", {}, make("h2", {}, name), figures, actions),
      problem,
      failure,
      make("div", { className: "panes" }, log.element, beside),
    ),
    update(server) {
      inFlight = server.in_flight;
      showFacts(facts(server));
      setText(restart, server.pids.length ? "Restart" : "Start");
      stop.ariaDisabled = server.state === "stopped" ? "true" : null;
      setNotice(failure, server.last_failure && `Last failure: ${server.last_failure}`);
      log.update();
      if (!wrap_pid) tools.update(server);
    },
  };
}
