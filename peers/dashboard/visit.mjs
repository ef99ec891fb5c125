// Uses the dashboard in headless Chromium: visit.mjs SUMP VISIT
// A daemon must be running with server.py as `lamp` and `sump fault none` as `echo`, in one lane.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const [sump, visit] = process.argv.slice(2);
const MARKUP = '<img src="x" onerror="alert(1)"><b>bold</b>';

/** @param {string[]} args */
const run = (...args) => execFileSync(sump, args, { encoding: "utf8" });

const candidates = (process.env.PATH ?? "").split(delimiter).map((it) => join(it, "chromium"));
const executablePath = process.env.CHROMIUM ?? candidates.find(existsSync);
assert(executablePath, "chromium is not on the PATH, and CHROMIUM is not set");
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const context = await browser.newContext();
const page = await context.newPage();
page.setDefaultTimeout(60_000);

const { url } = JSON.parse(run("dashboard", "--json"));
const { origin } = new URL(url);
/** @type {string[]} */
const complaints = [];
page.on("pageerror", (error) => complaints.push(String(error)));
page.on("console", (message) => {
  // Chromium also logs each refused request, and the visits ask for some.
  if (!message.text().startsWith("Failed to load resource")) complaints.push(message.text());
});
page.on("request", (request) => {
  if (new URL(request.url()).origin !== origin) complaints.push(`it loads ${request.url()}`);
});

/** @param {string} name */
const row = (name) => page.getByRole("link").filter({ has: page.getByText(name, { exact: true }) });
/** @param {string} name */
const press = (name) => page.getByRole("button", { name, exact: true }).click();
/** @param {string} name */
const choose = (name) => page.getByLabel("Tool", { exact: true }).selectOption(name);
/**
 * @param {string} selector
 * @param {string | RegExp} hasText
 */
const see = (selector, hasText) => page.locator(selector).filter({ hasText }).first().waitFor();

/** Waits until the page has shown a status that it asked for after now. */
async function nextStatus() {
  for (const _ of [1, 2]) await page.waitForRequest("**/api/status");
}

/** @type {Record<string, () => Promise<void>>} */
const visits = {
  async call() {
    await row("lamp").getByText("idle").waitFor();
    await press("List tools");
    await see(".description", `Lights a room. ${MARKUP}`);
    await page.getByLabel("room").fill(MARKUP);
    await page.getByLabel("colour").selectOption({ label: MARKUP });
    await page.getByLabel("fade").selectOption({ label: "false" });
    await page.getByLabel("bulbs").fill("[1,");
    await press("Call");
    await page.locator("textarea:invalid:focus").waitFor();
    await page.getByLabel("bulbs").fill("[1, 2]");

    // Typing goes on across a refresh. A float would round this number.
    await page.getByLabel("serial").pressSequentially("90071992");
    await nextStatus();
    await page.keyboard.type("54740993\n");
    await see(".result pre", `${MARKUP} ${MARKUP} 9007199254740993 False [1, 2]`);
    await see("[role=log] div", `lit ${MARKUP}`);
    await row("lamp").locator("path.calls[d^=M]").waitFor();

    await row("echo").focus();
    await nextStatus();
    await page.keyboard.press("Enter");
    await see(".server h2", "echo");
    await page.goBack();
    await see(".server h2", "lamp");
    assert.equal(await page.getByLabel("room").inputValue(), MARKUP);

    const before = await page.locator("dt:text-is('pid') + dd").innerText();
    await choose("die");
    await press("Call");
    await see("form .alert", `dying ${MARKUP}`);
    await row("lamp").getByText(/Last failure: exited with code 3/).waitFor();
    await choose("light");
    await page.getByLabel("As JSON", { exact: true }).check();
    await page.getByLabel("Arguments as JSON").fill('{"room": "hall", "colour": "warm"}');
    await press("Call");
    await see(".result pre", "hall warm None True null");
    await see("dt:text-is('restarts') + dd", /^1$/);
    await row("lamp").getByText("ready").waitFor();
    assert.notEqual(await page.locator("dt:text-is('pid') + dd").innerText(), before);
    assert.equal(await page.locator("main img, main b").count(), 0);

    await choose("chatter");
    await page.getByLabel("lines").fill("5000");
    await press("Call");
    await see("[role=log] div", "line 4999");
    assert((await page.locator("[role=log] div").count()) <= 1000);
    await page.getByRole("log").press("Home");
    await page.getByRole("button", { name: "Paused" }).waitFor();
    await page.getByLabel("lines").fill("5001");
    await press("Call");
    await see("[role=status]", "Answered");
    await nextStatus();
    assert.equal(await page.getByText("line 5000").count(), 0);
    await press("Paused. Follow again");
    await see("[role=log] div", "line 5000");
    await page.getByLabel("Filter log").fill("line 4998");
    assert.equal(await page.locator("[role=log] div:visible").count(), 1);

    await page.setViewportSize({ width: 320, height: 640 });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320);
  },

  async steer() {
    await press("Start");
    await choose("hang");
    await press("Call");
    await see("[data-role=holds]", "lamp.hang");
    const waiter = spawn(sump, ["call", "echo.echo", "text=hi"], { stdio: "ignore" });
    const answered = new Promise((resolve) => waiter.on("exit", resolve));
    await see("[data-role=waits]", "echo.echo");
    const question = new Promise((resolve) =>
      page.once("dialog", (dialog) => dialog.dismiss().then(() => resolve(dialog.message()))),
    );
    await press("Stop");
    assert.match(await question, /lamp has 1 call in flight/);
    await press("Cancel");
    await see("form .alert", "Cancelled.");
    assert.equal(await answered, 0);
    await see(".group", /Lane home.*Free/);
    await press("Stop");
    await row("lamp").getByText("stopped").waitFor();

    const wrap = spawn(sump, ["wrap", "--name", "solo", "--", sump, "fault", "stdout-text"]);
    wrap.stdin.write('{"jsonrpc":"2.0","id":1,"method":"ping"}\n');
    await row("solo").getByText("wrapped").click();
    await see("[role=log] div", "stdout: ");
    assert.equal(await page.getByRole("button", { name: "Stop" }).count(), 0);
    wrap.stdin.end();
    await row("solo").waitFor({ state: "detached" });

    const file = join(process.env.SUMP_HOME ?? "", "sump.toml");
    const config = readFileSync(file);
    appendFileSync(file, `'${MARKUP}' = 1\n`);
    await see("#config", MARKUP);
    assert.equal(await page.locator("#config img, #config b").count(), 0);
    writeFileSync(file, config);
    await page.locator("#config").waitFor({ state: "hidden" });

    await context.setOffline(true);
    await see("#connection", "offline");
    await context.setOffline(false);
    await see("#connection", "live");
    await context.clearCookies();
    await see("#lost", "sump dashboard");
  },
};

try {
  await page.goto(url);
  assert.equal(page.url(), `${origin}/`);
  await visits[visit]();
  assert.deepEqual(complaints, []);
} catch (error) {
  console.error(complaints, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
