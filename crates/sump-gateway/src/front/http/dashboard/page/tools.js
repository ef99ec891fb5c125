// One server's tools: a choice among them, which follows the server, and the chosen one's form.

import { callViews } from "./call.js";
import { button, make, setNotice, setText } from "./dom.js";
import { record } from "./json.js";
import { listTools, listVersion } from "./mcp.js";
import { problemView } from "./problem.js";

/** @param {string} server */
export function toolsView(server) {
  /** @type {import("./mcp.js").Tool[]} */
  let tools = [];
  const viewOf = callViews(server);
  /** @type {AbortController | null} */
  let listing = null;
  /** What the server was like when its tools were last asked for. */
  let listedFor = "";
  let present = "";
  let listedVersion = 0;
  /** @type {ReturnType<typeof viewOf> | undefined} */
  let shown;
  /** @type {{name: string, values?: Record<string, unknown>} | null} */
  let wanted = null;
  const choice = make("select", { ariaLabel: "Tool", hidden: true, onchange: showChosen });
  const reload = button("List tools", () => (listing ? listing.abort() : load()));
  const note = make("p", { className: "faint" }, "Listing its tools may start a process.");
  const problem = problemView();
  const slot = make("div");

  function showChosen() {
    const tool = tools[choice.selectedIndex];
    // A call whose tool has gone from the list must keep its Cancel button.
    if (!tool && shown?.isRunning()) return;
    shown = tool && viewOf(tool);
    if (!shown) slot.replaceChildren();
    else if (slot.firstChild !== shown.element) slot.replaceChildren(shown.element);
  }

  /**
   * The history has a server's own name for a tool, which the config may have replaced.
   * @param {string} own
   */
  function shownName(own) {
    return tools.find(({ _meta }) => record(_meta)["sump/own_name"] === own)?.name ?? own;
  }

  function showTools() {
    const [chosen, values] = wanted ? [shownName(wanted.name), wanted.values] : [choice.value];
    const found = tools.find(({ name }) => name === chosen);
    wanted = null;
    choice.replaceChildren(...tools.map(({ name }) => new Option(name, name)));
    choice.hidden = tools.length === 0;
    // A tool that is gone must not leave another's Call button in its place.
    if (chosen) choice.value = chosen;
    const gone = chosen && !found ? `It no longer has the tool ${chosen}.` : null;
    setNotice(note, tools.length ? gone : "It has no tools.");
    if (found && values) viewOf(found).fill(values);
    showChosen();
  }

  async function load() {
    listing = new AbortController();
    listedFor = present;
    listedVersion = listVersion(server);
    setText(reload, "Stop waiting");
    try {
      ({ tools } = await listTools(server, listing.signal));
      problem.clear();
      showTools();
    } catch (error) {
      problem.show(error);
    }
    listing = null;
    setText(reload, tools.length ? "Reload" : "List tools");
  }

  const heading = make("header", {}, make("h3", {}, "Tools"), choice, reload);
  return {
    element: make("section", { className: "tools" }, heading, problem.element, note, slot),
    /**
     * @param {string} name
     * @param {Record<string, unknown>} [values] arguments to put into its form
     */
    open(name, values) {
      wanted = { name, values };
      if (!listing) load();
    },
    /** @param {import("./api.js").Server} status */
    update({ state, pids, scope }) {
      present = `${state} ${pids} ${listVersion(server)}`;
      // Looking must start no process. Under those two scopes, the page would get one of its own.
      const isHarmless = tools.length > 0 || (scope !== "client" && scope !== "directory");
      if (state === "ready" && isHarmless && present !== listedFor && !listing) load();
      if (state !== "ready" && tools.length > 0 && listVersion(server) !== listedVersion) {
        setNotice(note, "Its tools may have changed. Reloading them may start a process.");
      }
    },
  };
}
