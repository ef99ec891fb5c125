// The TypeScript SDK over HTTP: client.mjs URL TOKEN handshake|stateless. Prints what it sees.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [url, token, era] = process.argv.slice(2);
const client = new Client(
  { name: "typescript", version: "1" },
  {
    capabilities: { elicitation: {} },
    versionNegotiation: { mode: era === "handshake" ? "legacy" : "auto" },
  },
);
client.setRequestHandler("elicitation/create", () => ({
  action: "accept",
  content: { room: "hall" },
}));
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
console.log(client.getNegotiatedProtocolVersion());

const hanging = new AbortController();
await client
  .callTool({ name: "hang" }, { signal: hanging.signal, onprogress: () => hanging.abort() })
  .catch((error) => {
    if (!hanging.signal.aborted) throw error;
  });
const [said] = (await client.callTool({ name: "ask" })).content;
console.log(said.type === "text" ? said.text : said);
await client.close();
