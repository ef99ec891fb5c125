// The TypeScript SDK behind its own OAuth server: protected.mjs http|sse. It behaves as
// protected.py does.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import {
  InvalidGrantError,
  InvalidTokenError,
} from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import {
  getOAuthProtectedResourceMetadataUrl,
  mcpAuthRouter,
} from "@modelcontextprotocol/sdk/server/auth/router.js";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

/** @typedef {(request: any, response: any) => void | Promise<void>} Route */

const clients = new Map();
const codes = new Map();
const accessTokens = new Map();
const refreshTokens = new Set();
const transports = new Map();
let refreshes = 0;

const app = createMcpExpressApp();
const listener = app.listen(0, "127.0.0.1");
await once(listener, "listening");
const usesSse = process.argv[2] === "sse";
const url = new URL(usesSse ? "/sse" : "/mcp", `http://127.0.0.1:${listener.address().port}`);

/** @param {string} clientId @param {URL | undefined} resource */
function issue(clientId, resource) {
  if (resource?.href !== url.href) throw new InvalidGrantError("wrong resource");
  const [token, refresh] = [randomUUID(), randomUUID()];
  accessTokens.set(token, { token, clientId, scopes: ["use"], expiresAt: Date.now() / 1000 + 3600 });
  refreshTokens.add(refresh);
  return { access_token: token, refresh_token: refresh, token_type: "bearer", expires_in: 3600 };
}

/** @type {import("@modelcontextprotocol/sdk/server/auth/provider.js").OAuthServerProvider} */
const provider = {
  clientsStore: {
    getClient: (id) => clients.get(id),
    registerClient(request) {
      const client = { ...request, client_id: randomUUID() };
      clients.set(client.client_id, client);
      return client;
    },
  },
  async authorize(_client, { codeChallenge, redirectUri, state = "" }, response) {
    const code = randomUUID();
    codes.set(code, codeChallenge);
    response.redirect(`${redirectUri}?${new URLSearchParams({ code, state })}`);
  },
  challengeForAuthorizationCode: async (_client, code) => codes.get(code),
  exchangeAuthorizationCode: async (client, _code, _verifier, _redirect, resource) =>
    issue(client.client_id, resource),
  async exchangeRefreshToken(client, token, _scopes, resource) {
    if (!refreshTokens.delete(token)) throw new InvalidGrantError("unknown refresh token");
    refreshes += 1;
    return issue(client.client_id, resource);
  },
  async verifyAccessToken(token) {
    if (!accessTokens.has(token)) throw new InvalidTokenError("unknown token");
    return accessTokens.get(token);
  },
  async revokeToken(_client, { token }) {
    accessTokens.delete(token);
    refreshTokens.delete(token);
  },
};

/** @param {SSEServerTransport | StreamableHTTPServerTransport} transport */
function serve(transport) {
  const server = new McpServer({ name: "remote", version: "1" });
  server.registerTool("echo", { inputSchema: { text: z.string() } }, ({ text }) => ({
    content: [{ type: "text", text }],
  }));
  return server.connect(transport);
}

/** @type {Route} */
async function streamable(request, response) {
  let transport = transports.get(request.headers["mcp-session-id"]);
  if (!transport) {
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void transports.set(id, transport),
    });
    await serve(transport);
  }
  await transport.handleRequest(request, response, request.body);
}

/** @type {Route} */
function openSse(_request, response) {
  const transport = new SSEServerTransport("/messages", response);
  transports.set(transport.sessionId, transport);
  return serve(transport);
}

/** @type {Route} */
const postSse = (request, response) =>
  transports.get(request.query.sessionId).handlePostMessage(request, response, request.body);

/** @type {Route} */
function endTokens(request, response) {
  response.json({ refreshes, refreshTokens: refreshTokens.size });
  accessTokens.clear();
  if (request.path === "/revoke-all") refreshTokens.clear();
}

const issuerUrl = new URL(url.origin);
app.use(mcpAuthRouter({ provider, issuerUrl, resourceServerUrl: url, scopesSupported: ["use"] }));
const resourceMetadataUrl = getOAuthProtectedResourceMetadataUrl(url);
const guard = requireBearerAuth({ verifier: provider, requiredScopes: ["use"], resourceMetadataUrl });
app.post(["/expire", "/revoke-all"], endTokens);
app.all("/mcp", guard, streamable);
app.get("/sse", guard, openSse);
app.post("/messages", guard, postSse);
console.log(JSON.stringify(url));
