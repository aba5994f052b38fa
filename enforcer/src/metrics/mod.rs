//! Metrics for Prometheus. No label takes its values from a request or from the catalog, so the
//! number of series is fixed.

mod recorded;
mod scrape;

pub(crate) use recorded::Metrics;
