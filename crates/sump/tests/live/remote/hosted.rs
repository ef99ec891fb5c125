//! A hosted MCP server with its authorization server, on threads of the test. As a careful
//! provider does, it revokes a login whose refresh token is used twice.

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::support::site::JSON;
use crate::support::web::Incoming;

pub const METADATA: &str = "/.well-known/oauth-authorization-server";
pub const RESOURCE: &str = "/.well-known/oauth-protected-resource/mcp";

#[derive(Default)]
pub struct State {
    /// Fixed answers by path, which come before all others.
    pub pages: HashMap<&'static str, (u16, Value)>,
    /// Added to the address that the browser is sent back to.
    pub redirect_query: String,
    /// The valid tokens, with their scopes.
    pub access: HashMap<String, String>,
    pub refresh: HashMap<String, String>,
    pub expires_in: Option<u64>,
    /// The parameters of each request for consent and for tokens.
    pub consents: Vec<HashMap<String, String>>,
    pub grants: Vec<HashMap<String, String>>,
    /// The heads of all requests.
    pub heads: Vec<String>,
    /// How many tool calls have run.
    pub runs: usize,
    /// If set, a request for tokens is handed over unanswered.
    held: Option<SyncSender<Incoming>>,
}

#[derive(Clone)]
pub struct Hosted {
    pub origin: String,
    state: Arc<Mutex<State>>,
}

impl Hosted {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let metadata = json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "revocation_endpoint": format!("{origin}/revoke"),
            "code_challenge_methods_supported": ["S256"],
        });
        let resource =
            json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]});
        let pages = HashMap::from([
            (METADATA, (200, metadata)),
            (RESOURCE, (200, resource)),
            ("/register", (201, json!({"client_id": "registered"}))),
        ]);
        let hosted =
            Self { origin, state: Arc::new(Mutex::new(State { pages, ..State::default() })) };
        let shared = hosted.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let hosted = shared.clone();
                std::thread::spawn(move || hosted.serve(Incoming::read(stream)));
            }
        });
        hosted
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Its table in a config.
    pub fn table(&self, name: &str, more: &str) -> String {
        format!("[servers.{name}]\nurl = \"{}/mcp\"\n{more}\n", self.origin)
    }

    /// Changes one member of a fixed answer.
    pub fn edit(&self, path: &str, member: &str, value: Value) {
        self.state().pages.get_mut(path).unwrap().1[member] = value;
    }

    pub fn refreshes(&self) -> usize {
        self.state().grants.iter().filter(|it| it["grant_type"] == "refresh_token").count()
    }

    /// The next request for tokens comes here, and is not acted on.
    pub fn hold_next_grant(&self) -> Receiver<Incoming> {
        let (sender, receiver) = sync_channel(1);
        self.state().held = Some(sender);
        receiver
    }

    fn serve(&self, mut request: Incoming) {
        let Some(target) = request.head.split(' ').nth(1).map(str::to_owned) else { return };
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let body = if request.head.starts_with("POST") { request.text() } else { String::new() };
        let mut state = self.state();
        state.heads.push(request.head.clone());
        let (status, header, answer) = match path {
            _ if let Some((status, page)) = state.pages.get(path) => {
                (*status, JSON.to_owned(), page.clone())
            }
            "/token" if let Some(held) = state.held.take() => return held.send(request).unwrap(),
            "/token" => state.grant(parameters(&body)),
            "/authorize" => state.consent(parameters(query)),
            "/revoke" => {
                let token = &parameters(&body)["token"];
                state.access.remove(token);
                state.refresh.remove(token);
                (200, JSON.to_owned(), json!({}))
            }
            "/mcp" | "/other" => state.mcp(&request, &body),
            _ => (404, JSON.to_owned(), json!({})),
        };
        drop(state);
        request.respond(status, &[&header], &answer.to_string());
    }
}

type Answer = (u16, String, Value);

impl State {
    fn consent(&mut self, asked: HashMap<String, String>) -> Answer {
        let (back, state, code) = (&asked["redirect_uri"], &asked["state"], self.consents.len());
        let location = format!("location: {back}?code={code}&state={state}{}", self.redirect_query);
        self.consents.push(asked);
        (302, location, Value::Null)
    }

    fn grant(&mut self, asked: HashMap<String, String>) -> Answer {
        let scope_in =
            |asked: &HashMap<String, String>| asked.get("scope").cloned().unwrap_or_default();
        let scopes = match asked["grant_type"].as_str() {
            "refresh_token" => self.refresh.remove(&asked["refresh_token"]),
            "client_credentials" => Some(scope_in(&asked)),
            _ => Some(scope_in(&self.consents[asked["code"].parse::<usize>().unwrap()])),
        };
        let has_person = asked["grant_type"] != "client_credentials";
        self.grants.push(asked);
        let Some(scopes) = scopes else {
            self.access.clear();
            self.refresh.clear();
            return (400, JSON.into(), json!({"error": "invalid_grant"}));
        };
        let [access, refresh] =
            ["access", "refresh"].map(|it| format!("{it}-s3cret-{}", self.grants.len()));
        self.access.insert(access.clone(), scopes.clone());
        self.refresh.insert(refresh.clone(), scopes);
        let refresh = has_person.then_some(refresh);
        let tokens = json!({"access_token": access, "refresh_token": refresh, "expires_in": self.expires_in});
        (200, JSON.into(), tokens)
    }

    /// The tool `echo` gives the request's `Authorization`, and `write` needs a scope of that name.
    fn mcp(&mut self, request: &Incoming, body: &str) -> Answer {
        let challenge =
            |status, text| (status, format!("www-authenticate: Bearer {text}"), json!({}));
        let authorization = request.header("authorization").unwrap_or_default();
        let Some(scopes) = self.access.get(authorization.trim_start_matches("Bearer ")) else {
            return challenge(401, r#"scope="read""#);
        };
        let message: Value = serde_json::from_str(body).unwrap_or_default();
        let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
        let result = match message["method"].as_str() {
            None => return (405, JSON.into(), json!({})),
            Some("server/discover") => {
                json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
            }
            Some("tools/list") => json!({"tools": [tool("echo"), tool("write")]}),
            Some("tools/call")
                if message["params"]["name"] == "write" && !scopes.contains("write") =>
            {
                return challenge(403, r#"error="insufficient_scope", scope="write""#);
            }
            Some("tools/call") => {
                self.runs += 1;
                json!({"content": [{"type": "text", "text": authorization}]})
            }
            Some(_) => json!({}),
        };
        (200, JSON.into(), json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
    }
}

fn parameters(form: &str) -> HashMap<String, String> {
    url::form_urlencoded::parse(form.as_bytes()).into_owned().collect()
}
