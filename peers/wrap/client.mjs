// The official TypeScript client, which kills server.py between calls. Usage: client.mjs ERA CMD…
// With ONLY_TOOL set, it calls just that tool, of any server.

import { existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [era, command, ...args] = process.argv.slice(2);
const client = new Client(
  { name: "typescript-sdk", version: "1" },
  {
    capabilities: { elicitation: {} },
    versionNegotiation: { mode: era === "handshake" ? "legacy" : { pin: "2026-07-28" } },
  },
);
client.setRequestHandler("elicitation/create", () => ({
  action: "accept",
  content: { name: "hall" },
}));

/** @param {string} name */
async function call(name) {
  const { content } = await client.callTool({ name, arguments: {} });
  return content.map((item) => (item.type === "text" ? item.text : "")).join("");
}

const env = /** @type {Record<string, string>} */ (process.env);
await client.connect(new StdioClientTransport({ command, args, env }));
console.log(client.getNegotiatedProtocolVersion());
if (env.ONLY_TOOL) console.log(await call(env.ONLY_TOOL));
for (let round = 0; round < 2 && !env.ONLY_TOOL; round++) {
  console.log(await call("dim"));
  const pid = Number(await call("pid"));
  if (!(pid > 1)) throw new Error("the server gave no pid");
  process.kill(pid, "SIGKILL");
  while (existsSync(`/proc/${pid}`)) await setTimeout(10);
}
await client.close();
