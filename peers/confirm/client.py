"""The official Python client, which answers sump's questions. Usage: client.py ERA TARGET CALLS

TARGET is JSON with `command`, or with `url` and `token`. CALLS is a JSON list of objects with
`name`, `arguments` and `yes`. It prints the protocol's version, and then a line for each call: how
many questions named the tool, and `result`, `tool_error` or the error's code.
"""

import json
import os
import sys
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult

era, target, calls = sys.argv[1], json.loads(sys.argv[2]), json.loads(sys.argv[3])


async def main() -> None:
    call: dict[str, Any] = {}
    questions = 0

    async def elicit(context: Any, params: Any) -> ElicitResult:
        nonlocal questions
        questions += call["name"] in params.message
        [box] = params.requested_schema["required"]
        if call["yes"]:
            return ElicitResult(action="accept", content={box: True})
        return ElicitResult(action="decline")

    http = httpx2.AsyncClient(timeout=90)
    transport: Any
    if "url" in target:
        http.headers["Authorization"] = f"Bearer {target['token']}"
        transport = streamable_http_client(target["url"], http_client=http)
    else:
        program, *arguments = target["command"]
        transport = StdioServerParameters(command=program, args=arguments, env=dict(os.environ))
    mode = "legacy" if era == "handshake" else "auto"
    async with http, Client(transport, mode=mode, elicitation_callback=elicit) as client:
        print(client.protocol_version)
        await client.list_tools()
        for call in calls:
            questions = 0
            try:
                result = await client.call_tool(call["name"], call["arguments"])
                outcome = "tool_error" if result.is_error else "result"
            except MCPError as error:
                outcome = str(error.code)
            print(questions, outcome)


anyio.run(main)
