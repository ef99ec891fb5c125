"""A pretend device as an MCP server, in the standard library alone. Usage: device.py NAME

Like many real servers, it does not say which of its tools only read. sump.toml says so for it.
"""

import json
import sys
from typing import Any

Json = dict[str, Any]

NAME = sys.argv[1]
LEVEL = {"level": {"type": "integer", "minimum": 0, "maximum": 100, "description": "In percent"}}
ROOM = {"room": {"type": "string"}} if NAME == "lights" else {}
MACHINE = {"name": {"type": "string"}}
levels: dict[str, int] = {}
machines = {"preprod": "running", "sandbox": "stopped"}


def tool(name: str, description: str, required: Json, optional: Json) -> Json:
    schema = {"type": "object", "properties": required | optional, "required": list(required)}
    return {"name": name, "description": description, "inputSchema": schema}


TOOLS = {
    "tv": [
        tool("turn_on", "Turns the TV on.", {}, {}),
        tool("turn_off", "Turns the TV off.", {}, {}),
    ],
    "vm": [
        tool("list", "Lists the virtual machines.", {}, {}),
        tool("start", "Starts a virtual machine.", MACHINE, {}),
        tool("destroy", "Deletes a virtual machine.", MACHINE, {}),
    ],
}.get(NAME) or [
    tool("get", f"Tells the level of the {NAME}.", {}, ROOM),
    tool("set", f"Sets the level of the {NAME}, in percent.", LEVEL, ROOM),
]


def call(name: str, arguments: Json) -> str:
    if NAME == "tv":
        return f"tv {name.removeprefix('turn_')}"
    if name == "list":
        return "\n".join(f"{machine}: {state}" for machine, state in machines.items())
    if NAME == "vm":
        del machines[arguments["name"]]
        if name == "start":
            machines[arguments["name"]] = "running"
        return f"{arguments['name']} {machines.get(arguments['name'], 'deleted')}"
    target = f"{arguments.get('room', '')} {NAME}".strip()
    levels[target] = arguments.get("level", levels.get(target, 0))
    return f"{target} at {levels[target]}%"


def answer(method: str, params: Json) -> Json:
    if method == "initialize":
        info = {"name": NAME, "version": "1"}
        opening = {"protocolVersion": "2025-11-25", "serverInfo": info}
        return {"result": opening | {"capabilities": {"tools": {}}}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method == "tools/call" and any(params["name"] == known["name"] for known in TOOLS):
        try:
            text = call(params["name"], params.get("arguments", {}))
        except KeyError as unknown:
            return {"error": {"code": -32602, "message": f"unknown or missing: {unknown}"}}
        print(f"{params['name']}: {text}", file=sys.stderr)
        return {"result": {"content": [{"type": "text", "text": text}]}}
    if method == "ping":
        return {"result": {}}
    return {"error": {"code": -32601, "message": "no such method or tool"}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request and "method" in request:
        reply = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
