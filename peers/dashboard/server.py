"""A server on the official SDK for the dashboard's tests, with markup wherever it has a say."""

import enum
import json
import os
import sys

import anyio
from mcp.server import MCPServer

MARKUP = '<img src="x" onerror="alert(1)"><b>bold</b>'

server = MCPServer("lamp")


class Colour(enum.StrEnum):
    WARM = "warm"
    MARKED = MARKUP


@server.tool(description=f"Lights a room. {MARKUP}")
def light(
    room: str,
    colour: Colour,
    serial: int | None = None,
    fade: bool = True,
    bulbs: list[int] | None = None,
) -> str:
    print(f"lit {room}", file=sys.stderr, flush=True)
    return f"{room} {colour} {serial} {fade} {json.dumps(bulbs)}"


@server.tool()
def chatter(lines: int) -> None:
    print("\n".join(f"line {number}" for number in range(lines)), file=sys.stderr, flush=True)


@server.tool()
async def hang() -> None:
    await anyio.sleep_forever()


@server.tool()
def die() -> None:
    print(f"dying {MARKUP}", file=sys.stderr, flush=True)
    os._exit(3)


server.run()
