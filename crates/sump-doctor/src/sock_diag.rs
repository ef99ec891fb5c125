//! The kernel's sock_diag messages, as values. Pure.

use crate::snapshot::Listener;

pub const UNIX: u8 = 1;
pub const INET: u8 = 2;
pub const INET6: u8 = 10;
const STREAM: u8 = 1;
const TCP: u8 = 6;
const LISTEN: u8 = 10;
const BY_FAMILY: u16 = 20;
const HEADER_BYTES: usize = 16;

/// A Unix stream socket, or a TCP listener.
#[derive(Clone, Debug, Default)]
pub struct Socket {
    pub inode: u64,
    /// 0 before the connection is accepted, and after the peer has closed it.
    pub peer: u64,
    pub listener: Option<Listener>,
    /// The inode of the file that it is bound to.
    pub file: Option<u32>,
    pub unread_bytes: u64,
    pub send_used: u64,
    pub send_capacity: u64,
    pub hung_up: bool,
}

/// Asks for every Unix socket, or every TCP listener, of a family.
pub fn request(family: u8) -> Vec<u8> {
    const REQUEST_A_DUMP: u16 = 0x301;
    const NAME_FILE_PEER_QUEUES_MEMORY: u32 = 0x37;
    let mut body = vec![0; if family == UNIX { 24 } else { 56 }];
    body[0] = family;
    if family == UNIX {
        body[4..8].copy_from_slice(&u32::MAX.to_ne_bytes());
        body[12..16].copy_from_slice(&NAME_FILE_PEER_QUEUES_MEMORY.to_ne_bytes());
    } else {
        body[1] = TCP;
        body[4..8].copy_from_slice(&(1u32 << LISTEN).to_ne_bytes());
    }
    let length = (HEADER_BYTES + body.len()) as u32;
    [
        &length.to_ne_bytes()[..],
        &BY_FAMILY.to_ne_bytes(),
        &REQUEST_A_DUMP.to_ne_bytes(),
        &[0; 8],
        &body,
    ]
    .concat()
}

/// The sockets in one datagram, and whether it was the last. `None` if the kernel refused.
pub fn replies(mut bytes: &[u8]) -> Option<(Vec<Socket>, bool)> {
    const DONE: u16 = 3;
    let mut sockets = Vec::new();
    while !bytes.is_empty() {
        let length = word(bytes, 0)? as usize;
        let body = bytes.get(HEADER_BYTES..length)?;
        match half(bytes, 4)? {
            BY_FAMILY if body.first() == Some(&UNIX) => sockets.extend(unix(body)),
            BY_FAMILY => sockets.extend(tcp(body)),
            // A family that the kernel was built without ends with an error number.
            DONE => return (word(body, 0)? == 0).then_some((sockets, true)),
            _ => return None,
        }
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Some((sockets, false))
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn half(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn unix(body: &[u8]) -> Option<Socket> {
    let &[_, STREAM, state, ..] = body else { return None };
    let mut socket = Socket { inode: word(body, 4)?.into(), ..Socket::default() };
    let (mut address, mut queues) = (String::new(), (0, 0));
    let mut attributes = body.get(16..)?;
    while let Some(length) = half(attributes, 0).map(usize::from) {
        let value = attributes.get(4..length)?;
        match half(attributes, 2)? {
            0 => address = String::from_utf8_lossy(value).trim_end_matches('\0').replace('\0', "@"),
            1 => socket.file = word(value, 0),
            2 => socket.peer = word(value, 0)?.into(),
            4 => queues = (word(value, 0)?, word(value, 4)?),
            5 => {
                (socket.send_used, socket.send_capacity) =
                    (word(value, 8)?.into(), word(value, 12)?.into())
            }
            6 => socket.hung_up = value.first()? & 1 != 0,
            _ => {}
        }
        attributes = attributes.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    match state {
        LISTEN => {
            socket.listener = Some(Listener { address, waiting: queues.0, backlog: queues.1 })
        }
        _ => socket.unread_bytes = queues.0.into(),
    }
    Some(socket)
}

fn tcp(body: &[u8]) -> Option<Socket> {
    let address = format!(":{}", u16::from_be(half(body, 4)?));
    let listener = Some(Listener { address, waiting: word(body, 56)?, backlog: word(body, 60)? });
    Some(Socket { inode: word(body, 68)?.into(), listener, ..Socket::default() })
}
