//! `kontingent verify`: prices every final statement again, and checks it against the ledger.

use kontingent_catalog::tenants::TenantRecord;
use kontingent_domain::{
    Amount, TenantId,
    bill::Contract,
    bill::{BilledSoFar, DailyUsage, GrossUsage, RepricingHorizon},
};
use kontingent_store::Store;

use super::{
    billing_state::{BillingState, History},
    final_statement::{FinalStatement, make_statements},
};

#[derive(Debug, Default)]
pub struct Verified {
    /// How many statements were checked.
    pub statements: usize,
    /// A message for each fault, which says whose statement it is and what is wrong.
    pub wrong: Vec<String>,
    /// The tenants whose next statement cannot be made, with the reason.
    pub unclosed: Vec<String>,
}

pub async fn verify(store: &Store) -> sqlx::Result<Verified> {
    let pool = &store.postgres.pool;
    let tenants = sqlx::query!(
        r#"select id as "id: TenantId", coalesce(name, public_id) as "name!", failure,
               exists (select from statements where tenant_id = tenants.id) as "has_statements!"
           from tenants left join books on tenant_id = id order by id"#
    );
    let mut verified = Verified::default();
    for tenant in tenants.fetch_all(pool).await? {
        verified
            .unclosed
            .extend(tenant.failure.map(|failure| format!("{}: {failure}", tenant.name)));
        if !tenant.has_statements {
            continue;
        }
        let mut tx = store.postgres.snapshot().await?;
        match BillingState::load(&mut tx, tenant.id, History::All).await {
            Ok(state) => {
                verified.statements += state.final_statements.len();
                verified.wrong.extend(
                    faults(&state).into_iter().map(|fault| format!("{}: {fault}", tenant.name)),
                );
            }
            Err(error @ sqlx::Error::ColumnDecode { .. }) => {
                verified.wrong.push(format!("{}: {error}", tenant.name))
            }
            Err(error) => return Err(error),
        }
    }
    let stored = sqlx::query_scalar!(
        r#"select format('%s: its total is not the sum of its lines', id) as "fault!" from statements
           where total <> (select coalesce(sum((line ->> 'amount')::numeric), 0) from jsonb_array_elements(lines) line)
           union all
           select format('%s numbers were given, but there are %s statements', last, count) from statement_numbers,
               (select count(*) from statements) made where last <> count"#
    );
    verified.wrong.extend(stored.fetch_all(pool).await?);
    Ok(verified)
}

/// Prices each statement from the usage that it billed, and checks that the ledger still has that
/// usage. Usage that the ledger has gained since is no fault: it is late usage, for the next
/// statement.
fn faults(
    BillingState {
        tenant,
        versions,
        final_statements,
        usage,
        adjustments,
        credits,
        book: stored_book,
        ..
    }: &BillingState,
) -> Vec<String> {
    let (mut faults, mut book) =
        (Vec::new(), BilledSoFar::new(tenant.contract(versions).opens_at(), RepricingHorizon::ALL));
    for stored in final_statements.chunk_by(|a, b| a.conditions.cutoff == b.conditions.cutoff) {
        let (conditions, mut again) = (&stored[0].conditions, book.clone());
        stored.iter().for_each(|stored| book.enter(&stored.draft));
        again.closed_until = conditions.closed_until;
        let known = conditions.known_subscriptions(tenant);
        let contract = Contract { credits, ..conditions.contract(tenant, &known, versions) };
        let is_on_it = |id: &String| stored.iter().any(|stored| stored.id == *id);
        let adjustments: Vec<_> = adjustments
            .iter()
            .filter(|one| one.statement_id.as_ref().is_some_and(is_on_it))
            .collect();
        match make_statements(
            &mut again,
            &contract,
            conditions,
            &book.counted,
            &adjustments,
            &tenant.public_id,
        ) {
            Ok(again)
                if again
                    .iter()
                    .map(FinalStatement::without_workings)
                    .eq(stored.iter().cloned()) => {}
            Ok(again) => {
                let totals = |all: &[FinalStatement]| {
                    all.iter()
                        .map(|one| one.draft.total().to_string())
                        .collect::<Vec<_>>()
                        .join(" and ")
                };
                faults.push(format!(
                    "{} differs when it is priced again: it says {}, and would say {}",
                    stored[0].id,
                    totals(stored),
                    totals(&again)
                ));
            }
            Err(error) => faults.push(format!("{}: {error}", stored[0].id)),
        }
        book.credit = again.credit;
    }
    if book.credit.left != stored_book.credit.left {
        faults.push("what its credits have left is not what its final statements say".into());
    }
    faults.extend(missing_usage(tenant, &book.counted, usage));
    faults
}

fn missing_usage(
    tenant: &TenantRecord,
    billed: &DailyUsage,
    ledger: &DailyUsage,
) -> impl Iterator<Item = String> {
    billed.0.iter().filter_map(|(place, billed)| {
        let recorded = ledger.0.get(place).copied().unwrap_or_default();
        let covers =
            |recorded: Amount, billed: Amount| recorded.combine(billed, i64::min) == billed;
        (!covers(recorded.used, billed.used) || !covers(recorded.refunded, billed.refunded)).then(
            || {
                let (day, units) = (tenant.calendars.date(place.day), |gross: GrossUsage| {
                    gross.used.units - gross.refunded.units
                });
                format!(
                    "{} on {day} was billed as {} units, but the ledger has {}",
                    place.operation,
                    units(*billed),
                    units(recorded)
                )
            },
        )
    })
}
