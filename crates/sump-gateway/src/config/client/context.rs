//! What a client's config does not say itself: whose it is, its project, and the settings that the
//! client keeps in other files.

use std::path::{Path, PathBuf};

use super::kind::Client;
use super::locations::{client_by_name, path_in, project_of, user_files};
use crate::config::document::{Document, Node};
use crate::config::expand::Lookup;

/// Gemini CLI's record of `gemini mcp disable`, beside its user settings.
const GEMINI_ENABLEMENT: &str = "mcp-server-enablement.json";

pub struct FileContext {
    /// By the file's name and place. The key that holds an entry may still show another client.
    pub client: Client,
    /// The project's top folder, if this is a project's file.
    pub project: Option<PathBuf>,
    pub home: Option<PathBuf>,
    /// The other files in which this client may disable a server or set a timeout.
    pub related_files: Vec<PathBuf>,
    /// Why each of those that exists but was not read could not be.
    pub problems: Vec<String>,
    related: Vec<Document>,
    /// Claude Code's variables for timeouts, as this process has them.
    timeout_variables: Vec<(&'static str, String)>,
}

impl FileContext {
    pub fn of(file: &Path, environment: Lookup<'_>) -> Self {
        let file = std::path::absolute(file).unwrap_or(file.into());
        let home = path_in("HOME", environment);
        let known = home.as_ref().map(|home| user_files(home, environment)).unwrap_or_default();
        let real = file.canonicalize().ok();
        let is_this =
            |path: &PathBuf| *path == file || real.is_some() && real == path.canonicalize().ok();
        let (client, project) = match (known.iter().find(|it| is_this(&it.1)), project_of(&file)) {
            (Some((client, _)), _) => (*client, None),
            (None, Some((client, project))) => (client, Some(project)),
            (None, None) => (client_by_name(&file), None),
        };

        let mut related_files = Vec::new();
        let own_files = known.iter().filter(|it| it.0 == client).map(|it| &it.1);
        match client {
            Client::ClaudeCode => {
                let project = project.iter().map(|project| project.join(".claude"));
                let names = ["settings.local.json", "settings.json"];
                related_files.extend(project.flat_map(|it| names.map(|name| it.join(name))));
                let user = path_in("CLAUDE_CONFIG_DIR", environment);
                let user = user.or(home.as_ref().map(|home| home.join(".claude")));
                related_files.extend(user.map(|folder| folder.join("settings.json")));
                related_files.extend(own_files.cloned());
            }
            Client::Gemini => related_files.extend(
                own_files.flat_map(|it| [it.clone(), it.with_file_name(GEMINI_ENABLEMENT)]),
            ),
            Client::Zed | Client::Opencode => related_files.extend(own_files.cloned()),
            _ => {}
        }
        related_files.retain(|path| !is_this(path));

        let mut related = Vec::new();
        let mut problems = Vec::new();
        for path in &related_files {
            match Document::read(path) {
                Ok(document) => related.push(document),
                Err(error) if error.missing => {}
                Err(error) => problems.push(format!("{error}; so its settings were not applied")),
            }
        }
        let variables = ["MCP_TIMEOUT", "MCP_TOOL_TIMEOUT"].into_iter();
        let timeout_variables = variables.filter_map(|it| Some((it, environment(it)?))).collect();
        Self { client, project, home, related_files, problems, related, timeout_variables }
    }

    /// The tables of settings in the related files, nearest first.
    pub(super) fn settings(&self) -> impl Iterator<Item = &Node> {
        let files = self.related.iter().filter(|file| !file.path.ends_with(GEMINI_ENABLEMENT));
        let project = self.project.as_ref().and_then(|project| project.to_str());
        files.flat_map(move |file| {
            let for_project = project.and_then(|it| file.root.get("projects")?.get(it));
            for_project.into_iter().chain([&file.root])
        })
    }

    /// Whether `gemini mcp disable` was run for this server.
    pub(super) fn is_switched_off(&self, server: &str) -> bool {
        let file = self.related.iter().find(|file| file.path.ends_with(GEMINI_ENABLEMENT));
        let state = file.and_then(|file| file.root.get(&server.trim().to_lowercase()));
        state.and_then(|state| state.get("enabled")?.flag()) == Some(false)
    }

    /// One of Claude Code's variables for timeouts, from its settings or else the environment.
    pub(super) fn timeout_variable(&self, name: &str) -> Option<&str> {
        let set = self.settings().find_map(|settings| settings.get("env")?.get(name)?.scalar());
        set.or_else(|| Some(&self.timeout_variables.iter().find(|it| it.0 == name)?.1))
    }
}
