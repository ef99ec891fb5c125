"""A set of labelled sentences, and its tools as an MCP server that only says "Done."

Run as a program, with the set's file and a server's name, this is that server.
"""

import json
import sys
from pathlib import Path
from typing import Any


class House:
    """docs/voice.md describes the file."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        content = json.loads(path.read_bytes())
        self.language: str = content["language"]
        self.sentences: list[dict[str, Any]] = [it for it in content["sentences"] if it["tool"]]
        self.servers: dict[str, list[dict[str, Any]]] = {}
        for tool in content["tools"]:
            server, name = tool["name"].split(".", 1)
            self.servers.setdefault(server, []).append(tool | {"name": name})

    def names(self) -> str:
        """The values that the tools' schemas list, and the last word of each tool's name."""
        tools = [tool for tools in self.servers.values() for tool in tools]
        parameters = [it for tool in tools for it in tool["inputSchema"]["properties"].values()]
        values = [str(value) for it in parameters for value in it.get("enum", [])]
        return ", ".join(dict.fromkeys(values + [it["name"].split("_")[-1] for it in tools]))

    def config(self, voice: dict[str, Any]) -> str:
        """A sump.toml with these keys in `[assistant.voice]`."""
        tables = {"assistant": {"language": self.language}, "assistant.voice": voice}
        for server, tools in self.servers.items():
            args = [str(Path(__file__).resolve()), str(self.path), server]
            tables[f"servers.{server}"] = {"command": sys.executable, "args": args}
            for tool in tools:
                tables[f"servers.{server}.tools.{tool['name']}"] = {"examples": tool["examples"]}
        text = ""
        for name, table in tables.items():
            text += f"[{name}]\n"
            for key, value in table.items():
                text += f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
        return text

    def serve(self, server: str) -> None:
        for line in sys.stdin:
            request = json.loads(line)
            answer: dict[str, Any]
            match request["method"]:
                case "initialize":
                    version = request["params"]["protocolVersion"]
                    answer = {"protocolVersion": version, "capabilities": {"tools": {}}}
                    answer = {"result": answer | {"serverInfo": {"name": server, "version": "0"}}}
                case "tools/list":
                    answer = {"result": {"tools": self.servers[server]}}
                case "tools/call":
                    answer = {"result": {"content": [{"type": "text", "text": "Done."}]}}
                case _:
                    answer = {"error": {"code": -32601, "message": "Method not found"}}
            if "id" in request:
                print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)


def verdict(sentence: dict[str, Any], reply: dict[str, Any]) -> str:
    """Whether sump's reply is the labelled call ("right"), another ("wrong"), or "no call"."""
    if reply["outcome"] != "call":
        return "no call"
    call, *more = reply["calls"]
    labelled, found = (
        {key: str(value).casefold() for key, value in arguments.items()}
        for arguments in (sentence.get("arguments", call["arguments"]), call["arguments"])
    )
    is_right = f"{call['server']}.{call['tool']}" == sentence["tool"] and found == labelled
    return "right" if is_right and not more else "wrong"


if __name__ == "__main__":
    House(Path(sys.argv[1])).serve(sys.argv[2])
