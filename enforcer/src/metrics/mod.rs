mod recorded;

pub(crate) use recorded::Metrics;
