//! Everything that one tenant's statements are made from, and the step from one cutoff to the next.

use std::sync::Arc;

use kontingent_catalog::{plans, tenants::TenantRecord};
use kontingent_domain::{
    Currency, Interval, TenantId, Time, TooLarge, Versions,
    bill::{
        BilledSoFar, Contract, Credit, CreditBook, Cutoff, DailyUsage, Draft, RepricingHorizon,
        Standing,
    },
};
use serde_json::{Value, json};
use sqlx::{PgConnection, types::Json};

use super::{
    final_statement::{Conditions, FinalStatement, load_final_statements, make_statements},
    id::statement_id,
    late_usage::{LateUsageNotes, RECENT},
};
use crate::adjustments::{self, Adjustment};

/// A tenant's billing, as far back as the *horizon*: the start of the oldest month that has to be
/// priced again. The table `books` stores how far it has been closed.
pub(crate) struct BillingState {
    pub tenant: TenantRecord,
    /// With only what it takes to price `usage`.
    pub versions: Arc<Versions>,
    /// The final statements that bill anything since the horizon, in order.
    pub(super) final_statements: Vec<FinalStatement>,
    /// `None` until the tenant's first cutoff.
    pub last_cutoff: Option<Cutoff>,
    /// What the statements so far have billed.
    pub book: BilledSoFar,
    /// The ledger's usage since the horizon.
    pub usage: DailyUsage,
    pub(super) late_usage: LateUsageNotes,
    /// The open adjustments. With `History::All`, also those on final statements.
    pub adjustments: Vec<Adjustment>,
    /// Those that `book` has not finished with. With `History::All`, all.
    pub credits: Vec<Credit>,
    /// See [`Contract::old_step_rule_until`].
    old_step_rule_until: Time,
}

/// How much of a tenant's past to read.
#[derive(Clone, Copy)]
pub(crate) enum History {
    /// Only the months that may have changed since the last statement.
    Recent,
    All,
}

/// A row of `books`.
struct Progress {
    last_cut: Option<Json<Cutoff>>,
    closed_until: Option<Time>,
    old_step_rule_until: Option<Time>,
    credit: Option<Json<CreditBook>>,
    last_billed_subscription: Option<i64>,
    has_yearly_charge: bool,
}

impl Progress {
    async fn read(connection: &mut PgConnection, tenants: &[i64]) -> sqlx::Result<Vec<Self>> {
        sqlx::query_as!(
            Self,
            r#"select last_cut as "last_cut?: _", closed_until as "closed_until?",
                      old_step_rule_until as "old_step_rule_until?", credit as "credit?: _", (
                          select basis ->> 'last_subscription_id' from statements where tenant_id = t.id order by number desc limit 1
                      )::bigint as last_billed_subscription, exists (
                          select from (select distinct plan_version_id, pricing from subscriptions where tenant_id = t.id) s
                          where coalesce(pricing, (select definition -> 'pricing' from plan_versions where id = plan_version_id))
                              @? '$.charges.*.period ? (@ == "year")'
                      ) as "has_yearly_charge!"
               from unnest($1::bigint[]) with ordinality as t (id, position)
               left join lateral (select * from books where tenant_id = t.id and last_cut is not null offset 0) own on true
               order by position"#,
            tenants
        )
        .fetch_all(connection)
        .await
    }

    /// What is billed so far, before any statement has been entered. `versions` needs the tenant's only
    /// if it has a yearly charge.
    fn book(
        &self,
        tenant: &TenantRecord,
        versions: &Versions,
        late_usage: &LateUsageNotes,
        history: History,
    ) -> (BilledSoFar, RepricingHorizon) {
        let contract = tenant.contract(versions);
        let closed_until = self.closed_until.unwrap_or(contract.opens_at());
        // A process whose clock is behind can date a plan change in a closed period.
        let billed = self.last_billed_subscription.unwrap_or(0);
        let changes = tenant.timeline.iter().filter(|subscription| subscription.id.0 > billed);
        let changed = changes.map(|subscription| subscription.starts_at).chain(late_usage.earliest);
        let horizon = match history {
            History::Recent => {
                RepricingHorizon::new(&contract, changed.fold(closed_until - RECENT, Time::min))
            }
            History::All => RepricingHorizon::ALL,
        };
        let mut book = BilledSoFar::new(closed_until, horizon);
        book.credit = self.credit.as_deref().cloned().unwrap_or_default();
        (book, horizon)
    }
}

impl BillingState {
    pub async fn load(
        connection: &mut PgConnection,
        id: TenantId,
        history: History,
    ) -> sqlx::Result<Self> {
        let tenant = TenantRecord::load(&mut *connection, id).await?;
        Self::of(connection, tenant, history).await
    }

    /// The tenant need not be as it is stored, or stored at all.
    pub async fn of(
        connection: &mut PgConnection,
        tenant: TenantRecord,
        history: History,
    ) -> sqlx::Result<Self> {
        let mut state =
            Self::without_adjustments(connection, vec![tenant], history).await?.remove(0);
        state.adjustments = match history {
            History::Recent => adjustments::open(connection, state.tenant.id).await?,
            History::All => adjustments::all(connection, state.tenant.id).await?,
        };
        Ok(state)
    }

