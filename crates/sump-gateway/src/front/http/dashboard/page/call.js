// The form that calls one tool, with the call's progress, questions and result.

import { button, byId, make, setText, span } from "./dom.js";
import { schemaForm } from "./form.js";
import { amount, duration } from "./format.js";
import { plain, record } from "./json.js";
import { callTool } from "./mcp.js";
import { problemView } from "./problem.js";
import { askQuestion } from "./question.js";
import { resultView } from "./result.js";

/** @param {Record<string, unknown>} report */
function describeProgress({ progress, total, message }) {
  const share =
    amount(Number(plain(progress))) + (total ? ` of ${amount(Number(plain(total)))}` : "");
  return `Progress: ${share}${message ? `. ${plain(message)}` : ""}`;
}

/**
 * @param {string} server its name, or nothing if the tool's name is `SERVER__TOOL`
 * @param {import("./mcp.js").Tool} tool
 */
export function callView(server, tool) {
  const { fieldsets, toggle, read, fill } = schemaForm(record(tool.inputSchema));
  /** @type {AbortController | null} */
  let running = null;
  const call = make("button", { className: "primary" }, "Call");
  const cancel = button("Cancel", () => running?.abort());
  cancel.hidden = true;
  const verdict = make("span", { className: "faint", role: "status" });
  const problem = problemView();
  const questions = make("div", { className: "questions" });
  const result = make("div", { className: "result" });

  /** @param {AbortSignal} signal */
  async function run(signal) {
    const start = performance.now();
    const answer = await callTool(server, tool.name, read(), {
      signal,
      onProgress: (report) => setText(verdict, describeProgress(report)),
      onPending: (pending) =>
        setText(verdict, pending ? "Waiting for the owner's yes…" : "Waiting…"),
      onQuestion: (question, withdrawn) =>
        // Another tool or view may have been chosen since the call began.
        element.offsetParent
          ? askQuestion(questions, "The server asks", question, withdrawn)
          : askQuestion(byId("questions"), `${tool.name} asks`, question, withdrawn),
    });
    const [took, failed] = [duration(performance.now() - start), answer.isError === true];
    setText(verdict, failed ? `The tool reported an error after ${took}` : `Answered in ${took}`);
    result.classList.toggle("failed", failed);
    result.replaceChildren(...resultView(answer));
  }

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (running) return;
    running = new AbortController();
    // A button that is really disabled would lose the focus.
    call.ariaDisabled = "true";
    cancel.hidden = false;
    setText(verdict, "Waiting…");
    problem.clear();
    result.replaceChildren();
    await run(running.signal).catch((error) => {
      setText(verdict, "");
      problem.show(error, " The call may have run.");
    });
    running = null;
    if (document.activeElement === cancel) call.focus();
    call.ariaDisabled = null;
    cancel.hidden = true;
  }

  const meta = record(tool._meta);
  const marks = [meta["sump/effect"], meta["sump/asks"] === true && "needs a yes"].filter(Boolean);
  const tags = make("div", { className: "tags" }, ...marks.map((it) => span("tag", plain(it))));
  const about = typeof tool.description === "string" ? tool.description.trim() : "";
  const description = make(
    "p",
    { className: "description", tabIndex: about.length > 300 ? 0 : -1 },
    about,
  );
  const actions = make("div", { className: "actions" }, call, cancel, verdict, toggle);
  const form = make("form", { onsubmit }, tags, description, ...fieldsets, actions);
  const element = make("div", { className: "call" }, form, questions, problem.element, result);
  return { element, read, fill, isRunning: () => running !== null };
}

/**
 * Keeps each tool's form until the tool itself changes. What was typed then goes into the new form.
 * @param {string} server
 */
export function callViews(server) {
  /** @type {Map<string, {definition: string, view: ReturnType<typeof callView>}>} */
  const known = new Map();
  /** @param {import("./mcp.js").Tool} tool */
  return (tool) => {
    const [definition, old] = [JSON.stringify(tool), known.get(tool.name)];
    if (old && (old.definition === definition || old.view.isRunning())) return old.view;
    const view = callView(server, tool);
    if (old) view.fill(old.view.read());
    known.set(tool.name, { definition, view });
    return view;
  };
}
