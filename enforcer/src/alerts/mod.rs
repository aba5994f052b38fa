//! Webhook events for a quota that has reached one of its `alert_at` percentages, or is spent.
//!
//! An alert is due whenever usage is at or above its threshold, not only when a check crosses it.
//! So if one enforcer misses an alert, the next check finds it.

mod publish;
mod queue;

pub(crate) use queue::AlertQueue;
