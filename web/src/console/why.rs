//! "Why was this refused?": a check as a dry run, with each limit's verdict.

use std::sync::Arc;

use askama::Template;
use kontingent_catalog::{
    TenantScope,
    keys::{self, Key},
};
use kontingent_domain::{Invalid, Mode, Text, Time, quote, rule::Fit};
use kontingent_enforcer::{
    Caller, CheckRequest, Claim, ClaimResult, Decision, Identity, Part, Requested, Unverified,
    looks_like_jwt,
};
use kontingent_http::Code;
use kontingent_store::Error;

use crate::{
    PageResult, Result,
    forms::{FieldType, Form},
    humanize,
    visitor::Visitor,
};

struct Explanation {
    decision: Decision,
    results: Vec<(Claim, ClaimResult)>,
    /// More exact than the decision's title, which callers get, and which must not give a key away.
    reason: String,
}

/// What is known of the key that the form names.
enum GivenKey {
    None,
    Unknown,
    /// With the time until which the given secret works, if a rotation has replaced it.
    Known(Box<(TenantScope, Key)>, Option<Time>),
    Jwt(Result<Arc<Identity>, Unverified>),
}

impl GivenKey {
    /// Why the key is refused, if it is.
    fn fault(&self, v: &Visitor) -> Option<String> {
        let ((tenant, key), retired_until) = match self {
            Self::None => return Some("No key and no tenant was given".into()),
            Self::Unknown => return Some("No tenant has this key".into()),
            Self::Jwt(Err(unverified)) => return Some(format!("The JWT {unverified}")),
            Self::Jwt(Ok(identity)) => {
                return Some(format!(
                    "The JWT is valid, but there is no tenant {}",
                    quote(&identity.tenant)
                ));
            }
            Self::Known(known, retired_until) => (&**known, retired_until),
        };
        let has_passed = |at: &Option<Time>| at.filter(|at| *at <= v.now());
        let (what, at) =
            match (key.revoked_at, has_passed(&key.expires_at), has_passed(retired_until)) {
                (Some(at), ..) => ("was revoked", at),
                (_, Some(at), _) => ("expired", at),
                (.., Some(at)) => ("has a new secret, and this one stopped working", at),
                _ if !key.enabled => {
                    return Some(format!("The key {} of {} is paused", label(key), tenant.label()));
                }
                _ => return None,
            };
        let when = humanize::time_in_zone(&tenant.calendars, at);
        Some(format!("The key {} of {} {what} on {when}", label(key), tenant.label()))
    }

    fn reason(&self, v: &Visitor, decision: &Decision) -> String {
        let restricted = match self {
            Self::Known(known, _) => {
                known.1.operations.as_ref().map(|allowed| (&known.1, &allowed.0))
            }
            _ => None,
        };
        let leaves_out = |(_, allowed): &(&Key, &std::collections::BTreeSet<_>)| {
            decision.operation.as_ref().is_some_and(|asked| !allowed.contains(asked))
        };
        match (decision.code, restricted.filter(leaves_out)) {
            (Code::InvalidKey, _) => self.fault(v).unwrap_or(decision.code.title().into()),
            (Code::OperationNotAllowed, Some((key, allowed))) => {
                format!("The key {} is restricted to {}", label(key), humanize::list(allowed))
            }
            (Code::OperationNotAllowed, None) => "The plan does not include this operation".into(),
            (code, _) => code.title().into(),
        }
    }
}

fn label(key: &Key) -> String {
    key.name.clone().unwrap_or(key.id.to_string())
}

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
        Fit::Spent if claim.is_on_credit() && style == "warn" => {
            ("good", "Admits, and bills what credit does not pay".into())
        }
        Fit::Spent if matches!(claim.part, Part::Spend(..)) => {
            (style, format!("{verb}: too little is left"))
        }
        Fit::Spent => (style, format!("{verb}: it is spent")),
        Fit::Never => (style, format!("{verb}: it can never fit")),
    }
}

/// What the limit is, what the check asks of it, and what it has left.
fn figures(claim: &Claim, result: &ClaimResult) -> (String, String, String) {
    let Part::Spend(tariff, _) = &claim.part else {
        let left =
            if claim.leased { String::new() } else { humanize::number(result.left.remaining) };
        return (humanize::limit(&claim.counter.limit), humanize::number(claim.n), left);
    };
    let money =
        |ticks| humanize::money(tariff.scale.money(ticks, tariff.currency), &tariff.currency);
    let what = if claim.is_on_credit() {
        "The balance of credit".into()
    } else {
        humanize::limit(&claim.counter.limit)
    };
    (what, money(result.asked), money(result.left.remaining))
}

pub async fn show(v: Visitor) -> PageResult {
    v.page("Why was this refused?", Why { v: &v, form: &v.query, answer: None })
}

