// The recorded tool calls: a filter, a row for each, and all that was kept of the opened ones.

import { send } from "./api.js";
import { button, keyedList, make, setNotice, setText, span } from "./dom.js";
import { clock, duration } from "./format.js";
import { isRecord, list, parse, plain, pretty, record, visible } from "./json.js";
import { problemView } from "./problem.js";
import { longText } from "./text.js";

/**
 * @typedef {Record<string, unknown>} Call one object of `sump history --json`
 * @typedef {(server: string, tool: string, values?: Record<string, unknown>) => void} OpenTool
 */

const STEP_CALLS = 100;
const MAX_CALLS = 1000;

/**
 * @param {Call} call
 * @param {OpenTool} openTool
 */
function kept(call, openTool) {
  const parts = [];
  for (const [key, title] of [
    ["arguments", "Arguments"],
    ["error", "Error"],
    ["result", "Result"],
  ]) {
    const value = call[key] ?? null;
    const text = typeof value === "string" ? visible(value) : pretty(value);
    if (value !== null) parts.push(make("h3", {}, title), longText(text, `${key}.txt`));
  }
  if (call.arguments === null) {
    const advice = 'Its arguments were not kept. To keep them, set history = "arguments".';
    parts.unshift(make("p", { className: "faint" }, advice));
  }
  const values = isRecord(call.arguments) ? call.arguments : undefined;
  const label = values ? "Put the arguments into the form" : "Open the tool's form";
  const again = button(label, () => openTool(plain(call.server), plain(call.tool), values));
  return [...parts, make("div", { className: "actions" }, again)];
}

/**
 * @param {Call} first
 * @param {OpenTool} openTool
 * @returns {import("./dom.js").View<Call>}
 */
function row(first, openTool) {
  const time = new Date(plain(first.time));
  const isToday = time.toDateString() === new Date().toDateString();
  const day = isToday
    ? ""
    : `${time.toLocaleDateString("en", { month: "short", day: "numeric" })} `;
  const [outcome, took, slot] = [span("outcome"), span("number faint"), make("div")];
  const summary = make(
    "summary",
    {},
    make("time", { className: "faint" }, day + clock(time)),
    make("code", {}, visible(`${first.server}.${first.tool}`)),
    span("faint", visible(plain(first.client))),
    outcome,
    took,
  );
  const details = make("details", {}, summary, slot);
  let latest = first;
  const showKept = () => slot.replaceChildren(...(details.open ? kept(latest, openTool) : []));
  details.ontoggle = showKept;
  return {
    element: make("li", {}, details),
    update(call) {
      const hasChanged = call.outcome !== latest.outcome;
      latest = call;
      outcome.dataset.outcome = plain(call.outcome);
      setText(
        outcome,
        plain(call.outcome).replace("_", " ") + (call.confirmed ? ", approved" : ""),
      );
      setText(took, call.duration_ms === null ? "" : duration(Number(plain(call.duration_ms))));
      if (hasChanged) showKept();
    },
  };
}

/**
 * It is read when it is opened or filtered, and not by the clock, so that its rows hold still.
 * @param {HTMLElement} parent
 * @param {OpenTool} openTool
 */
export function historyView(parent, openTool) {
  const names = ["server", "tool", "client"].map((name) =>
    make("input", { type: "search", name, placeholder: name, ariaLabel: `Filter by ${name}` }),
  );
  const failed = make("input", { type: "checkbox" });
  const onlyFailed = make("label", { className: "toggle" }, failed, "Only failed");
  const filters = make(
    "div",
    { className: "actions" },
    ...names,
    onlyFailed,
    button("Reload", load),
  );
  const [rows, note] = [
    make("ol", { className: "found" }),
    make("p", { className: "faint", role: "status" }),
  ];
  const problem = problemView();
  let [limit, lastRequest] = [STEP_CALLS, 0];
  const older = button("Show older calls", () => {
    limit += STEP_CALLS;
    load();
  });
  older.hidden = true;
  parent.append(filters, problem.element, note, rows, make("div", { className: "actions" }, older));
  const show = keyedList(
    rows,
    (/** @type {Call} */ { id }) => plain(id),
    (it) => row(it, openTool),
  );

  async function load() {
    const query = new URLSearchParams({ limit: String(limit) });
    for (const { name, value } of names) if (value.trim()) query.set(name, `*${value.trim()}*`);
    if (failed.checked) query.set("failed", "true");
    const request = ++lastRequest;
    try {
      const json = await (await send(`api/history?${query}`)).text();
      if (request !== lastRequest) return;
      const calls = list(record(parse(json)).calls).map(record);
      show(calls.toReversed());
      setNotice(note, calls.length ? null : "No recorded call matches.");
      older.hidden = calls.length < limit || limit >= MAX_CALLS;
      problem.clear();
    } catch (error) {
      problem.show(error);
    }
  }

  filters.oninput = () => {
    limit = STEP_CALLS;
    load();
  };
  return { load };
}
