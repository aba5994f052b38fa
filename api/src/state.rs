//! The state that the admin API's handlers share.

use std::{ops::Deref, sync::Arc};

use axum::extract::FromRef;
use kontingent_control::Control;
use kontingent_enforcer::Enforcer;
use kontingent_http::Problem;

pub type State = axum::extract::State<Api>;
pub type Result<T> = std::result::Result<T, Problem>;

#[derive(Clone)]
pub struct Api {
    pub control: Arc<Control>,
    /// This process's enforcer, for reading what a tenant has left.
    pub enforcer: Arc<Enforcer>,
}

impl Deref for Api {
    type Target = Control;

    fn deref(&self) -> &Control {
        &self.control
    }
}

impl FromRef<Api> for Arc<Control> {
    fn from_ref(api: &Api) -> Self {
        api.control.clone()
    }
}
