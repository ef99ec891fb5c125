"""Calls a tool through the daemon's socket. Usage: client.py lights__set '{"level": 40}'"""

import json
import os
import socket
import sys

folder = os.environ.get("SUMP_HOME") or os.path.expanduser("~/.local/state/sump")
params = {"name": sys.argv[1], "arguments": json.loads(sys.argv[2]) if sys.argv[2:] else {}}
request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

with socket.socket(socket.AF_UNIX) as daemon:
    daemon.connect(os.path.join(folder, "sump.sock"))
    daemon.sendall(json.dumps(request).encode() + b"\n")
    # With our side closed, the daemon refuses any question that a server has for us.
    daemon.shutdown(socket.SHUT_WR)
    # Notifications may come first. The daemon's deadlines see to it that an answer follows.
    reply = next(line for line in map(json.loads, daemon.makefile("rb")) if "method" not in line)

if "error" in reply:
    sys.exit(reply["error"]["message"])
print(*(item.get("text", "") for item in reply["result"]["content"]), sep="\n")
