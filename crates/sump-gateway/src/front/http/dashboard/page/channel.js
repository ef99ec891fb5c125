// The page's one stream of events from the daemon, and posting messages that are answered on it.

import { Refusal, send } from "./api.js";
import { parse, record } from "./json.js";

/** @typedef {Record<string, unknown>} Message */

/**
 * Reads the stream. Each event has one `event` line and one `data` line.
 * @param {Response} response
 * @returns {AsyncGenerator<{name: string, message: Message}>}
 */
async function* eventsOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let [name, line] = ["", ""];
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
    const [rest, ...starts] = chunk.value.split("\n");
    line += rest;
    for (const start of starts) {
      if (line.startsWith("event: ")) name = line.slice("event: ".length);
      if (line.startsWith("data: ")) {
        const json = line.slice("data: ".length);
        yield { name, message: record(parse(json) ?? JSON.parse(json)) };
      }
      line = start;
    }
  }
}

export class Channel {
  #abort = new AbortController();
  /** @type {Promise<string>} */
  #id;

  /**
   * @param {(server: string, message: Message) => void} onMessage
   * @param {(error: unknown) => void} onEnd
   */
  constructor(onMessage, onEnd) {
    this.#id = new Promise((resolve, reject) => {
      this.#read(resolve, onMessage).catch((error) => {
        this.close();
        reject(error);
        onEnd(error);
      });
    });
  }

  /**
   * Ends only by throwing.
   * @param {(id: string) => void} onOpen
   * @param {(server: string, message: Message) => void} onMessage
   */
  async #read(onOpen, onMessage) {
    const response = await send("api/channel", { signal: this.#abort.signal });
    for await (const { name, message } of eventsOf(response)) {
      if (message.method === "sump/channel_ended") break;
      if (name.startsWith("from/")) onMessage(name.slice("from/".length), message);
      else onOpen(String(record(message.params).id));
    }
    throw new Refusal({ message: "The daemon has ended the connection." });
  }

  /**
   * @param {string} server its name, or nothing for all servers as one
   * @param {Message} message
   */
  async post(server, message) {
    const path = `api/channel/${await this.#id}${server && `/${server}`}`;
    const body = JSON.stringify({ jsonrpc: "2.0", ...message });
    await send(path, { method: "POST", body, signal: this.#abort.signal });
  }

  /** The daemon then cancels whatever the page still awaits. */
  close() {
    this.#abort.abort();
  }
}
