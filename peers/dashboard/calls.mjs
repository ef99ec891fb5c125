// Finds tools and calls them through the dashboard. See browser.mjs for how it is run.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import {
  audit,
  choose,
  context,
  downloaded,
  editConfig,
  link,
  loginLink,
  MARKUP,
  nextDialog,
  nextStatus,
  open,
  page,
  press,
  row,
  run,
  runVisit,
  see,
  servers,
} from "./browser.mjs";

/** @param {string} name */
const found = (name) =>
  page.locator("#search li").filter({ has: page.getByText(name, { exact: true }) });

await runVisit({
  // The daemon has server.py as `lamp`.
  async forms() {
    await press("List tools");

    // A tall form does not push the log's last lines down.
    await choose("hang");
    // Firefox rounds the height of a bounding box differently at each place on the page.
    const logHeight = () => page.getByRole("log").evaluate((it) => it.clientHeight);
    const besideShortForm = await logHeight();
    await choose("light");
    await page.getByLabel("bulbs").waitFor();
    assert.equal(await logHeight(), besideShortForm);

    await choose("repeat");
    await page.getByLabel("text").focus();
    await page.keyboard.insertText("two\nlines");
    await page.getByLabel("serial").selectOption({ label: "9007199254740993" });
    await page.getByLabel("share").fill(".5");
    await page.getByLabel("size").selectOption({ label: "Large" });
    await page.getByLabel("text").press("Enter");
    await see(".result pre", String.raw`'two\nlines' 9007199254740993 0.5 l`);

    // An edit as JSON goes into the fields, or else stays as it is.
    const [asJson, json] = [
      page.getByLabel("As JSON", { exact: true }),
      page.getByLabel("Arguments as JSON"),
    ];
    await asJson.check();
    await json.fill((await json.inputValue()).replace("0.5", "0.250"));
    await asJson.uncheck();
    assert.equal(await page.getByLabel("share").inputValue(), "0.250");
    await asJson.check();
    await json.fill('{"text": ""}');
    await asJson.click();
    await see(".call", "so it stays JSON");
    await press("Call");
    await see(".result pre", "'' 1 1");

    await choose("paint");
    await press("Call");
    await see(".result pre", "nothing");
    await page.getByLabel("colours").selectOption([{ label: "warm" }, { label: MARKUP }]);
    await press("Call");
    await see(".result pre", `warm and ${MARKUP}`);

    await choose("long");
    await press("Call");
    const text = page.locator(".result > .text");
    await text.getByRole("button", { name: "Show more" }).click();
    await see(".result > .text pre", "the end");
    await text.getByRole("button", { name: "Save all" }).click();
    await downloaded(60_007);

    await choose("die");
    await press("Call");
    await page.getByText("The error's data").click();
    await see(".alert pre", '"delivered": "maybe"');
    await audit();
  },

  async progress() {
    await press("List tools");
    await choose("report");
    await press("Call");
    await see("[role=status]", `Progress: 1 of 8. ${MARKUP}`);

    // More calls wait than a browser has connections, and the status still comes.
    for (const tool of ["hang", "report"]) {
      for (const _ of [1, 2]) {
        const tab = await context.newPage();
        await tab.goto(link.origin);
        await tab.getByLabel("Tool", { exact: true }).selectOption(tool);
        await tab.getByRole("button", { name: "Call", exact: true }).click();
        await tab
          .getByLabel("Tool", { exact: true })
          .selectOption(tool === "hang" ? "report" : "hang");
        await tab.getByRole("button", { name: "Call", exact: true }).click();
      }
    }
    await see(".group", "9 in flight");
    await see("#connection", "live");
    for (const tab of context.pages().slice(1)) await tab.close();
    await see(".group", "1 in flight");
  },

  async question() {
    await press("List tools");
    await choose("book");
    await press("Call");
    await see(".question", `Who comes? ${MARKUP}`);
    await audit();
    await page.locator(".question").getByLabel("name").fill("Ada");
    await press("Answer");
    await see(".result pre", "Ada 2");
    await press("Call");
    await press("Decline");
    await see(".result pre", "decline");
    await press("Call");
    await see(".question", "Who comes?");
    await press("Cancel");
    await page.locator(".question").waitFor({ state: "detached" });
    await see(".call .alert", "Cancelled.");

    // If its tool's form is out of sight by the time it comes, the page shows it.
    await page.getByLabel("Tool", { exact: true }).evaluate((choice) => {
      choice.closest("section")?.querySelector("form")?.requestSubmit();
      Object.assign(choice, { value: "hang" }).dispatchEvent(new Event("change"));
    });
    await see("#questions", "book asks");
    await press("Decline");
    await choose("book");
    await see(".result pre", "decline");

    // Beside another call it is nobody's in particular, and it outlasts that call.
    await choose("hang");
    await press("Call");
    await choose("book");
    await press("Call");
    await see("#questions", "lamp.hang, lamp.book");
    await audit();
    await choose("hang");
    await press("Cancel");
    await see(".call .alert", "Cancelled.");
    await page.locator("#questions").getByLabel("name").fill("Bo");
    await press("Answer");
    await choose("book");
    await see(".result pre", "Bo 2");
  },

  // The daemon has `lamp`, and the real servers `everything` and `files`, whose lists it has stored.
  async search() {
    await page.getByLabel("Search servers and tools").pressSequentially("files");
    await page.locator(".found-servers").getByRole("link", { name: "files" }).waitFor();
    await page.keyboard.type(" allowed");
    await found("files.list_allowed_directories").waitFor();
    assert.equal(await found("lamp.light").count(), 0);
    assert.deepEqual(
      servers().flatMap(({ pids }) => pids),
      [],
    );

    // Every tool of these servers gets a form.
    await page.getByLabel("Search servers and tools").fill("");
    await found("lamp.light").waitFor();
    const total = await page.locator("#search summary").count();
    await page.locator("#search details").evaluateAll((all) => {
      for (const details of all) details.setAttribute("open", "");
    });
    await page
      .locator("#search form")
      .nth(total - 1)
      .waitFor();
    const sum = found("everything.get-sum");
    await sum.getByLabel(/^a number/).fill("2");
    await sum.getByLabel(/^b number/).fill(".5");
    await sum.getByRole("button", { name: "Call" }).click();
    await see(".result pre", "2.5");
    const write = found("files.write_file");
    await write.getByLabel(/^path/).fill(`${process.cwd()}/notes`);
    await write.getByLabel(/^content/).fill("one\ntwo\n");
    await write.getByRole("button", { name: "Call" }).click();
    await write.getByText("Answered").waitFor();
    assert.equal(readFileSync("notes", "utf8"), "one\ntwo\n");
    await page.getByLabel("Search servers and tools").fill("write_file");
    await audit();
  },

  // The daemon has `lamp`, whose every call needs a yes.
  async pending() {
    const card = (/** @type {number} */ at) => page.locator("#pending li").nth(at);
    const button = (/** @type {number} */ at, /** @type {string} */ name) =>
      card(at).getByRole("button", { name });
    await press("List tools");
    await choose("repeat");
    await page.getByLabel("text").fill(`${MARKUP}\u202e\ufe0f`);
    await page.getByLabel("serial").selectOption({ label: "9007199254740993" });
    await press("Call");
    await see("[role=status]", "Waiting for the owner's yes");
    await see("#pending-link", "1");
    assert.equal(await page.title(), "(1) sump");
    const question = nextDialog();
    await press("Stop");
    assert.match(await question, /and 1 waiting/);
    await open("Pending");
    await see("#pending pre", /<b>bold<\/b>\\u\{202e\}\\u\{fe0f\}.*9007199254740993/s);

    // Neither a call that comes nor one that ends moves a button.
    const place = await button(0, "Approve").boundingBox();
    const headers = { origin: link.origin };
    const path = `${link.origin}/api/servers/lamp/tools/repeat`;
    const second = context.request.post(path, { headers, data: { text: "second" }, timeout: 0 });
    await card(1).waitFor();
    assert.deepEqual(await button(0, "Approve").boundingBox(), place);
    const next = await button(1, "Refuse").boundingBox();
    await button(0, "Approve").click();
    await card(0).and(page.locator(".ended")).waitFor();
    assert.deepEqual(await button(1, "Refuse").boundingBox(), next);
    await audit();

    // A banner does move them, and they then wait again.
    await button(1, "Refuse").click({ trial: true });
    await button(1, "Refuse").evaluate((it) => {
      const note = () => it.ariaDisabled && it.setAttribute("data-held", "");
      new MutationObserver(note).observe(it, { attributeFilter: ["aria-disabled"] });
    });
    editConfig((config) => `${config}\noops`);
    await button(1, "Refuse").and(page.locator("[data-held]")).waitFor();
    // A trial waits until the button works, and presses nothing.
    await button(1, "Refuse").click({ trial: true });
    await button(1, "Refuse").press("Enter");
    assert.equal((await (await second).json()).error.data.kind, "refused");
    await open("Servers");
    await see(".result pre", "9007199254740993");
  },

  // The daemon has `lamp`, and the profile `home`, which has only lamp.repeat.
  async household() {
    await page.goto(loginLink("--profile", "home").href);
    await see("footer", "Profile home");
    await open("Tools");
    await found("lamp.repeat").locator("summary").click();
    assert.equal(await page.locator("#search li").count(), 1);
    assert.equal(await page.getByRole("link", { name: /Servers|Pending|History/ }).count(), 0);
    await page.getByLabel(/^text/).fill("hello");
    await press("Call");
    await see(".result pre", "hello");
    await audit();
    run("token", "revoke", "dashboard-1");
    await see("#lost", /This login has ended.*--profile home/);
  },

  // The daemon has the pretend `tv` and `vm`, a scene for each, and the profile `home` with the TV.
  // Turning that off needs a yes.
  async chat() {
    /** @param {string} text */
    async function say(text) {
      await page.getByLabel("Say something").fill(text);
      await page.keyboard.press("Enter");
    }
    const scenes = page.getByRole("group", { name: "Scenes" }).getByRole("button");
    await open("Chat");
    await say("delete sandbox");
    await press("yes");
    await see(".assistant", "sandbox is deleted");
    assert.deepEqual(await scenes.allInnerTexts(), ["movie", "work"]);
    await say(MARKUP);
    await page.locator(".assistant").nth(2).waitFor();
    await see(".person", MARKUP);
    await say("order a pizza");
    await see(".assistant code", "order a pizza");

    // A question that is answered elsewhere loses its buttons.
    const yes = page.getByRole("button", { name: "yes", exact: true });
    for (const answer of ["refuse", "approve"]) {
      await say("turn off the tv");
      await yes.waitFor();
      run(answer, String(JSON.parse(run("approve", "--json")).pending[0].id));
      await yes.waitFor({ state: "detached" });
    }
    await see(".assistant", "The TV is off");
    await audit();

    await page.goto(loginLink("--profile", "home").href);
    await press("movie");
    await see(".assistant", "The TV is on");
    assert.deepEqual(await scenes.allInnerTexts(), ["movie"]);
    await say("order a pizza");
    await see(".assistant", "I did not understand");
    assert.equal(await page.locator(".assistant code").count(), 0);

    // The result of a call that waited for the owner comes with nothing more said.
    await say("turn off the tv");
    await see(".assistant", "waits for the owner's yes");
    run("approve", String(JSON.parse(run("approve", "--json")).pending[0].id));
    await see(".assistant", "The TV is off");
  },

  // The daemon has `lamp`, whose arguments are recorded, and whose `repeat` is named `parrot`.
  async history() {
    run("call", "lamp.parrot", `text=${MARKUP}`, "serial=9007199254740993");
    assert.throws(() => run("call", "lamp.die"));
    await page.reload();
    await row("lamp").locator("path.calls[d^=M]").waitFor();
    await open("History");
    while (!(await page.locator("#history [data-outcome=exited]").count())) {
      await nextStatus();
      await press("Reload");
    }
    await page.getByLabel("Only failed").check();
    await page.getByText("lamp.repeat").waitFor({ state: "detached" });
    await page.getByLabel("Only failed").uncheck();
    await page.getByLabel("Filter by tool").fill("rep");
    await page.getByText("lamp.die").waitFor({ state: "detached" });
    await page.locator("#history summary", { hasText: "lamp.repeat" }).press("Enter");
    await see("#history pre", "9007199254740993");
    await audit();
    await press("Put the arguments into the form");
    await press("Call");
    await see(".result pre", `'${MARKUP}' 9007199254740993`);
  },
});
