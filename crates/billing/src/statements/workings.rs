//! Recovers how a final statement's lines were calculated, by pricing it again from what it stores.

use kontingent_catalog::{plans, tenants::TenantRecord};
use kontingent_domain::{
    Time,
    bill::{BilledSoFar, RepricingHorizon},
};
use kontingent_store::Store;

use super::{Statement, final_statement::load_final_statements};

/// An open statement has its workings already. A line that would now be priced differently, which
/// `verify` reports, gets none.
pub async fn add_workings(store: &Store, statement: &mut Statement) -> sqlx::Result<()> {
    let Some(number) = statement.number else { return Ok(()) };
    let mut tx = store.postgres.snapshot().await?;
    let tenant = sqlx::query_scalar!(
        r#"select tenant_id as "id: kontingent_domain::TenantId" from statements where number = $1"#,
        number
    );
    let tenant = tenant.fetch_one(&mut *tx).await?;
    let tenant = TenantRecord::load(&mut *tx, tenant).await?;
    let versions = plans::versions_of(&mut tx, [&tenant]).await?;
    let starts = statement.lines.iter().map(|line| line.period_start);
    let since = starts.fold(statement.period_start, Time::min);
    let horizon = RepricingHorizon::new(&tenant.contract(&versions), since);
    let stored = load_final_statements(&mut tx, &[tenant.id.0], &[horizon]).await?.remove(0);

    let mut billed = BilledSoFar::new(Time::EPOCH, horizon);
    for together in stored.chunk_by(|a, b| a.conditions.cutoff == b.conditions.cutoff) {
        let before = together.iter().any(|one| one.id == statement.id).then(|| billed.clone());
        together.iter().for_each(|one| billed.enter(&one.draft));
        let Some(mut before) = before else { continue };

        let conditions = &together[0].conditions;
        before.closed_until = conditions.closed_until;
        let known = conditions.known_subscriptions(&tenant);
        let contract = conditions.contract(&tenant, &known, &versions);
        let drafts =
            before.close(&contract, conditions.cutoff, &billed.counted).unwrap_or_default();
        let mut again: Vec<_> = drafts.into_iter().flat_map(|draft| draft.lines).collect();
        for line in &mut statement.lines {
            if let Some(same) =
                again.iter().position(|(_, again)| again.without_workings() == *line)
            {
                *line = again.remove(same).1;
            }
        }
        break;
    }
    Ok(())
}
