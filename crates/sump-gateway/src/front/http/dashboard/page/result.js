// What a tool answered.

import { list, parse, record } from "./api.js";
import { make } from "./dom.js";
import { amount } from "./format.js";

/** A result may have 64 MiB, and laying that out would freeze the page. */
const SHOWN_CHARACTERS = 50_000;
const SHOWN_BLOCKS = 50;

/** @param {string} text */
function excerpt(text) {
  const more = text.length - SHOWN_CHARACTERS;
  const rest = more > 0 ? `\n… and ${amount(more)} more characters` : "";
  return make("pre", { tabIndex: 0 }, text.slice(0, SHOWN_CHARACTERS) + rest);
}

/** @param {Record<string, unknown>} block */
function show(block) {
  const { type, text, mimeType, data } = block;
  if (type === "text" && typeof text === "string") return excerpt(text);
  const isPicture = typeof mimeType === "string" && /^image\/(png|jpeg|gif|webp)$/.test(mimeType);
  if (type === "image" && isPicture && typeof data === "string") {
    return make("img", { src: `data:${mimeType};base64,${data}`, alt: "The tool's image" });
  }
  return excerpt(JSON.stringify(block, null, 2));
}

/** @param {string} json */
export function resultView(json) {
  const result = record(parse(json));
  const blocks = list(result.content);
  const shown = blocks.slice(0, SHOWN_BLOCKS).map(record).map(show);
  const open = shown.length === 0 || shown.length < blocks.length;
  const raw = make("details", { open }, make("summary", {}, "The result as JSON"), excerpt(json));
  return { isError: result.isError === true, elements: [...shown, raw] };
}
