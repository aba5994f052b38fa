//! Serving HTTP/1.1 with a bound on connections, and on how long a client may take. `axum::serve`
//! has neither.

use std::{
    convert::Infallible,
    future::pending,
    io,
    net::IpAddr,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use axum::{
    Router,
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, future::BoxFuture};
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

const MAX_CONNECTIONS: usize = 16_384;
/// A request's line and headers.
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// For a new connection to send its first request's head.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// For each later head, and for a client to take more of an answer. It is longer than gateways keep
/// an idle connection, so that they are the ones to close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(180);
/// For the requests in flight at shutdown.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);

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
                    sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
    drop(listener);
    let _ =
        timeout(DRAIN_TIMEOUT, async { while connections.join_next().await.is_some() {} }).await;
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
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(IDLE_TIMEOUT));
    let has_asked = AtomicBool::new(false);
    let service = service_fn(|request| {
        has_asked.store(true, Relaxed);
        handle(request, peer).map(Ok::<_, Infallible>)
    });
    let mut serving = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .writev(false)
            .serve_connection(TokioIo::new(Box::pin(stream)), service)
    );
    let never_asked = async {
        sleep(FIRST_REQUEST_TIMEOUT).await;
        if has_asked.load(Relaxed) {
            pending::<()>().await;
        }
    };
    tokio::select! {
        biased;
        _ = &mut serving => {}
        () = never_asked => {}
        () = stop.cancelled() => {
            serving.as_mut().graceful_shutdown();
            let _ = serving.await;
        }
    }
}
