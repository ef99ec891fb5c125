//! The table of routes. Every route stands behind the guard, which knows the two that are open.
//! A route is the owner's alone unless it is listed for everyone.

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

use super::guard::Access;
use super::peer::Peer;
use super::reply::Refusal;
use super::state::Front;
use super::{api, approvals, ask, dashboard, history, login, mcp, metrics, reply};

pub struct Routes {
    front: Arc<Front>,
    /// Neither has the MCP routes, whose calls are spared the allocations of axum's router.
    for_everyone: TowerToHyperService<Router>,
    for_owner: TowerToHyperService<Router>,
}

impl Routes {
    pub fn new(front: Front) -> Self {
        let front = Arc::new(front);
        let for_everyone = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/login", get(login::log_in))
            .route("/api/ask", post(ask::ask))
            .route("/api/servers/{server}/tools/{tool}", post(api::call))
            .merge(dashboard::routes());
        let for_owner = for_everyone
            .clone()
            .route("/api/login", post(login::make_link))
            .route("/api/status", get(api::status))
            .route("/api/servers/{server}/restart", post(api::restart))
            .route("/api/servers/{server}/stop", post(api::stop))
            .route("/api/pending", get(approvals::list))
            .route("/api/pending/{id}/approve", post(approvals::approve))
            .route("/api/pending/{id}/refuse", post(approvals::refuse))
            .route("/api/history", get(history::list))
            .route("/api/history/{id}", get(history::one))
            .route("/metrics", get(metrics::serve))
            .merge(dashboard::owners_routes(&front.daemon))
            .fallback(async || reply::not_found("there is no such route; MCP is at /mcp"));
        let for_everyone = for_everyone.fallback(async || {
            Refusal::new(StatusCode::FORBIDDEN, "this token reaches only its profile's tools")
        });
        let [for_everyone, for_owner] = [for_everyone, for_owner]
            .map(|routes| TowerToHyperService::new(routes.with_state(front.clone())));
        Self { front, for_everyone, for_owner }
    }

    pub async fn respond(&self, peer: &Peer, request: Request<Incoming>) -> Response {
        let is_navigation = dashboard::is_navigation(&request);
        let response = self.route(peer, request).await;
        if is_navigation { dashboard::explain_logout(response) } else { response }
    }

    /// A handler gets the peer as `Extension<Peer>`.
    async fn route(&self, peer: &Peer, request: Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        let pass = match self.front.guard.admit(&head, &self.front.daemon.config()).await {
            Ok(pass) => pass,
            Err(response) => return *response,
        };
        let mut peer = peer.clone();
        let routes = match &pass.access {
            Access::Owner => &self.for_owner,
            Access::Stranger => &self.for_everyone,
            Access::Token(holder) => {
                peer.holder = Some(holder.clone());
                &self.for_everyone
            }
        };
        pass.add_headers(match mcp::addressee(head.uri.path()) {
            Some(server) => {
                let response = mcp::serve(&self.front, &peer, server, &head, body).await;
                in_used_map(response.into_response(), head.headers)
            }
            None => {
                let mut request = Request::from_parts(head, body);
                request.extensions_mut().insert(peer);
                routes.call(request).await.into_response()
            }
        })
    }
}

/// Moves a response's headers into its request's map. hyper reads the connection's next request into
/// the map of the last response, which is then large enough already.
fn in_used_map(mut response: Response, mut map: HeaderMap) -> Response {
    map.clear();
    map.extend(response.headers_mut().drain());
    *response.headers_mut() = map;
    response
}
