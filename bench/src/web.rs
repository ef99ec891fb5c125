//! Just enough HTTP/1.1 to call a gateway on loopback, with every byte of a response in view.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::line::{INITIALIZED, VERSION, initialize_params, request};
use crate::wait::STEP_TIMEOUT;

pub const MCP_HEADERS: [&str; 2] =
    ["content-type: application/json", "accept: application/json, text/event-stream"];

/// Where requests go, and what each carries.
#[derive(Clone)]
pub struct Site {
    pub address: SocketAddr,
    pub headers: Vec<String>,
}

impl Site {
    pub fn with(mut self, headers: &[&str]) -> Self {
        self.headers.extend(headers.iter().map(|&header| header.to_owned()));
        self
    }

    pub fn dial(&self) -> Result<Connection> {
        let stream = TcpStream::connect(self.address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(STEP_TIMEOUT))?;
        Ok(Connection { site: self.clone(), stream: BufReader::new(stream) })
    }

    /// The same site after a handshake, within a session if it gives one.
    pub fn open(self, path: &str) -> Result<Self> {
        let (target, opening) =
            (format!("POST {path}"), request(0, "initialize", initialize_params()));
        let response = self.dial()?.fetch(&target, &opening.to_string())?;
        ensure!(response.body.contains("protocolVersion"), "initialize got {}", response.body);
        let session = response.header("mcp-session-id").map(|id| format!("mcp-session-id: {id}"));
        let mut site = self.with(&[&format!("mcp-protocol-version: {VERSION}")]);
        site.headers.extend(session);
        site.dial()?.fetch(&target, INITIALIZED)?;
        Ok(site)
    }

    /// The same site for calls of `echo` in the stateless era. They need [`stateless_meta`] too.
    pub fn stateless(self) -> Self {
        self.with(&["mcp-protocol-version: 2026-07-28", "mcp-method: tools/call", "mcp-name: echo"])
    }
}

pub fn stateless_meta() -> Value {
    serde_json::json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": initialize_params()["clientInfo"],
        "io.modelcontextprotocol/clientCapabilities": {},
    })
}

pub struct Connection {
    site: Site,
    stream: BufReader<TcpStream>,
}

#[derive(Default)]
pub struct Response {
    head: Vec<String>,
    pub body: String,
}

impl Response {
    fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.iter().filter_map(|line| line.split_once(':'));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    /// The JSON body, or each event of a stream.
    pub fn messages(&self) -> Result<Vec<Value>> {
        let texts = match self.header("content-type") {
            Some("text/event-stream") => {
                self.body.lines().filter_map(|line| line.strip_prefix("data: ")).collect()
            }
            _ => vec![self.body.as_str()],
        };
        texts.into_iter().map(|text| Ok(serde_json::from_str(text)?)).collect()
    }
}

impl Connection {
    /// `target` is as in `POST /mcp`.
    pub fn send(&mut self, target: &str, body: &str) -> Result<()> {
        let Site { address, headers } = &self.site;
        let headers = MCP_HEADERS.into_iter().chain(headers.iter().map(String::as_str));
        let headers: String = headers.flat_map(|header| [header, "\r\n"]).collect();
        let size = body.len();
        let request = format!(
            "{target} HTTP/1.1\r\nhost: {address}\r\n{headers}content-length: {size}\r\n\r\n{body}"
        );
        Ok(self.stream.get_mut().write_all(request.as_bytes())?)
    }

    pub fn fetch(&mut self, target: &str, body: &str) -> Result<Response> {
        self.send(target, body)?;
        let mut response = Response::default();
        while let Some(line) = Some(self.line()?).filter(|line| !line.is_empty()) {
            response.head.push(line);
        }
        let mut body = Vec::new();
        if response.header("transfer-encoding").is_none() {
            self.read(&mut body, response.header("content-length").unwrap_or("0").parse()?)?;
        } else {
            while let size @ 1.. = usize::from_str_radix(&self.line()?, 16)? {
                self.read(&mut body, size)?;
                self.line()?;
            }
            self.line()?;
        }
        response.body = String::from_utf8(body)?;
        Ok(response)
    }

    fn line(&mut self) -> Result<String> {
        let mut line = Vec::new();
        self.stream.read_until(b'\n', &mut line)?;
        let line = line.strip_suffix(b"\r\n").context("the response is cut short")?;
        Ok(String::from_utf8_lossy(line).into_owned())
    }

    fn read(&mut self, body: &mut Vec<u8>, size: usize) -> Result<()> {
        let start = body.len();
        body.resize(start + size, 0);
        Ok(self.stream.read_exact(&mut body[start..])?)
    }
}
