//! What may safely be done to a stuck pipe from outside.

use crate::graph::Graph;
use crate::snapshot::{End, Pipe};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Read it into a file.
    Drain,
    /// Give it more room, which loses nothing.
    Enlarge { because: &'static str },
}

#[derive(Clone, Debug)]
pub struct Remedy {
    pub action: Action,
    /// Such as "stderr of hue_server.py".
    pub role: String,
    pub writer: End,
    pub pipe: Pipe,
}

impl Remedy {
    pub(crate) fn of(graph: &Graph, index: usize) -> Option<Self> {
        let (pipe, writer) = (graph.pipe(index), graph.writer(index)?);
        let only_stderr = pipe.writers.iter().all(|end| end.fd == 2);
        // After `2>&1` the protocol may be in the log's pipe, unless it has one of its own.
        let readers = graph.readers(index);
        let mut outputs = pipe.writers.iter().flat_map(|end| graph.outputs(end.pid));
        let has_other_way = outputs.any(|&(other, _)| {
            let same_client = |end: &End| readers.iter().any(|reader| reader.pid == end.pid);
            // Neither a launcher's own stderr nor the way back on a socket that is stdin.
            let may_be_stdout =
                graph.pipe(other).writers.iter().all(|end| end.fd != 0 && end.fd != 2);
            may_be_stdout && graph.readers(other).iter().any(same_client)
        });
        let enlarge = |because| Action::Enlarge { because };
        let action = match pipe.holds_protocol {
            _ if writer.fd != 2 => enlarge("it is no log, and its reader needs every byte"),
            _ if !only_stderr && !has_other_way => {
                enlarge("stdout shares it, so it may carry the protocol")
            }
            Some(true) => enlarge("it holds JSON-RPC, so it may carry the protocol"),
            None => enlarge("its contents cannot be seen, so it may carry the protocol"),
            Some(false) => Action::Drain,
        };
        Some(Self { action, role: graph.role(index), writer, pipe: pipe.clone() })
    }
}
