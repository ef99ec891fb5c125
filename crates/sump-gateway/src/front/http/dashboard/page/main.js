// Asks for the status every second, and hands it to the parts of the page.

import { activity } from "./activity.js";
import { explain, keyOf, Refusal, readStatus } from "./api.js";
import { byId, setNotice, setText } from "./dom.js";
import { age, amount } from "./format.js";
import { serverView } from "./server.js";
import { serverList } from "./servers.js";

/**
 * @typedef {import("./api.js").Status} Status
 * @typedef {import("./api.js").Server} Server
 */

const PERIOD_MS = 1000;

const showServers = serverList(byId("servers"));
const showActivity = activity(byId("activity"));

/**
 * Each server that was looked at keeps its view, and so whatever was typed into it.
 * @type {Map<string, import("./dom.js").View<Server>>}
 */
const views = new Map();

/** @type {Status | undefined} */
let latest;
let isAsking = false;

/** @param {Server} server */
function showChosen(server) {
  const view = views.get(keyOf(server)) ?? serverView(server, refresh);
  views.set(keyOf(server), view);
  if (!view.element.isConnected) byId("server").replaceChildren(view.element);
  view.update(server);
}

/** @param {Status} status */
function show(status) {
  const { pid, uptime_ms, connections, max_connections, servers } = status;
  const load = `${amount(connections)} of ${amount(max_connections)} connections`;
  setText(byId("daemon"), `pid ${pid} · up ${age(uptime_ms)} · ${load}`);
  setText(byId("config-error"), status.config_error ?? "");
  byId("config").hidden = !status.config_error;
  byId("no-servers").hidden = servers.length > 0;
  byId("main").hidden = servers.length === 0;
  const chosen = servers.find((server) => `#${keyOf(server)}` === location.hash) ?? servers[0];
  showServers(servers.map((server) => ({ server, at: uptime_ms, isChosen: server === chosen })));
  showActivity(status);
  const keys = new Set(servers.map(keyOf));
  for (const key of views.keys()) if (!keys.has(key)) views.delete(key);
  if (chosen) showChosen(chosen);
}

/**
 * @param {"live" | "offline" | "logged out"} state
 * @param {string | null} problem
 */
function showConnection(state, problem) {
  setText(byId("connection"), state);
  byId("connection").dataset.state = problem ? "failed" : "ready";
  setNotice(byId("lost"), problem);
  document.body.classList.toggle("stale", problem !== null);
}

// One request at a time: a poller that does not wait for its answers is how threads pile up.
async function refresh() {
  if (isAsking || document.hidden) return;
  isAsking = true;
  try {
    latest = await readStatus();
  } catch (error) {
    return error instanceof Refusal && error.status === 401
      ? showConnection("logged out", "This login has ended. For a new one, run: sump dashboard")
      : showConnection("offline", `${explain(error)} What you see is out of date. Trying again…`);
  } finally {
    isAsking = false;
  }
  showConnection("live", null);
  show(latest);
}

addEventListener("hashchange", () => {
  if (latest) show(latest);
  byId("server").querySelector("header")?.scrollIntoView({ block: "nearest" });
});
document.addEventListener("visibilitychange", refresh);
setInterval(refresh, PERIOD_MS);
refresh();
