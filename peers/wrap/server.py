"""A server on the official Python SDK, which speaks either era."""

import os
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("lights")


class Room(BaseModel):
    name: str


def ask_for_room() -> Elicit[Room]:
    return Elicit("Which room?", Room)


@server.tool()
def pid() -> str:
    """Tells which process answers."""
    return str(os.getpid())


@server.tool()
def dim(room: Annotated[Room, Resolve(ask_for_room)]) -> str:
    """Asks the client for a room."""
    return f"dimmed the {room.name}"


@server.tool()
async def add(numbers: list[int], context: Context, extra: int | None = None) -> str:
    """Reports progress on the way to a sum."""
    for done in range(len(numbers)):
        await context.report_progress(done + 1, len(numbers))
    return str(sum(numbers) + (extra or 0))


server.run()
