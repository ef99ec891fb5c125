//! Which processes a report is about.

use std::collections::BTreeSet;

use super::verdict::{self, Verdict};
use crate::graph::{Edge, Graph, Proof, reachable};
use crate::report::Severity;

/// A problem in any other process of the snapshot is reported only if it holds a target up.
pub struct Focus {
    /// The targets and their descendants.
    pub core: BTreeSet<u32>,
    /// Those, and all that they wait for.
    pub awaited: BTreeSet<u32>,
}

impl Focus {
    pub fn of(graph: &Graph) -> Self {
        let snapshot = graph.snapshot;
        let core = if snapshot.targets.is_empty() {
            snapshot.processes.iter().map(|process| process.pid).collect()
        } else {
            reachable(snapshot.targets.clone(), |pid| graph.children(pid).to_vec())
        };
        let above: BTreeSet<u32> =
            snapshot.targets.iter().flat_map(|&pid| graph.ancestors(pid)).collect();
        // An ancestor's reader threads wait for all of its children, whatever the target needs.
        let matters = |edge: &&Edge| {
            let alone = graph.process(edge.from).is_some_and(|process| process.threads.len() == 1);
            edge.written().is_some()
                || !above.contains(&edge.from)
                || (alone && edge.proof == Proof::Sure)
        };
        let awaited = reachable(core.clone(), |pid| {
            graph.edges(pid).iter().filter(matters).filter_map(|edge| edge.to)
        });
        Self { core, awaited }
    }

    pub fn verdicts<'a>(&self, graph: &Graph<'a>) -> Vec<Verdict<'a>> {
        let judge = |index| {
            let pipe = graph.pipe(index);
            let is_own =
                pipe.readers.iter().chain(&pipe.writers).any(|end| self.core.contains(&end.pid));
            let is_awaited = pipe.writers.iter().any(|end| self.awaited.contains(&end.pid));
            let verdict = (is_own || is_awaited).then(|| verdict::judge(graph, index))??;
            (is_own || verdict.state.severity() == Severity::Frozen).then_some(verdict)
        };
        (0..graph.snapshot.pipes.len()).filter_map(judge).collect()
    }
}
