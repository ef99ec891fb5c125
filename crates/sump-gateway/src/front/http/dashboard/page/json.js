// JSON from servers, which may have any shape, and numbers with more digits than JavaScript keeps.

/** Older browsers lack these two, and round such numbers. */
const { rawJSON, isRawJSON } =
  /** @type {{rawJSON?: (text: string) => object, isRawJSON?: (value: unknown) => boolean}} */ (
    JSON
  );

/**
 * @param {string} _key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function keepDigits(_key, value, context) {
  const source = typeof value === "number" ? context?.source : undefined;
  return rawJSON && source && source !== String(value) ? rawJSON(source) : value;
}

/**
 * Numbers that JavaScript would write otherwise, such as long ones and 1.0, become objects that
 * `JSON.stringify` writes digit for digit. So this is for what is shown or sent again, and not for
 * figures to calculate with.
 * @param {string} json
 * @returns {unknown} `undefined` if it is not JSON, or is nested too deeply
 */
export function parse(json) {
  try {
    return JSON.parse(json, keepDigits);
  } catch {
    return undefined;
  }
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
export function isRecord(value) {
  return value instanceof Object && !Array.isArray(value) && !isRawJSON?.(value);
}

/**
 * Reads whatever is no object as an empty one.
 * @param {unknown} value
 */
export function record(value) {
  return isRecord(value) ? value : {};
}

/**
 * @param {unknown} value
 * @returns {unknown[]}
 */
export function list(value) {
  return Array.isArray(value) ? value : [];
}

/**
 * A string as it is, and anything else as JSON.
 * @param {unknown} value
 */
export function plain(value) {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/**
 * Spells out the characters that are invisible or reorder their neighbours.
 * @param {string} text
 */
export function visible(text) {
  const invisible = /[\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u007f-\u009f]/gu;
  return text.replace(invisible, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** @param {unknown} value */
export function pretty(value) {
  return visible(JSON.stringify(value, null, 2) ?? "");
}
