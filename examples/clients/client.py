"""A stdio MCP client that cannot freeze. Usage: python3 client.py CMD…"""

import asyncio
import itertools
import json
import os
import signal
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from typing import Any

TIMEOUT_SECONDS = 5
MAX_LINE_BYTES = 32 << 20


class Server:
    @classmethod
    async def start(cls, *command: str) -> "Server":
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, limit=MAX_LINE_BYTES, process_group=0
        )
        return cls(process)

    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.process, self.stdin = process, process.stdin
        self.ids = itertools.count(1)
        self.pending: dict[int, asyncio.Future[Any]] = {}
        self.tail = b""
        self.draining = asyncio.create_task(self.drain(process.stderr))
        self.reading = asyncio.create_task(self.read(process.stdout))
        self.watching = asyncio.create_task(self.watch())

    async def drain(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(1 << 16):  # Bytes, not text; chunks, not lines.
            self.tail = (self.tail + chunk)[-2000:]

    async def read(self, stdout: asyncio.StreamReader) -> None:
        with suppress(ValueError):  # A line past the limit ends the connection.
            while line := await stdout.readline():
                with suppress(ValueError, TypeError, KeyError):  # Stray text, or a late reply.
                    message = json.loads(line)
                    if "method" not in message:
                        self.pending.pop(message["id"]).set_result(message)
        await asyncio.wait([self.draining], timeout=1)  # The last words may be on their way.

    async def watch(self) -> None:
        while self.process.returncode is None:  # wait() would wait for the pipes as well.
            await asyncio.sleep(0.1)
        self.signal_group(signal.SIGKILL)  # A grandchild may hold them open.

    def signal_group(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def send(self, **message: Any) -> None:
        if self.stdin.transport.get_write_buffer_size() > MAX_LINE_BYTES:
            raise ConnectionError("the server has stopped reading")
        self.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def request(self, method: str, params: Any) -> Any:
        id = next(self.ids)
        self.send(id=id, method=method, params=params)  # Queues, and never blocks.
        reply = self.pending[id] = asyncio.get_running_loop().create_future()
        try:
            await asyncio.wait(
                [reply, self.reading], timeout=TIMEOUT_SECONDS, return_when="FIRST_COMPLETED"
            )
        finally:
            self.pending.pop(id, None)
        if not reply.done():
            cause = "the server is gone" if self.reading.done() else "no reply in time"
            raise ConnectionError(f"{method}: {cause}. Its last output: {self.tail!r}")
        return reply.result()

    async def close(self) -> None:
        self.stdin.close()
        for stop in signal.SIGTERM, signal.SIGKILL:
            await asyncio.wait([self.watching], timeout=2)
            if not self.watching.done():
                self.signal_group(stop)
        await asyncio.wait([self.watching, self.reading], timeout=2)


async def main() -> None:
    server = await Server.start(*sys.argv[1:])
    try:
        me = {"name": "example", "version": "1"}
        opening = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": me}
        await server.request("initialize", opening)
        server.send(method="notifications/initialized")
        for text in "one", "two", "three":
            try:
                call = {"name": "echo", "arguments": {"text": text}}
                print(str(await server.request("tools/call", call))[:100])
            except ConnectionError as error:
                print(error, file=sys.stderr)
    finally:
        await server.close()


asyncio.run(main())
