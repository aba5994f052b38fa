//! All that one tenant's statements are made from, and the step from one cut to the next.

use kontingent_catalog::{plans, tenants::TenantRecord};
use kontingent_domain::{
    Calendars, Currency, Interval, SubscriptionId, TenantId, Time, TooLarge, Versions,
    bill::{
        BilledSoFar, Contract, Cutoff, DailyUsage, Draft, Kind, Line, LineKey, RepricingHorizon,
        UsageLine,
    },
    digest,
};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, types::Json};

use super::late_usage::{Notes, RECENT};
use crate::adjustments::{self, Adjustment};

pub(super) struct Books {
    pub tenant: TenantRecord,
    pub versions: Versions,
    /// The final statements that bill anything since the horizon, in order.
    pub made: Vec<Made>,
    pub last_cut: Option<Cutoff>,
    pub book: BilledSoFar,
    /// Since the horizon.
    pub ledger: DailyUsage,
    pub late: Notes,
    /// Those that are on no final statement, and with `Reach::All` the others too.
    pub adjustments: Vec<Adjustment>,
    old_step_rule_until: Time,
}

/// How much of a tenant's past to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// What may have changed since the last statement.
    Changes,
    All,
}

/// A statement, without its tenant and number.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Made {
    pub id: String,
    pub draft: Draft,
    pub occasion: Circumstances,
    /// The ids of those among its lines.
    pub adjustments: Vec<String>,
}

/// How things stood when a statement was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Circumstances {
    pub cut: Cutoff,
    pub closed_until: Time,
    pub calendars: Calendars,
    pub last_subscription_id: SubscriptionId,
    /// A statement without it was made when there was no other rule.
    #[serde(default = "for_ever")]
    pub old_step_rule_until: Time,
}

fn for_ever() -> Time {
    Time::END
}

/// The column `basis`. It may gain fields with a default, but not change.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Basis {
    #[serde(flatten)]
    occasion: Circumstances,
    /// What each line is known by in later statements.
    line_keys: Vec<LineKey>,
    counted: DailyUsage,
    adjustments: Vec<String>,
}

impl Made {
    pub fn basis(&self) -> Basis {
        Basis {
            occasion: self.occasion.clone(),
            line_keys: self.draft.lines.iter().map(|(key, _)| key.clone()).collect(),
            counted: self.draft.counted.clone(),
            adjustments: self.adjustments.clone(),
        }
    }

    pub fn lines(&self) -> Vec<Line> {
        self.draft.lines.iter().map(|(_, line)| line.clone()).collect()
    }
}

impl Books {
    pub async fn load(
        connection: &mut PgConnection,
        id: TenantId,
        reach: Reach,
    ) -> sqlx::Result<Self> {
        let tenant = TenantRecord::load(&mut *connection, id).await?;
        let versions = plans::versions_of(&mut *connection, [&tenant]).await?;
        // The name by which the query refers to it.
        type Cut = Cutoff;
        let progress = sqlx::query!(
            r#"select last_cut as "last_cut!: Json<Cut>", closed_until, old_step_rule_until, coalesce((
                   select basis ->> 'last_subscription_id' from statements where tenant_id = $1 order by number desc limit 1
               )::bigint, 0) as "last_billed_subscription!"
               from books where tenant_id = $1 and last_cut is not null"#,
            id.0
        );
        let progress = progress.fetch_optional(&mut *connection).await?;
        let (contract, late) = (tenant.contract(&versions), Notes::read(connection, id).await?);
        let closed_until = progress.as_ref().map_or(contract.opens_at(), |row| row.closed_until);
        let horizon = match reach {
            Reach::Changes => {
                // A process whose clock is behind can date a plan change in a closed period.
                let billed = progress.as_ref().map_or(0, |row| row.last_billed_subscription);
                let changes = tenant.timeline.iter().filter(|terms| terms.id.0 > billed);
                let changed = changes.map(|terms| terms.starts_at).chain(late.earliest);
                RepricingHorizon::new(&contract, changed.fold(closed_until - RECENT, Time::min))
            }
            Reach::All => RepricingHorizon::ALL,
        };
        let (mut book, made) =
            (BilledSoFar::new(closed_until, horizon), load_made(connection, id, horizon).await?);
        made.iter().for_each(|made| book.enter(&made.draft));
        Ok(Self {
            old_step_rule_until: progress
                .as_ref()
                .map_or(Time::EPOCH, |row| row.old_step_rule_until),
            last_cut: progress.map(|row| row.last_cut.0),
            ledger: crate::daily_usage::read(connection, &tenant, horizon.months).await?,
            adjustments: adjustments::all(connection, id, reach == Reach::Changes).await?,
            tenant,
            versions,
            made,
            book,
            late,
        })
    }

    pub fn next_cut(&self) -> Cutoff {
        self.tenant.contract(&self.versions).next_cutoff(self.last_cut)
    }

    /// The next statement's id, and a draft of its period with nothing on it.
    pub fn blank(&self) -> (String, Draft) {
        let (cut, start) = (self.next_cut(), self.book.closed_until);
        let period = Interval { start, end: cut.at.max(start) };
        (statement_id(&self.tenant.public_id, period, cut, 0), Draft::new(period, None))
    }

    /// Makes the statements of the next cut.
    pub fn advance(&mut self) -> Result<Vec<Made>, TooLarge> {
        let (cut, old_step_rule_until) = (self.next_cut(), self.old_step_rule_until);
        let contract = Contract { old_step_rule_until, ..self.tenant.contract(&self.versions) };
        let occasion = Circumstances {
            cut,
            closed_until: self.book.closed_until,
            calendars: self.tenant.calendars.clone(),
            last_subscription_id: self.tenant.last_subscription_id,
            old_step_rule_until,
        };
        let open: Vec<_> = self
            .adjustments
            .iter()
            .filter(|adjustment| adjustment.statement_id.is_none())
            .collect();
        let made = make(
            &mut self.book,
            &contract,
            &occasion,
            &self.ledger,
            &open,
            &self.tenant.public_id,
        )?;
        for adjustment in &mut self.adjustments {
            let on = made.iter().find(|made| made.adjustments.contains(&adjustment.id));
            adjustment.statement_id =
                adjustment.statement_id.take().or(on.map(|made| made.id.clone()));
        }
        self.last_cut = Some(cut);
        Ok(made)
    }
}

