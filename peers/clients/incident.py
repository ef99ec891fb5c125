"""The client of the incident: it pipes stderr, and reads it only when the server has died.

Usage: incident.py piped|drained CMD…
"""

import json
import sys
import threading
from subprocess import PIPE, Popen
from typing import IO, Any

server = Popen(sys.argv[2:], stdin=PIPE, stdout=PIPE, stderr=PIPE)
assert server.stdin and server.stdout and server.stderr
stdin, stdout, stderr = server.stdin, server.stdout, server.stderr


def discard(stream: IO[bytes]) -> None:
    while stream.read(4096):
        pass


def send(**message: Any) -> None:
    stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    stdin.flush()


def request(id: int, method: str, params: Any) -> None:
    try:
        send(id=id, method=method, params=params)
        while line := stdout.readline():
            if json.loads(line).get("id") == id:
                print(line[:1000])
                return
    except BrokenPipeError:
        pass
    sys.exit(f"the server died: {stderr.read()!r}")


if sys.argv[1] == "drained":
    threading.Thread(target=discard, args=[stderr], daemon=True).start()
me = {"name": "incident", "version": "1"}
request(1, "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": me})
send(method="notifications/initialized")
for id in 2, 3, 4:
    request(id, "tools/call", {"name": "echo", "arguments": {"text": "hello"}})
stdin.close()
server.wait()