    /// Takes as many queries for many tenants as for one.
    pub async fn without_adjustments(
        connection: &mut PgConnection,
        tenants: Vec<TenantRecord>,
        history: History,
    ) -> sqlx::Result<Vec<Self>> {
        let ids: Vec<_> = tenants.iter().map(|tenant| tenant.id.0).collect();
        let progress = Progress::read(connection, &ids).await?;
        let late_usage = LateUsageNotes::read(connection, &ids).await?;
        let yearly_versions = match progress.iter().any(|own| own.has_yearly_charge) {
            true => plans::versions_for_pricing(connection, &tenants, &Default::default()).await?,
            false => Versions::default(),
        };
        let (books, horizons): (Vec<_>, Vec<_>) = (0..ids.len())
            .map(|at| progress[at].book(&tenants[at], &yearly_versions, &late_usage[at], history))
            .unzip();
        let statements = load_final_statements(connection, &ids, &horizons).await?;
        let since: Vec<_> = horizons.iter().map(|horizon| horizon.months).collect();
        let usage = crate::daily_usage::read_all(connection, &tenants, &since).await?;
        let credits =
            load_credits(connection, &ids, &books, matches!(history, History::All)).await?;
        let counted = statements.iter().flatten().map(|statement| &statement.draft.counted);
        let operations =
            usage.iter().chain(counted).flat_map(|usage| usage.0.keys()).map(|key| &*key.operation);
        let versions = Arc::new(
            plans::versions_for_pricing(connection, &tenants, &operations.collect()).await?,
        );
        let stored = statements.into_iter().zip(usage).zip(credits).zip(late_usage);
        let states = tenants.into_iter().zip(progress).zip(books).zip(stored).map(
            |(
                ((tenant, progress), mut book),
                (((final_statements, usage), credits), late_usage),
            )| {
                final_statements.iter().for_each(|statement| book.enter(&statement.draft));
                Self {
                    old_step_rule_until: progress.old_step_rule_until.unwrap_or(Time::EPOCH),
                    last_cutoff: progress.last_cut.map(|cutoff| cutoff.0),
                    versions: versions.clone(),
                    adjustments: Vec::new(),
                    tenant,
                    final_statements,
                    book,
                    usage,
                    credits,
                    late_usage,
                }
            },
        );
        Ok(states.collect())
    }

    /// The tenant's credit in one currency at `now`. It moves past the cutoffs up to then.
    pub fn standing(&mut self, currency: Currency, now: Time) -> Result<Standing, TooLarge> {
        let now = self.tenant.timeline.effective_now(now);
        while self.next_cutoff().at <= now {
            self.advance()?;
        }
        let contract = Contract { credits: &self.credits, ..self.tenant.contract(&self.versions) };
        let contract = Contract { old_step_rule_until: self.old_step_rule_until, ..contract };
        self.book.standing(&contract, currency, now, &self.usage)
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
    pub(super) fn advance(&mut self) -> Result<Vec<FinalStatement>, TooLarge> {
        let (cutoff, old_step_rule_until) = (self.next_cutoff(), self.old_step_rule_until);
        let contract = Contract {
            old_step_rule_until,
            credits: &self.credits,
            ..self.tenant.contract(&self.versions)
        };
        let conditions = Conditions {
            cutoff,
            closed_until: self.book.closed_until,
            calendars: self.tenant.calendars.clone(),
            last_subscription_id: self.tenant.last_subscription_id,
            discounts: self.tenant.discounts.clone(),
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

/// Each tenant's credits, oldest first: `all`, or those that its book has not finished with.
async fn load_credits(
    connection: &mut PgConnection,
    tenants: &[i64],
    books: &[BilledSoFar],
    all: bool,
) -> sqlx::Result<Vec<Vec<Credit>>> {
    let wanted = tenants.iter().zip(books).map(|(id, BilledSoFar { credit, .. })| {
        let open: Vec<_> = credit.left.keys().chain(credit.last_draws.iter().map(|(id, _)| id)).collect();
        json!({"id": id, "since": credit.until.filter(|_| !all).unwrap_or(Time::EPOCH), "open": open})
    });
    let rows = sqlx::query_scalar!(
        r#"select coalesce((
               select jsonb_agg(to_jsonb(c) || jsonb_build_object('amount', amount::text, 'voided', voided::text) order by position)
               from (
                   select * from credits where tenant_id = t.id and created_at >= since
                   union
                   select * from credits where tenant_id = t.id and id = any(open)
               ) c
           ), '[]') as "credits!: Json<Vec<Credit>>"
           from rows from (jsonb_to_recordset($1) as (id bigint, since timestamptz, open text[])) with ordinality t
           order by ordinality"#,
        wanted.collect::<Value>(),
    );
    Ok(rows.fetch_all(connection).await?.into_iter().map(|credits| credits.0).collect())
}
