//! The limits that a tenant has in place of its plan's, or besides them.

use askama::Template;
use kontingent_catalog::{TenantScope, tenants};
use kontingent_domain::{Limits, OwnLimits, TenantChange};
use kontingent_http::{Allowed, may};

use crate::{
    Result, Shown,
    forms::{Form, limits},
    humanize,
    visitor::{At, Visitor},
};

#[derive(Template)]
#[template(path = "console/own_limits.html")]
struct Own<'a> {
    v: &'a Visitor,
    form: &'a Form,
    of_plan: Limits,
}

async fn editor(v: &Visitor, tenant: &TenantScope, form: &Form) -> Shown {
    let versions = tenant.versions(v.store()).await?;
    let of_plan =
        tenant.plan_version_at(&versions, v.now()).map(|version| version.definition.limits.clone());
    v.form_page("Own limits", form, Own { v, form, of_plan: of_plan.unwrap_or_default() })
}

pub async fn edit(Allowed(At(v, tenant), _): Allowed<At, may::ManageTenants>) -> Shown {
    let (own, mut form) = (&tenant.timeline.current(v.now()).limits, Form::default());
    form.remember(own);
    form.fill_rows("limits", own.iter().filter_map(|(name, limit)| Some((name, limit.as_ref()?))));
    own.iter()
        .filter(|(_, limit)| limit.is_none())
        .for_each(|(name, _)| form.set(format!("without.{name}"), true));
    editor(&v, &tenant, &form).await
}

pub async fn submit(
    Allowed(At(v, tenant), _): Allowed<At, may::ManageTenants>,
    mut form: Form,
) -> Shown {
    if !form.is_to_be_saved() {
        return editor(&v, &tenant, &form).await;
    }
    let saved: Result<_> = async {
        form.check_unchanged(&tenant.timeline.current(v.now()).limits)?;
        let removed =
            form.pairs().filter_map(|(name, _)| name.strip_prefix("without.")?.parse().ok());
        let mut own: OwnLimits = removed.map(|name| (name, None)).collect();
        own.extend(limits::all(&form)?.into_iter().map(|(name, limit)| (name, Some(limit))));
        Ok(tenants::update(
            v.store(),
            &tenant,
            TenantChange { limits: Some(own), ..TenantChange::default() },
        )
        .await?)
    }
    .await;
    match saved {
        Ok(_) => v.done("The limits are in force.", &format!("{}/plan", v.base())).await,
        Err(failure) => editor(&v, &tenant, &form.failed(failure)?).await,
    }
}
