//! Envoy's `ext_authz` service over gRPC. A check is translated into the headers of `GET
//! /v1/forward-auth`, and that route's answer is translated back, so the two cannot differ.

mod access_log;
mod request;
mod response;

use std::{io, sync::Arc, time::Duration};

use envoy_types::pb::envoy::service::accesslog::v3::access_log_service_server::AccessLogServiceServer;
use envoy_types::pb::envoy::service::auth::v3::{
    CheckRequest, CheckResponse,
    authorization_server::{Authorization, AuthorizationServer},
};
use kontingent_http::server::Serving;
use tokio::{net::TcpListener, time::sleep};
use tokio_util::sync::CancellationToken;
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use crate::{Enforcer, http};

/// Above the 96 KiB of headers that Envoy takes at the most by default.
const MAX_MESSAGE_BYTES: usize = 256 * 1024;
const MAX_STREAMS_PER_CONNECTION: u32 = 4096;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);

struct Service(Arc<Enforcer>);

#[tonic::async_trait]
impl Authorization for Service {
    async fn check(
        &self,
        request: Request<CheckRequest>,
    ) -> Result<Response<CheckResponse>, Status> {
        let (headers, forged) = request::to_headers(request);
        Ok(Response::new(response::from_http(http::forward(&self.0, headers).await, forged).await))
    }
}

/// Serves until `stop` is cancelled, and then lets the checks in flight finish.
pub fn serve(
    listener: std::net::TcpListener,
    enforcer: Arc<Enforcer>,
    stop: CancellationToken,
) -> Serving {
    Box::pin(run(listener, enforcer, stop))
}

async fn run(
    listener: std::net::TcpListener,
    enforcer: Arc<Enforcer>,
    stop: CancellationToken,
) -> io::Result<()> {
    let incoming = TcpIncoming::from(TcpListener::from_std(listener)?).with_nodelay(Some(true));
    let access_log =
        AccessLogServiceServer::new(access_log::AccessLog(enforcer.clone(), stop.clone()));
    let service =
        AuthorizationServer::new(Service(enforcer)).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let server = Server::builder()
        .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
        .http2_keepalive_interval(Some(Duration::from_secs(60)))
        .add_service(service)
        .add_service(access_log);
    tokio::select! {
        served = server.serve_with_incoming_shutdown(incoming, stop.cancelled()) => served.map_err(io::Error::other),
        () = async { stop.cancelled().await; sleep(DRAIN_TIMEOUT).await } => Ok(()),
    }
}
