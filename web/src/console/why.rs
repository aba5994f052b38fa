//! "Why was this refused?": a check as a dry run, with each limit's verdict.

use askama::Template;
use kontingent_catalog::{TenantScope, keys};
use kontingent_domain::{Invalid, Mode, Text, rule::Fit};
use kontingent_enforcer::{Caller, CheckRequest, Claim, ClaimResult, Decision, Requested};
use kontingent_store::Error;

use crate::{
    Result, Shown,
    forms::{Form, Kind},
    humanize,
    visitor::Visitor,
};

type Answer = (Decision, Vec<(Claim, ClaimResult)>);

#[derive(Template)]
#[template(path = "console/why.html")]
struct Why<'a> {
    v: &'a Visitor,
    form: &'a Form,
    answer: Option<Answer>,
}

/// Its style, and its words.
fn verdict(claim: &Claim, finding: &ClaimResult) -> (&'static str, String) {
    let (style, verb) = match claim.counter.limit.mode {
        Mode::Enforce | Mode::Challenge => ("bad", "Refuses"),
        Mode::Soft | Mode::Shadow => ("warn", "Would refuse"),
    };
    match finding.fit {
        Fit::Yes { delay_ms: 0 } => ("good", "Admits".into()),
        Fit::Yes { delay_ms } => ("good", format!("Admits after {}", humanize::roughly(delay_ms))),
        Fit::NotYet { wait_ms } => (style, format!("{verb} for {}", humanize::roughly(wait_ms))),
        Fit::Spent => (style, format!("{verb}: it is spent")),
        Fit::Never => (style, format!("{verb}: it can never fit")),
    }
}

pub async fn show(v: Visitor) -> Shown {
    v.page("Why was this refused?", Why { v: &v, form: &v.query, answer: None })
}

async fn ask(v: &Visitor, form: &Form) -> Result<Answer> {
    let as_field = |field| {
        move |error| match error {
            Error::NotFound(reason) | Error::Conflict(reason) => Invalid::at(field, reason).into(),
            other => other,
        }
    };
    let (tenant, key) =
        (form.optional::<Text>("tenant", Kind::Text)?, form.optional::<Text>("key", Kind::Text)?);
    let tenant = match tenant {
        Some(name) => {
            Some(TenantScope::find(v.store(), &v.actor, &name).await.map_err(as_field("tenant"))?)
        }
        None => None,
    };
    let who = match (&tenant, &key) {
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
        form.required("request", Kind::Text)?,
        form.optional("quantity", Kind::Count)?.unwrap_or(1),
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
    let what = if target.starts_with('/') {
        Requested::Route { method: &method, target, quantity }
    } else {
        Requested::Items(&items)
    };
    let (user, ip) = (form.optional("user", Kind::Text)?, form.optional("ip", Kind::Text)?);
    let ask = CheckRequest {
        caller: who,
        requested: what,
        user,
        ip,
        resource: form.optional("resource", Kind::Text)?,
        idempotency_key: None,
        reserve: None,
        dry_run: true,
        challenge_passed: false,
    };
    Ok(v.site.enforcer.explain(&v.actor, ask).await?)
}

pub async fn explain(v: Visitor, form: Form) -> Shown {
    let (mut form, answer) = match ask(&v, &form).await {
        Ok(answer) => (form, Some(answer)),
        Err(failure) => (form.failed(failure)?, None),
    };
    // Without a tenant it is a secret.
    if form.get("tenant").is_empty() {
        form.remove("key");
    }
    v.form_page("Why was this refused?", &form, Why { v: &v, form: &form, answer })
}
