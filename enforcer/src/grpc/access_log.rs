//! Envoy's access log service, by which it reports outcomes once their responses are over.

use std::sync::Arc;

use envoy_types::pb::{
    envoy::{
        data::accesslog::v3::HttpAccessLogEntry,
        service::accesslog::v3::{
            StreamAccessLogsMessage, StreamAccessLogsResponse,
            access_log_service_server::AccessLogService, stream_access_logs_message::LogEntries,
        },
    },
    google::protobuf::value::Kind,
};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use crate::{Enforcer, outcomes::Outcome};

/// The namespace of the receipt and of the API's headers, in a request's dynamic metadata.
const METADATA: &str = "envoy.filters.http.ext_authz";

pub(super) struct AccessLog(pub Arc<Enforcer>, pub CancellationToken);

#[tonic::async_trait]
impl AccessLogService for AccessLog {
    async fn stream_access_logs(
        &self,
        request: Request<Streaming<StreamAccessLogsMessage>>,
    ) -> Result<Response<StreamAccessLogsResponse>, Status> {
        let (Self(enforcer, stop), (metadata, _, mut messages)) = (self, request.into_parts());
        let token = metadata.get("kontingent-token").map_or(&[][..], |token| token.as_bytes());
        while let Some(Ok(Some(message))) = stop.run_until_cancelled(messages.message()).await {
            if let Some(LogEntries::HttpLogs(entries)) = message.log_entries {
                entries
                    .log_entry
                    .into_iter()
                    .filter_map(outcome)
                    .for_each(|outcome| enforcer.accept_outcome(token, outcome));
            }
        }
        Ok(Response::new(StreamAccessLogsResponse {}))
    }
}

fn outcome(entry: HttpAccessLogEntry) -> Option<Outcome> {
    let mut fields = entry.common_properties?.metadata?.filter_metadata.remove(METADATA)?.fields;
    let mut text = |name| match fields.remove(name)?.kind? {
        Kind::StringValue(text) => Some(text),
        _ => None,
    };
    let status = entry.response.and_then(|response| response.response_code?.value.try_into().ok());
    Some(Outcome {
        receipt: text("receipt")?,
        status,
        quantity: text("quantity"),
        items: text("items"),
    })
}
