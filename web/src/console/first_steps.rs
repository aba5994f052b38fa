//! The checklist that replaces the overview until the first check has been admitted.

use askama::Template;
use kontingent_catalog::{TenantScope, entries, keys, tenants};
use kontingent_domain::{Operation, Plan, Status};
use kontingent_identity::{Permission, tokens};
use kontingent_store::Paging;

use crate::{PageResult, visitor::Visitor};

#[derive(Template)]
#[template(path = "console/first_steps.html")]
struct FirstSteps<'a> {
    v: &'a Visitor,
    /// Whether each of `steps` is done.
    done: [bool; 5],
    tenant: String,
    operation: String,
}

impl FirstSteps<'_> {
    /// Each step's title, explanation and link, and whether this member may take it.
    fn steps(&self) -> [(&str, &str, String, bool); 5] {
        let (is_admin, manages) = (self.v.is_admin(), self.v.manages_tenants());
        [
            (
                "Add an operation",
                "An action of your API, with its routes and its cost. A public one does not count here.",
                "/new/operation".into(),
                is_admin,
            ),
            (
                "Add a plan",
                "The limits and the prices that you sell.",
                "/new/plan".into(),
                is_admin,
            ),
            (
                "Add a tenant",
                "An organisation that buys your API. Give it a plan.",
                "/new/tenant".into(),
                manages,
            ),
            (
                "Create its key",
                "What the tenant sends with each request.",
                format!("/tenants/{}/keys", self.tenant),
                manages && self.done[2],
            ),
            (
                "Create a gateway token",
                "What your gateway or backend asks the enforcer with.",
                "/tokens".into(),
                is_admin,
            ),
        ]
    }
}

pub async fn show(v: &Visitor) -> PageResult {
    let (store, actor, paging) = (v.store(), &v.actor, Paging::default());
    let mut operations = entries::all::<Operation>(store, actor).await?;
    // A public operation has no tenant, so its checks would never show as usage.
    operations.retain(|_, operation| !operation.public);
    let plans = entries::all::<Plan>(store, actor).await?;
    let mut all_tenants = tenants::list(store, actor, &Default::default(), &paging).await?.items;
    all_tenants.retain(|tenant| tenant.status == Status::Active);
    let (tenant, plan) = all_tenants
        .into_iter()
        .find_map(|tenant| Some((tenant.name?, plans.get(&tenant.plan?)?)))
        .unzip();
    let operation = operations.into_keys().find(|name| plan.is_none_or(|plan| plan.allows(name)));
    let has_key = match &tenant {
        Some(name) => !keys::list(
            store,
            &TenantScope::find(store, actor, name).await?,
            &keys::Filter { active: Some(true), ..Default::default() },
            &paging,
        )
        .await?
        .items
        .is_empty(),
        None => false,
    };
    let tokens = tokens::list(store, actor, &Default::default(), &paging).await?.items;
    let done = [
        operation.is_some(),
        !plans.is_empty(),
        tenant.is_some(),
        has_key,
        tokens.iter().any(|token| token.works(v.now()) && token.role.may(Permission::Check)),
    ];
    let [tenant, operation] =
        [tenant, operation].map(|name| name.map(|name| name.to_string()).unwrap_or_default());
    v.page("First steps", FirstSteps { v, done, tenant, operation })
}
