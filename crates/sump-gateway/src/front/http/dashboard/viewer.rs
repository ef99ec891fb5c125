//! `GET /api/viewer`: whose page this is, which decides the views and the scenes that it has.

use std::sync::Arc;

use axum::extract::{Extension, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::json;
use sump_core::config::Config;

use crate::front::http::peer::Peer;
use crate::front::http::reply;
use crate::front::http::state::Front;

/// The owner has no profile.
pub async fn serve(State(front): State<Arc<Front>>, Extension(peer): Extension<Peer>) -> Response {
    let profile = peer.holder.as_ref().map(|holder| holder.token.profile.as_str());
    let scenes = front.daemon.read_config(|config| scenes(config, profile));
    reply::json(StatusCode::OK, json!({"profile": profile, "scenes": scenes}).to_string())
}

/// The names of the scenes whose every step the profile offers.
fn scenes(config: &Config, profile: Option<&str>) -> Vec<String> {
    let offers = |server: &str, tool: &str| {
        profile
            .is_none_or(|name| config.profiles.get(name).is_some_and(|it| it.offers(server, tool)))
    };
    let scenes = config.assistant.scenes.iter().filter(|scene| {
        scene.steps.iter().all(|step| offers(&step.value.tool.server, &step.value.tool.tool))
    });
    scenes.map(|scene| scene.name.clone()).collect()
}
