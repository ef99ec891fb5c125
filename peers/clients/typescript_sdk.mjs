// The official TypeScript client. Usage: node typescript_sdk.mjs default|tuned CMD…

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [settings, command, ...args] = process.argv.slice(2);
const tuned = settings === "tuned";
const size = tuned ? { maxBufferSize: 32 << 20 } : {};
const patience = tuned ? { timeout: 5000 } : {};

const client = new Client({ name: "typescript-sdk", version: "1" });
try {
  await client.connect(new StdioClientTransport({ command, args, ...size }), patience);
  for (const text of ["one", "two", "three"]) {
    await client.callTool({ name: "echo", arguments: { text } }, patience).then(
      () => console.log(`${text}: answered`),
      (error) => console.error(`${text}: ${error}`),
    );
  }
} finally {
  await client.close();
}
