// The daemon's routes, and the shapes of their answers.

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
 * @property {number | null} uptime_ms
 * @property {number | null} memory_bytes
 * @property {string | null} condition
 * @property {number} restarts
 * @property {string | null} last_failure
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
 * @typedef {object} Status
 * @property {number} pid
 * @property {number} uptime_ms
 * @property {number} connections
 * @property {number} max_connections
 * @property {string | null} config_error
 * @property {Server[]} servers
 * @property {Lane[]} lanes
 *
 * @typedef {{time: string, text: string}} LogLine
 * @typedef {{lines: LogLine[], next: string, skipped: boolean}} Excerpt
 */

/** The daemon answers its own routes at once, so a longer silence is a lost connection. */
const PATIENCE_MS = 8000;

/** A server could hand out new cursors for ever. */
const MOST_PAGES = 64;

const REVISION = "2026-07-28";

/** An answer from the daemon that says no. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} body
   */
  constructor(status, body) {
    super(String(record(record(parse(body)).error).message ?? `HTTP status ${status}`));
    this.status = status;
  }
}

/**
 * @param {string} json
 * @returns {unknown} `undefined` if it is not JSON
 */
export function parse(json) {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/**
 * What a server sends may have any shape. This reads whatever is no object as an empty one.
 * @param {unknown} value
 * @returns {Record<string, unknown>}
 */
export function record(value) {
  return typeof value === "object" && value !== null ? { ...value } : {};
}

/**
 * @param {unknown} value
 * @returns {unknown[]}
 */
export function list(value) {
  return Array.isArray(value) ? value : [];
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
 * @param {string} path
 * @param {string} method
 */
async function ask(path, method = "GET") {
  const response = await fetch(path, { method, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.json();
}

/** @returns {Promise<Status>} */
export function readStatus() {
  return ask("api/status");
}

/**
 * @param {string} server
 * @param {string} after the last excerpt's `next`, or nothing
 * @returns {Promise<Excerpt>}
 */
export function readLog(server, after) {
  return ask(`api/servers/${server}/log${after && `?after=${after}`}`);
}

/**
 * @param {string} server
 * @param {"restart" | "stop"} action
 */
export async function steer(server, action) {
  await ask(`api/servers/${server}/${action}`, "POST");
}

/**
 * @param {string} server
 * @param {AbortSignal} signal
 */
export async function listTools(server, signal) {
  const method = "tools/list";
  const headers = {
    accept: "application/json",
    "content-type": "application/json",
    "mcp-protocol-version": REVISION,
    "mcp-method": method,
  };
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  const pages = [];
  /** @type {unknown} */
  let cursor;
  do {
    const body = JSON.stringify({ jsonrpc: "2.0", id: 0, method, params: { _meta, cursor } });
    const response = await fetch(`mcp/${server}`, { method: "POST", headers, body, signal });
    const text = await response.text();
    const { result } = record(parse(text));
    if (!result) throw new Refusal(response.status, text);
    pages.push(list(record(result).tools).map(record));
    cursor = record(result).nextCursor;
  } while (cursor && pages.length < MOST_PAGES);
  return pages.flat();
}

/**
 * Arguments and result are JSON text, because JavaScript would round large integers.
 * @param {string} server
 * @param {string} tool
 * @param {string} body
 * @param {AbortSignal} signal
 */
export async function callTool(server, tool, body, signal) {
  const path = `api/servers/${server}/tools/${encodeURIComponent(tool)}`;
  const headers = { "content-type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body, signal });
  const text = await response.text();
  // With 422 the tool itself reports an error, in a result like any other.
  if (!response.ok && response.status !== 422) throw new Refusal(response.status, text);
  return text;
}
