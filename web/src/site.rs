//! The state that all handlers share.

use std::{ops::Deref, sync::Arc};

use axum::extract::FromRef;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kontingent_control::Control;
use kontingent_enforcer::Enforcer;

use crate::{brand::Brand, overview_cache::OverviewCache};

#[derive(Clone)]
pub struct Site {
    control: Arc<Control>,
    /// This process's enforcer, which says what a tenant has left and why a check was refused.
    pub(crate) enforcer: Arc<Enforcer>,
    pub(crate) brand: Arc<Brand>,
    /// Whether the data is generated. Every page then says so.
    pub(crate) is_demo: bool,
    /// For the `curl` example on the "First steps" page.
    pub(crate) enforcer_url: String,
    pub(crate) overview: Arc<OverviewCache>,
}

impl Site {
    pub fn new(
        control: Arc<Control>,
        enforcer: Arc<Enforcer>,
        brand: Brand,
        is_demo: bool,
        enforcer_url: String,
    ) -> Self {
        let overview = Arc::new(OverviewCache::new(control.store.clone(), enforcer.clone()));
        Self { control, enforcer, brand: Arc::new(brand), is_demo, enforcer_url, overview }
    }

    /// Encrypts a text for the browser to hold, in a cookie or a field. It opens only with the same
    /// `context`.
    pub(crate) fn seal_text(&self, context: &str, text: &str) -> String {
        URL_SAFE_NO_PAD.encode(self.keyring.seal(context, text.as_bytes()))
    }

    pub(crate) fn open_text(&self, context: &str, sealed: &str) -> Option<String> {
        let sealed = URL_SAFE_NO_PAD.decode(sealed).ok()?;
        String::from_utf8(self.keyring.open(context, &sealed).ok()?).ok()
    }
}

impl Deref for Site {
    type Target = Control;

    fn deref(&self) -> &Control {
        &self.control
    }
}

impl FromRef<Site> for Arc<Control> {
    fn from_ref(site: &Site) -> Self {
        site.control.clone()
    }
}
