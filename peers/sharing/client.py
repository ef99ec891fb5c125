"""The official Python client, which takes the steps of a plan and prints all that it saw.

Usage: client.py PLAN, as JSON. crates/sump/tests/live/differential describes both.
"""

import json
import os
import sys
import time
import warnings
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel

plan = json.loads(sys.argv[1])
questions: list[Any] = []
notifications: list[Any] = []


def plain(model: BaseModel | None) -> Any:
    return model and model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def elicit(context: object, params: BaseModel) -> types.ElicitResult:
    questions.append(plain(params))
    return types.ElicitResult(action="accept", content={"name": "hall"})


async def sample(context: object, params: BaseModel) -> types.CreateMessageResult:
    questions.append(plain(params))
    content = types.TextContent(type="text", text="forty-two")
    return types.CreateMessageResult(role="assistant", model="none", content=content)


async def list_roots(context: object) -> types.ListRootsResult:
    return types.ListRootsResult.model_validate({"roots": [{"uri": plan["root"], "name": "root"}]})


async def note(message: object) -> None:
    if isinstance(message, BaseModel) and not isinstance(message, types.ProgressNotification):
        notifications.append(plain(message))


async def send(client: Client, method: str, params: Any) -> dict[str, Any]:
    reports: list[Any] = []

    async def report(progress: float, total: float | None, message: str | None) -> None:
        reports.append([progress, total, message])

    requests: dict[str, Callable[[], Awaitable[BaseModel]]] = {
        "tools/list": client.list_tools,
        "prompts/list": client.list_prompts,
        "resources/list": client.list_resources,
        "resources/templates/list": client.list_resource_templates,
        "resources/read": lambda: client.read_resource(params["uri"]),
        "resources/subscribe": lambda: client.subscribe_resource(params["uri"]),
        "prompts/get": lambda: client.get_prompt(params["name"], params["arguments"]),
        "tools/call": lambda: client.call_tool(params["name"], params["arguments"], None, report),
        "completion/complete": lambda: client.complete(
            types.PromptReference.model_validate(params["ref"]), params["argument"]
        ),
    }
    try:
        result = plain(await requests[method]())
    except MCPError as error:
        return {"error": {"code": error.code, "message": error.message}}
    # The SDK may drop a report that arrives just before its result, so only the first is kept.
    return {"result": result, "progress": reports[0] if reports else None}


async def take(client: Client, step: dict[str, Any]) -> dict[str, Any]:
    outcome = await send(client, step["method"], step["params"])
    deadline = time.monotonic() + 30
    while step.get("until", "") not in json.dumps(outcome) and time.monotonic() < deadline:
        await anyio.sleep(0.05)
        outcome = await send(client, step["method"], step["params"])
    while "notifies" in step and time.monotonic() < deadline:
        if any(seen["method"] == step["notifies"] for seen in notifications):
            break
        await anyio.sleep(0.01)
    outcome["questions"] = questions.copy()
    questions.clear()
    return outcome


async def main() -> None:
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {plan.get('token')}"}, timeout=80)
    program, *arguments = plan.get("command", [""])
    client = Client(
        streamable_http_client(plan["url"], http_client=http)
        if "url" in plan
        else StdioServerParameters(command=program, args=arguments, env=dict(os.environ)),
        mode="legacy" if plan["era"] == "handshake" else "auto",
        elicitation_callback=elicit if "elicitation" in plan["capabilities"] else None,
        sampling_callback=sample if "sampling" in plan["capabilities"] else None,
        list_roots_callback=list_roots if "roots" in plan["capabilities"] else None,
        message_handler=note,
        cache=None,
    )
    async with http, client:
        opening = {
            "version": client.protocol_version,
            "server": plain(client.server_info),
            "capabilities": plain(client.server_capabilities),
            "instructions": client.instructions,
        }
        steps = [await take(client, step) for step in plan["steps"]]
        print(json.dumps({"opening": opening, "steps": steps, "notifications": notifications}))


# The stateless era deprecates roots and sampling, which are still compared here.
warnings.simplefilter("ignore")
anyio.run(main)
