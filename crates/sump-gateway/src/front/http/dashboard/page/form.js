// A form from a tool's schema. The server judges the arguments; this only sees that they are JSON.

import { list, parse, record } from "./api.js";
import { make, span } from "./dom.js";

/**
 * @typedef {Record<string, unknown>} Schema
 *
 * @typedef {object} Control
 * @property {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} input
 * @property {string} kind
 * @property {(text: string) => string} toJson
 */

/** References may go round in a circle. */
const MOST_HOPS = 8;

/**
 * Follows local references, and reads "this or null" as "this".
 * @param {unknown} property
 * @param {Schema} root
 */
function resolve(property, root) {
  let schema = record(property);
  for (let hop = 0; hop < MOST_HOPS; hop++) {
    const { $ref, anyOf, oneOf, allOf, ...own } = schema;
    const choices = list(anyOf ?? oneOf ?? allOf).filter((it) => record(it).type !== "null");
    if (typeof $ref === "string" && $ref.startsWith("#/")) {
      const steps = $ref.split("/").slice(1);
      schema = { ...steps.reduce((parent, step) => record(parent[step]), root), ...own };
    } else if (choices.length === 1) {
      schema = { ...record(choices[0]), ...own };
    }
  }
  return schema;
}

/** @param {unknown} value */
function plain(value) {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/**
 * @template {HTMLInputElement | HTMLTextAreaElement} Input
 * @param {Input} input
 * @param {(value: unknown) => boolean} accepts
 * @param {string} complaint
 */
function checked(input, accepts, complaint) {
  input.addEventListener("input", () => {
    input.setCustomValidity(!input.value || accepts(parse(input.value)) ? "" : complaint);
  });
  return input;
}

/**
 * @param {Schema} schema
 * @returns {Control}
 */
function control(schema) {
  const types = [schema.type].flat().filter((type) => type !== "null");
  const kind = types.length === 1 && typeof types[0] === "string" ? types[0] : "any";
  const placeholder = plain(schema.default ?? undefined);
  const typed = { placeholder, spellcheck: false, autocapitalize: "off" };
  const choices = kind === "boolean" ? [true, false] : list(schema.enum);
  if (choices.length) {
    const input = make("select");
    input.add(new Option(placeholder && `default: ${placeholder}`, ""));
    for (const choice of choices) input.add(new Option(plain(choice), JSON.stringify(choice)));
    return { input, kind, toJson: String };
  }
  if (kind === "string") return { input: make("input", typed), kind, toJson: JSON.stringify };
  if (kind === "number" || kind === "integer") {
    const accepts = kind === "number" ? Number.isFinite : Number.isInteger;
    const complaint = kind === "number" ? "Enter a number, as in 2.5." : "Enter a whole number.";
    return { input: checked(make("input", typed), accepts, complaint), kind, toJson: String };
  }
  const area = make("textarea", { ...typed, rows: 2 });
  const input = checked(area, (it) => it !== undefined, 'Enter JSON, as in ["a", 1] or {"a": 1}.');
  return { input, kind: `${kind}, as JSON`, toJson: String };
}

/** @param {Schema} root */
export function argumentsForm(root) {
  const fields = Object.entries(record(root.properties)).map(([name, property]) => {
    const schema = resolve(property, root);
    const { input, kind, toJson } = control(schema);
    input.required = list(root.required).includes(name);
    const note = span("faint", input.required ? `${kind}, required` : kind);
    const hint = make("small", { className: "faint" }, plain(schema.description));
    const label = make("label", {}, span("", make("code", {}, name), " ", note), input, hint);
    return { label, input, member: () => `${JSON.stringify(name)}: ${toJson(input.value)}` };
  });
  function fromFields() {
    const members = fields.filter(({ input }) => input.value).map(({ member }) => member());
    return `{${members.join(", ")}}`;
  }

  const byField = make("fieldset", {}, ...fields.map(({ label }) => label));
  const text = checked(
    make("textarea", { rows: 5, spellcheck: false, ariaLabel: "Arguments as JSON" }),
    (value) => value instanceof Object && !Array.isArray(value),
    'Enter a JSON object, as in {"a": 1}.',
  );
  const whole = make("fieldset", { hidden: true, disabled: true }, text);
  const asJson = make("input", { type: "checkbox" });
  let copied = "";
  asJson.onchange = () => {
    // What was typed as JSON stays, unless the fields have changed since.
    if (asJson.checked && copied !== fromFields()) {
      copied = fromFields();
      text.value = copied;
      text.dispatchEvent(new Event("input"));
    }
    byField.hidden = byField.disabled = asJson.checked;
    whole.hidden = whole.disabled = !asJson.checked;
  };
  return {
    fieldsets: [byField, whole],
    toggle: make("label", { className: "toggle" }, asJson, "As JSON"),
    read: () => (asJson.checked ? text.value : fromFields()),
  };
}
