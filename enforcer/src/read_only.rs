//! Reads counters without charging them, by a dry run of a check that asks for nothing.

use std::sync::Arc;

use kontingent_counters::{Check, CheckResult, Claim, Enforcement, Verdict};
use kontingent_domain::Counter;
use kontingent_ledger::{Entry, Usage};

use crate::{Enforcer, claims, snapshot::SPEND};

impl Enforcer {
    /// A check on the counters that this usage touches and that `is_wanted` picks.
    pub(crate) fn read_only_check(
        &self,
        usage: Usage,
        is_wanted: impl Fn(&Counter) -> bool,
    ) -> Arc<Check> {
        let claims =
            claims::of_usage(&self.snapshot.read(), &usage, self.store.clock.now()).into_iter();
        let claims = claims
            .filter(|claim| {
                claim.enforcement != Enforcement::CountOnly
                    && (is_wanted(&claim.counter) || Arc::ptr_eq(&claim.counter, &SPEND))
            })
            .map(|claim| Claim { n: 0, ..claim });
        dry_run(usage, claims.collect())
    }

    /// The result of a `read_only_check`, or `None` if its counters cannot be read right now.
    pub(crate) async fn read_counters(&self, check: &Arc<Check>) -> Option<CheckResult> {
        Some(self.counters.decide(check).await).filter(|own| own.verdict == Verdict::Admitted)
    }
}

pub(crate) fn dry_run(usage: Usage, claims: Vec<Claim>) -> Arc<Check> {
    let entry = Some(Entry::Checked(usage));
    Arc::new(Check { entry, claims, dry_run: true, ..Check::default() })
}
