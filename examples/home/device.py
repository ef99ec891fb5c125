"""A pretend device as an MCP server, in the standard library alone. Usage: device.py NAME"""

import json
import sys
from typing import Any

NAME = sys.argv[1]
LEVEL = {"type": "integer", "minimum": 0, "maximum": 100}
TOOLS = [
    {
        "name": "get",
        "description": f"Tells the level of the {NAME}.",
        "inputSchema": {"type": "object"},
    },
    {
        "name": "set",
        "description": f"Sets the level of the {NAME}, in percent.",
        "inputSchema": {"type": "object", "properties": {"level": LEVEL}, "required": ["level"]},
    },
]
device = {"level": 0}


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        info = {"name": NAME, "version": "1"}
        opening = {"protocolVersion": "2025-11-25", "serverInfo": info}
        return {"result": opening | {"capabilities": {"tools": {}}}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method == "tools/call" and params["name"] in ("get", "set"):
        device["level"] = params.get("arguments", {}).get("level", device["level"])
        print(f"radio: {params['name']} {device}", file=sys.stderr)
        return {"result": {"content": [{"type": "text", "text": f"{NAME} at {device['level']}%"}]}}
    if method == "ping":
        return {"result": {}}
    return {"error": {"code": -32601, "message": "no such method or tool"}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request and "method" in request:
        reply = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
