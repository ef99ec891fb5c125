//! The wait-for graph: which process waits for which, and through what.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use crate::snapshot::{End, Pipe, Process, Snapshot, Thread, Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Via {
    /// The pipe with this index is full, and the other process could read it.
    Write(usize),
    /// The pipe with this index is empty, and the other process could write to it.
    Read(usize),
    Child,
}

/// How well it is known that one process waits for the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proof {
    /// A thread sleeps on it, by its system call or because nothing else fits.
    Sure,
    /// A thread sleeps on it or on one of a few like it.
    OneOf,
    /// An event loop would wake for it, and may have other work.
    Polled,
}

#[derive(Clone, Copy, Debug)]
pub struct Edge<'a> {
    pub from: u32,
    pub to: Option<u32>,
    pub via: Via,
    pub proof: Proof,
    pub thread: Option<&'a Thread>,
    pub fd: Option<u32>,
}

impl Edge<'_> {
    pub fn written(&self) -> Option<usize> {
        if let Via::Write(index) = self.via { Some(index) } else { None }
    }
}

/// A pipe's index, and one process's end of it.
pub type Held = (usize, End);

pub struct Graph<'a> {
    pub snapshot: &'a Snapshot,
    processes: HashMap<u32, &'a Process>,
    children: HashMap<u32, Vec<u32>>,
    inputs: HashMap<u32, Vec<Held>>,
    outputs: HashMap<u32, Vec<Held>>,
    edges: HashMap<u32, Vec<Edge<'a>>>,
    readers: Vec<Vec<End>>,
    writers: Vec<Vec<End>>,
    /// Each pipe's [`Self::writer`] and [`Self::reader`].
    main_ends: Vec<(Option<End>, Option<End>)>,
}

fn listed<T>(map: &HashMap<u32, Vec<T>>, pid: u32) -> &[T] {
    map.get(&pid).map_or(&[], Vec::as_slice)
}

