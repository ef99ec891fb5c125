// A server's tools, and calling one.

import { callTool, explain, listTools, Refusal, record } from "./api.js";
import { button, make, setNotice, setText } from "./dom.js";
import { argumentsForm } from "./form.js";
import { duration } from "./format.js";
import { resultView } from "./result.js";

/** A browser opens six connections to a host, and the status and the log must get theirs. */
const MOST_WAITS = 3;
let waits = 0;

/**
 * Runs something that waits for a server, and says how it failed if it did.
 * @param {() => Promise<void>} work
 * @param {string} doubt what to add if it was sent and has no answer
 */
async function attempt(work, doubt = "") {
  if (waits >= MOST_WAITS) return `This page waits for ${MOST_WAITS} answers. Cancel one first.`;
  waits++;
  try {
    await work();
    return null;
  } catch (error) {
    if (error instanceof Refusal) return error.message;
    const wasCancelled = error instanceof Error && error.name === "AbortError";
    return (wasCancelled ? "Cancelled." : explain(error)) + doubt;
  } finally {
    waits--;
  }
}

/**
 * @param {string} server
 * @param {Record<string, unknown>} tool
 */
function toolForm(server, tool) {
  const { fieldsets, toggle, read } = argumentsForm(record(tool.inputSchema));
  /** @type {AbortController | null} */
  let running = null;
  const call = make("button", { className: "primary" }, "Call");
  const cancel = button("Cancel", () => running?.abort());
  cancel.hidden = true;
  const verdict = make("span", { className: "faint", role: "status" });
  const problem = make("p", { className: "alert", role: "alert", hidden: true });
  const result = make("div", { className: "result" });

  /** @param {AbortSignal} signal */
  async function run(signal) {
    const start = performance.now();
    const json = await callTool(server, String(tool.name), read(), signal);
    const took = duration(performance.now() - start);
    const { isError, elements } = resultView(json);
    setText(verdict, isError ? `The tool reported an error after ${took}` : `Answered in ${took}`);
    result.classList.toggle("failed", isError);
    result.replaceChildren(...elements);
  }

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (running) return;
    running = new AbortController();
    const { signal } = running;
    // A button that is really disabled would lose the focus.
    [call.ariaDisabled, cancel.hidden] = ["true", false];
    setText(verdict, "Waiting…");
    setNotice(problem, null);
    result.replaceChildren();
    const failure = await attempt(() => run(signal), " The call may have run.");
    if (failure) setText(verdict, "");
    setNotice(problem, failure);
    if (document.activeElement === cancel) call.focus();
    [running, call.ariaDisabled, cancel.hidden] = [null, null, true];
  }

  const about = typeof tool.description === "string" ? tool.description.trim() : "";
  const description = make("p", { className: "description" }, about);
  const actions = make("div", { className: "actions" }, call, cancel, verdict, toggle);
  return make("form", { onsubmit }, description, ...fieldsets, actions, problem, result);
}

/** @param {string} server */
export function toolsView(server) {
  /** @type {Record<string, unknown>[]} */
  let tools = [];
  /** By its definition: a tool keeps what was typed until the tool itself changes. */
  const forms = /** @type {Map<string, HTMLElement>} */ (new Map());
  /** @type {AbortController | null} */
  let listing = null;
  let wasAsked = false;
  const choice = make("select", { ariaLabel: "Tool", hidden: true, onchange: showChosen });
  const reload = button("List tools", () => (listing ? listing.abort() : load()));
  const note = make("p", { className: "faint" }, "Listing its tools may start the server.");
  const problem = make("p", { className: "alert", role: "alert", hidden: true });
  const slot = make("div");

  function showChosen() {
    const tool = tools[choice.selectedIndex];
    if (!tool) return slot.replaceChildren();
    const definition = JSON.stringify(tool);
    const form = forms.get(definition) ?? toolForm(server, tool);
    forms.set(definition, form);
    if (slot.firstChild !== form) slot.replaceChildren(form);
  }

  async function load() {
    [listing, wasAsked] = [new AbortController(), true];
    const { signal } = listing;
    setText(reload, "Stop waiting");
    const failure = await attempt(async () => {
      tools = (await listTools(server, signal)).filter(({ name }) => typeof name === "string");
      const chosen = choice.value;
      choice.replaceChildren();
      for (const name of tools.map((tool) => String(tool.name))) {
        choice.add(new Option(name, name, false, name === chosen));
      }
      choice.hidden = tools.length === 0;
      setNotice(note, tools.length ? null : "It has no tools.");
      showChosen();
    });
    listing = null;
    setNotice(problem, failure);
    setText(reload, tools.length ? "Reload" : "List tools");
  }

  const heading = make("header", {}, make("h3", {}, "Tools"), choice, reload);
  return {
    element: make("section", { className: "tools" }, heading, problem, note, slot),
    /** @param {import("./api.js").Server} status */
    update({ state }) {
      // Looking at a server must not start it.
      if (state === "ready" && !wasAsked) load();
    },
  };
}
