"""The Python SDK over HTTP: client.py URL TOKEN handshake|stateless. Prints what it sees."""

import sys
from typing import Any

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult, TextContent

url, token, era = sys.argv[1:]


async def elicit(context: Any, params: Any) -> ElicitResult:
    return ElicitResult(action="accept", content={"room": "hall"})


async def main() -> None:
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=90)
    transport = streamable_http_client(url, http_client=http)
    mode = "legacy" if era == "handshake" else "auto"
    async with http, Client(transport, mode=mode, elicitation_callback=elicit) as client:
        print(client.protocol_version)
        progressed = anyio.Event()

        async def note(progress: float, total: float | None, message: str | None) -> None:
            progressed.set()

        async with anyio.create_task_group() as hanging:
            hanging.start_soon(lambda: client.call_tool("hang", progress_callback=note))
            await progressed.wait()
            hanging.cancel_scope.cancel()
        [said] = (await client.call_tool("ask")).content
        assert isinstance(said, TextContent)
        print(said.text)


anyio.run(main)
