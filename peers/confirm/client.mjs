// The official TypeScript client, which answers sump's questions. It is used like client.py.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const era = process.argv[2];
const [target, calls] = process.argv.slice(3).map((json) => JSON.parse(json));
const client = new Client(
  { name: "typescript-sdk", version: "1" },
  {
    capabilities: { elicitation: {} },
    versionNegotiation: { mode: era === "handshake" ? "legacy" : { pin: "2026-07-28" } },
  },
);
let call = calls[0];
let questions = 0;
client.setRequestHandler("elicitation/create", ({ params }) => {
  questions += Number(params.message.includes(call.name));
  return call.yes ? { action: "accept", content: { confirm: true } } : { action: "decline" };
});

if (target.url) {
  const requestInit = { headers: { Authorization: `Bearer ${target.token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(target.url), { requestInit }));
} else {
  const [command, ...args] = target.command;
  const env = /** @type {Record<string, string>} */ (process.env);
  await client.connect(new StdioClientTransport({ command, args, env }));
}
console.log(client.getNegotiatedProtocolVersion());
await client.listTools();
for (call of calls) {
  questions = 0;
  const outcome = await client.callTool({ name: call.name, arguments: call.arguments }).then(
    (result) => (result.isError ? "tool_error" : "result"),
    (error) => String(error.code ?? error),
  );
  console.log(`${questions} ${outcome}`);
}
await client.close();
