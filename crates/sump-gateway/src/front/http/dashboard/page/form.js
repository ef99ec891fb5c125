// The fields for an object's schema, or that object as JSON. Switching carries the values over.

import { make, setNotice, span } from "./dom.js";
import { checked, control, resolve } from "./field.js";
import { isRecord, list, parse, plain, record } from "./json.js";

/** @typedef {Record<string, unknown>} Values */

/** @param {string} text */
function toValues(text) {
  const value = parse(text || "{}");
  return isRecord(value) ? value : undefined;
}

/**
 * @param {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} input
 * @param {string} text
 */
function type(input, text) {
  input.value = text;
  input.dispatchEvent(new Event("input"));
}

/**
 * A property's title, unless a generator has only made it from the name.
 * @param {string} name
 * @param {import("./field.js").Schema} schema
 */
function titleOf(name, { title }) {
  const letters = (/** @type {string} */ text) => text.toLowerCase().replace(/[ _-]/g, "");
  return letters(plain(title)) === letters(name) ? undefined : title;
}

/** @param {import("./field.js").Schema} root */
export function schemaForm(root) {
  const fields = Object.entries(record(root.properties)).map(([name, property]) => {
    const schema = resolve(property, root);
    const field = control(schema, root);
    const isRequired = list(root.required).includes(name);
    // A list that must be given may still be empty.
    const mayBeEmpty = isRequired && field.select !== undefined && !Number(plain(schema.minItems));
    field.input.required = isRequired && !mayBeEmpty;
    const note = span("faint", field.input.required ? `${field.kind}, required` : field.kind);
    const hint = make(
      "small",
      { className: "faint" },
      plain(schema.description ?? titleOf(name, schema)),
    );
    const label = make("label", {}, span("", make("code", {}, name), " ", note), field.input, hint);
    return { ...field, name, label, mayBeEmpty };
  });
  const byField = make("fieldset", {}, ...fields.map(({ label }) => label));
  const text = checked(
    make("textarea", { rows: 5, spellcheck: false, ariaLabel: "Arguments as JSON" }),
    toValues,
    'Enter a JSON object, as in {"a": 1}.',
  );
  const note = make("p", { className: "faint", role: "status", hidden: true });
  const whole = make("fieldset", { hidden: true, disabled: true }, text, note);
  const asJson = make("input", { type: "checkbox" });

  /** @returns {Values} */
  function readFields() {
    const filled = fields.filter(({ input, mayBeEmpty }) => input.value || mayBeEmpty);
    return Object.fromEntries(
      filled.map(({ name, input, toValue }) => [name, toValue(input.value)]),
    );
  }

  /**
   * Says whether the fields now hold exactly these values.
   * @param {Values} values
   */
  function fillFields(values) {
    for (const { name, input, toText, select } of fields) {
      const value = Object.hasOwn(values, name) ? values[name] : undefined;
      if (select) select(value);
      else type(input, value === undefined ? "" : toText(value));
    }
    const held = readFields();
    return Object.entries(values).every(
      ([name, value]) => JSON.stringify(held[name]) === JSON.stringify(value),
    );
  }

  /** @param {boolean} isJson */
  function showAsJson(isJson) {
    asJson.checked = isJson;
    byField.hidden = byField.disabled = isJson;
    whole.hidden = whole.disabled = !isJson;
    setNotice(note, null);
  }

  asJson.onchange = () => {
    if (asJson.checked) {
      // A field that is not valid has no value, and what was typed there would be lost.
      const isValid = fields.every(
        ({ input }) => !input.validity.customError || input.reportValidity(),
      );
      if (isValid) type(text, JSON.stringify(readFields(), null, 2));
      return showAsJson(isValid);
    }
    const values = toValues(text.value);
    const fits = values !== undefined && fillFields(values);
    showAsJson(!fits);
    if (!fits) setNotice(note, "The fields cannot hold this, so it stays JSON.");
  };
  return {
    fieldsets: [byField, whole],
    toggle: make("label", { className: "toggle" }, asJson, "As JSON"),
    read: () => (asJson.checked ? (toValues(text.value) ?? {}) : readFields()),
    /** @param {Values} values */
    fill(values) {
      type(text, JSON.stringify(values, null, 2));
      showAsJson(!fillFields(values));
    },
  };
}
