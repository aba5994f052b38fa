//! Everything that one tenant's statements are made from, and the step from one cutoff to the next.

use kontingent_catalog::{plans, tenants::TenantRecord};
use kontingent_domain::{
    Interval, TenantId, Time, TooLarge, Versions,
    bill::{BilledSoFar, Contract, Cutoff, DailyUsage, Draft, RepricingHorizon},
};
use sqlx::{PgConnection, types::Json};

use super::{
    final_statement::{Conditions, FinalStatement, load_final_statements, make_statements},
    id::statement_id,
    late_usage::{LateUsageNotes, RECENT},
};
use crate::adjustments::{self, Adjustment};

/// A tenant's billing, as far back as the *horizon*: the start of the oldest month that has to be
/// priced again. The table `books` stores how far it has been closed.
pub(super) struct BillingState {
    pub tenant: TenantRecord,
    pub versions: Versions,
    /// The final statements that bill anything since the horizon, in order.
    pub final_statements: Vec<FinalStatement>,
    /// `None` until the tenant's first cutoff.
    pub last_cutoff: Option<Cutoff>,
    /// What the statements so far have billed.
    pub book: BilledSoFar,
    /// The ledger's usage since the horizon.
    pub usage: DailyUsage,
    pub late_usage: LateUsageNotes,
    /// The open adjustments. With `History::All`, also those on final statements.
    pub adjustments: Vec<Adjustment>,
    /// See [`Contract::old_step_rule_until`].
    old_step_rule_until: Time,
}

/// How much of a tenant's past to read.
#[derive(Clone, Copy)]
pub(super) enum History {
    /// Only the months that may have changed since the last statement.
    Recent,
    All,
}

impl BillingState {
    pub async fn load(
        connection: &mut PgConnection,
        id: TenantId,
        history: History,
    ) -> sqlx::Result<Self> {
        let tenant = TenantRecord::load(&mut *connection, id).await?;
        let versions = plans::versions_of(&mut *connection, [&tenant]).await?;
        Self::of(connection, tenant, versions, history).await
    }

    /// The tenant need not be as it is stored, or stored at all.
    pub async fn of(
        connection: &mut PgConnection,
        tenant: TenantRecord,
        versions: Versions,
        history: History,
    ) -> sqlx::Result<Self> {
        let id = tenant.id;
        let progress = sqlx::query!(
            r#"select last_cut as "last_cut!: Json<Cutoff>", closed_until, old_step_rule_until, coalesce((
                   select basis ->> 'last_subscription_id' from statements where tenant_id = $1 order by number desc limit 1
               )::bigint, 0) as "last_billed_subscription!"
               from books where tenant_id = $1 and last_cut is not null"#,
            id.0
        );
        let progress = progress.fetch_optional(&mut *connection).await?;
        let (contract, late_usage) =
            (tenant.contract(&versions), LateUsageNotes::read(connection, id).await?);
        let closed_until = progress.as_ref().map_or(contract.opens_at(), |row| row.closed_until);
        let horizon = match history {
            History::Recent => {
                // A process whose clock is behind can date a plan change in a closed period.
                let billed = progress.as_ref().map_or(0, |row| row.last_billed_subscription);
                let changes =
                    tenant.timeline.iter().filter(|subscription| subscription.id.0 > billed);
                let changed =
                    changes.map(|subscription| subscription.starts_at).chain(late_usage.earliest);
                RepricingHorizon::new(&contract, changed.fold(closed_until - RECENT, Time::min))
            }
            History::All => RepricingHorizon::ALL,
        };
        let (mut book, final_statements) = (
            BilledSoFar::new(closed_until, horizon),
            load_final_statements(connection, id, horizon).await?,
        );
        final_statements.iter().for_each(|statement| book.enter(&statement.draft));
        Ok(Self {
            old_step_rule_until: progress
                .as_ref()
                .map_or(Time::EPOCH, |row| row.old_step_rule_until),
            last_cutoff: progress.map(|row| row.last_cut.0),
            usage: crate::daily_usage::read(connection, &tenant, horizon.months).await?,
            adjustments: match history {
                History::Recent => adjustments::open(connection, id).await?,
                History::All => adjustments::all(connection, id).await?,
            },
            tenant,
            versions,
            final_statements,
            book,
            late_usage,
        })
    }

    pub fn next_cutoff(&self) -> Cutoff {
        self.tenant.contract(&self.versions).next_cutoff(self.last_cutoff)
    }

    /// The next statement's id, and a draft of its period with nothing on it.
    pub fn empty_draft(&self) -> (String, Draft) {
        let (cutoff, start) = (self.next_cutoff(), self.book.closed_until);
        let period = Interval { start, end: cutoff.at.max(start) };
        (statement_id(&self.tenant.public_id, period, cutoff, 0), Draft::new(period, None))
    }

    /// Makes the statements of the next cutoff, and moves past it. This stores nothing.
    pub fn advance(&mut self) -> Result<Vec<FinalStatement>, TooLarge> {
        let (cutoff, old_step_rule_until) = (self.next_cutoff(), self.old_step_rule_until);
        let contract = Contract { old_step_rule_until, ..self.tenant.contract(&self.versions) };
        let conditions = Conditions {
            cutoff,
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
        let statements = make_statements(
            &mut self.book,
            &contract,
            &conditions,
            &self.usage,
            &open,
            &self.tenant.public_id,
        )?;
        for adjustment in &mut self.adjustments {
            let billed_on =
                statements.iter().find(|statement| statement.adjustments.contains(&adjustment.id));
            adjustment.statement_id =
                adjustment.statement_id.take().or(billed_on.map(|statement| statement.id.clone()));
        }
        self.last_cutoff = Some(cutoff);
        Ok(statements)
    }
}
