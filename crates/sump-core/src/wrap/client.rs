//! Who the client says it is, and whether it can be asked.

use std::sync::Arc;

use sump_wire::era::{Era, meta};
use sump_wire::{Message, raw};

use crate::policy::accepts_forms;

const NO_NAME: &str = "unknown";

pub struct Client {
    /// The JSON from which `name` was read. A stateless client repeats it in every request.
    info: String,
    name: Arc<str>,
    declared_forms: bool,
}

impl Client {
    pub fn new() -> Self {
        Self { info: String::new(), name: NO_NAME.into(), declared_forms: false }
    }

    pub fn on_initialize(&mut self, request: &Message) {
        self.set_info(request.get(&["clientInfo"]));
        self.declared_forms = request.get(&["capabilities"]).is_some_and(accepts_forms);
    }

    pub fn name_in(&mut self, request: &Message) -> Arc<str> {
        if Era::of_request(request) == Era::Stateless {
            self.set_info(request.meta(meta::CLIENT_INFO));
        }
        self.name.clone()
    }

    pub fn can_be_asked_about(&self, request: &Message) -> bool {
        match Era::of_request(request) {
            Era::Handshake => self.declared_forms,
            Era::Stateless => request.meta(meta::CAPABILITIES).is_some_and(accepts_forms),
        }
    }

    fn set_info(&mut self, info: Option<&str>) {
        if let Some(info) = info.filter(|info| *info != self.info) {
            self.name = raw::get_str(info, &["name"]).as_deref().unwrap_or(NO_NAME).into();
            self.info = info.to_owned();
        }
    }
}
