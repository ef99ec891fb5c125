// The page as an MCP client. A server is named as in the config, and "" is all servers as one.

import { Refusal } from "./api.js";
import { Channel } from "./channel.js";
import { byId } from "./dom.js";
import { list, plain, record } from "./json.js";
import { askQuestion } from "./question.js";

/**
 * @typedef {import("./channel.js").Message} Message
 * @typedef {Record<string, unknown> & {name: string}} Tool
 *
 * @typedef {object} Watcher what a caller is told before the answer
 * @property {AbortSignal} [signal] cancels the request
 * @property {(progress: Message) => void} [onProgress]
 * @property {(call: Message | null) => void} [onPending] the call waits for a yes, or no longer does
 * @property {(question: Message, withdrawn: AbortSignal) => Promise<Message>} [onQuestion]
 *
 * @typedef {object} Request
 * @property {string} server
 * @property {unknown} name its tool, if it is a call
 * @property {Watcher} watcher
 * @property {(result: Message) => void} resolve
 * @property {(error: unknown) => void} reject
 * @property {Promise<unknown>} ended fulfilled once it has its result or its error
 * @property {unknown} [pendingId]
 */

/** A server could hand out new cursors for ever. */
const MAX_PAGES = 1000;

const OPENING = {
  protocolVersion: "2025-11-25",
  capabilities: { elicitation: { form: {} } },
  clientInfo: { name: "sump dashboard", version: "1" },
};

/** @type {Channel | null} */
let channel = null;
let lastId = 0;
/** @type {Map<unknown, Request>} */
const requests = new Map();
/** The `initialize` of each server on the present channel. @type {Map<string, Promise<unknown>>} */
const openings = new Map();
/** The servers' open questions, by server and id. @type {Map<string, AbortController>} */
const questions = new Map();
/** It rises whenever a server's tools may have changed. @type {Map<string, number>} */
const listVersions = new Map();

/** @param {string} server */
export function listVersion(server) {
  return listVersions.get(server) ?? 0;
}

/** @param {unknown} error */
function onEnd(error) {
  channel = null;
  // Without a channel, no change would be heard of.
  for (const server of openings.keys()) listVersions.set(server, listVersion(server) + 1);
  openings.clear();
  for (const question of questions.values()) question.abort();
  for (const request of requests.values()) request.reject(error);
}

/**
 * @param {string} server
 * @param {Message} message
 */
function onMessage(server, { id, method, result, error, ...message }) {
  const params = record(message.params);
  if (method === undefined) {
    if (error) requests.get(id)?.reject(new Refusal(error));
    else requests.get(id)?.resolve(record(result));
  } else if (id !== undefined) {
    answer(server, id, method, params);
  } else if (method === "notifications/progress") {
    requests.get(params.progressToken)?.watcher.onProgress?.(params);
  } else if (method === "notifications/cancelled") {
    questions.get(`${server} ${params.requestId}`)?.abort();
  } else if (method === "notifications/tools/list_changed") {
    listVersions.set(server, listVersion(server) + 1);
  } else if (method === "sump/question") {
    // It names no request. A tool's form has one call at a time, so the name tells which.
    const name = server ? params.tool : `${params.server}__${params.tool}`;
    const request = [...requests.values()].find((it) => it.server === server && it.name === name);
    if (request) request.pendingId = params.id;
    request?.watcher.onPending?.(params);
  } else if (method === "sump/question_ended") {
    [...requests.values()].find((it) => it.pendingId === params.id)?.watcher.onPending?.(null);
  }
}

/**
 * A server does not say which call its question belongs to. If only one can be meant, that call
 * shows the question, and otherwise the page does. It is cancelled once all of them have ended.
 * @param {string} server
 * @param {unknown} id
 * @param {unknown} method
 * @param {Message} params
 */
