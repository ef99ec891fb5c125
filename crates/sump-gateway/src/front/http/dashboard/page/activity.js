// Who holds each lane and who waits for it, and the calls outside lanes.

import { button, keyedList, make, setNotice, setText, span } from "./dom.js";
import { age, amount } from "./format.js";

/**
 * @typedef {import("./api.js").Call} Call
 * @typedef {import("./api.js").Server} Server
 * @typedef {Call & {role: "holds" | "runs" | "waits"}} Entry
 * @typedef {{title: string, servers: Server[], holder: Call | null, idle: string}} Group
 */

const SHOWN_CALLS = 6;

/**
 * Lanes that calls wait for come first.
 * @param {HTMLElement} parent
 * @returns {(status: import("./api.js").Status) => void}
 */
export function activity(parent) {
  const show = keyedList(parent, (/** @type {Group} */ { title }) => title, group);
  return ({ servers, lanes }) =>
    show([
      ...lanes
        .toSorted((a, b) => Math.sign(b.queued) - Math.sign(a.queued))
        .map(({ name, holder }) => ({
          title: `Lane ${name}`,
          servers: servers.filter(({ lane }) => lane === name),
          holder,
          idle: "Free.",
        })),
      {
        title: lanes.length ? "Other calls" : "Calls",
        servers: servers.filter(({ lane }) => !lane),
        holder: null,
        idle: "None in flight.",
      },
    ]);
}

/**
 * The holder, then what else is in flight, then what waits, each with the oldest first.
 * @param {Group} group
 * @returns {Entry[]}
 */
function entries({ servers, holder }) {
  /**
   * @param {Call[]} calls
   * @param {Entry["role"]} role
   */
  const as = (calls, role) =>
    calls.map((call) => ({ ...call, role })).sort((a, b) => b.age_ms - a.age_ms);
  const running = servers.flatMap(({ calls }) => calls);
  const waiting = servers.flatMap(({ waiting }) => waiting);
  // A call that timed out may still hold its lane, though it is no longer in flight.
  const held = running.findIndex((call) => JSON.stringify(call) === JSON.stringify(holder));
  const others = running.filter((_, index) => index !== held);
  return [...as(holder ? [holder] : [], "holds"), ...as(others, "runs"), ...as(waiting, "waits")];
}

/**
 * @param {Group} first
 * @returns {import("./dom.js").View<Group>}
 */
function group({ title }) {
  const [totals, calls] = [span("faint"), make("ol")];
  const note = make("p", { className: "faint" });
  const show = keyedList(calls, (_, index) => index, entry);
  const heading = make("header", {}, make("h2", {}, title), totals);
  let isOpen = false;
  /** @type {Group} */
  let latest;
  const more = button("", () => {
    isOpen = !isOpen;
    update(latest);
  });

  /** @param {Group} group */
  function update(group) {
    latest = group;
    const all = entries(group);
    const shown = isOpen ? all : all.slice(0, SHOWN_CALLS);
    const inFlight = group.servers.reduce((sum, server) => sum + server.in_flight, 0);
    const queued = group.servers.reduce((sum, server) => sum + server.queued, 0);
    const rest = inFlight + queued - shown.length;
    show(shown);
    setText(totals, `${amount(inFlight)} in flight · ${amount(queued)} waiting`);
    const canOpen = all.length > SHOWN_CALLS;
    setNotice(more, canOpen ? (isOpen ? "Show fewer" : `Show ${amount(rest)} more`) : null);
    const unlisted = rest > 0 && shown.length === all.length;
    const idle = shown.length ? null : group.idle;
    setNotice(note, unlisted ? `The daemon does not list the ${amount(rest)} newer ones.` : idle);
  }

  return { element: make("div", { className: "group" }, heading, calls, note, more), update };
}

/** @returns {import("./dom.js").View<Entry>} */
function entry() {
  const [role, what, who, since] = [span("role"), make("code"), span("faint"), span("number")];
  const element = make("li", {}, role, what, who, since);
  return {
    element,
    update(call) {
      element.dataset.role = call.role;
      what.title = `${call.server}.${call.tool ?? call.method}`;
      setText(role, call.role);
      setText(what, what.title);
      setText(who, call.client ?? "");
      setText(since, age(call.age_ms));
    },
  };
}
