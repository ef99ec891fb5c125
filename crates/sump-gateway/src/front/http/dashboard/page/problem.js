// An error, with its data and the time at which it happened, so that it never passes for news.

import { explain, Refusal } from "./api.js";
import { make } from "./dom.js";
import { clock } from "./format.js";
import { pretty } from "./json.js";
import { longText } from "./text.js";

export function problemView() {
  const element = make("div", { className: "alert", role: "alert", hidden: true });
  return {
    element,
    /**
     * @param {unknown} error
     * @param {string} doubt what to add if the request may have been sent, and has no answer
     */
    show(error, doubt = "") {
      const wasCancelled = error instanceof Error && error.name === "AbortError";
      const cause = wasCancelled ? "Cancelled." : explain(error);
      const text = error instanceof Refusal ? cause : cause + doubt;
      element.replaceChildren(make("p", {}, make("time", {}, clock(new Date())), " ", text));
      if (error instanceof Refusal && error.data !== undefined) {
        const summary = make("summary", {}, "The error's data");
        element.append(make("details", {}, summary, longText(pretty(error.data), "error.json")));
      }
      element.hidden = false;
    },
    clear() {
      element.hidden = true;
      element.replaceChildren();
    },
  };
}