impl<'a> Graph<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let mut graph = Self {
            snapshot,
            processes: snapshot.processes.iter().map(|process| (process.pid, process)).collect(),
            children: HashMap::new(),
            inputs: HashMap::new(),
            outputs: HashMap::new(),
            edges: HashMap::new(),
            readers: snapshot
                .pipes
                .iter()
                .map(|pipe| one_sided(&pipe.readers, &pipe.writers))
                .collect(),
            writers: snapshot
                .pipes
                .iter()
                .map(|pipe| one_sided(&pipe.writers, &pipe.readers))
                .collect(),
            main_ends: Vec::new(),
        };
        for process in &snapshot.processes {
            graph.children.entry(process.parent).or_default().push(process.pid);
        }
        for (index, pipe) in snapshot.pipes.iter().enumerate() {
            for (ends, held) in
                [(&pipe.readers, &mut graph.inputs), (&pipe.writers, &mut graph.outputs)]
            {
                ends.iter().for_each(|end| held.entry(end.pid).or_default().push((index, *end)));
            }
        }
        let awake = snapshot.processes.iter().filter(|process| !process.is_stopped());
        graph.edges = awake.map(|process| (process.pid, graph.waits_of(process))).collect();
        graph.main_ends =
            (0..snapshot.pipes.len()).map(|index| graph.main_ends_of(index)).collect();
        graph
    }

    pub fn process(&self, pid: u32) -> Option<&'a Process> {
        self.processes.get(&pid).copied()
    }

    pub fn pipe(&self, index: usize) -> &'a Pipe {
        &self.snapshot.pipes[index]
    }

    pub fn children(&self, pid: u32) -> &[u32] {
        listed(&self.children, pid)
    }

    pub fn inputs(&self, pid: u32) -> &[Held] {
        listed(&self.inputs, pid)
    }

    pub fn outputs(&self, pid: u32) -> &[Held] {
        listed(&self.outputs, pid)
    }

    /// What a process waits for, the most telling first.
    pub fn edges(&self, pid: u32) -> &[Edge<'a>] {
        listed(&self.edges, pid)
    }

    pub fn all_edges(&self) -> impl Iterator<Item = &Edge<'a>> {
        self.snapshot.processes.iter().flat_map(|process| self.edges(process.pid))
    }

    /// The parent, its parent, and so on, as far as the snapshot has them.
    pub fn ancestors(&self, pid: u32) -> impl Iterator<Item = u32> {
        let parent = |pid: &u32| self.process(*pid).map(|process| process.parent);
        // A loaded snapshot could hold a loop.
        std::iter::successors(parent(&pid), parent).take(256)
    }

    pub fn descends_from(&self, pid: u32, ancestor: u32) -> bool {
        self.ancestors(pid).any(|other| other == ancestor)
    }

    /// The ends that are meant to be read. Whoever also writes, such as a parent that kept both
    /// ends, counts only if there is nobody else.
    pub fn readers(&self, index: usize) -> &[End] {
        &self.readers[index]
    }

    pub fn writers(&self, index: usize) -> &[End] {
        &self.writers[index]
    }

    /// Of all that inherited a pipe, the one that a person would call its writer.
    pub fn writer(&self, index: usize) -> Option<End> {
        self.main_ends[index].0
    }

    /// The one whose job it is to read. A sibling may hold the same end by accident.
    pub fn reader(&self, index: usize) -> Option<End> {
        self.main_ends[index].1
    }

    fn main_ends_of(&self, index: usize) -> (Option<End>, Option<End>) {
        let (writers, readers) = (self.writers(index), self.readers(index));
        let is_blocked = |end: &End| {
            self.edges(end.pid).iter().any(|it| it.via == Via::Write(index) && it.thread.is_some())
        };
        let launchers = self.launchers_among(writers);
        let rank = |end: &End| {
            (!is_blocked(end), launchers.contains(&end.pid), end.pid, end.fd != 2, end.fd)
        };
        let writer = writers.iter().copied().min_by_key(rank);

        let above: Vec<u32> = writer.into_iter().flat_map(|end| self.ancestors(end.pid)).collect();
        let launchers = self.launchers_among(readers);
        let rank =
            |end: &End| (!above.contains(&end.pid), launchers.contains(&end.pid), end.pid, end.fd);
        (writer, readers.iter().copied().min_by_key(rank))
    }

    /// Those that merely handed their end down to a child, and wait.
    fn launchers_among(&self, ends: &[End]) -> HashSet<u32> {
        let mut parents: HashSet<u32> =
            ends.iter().filter_map(|end| Some(self.process(end.pid)?.parent)).collect();
        let held: HashSet<u32> = ends.iter().map(|end| end.pid).collect();
        parents.retain(|&pid| {
            held.contains(&pid)
                && self.process(pid).is_some_and(|it| it.launcher || it.waits_in(Wait::Child))
        });
        parents
    }

    fn waits_of(&self, process: &'a Process) -> Vec<Edge<'a>> {
        let from = process.pid;
        let full: Vec<Held> =
            self.outputs(from).iter().copied().filter(|held| self.pipe(held.0).full).collect();
        let is_quiet = |held: &Held| self.pipe(held.0).fill == 0 && !self.pipe(held.0).hung_up;
        let quiet: Vec<Held> = self.inputs(from).iter().copied().filter(is_quiet).collect();

        let mut edges = Vec::new();
        let mut known = BTreeSet::new();
        let mut add = |via, proof, thread, end: End| {
            let others = match via {
                _ if !known.insert((via, proof)) => return,
                Via::Write(index) => self.readers(index),
                Via::Read(index) if !self.pipe(index).was_read => self.writers(index),
                Via::Read(_) | Via::Child => return,
            };
            let mut others: Vec<Option<u32>> = others.iter().map(|end| Some(end.pid)).collect();
            others.dedup();
            if others.is_empty() {
                others.push(None);
            }
            edges.extend(others.into_iter().map(|to| Edge {
                from,
                to,
                via,
                proof,
                thread,
                fd: Some(end.fd),
            }));
        };

        // A thousand threads in the same wait say no more than one.
        let mut seen = HashSet::new();
        let distinct: Vec<&Thread> =
            process.threads.iter().filter(|it| seen.insert((it.wait, it.on))).collect();
        for &thread in &distinct {
            let (held, via): (_, fn(usize) -> Via) = match thread.wait {
                Wait::PipeWrite | Wait::SocketWrite | Wait::Unknown => (&full, Via::Write),
                Wait::PipeRead | Wait::SocketRead => (&quiet, Via::Read),
                _ => continue,
            };
            let mut fitting: Vec<&Held> =
                held.iter().filter(|held| self.could_sleep_on(thread, held)).collect();
            fitting.sort_by_key(|(index, end)| (*index, end.fd != 2));
            fitting.dedup_by_key(|held| held.0);
            let sure = fitting.len() == 1 && thread.wait != Wait::Unknown;
            for &(index, end) in fitting {
                add(via(index), if sure { Proof::Sure } else { Proof::OneOf }, Some(thread), end);
            }
        }

        let polls = process.waits_in(Wait::Poll);
        // What `poll` watches cannot be seen. With one thread and no listener there is little else.
        let polls_pipes = polls && process.threads.len() == 1 && process.listeners.is_empty();
        for &(index, end) in full.iter().filter(|(_, end)| end.watched || polls) {
            add(Via::Write(index), Proof::Polled, None, end);
        }
        let in_loop = process.waits_in(Wait::Epoll);
        for &(index, end) in quiet.iter().filter(|(_, end)| (end.watched && in_loop) || polls_pipes)
        {
            add(Via::Read(index), Proof::Polled, None, end);
        }

        for thread in distinct.into_iter().filter(|thread| thread.wait == Wait::Child) {
            let mut children = self.children(from).to_vec();
            children.retain(|&child| thread.on.is_none_or(|awaited| awaited == u64::from(child)));
            // One that woke has had other children, which the snapshot may lack.
            let proof = if children.len() == 1 && !thread.ran { Proof::Sure } else { Proof::OneOf };
            let edge = |child| Edge {
                from,
                to: Some(child),
                via: Via::Child,
                proof,
                thread: Some(thread),
                fd: None,
            };
            edges.extend(children.into_iter().map(edge));
        }
        edges.sort_by_key(|edge| (edge.via == Via::Child, edge.proof, edge.via));
        edges
    }

    fn could_sleep_on(&self, thread: &Thread, &(index, end): &Held) -> bool {
        let on_socket = matches!(thread.wait, Wait::SocketRead | Wait::SocketWrite);
        match thread.on {
            Some(fd) => fd == u64::from(end.fd),
            None => {
                end.blocking
                    && (thread.wait == Wait::Unknown || on_socket == self.pipe(index).socket)
            }
        }
    }

    /// The shortest cycle that starts with one of `first` and goes on by allowed edges.
    pub fn cycle(
        &self,
        first: &[Edge<'a>],
        allowed: impl Fn(&Edge) -> bool,
    ) -> Option<Vec<Edge<'a>>> {
        let start = first.first()?.from;
        let mut reached_by: HashMap<u32, Edge> = HashMap::new();
        let mut waiting: VecDeque<Edge> =
            first.iter().copied().filter(|edge| edge.from == start).collect();
        while let Some(edge) = waiting.pop_front() {
            let Some(to) = edge.to.filter(|to| !reached_by.contains_key(to)) else { continue };
            if to == start {
                let back = |edge: &Edge| reached_by.get(&edge.from).copied();
                let mut cycle: Vec<Edge> = std::iter::successors(Some(edge), back).collect();
                cycle.reverse();
                return Some(cycle);
            }
            reached_by.insert(to, edge);
            waiting.extend(self.edges(to).iter().filter(|edge| allowed(edge)));
        }
        None
    }
}

/// Everything that `starts` lead to, themselves included.
pub fn reachable<I: IntoIterator<Item = u32>>(
    starts: impl IntoIterator<Item = u32>,
    next: impl Fn(u32) -> I,
) -> BTreeSet<u32> {
    let (mut reached, mut waiting) = (BTreeSet::new(), Vec::from_iter(starts));
    while let Some(pid) = waiting.pop() {
        if reached.insert(pid) {
            waiting.extend(next(pid));
        }
    }
    reached
}

fn one_sided(ends: &[End], opposite: &[End]) -> Vec<End> {
    let opposite: HashSet<u32> = opposite.iter().map(|end| end.pid).collect();
    let only: Vec<End> = ends.iter().copied().filter(|end| !opposite.contains(&end.pid)).collect();
    if only.is_empty() { ends.to_vec() } else { only }
}
