//! Webhooks: messages that tell the operator's backend that something has happened.
//!
//! [`events`] has the kinds of event, and says how to add one. Publishing an event queues a
//! *delivery* for each webhook that wants it, and a worker's [`WebhookSender`] sends those, with
//! retries.

mod deliveries;
mod endpoints;
pub mod events;
mod http_error;
mod sender;
mod targets;

pub use deliveries::{
    Delivery, DeliveryAttempt, DeliveryFilter, DeliveryStatus, failing, list_deliveries, redeliver,
    send_test,
};
pub use endpoints::{Webhook, WebhookChange, create, delete, get, list, reseal_secrets, update};
pub use http_error::root_cause;
pub use sender::WebhookSender;
pub use targets::TargetPolicy;
