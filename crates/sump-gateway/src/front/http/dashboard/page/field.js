// The control for one property of a schema. The server judges values; this only sees that they are
// JSON, and that what is typed is what is sent.

import { make } from "./dom.js";
import { list, parse, plain, record } from "./json.js";

/**
 * @typedef {Record<string, unknown>} Schema
 *
 * @typedef {object} Control
 * @property {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} input
 * @property {string} kind
 * @property {(text: string) => unknown} toValue gives `undefined` for text that is not allowed
 * @property {(value: unknown) => string} toText
 * @property {(value: unknown) => void} [select] takes the place of typing, if several can be chosen
 */

/** References may go round in a circle. */
const MAX_HOPS = 8;

/**
 * Follows local references, and reads "this or null" as "this".
 * @param {unknown} property
 * @param {Schema} root
 */
export function resolve(property, root) {
  let schema = record(property);
  for (let hop = 0; hop < MAX_HOPS; hop++) {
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

/**
 * The values that a schema allows, if it lists them all.
 * @param {Schema} schema
 * @returns {{value: unknown, label: unknown}[]}
 */
function listedValues(schema) {
  if ("const" in schema) return [{ value: schema.const, label: schema.title ?? schema.const }];
  const names = list(schema.enumNames);
  return list(schema.enum).map((value, at) => ({ value, label: names[at] ?? value }));
}

/**
 * @param {Schema} schema
 * @param {Schema} root
 */
function choicesOf(schema, root) {
  const branches = list(schema.oneOf ?? schema.anyOf).map((branch) => resolve(branch, root));
  const lists = branches.filter(({ type }) => type !== "null").map(listedValues);
  const isClosed = lists.length > 0 && lists.every((values) => values.length > 0);
  return isClosed ? lists.flat() : listedValues({ ...schema, title: undefined });
}

/**
 * Takes numbers as people type them, such as `.5`, `+5` and `007`.
 * @param {string} text
 */
function toNumber(text) {
  const [, sign, whole, fraction = "", exponent = ""] =
    /^([+-]?)(\d*)(?:\.(\d*))?(e[+-]?\d+)?$/i.exec(text.trim()) ?? [];
  if (!whole && !fraction) return undefined;
  const digits = whole.replace(/^0+/, "") || "0";
  return parse(`${sign === "-" ? "-" : ""}${digits}${fraction && `.${fraction}`}${exponent}`);
}

/** @param {string} text */
function toInteger(text) {
  const number = toNumber(text);
  if (number === undefined || /^[+-]?\d+$/.test(text.trim())) return number;
  // Some servers refuse 2.0 or 1e3 for an integer.
  return Number.isSafeInteger(Number(text)) ? Number(text) : undefined;
}

/**
 * Makes the browser refuse to submit text that `toValue` does not allow.
 * @template {HTMLInputElement | HTMLTextAreaElement} Input
 * @param {Input} input
 * @param {(text: string) => unknown} toValue
 * @param {string} complaint
 */
export function checked(input, toValue, complaint) {
  input.addEventListener("input", () => {
    input.setCustomValidity(!input.value || toValue(input.value) !== undefined ? "" : complaint);
  });
  return input;
}

/**
 * An `input` would join pasted lines, so text gets an area in which Enter still submits.
 * @param {Partial<HTMLTextAreaElement>} properties
 */
function textBox(properties) {
  const box = make("textarea", { ...properties, rows: 1, className: "line" });
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    box.form?.requestSubmit();
  };
  box.oninput = () => {
    box.rows = Math.min(8, box.value.split("\n").length);
  };
  return box;
}

/** @param {unknown} value */
const toText = (value) => JSON.stringify(value);

/** @param {{value: unknown, label: unknown}} choice */
const optionFor = ({ value, label }) => new Option(plain(label), toText(value));

/**
 * @param {{value: unknown, label: unknown}[]} choices
 * @returns {Control}
 */
function multipleChoice(choices) {
  const input = make("select", { multiple: true, size: Math.min(choices.length, 6) });
  input.append(...choices.map(optionFor));
  /** Values that were put into the form keep their order. @type {string[]} */
  let given = [];
  return {
    input,
    kind: "any of these",
    toValue() {
      const chosen = [...input.selectedOptions].map(({ value }) => value);
      return [...new Set([...given.filter((it) => chosen.includes(it)), ...chosen])].map(parse);
    },
    toText,
    select(values) {
      given = list(values).map(toText);
      for (const option of input.options) option.selected = given.includes(option.value);
    },
  };
}

/**
 * @param {Schema} schema
 * @param {Schema} root
 * @returns {Control}
 */
export function control(schema, root) {
  const types = [schema.type].flat().filter((type) => type !== "null");
  const kind = types.length === 1 && typeof types[0] === "string" ? types[0] : "any";
  const placeholder = plain(schema.default ?? undefined);
  const typed = { placeholder, spellcheck: false, autocapitalize: "off" };
  const choices = choicesOf(kind === "boolean" ? { enum: [true, false] } : schema, root);
  if (choices.length) {
    const input = make("select");
    input.add(new Option(placeholder && `default: ${placeholder}`, ""));
    input.append(...choices.map(optionFor));
    return { input, kind: kind === "any" ? "choice" : kind, toValue: parse, toText };
  }
  const itemChoices = kind === "array" ? choicesOf(resolve(schema.items, root), root) : [];
  if (itemChoices.length) return multipleChoice(itemChoices);
  if (kind === "string") return { input: textBox(typed), kind, toValue: String, toText: plain };
  if (kind === "number" || kind === "integer") {
    const toValue = kind === "number" ? toNumber : toInteger;
    const complaint = kind === "number" ? "Enter a number, as in 2.5." : "Enter a whole number.";
    return { input: checked(make("input", typed), toValue, complaint), kind, toValue, toText };
  }
  const area = make("textarea", { ...typed, rows: 2 });
  const input = checked(area, parse, 'Enter JSON, as in ["a", 1] or {"a": 1}.');
  return { input, kind: `${kind}, as JSON`, toValue: parse, toText };
}
