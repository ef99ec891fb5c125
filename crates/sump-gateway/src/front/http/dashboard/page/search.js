// One search over servers and tools. It reads the daemon's lists, so it starts no server whose
// tools the daemon knows.

import { keyOf } from "./api.js";
import { callViews } from "./call.js";
import { keyedList, make, setNotice, setText, span } from "./dom.js";
import { count } from "./format.js";
import { plain } from "./json.js";
import { listTools, listVersion } from "./mcp.js";
import { problemView } from "./problem.js";

/** @typedef {import("./mcp.js").Tool} Tool */

const SHOWN_TOOLS = 100;

/** @param {Tool} tool */
const titleOf = ({ name }) => name.replace("__", ".");

/**
 * The items that hold every word, first those that have them all in their names.
 * @template Item
 * @param {Item[]} items
 * @param {string} query
 * @param {(item: Item) => string} nameOf
 * @param {(item: Item) => string} textOf
 */
function matching(items, query, nameOf, textOf) {
  const words = query.toLowerCase().split(/\s+/);
  const hasAll = (/** @type {string} */ text) =>
    words.every((it) => text.toLowerCase().includes(it));
  const found = items.filter((item) => hasAll(`${nameOf(item)} ${textOf(item)}`));
  return found.toSorted((a, b) => Number(hasAll(nameOf(b))) - Number(hasAll(nameOf(a))));
}

/**
 * @param {ReturnType<typeof callViews>} viewOf
 * @returns {import("./dom.js").View<Tool>}
 */
function toolRow(viewOf) {
  const [title, about, slot] = [make("code"), span("faint"), make("div")];
  const details = make("details", {}, make("summary", {}, title, " ", about), slot);
  /** @type {Tool} */
  let latest;
  function showForm() {
    const form = details.open && viewOf(latest).element;
    if (form && slot.firstChild !== form) slot.replaceChildren(form);
  }
  details.ontoggle = showForm;
  return {
    element: make("li", {}, details),
    update(tool) {
      latest = tool;
      setText(title, titleOf(tool));
      setText(about, plain(tool.description).trim().split("\n")[0].slice(0, 120));
      showForm();
    },
  };
}

/** @param {string} key */
function serverLink(key) {
  return { element: make("li", {}, make("a", { href: `#${key}` }, key)), update() {} };
}

/**
 * @param {HTMLElement} parent
 * @param {HTMLInputElement} input
 */
export function searchView(parent, input) {
  const summary = make("p", { className: "faint", role: "status" });
  const missingNote = make("p", { className: "alert", hidden: true });
  const problem = problemView();
  const [serverLinks, rows] = [
    make("ul", { className: "found-servers" }),
    make("ul", { className: "found" }),
  ];
  parent.append(summary, problem.element, missingNote, serverLinks, rows);
  const viewOf = callViews("");
  const showTools = keyedList(
    rows,
    (/** @type {Tool} */ { name }) => name,
    () => toolRow(viewOf),
  );
  const showServers = keyedList(serverLinks, (/** @type {string} */ key) => key, serverLink);
  /** @type {Tool[] | null} */
  let tools = null;
  /** @type {string[]} */
  let servers = [];
  let [listedVersion, isListing] = [-1, false];

  function show() {
    const query = input.value.trim();
    const found = matching(tools ?? [], query, titleOf, (tool) => plain(tool.description));
    showServers(query ? matching(servers, query, String, () => "") : []);
    showTools(found.slice(0, SHOWN_TOOLS));
    const cut = found.length > SHOWN_TOOLS ? `, of which these are the first ${SHOWN_TOOLS}` : "";
    setText(summary, tools ? `${count(found.length, "tool")}${cut}.` : "Listing the tools…");
  }

  async function load() {
    isListing = true;
    listedVersion = listVersion("");
    try {
      const listed = await listTools("");
      tools = listed.tools;
      const missing = Object.entries(listed.missing).map(([name, why]) => `${name}: ${plain(why)}`);
      setNotice(missingNote, missing.length ? `Not searched:\n${missing.join("\n")}` : null);
      problem.clear();
    } catch (error) {
      tools ??= [];
      problem.show(error);
    }
    isListing = false;
    show();
  }

  return {
    /** Has the next update list the tools again. */
    reset() {
      listedVersion = -1;
    },
    /** @param {import("./api.js").Status | undefined} status */
    update(status) {
      servers = status?.servers.map(keyOf) ?? [];
      if (listedVersion !== listVersion("") && !isListing) load();
      show();
    },
  };
}
