//! A limit: an algorithm from `../rule/`, with what it counts, for whom, and how strictly.

mod fields;
mod rollout;
mod validation;

use std::collections::{BTreeMap, BTreeSet};

pub use fields::LimitFields;
pub use rollout::RolloutStep;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
pub use validation::check_alert_at;

use crate::{
    Counts, Invalid, LongText, Name, Operations, Period, Rule, check_listed, digest::digest,
};

/// Applies separately to a plan, the guards, and a tenant's, a project's or a key's own limits.
pub const MAX_LIMITS: usize = 32;

pub type Limits = BTreeMap<Name, Limit>;

/// In files and over HTTP it is written as [`LimitFields`]. Deserialising checks everything that
/// does not depend on the catalog, and [`check_limits`] checks the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub rule: Rule,
    pub counts: Counts,
    /// Its scope: what it counts separately. Empty for the tenant as a whole.
    pub per: BTreeSet<Per>,
    /// `None` covers every operation.
    pub operations: Option<BTreeSet<Name>>,
    pub mode: Mode,
    pub proof_of_work: Option<ProofOfWork>,
    /// The percentages of a quota or a budget at which a webhook event is sent.
    pub alert_at: BTreeSet<u16>,
    /// A quota with less than this left makes a `quota.low` event.
    pub alert_below: Option<i64>,
    /// For how many more periods a quota keeps what one leaves unused.
    pub rollover: u16,
    /// Whether a settlement or a cancellation corrects a rate limit's count.
    pub settles: bool,
    pub note: Option<LongText>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Per {
    Tenant,
    Project,
    Key,
    User,
    Operation,
    Ip,
    Resource,
    Service,
}

impl Per {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tenant => "tenant",
            Self::Project => "project",
            Self::Key => "key",
            Self::User => "user",
            Self::Operation => "operation",
            Self::Ip => "ip",
            Self::Resource => "resource",
            Self::Service => "service",
        }
    }
}

/// `soft` and `shadow` never refuse; `challenge` refuses unless a challenge was passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Enforce,
    Soft,
    Shadow,
    Challenge,
}

/// In `challenge` mode: a refusal carries a challenge, whose solution passes the limit once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a map, such as `{difficulty: 100000}`")]
pub struct ProofOfWork {
    /// The most hashes that a solution takes. On average it takes half as many.
    #[schema(minimum = 1, maximum = 100_000_000, example = 100_000)]
    pub difficulty: u32,
}

impl ProofOfWork {
    const MAX_DIFFICULTY: u32 = 100_000_000;

    pub fn check(self) -> Result<(), String> {
        let is_in_range = (1..=Self::MAX_DIFFICULTY).contains(&self.difficulty);
        is_in_range.then_some(()).ok_or(format!("must be from 1 to {}", Self::MAX_DIFFICULTY))
    }
}

impl Limit {
    /// An enforced limit on all of a tenant's usage.
    pub fn new(rule: Rule, counts: Counts) -> Self {
        Self {
            rule,
            counts,
            per: BTreeSet::new(),
            operations: None,
            mode: Mode::Enforce,
            proof_of_work: None,
            alert_at: BTreeSet::new(),
            alert_below: None,
            rollover: 0,
            settles: false,
            note: None,
        }
    }

    /// Whether it is a monthly budget on all of a tenant's usage. Only that follows the real
    /// prices: any other budget cannot know whose units were the free ones.
    pub fn follows_real_prices(&self) -> bool {
        matches!(self.rule, Rule::Budget(budget) if budget.period == Period::Month)
            && self.per.is_empty()
            && self.operations.is_none()
    }

    /// A hash of all that decides what it refuses. Refusals are recorded under it, so that an edited
    /// limit's figures start afresh.
    pub fn fingerprint(&self) -> i64 {
        let bare =
            Self { alert_at: BTreeSet::new(), alert_below: None, note: None, ..self.clone() };
        digest([serde_json::json!(bare).to_string().as_bytes()]) as i64
    }

    /// Checks that the operations that it lists exist, and suit its rule.
    pub(crate) fn check_operations(&self, operations: &Operations) -> Result<(), Invalid> {
        check_listed(self.operations.as_ref(), operations)?;
        for name in self.operations.iter().flatten() {
            if matches!(self.rule, Rule::Concurrency(_)) && operations[name].reserve.is_none() {
                let reason = format!(
                    "concurrency counts open reservations, so the operation `{name}` needs a `reserve`, such as `reserve: 10m`"
                );
                return Err(Invalid::at("operations", reason).in_a_form(format!(
                    "this limit counts reservations, so first fill in “Reserve for” on the operation {name}"
                )));
            }
        }
        Ok(())
    }
}

/// Checks the limits of a plan, a tenant or a key against the catalog's operations.
pub fn check_limits<'a>(
    limits: impl IntoIterator<Item = (&'a Name, &'a Limit)>,
    operations: &Operations,
) -> Result<(), Invalid> {
    for (index, (name, limit)) in limits.into_iter().enumerate() {
        if index == MAX_LIMITS {
            return Err(Invalid::new(format!("there can be at most {MAX_LIMITS} limits here")));
        }
        if limit.per.contains(&Per::Service) {
            let reason = "only a guard can be per `service`: move it under `guards`";
            return Err(Invalid::at("per", reason)
                .in_a_form("only a guard can count the whole service")
                .within(name));
        }
        limit.check_operations(operations).map_err(|invalid| invalid.within(name))?;
    }
    Ok(())
}

/// Checks the limits of one key or project. Unlike a tenant's, they have no history to roll over.
pub fn check_part_limits(limits: &Limits, operations: &Operations) -> Result<(), Invalid> {
    match limits.iter().find(|(_, limit)| limit.rollover > 0) {
        Some((name, _)) => {
            let reason =
                "only a plan's or a tenant's quota rolls over; it can be per key or per project";
            Err(Invalid::at("rollover", reason).within(name))
        }
        None => check_limits(limits, operations),
    }
}

/// For the description of a map in which null removes an entry.
#[derive(ToSchema)]
pub struct LimitOrNull(pub Option<Limit>);
