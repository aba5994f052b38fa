//! Prices every final statement again.

use kontingent_catalog::tenants::TenantRecord;
use kontingent_domain::{
    Amount, TenantId,
    bill::{BilledSoFar, Contract, DailyUsage, RepricingHorizon},
};
use kontingent_store::Store;

use super::billing_state::{Books, Reach, make};

#[derive(Debug, Default)]
pub struct Verified {
    pub statements: usize,
    /// Each says whose statement it is, and what is wrong.
    pub wrong: Vec<String>,
    /// The tenants whose next statement cannot be made, with the reason.
    pub unclosed: Vec<String>,
}

pub async fn verify(store: &Store) -> sqlx::Result<Verified> {
    let pool = &store.postgres.pool;
    let books = sqlx::query!(
        r#"select id as "id: TenantId", coalesce(name, public_id) as "name!", failure,
               exists (select from statements where tenant_id = tenants.id) as "has_statements!"
           from tenants left join books on tenant_id = id order by id"#
    );
    let mut verified = Verified::default();
    for tenant in books.fetch_all(pool).await? {
        verified
            .unclosed
            .extend(tenant.failure.map(|failure| format!("{}: {failure}", tenant.name)));
        if !tenant.has_statements {
            continue;
        }
        let mut tx = store.postgres.snapshot().await?;
        match Books::load(&mut tx, tenant.id, Reach::All).await {
            Ok(books) => {
                verified.statements += books.made.len();
                verified.wrong.extend(
                    faults(&books).into_iter().map(|fault| format!("{}: {fault}", tenant.name)),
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

/// A statement priced what the ledger had when it was made, which the ledger must still have.
/// Whatever that has gained since is late usage, for the next statement.
fn faults(Books { tenant, versions, made, ledger, adjustments, .. }: &Books) -> Vec<String> {
    let (mut faults, mut book) =
        (Vec::new(), BilledSoFar::new(tenant.contract(versions).opens_at(), RepricingHorizon::ALL));
    for stored in made.chunk_by(|a, b| a.occasion.cut == b.occasion.cut) {
        let (occasion, mut again) = (&stored[0].occasion, book.clone());
        stored.iter().for_each(|stored| book.enter(&stored.draft));
        again.closed_until = occasion.closed_until;
        let known: Vec<_> = tenant
            .timeline
            .iter()
            .filter(|terms| terms.id <= occasion.last_subscription_id)
            .cloned()
            .collect();
        let contract = Contract {
            calendars: &occasion.calendars,
            subscriptions: &known,
            old_step_rule_until: occasion.old_step_rule_until,
            ..tenant.contract(versions)
        };
        let is_on_it = |id: &String| stored.iter().any(|stored| stored.id == *id);
        let adjustments: Vec<_> = adjustments
            .iter()
            .filter(|one| one.statement_id.as_ref().is_some_and(is_on_it))
            .collect();
        match make(&mut again, &contract, occasion, &book.counted, &adjustments, &tenant.public_id)
        {
            Ok(again) if again == stored => {}
            Ok(again) => {
                let totals = |all: &[super::billing_state::Made]| {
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
    }
    faults.extend(missing(tenant, &book.counted, ledger));
    faults
}

fn missing(
    tenant: &TenantRecord,
    billed: &DailyUsage,
    ledger: &DailyUsage,
) -> impl Iterator<Item = String> {
    billed.0.iter().filter_map(|(place, billed)| {
        let has = ledger.0.get(place).copied().unwrap_or_default();
        let covers = |has: Amount, billed: Amount| has.combine(billed, i64::min) == billed;
        (!covers(has.used, billed.used) || !covers(has.refunded, billed.refunded)).then(|| {
            let (day, units) =
                (tenant.calendars.date(place.day), |gross: kontingent_domain::bill::GrossUsage| {
                    gross.used.units - gross.refunded.units
                });
            format!(
                "{} on {day} was billed as {} units, but the ledger has {}",
                place.operation,
                units(*billed),
                units(has)
            )
        })
    })
}
