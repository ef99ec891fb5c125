// The official TypeScript client, which takes the steps of a plan and prints all that it saw.
// Usage: client.mjs PLAN, as JSON. crates/sump/tests/live/differential describes both.

import { setTimeout } from "node:timers/promises";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

/** @typedef {{ method: string, params: any, until?: string, notifies?: string }} Step */

const plan = JSON.parse(process.argv[2]);
const client = new Client(
  { name: "typescript", version: "1" },
  {
    capabilities: Object.fromEntries(plan.capabilities.map((/** @type {string} */ it) => [it, {}])),
    versionNegotiation: { mode: plan.era === "handshake" ? "legacy" : "auto" },
  },
);

/** @type {unknown[]} */
const questions = [];
/** @type {{ method: string, params?: unknown }[]} */
const notifications = [];

if (plan.capabilities.includes("elicitation")) {
  client.setRequestHandler("elicitation/create", ({ params }) => {
    questions.push(params);
    return { action: "accept", content: { name: "hall" } };
  });
}
if (plan.capabilities.includes("sampling")) {
  client.setRequestHandler("sampling/createMessage", ({ params }) => {
    questions.push(params);
    return { role: "assistant", model: "none", content: { type: "text", text: "forty-two" } };
  });
}
if (plan.capabilities.includes("roots")) {
  client.setRequestHandler("roots/list", () => ({ roots: [{ uri: plan.root, name: "root" }] }));
}
client.fallbackNotificationHandler = async ({ method, params }) => {
  notifications.push({ method, params });
};

/** @param {Step} step */
async function send({ method, params }) {
  // The SDK may drop a report that arrives just before its result, so only the first is kept.
  /** @type {unknown} */
  let progress = null;
  const onprogress = (/** @type {unknown} */ report) => {
    progress ??= report;
  };
  const options = { timeout: 80_000, onprogress };
  try {
    const result = await client.request(/** @type {any} */ ({ method, params }), options);
    return { result, progress };
  } catch (error) {
    const { code, message } = /** @type {{ code: unknown, message: string }} */ (error);
    return { error: { code, message } };
  }
}

/** @param {Step} step */
async function take(step) {
  let outcome = await send(step);
  const deadline = Date.now() + 30_000;
  const isAwaited = () => step.notifies && !notifications.some((it) => it.method === step.notifies);
  while (step.until && !JSON.stringify(outcome).includes(step.until) && Date.now() < deadline) {
    await setTimeout(50);
    outcome = await send(step);
  }
  while (isAwaited() && Date.now() < deadline) await setTimeout(10);
  return { ...outcome, questions: questions.splice(0) };
}

const env = /** @type {Record<string, string>} */ (process.env);
const requestInit = { headers: { Authorization: `Bearer ${plan.token}` } };
await client.connect(
  plan.url
    ? new StreamableHTTPClientTransport(new URL(plan.url), { requestInit })
    : new StdioClientTransport({ command: plan.command[0], args: plan.command.slice(1), env }),
  { timeout: 80_000 },
);
const opening = {
  version: client.getNegotiatedProtocolVersion(),
  server: client.getServerVersion(),
  capabilities: client.getServerCapabilities(),
  instructions: client.getInstructions(),
};
const steps = [];
for (const step of plan.steps) steps.push(await take(step));
console.log(JSON.stringify({ opening, steps, notifications }));
await client.close();
