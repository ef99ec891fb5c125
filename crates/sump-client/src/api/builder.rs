//! Describes a server before it starts.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use sump_wire::era::ClientIdentity;

use super::dispatcher::{Dispatcher, RequestHandler};
use super::transport::Transport;
use super::{Error, RpcError, Server, ServerRequest};
use crate::Limits;
use crate::daemon::{Attach, Daemon, DaemonDriver, daemon_limits};
use crate::driver::Driver;
use crate::examiner::Examine;
use crate::journal::Log;
use crate::process::Launch;
use sump_core::supervisor::{Event, Opener, Settings};

impl Server {
    /// Begins to describe the server that `program` runs.
    pub fn command(program: impl Into<OsString>) -> Builder {
        Builder::new(Launch { program: program.into(), ..Launch::default() })
    }

    /// Begins to describe a connection to the daemon's servers. Starting it starts a daemon if none
    /// runs. If the daemon goes away, calls in flight fail, and the next call connects again.
    ///
    /// The daemon's config has each server's command and limits. So `arg`, `env` and `current_dir`
    /// do nothing here, and there is no deadline of this program's own until `limits` sets one.
    ///
    /// ```no_run
    /// # use sump_client::{Attach, Daemon, Error, Server};
    /// # async fn example() -> Result<(), Error> {
    /// let daemon = Daemon::from_env()?;
    /// let git = Server::daemon(&daemon, Attach::new().servers(["git"])).start().await?;
    /// println!("{}", git.call_tool("git_status", ()).await?.text());
    /// # Ok(())
    /// # }
    /// ```
    pub fn daemon(daemon: &Daemon, attach: Attach) -> Builder {
        Builder {
            name: Some(attach.only_server().unwrap_or("the daemon").to_owned()),
            limits: daemon_limits(),
            daemon: Some((daemon.clone(), attach)),
            ..Builder::new(Launch::default())
        }
    }
}

/// A server that is not started yet, from [`Server::command`] or [`Server::daemon`].
#[must_use = "a server runs only once it is started"]
pub struct Builder {
    launch: Launch,
    /// If it is set, it takes the place of `launch`.
    daemon: Option<(Daemon, Attach)>,
    name: Option<String>,
    limits: Limits,
    restart: bool,
    handshake_first: bool,
    identity: ClientIdentity,
    request_handler: Option<RequestHandler>,
    examine: Option<Examine>,
    log: Option<Arc<dyn Log>>,
}

impl Builder {
    fn new(launch: Launch) -> Self {
        Self {
            launch,
            daemon: None,
            name: None,
            limits: Limits::default(),
            restart: true,
            handshake_first: false,
            identity: ClientIdentity::sump("{}"),
            request_handler: None,
            examine: None,
            log: None,
        }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.launch.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable on top of those that this program has. If its name looks secret, its value
    /// is masked in the tail and in errors.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.launch.env.push((name.into(), value.into()));
        self
    }

    /// Sets the working directory.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.launch.cwd = Some(folder.into());
        self
    }

    /// Sets what errors call the server. By default that is taken from the command.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets the deadlines and sizes.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets whether a new process takes the place of one that failed, as it does by default. Turn
    /// it off for a server that is of no use once its state is lost.
    pub fn restart(self, restart: bool) -> Self {
        Self { restart, ..self }
    }

    /// Sets whether a server that speaks both eras is opened with `initialize`. Some tools can ask
    /// the client for input only in that era.
    pub fn handshake_first(self, handshake_first: bool) -> Self {
        Self { handshake_first, ..self }
    }

    /// Sets how this client introduces itself.
    pub fn client_info(mut self, name: &str, version: &str) -> Self {
        self.identity.info = json!({"name": name, "version": version}).to_string();
        self
    }

    /// Declares the client's `capabilities`, and answers the requests that they allow the server
    /// to make, in either era. While the server waits for an answer, `timeout` stands still.
    ///
    /// ```no_run
    /// # use serde_json::json;
    /// # use sump_client::{RpcError, Server};
    /// let builder = Server::command("files").on_request(json!({"roots": {}}), |request| async move {
    ///     match request.method.as_str() {
    ///         "roots/list" => Ok(json!({"roots": [{"uri": "file:///srv/notes"}]})),
    ///         other => Err(RpcError::method_not_found(other)),
    ///     }
    /// });
    /// ```
    pub fn on_request<F, Answer>(mut self, capabilities: Value, answer: F) -> Self
    where
        F: Fn(ServerRequest) -> Answer + Send + Sync + 'static,
        Answer: Future<Output = Result<Value, RpcError>> + Send + 'static,
    {
        self.identity.capabilities = capabilities.to_string();
        self.request_handler = Some(Arc::new(move |request| Box::pin(answer(request))));
        self
    }

    /// Lets timeout errors say what the process was doing.
    #[doc(hidden)]
    pub fn examine(self, examine: Examine) -> Self {
        Self { examine: Some(examine), ..self }
    }

    /// Passes the server's output, and if it wants them the messages, to `log`.
    #[doc(hidden)]
    pub fn log(self, log: Arc<dyn Log>) -> Self {
        Self { log: Some(log), ..self }
    }

    /// Starts the process, finds its era and opens it.
    pub async fn start(self) -> Result<Server, Error> {
        let (server, ready) = self.spawn()?;
        match ready.await {
            Ok(()) => Ok(server),
            Err(error) => {
                server.shutdown().await;
                Err(error)
            }
        }
    }

    /// Gives the handle before the server is ready, so that a start can be watched and stopped.
    #[doc(hidden)]
    pub fn spawn(self) -> Result<(Server, impl Future<Output = Result<(), Error>> + Send), Error> {
        self.limits.check()?;
        let settings = Settings {
            name: self.name.unwrap_or_else(|| self.launch.default_name()).into(),
            limits: self.limits,
            restart: self.restart,
            opener: Opener::Sump(self.identity),
        };
        let mut transport = match self.daemon {
            Some((daemon, attach)) => {
                Transport::Daemon(DaemonDriver::new(settings, daemon, attach, self.log))
            }
            None => Transport::Process(Driver::new(settings, self.launch, self.log, self.examine)),
        };
        if self.handshake_first {
            transport.send(Event::ExpectHandshake);
        }
        let (dispatcher, ready) = Dispatcher::start(transport, self.request_handler);
        let shut_down = dispatcher.shut_down();
        Ok((Server::new(dispatcher), async { ready.await.map_err(|_| shut_down)? }))
    }
}
