//! "Why was this refused?": a check as a dry run, with each limit's verdict.

use askama::Template;
use kontingent_catalog::{TenantScope, keys};
use kontingent_domain::{Invalid, Mode, Text, rule::Fit};
use kontingent_enforcer::{Caller, CheckRequest, Claim, ClaimResult, Decision, Requested};
use kontingent_store::Error;

use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize,
    visitor::Visitor,
};

type Explanation = (Decision, Vec<(Claim, ClaimResult)>);

#[derive(Template)]
#[template(path = "console/why.html")]
struct Why<'a> {
    v: &'a Visitor,
    form: &'a Form,
    answer: Option<Explanation>,
}

/// A CSS class and a text for one limit's result.
fn verdict(claim: &Claim, result: &ClaimResult) -> (&'static str, String) {
    let (style, verb) = match claim.counter.limit.mode {
        Mode::Enforce | Mode::Challenge => ("bad", "Refuses"),
        Mode::Soft | Mode::Shadow => ("warn", "Would refuse"),
    };
    match result.fit {
        Fit::Yes { delay_ms: 0 } => ("good", "Admits".into()),
        Fit::Yes { delay_ms } => {
            ("good", format!("Admits after {}", humanize::rough_duration(delay_ms)))
        }
        Fit::NotYet { wait_ms } => {
            (style, format!("{verb} for {}", humanize::rough_duration(wait_ms)))
        }
        Fit::Spent => (style, format!("{verb}: it is spent")),
        Fit::Never => (style, format!("{verb}: it can never fit")),
    }
}

pub async fn show(v: Visitor) -> PageResult {
    v.page("Why was this refused?", Why { v: &v, form: &v.query, answer: None })
}

async fn dry_run(v: &Visitor, form: &Form) -> Result<Explanation> {
    let as_field = |field| {
        move |error| match error {
            Error::NotFound(reason) | Error::Conflict(reason) => Invalid::at(field, reason).into(),
            other => other,
        }
    };
    let (tenant, key) = (
        form.optional::<Text>("tenant", FieldType::Text)?,
        form.optional::<Text>("key", FieldType::Text)?,
    );
    let tenant = match tenant {
        Some(name) => {
            Some(TenantScope::find(v.store(), &v.actor, &name).await.map_err(as_field("tenant"))?)
        }
        None => None,
    };
    let caller = match (&tenant, &key) {
        (Some(tenant), Some(key)) => {
            let key = keys::get(v.store(), tenant, key).await.map_err(as_field("key"))?;
            if key.is_active(v.now()) {
                Caller::KeyById(tenant.label(), key.id)
            } else {
                Caller::Anonymous
            }
        }
        (Some(tenant), None) => Caller::Tenant(tenant.label()),
        (None, Some(secret)) => Caller::Key(secret.as_bytes()),
        (None, None) => Caller::Anonymous,
    };
    let (request, quantity): (String, _) = (
        form.required("request", FieldType::Text)?,
        form.optional("quantity", FieldType::Count)?.unwrap_or(1),
    );
    if quantity < 1 {
        return Err(Invalid::at("quantity", "must be at least 1").into());
    }
    let (method, target) =
        request.split_once(' ').map_or(("GET".into(), &*request), |(method, target)| {
            (method.to_uppercase(), target.trim())
        });
    // A whole URL, as a customer would paste it.
    let target = target
        .split_once("://")
        .filter(|_| !target.starts_with('/'))
        .map_or(target, |(_, rest)| rest.find('/').map_or("/", |path| &rest[path..]));
    let items = [(target, quantity)];
    let requested = if target.starts_with('/') {
        Requested::Route { method: &method, target, quantity }
    } else {
        Requested::Items(&items)
    };
    let (user, ip) =
        (form.optional("user", FieldType::Text)?, form.optional("ip", FieldType::Text)?);
    let check = CheckRequest {
        caller,
        requested,
        user,
        ip,
        resource: form.optional("resource", FieldType::Text)?,
        idempotency_key: None,
        reserve: None,
        dry_run: true,
        challenge_passed: false,
    };
    Ok(v.site.enforcer.explain(&v.actor, check).await?)
}

pub async fn explain(v: Visitor, form: Form) -> PageResult {
    let (mut form, answer) = match dry_run(&v, &form).await {
        Ok(answer) => (form, Some(answer)),
        Err(failure) => (form.with_error(failure)?, None),
    };
    // Without a tenant, the field holds the key's secret, which must not be shown again.
    if form.get("tenant").is_empty() {
        form.remove_prefixed("key");
    }
    v.form_page("Why was this refused?", &form, Why { v: &v, form: &form, answer })
}
