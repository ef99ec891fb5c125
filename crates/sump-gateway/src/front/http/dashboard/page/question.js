// A question that a server asks during a call, as a form.

import { button, make } from "./dom.js";
import { schemaForm } from "./form.js";
import { plain, record } from "./json.js";

/**
 * Shows the question in `parent` until it is answered or withdrawn.
 * @param {HTMLElement} parent
 * @param {string} lead says who asks
 * @param {Record<string, unknown>} question the params of `elicitation/create`
 * @param {AbortSignal} withdrawn
 * @returns {Promise<Record<string, unknown>>} its result
 */
export async function askQuestion(parent, lead, question, withdrawn) {
  const schema = record(question.requestedSchema);
  const { fieldsets, read, fill } = schemaForm(schema);
  const defaults = Object.entries(record(schema.properties))
    .map(([name, property]) => [name, record(property).default])
    .filter(([, value]) => value !== undefined && value !== null && value !== "");
  fill(Object.fromEntries(defaults));
  const form = make("form", { className: "question", ariaLabel: "The server's question" });
  const result = await new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      resolve({ action: "accept", content: read() });
    };
    withdrawn.addEventListener("abort", () => resolve({ action: "cancel" }));
    const send = make("button", { className: "primary" }, "Answer");
    const decline = button("Decline", () => resolve({ action: "decline" }));
    const text = make("p", { role: "alert" }, `${lead}: ${plain(question.message)}`);
    form.append(text, ...fieldsets, make("div", { className: "actions" }, send, decline));
    parent.append(form);
  });
  form.remove();
  return result;
}