/// The secret in the field `key`, or else the one from the last time. The page has that only in
/// encrypted form, in the checkbox `same_key`.
fn secret(v: &Visitor, form: &Form) -> Option<String> {
    match form.get("key") {
        _ if !form.get("tenant").is_empty() => None,
        "" => v.site.open_text(&v.session, form.get("same_key")),
        typed => Some(typed.into()),
    }
}

async fn find_key(v: &Visitor, tenant: Option<&TenantScope>, form: &Form) -> Result<GivenKey> {
    if let Some(tenant) = tenant {
        let Some(name) = form.optional::<Text>("key", FieldType::Text)? else {
            return Ok(GivenKey::None);
        };
        let key = keys::get(v.store(), tenant, &name).await.map_err(as_error_in("key"))?;
        return Ok(GivenKey::Known(Box::new((tenant.clone(), key)), None));
    }
    let Some(secret) = secret(v, form) else { return Ok(GivenKey::None) };
    let Some(owner) = keys::owner_of(v.store(), &v.actor, &secret).await? else {
        return Ok(match looks_like_jwt(secret.as_bytes()) {
            true => GivenKey::Jwt(v.site.enforcer.explain_jwt(&secret).await),
            false => GivenKey::Unknown,
        });
    };
    let tenant = TenantScope::find(v.store(), &v.actor, &owner.tenant).await?;
    let key = keys::get(v.store(), &tenant, &owner.key.to_string()).await?;
    Ok(GivenKey::Known(Box::new((tenant, key)), owner.retired_until))
}

fn as_error_in(field: &str) -> impl FnOnce(Error) -> Error {
    move |error| match error {
        Error::NotFound(reason) | Error::Conflict(reason) => Invalid::at(field, reason).into(),
        other => other,
    }
}

async fn dry_run(v: &Visitor, form: &Form) -> Result<Explanation> {
    let tenant = match form.get("tenant") {
        "" => None,
        name => Some(
            TenantScope::find_in_any_case(v.store(), &v.actor, name)
                .await
                .map_err(as_error_in("tenant"))?,
        ),
    };
    let key = find_key(v, tenant.as_ref(), form).await?;
    let caller = match (&tenant, &key) {
        (_, GivenKey::Known(known, _)) if key.fault(v).is_none() => {
            Caller::KeyById(known.0.label(), known.1.id)
        }
        (_, GivenKey::Jwt(Ok(identity))) => Caller::Tenant(&identity.tenant),
        (Some(tenant), GivenKey::None) => Caller::Tenant(tenant.label()),
        _ => Caller::Anonymous,
    };
    let identity = if let GivenKey::Jwt(Ok(identity)) = &key { Some(identity) } else { None };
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
    let (host, target) = split_host(target);
    let items = [(target, quantity)];
    let requested = if target.starts_with('/') {
        Requested::Route { method: &method, host, target, quantity }
    } else {
        Requested::Items(&items)
    };
    let (user, ip) =
        (form.optional("user", FieldType::Text)?, form.optional("ip", FieldType::Text)?);
    let check = CheckRequest {
        caller,
        project: match identity {
            Some(identity) => identity.project.as_deref(),
            None => Some(form.get("project"))
                .filter(|name| !name.is_empty() && matches!(caller, Caller::Tenant(_))),
        },
        requested,
        user: user.or_else(|| identity?.user.clone()),
        ip,
        resource: form.optional("resource", FieldType::Text)?,
        idempotency_key: None,
        reserve: None,
        dry_run: true,
        challenge_passed: false,
        proof: None,
    };
    let (decision, results) = v.site.enforcer.explain(&v.actor, check).await?;
    Ok(Explanation { reason: key.reason(v, &decision), decision, results })
}

/// Takes a whole URL too, as a customer would paste it. Text without a slash is an operation's name.
fn split_host(target: &str) -> (Option<&str>, &str) {
    let after_scheme =
        target.split_once("://").filter(|_| !target.starts_with('/')).map(|(_, rest)| rest);
    let rest = after_scheme.unwrap_or(target);
    match rest.find('/') {
        Some(0) => (None, rest),
        Some(path) => (Some(&rest[..path]), &rest[path..]),
        None => after_scheme.map_or((None, target), |host| (Some(host), "/")),
    }
}

pub async fn explain(v: Visitor, form: Form) -> PageResult {
    let (mut form, answer) = match dry_run(&v, &form).await {
        Ok(answer) => (form, Some(answer)),
        Err(failure) => (form.with_error(failure)?, None),
    };
    let secret = secret(&v, &form);
    form.remove_prefixed("same_key");
    // A secret must not be shown again, even one that was typed beside a tenant by mistake.
    let typed = form.get("key");
    let is_secret = typed.starts_with("ktg_")
        || looks_like_jwt(typed.as_bytes())
        || keys::owner_of(v.store(), &v.actor, typed).await?.is_some();
    if secret.is_some() || is_secret {
        form.set("key", "");
    }
    if let Some(secret) = secret {
        form.set("same_key", v.site.seal_text(&v.session, &secret));
    }
    v.form_page("Why was this refused?", &form, Why { v: &v, form: &form, answer })
}
