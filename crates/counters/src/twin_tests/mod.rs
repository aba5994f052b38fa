//! The script on a real Redis, and its twin in `fallback.rs`, must agree on every check.

mod harness;
mod rules;
mod spend;
