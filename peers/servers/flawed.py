"""A small server with the one flaw that it is told to have, for `sump check server` to find.

Usage: flawed.py CHECK|serial|deaf-to-probes|slow-exit|none
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

flaw = sys.argv[1]


def lines() -> Iterator[bytes]:
    rest = b""
    while chunk := os.read(0, 1 << 16):
        *whole, rest = (rest + chunk).split(b"\n")
        if flaw == "large-request" and len(rest) > 1 << 16:
            sys.exit("line too long")
        if flaw == "overlapping-requests" and len(whole) > 4:
            del whole[1:]
        yield from whole


def answer(method: str) -> dict[str, Any] | None:
    if method == "initialize":
        me = {"name": "flawed", "version": "1"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": me}}
    if method == "ping":
        return {"result": {}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": "work", "inputSchema": {"type": "object"}}]}}
    if method == "tools/call":
        time.sleep(1.2 if flaw == "serial" else 0)
        return {"result": {"content": [], "isError": flaw == "answers-call"}}
    if flaw == "survives-probe":
        sys.exit("unknown method")
    return None if flaw == "deaf-to-probes" else {"error": {"code": -32601, "message": "Unknown"}}


def take(line: bytes) -> None:
    try:
        message = json.loads(line)
    except ValueError:
        if flaw == "survives-malformed-line":
            raise
        return
    if flaw == "quiet-stderr":
        print("got a message", file=sys.stderr)
    if flaw == "survives-cancellation" and message["method"] == "notifications/cancelled":
        sys.exit("no such request")
    if "id" in message and (reply := answer(message["method"])):
        os.write(1, json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode() + b"\n")


if flaw == "ready":
    sys.exit("no API key")
if flaw == "clean-stdout":
    print("started")  # Buffered until the exit.
if flaw == "exits-on-sigterm":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if flaw == "leaves-nothing":
    subprocess.Popen(["sleep", "300"])
for line in lines():
    take(line)
time.sleep({"exits-on-eof": 300, "slow-exit": 2.2}.get(flaw, 0))
