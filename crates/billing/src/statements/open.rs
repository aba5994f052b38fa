//! Computes a tenant's open statements, by taking the steps of closing without storing anything.

use kontingent_domain::{TenantId, Time, bill::Draft};
use sqlx::PgConnection;

use super::{
    Statement, Status,
    billing_state::{BillingState, History},
};

/// The statements that wait to become final, and then the current period's, as it would close with
/// no more usage. If one cannot be computed, it has a `failure` and ends the list.
pub(super) async fn open_statements(
    connection: &mut PgConnection,
    tenant: TenantId,
    now: Time,
) -> sqlx::Result<Vec<Statement>> {
    let (mut state, mut open) =
        (BillingState::load(connection, tenant, History::Recent).await?, Vec::new());
    loop {
        let cutoff = state.next_cutoff();
        let statements = match state.advance() {
            Ok(statements) => statements,
            Err(failure) => {
                let (id, draft) = state.empty_draft();
                open.push(Statement {
                    failure: Some(failure.to_string()),
                    ..open_statement(&state, id, draft)
                });
                return Ok(open);
            }
        };
        let closes_period = cutoff.closes_period();
        if closes_period || cutoff.at <= now {
            open.extend(
                statements.into_iter().map(|one| open_statement(&state, one.id, one.draft)),
            );
        }
        if closes_period && cutoff.at > now {
            return Ok(open);
        }
    }
}

pub(super) fn open_statement(
    BillingState { tenant, .. }: &BillingState,
    id: String,
    draft: Draft,
) -> Statement {
    Statement {
        number: None,
        tenant: tenant.name.as_deref().map(Into::into),
        tenant_id: tenant.public_id.clone(),
        billing_reference: tenant.billing_reference.as_deref().map(Into::into),
        status: Status::Open,
        period_start: draft.period.start,
        period_end: draft.period.end,
        currency: draft.currency,
        total: draft.total(),
        lines: draft.lines.into_iter().map(|(_, line)| line).collect(),
        usage: draft.usage,
        credit: draft.credit,
        finalized_at: None,
        failure: None,
        id,
    }
}
