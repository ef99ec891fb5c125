"""A client with a deadline on every read, which it gets by calling `select` on a buffered reader.

It skips stray lines and matches replies by id. Yet it misses a line that is already in the buffer.

Usage: selecting.py CMD…
"""

import json
import select
import sys
from subprocess import PIPE, Popen
from typing import Any

server = Popen(sys.argv[1:], stdin=PIPE, stdout=PIPE)
assert server.stdin and server.stdout
stdin, stdout = server.stdin, server.stdout


def request(id: int, method: str, params: Any) -> None:
    message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    stdin.write(json.dumps(message).encode() + b"\n")
    stdin.flush()
    while select.select([stdout], [], [], 6)[0] and (line := stdout.readline()):
        if line.startswith(b"{") and json.loads(line).get("id") == id:
            return
    print(f"{method}: no reply in time")


request(1, "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})
for id in 2, 3, 4:
    request(id, "tools/call", {"name": "echo", "arguments": {"text": "hello"}})
server.terminate()
