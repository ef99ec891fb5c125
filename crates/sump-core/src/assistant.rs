//! What a config says to the assistant. The daemon checks it, and only the assistant uses it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct AssistantConfig {
    /// A code such as `en`.
    pub language: String,
    pub model: Option<ModelConfig>,
    pub voice: VoiceConfig,
    pub tools: Vec<ToolWords>,
    pub scenes: Vec<Scene>,
}

impl Default for AssistantConfig {
    fn default() -> Self {
        Self {
            language: "en".into(),
            model: None,
            voice: VoiceConfig::default(),
            tools: vec![],
            scenes: vec![],
        }
    }
}

/// An endpoint that speaks OpenAI's chat API.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelConfig {
    /// What comes before `/chat/completions`.
    pub url: String,
    pub name: String,
    pub api_key: Option<String>,
    pub timeout: Duration,
}

impl ModelConfig {
    /// A small model on a CPU needs most of this for its first answer.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
}

/// How the assistant hears and speaks.
#[derive(Clone, Debug, PartialEq)]
pub struct VoiceConfig {
    /// Speech to text.
    pub listen: Option<SpeechService>,
    /// Text to speech.
    pub speak: Option<SpeechService>,
    pub wake: Option<SpeechService>,
    /// Which of the wake service's words to wait for. With none, the service chooses.
    pub wake_word: Option<String>,
    pub record: Option<CommandLine>,
    pub play: Option<CommandLine>,
    pub confirm_by_voice: bool,
    /// The silence that ends a sentence.
    pub pause: Duration,
    /// How long a service may take to answer, and the recorder or player may stall.
    pub timeout: Duration,
    /// How long a service's command may take until it listens.
    pub start_timeout: Duration,
}

impl Default for VoiceConfig {
    fn default() -> Self {
        Self {
            listen: None,
            speak: None,
            wake: None,
            wake_word: None,
            record: None,
            play: None,
            confirm_by_voice: false,
            pause: Duration::from_millis(800),
            timeout: Duration::from_secs(30),
            // A service downloads its model when it first starts.
            start_timeout: Duration::from_secs(300),
        }
    }
}

/// A service that speaks the Wyoming protocol.
#[derive(Clone, Debug, PartialEq)]
pub enum SpeechService {
    At(Address),
    /// sump runs it, with an address in place of [`SpeechService::PLACEHOLDER`].
    Command(CommandLine),
}

impl SpeechService {
    pub const PLACEHOLDER: &str = "{uri}";
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommandLine {
    pub program: String,
    pub args: Vec<String>,
    /// Its working directory, if that is not sump's own.
    pub folder: Option<PathBuf>,
}

/// Where a Wyoming service listens.
#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    /// `HOST:PORT`.
    Tcp(String),
    Unix(PathBuf),
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(path) = text.strip_prefix("unix://") {
            return path.starts_with('/').then(|| Self::Unix(path.into()));
        }
        let place = text.strip_prefix("tcp://")?.trim_end_matches('/');
        let (host, port) = place.rsplit_once(':')?;
        (!host.is_empty() && port.parse::<u16>().is_ok()).then(|| Self::Tcp(place.into()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(place) => write!(f, "tcp://{place}"),
            Self::Unix(path) => write!(f, "unix://{}", path.display()),
        }
    }
}

/// Something from the config with its `FILE:LINE`, since it can be checked only against a
/// server's list of tools.
#[derive(Clone, Debug, PartialEq)]
pub struct Placed<T> {
    pub value: T,
    pub place: String,
}

/// The examples and values of one tool.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolWords {
    pub tool: Placed<ToolName>,
    pub examples: Vec<Placed<String>>,
    /// By the parameter's name.
    pub values: BTreeMap<String, Placed<Values>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ToolName {
    pub server: String,
    pub tool: String,
}

impl fmt::Display for ToolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.server, self.tool)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// Each value, with what else people call it.
    Listed(Vec<(String, Vec<String>)>),
    /// The names in the result of this tool, which only reads.
    FromTool(ToolName),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scene {
    pub name: String,
    pub examples: Vec<Placed<String>>,
    pub steps: Vec<Placed<Step>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub tool: ToolName,
    /// Its arguments, as `sump call` takes them.
    pub words: Vec<String>,
}
