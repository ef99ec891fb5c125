// Process trees with Node's socket pairs. The first argument names one.

import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";

const chatty = "setInterval(() => process.stderr.write('log '.repeat(20000)), 50)";

/** @type {Record<string, () => void>} */
const trees = {
  unread() {
    const child = spawn("sh", ["-c", "head -c 2000000 /dev/zero >&2; touch freed; exec cat"]);
    child.stdout.resume();
  },
  unreadFromNode() {
    spawn(process.execPath, ["-e", chatty]).stdout.resume();
  },
  drained() {
    const child = spawn(process.execPath, ["-e", chatty]);
    child.stdout.resume();
    child.stderr.resume();
  },
  idle() {
    spawn("cat").stdout.resume();
  },
};

trees[process.argv[2] ?? ""]?.();
writeFileSync("ready", "");