pub(super) fn make(
    book: &mut BilledSoFar,
    contract: &Contract,
    occasion: &Circumstances,
    ledger: &DailyUsage,
    adjustments: &[&Adjustment],
    tenant: &str,
) -> Result<Vec<Made>, TooLarge> {
    let cut = occasion.cut;
    let mut drafts: Vec<_> =
        book.close(contract, cut, ledger)?.into_iter().map(|draft| (draft, Vec::new())).collect();
    for adjustment in adjustments {
        let is_in = |(draft, _): &(Draft, _)| draft.currency == Some(adjustment.currency.0);
        if !drafts.iter().any(is_in) && cut.closes_period() {
            drafts.push((
                Draft::new(Interval { start: cut.at, end: cut.at }, Some(adjustment.currency.0)),
                Vec::new(),
            ));
        }
        if let Some((draft, ids)) = drafts.iter_mut().find(|draft| is_in(draft)) {
            let amount = adjustment.amount.0.round(adjustment.currency.0);
            let line =
                Line::new(Kind::Adjustment, adjustment.reason.clone(), draft.period, None, amount);
            draft.lines.push((LineKey::Adjustment, line));
            ids.push(adjustment.id.clone());
        }
    }
    let made = |(index, (draft, adjustments)): (usize, (Draft, _))| {
        let id = statement_id(tenant, draft.period, cut, index);
        Made { id, draft, occasion: occasion.clone(), adjustments }
    };
    Ok(drafts.into_iter().enumerate().map(made).collect())
}

/// A period's statement has the same id while it is open, however early it then closes.
fn statement_id(tenant: &str, period: Interval, cut: Cutoff, index: usize) -> String {
    let name = match period.start < cut.at {
        true => format!("{tenant} {}", period.start),
        false => format!("{tenant} {} {:?} {index}", cut.at, cut.subscription.map(|id| id.0)),
    };
    format!("stm_{}_{:012x}", tenant.trim_start_matches("ten_"), digest([name.as_bytes()]) >> 80)
}

async fn load_made(
    connection: &mut PgConnection,
    tenant: TenantId,
    horizon: RepricingHorizon,
) -> sqlx::Result<Vec<Made>> {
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
    let made = rows.fetch_all(connection).await?.into_iter().map(|row| {
        let Basis { occasion, line_keys, counted, adjustments } = row.basis.0;
        let draft = Draft {
            period: Interval { start: row.period_start, end: row.period_end },
            currency: row.currency.map(|currency| currency.0),
            lines: line_keys.into_iter().zip(row.lines.0).collect(),
            usage: row.usage.0,
            counted,
        };
        Made { id: row.id, draft, occasion, adjustments }
    });
    Ok(made.collect())
}
