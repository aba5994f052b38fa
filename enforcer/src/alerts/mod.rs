mod queue;

pub(crate) use queue::Alerts;
