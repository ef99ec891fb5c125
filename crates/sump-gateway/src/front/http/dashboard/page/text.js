// Text of any length, and the control that saves it to a file.

import { button, make, setNotice } from "./dom.js";
import { amount } from "./format.js";

/** A result may have 64 MiB, and laying all of that out at once would freeze the page. */
const STEP_CHARACTERS = 50_000;

/**
 * @param {string} text
 * @param {string} fileName
 */
function save(text, fileName) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  make("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * @param {string} text
 * @param {string} fileName
 */
export function longText(text, fileName) {
  const box = make("pre", { tabIndex: 0 });
  let shown = 0;
  const more = button("", showMore);
  function showMore() {
    box.append(text.slice(shown, shown + STEP_CHARACTERS));
    shown += STEP_CHARACTERS;
    const left = text.length - shown;
    setNotice(more, left > 0 ? `Show more (${amount(left)} characters are not shown)` : null);
  }
  showMore();
  const actions = make("div", { className: "actions", hidden: more.hidden }, more);
  actions.append(button("Save all", () => save(text, fileName)));
  return make("div", { className: "text" }, box, actions);
}
