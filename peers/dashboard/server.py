"""A server on the official SDK for the dashboard's tests, with markup wherever it has a say."""

import enum
import json
import os
import sys
from typing import Annotated, Literal

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from pydantic import BaseModel, Field, WithJsonSchema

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


@server.tool()
async def report(ctx: Context) -> None:
    await ctx.report_progress(1, 8, MARKUP)
    await anyio.sleep_forever()


SIZES = {"oneOf": [{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}]}


@server.tool()
def repeat(
    text: str,
    serial: Literal[1, 9007199254740993] = 1,
    share: float = 1,
    size: Annotated[str, WithJsonSchema(SIZES)] = "s",
) -> str:
    return f"{text!r} {serial} {share} {size}"


@server.tool()
def paint(colours: list[Colour]) -> str:
    return " and ".join(colours) or "nothing"


@server.tool()
def long() -> str:
    return "x" * 60_000 + "the end"


class Guest(BaseModel):
    name: str
    seats: int = Field(default=2)


@server.tool()
async def book(ctx: Context) -> str:
    answer = await ctx.elicit(f"Who comes? {MARKUP}", Guest)
    return f"{answer.data.name} {answer.data.seats}" if answer.action == "accept" else answer.action


@server.tool()
async def grow(ctx: Context) -> None:
    server.add_tool(lambda: "new", name="grown")
    await ctx.session.send_tool_list_changed()


server.run()
