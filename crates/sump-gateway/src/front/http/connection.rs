//! Accepts connections, and cuts off those that are too many or too slow.

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use sump_client::Failure;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;

use super::peer::Peer;
use super::reply;
use super::routes::Routes;
use crate::daemon::{Daemon, Membership, Ticket};

/// The wait for a request's headers, and so also for the next request on an idle connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 * 1024;
/// How long a client may leave a response unread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// Closing with input unread resets the connection, which can destroy the response on its way.
const LINGER_TIME: Duration = Duration::from_secs(1);
const MAX_LINGERING: usize = 8;
/// How long clients get to finish reading once the daemon has stopped.
const LAST_READS_TIMEOUT: Duration = Duration::from_secs(5);
/// Without descriptors, accepting fails again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// The system lets a writer go on only once much of this is free. With its usual megabytes, a slow
/// reader would seem to stand still for seconds, and be taken for one that does not read.
const SEND_BUFFER_BYTES: u32 = 256 * 1024;
const BACKLOG_CONNECTIONS: u32 = 1024;

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted connections inherit it.
    socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
    socket.bind(address)?;
    socket.listen(BACKLOG_CONNECTIONS)
}

/// The open connections. Each holds a receiver, and is told through it to finish.
pub struct Connections(watch::Sender<()>);

impl Connections {
    /// Accepts until the daemon begins to stop, so that a load balancer then turns to another.
    pub(super) fn accept(listener: TcpListener, daemon: Daemon, routes: Routes) -> Self {
        let routes = Arc::new(routes);
        let open = watch::Sender::new(());
        let connections = Self(open.clone());
        tokio::spawn(async move {
            let lingering = Arc::new(Semaphore::new(MAX_LINGERING));
            loop {
                let accepted = tokio::select! {
                    accepted = listener.accept() => accepted,
                    () = daemon.stopping() => return,
                };
                let Ok((stream, peer)) = accepted else {
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                // A connection counts before it has shown a token, so some are kept for the socket.
                let most = daemon.max_connections() - daemon.max_connections() / 4;
                let ticket = if open.receiver_count() < most {
                    daemon.admit()
                } else {
                    Err(reply::busy(&format!("HTTP has its limit of {most} connections")))
                };
                match ticket {
                    Ok(ticket) => {
                        let served = serve(stream, peer, routes.clone(), open.subscribe(), ticket);
                        daemon.spawn(Membership::Http, served);
                    }
                    Err(busy) => refuse_as_busy(stream, &busy, &lingering),
                }
            }
        });
        connections
    }

    /// Lets clients read the responses that have begun, for a bounded time.
    pub async fn finish(self) {
        self.0.send_replace(());
        let _ = timeout(LAST_READS_TIMEOUT, self.0.closed()).await;
    }
}

async fn serve(
    stream: TcpStream,
    peer: SocketAddr,
    routes: Arc<Routes>,
    mut finish: watch::Receiver<()>,
    _ticket: Ticket,
) {
    let _ = stream.set_nodelay(true);
    let mut stream = with_write_timeout(stream, WRITE_TIMEOUT);
    let peer = Peer::new(peer);
    let service = service_fn(|request| routes.respond(&peer, request).map(Ok::<_, Infallible>));
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(&mut stream), service);
    // Whatever goes wrong is the client's to report.
    tokio::select! {
        _ = &mut connection => {}
        () = peer.close_requested() => return,
        _ = finish.changed() => {
            Pin::new(&mut connection).graceful_shutdown();
            let _ = connection.await;
            return;
        }
    }
    drop(connection);
    linger(stream).await;
}

fn refuse_as_busy(stream: TcpStream, busy: &Failure, lingering: &Arc<Semaphore>) {
    let body = busy.reply(None).to_string();
    let response = format!(
        "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    // A new socket has room for this, though the runtime does not know that yet.
    let Ok(mut stream) = stream.into_std() else { return };
    let _ = stream.write_all(response.as_bytes());
    if let Ok(place) = lingering.clone().try_acquire_owned()
        && let Ok(stream) = TcpStream::from_std(stream)
    {
        tokio::spawn(async move {
            linger(stream).await;
            drop(place);
        });
    }
}

/// Ends the output, and reads what the client still sends for a short while.
async fn linger(mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let _ = stream.shutdown().await;
    let mut unwanted = vec![0; 16 * 1024];
    let drain = async { while stream.read(&mut unwanted).await.is_ok_and(|size| size > 0) {} };
    let _ = timeout(LINGER_TIME, drain).await;
}

/// Makes writes fail once they have made no progress for `limit`.
fn with_write_timeout<S: AsyncWrite>(stream: S, limit: Duration) -> Pin<Box<TimeoutWriter<S>>> {
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(limit));
    Box::pin(stream)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_reader_may_be_slow_but_may_not_stop() {
        let limit = Duration::from_millis(10);
        let (stream, mut client) = tokio::io::duplex(1);
        let mut stream = with_write_timeout(stream, limit);
        stream.write_u8(0).await.unwrap();
        // Each byte that is read renews the time, although the rounds together take far longer.
        for byte in 1..4 {
            assert!(stream.write_u8(byte).now_or_never().is_none());
            client.read_u8().await.unwrap();
            stream.write_u8(byte).await.unwrap();
            sleep(limit * 2).await;
        }
        assert_eq!(stream.write_u8(4).await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
