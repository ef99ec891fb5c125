// The daemon's routes, and the shapes of their answers.

import { list, parse, record } from "./json.js";

/**
 * @typedef {object} Call
 * @property {string} server
 * @property {string} method
 * @property {string | null} tool
 * @property {string | null} client
 * @property {number} age_ms
 *
 * @typedef {object} Server
 * @property {string} name
 * @property {string} state
 * @property {number[]} pids
 * @property {number | null} wrap_pid
 * @property {string | null} lane
 * @property {string | null} [scope]
 * @property {number | null} uptime_ms
 * @property {number | null} memory_bytes
 * @property {string | null} condition
 * @property {number} restarts
 * @property {string | null} last_failure
 * @property {boolean} cannot_start
 * @property {number} in_flight
 * @property {number} queued
 * @property {Call[]} calls
 * @property {Call[]} waiting
 * @property {Record<string, number>} outcomes
 * @property {{p50: number, p99: number} | null} latency_ms
 * @property {number} latency_sum_ms
 * @property {number} log_dropped_lines
 *
 * @typedef {{name: string, holder: Call | null, queued: number}} Lane
 *
 * @typedef {object} PendingCall
 * @property {string} id
 * @property {string} client
 * @property {string} server
 * @property {string} tool
 * @property {unknown} arguments
 *
 * @typedef {object} Status
 * @property {number} pid
 * @property {number} uptime_ms
 * @property {number} connections
 * @property {number} max_connections
 * @property {string | null} config_error
 * @property {Server[]} servers
 * @property {Lane[]} lanes
 * @property {boolean} [stopping]
 * @property {string[]} [warnings]
 * @property {PendingCall[]} pending
 *
 * @typedef {{profile: string | null, scenes: string[]}} Viewer the owner has no profile
 *
 * @typedef {{time: string, text: string}} LogLine
 * @typedef {{lines: LogLine[], next: string, skipped: boolean}} Excerpt
 *
 * @typedef {{calls: number, failed: number, answered: number, millis: number}} Counts
 * @typedef {Counts & {from: number, to: number}} Interval
 * @typedef {{at: number, servers: Record<string, {intervals: Interval[]} | undefined>}} Trends
 */

/** The daemon answers its own routes at once, so a longer silence is a lost connection. */
const ANSWER_TIMEOUT_MS = 8000;

/** An error that the daemon or a server has sent. */
export class Refusal extends Error {
  /**
   * @param {unknown} error a JSON-RPC error
   * @param {number} [status] the HTTP status that it came with
   */
  constructor(error, status) {
    super(String(record(error).message ?? `The daemon cannot be reached (status ${status}).`));
    this.status = status;
    this.data = record(error).data;
  }
}

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Refusal ? error.message : "The daemon does not answer.";
}

/**
 * Wrapped servers may share a name with each other, and with one of the daemon's.
 * @param {Server} server
 */
export function keyOf({ name, wrap_pid }) {
  return wrap_pid ? `${name}@${wrap_pid}` : name;
}

/**
 * Gives the response if it is a success, and otherwise throws.
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function send(path, options) {
  const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
  const response = await fetch(path, { signal, ...options });
  if (response.ok) return response;
  throw new Refusal(record(parse(await response.text())).error, response.status);
}

/** @returns {Promise<Status>} */
export async function readStatus() {
  const json = await (await send("api/status")).text();
  const status = { pending: [], ...JSON.parse(json) };
  // A person approves what is shown, so the arguments must keep every digit.
  const exact = status.pending.length ? list(record(parse(json)).pending) : [];
  return exact.length ? { ...status, pending: exact } : status;
}

/** @returns {Promise<Viewer>} */
export async function readViewer() {
  return (await send("api/viewer")).json();
}

/** @returns {Promise<Trends>} */
export async function readTrends() {
  return (await send("api/trends")).json();
}

/**
 * @param {string} server
 * @param {string} after the last excerpt's `next`, or nothing
 * @param {string} find the text that the lines must hold, or nothing
 * @returns {Promise<Excerpt>}
 */
export async function readLog(server, after, find) {
  const query = new URLSearchParams({ ...(after && { after }), ...(find && { find }) });
  return (await send(`api/servers/${server}/log?${query}`)).json();
}

/**
 * @param {string} server
 * @param {"restart" | "stop"} action
 */
export async function controlServer(server, action) {
  await send(`api/servers/${server}/${action}`, { method: "POST" });
}

/**
 * @param {string} id
 * @param {"approve" | "refuse"} answer
 */
export async function answerPending(id, answer) {
  await send(`api/pending/${encodeURIComponent(id)}/${answer}`, { method: "POST" });
}
