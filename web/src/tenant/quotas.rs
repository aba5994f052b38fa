//! What is left of each quota: the tenant's own, and those of its projects, keys,
//! users and operations.

use std::collections::BTreeMap;

use askama::Template;
use futures_util::future::try_join_all;
use kontingent_billing::credits;
use kontingent_catalog::{
    TenantScope,
    keys::{self, KeyLabel},
};
use kontingent_domain::{Counter, KeyId, Limits, Mode, Per};
use kontingent_enforcer::{Quota, QuotaLevel, QuotaLimit};
use kontingent_http::{Code, Problem};
use kontingent_store::Page;

use super::{
    cards::{Cards, heading},
    usage::key_name,
};
use crate::{
    PageResult, Result, humanize,
    visitor::{TenantPage, Visitor},
};

/// This many scoped counters get a card. A link leads to the rest.
const MAX_CARDS: usize = 6;

#[derive(Template)]
#[template(path = "tenant/quotas.html")]
pub struct Quotas<'a> {
    v: &'a Visitor,
    tenant: &'a TenantScope,
    has_plan: bool,
    /// `None` while Redis is down: the rest of the page is still shown.
    cards: Option<Cards<'a>>,
    /// How many counters of projects, keys, users and operations there are.
    scoped_count: usize,
    rates: Vec<QuotaLimit>,
    /// Limits that count each key, user or other scope separately, and so have no single number.
    scoped_limits: Limits,
}

impl askama::filters::HtmlSafe for Quotas<'_> {}

#[derive(Template)]
#[template(path = "tenant/scoped_quotas.html")]
struct List<'a> {
    v: &'a Visitor,
    count: usize,
    page: Page<QuotaLevel>,
    keys: BTreeMap<KeyId, KeyLabel>,
}

impl<'a> Quotas<'a> {
    pub async fn read(v: &'a Visitor, tenant: &'a TenantScope) -> Result<Self> {
        let (terms, versions) =
            (tenant.timeline.current(v.now()), tenant.versions(v.store()).await?);
        let mut scoped_limits = terms.all_limits(versions.get(terms.plan_version_id));
        scoped_limits.retain(|_, limit| !limit.per.is_empty() && v.sees_limits_in(limit.mode));
        v.site.enforcer.post_own_usage().await;
        let levels = scoped_levels(v, tenant).await?;
        let fullest = &levels[..levels.len().min(MAX_CARDS)];
        let keys = labels(v, tenant, fullest).await?;

        let enforcer = &v.site.enforcer;
        let reading = async {
            let own = enforcer.quota(tenant, Default::default()).await?;
            Ok::<_, Problem>((
                own,
                try_join_all(fullest.iter().map(|level| enforcer.read_live(level))).await?,
            ))
        };
        let (cards, rates) = match reading.await {
            Err(problem) if problem.code == Code::Unavailable => (None, Vec::new()),
            read => {
                let (Quota { limits, mut budgets, credit, .. }, scoped) = read?;
                budgets.retain(|budget| v.sees_limits_in(budget.mode));
                let has_money =
                    credit.is_some() || terms.prices(&versions).is_some_and(|own| own.has_spend());
                // A bill that is too large to compute has its message on the statement's page.
                let balance = if has_money {
                    credits::balance(v.store(), tenant).await.ok().flatten()
                } else {
                    None
                };
                let own = limits.into_iter().filter(|limit| v.sees_limits_in(limit.mode));
                let (own, rates): (Vec<_>, _) =
                    own.partition(|limit| limit.claim.counter.period().is_some());
                let whom = fullest.iter().map(|level| format!(", for {}", whom(level, &keys)));
                let own = own.into_iter().map(|quota| (quota, String::new()));
                let quotas = own.chain(scoped.into_iter().zip(whom)).collect();
                (Some(Cards { v, tenant, balance, credit, budgets, quotas }), rates)
            }
        };
        let has_plan = terms.plan_version_id.is_some();
        Ok(Self { v, tenant, has_plan, cards, scoped_count: levels.len(), rates, scoped_limits })
    }
}

/// The counters of the tenant's projects, keys, users and operations, the fullest first.
async fn scoped_levels(v: &Visitor, tenant: &TenantScope) -> Result<Vec<QuotaLevel>> {
    let is_wanted =
        |counter: &Counter| !counter.limit.per.is_empty() && v.sees_limits_in(counter.limit.mode);
    Ok(v.site.enforcer.quota_levels(v.store(), &[tenant.id], is_wanted).await?)
}

async fn labels(
    v: &Visitor,
    tenant: &TenantScope,
    levels: &[QuotaLevel],
) -> Result<BTreeMap<KeyId, KeyLabel>> {
    let ids: Vec<_> = levels.iter().filter_map(|level| level.scope.key).collect();
    Ok(if ids.is_empty() {
        BTreeMap::new()
    } else {
        keys::labels(v.store(), tenant, Some(&ids)).await?
    })
}

/// Such as "the user ada and the operation search".
fn whom(level: &QuotaLevel, keys: &BTreeMap<KeyId, KeyLabel>) -> String {
    let (scope, per) = (&level.scope, |per| level.counter.limit.per.contains(&per));
    let key = match scope.key {
        Some(id) => Some(format!("the key {}", key_name(id, keys))),
        None => per(Per::Key).then(|| "requests without a key".into()),
    };
    let user = match &scope.user {
        Some(user) => Some(format!("the user {user}")),
        None => per(Per::User).then(|| "requests without a user".into()),
    };
    let operation = level.operation.as_ref().map(|name| format!("the operation {name}"));
    let project = match &level.project {
        Some(project) => Some(format!("the project {project}")),
        None => per(Per::Project).then(|| "requests without a project".into()),
    };
    humanize::list([project, key, user, operation].into_iter().flatten())
}

pub async fn list(TenantPage(v, tenant): TenantPage) -> PageResult {
    let levels = scoped_levels(&v, &tenant).await?;
    let (count, page) = (levels.len(), Page::of_ranking(levels, &v.query.paging()?)?);
    let keys = labels(&v, &tenant, &page.items).await?;
    v.page("Quotas of projects, keys, users and operations", List { v: &v, count, page, keys })
}
