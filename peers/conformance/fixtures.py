"""The tools, prompts and resources that the MCP conformance suite expects of a server."""

import base64
import io
import json
import secrets
import struct
import time
import wave
import zlib
from collections.abc import Callable
from typing import Any, Protocol

Json = dict[str, Any]


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Json | None = None) -> None:
        self.error: Json = {"code": code, "message": message} | ({"data": data} if data else {})


class Call(Protocol):
    """One request, in either era."""

    arguments: Json
    capabilities: Json

    def ask(self, questions: Json, state: str | None = None) -> Json:
        """The client's answers, under the keys of the questions."""

    def progress(self, done: int) -> None: ...

    def log(self, line: str) -> None: ...

    def changed(self, name: str) -> None: ...


def png() -> str:
    def chunk(kind: bytes, data: bytes) -> bytes:
        checksum = struct.pack(">I", zlib.crc32(kind + data))
        return struct.pack(">I", len(data)) + kind + data + checksum

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0))
    pixel = chunk(b"IDAT", zlib.compress(b"\0\xff\0\0"))
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + header + pixel + chunk(b"IEND", b"")).decode()


def wav() -> str:
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(b"\x80" * 8)
    return base64.b64encode(file.getvalue()).decode()


def text(words: object) -> Json:
    return {"type": "text", "text": str(words)}


def embedded(uri: str) -> Json:
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Hi."}}


def form(**fields: Json) -> Json:
    schema = {"type": "object", "properties": fields}
    params = {"message": "Fill this in.", "requestedSchema": schema}
    return {"method": "elicitation/create", "params": params}


def sample(prompt: str) -> Json:
    params = {"messages": [{"role": "user", "content": text(prompt)}], "maxTokens": 100}
    return {"method": "sampling/createMessage", "params": params}


IMAGE = {"type": "image", "data": png(), "mimeType": "image/png"}
STRING = {"type": "string"}
ROOTS = {"method": "roots/list", "params": {}}
SECRET_STATE = secrets.token_hex()
TITLED = [{"const": f"value{n}", "title": f"Choice {n}"} for n in (1, 2, 3)]
UNTITLED = STRING | {"enum": ["option1", "option2", "option3"]}

Fixture = Callable[[Call], list[Json]]


def asks(state: str | None = None, **questions: Json) -> Fixture:
    return lambda call: [text(f"state-ok {json.dumps(call.ask(questions, state))}")]


def in_steps(report: Callable[[Call, int], None]) -> Fixture:
    def run(call: Call) -> list[Json]:
        for done in (0, 50, 100):
            report(call, done)
            time.sleep(0.05)
        return [text("Done.")]

    return run


def logs_once(call: Call) -> list[Json]:
    call.log("Working.")
    return [text("Done.")]


def two_rounds(call: Call) -> list[Json]:
    call.ask({"step1": form(name=STRING)}, "round-1")
    return [text(call.ask({"step2": form(color=STRING)}, "round-2"))]


def within_capabilities(call: Call) -> list[Json]:
    possible = {"elicitation": form(name=STRING), "sampling": sample("Hello?")}
    return [text(call.ask({key: ask for key, ask in possible.items() if key in call.capabilities}))]


def changes(name: str) -> Fixture:
    def run(call: Call) -> list[Json]:
        call.changed(name)
        return [text("Changed.")]

    return run


TOOLS: dict[str, Fixture] = {
    "test_simple_text": lambda _: [text("This is a simple text response for testing.")],
    "test_image_content": lambda _: [IMAGE],
    "test_audio_content": lambda _: [{"type": "audio", "data": wav(), "mimeType": "audio/wav"}],
    "test_embedded_resource": lambda _: [embedded("test://embedded-resource")],
    "test_multiple_content_types": lambda _: [text("Three:"), IMAGE, embedded("test://mixed")],
    "test_error_handling": lambda _: [text("This tool always fails.")],
    "test_tool_with_logging": in_steps(lambda call, done: call.log(f"{done}% done")),
    "test_logging_tool": logs_once,
    "test_tool_with_progress": in_steps(lambda call, done: call.progress(done)),
    "test_sampling": lambda call: asks(reply=sample(call.arguments["prompt"]))(call),
    "test_missing_capability": asks(reply=sample("Hello?")),
    "test_elicitation": asks(user=form(username=STRING, email=STRING)),
    "test_streaming_elicitation": asks(user=form(name=STRING)),
    "test_elicitation_sep1034_defaults": asks(
        user=form(
            name=STRING | {"default": "John Doe"},
            age={"type": "integer", "default": 30},
            score={"type": "number", "default": 95.5},
            status=STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
            verified={"type": "boolean", "default": True},
        )
    ),
    "test_elicitation_sep1330_enums": asks(
        user=form(
            untitledSingle=UNTITLED,
            titledSingle=STRING | {"oneOf": TITLED},
            legacyEnum=UNTITLED | {"enumNames": ["One", "Two", "Three"]},
            untitledMulti={"type": "array", "items": UNTITLED},
            titledMulti={"type": "array", "items": {"anyOf": TITLED}},
        )
    ),
    "test_input_required_result_elicitation": asks(user_name=form(name=STRING)),
    "test_input_required_result_sampling": asks(capital_question=sample("Capital of France?")),
    "test_input_required_result_list_roots": asks(client_roots=ROOTS),
    "test_input_required_result_request_state": asks("1", confirm=form(ok={"type": "boolean"})),
    "test_input_required_result_multiple_inputs": asks(
        "1", user_name=form(name=STRING), greeting=sample("Greet me."), client_roots=ROOTS
    ),
    "test_input_required_result_multi_round": two_rounds,
    "test_input_required_result_tampered_state": asks(SECRET_STATE, confirm=form(name=STRING)),
    "test_input_required_result_capabilities": within_capabilities,
    "test_trigger_tool_change": changes("tools"),
    "test_trigger_prompt_change": changes("prompts"),
    "test_custom_headers": lambda call: [text(call.arguments)],
    "json_schema_2020_12_tool": lambda call: [text(call.arguments)],
}

SCHEMAS: dict[str, Json] = {
    "test_sampling": {"properties": {"prompt": STRING}},
    "test_elicitation": {"properties": {"message": STRING}},
    "test_custom_headers": {"properties": {"region": STRING | {"x-mcp-header": "Region"}}},
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
        "properties": {"address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["address"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
}

PROMPTS: dict[str, Fixture] = {
    "test_simple_prompt": lambda _: [text("A simple prompt.")],
    "test_prompt_with_arguments": lambda call: [text(call.arguments)],
    "test_prompt_with_embedded_resource": lambda call: [embedded(call.arguments["resourceUri"])],
    "test_prompt_with_image": lambda _: [IMAGE, text("Describe it.")],
    "test_input_required_result_prompt": asks(user_context=form(context=STRING)),
}

RESOURCES: dict[str, Json] = {
    "test://static-text": {"mimeType": "text/plain", "text": "Some text."},
    "test://static-binary": {"mimeType": "image/png", "blob": png()},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watched."},
}

TEMPLATE = "test://template/{id}/data"
