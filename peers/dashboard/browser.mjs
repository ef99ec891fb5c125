// A page in a headless browser that is logged in to a running daemon, and the ways to use it.
// The script that imports this is run as: SCRIPT SUMP BROWSER VISIT

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import axe from "axe-core";
import { downloadsPath, launch } from "./launch.mjs";

export const [sump, browserName, visit] = process.argv.slice(2);
export const MARKUP = '<img src="x" onerror="alert(1)"><b>bold</b>';
export const PHONE = { width: 320, height: 640 };

/** @param {string[]} args */
export const run = (...args) => execFileSync(sump, args, { encoding: "utf8" });

const browser = await launch(browserName);
// The proxy that a test puts in front has a certificate of its own making.
export const context = await browser.newContext({ ignoreHTTPSErrors: true });
context.setDefaultTimeout(60_000);
export const page = await context.newPage();

/**
 * A new login link. `PROXY` is the address of a proxy in front of the daemon, if there is one.
 * @param {string[]} flags
 */
export function loginLink(...flags) {
  const link = new URL(JSON.parse(run("dashboard", "--json", ...flags)).url);
  return new URL(link.pathname + link.search, process.env.PROXY ?? link);
}

export const link = loginLink();
/** @type {string[]} */
const complaints = [];
/** @param {string} text */
function complain(text) {
  // Chromium also logs each refused request, and the visits ask for some. Firefox logs that a page
  // with no icon, as before a login, may not load one.
  if (!/^Failed to load resource|\/favicon\.ico /.test(text)) complaints.push(text);
}
page.on("pageerror", (error) => complain(String(error)));
page.on("console", (message) => complain(message.text()));
page.on("request", (request) => {
  if (new URL(request.url()).origin !== link.origin) complaints.push(`it loads ${request.url()}`);
});

/** @param {string} name */
export const row = (name) =>
  page.locator("#servers a").filter({ has: page.getByText(name, { exact: true }) });
/** @param {string} name */
export const press = (name) => page.getByRole("button", { name, exact: true }).click();
/** @param {string} name */
export const choose = (name) => page.getByLabel("Tool", { exact: true }).selectOption(name);
/** @param {string} name */
export const open = (name) => page.getByRole("navigation").getByRole("link", { name }).click();
/**
 * @param {string} selector
 * @param {string | RegExp} hasText
 */
export const see = (selector, hasText) =>
  page.locator(selector).filter({ hasText, visible: true }).first().waitFor();

/** Waits until the page has shown a status that it asked for after now. */
export async function nextStatus() {
  for (const _ of [1, 2]) await page.waitForRequest("**/api/status");
}

/**
 * Waits for a downloaded file of this size. Playwright is not told of Firefox's downloads.
 * @param {number} size
 */
export async function downloaded(size) {
  /** @param {string} name */
  const sizeOf = (name) => statSync(join(downloadsPath, name), { throwIfNoEntry: false })?.size;
  for (let looks = 0; !readdirSync(downloadsPath).map(sizeOf).includes(size); looks++) {
    assert(looks < 30, `no file of ${size} bytes was downloaded`);
    await nextStatus();
  }
}

/** Dismisses the next dialog, and gives its text. @returns {Promise<string>} */
export function nextDialog() {
  return new Promise((resolve) =>
    page.once("dialog", (dialog) => dialog.dismiss().then(() => resolve(dialog.message()))),
  );
}

/** @param {(config: string) => string} edit */
export function editConfig(edit) {
  const file = join(process.env.SUMP_HOME ?? "", "sump.toml");
  writeFileSync(`${file}.new`, edit(readFileSync(file, "utf8")));
  renameSync(`${file}.new`, file);
}

/** @returns {{name: string, pids: number[]}[]} */
export const servers = () => JSON.parse(run("status", "--json")).servers;

/**
 * Gives the colours that the page's background then has.
 * @param {string} theme
 */
export function forceTheme(theme) {
  return page.evaluate((theme) => {
    document.documentElement.style.colorScheme = theme;
    const layers = [document.documentElement, document.body];
    return layers.map((layer) => getComputedStyle(layer).backgroundColor).join();
  }, theme);
}

/** Checks what is shown in both themes, on a desk and on a phone. */
export async function audit() {
  const before = page.viewportSize() ?? PHONE;
  await page.evaluate(axe.source);
  // Firefox cannot emulate the system's theme, so each theme that the page offers is forced.
  const offered = await page.locator("meta[name=color-scheme]").getAttribute("content");
  assert.equal(offered, "light dark");
  const backgrounds = new Set();
  for (const [colorScheme, size] of /** @type {const} */ ([
    ["dark", PHONE],
    ["light", { width: 1280, height: 720 }],
  ])) {
    backgrounds.add(await forceTheme(colorScheme));
    await page.setViewportSize(size);
    const overflow = await page.locator("html").evaluate((it) => it.scrollWidth - it.clientWidth);
    assert.equal(overflow, 0);
    /** @type {import("axe-core").AxeResults} */
    const { violations } = await page.evaluate("axe.run({preload: false})");
    const serious = violations.filter(
      ({ impact }) => impact === "serious" || impact === "critical",
    );
    assert.deepEqual(
      serious.flatMap(({ id, nodes }) =>
        nodes.map((it) => `${id}: ${it.html} ${it.failureSummary}`),
      ),
      [],
    );
  }
  assert.equal(backgrounds.size, 2);
  await page.setViewportSize(before);
}

/** @param {Record<string, () => Promise<void>>} visits */
export async function runVisit(visits) {
  try {
    await page.goto(link.href);
    assert.equal(page.url(), `${link.origin}/`);
    await visits[visit]();
    assert.equal(await page.locator("main img[src=x], main b").count(), 0);
    assert.deepEqual(complaints, []);
  } catch (error) {
    // The cause comes first, and the page's text on one line, since a log may show only the start.
    console.error(error, complaints);
    const text = await page.locator("body").innerText();
    console.error(`The page says: ${text.replace(/\s+/g, " ").slice(0, 4000)}`);
    process.exitCode = 1;
  } finally {
    await browser.close();
  }
}
