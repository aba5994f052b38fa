//! Serving HTTP/1.1 with a bound on connections, and on how long a client may take.

use std::{
    io,
    net::IpAddr,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    Router,
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, future::BoxFuture};
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tower_service::Service;

const MAX_CONNECTIONS: usize = 16_384;
/// A request's line and headers.
const MAX_HEAD_BYTES: usize = 64 * 1024;
const TICK: Duration = Duration::from_secs(1);
/// To send a request's head.
const SLOW_TICKS: u32 = 10;
/// Longer than gateways keep an idle connection, so that they are the ones to close it.
const IDLE_TICKS: u32 = 180;
const DRAIN: Duration = Duration::from_secs(15);

/// What a connection is doing. A timer for each request would cost more than looking at this.
const IDLE: u8 = 0;
const READING: u8 = 1;
const HANDLING: u8 = 2;
/// Set with each change, and cleared at each look.
const FRESH: u8 = 4;

/// The other end of a request's connection.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

/// Boxed, so that it is compiled with the speed settings of its own crate, and not its caller's.
pub type Serving = BoxFuture<'static, io::Result<()>>;

/// Serves a router. Each request gets its `Peer` as an extension.
pub fn serve(listener: std::net::TcpListener, router: Router, stop: CancellationToken) -> Serving {
    Box::pin(serve_with(listener, stop, move |mut request: Request<Incoming>, peer| {
        request.extensions_mut().insert(peer);
        router.clone().call(request).map(IntoResponse::into_response)
    }))
}

/// Serves until `stop` is cancelled, and then lets the requests in flight finish.
pub async fn serve_with<F: Future<Output = Response> + Send + 'static>(
    listener: std::net::TcpListener,
    stop: CancellationToken,
    handle: impl Fn(Request<Incoming>, Peer) -> F + Clone + Send + Sync + 'static,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = stop.cancelled() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, from)) => {
                    connections.spawn(connection(stream, Peer(from.ip()), handle.clone(), stop.clone()));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(TICK / 10).await;
                }
            },
        }
    }
    drop(listener);
    let _ = timeout(DRAIN, async { while connections.join_next().await.is_some() {} }).await;
    connections.shutdown().await;
    Ok(())
}

async fn connection<F: Future<Output = Response>>(
    stream: TcpStream,
    peer: Peer,
    handle: impl Fn(Request<Incoming>, Peer) -> F,
    stop: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    let phase = Arc::new(AtomicU8::new(READING));
    let service = service_fn(|request| {
        phase.store(HANDLING | FRESH, Relaxed);
        handle(request, peer).map(|response| {
            phase.store(IDLE | FRESH, Relaxed);
            Ok::<_, std::convert::Infallible>(response)
        })
    });
    let io = TokioIo::new(Watched { stream, phase: &phase });
    let mut serving = pin!(
        http1::Builder::new()
            .max_buf_size(MAX_HEAD_BYTES)
            .writev(false)
            .serve_connection(io, service)
    );
    // In a task of its own, so that a request does not pay for polling it.
    let watched = phase.clone();
    let mut watchdog = JoinSet::new();
    watchdog.spawn(async move {
        tokio::select! {
            () = stop.cancelled() => true,
            () = overdue(&watched) => false,
        }
    });
    tokio::select! {
        biased;
        _ = &mut serving => {}
        Some(Ok(gently)) = watchdog.join_next() => if gently {
            serving.as_mut().graceful_shutdown();
            let _ = serving.await;
        }
    }
}

async fn overdue(phase: &AtomicU8) {
    let mut ticks = 0;
    loop {
        sleep(TICK).await;
        let seen = phase.fetch_and(!FRESH, Relaxed);
        ticks = if seen & FRESH == 0 { ticks + 1 } else { 0 };
        if seen == READING && ticks >= SLOW_TICKS || seen == IDLE && ticks >= IDLE_TICKS {
            return;
        }
    }
}

/// Notes when a request begins to arrive.
struct Watched<'a> {
    stream: TcpStream,
    phase: &'a AtomicU8,
}

impl AsyncRead for Watched<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if read.is_ready() && self.phase.load(Relaxed) & !FRESH == IDLE {
            self.phase.store(READING | FRESH, Relaxed);
        }
        read
    }
}

impl AsyncWrite for Watched<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        // A long answer is not an idle connection.
        self.phase.fetch_or(FRESH, Relaxed);
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
