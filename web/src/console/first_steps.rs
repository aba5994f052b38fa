//! The checklist that replaces the overview until the first check has been admitted.

use askama::Template;
use kontingent_catalog::{TenantScope, entries, keys, tenants};
use kontingent_domain::{Operation, Plan};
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
                "An action of your API, with its routes and its cost.",
                "/new/operation".into(),
                is_admin,
            ),
            (
                "Add a plan",
                "The limits and the prices that you sell.",
                "/new/plan".into(),
                is_admin,
            ),
            ("Add a tenant", "An organisation that buys a plan.", "/new/tenant".into(), manages),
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
    let operation = entries::all::<Operation>(store, actor).await?.into_keys().next();
    let has_plan = !entries::all::<Plan>(store, actor).await?.is_empty();
    let tenant = tenants::list(store, actor, &Default::default(), &paging)
        .await?
        .items
        .into_iter()
        .find_map(|tenant| tenant.name);
    let has_key = match &tenant {
        Some(name) => !keys::list(
            store,
            &TenantScope::find(store, actor, name).await?,
            &Default::default(),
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
        has_plan,
        tenant.is_some(),
        has_key,
        tokens.iter().any(|token| token.role.may(Permission::Check)),
    ];
    let [tenant, operation] =
        [tenant, operation].map(|name| name.map(|name| name.to_string()).unwrap_or_default());
    v.page("First steps", FirstSteps { v, done, tenant, operation })
}
