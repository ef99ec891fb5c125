"""A FastMCP server (MCPServer, in the SDK 2), whose tools tell what it sees of its client."""

import os
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("rooms", version="1", instructions="Ask before dimming.")


class Room(BaseModel):
    name: str


def ask_for_room() -> Elicit[Room]:
    return Elicit("Which room?", Room)


@server.tool()
def surroundings(context: Context) -> dict[str, str | None]:
    """Tells the directory, the project, the revision and the capabilities that it was given."""
    capabilities = context.client_capabilities
    return {
        "directory": os.getcwd(),
        "project": os.environ.get("CLAUDE_PROJECT_DIR"),
        "version": context.protocol_version,
        "capabilities": capabilities.model_dump_json(exclude_none=True) if capabilities else None,
    }


@server.tool()
def dim(room: Annotated[Room, Resolve(ask_for_room)]) -> str:
    """Asks for a room in the way of the client's era."""
    return f"dimmed the {room.name}"


@server.tool()
async def dim_by_request(context: Context) -> str:
    """Asks for a room with a request of its own, which only the handshake era has."""
    return (await context.elicit("Which room?", Room)).action


@server.tool()
async def log(context: Context) -> str:
    """Sends a log message."""
    await context.warning("the bridge is slow")
    return "logged"


@server.tool()
def fail() -> str:
    """Raises an exception."""
    raise ValueError("no such lamp")


@server.resource("rooms://{name}")
def room(name: str) -> str:
    return f"the {name} is dark"


@server.prompt()
def evening(room: str) -> str:
    return f"Dim the {room}."


server.run()
