"""A client that looks careful, with its drain and its timeout, yet fails the subtler checks.

Usage: careless.py CMD…
"""

import json
import queue
import sys
import threading
from subprocess import PIPE, Popen
from typing import Any

server = Popen(sys.argv[1:], stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True)
assert server.stdin and server.stdout and server.stderr
stdin, stdout, stderr = server.stdin, server.stdout, server.stderr
lines: queue.Queue[str] = queue.Queue(1)


def drain() -> None:
    # Decodes strictly, and throws away the server's last words.
    for _ in stderr:
        pass


def read() -> None:
    # Cuts a long line into pieces that are not JSON.
    while line := stdout.readline(1 << 20):
        lines.put(line)


def request(id: int, method: str, params: Any) -> None:
    # The timeout does not cover this write.
    stdin.write(json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}) + "\n")
    stdin.flush()
    try:
        # Whatever comes next is taken for the reply.
        json.loads(lines.get(timeout=3))
    except queue.Empty:
        print(f"{method}: no reply in time")


for job in drain, read:
    threading.Thread(target=job, daemon=True).start()
request(1, "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})
for id in 2, 3, 4:
    request(id, "tools/call", {"name": "echo", "arguments": {"text": "hello"}})
server.terminate()
