// Starts the machine's own Chromium or Firefox, set up so that it makes no requests of its own.

import assert from "node:assert/strict";
import { existsSync, mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { chromium, firefox } from "playwright-core";

export const downloadsPath = join(homedir(), "downloads");

/** Playwright's own preferences already turn off updates, telemetry and safe browsing. */
const firefoxUserPrefs = {
  "services.settings.server": "data:,#remote-settings-dummy/v1",
  "browser.region.network.url": "",
  "dom.push.connection.enabled": false,
  "extensions.systemAddon.update.enabled": false,
  "network.captive-portal-service.enabled": false,
  // The visits use IP addresses, so this stops only what a later Firefox may add.
  "network.dns.disabled": true,
  // Each spare process costs processor time at the start.
  "dom.ipc.processPrelaunch.enabled": false,
};

/** @param {string} name */
function findProgram(name) {
  const candidates = (process.env.PATH ?? "").split(delimiter).map((it) => join(it, name));
  const found = process.env[name.toUpperCase()] ?? candidates.find(existsSync);
  assert(found, `${name} is not on the PATH, and ${name.toUpperCase()} is not set`);
  return found;
}

/** @param {string} name `chromium` or `firefox` */
export function launch(name) {
  const executablePath = findProgram(name);
  mkdirSync(downloadsPath, { recursive: true });
  if (name === "chromium") {
    const args = ["--disable-gpu", "--disable-quic"];
    return chromium.launch({ executablePath, downloadsPath, args });
  }
  // A released Firefox ignores `services.settings.server` without this variable.
  const env = { ...process.env, MOZ_REMOTE_SETTINGS_DEVTOOLS: "1" };
  // This channel speaks WebDriver BiDi, and so needs no patched build of Firefox.
  const channel = "moz-firefox";
  return firefox.launch({ channel, executablePath, downloadsPath, firefoxUserPrefs, env });
}