async function answer(server, id, method, params) {
  const calls = [...requests.values()].filter(
    (it) => it.server === server && it.watcher.onQuestion,
  );
  const [key, question, orphaned] = [
    `${server} ${id}`,
    new AbortController(),
    new AbortController(),
  ];
  questions.set(key, question);
  Promise.all(calls.map(({ ended }) => ended)).then(() => orphaned.abort());
  const withdrawn = AbortSignal.any([question.signal, orphaned.signal]);
  let result;
  if (method === "elicitation/create" && calls.length === 1) {
    result = await calls[0].watcher.onQuestion?.(params, withdrawn);
  } else if (method === "elicitation/create" && calls.length > 1) {
    const names = calls.map(({ name }) => (server ? `${server}.${name}` : plain(name)));
    const lead = `During one of these calls (${names.join(", ")}), its server asks`;
    result = await askQuestion(byId("questions"), lead, params, withdrawn);
  }
  questions.delete(key);
  if (question.signal.aborted) return;
  const error = { code: -32601, message: "the dashboard cannot answer this" };
  channel?.post(server, result ? { id, result } : { id, error }).catch(() => {});
}

/**
 * @param {string} server
 * @param {string} method
 * @param {Message} params
 * @param {Watcher} watcher
 * @returns {Promise<Message>}
 */
async function request(server, method, params, watcher) {
  watcher.signal?.throwIfAborted();
  channel ??= new Channel(onMessage, onEnd);
  const [id, current] = [++lastId, channel];
  const _meta = watcher.onProgress && { progressToken: id };
  const posted = current.post(server, { id, method, params: { ...params, _meta } });
  /** @type {() => void} */
  let end = () => {};
  const ended = new Promise((resolve) => {
    end = () => resolve(null);
  });
  return new Promise((resolve, reject) => {
    requests.set(id, { server, name: params.name, watcher, resolve, reject, ended });
    posted.catch(reject);
    watcher.signal?.addEventListener("abort", () => {
      if (!requests.has(id)) return;
      reject(watcher.signal?.reason);
      // On another connection, the cancellation could overtake its request.
      const cancellation = { method: "notifications/cancelled", params: { requestId: id } };
      posted.then(() => current.post(server, cancellation)).catch(() => {});
    });
  }).finally(() => {
    requests.delete(id);
    end();
  });
}

/**
 * @param {string} server
 * @param {AbortSignal} [signal] ends only this caller's wait
 */
async function open(server, signal) {
  const opening = openings.get(server) ?? request(server, "initialize", OPENING, {});
  openings.set(server, opening);
  opening.catch(() => openings.get(server) === opening && openings.delete(server));
  await new Promise((resolve, reject) => {
    opening.then(resolve, reject);
    signal?.addEventListener("abort", () => reject(signal.reason));
  });
}

/**
 * Gives the tools, and why the tools of some servers are missing.
 * @param {string} server
 * @param {AbortSignal} [signal]
 */
export async function listTools(server, signal) {
  await open(server, signal);
  /** @type {Map<unknown, Message>} */
  const tools = new Map();
  const cursors = new Set();
  let [cursor, missing] = [/** @type {unknown} */ (undefined), {}];
  do {
    cursors.add(cursor);
    const page = await request(server, "tools/list", { cursor }, { signal });
    for (const tool of list(page.tools).map(record)) tools.set(tool.name, tool);
    missing = { ...missing, ...record(record(page._meta)["sump/missing"]) };
    cursor = page.nextCursor;
  } while (cursor && !cursors.has(cursor) && cursors.size < MAX_PAGES);
  const named = [...tools.values()].filter(({ name }) => typeof name === "string");
  return { tools: /** @type {Tool[]} */ (named), missing };
}

/**
 * @param {string} server
 * @param {string} name
 * @param {Message} values the arguments
 * @param {Watcher} watcher
 */
export async function callTool(server, name, values, watcher) {
  await open(server, watcher.signal);
  return request(server, "tools/call", { name, arguments: values }, watcher);
}

/** A hidden tab that awaits nothing gives its connection back to the browser's other tabs. */
export function closeIfUnused() {
  if (document.hidden && requests.size === 0) channel?.close();
}
