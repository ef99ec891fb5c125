"""Checks the official clients, and rewrites the table in docs/official-clients.md.

Run peers/install first. It takes about six minutes, nearly all of it spent waiting.
"""

import json
import os
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
INSTALLED = ROOT / "peers/installed"
PAGE = ROOT / "docs/official-clients.md"
SUMP = ROOT / "target/debug/sump"

Command = list[str | Path]

CLIENTS: dict[str, Command] = {
    "Python": [INSTALLED / "venv/bin/python", HERE / "python_sdk.py"],
    "TypeScript": [INSTALLED / "conda/bin/node", HERE / "typescript_sdk.mjs"],
    "Rust": [ROOT / "target/debug/rmcp-client"],
}
LIMITS = ["--start-timeout", "5s", "--write-timeout", "5s", "--timeout", "5s"]
WAYS: dict[str, Command] = {
    "alone": ["default"],
    "tuned": ["tuned"],
    "wrapped": ["default", SUMP, "wrap", *LIMITS, "--"],
}
# Room for three calls that each wait out the TypeScript client's default of 60 s.
TIMEOUT = "200s"
WORDS = {"pass": "pass", "fail": "**fail**", "advice": "advice", "not_tested": "not tested"}


def check(command: Command) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as home:
        # The SDKs pass on HOME but not SUMP_HOME, and wrap keeps logs in one of them.
        environment = {**os.environ, "HOME": home, "SUMP_HOME": home}
        options = ["--json", "--timeout", TIMEOUT]
        line: Command = [SUMP, "check", "client", *options, "--", *command, "{server}"]
        report = subprocess.run(line, env=environment, stdout=subprocess.PIPE).stdout
    rows = json.loads(report)["checks"]
    for row in rows:
        if row["verdict"] != "pass":
            print(*command[-2:], row["name"], row["detail"], *row.get("output", []), sep=" | ")
    return {row["name"]: WORDS[row["verdict"]] for row in rows}


def main() -> None:
    for folder in ROOT, HERE / "rmcp":
        subprocess.run(["cargo", "build", "--locked"], cwd=folder, check=True)
    runs = {}
    with ThreadPoolExecutor(len(CLIENTS) * len(WAYS)) as pool:
        for client, program in CLIENTS.items():
            for way, words in WAYS.items():
                runs[f"{client} {way}"] = pool.submit(check, program + words)
                time.sleep(15)  # The busy part of one run should not slow the next.
    columns = [run.result() for run in runs.values()]
    rows = [["Check", *runs], ["---"] * (len(runs) + 1)]
    rows += [[f"`{name}`", *(column[name] for column in columns)] for name in columns[0]]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    PAGE.write_text(re.sub(r"(?m)^\| Check .*\n(\|.*\n)*", table, PAGE.read_text(), count=1))


main()
