// What a tool answered.

import { make } from "./dom.js";
import { list, pretty, record } from "./json.js";
import { longText } from "./text.js";

const SHOWN_BLOCKS = 50;

/** @param {Record<string, unknown>} block */
function show(block) {
  const { type, text, mimeType, data } = block;
  if (type === "text" && typeof text === "string") return longText(text, "result.txt");
  const isPicture = typeof mimeType === "string" && /^image\/(png|jpeg|gif|webp)$/.test(mimeType);
  if (type === "image" && isPicture && typeof data === "string") {
    return make("img", { src: `data:${mimeType};base64,${data}`, alt: "The tool's image" });
  }
  return longText(pretty(block), "result.json");
}

/** @param {Record<string, unknown>} result */
export function resultView(result) {
  const blocks = list(result.content);
  const shown = blocks.slice(0, SHOWN_BLOCKS).map(record).map(show);
  const open = shown.length === 0 || shown.length < blocks.length;
  const whole = longText(JSON.stringify(result, null, 2), "result.json");
  return [...shown, make("details", { open }, make("summary", {}, "The result as JSON"), whole)];
}
