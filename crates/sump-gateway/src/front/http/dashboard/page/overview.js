// The view of the servers: their list, the lanes and calls, and the chosen server.

import { activity } from "./activity.js";
import { keyOf, readTrends } from "./api.js";
import { byId } from "./dom.js";
import { goneView, serverView } from "./server.js";
import { serverList } from "./servers.js";

const TRENDS_PERIOD_MS = 5000;

/** @param {() => void} refresh */
export function overview(refresh) {
  const showServers = serverList(byId("servers"));
  const showActivity = activity(byId("activity"));
  /**
   * Each server that was looked at keeps its view, and so whatever was typed into it.
   * @type {Map<string, ReturnType<typeof serverView>>}
   */
  const views = new Map();
  /** Only a person changes it, so that no button ever comes to stand for another server. */
  let chosen = "";
  /** The server that was first in the config when the page opened. */
  let first = "";
  /** The key of the server that is shown as gone. */
  let gone = "";
  /** @type {import("./api.js").Trends | undefined} */
  let trends;
  let trendsAskedAt = Number.NEGATIVE_INFINITY;

  async function updateTrends() {
    if (performance.now() - trendsAskedAt < TRENDS_PERIOD_MS) return;
    trendsAskedAt = performance.now();
    const isFirst = !trends;
    trends = await readTrends().catch(() => trends);
    if (isFirst && trends) refresh();
  }

  /**
   * @param {import("./api.js").Server | undefined} server
   * @param {import("./api.js").PendingCall[]} pending
   */
  function showChosen(server, pending) {
    if (!server) {
      if (gone !== chosen) byId("server").replaceChildren(goneView(chosen));
      gone = chosen;
      return;
    }
    gone = "";
    const view = views.get(chosen) ?? serverView(server, refresh);
    views.set(chosen, view);
    if (!view.element.isConnected) byId("server").replaceChildren(view.element);
    view.update(server, pending);
  }

  return {
    /** @param {string} key a server's, or nothing for the one that the page opened with */
    choose(key) {
      chosen = key || first;
    },
    /** @param {import("./api.js").Status} status */
    update(status) {
      const { servers, uptime_ms } = status;
      updateTrends();
      first ||= servers.length ? keyOf(servers[0]) : "";
      chosen ||= first;
      byId("no-servers").hidden = servers.length > 0;
      byId("overview").hidden = !chosen;
      const isChosen = (/** @type {import("./api.js").Server} */ it) => keyOf(it) === chosen;
      showServers(
        servers.map((it) => ({ server: it, at: uptime_ms, isChosen: isChosen(it), trends })),
      );
      showActivity(status);
      const keys = new Set(servers.map(keyOf));
      for (const key of views.keys()) if (!keys.has(key)) views.delete(key);
      if (chosen) showChosen(servers.find(isChosen), status.pending);
    },
    /**
     * @param {string} name a tool of the chosen server
     * @param {Record<string, unknown>} [values] arguments to put into its form
     */
    openTool(name, values) {
      views.get(chosen)?.openTool?.(name, values);
    },
    /** Takes the keyboard to the chosen server, past the rest of the list. */
    focus() {
      byId("server").querySelector("h2")?.focus({ preventScroll: true });
      byId("server").querySelector("header")?.scrollIntoView({ block: "nearest" });
    },
  };
}
