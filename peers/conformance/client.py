"""The client that the conformance suites run: client.py SUMP URL.

It does no HTTP of its own with the server. It is a stdio client of `sump connect` that uses
all that the server offers, and runs `sump login` when an error says to. For that it plays a
browser.
"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

Json = dict[str, Any]

MAX_LOGINS = 3
SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}

sump, url = sys.argv[1:]
scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))


def config() -> str:
    oauth = {key: context[key] for key in ["client_id", "client_secret"] if key in context}
    if scenario == "auth/basic-cimd":
        oauth["client_id"] = "https://conformance-test.local/client-metadata.json"
    lines = ["[servers.remote]", f"url = {json.dumps(url)}"]
    return "\n".join(lines + [f"oauth.{key} = {json.dumps(text)}" for key, text in oauth.items()])


def log_in() -> None:
    command = [sump, "login", "remote", "--no-open"]
    login = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert login.stderr
    for line in login.stderr:
        print(line, end="", file=sys.stderr)
        if line.strip().startswith("http"):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(line.strip()).read()
    if login.wait() != 0:
        sys.exit("the login failed")


class Client:
    def __init__(self) -> None:
        command, pipe = [sump, "connect", "remote"], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        self.logins = 0

    def send(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def ask(self, method: str, **params: object) -> Json:
        """The request's result, after as many logins as it needs."""
        while True:
            self.send(id=1, method=method, params=params)
            reply = self.reply()
            if "result" in reply:
                return dict(reply["result"])
            if "sump login" not in reply["error"]["message"] or self.logins == MAX_LOGINS:
                sys.exit(f"{method}: {reply['error']}")
            self.logins += 1
            log_in()

    def reply(self) -> Json:
        assert self.process.stdout
        while True:
            message: Json = json.loads(self.process.stdout.readline())
            if "method" not in message:
                return message
            if message["method"] == "elicitation/create":
                fields = message["params"]["requestedSchema"]["properties"].items()
                content = {name: field.get("default", sample(field)) for name, field in fields}
                self.send(id=message["id"], result={"action": "accept", "content": content})


def sample(field: Json) -> object:
    return SAMPLES.get(field.get("type", "string"))


def use_everything(client: Client) -> None:
    opening = client.ask(
        "initialize",
        protocolVersion="2025-11-25",
        capabilities={"elicitation": {"form": {}}},
        clientInfo={"name": "conformance", "version": "1"},
    )
    client.send(method="notifications/initialized")
    offered = opening["capabilities"]
    tools = client.ask("tools/list").get("tools", []) if "tools" in offered else []
    for call in context.get("toolCalls", []):
        client.ask("tools/call", **call)
    for tool in [] if "toolCalls" in context else tools:
        fields = tool["inputSchema"].get("properties", {}).items()
        arguments = {name: sample(field) for name, field in fields}
        if scenario != "json-schema-ref-no-deref":
            client.ask("tools/call", name=tool["name"], arguments=arguments)
    if scenario == "http-standard-headers":
        for resource in client.ask("resources/list")["resources"]:
            client.ask("resources/read", uri=resource["uri"])
        for prompt in client.ask("prompts/list")["prompts"]:
            client.ask("prompts/get", name=prompt["name"])


with tempfile.TemporaryDirectory() as home:
    os.environ.update(HOME=home, SUMP_HOME=home)
    Path(home, "sump.toml").write_text(config())
    connection = Client()
    try:
        use_everything(connection)
    finally:
        connection.process.terminate()
        subprocess.run([sump, "stop"], capture_output=True)
