// A conversation with the assistant. Its questions' answers and the scenes are buttons.

import { explain, Refusal, send } from "./api.js";
import { button, keyedList, make } from "./dom.js";
import { list, parse, plain, record, visible } from "./json.js";

const KEPT_TURNS = 200;

/** `crypto.randomUUID` is missing from a page that came without TLS. */
const conversation = crypto.getRandomValues(new Uint32Array(4)).join("-");

/** @param {string} text */
async function ask(text) {
  const body = JSON.stringify({ text, conversation });
  const headers = { "content-type": "application/json" };
  // The assistant has the deadlines, and a model or a tool may take its time.
  const response = await send("api/ask", { method: "POST", headers, body, signal: null });
  return record(parse(await response.text()));
}

/** The replies about calls that were left to run, or `null` if the conversation has ended. */
async function takeLateReplies() {
  try {
    const response = await send(`api/late/${conversation}`, { method: "POST" });
    return list(parse(await response.text())).map(record);
  } catch (error) {
    return error instanceof Refusal && error.status === 404 ? null : [];
  }
}

/** @param {string} scene */
const labelOf = (scene) => scene.replaceAll("_", " ");

/** @param {HTMLElement} parent */
export function chatView(parent) {
  const scenes = make("div", { className: "actions", role: "group", ariaLabel: "Scenes" });
  const turns = make("div", { className: "turns", role: "log", ariaLabel: "Conversation" });
  const options = make("div", { className: "actions", role: "group", ariaLabel: "Answers" });
  const input = make("input", {
    ariaLabel: "Say something",
    placeholder: "Say what to do, or: help",
    autocomplete: "off",
  });
  const submit = make("button", { className: "primary" }, "Send");
  const form = make("form", { className: "actions" }, input, submit);
  parent.append(scenes, turns, options, form);
  let isWaiting = false;
  let isTaking = false;
  /** A call that was left to run gets a late reply, and so does one that is answered elsewhere. */
  let mayGetLateReplies = false;
  /** Whether the last reply was a question, or left its call to run. */
  let isUnfinished = false;
  /** A hint says what to add to sump.toml, which only the owner can do. */
  let showsHints = false;

  /**
   * @param {"person" | "assistant" | "assistant failed"} className
   * @param {string} text
   */
  function addTurn(className, text) {
    const turn = turns.appendChild(make("p", { className }, visible(text)));
    if (turns.childElementCount > KEPT_TURNS) turns.firstElementChild?.remove();
    return turn;
  }

  /** @param {Record<string, unknown>} reply */
  function addReply(reply) {
    const turn = addTurn(reply.failed ? "assistant failed" : "assistant", plain(reply.reply));
    if (reply.hint && showsHints) turn.append(make("code", {}, plain(reply.hint)));
    isUnfinished = Boolean(reply.running || reply.outcome === "question" || reply.question_open);
    mayGetLateReplies ||= isUnfinished;
    if (reply.late && !reply.question_open) closeQuestion();
  }

  function closeQuestion() {
    if (options.contains(document.activeElement)) submit.focus();
    options.replaceChildren();
  }

  /** @param {boolean} waits */
  function setWaiting(waits) {
    isWaiting = waits;
    for (const it of [submit, ...scenes.children]) it.ariaDisabled = waits ? "true" : null;
  }

  async function showLateReplies() {
    if (!mayGetLateReplies || isWaiting || isTaking) return;
    isTaking = true;
    const replies = await takeLateReplies();
    isTaking = false;
    for (const reply of replies ?? []) addReply(reply);
    if (replies?.length) form.scrollIntoView({ block: "nearest" });
    // A sentence that was said meanwhile begins a new conversation.
    if (replies || isWaiting) return;
    if (isUnfinished)
      addTurn("assistant failed", "This conversation ended before that was settled.");
    mayGetLateReplies = false;
    closeQuestion();
  }

  /** @param {string} text */
  async function say(text, shown = text) {
    if (isWaiting) return;
    setWaiting(true);
    addTurn("person", shown);
    closeQuestion();
    try {
      const reply = await ask(text);
      for (const each of [...list(reply.earlier).map(record), reply]) addReply(each);
      options.append(...list(reply.options).map((it) => button(plain(it), () => say(plain(it)))));
    } catch (error) {
      addTurn("assistant failed", explain(error));
    }
    setWaiting(false);
    form.scrollIntoView({ block: "nearest" });
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    if (isWaiting || !input.value.trim()) return;
    say(input.value.trim());
    input.value = "";
  };
  const showScenes = keyedList(
    scenes,
    (/** @type {string} */ name) => name,
    (name) => ({
      element: button(labelOf(name), () => say(`scene.${name}`, labelOf(name))),
      update() {},
    }),
  );
  return {
    /** @param {import("./api.js").Viewer} viewer */
    update(viewer) {
      showsHints = !viewer.profile;
      showScenes(viewer.scenes);
      showLateReplies();
    },
  };
}
