// Watches and controls servers through the dashboard. See browser.mjs for how it is run.
// The daemon has server.py as `lamp` and `sump fault none` as `echo`, in one lane.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import {
  audit,
  choose,
  context,
  editConfig,
  link,
  MARKUP,
  nextDialog,
  nextStatus,
  PHONE,
  page,
  press,
  row,
  run,
  runVisit,
  see,
  servers,
  sump,
} from "./browser.mjs";

/**
 * A headless browser hides no tab, so the page is only told that it is hidden.
 * @param {boolean} value
 */
function setHidden(value) {
  return page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, value);
}

/** The page's last status may still show a call that has ended, and the page then asks first. */
async function stopLamp() {
  page.once("dialog", (dialog) => dialog.accept());
  await press("Stop");
  await row("lamp").getByText("stopped").waitFor();
}

await runVisit({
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
    await page.evaluate(() => history.back());
    await see(".server h2", "lamp");
    assert.equal(await page.getByLabel("room").inputValue(), MARKUP);

    const before = await page.locator("dt:text-is('pid') + dd").innerText();
    await choose("die");
    await press("Call");
    await see(".call .alert", `dying ${MARKUP}`);
    await row("lamp")
      .getByText(/failure: exited with code 3/)
      .waitFor();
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
    await page.waitForFunction(() => document.querySelector("[role=log]")?.scrollTop === 0);
    await page.getByLabel("lines").fill("20000");
    await press("Call");
    await see("[role=status]", "Answered");
    await nextStatus();
    assert.equal(await page.getByText("line 19999").count(), 0);

    // The filter finds a line that the page never had, and the paused log keeps its position.
    await page.getByLabel("Filter log").fill("LINE 5001");
    await see("[role=log] div", "line 5001");
    assert.equal(await page.locator("[role=log] div").count(), 1);
    await page.getByLabel("Filter log").fill("no such line");
    await page.locator("[role=log][data-empty^='No stored line']:empty").waitFor();
    await page.getByLabel("Filter log").fill("");
    await nextStatus();
    assert.equal(await page.getByRole("log").evaluate((log) => log.scrollTop), 0);
    await press("Paused. Follow again");
    await see("[role=log] div", "line 19999");
    await see("[role=log] .gap", "sump logs lamp");
    await audit();
  },

  async steer() {
    await press("Start");
    await choose("hang");
    await press("Call");
    await see("[data-role=holds]", "lamp.hang");
    const waiter = spawn(sump, ["call", "echo.echo", "text=hi"], { stdio: "ignore" });
    const answered = new Promise((resolve) => waiter.on("exit", resolve));
    await see("[data-role=waits]", "echo.echo");
    const question = nextDialog();
    await press("Stop");
    assert.match(await question, /lamp has 1 call in flight/);
    await press("Cancel");
    await see(".call .alert", "Cancelled.");
    assert.equal(await answered, 0);
    await see(".group", /Lane home.*Free/);
    await stopLamp();

    const wrap = spawn(sump, ["wrap", "--name", "solo", "--", sump, "fault", "stdout-text"]);
    wrap.stdin.write('{"jsonrpc":"2.0","id":1,"method":"ping"}\n');
    await row("solo").getByText("wrapped").click();
    await see("[role=log] div", "stdout: ");
    assert.equal(await page.getByRole("button", { name: "Stop" }).count(), 0);
    wrap.stdin.end();
    await row("solo").waitFor({ state: "detached" });

    const broken = `'${MARKUP}' = 1\n`;
    editConfig((config) => config + broken);
    await see("#config", MARKUP);
    assert.equal(await page.locator("#config img, #config b").count(), 0);
    editConfig((config) => config.replace(broken, ""));
    await page.locator("#config").waitFor({ state: "hidden" });

    await context.setOffline(true);
    await see("#connection", "offline");
    await context.setOffline(false);
    await see("#connection", "live");
    await context.clearCookies();
    await see("#lost", "sump dashboard");
    for (const address of [link.origin, link.href]) {
      await page.goto(address);
      await see("main", /not logged in.*sump dashboard/s);
    }
    await audit();
  },

  async stale() {
    await press("List tools");
    await choose("light");
    await page.getByLabel("room").fill("hall");
    const described = "tools.light.description = 'Newly described.'";
    editConfig((config) => config.replace("[servers.lamp]", `[servers.lamp]\n${described}`));
    await see(".description", "Newly described.");
    assert.equal(await page.getByLabel("room").inputValue(), "hall");
    editConfig((config) => config.replace("[servers.lamp]", "[servers.lamp]\ndeny = ['light']"));
    await see(".tools", "no longer has the tool light");
    assert.equal(await page.getByRole("button", { name: "Call", exact: true }).count(), 0);
    await choose("grow");
    await press("Call");
    await choose("grown");

    await choose("hang");
    await press("Call");
    await see("[data-role=runs]", "lamp.hang");
    editConfig((config) => config.replace("['light']", "['light', 'hang']"));
    await see(".tools", "no longer has the tool hang");
    await press("Cancel");
    await see(".call .alert", "Cancelled.");

    // A failure to list is gone once the server works again.
    await stopLamp();
    editConfig((config) => config.replace("['light', 'hang']", "['light']"));
    await see(".tools", "Its tools may have changed");
    await context.setOffline(true);
    await press("Reload");
    await see(".tools > .alert", "does not answer");
    await context.setOffline(false);
    await press("Start");
    await page.locator(".tools > .alert").waitFor({ state: "hidden" });

    editConfig((config) => config.replace("[servers.lamp]", "[servers.lantern]"));
    await see(".server", "This server is gone");
    await row("lantern").waitFor();
    assert.equal(await page.locator(".server button").count(), 0);

    run("stop");
    await see("#connection", "offline");
    assert.equal(await page.locator("#servers [data-state=unknown]").count(), 2);
  },

  // Here the daemon has `echo`, `stuck`, which never answers, and `far`, which needs a login.
  async states() {
    const rate = row("echo").locator(".plot .number").first();
    await rate.getByText("0", { exact: true }).waitFor();
    await setHidden(true);
    for (const _ of Array(5)) run("call", "echo.echo", "text=hi");
    // The rate covers ten seconds, and a hidden tab asks for the status every five.
    for (const _ of Array(4)) await page.waitForRequest("**/api/status");
    await rate.evaluate((figure) => {
      const observer = new MutationObserver(() => {
        figure.setAttribute("data-first", figure.textContent ?? "");
        observer.disconnect();
      });
      observer.observe(figure, { childList: true });
    });
    await setHidden(false);
    await rate.and(page.locator("[data-first]")).waitFor();
    assert.equal(await rate.getAttribute("data-first"), "–");
    await rate.getByText("0", { exact: true }).waitFor();

    assert.throws(() => run("call", "far.any"));
    await see("#servers li:first-child", "It needs a login. Run: sump login far");
    await row("far").click();
    await see(".server .failure", "sump login far");
    await audit();

    const caller = spawn(sump, ["call", "stuck.echo", "text=hi"], { stdio: "ignore" });
    await see("[data-role=runs]", "stuck.echo");
    const stopper = spawn(sump, ["stop"], { stdio: "ignore" });
    try {
      await see("#lost", "The daemon is stopping.");
      assert.equal(await page.locator("#servers [data-state=ready]").count(), 0);
    } finally {
      for (const child of [caller, stopper]) child.kill();
    }
    await see("#connection", "offline");
  },

  // Here the daemon also has `own`, of scope "client", then forty servers, and `flaky` and `broken` last.
  async crowd() {
    const callers = [["lamp.hang"], ...Array(9).fill(["echo.echo", "text=hi"])].map(
      (args) => () => spawn(sump, ["call", ...args], { stdio: "ignore" }),
    );
    const started = [callers[0]()];
    try {
      await see("[data-role=holds]", "lamp.hang");
      started.push(...callers.slice(1).map((start) => start()));
      await press("Show 4 more");
      assert.equal(await page.locator("[data-role=waits]").count(), 9);
      await row("echo").click();
      const question = nextDialog();
      await press("Stop");
      assert.match(await question, /0 calls in flight and 9 waiting/);

      assert.throws(() => run("call", "flaky.any"));
      await page.locator("#servers li:first-child [data-state=idle]").waitFor();
      await see("#servers li:first-child", "flaky");
      assert.throws(() => run("call", "broken.any"));
      await see("#servers li:first-child", "broken");
      await page.setViewportSize(PHONE);
      await page.evaluate(() => scrollTo(0, 0));
      const holder = await page.locator("[data-role=holds]").boundingBox();
      assert(holder && holder.y < PHONE.height / 2, "the stuck lane is not on the first screen");

      await row("s1").focus();
      await page.keyboard.press("Enter");
      await see(".server h2", "s1");
      await page.keyboard.press("Tab");
      await see("button:focus", "Start");
      await row("s1").focus();
      await page.keyboard.press("Enter");
      await see(".server h2:focus", "s1");

      const client = spawn(sump, ["connect", "own"]);
      started.push(client);
      const params = { name: "echo", arguments: { text: "hi" } };
      client.stdin?.write(
        `${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params })}\n`,
      );
      await row("own").getByText("ready").click();
      await nextStatus();
      await page.getByRole("button", { name: "List tools" }).waitFor();
      assert.equal(servers().find(({ name }) => name === "own")?.pids.length, 1);
    } finally {
      for (const child of started) child.kill();
    }
  },
});
