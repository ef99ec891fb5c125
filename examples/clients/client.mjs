// A stdio MCP client that cannot freeze. Usage: node client.mjs CMD…

import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";

const TIMEOUT_MS = 5000;
const MAX_LINE = 32 << 20;

class Server {
  /** @type {Map<number, (outcome: unknown) => void>} */
  pending = new Map();
  lastId = 0;
  line = "";
  tail = "";
  gone = "";

  /** @param {string[]} command */
  constructor([program, ...args]) {
    const child = spawn(program, args, { detached: true }); // In its own process group.
    this.child = child;
    child.stderr.setEncoding("utf8").on("data", (chunk) => {
      this.tail = (this.tail + chunk).slice(-2000);
    });
    child.stdout.setEncoding("utf8").on("data", (chunk) => this.read(chunk));
    child.stdin.on("error", () => {}); // Unhandled, EPIPE would end this process.
    child.on("error", (error) => this.fail(error.message));
    // "close" never comes while a grandchild holds the pipes. The pause lets last words arrive.
    child.on("exit", () => sleep(200).then(() => this.fail("the server exited")));
    this.exited = new Promise((resolve) => child.on("exit", resolve).on("error", resolve));
  }

  /** @param {string} chunk */
  read(chunk) {
    const pieces = chunk.split("\n");
    pieces[0] = this.line + pieces[0];
    this.line = pieces.pop() ?? "";
    if (this.line.length > MAX_LINE) this.fail("a line is too long");
    for (const line of pieces) {
      try {
        const message = JSON.parse(line);
        if (!message.method) this.pending.get(message.id)?.(message);
      } catch {} // Stray text.
    }
  }

  /** @param {string} cause */
  fail(cause) {
    this.gone ||= `${cause}. Its last output: ${JSON.stringify(this.tail)}`;
    this.child.stdout.destroy();
    for (const settle of this.pending.values()) settle(new Error(this.gone));
  }

  /** @param {object} message */
  send(message) {
    if (this.child.stdin.writableLength > MAX_LINE) this.fail("the server has stopped reading");
    if (this.gone) throw new Error(this.gone);
    this.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  /** @param {string} method @param {object} params */
  async request(method, params) {
    const id = ++this.lastId;
    this.send({ id, method, params }); // Queues, and never blocks.
    let timer;
    const outcome = await new Promise((settle) => {
      this.pending.set(id, settle);
      timer = setTimeout(settle, TIMEOUT_MS, new Error(`${method}: no reply in time`));
    });
    clearTimeout(timer);
    this.pending.delete(id);
    if (outcome instanceof Error) throw outcome;
    return outcome;
  }

  async close() {
    this.child.stdin.end();
    for (const signal of ["SIGTERM", "SIGKILL"]) {
      await Promise.race([this.exited, sleep(2000, null, { ref: false })]);
      try {
        if (this.child.pid) process.kill(-this.child.pid, signal);
      } catch {} // The group has ended.
    }
    for (const pipe of this.child.stdio) pipe?.destroy();
  }
}

const server = new Server(process.argv.slice(2));
try {
  const clientInfo = { name: "example", version: "1" };
  const opening = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo };
  await server.request("initialize", opening);
  server.send({ method: "notifications/initialized" });
  for (const text of ["one", "two", "three"]) {
    await server.request("tools/call", { name: "echo", arguments: { text } }).then(
      (reply) => console.log(JSON.stringify(reply).slice(0, 100)),
      (error) => console.error(error.message),
    );
  }
} finally {
  await server.close();
}
