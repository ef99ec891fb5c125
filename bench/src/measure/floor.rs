//! The least that any daemon can cost: a relay that passes lines on unread, and guards nothing.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{ChildStdin, ChildStdout, Stdio};

use anyhow::{Context, Result, anyhow};
use rustix::buffer::spare_capacity;
use rustix::event::epoll;

use super::bench::{Bench, ECHO};
use super::load::{Client, ONE_AT_A_TIME, rate_for};
use crate::line::LineClient;
use crate::sandbox::Running;

/// The calls a second of `count` clients with one call each.
pub fn rate(bench: &Bench, count: usize) -> Result<f64> {
    let sandbox = bench.sandbox()?;
    let mut server =
        Running::start(sandbox.command(ECHO).stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let (to, from) = server.0.stdin.take().zip(server.0.stdout.take()).context("no pipes")?;
    let (mut clients, mut sockets) = (Vec::new(), Vec::new());
    for number in 0..count {
        let (near, far) = UnixStream::pair()?;
        clients.push(Client::new(LineClient::new(near.try_clone()?, near), number));
        sockets.push(far);
    }
    let relay = std::thread::spawn(move || relay(&sockets, to, from));
    // The first call waits for the server's start.
    clients[0].time("", "")?;
    let rate = rate_for(bench.span(), &mut clients, ONE_AT_A_TIME)?;
    drop(clients);
    relay.join().map_err(|_| anyhow!("the relay panicked"))?.map(|()| rate)
}

/// The server answers in order, and each read of a socket is one call. It ends when a client does.
fn relay(sockets: &[UnixStream], mut to: ChildStdin, mut from: ChildStdout) -> Result<()> {
    let watched = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    let key = |place: usize| epoll::EventData::new_u64(place as u64);
    epoll::add(&watched, &from, key(sockets.len()), epoll::EventFlags::IN)?;
    for (place, socket) in sockets.iter().enumerate() {
        epoll::add(&watched, socket, key(place), epoll::EventFlags::IN)?;
    }
    let (mut events, mut buffer) = (Vec::with_capacity(sockets.len() + 1), vec![0; 64 << 10]);
    let (mut calls, mut callers) = (Vec::new(), VecDeque::new());
    loop {
        epoll::wait(&watched, spare_capacity(&mut events), None)?;
        for event in events.drain(..) {
            let Some(mut socket) = sockets.get(event.data.u64() as usize) else {
                let read = from.read(&mut buffer)?;
                for reply in buffer[..read].split_inclusive(|byte| *byte == b'\n') {
                    let mut caller: &UnixStream =
                        callers.front().copied().context("a stray reply")?;
                    caller.write_all(reply)?;
                    callers.pop_front_if(|_| reply.ends_with(b"\n"));
                }
                continue;
            };
            match socket.read(&mut buffer)? {
                0 => return Ok(()),
                read => calls.extend_from_slice(&buffer[..read]),
            }
            callers.push_back(socket);
        }
        to.write_all(&calls)?;
        calls.clear();
    }
}
