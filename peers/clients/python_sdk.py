"""The official Python client. Usage: python_sdk.py default|tuned CMD…"""

import asyncio
import sys

from mcp import Client, MCPError, StdioServerParameters


async def main(settings: str, program: str, *arguments: str) -> None:
    server = StdioServerParameters(command=program, args=list(arguments))
    patience = 5 if settings == "tuned" else None
    async with Client(server, read_timeout_seconds=patience) as client:
        for text in ["one", "two", "three"]:
            try:
                await client.call_tool("echo", {"text": text})
                print(f"{text}: answered")
            except MCPError as error:
                print(f"{text}: {error}", file=sys.stderr)


asyncio.run(main(*sys.argv[1:]))
