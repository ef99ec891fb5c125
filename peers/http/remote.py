"""The Python SDK as a remote server: remote.py handshake|stateless [CERTIFICATE KEY].

Prints its port. The SDK speaks both eras, so for the older it is not shown the newer one's probe.
"""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

era, *tls = sys.argv[1:]
server = MCPServer("remote")


@server.tool()
def echo(text: str) -> str:
    return text


sdk = server.streamable_http_app()


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    is_probe = (b"mcp-method", b"server/discover") in scope.get("headers", [])
    serve = Response(status_code=400) if is_probe and era == "handshake" else sdk
    await serve(scope, receive, send)


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
certificate, key = tls or (None, None)
config = uvicorn.Config(app, log_level="warning", ssl_certfile=certificate, ssl_keyfile=key)
uvicorn.Server(config).run([listener])
