// Asks for the status every second, and hands it to the view that the address names.

import { explain, Refusal, readStatus, readViewer } from "./api.js";
import { chatView } from "./chat.js";
import { byId, setNotice, setText } from "./dom.js";
import { age, amount } from "./format.js";
import { historyView } from "./history.js";
import { closeIfUnused } from "./mcp.js";
import { overview } from "./overview.js";
import { pendingView } from "./pending.js";
import { searchView } from "./search.js";

/**
 * @typedef {import("./api.js").Status} Status
 * @typedef {{open?: () => void, update?: () => void, isForOwner?: boolean}} View
 */

const PERIOD_MS = 1000;

const query = /** @type {HTMLInputElement} */ (byId("query"));
const servers = overview(refresh);
const pending = pendingView(byId("pending"), refresh);
const chat = chatView(byId("chat"));
const search = searchView(byId("search"), query);
const calls = historyView(byId("history"), (server, tool, values) => {
  goTo(`#${server}`);
  servers.openTool(tool, values);
  servers.focus();
});

/**
 * By the name in the address, as in `#/history`. A server's address is `#NAME`.
 * @type {Record<string, View>}
 */
const views = {
  servers: { update: () => latest && servers.update(latest), isForOwner: true },
  chat: { update: () => viewer && chat.update(viewer) },
  search: { open: search.reset, update: () => search.update(latest) },
  pending: {
    open: pending.reset,
    update: () => latest && pending.update(latest),
    isForOwner: true,
  },
  history: { open: calls.load, isForOwner: true },
};

let shownView = "";
/** @type {import("./api.js").Viewer | undefined} */
let viewer;
/** Only the owner gets the status. */
/** @type {Status | undefined} */
let latest;
let isAsking = false;

function showView() {
  if (!viewer) return;
  const offered = Object.keys(views).filter((it) => !(viewer?.profile && views[it].isForOwner));
  const address = location.hash.slice(1);
  const named = address.startsWith("/") ? address.slice(1) : "";
  const name = offered.includes(named) ? named : offered[0];
  if (!address.startsWith("/")) servers.choose(address);
  for (const other of Object.keys(views)) {
    byId(`${other}-view`).hidden = other !== name;
    byId(`${other}-link`).hidden = !offered.includes(other);
    byId(`${other}-link`).ariaCurrent = other === name ? "page" : null;
  }
  if (name !== shownView) views[name].open?.();
  shownView = name;
  views[name].update?.();
}

/** @param {string} address */
function goTo(address) {
  if (location.hash !== address) history.pushState(null, "", address);
  showView();
}

/** @param {Status} status */
function showDaemon({ pid, uptime_ms, connections, max_connections, ...status }) {
  const load = `${amount(connections)} of ${amount(max_connections)} connections`;
  setText(byId("daemon"), `pid ${pid} · up ${age(uptime_ms)} · ${load}`);
  setText(byId("config-error"), status.config_error ?? "");
  byId("config").hidden = !status.config_error;
  setNotice(byId("warnings"), status.warnings?.join("\n") ?? null);
  const waiting = status.pending.length;
  setText(byId("pending-count"), amount(waiting));
  byId("pending-link").classList.toggle("urgent", waiting > 0);
  // A hidden tab shows only its title, and no banner that says that the count is out of date.
  document.title = waiting && byId("lost").hidden ? `(${waiting}) sump` : "sump";
}

/**
 * @param {"live" | "stopping" | "offline" | "logged out"} state
 * @param {string | null} problem
 */
function showConnection(state, problem) {
  setText(byId("connection"), state);
  byId("connection").dataset.state = problem ? "failed" : "ready";
  setNotice(byId("lost"), problem);
  document.body.classList.toggle("stale", problem !== null);
}

/**
 * The same status, with this in place of each server's state.
 * @param {Status} status
 * @param {string} state
 * @returns {Status}
 */
function withState(status, state) {
  return { ...status, servers: status.servers.map((server) => ({ ...server, state })) };
}

// One request at a time: a poller that does not wait for its answers is how threads pile up.
async function refresh() {
  closeIfUnused();
  if (isAsking) return;
  isAsking = true;
  try {
    // A profile's page has no status, and asks this to learn that its login has ended.
    // The chat asks it to keep its scenes in step with the config.
    if (!viewer || viewer.profile || shownView === "chat") viewer = await readViewer();
    latest = viewer.profile ? undefined : await readStatus();
    const stopping = latest?.stopping;
    if (latest && stopping) latest = withState(latest, "stopping");
    showConnection(stopping ? "stopping" : "live", stopping ? "The daemon is stopping." : null);
  } catch (error) {
    latest &&= withState(latest, "unknown");
    // Another tab may have replaced the owner's login with a household's.
    if (error instanceof Refusal && error.status === 403) viewer = undefined;
    if (error instanceof Refusal && error.status === 401) {
      // The plain command would give a household's phone the owner's login.
      const advice = viewer?.profile
        ? `ask the owner to run: sump dashboard --profile ${viewer.profile}`
        : "run: sump dashboard";
      showConnection("logged out", `This login has ended. For a new one, ${advice}`);
    } else {
      showConnection("offline", `${explain(error)} What you see is out of date. Trying again…`);
    }
  }
  isAsking = false;
  if (latest) showDaemon(latest);
  if (viewer?.profile) setText(byId("daemon"), `Profile ${viewer.profile}`);
  if (!document.hidden) showView();
}

addEventListener("hashchange", () => {
  showView();
  if (shownView === "servers" && !location.hash.startsWith("#/")) servers.focus();
});
// Pressing the chosen server's row again changes no address.
byId("servers").addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("a")?.hash === location.hash) servers.focus();
});
query.addEventListener("input", () => goTo("#/search"));
document.addEventListener("visibilitychange", refresh);
// A hidden tab asks less often, and only to keep the count in its title true.
let ticks = 0;
setInterval(() => (++ticks % 5 === 0 || !document.hidden) && refresh(), PERIOD_MS);
refresh();
