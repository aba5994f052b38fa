//! A final statement, with all that is needed to price it again: how it is made, and how it is read
//! back.

use kontingent_catalog::tenants::TenantRecord;
use kontingent_domain::{
    Calendars, Currency, Interval, Subscription, SubscriptionId, TenantId, Time, TooLarge,
    Versions,
    bill::{
        BilledSoFar, Contract, Cutoff, DailyUsage, Draft, Kind, Line, LineKey, RepricingHorizon,
        UsageLine,
    },
};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, types::Json};

use super::id::statement_id;
use crate::adjustments::Adjustment;

/// A statement as closing stores it, without its tenant and number. An open statement is one of
/// these that is shown but not stored.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct FinalStatement {
    pub id: String,
    pub draft: Draft,
    pub conditions: Conditions,
    /// The ids of the adjustments among its lines.
    pub adjustments: Vec<String>,
}

/// The inputs of a statement that can change later, as they were when it was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Conditions {
    #[serde(rename = "cut")]
    pub cutoff: Cutoff,
    pub closed_until: Time,
    pub calendars: Calendars,
    pub last_subscription_id: SubscriptionId,
    /// A stored statement without this field was made when the old rule was the only one.
    #[serde(default = "end_of_time")]
    pub old_step_rule_until: Time,
}

impl Conditions {
    /// The tenant's subscriptions that existed when the statement was made.
    pub fn known_subscriptions(&self, tenant: &TenantRecord) -> Vec<Subscription> {
        tenant
            .timeline
            .iter()
            .filter(|terms| terms.id <= self.last_subscription_id)
            .cloned()
            .collect()
    }

    /// The contract as it was when the statement was made. `known` is from `known_subscriptions`.
    pub fn contract<'a>(
        &'a self,
        tenant: &'a TenantRecord,
        known: &'a [Subscription],
        versions: &'a Versions,
    ) -> Contract<'a> {
        Contract {
            calendars: &self.calendars,
            subscriptions: known,
            old_step_rule_until: self.old_step_rule_until,
            ..tenant.contract(versions)
        }
    }
}

fn end_of_time() -> Time {
    Time::END
}

/// The column `basis`: what later statements and `verify` need to know about this one. It may gain
/// fields with a default, but must not change in any other way.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Basis {
    #[serde(flatten)]
    conditions: Conditions,
    /// For each line, the key by which later statements recognise what it billed.
    line_keys: Vec<LineKey>,
    counted: DailyUsage,
    adjustments: Vec<String>,
}

impl FinalStatement {
    pub fn basis(&self) -> Basis {
        Basis {
            conditions: self.conditions.clone(),
            line_keys: self.draft.lines.iter().map(|(key, _)| key.clone()).collect(),
            counted: self.draft.counted.clone(),
            adjustments: self.adjustments.clone(),
        }
    }

    /// As it reads back from Postgres.
    pub fn without_workings(&self) -> Self {
        let mut stored = self.clone();
        stored.draft.lines.iter_mut().for_each(|(_, line)| line.workings.clear());
        stored
    }

    pub fn lines(&self) -> Vec<Line> {
        self.draft.lines.iter().map(|(_, line)| line.clone()).collect()
    }
}

/// Makes the statements of one cutoff, and enters them in `book`. Each adjustment goes on the
/// statement in its currency. If there is none, the adjustment gets a statement of its own, unless
/// the cutoff is only for a fee in advance: then it waits.
pub(super) fn make_statements(
    book: &mut BilledSoFar,
    contract: &Contract,
    conditions: &Conditions,
    usage: &DailyUsage,
    adjustments: &[&Adjustment],
    tenant_public_id: &str,
) -> Result<Vec<FinalStatement>, TooLarge> {
    let cutoff = conditions.cutoff;
    let mut drafts: Vec<_> =
        book.close(contract, cutoff, usage)?.into_iter().map(|draft| (draft, Vec::new())).collect();
    for adjustment in adjustments {
        let has_currency = |(draft, _): &(Draft, _)| draft.currency == Some(adjustment.currency.0);
        if !drafts.iter().any(has_currency) && cutoff.closes_period() {
            drafts.push((
                Draft::new(
                    Interval { start: cutoff.at, end: cutoff.at },
                    Some(adjustment.currency.0),
                ),
                Vec::new(),
            ));
        }
        if let Some((draft, ids)) = drafts.iter_mut().find(|draft| has_currency(draft)) {
            let amount = adjustment.amount.0.round(adjustment.currency.0);
            let line =
                Line::new(Kind::Adjustment, adjustment.reason.clone(), draft.period, None, amount);
            draft.lines.push((LineKey::Adjustment, line));
            ids.push(adjustment.id.clone());
        }
    }
    let finish = |(index, (draft, adjustments)): (usize, (Draft, _))| {
        let id = statement_id(tenant_public_id, draft.period, cutoff, index);
        FinalStatement { id, draft, conditions: conditions.clone(), adjustments }
    };
    Ok(drafts.into_iter().enumerate().map(finish).collect())
}

/// The final statements that bill anything since the horizon, in order. Further back than
/// `horizon.months`, those are the ones with a yearly fee.
pub(super) async fn load_final_statements(
    connection: &mut PgConnection,
    tenant: TenantId,
    horizon: RepricingHorizon,
) -> sqlx::Result<Vec<FinalStatement>> {
    let rows = sqlx::query!(
        r#"select id, period_start, period_end, to_jsonb(currency) as "currency: Json<Currency>",
               lines as "lines: Json<Vec<Line>>", usage as "usage: Json<Vec<UsageLine>>", basis as "basis: Json<Basis>"
           from statements where number = any(array(
               select number from statements where tenant_id = $1 and period_end >= $2
               union all
               select number from statements where tenant_id = $1 and period_end >= $3 and period_end < $2
                   and basis @? '$.line_keys[*] ? (@ starts with "fee/year/")'
           ))
           order by number"#,
        tenant.0,
        horizon.months,
        horizon.years,
    );
    let statements = rows.fetch_all(connection).await?.into_iter().map(|row| {
        let Basis { conditions, line_keys, counted, adjustments } = row.basis.0;
        let draft = Draft {
            period: Interval { start: row.period_start, end: row.period_end },
            currency: row.currency.map(|currency| currency.0),
            lines: line_keys.into_iter().zip(row.lines.0).collect(),
            usage: row.usage.0,
            counted,
        };
        FinalStatement { id: row.id, draft, conditions, adjustments }
    });
    Ok(statements.collect())
}
