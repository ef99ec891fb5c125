// The official TypeScript client, steered by a test. Usage: client.mjs ERA CONFIG SERVER
// Like an editor, it starts the server from an entry of `mcpServers` in the file CONFIG.
// It makes each request that comes as a line on stdin, and prints the answer under the same id.
// When it is told that the tools have changed, it lists them and prints a `tools` notification.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [era, config, server] = process.argv.slice(2);
/** @param {unknown} message */
const print = (message) => console.log(JSON.stringify(message));

const client = new Client(
  { name: "typescript-sdk", version: "1" },
  {
    versionNegotiation: { mode: era === "handshake" ? "legacy" : { pin: "2026-07-28" } },
    listChanged: { tools: { onChanged: (_, tools) => print({ method: "tools", params: tools }) } },
  },
);
const entry = JSON.parse(readFileSync(config, "utf8")).mcpServers[server];
await client.connect(new StdioClientTransport(entry));

const answers = [];
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const answer = method === "tools/list" ? client.listTools() : client.callTool(params);
  answers.push(
    answer.then(
      (result) => print({ id, result }),
      ({ code, message }) => print({ id, error: { code, message } }),
    ),
  );
}
await Promise.all(answers);
await client.close();
