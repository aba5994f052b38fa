//! Webhooks: the events, the endpoints that receive them, and their delivery with retries.

mod deliveries;
mod endpoints;
pub mod events;
mod sender;
mod targets;

pub use deliveries::{
    Attempt, Delivery, DeliveryFilter, DeliveryStatus, deliveries, redeliver, send_test,
};
pub use endpoints::{Webhook, WebhookChange, create, delete, get, list, reseal_secrets, update};
pub use sender::{WebhookSender, root_cause};
pub use targets::Targets;
