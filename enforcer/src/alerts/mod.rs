//! Webhook events for a quota, a budget or a balance that has reached a mark, or is spent.
//!
//! An alert is due whenever usage is at or above its threshold, not only when a check crosses it.
//! So if one enforcer misses an alert, the next check finds it.

mod marks;
mod publish;
mod queue;

pub(crate) use queue::AlertQueue;
