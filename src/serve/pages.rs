//! The settings of the console and the portal, and the routers of the control and portal addresses.

use std::sync::Arc;

use axum::{Router, routing::get};
use clap::Args;
use kontingent_api::Api;
use kontingent_control::Control;
use kontingent_domain::Text;
use kontingent_enforcer::{Enforcer, http};
use kontingent_web::{Brand, Colour, Logo};
use url::Url;

use super::addresses::Urls;

#[derive(Args)]
pub struct PageSettings {
    /// Where tenants reach the portal, such as https://usage.example.com [default: its address]
    #[arg(long, env = "KONTINGENT_PUBLIC_URL", value_name = "URL", value_parser = origin)]
    public_url: Option<String>,
    /// Your name, in the portal and on statements
    #[arg(long, env = "KONTINGENT_BRAND_NAME", default_value = "Kontingent", value_name = "TEXT")]
    brand_name: Text,
    /// The portal's accent, such as '#0f766e'
    #[arg(long, env = "KONTINGENT_BRAND_COLOR", value_name = "HEX")]
    brand_color: Option<Colour>,
    /// The portal's logo: an SVG, PNG, JPEG or WebP file
    #[arg(long, env = "KONTINGENT_BRAND_LOGO", value_name = "FILE")]
    brand_logo: Option<Logo>,
    #[arg(skip)]
    pub is_demo: bool,
}

fn origin(text: &str) -> Result<String, &'static str> {
    let is_bare = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.as_str() == url.origin().ascii_serialization() + "/"
    };
    let url = text
        .parse()
        .ok()
        .filter(is_bare)
        .ok_or("give a scheme and a host without a path, as in https://usage.example.com")?;
    Ok(url.origin().ascii_serialization())
}

impl PageSettings {
    pub fn public_url(&self, urls: &Urls) -> String {
        self.public_url
            .as_ref()
            .or(urls.portal.as_ref())
            .or(urls.control.as_ref())
            .cloned()
            .unwrap_or_default()
    }

    /// The routers for the control address and for the portal address. The second is used only if
    /// the portal has an address of its own.
    pub fn routers(
        self,
        control: &Arc<Control>,
        enforcer: &Arc<Enforcer>,
        urls: &Urls,
    ) -> (Router, Router) {
        let (portal_has_own_address, enforcer_url) =
            (urls.portal.is_some(), urls.enforcer.as_deref().unwrap_or("http://ENFORCER:7400"));
        let brand =
            Brand { name: self.brand_name, colour: self.brand_color, logo: self.brand_logo };
        let site = kontingent_web::Site::new(
            control.clone(),
            enforcer.clone(),
            brand,
            self.is_demo,
            enforcer_url.into(),
        );
        let quota = http::quota_router(enforcer);
        let api = Api { control: control.clone(), enforcer: enforcer.clone() };
        let api = kontingent_api::router(api);
        let control_router = match portal_has_own_address {
            true => api.merge(site.console_router()),
            false => api.merge(site.console_and_portal_router()).merge(quota.clone()),
        };
        let portal_router = site.portal_router().merge(quota).route("/healthz", get("ok\n"));
        (control_router, portal_router)
    }
}
