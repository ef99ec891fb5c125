"""The official Python client, which kills server.py between calls. Usage: client.py ERA CMD…

With ONLY_TOOL set, it calls just that tool, of any server.
"""

import asyncio
import os
import signal
import sys

from mcp import Client, StdioServerParameters, types


async def choose_room(context: object, params: object) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"name": "hall"})


def text(result: types.CallToolResult) -> str:
    return "".join(item.text for item in result.content if isinstance(item, types.TextContent))


async def main(era: str, program: str, *arguments: str) -> None:
    server = StdioServerParameters(command=program, args=list(arguments), env=dict(os.environ))
    mode = "legacy" if era == "handshake" else "auto"
    async with Client(server, mode=mode, elicitation_callback=choose_room) as client:
        print(client.protocol_version)
        if tool := os.environ.get("ONLY_TOOL"):
            print(text(await client.call_tool(tool, {})))
            return
        for _ in range(2):
            print(text(await client.call_tool("dim", {})))
            pid = int(text(await client.call_tool("pid", {})))
            os.kill(pid, signal.SIGKILL)
            while os.path.exists(f"/proc/{pid}"):
                await asyncio.sleep(0.01)


asyncio.run(main(*sys.argv[1:]))
