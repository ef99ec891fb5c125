"""The Python SDK behind its own OAuth server: protected.py http|sse. Prints its URL.

Everyone who asks is given consent. A POST to /expire ends all access tokens, one to /revoke-all
all tokens, and both answer with how many refreshes and live refresh tokens there were.
"""

import secrets
import socket
import sys
import time

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull as Client
from mcp.shared.auth import OAuthToken
from starlette.requests import Request
from starlette.responses import JSONResponse, Response


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self) -> None:
        self.clients: dict[str, Client] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access_tokens: dict[str, AccessToken] = {}
        self.refresh_tokens: dict[str, RefreshToken] = {}
        self.refreshes = 0

    async def get_client(self, client_id: str) -> Client | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: Client) -> None:
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        code = secrets.token_hex()
        self.codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 300,
            **params.model_dump(exclude={"state"}),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(
        self, client: Client, authorization_code: str
    ) -> AuthorizationCode | None:
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(
        self, client: Client, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return self.issue(authorization_code)

    async def load_refresh_token(self, client: Client, refresh_token: str) -> RefreshToken | None:
        return self.refresh_tokens.pop(refresh_token, None)

    async def exchange_refresh_token(
        self, client: Client, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        self.refreshes += 1
        return self.issue(refresh_token)

    async def load_access_token(self, token: str) -> AccessToken | None:
        return self.access_tokens.get(token)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        self.access_tokens.pop(token.token, None)
        self.refresh_tokens.pop(token.token, None)

    def issue(self, grant: AuthorizationCode | RefreshToken) -> OAuthToken:
        fields = grant.model_dump(include={"client_id", "scopes", "resource"})
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access_tokens[access] = AccessToken(token=access, **fields)
        self.refresh_tokens[refresh] = RefreshToken(token=refresh, **fields)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


listener = socket.create_server(("127.0.0.1", 0))
origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
uses_sse = sys.argv[1] == "sse"
url = origin + ("/sse" if uses_sse else "/mcp")
provider = Provider()
settings = {
    "issuer_url": origin,
    "resource_server_url": url,
    "validate_token_resource": True,
    "required_scopes": ["use"],
    "client_registration_options": {"enabled": True, "valid_scopes": ["use"]},
    "revocation_options": {"enabled": True},
}
server = MCPServer(
    "remote", auth_server_provider=provider, auth=AuthSettings.model_validate(settings)
)


@server.tool()
def echo(text: str) -> str:
    return text


async def end_tokens(request: Request) -> Response:
    counts = {"refreshes": provider.refreshes, "refreshTokens": len(provider.refresh_tokens)}
    provider.access_tokens.clear()
    if request.url.path == "/revoke-all":
        provider.refresh_tokens.clear()
    return JSONResponse(counts)


app = server.sse_app() if uses_sse else server.streamable_http_app()
for path in ["/expire", "/revoke-all"]:
    app.add_route(path, end_tokens, methods=["POST"])
print(f'"{url}"', flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
