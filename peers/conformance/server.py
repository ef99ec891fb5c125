"""A stdio MCP server of one era, for the conformance suite: server.py handshake|stateless."""

import json
import queue
import re
import secrets
import sys
import threading

from fixtures import PROMPTS, RESOURCES, SCHEMAS, TEMPLATE, TOOLS, Json, RpcError

STATELESS = sys.argv[1] == "stateless"
META = "io.modelcontextprotocol/"
INFO = {"name": "conformance-fixture", "version": "1"}
CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"subscribe": True},
    "logging": {},
    "completions": {},
}

output = threading.Lock()
declared: Json = {}
listens: dict[str | int, Json] = {}
answers: dict[str, queue.Queue[Json]] = {}


def send(message: Json) -> None:
    with output:
        print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def notify(method: str, params: Json) -> None:
    send({"method": f"notifications/{method}", "params": params})


class InputRequiredError(Exception):
    def __init__(self, questions: Json, state: str | None) -> None:
        self.result: Json = {"resultType": "input_required", "inputRequests": questions}
        self.result |= {"requestState": state} if state else {}


class Request:
    def __init__(self, params: Json) -> None:
        self.params = params
        self.meta: Json = params.get("_meta", {})
        self.arguments: Json = params.get("arguments", {})
        self.capabilities: Json = self.meta.get(META + "clientCapabilities", declared)

    def ask(self, questions: Json, state: str | None = None) -> Json:
        return self.ask_by_retry(questions, state) if STATELESS else self.ask_directly(questions)

    def ask_directly(self, questions: Json) -> Json:
        ids = {key: secrets.token_hex() for key in questions}
        for key, question in questions.items():
            answers[ids[key]] = queue.Queue()
            send({"id": ids[key]} | question)
        replies = {key: answers[ids[key]].get() for key in questions}
        for reply in replies.values():
            if "error" in reply:
                raise RpcError(-32603, reply["error"]["message"])
        return {key: reply["result"] for key, reply in replies.items()}

    def ask_by_retry(self, questions: Json, state: str | None) -> Json:
        given, echoed = self.params.get("inputResponses"), self.params.get("requestState")
        if (state, echoed) == ("round-1", "round-2"):
            return {}
        if echoed not in (None, state, "round-1"):
            raise RpcError(-32602, "requestState is not ours")
        if isinstance(given, dict) and all(isinstance(given.get(key), dict) for key in questions):
            return given
        if "sampling" not in self.capabilities and "reply" in questions:
            raise RpcError(-32021, "needs sampling", {"requiredCapabilities": {"sampling": {}}})
        raise InputRequiredError(questions, state)

    def progress(self, done: int) -> None:
        if (token := self.meta.get("progressToken")) is not None:
            notify("progress", {"progressToken": token, "progress": done, "total": 100})

    def log(self, line: str) -> None:
        if not STATELESS or self.meta.get(META + "logLevel") in ("debug", "info"):
            notify("message", {"level": "info", "data": line})

    def changed(self, name: str) -> None:
        if not STATELESS:
            notify(f"{name}/list_changed", {})
        for listen, wanted in list(listens.items()):
            if wanted.get(f"{name}ListChanged"):
                notify(f"{name}/list_changed", {"_meta": {META + "subscriptionId": listen}})


def read(uri: str) -> Json:
    if found := re.fullmatch(TEMPLATE.format(id="(.+)"), uri):
        return {"mimeType": "application/json", "text": json.dumps({"id": found[1]})}
    if uri not in RESOURCES:
        raise RpcError(-32602 if STATELESS else -32002, "no such resource", {"uri": uri})
    return RESOURCES[uri]


def described(name: str) -> Json:
    return {"name": name, "description": name.replace("_", " ")}


def answer(method: str, params: Json) -> Json:
    cache: Json = {"ttlMs": 0, "cacheScope": "private"} if STATELESS else {}
    name = params.get("name", "")
    match method:
        case "server/discover" if STATELESS:
            return cache | {"supportedVersions": ["2026-07-28"], "capabilities": CAPABILITIES}
        case "initialize" if not STATELESS:
            declared.update(params["capabilities"])
            version = params["protocolVersion"]
            return {"protocolVersion": version, "capabilities": CAPABILITIES, "serverInfo": INFO}
        case "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe" if (
            not STATELESS
        ):
            return {}
        case "tools/list":
            schemas = {tool: {"type": "object"} | SCHEMAS.get(tool, {}) for tool in TOOLS}
            return cache | {"tools": [described(t) | {"inputSchema": schemas[t]} for t in TOOLS]}
        case "prompts/list":
            return cache | {"prompts": [described(prompt) for prompt in PROMPTS]}
        case "resources/list":
            return cache | {"resources": [described(uri) | {"uri": uri} for uri in RESOURCES]}
        case "resources/templates/list":
            return cache | {"resourceTemplates": [described("data") | {"uriTemplate": TEMPLATE}]}
        case "resources/read":
            return cache | {"contents": [read(params["uri"]) | {"uri": params["uri"]}]}
        case "completion/complete":
            return {"completion": {"values": []}}
        case "tools/call" if name in TOOLS:
            failed = name == "test_error_handling"
            return {"content": TOOLS[name](Request(params)), "isError": failed}
        case "prompts/get" if name in PROMPTS:
            parts = PROMPTS[name](Request(params))
            return {"messages": [{"role": "user", "content": part} for part in parts]}
        case "tools/call" | "prompts/get":
            raise RpcError(-32602, f"there is no {name}")
    raise RpcError(-32601, f"there is no method {method}")


def serve(request: Json) -> None:
    try:
        result = answer(request["method"], request.get("params", {}))
    except InputRequiredError as needed:
        result = needed.result
    except RpcError as failure:
        send({"id": request["id"], "error": failure.error})
        return
    if STATELESS:
        result = {"resultType": "complete", "_meta": {META + "serverInfo": INFO}} | result
    send({"id": request["id"], "result": result})


for line in sys.stdin:
    message = json.loads(line)
    if "method" not in message:
        answers[message["id"]].put(message)
    elif message["method"] == "notifications/cancelled":
        listens.pop(message["params"]["requestId"], None)
    elif STATELESS and message["method"] == "subscriptions/listen":
        listens[message["id"]] = wanted = message["params"]["notifications"]
        tag = {META + "subscriptionId": message["id"]}
        notify("subscriptions/acknowledged", {"notifications": wanted, "_meta": tag})
    elif "id" in message:
        threading.Thread(target=serve, args=(message,), daemon=True).start()
