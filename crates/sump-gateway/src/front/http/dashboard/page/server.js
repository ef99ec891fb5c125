// The chosen server: its figures, its buttons, its log and its tools.

import { controlServer } from "./api.js";
import { button, keyedList, make, setNotice, setText } from "./dom.js";
import { age, amount, count, duration, size } from "./format.js";
import { logView } from "./log.js";
import { problemView } from "./problem.js";
import { troubleOf } from "./servers.js";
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
  const { result = 0, ...otherOutcomes } = outcomes;
  const counts = Object.entries({ ...otherOutcomes, "log lines lost": server.log_dropped_lines });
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
 * What stands in the place of a server that has left the config, or whose wrap has ended.
 * @param {string} key
 */
export function goneView(key) {
  const heading = make("header", {}, make("h2", { tabIndex: -1 }, key));
  const note = make("p", { className: "failure" }, "This server is gone. Choose another.");
  return make("section", { className: "card server", ariaLabel: `Server ${key}` }, heading, note);
}

/**
 * @param {Server} server
 * @param {() => void} refresh
 */
export function serverView(server, refresh) {
  const { name, wrap_pid } = server;
  let latest = server;
  /** How many of its calls wait for a yes. */
  let pending = 0;
  const problem = problemView();
  const failure = make("p", { className: "failure" });
  const figures = make("dl");
  const showFacts = keyedList(figures, (/** @type {Fact} */ [label]) => label, fact);
  const log = logView(name);
  const tools = wrap_pid ? null : toolsView(name);

  /** @param {"restart" | "stop"} action */
  async function act(action) {
    const [in_flight, waiting] = [latest.in_flight, latest.queued + pending];
    const calls = `${count(in_flight, "call")} in flight and ${amount(waiting)} waiting`;
    if (in_flight + waiting > 0 && !confirm(`${name} has ${calls}, which may fail. Go on?`)) return;
    problem.clear();
    await controlServer(name, action).catch(problem.show);
    refresh();
  }

  const restart = button("Restart", () => act("restart"));
  const stop = button("Stop", () => act("stop"));
  const actions = make("div", { className: "actions" }, ...(wrap_pid ? [] : [restart, stop]));
  return {
    element: make(
      "section",
      { className: "card server", ariaLabel: `Server ${name}` },
      make("header", {}, make("h2", { tabIndex: -1 }, name), figures, actions),
      problem.element,
      failure,
      make("div", { className: "panes" }, log.element, tools?.element ?? wrapNote(wrap_pid ?? 0)),
    ),
    openTool: tools?.open,
    /**
     * @param {Server} server
     * @param {import("./api.js").PendingCall[]} allPending
     */
    update(server, allPending) {
      pending = allPending.filter((call) => call.server === name).length;
      if (server.state !== latest.state) problem.clear();
      latest = server;
      showFacts(facts(server));
      setText(restart, server.pids.length ? "Restart" : "Start");
      stop.ariaDisabled = server.state === "stopped" ? "true" : null;
      setNotice(failure, troubleOf(server));
      failure.classList.toggle("faint", server.state === "ready" && !server.condition);
      log.update();
      tools?.update(server);
    },
  };
}
