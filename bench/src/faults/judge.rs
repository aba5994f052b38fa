//! The guarantees, as bounds on each piece of work and on each tenant's quota.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use super::{
    QUOTA,
    clients::{Answer, Attempt, Kind, Work},
    history::{History, Loss},
};

/// For enforcers to notice that a store is back.
const AFTERMATH: Duration = Duration::from_secs(1);

impl Attempt {
    fn is_admitted(&self) -> bool {
        matches!(self.answer, Answer::Admitted { .. })
    }

    fn is_degraded(&self) -> bool {
        self.answer == Answer::Admitted { degraded: true }
    }

    /// Its enforcer may have died with it unposted.
    fn died_with(&self, history: &History) -> bool {
        history.deaths[self.enforcer].as_ref().is_some_and(|death| self.ended >= death.posted_until)
    }

    fn unposted_at(&self, loss: &Loss) -> bool {
        self.sent <= loss.ended
            && loss.posted_until.get(self.enforcer).is_some_and(|posted| self.ended >= *posted)
    }

    fn held_at(&self, loss: &Loss) -> bool {
        self.sent <= loss.ended && self.ended >= loss.holds_from.min(loss.began)
    }
}

impl Work {
    /// "Billed once": the units that the ledger may have of it.
    fn may_be_billed(&self, history: &History) -> RangeInclusive<i64> {
        if let Some((units, _)) = self.settled {
            return units..=units;
        }
        let is_safe = |attempt: &&Attempt| {
            let only_in_memory = self.is_lenient && attempt.is_degraded();
            let hold_lost = self.kind == Kind::Reservation
                && history.losses.iter().any(|loss| attempt.held_at(loss));
            let both_lost = attempt.died_with(history)
                && (only_in_memory || history.losses.iter().any(|loss| attempt.unposted_at(loss)));
            attempt.is_admitted() && !hold_lost && !both_lost
        };
        let is_possible = |attempt: &Attempt| match attempt.answer {
            Answer::Admitted { .. } | Answer::None => true,
            Answer::Unavailable => self.kind == Kind::Keyed || attempt.died_with(history),
            // One that was refused without Redis may have reached it all the same.
            Answer::Refused => {
                self.is_lenient
                    && (self.kind == Kind::Keyed || attempt.died_with(history))
                    && attempt.is_troubled(history)
            }
        };
        let least = self.attempts.iter().find(is_safe).map_or(0, |_| self.quantity);
        least..=if self.attempts.iter().any(is_possible) { self.quantity } else { 0 }
    }

    /// "Quotas survive Redis": whether it may be what takes its tenant over the quota.
    fn may_overshoot(&self, history: &History) -> bool {
        let is_lost = |attempt: &Attempt, loss| match self.kind {
            Kind::Reservation => attempt.held_at(loss) || attempt.unposted_at(loss),
            _ => attempt.unposted_at(loss),
        };
        let is_unanswered = |attempt: &Attempt| {
            self.kind == Kind::Keyed && matches!(attempt.answer, Answer::Unavailable | Answer::None)
        };
        self.attempts.iter().any(|attempt| {
            attempt.is_degraded()
                || is_unanswered(attempt)
                || history.losses.iter().any(|loss| is_lost(attempt, loss))
        })
    }
}

impl Attempt {
    fn is_troubled(&self, history: &History) -> bool {
        history
            .troubles
            .iter()
            .any(|(from, to)| self.ended >= *from && self.sent <= *to + AFTERMATH)
    }
}

/// Returns each broken promise. The ledger is units by tenant and user.
pub fn judge(work: &[Work], history: &History, ledger: Vec<(i64, String, i64)>) -> Vec<String> {
    let mut tenants = BTreeMap::<_, Vec<_>>::new();
    work.iter().for_each(|work| tenants.entry(work.tenant).or_default().push(work));
    let mut violations = judge_ledger(work, history, ledger);
    let judged: Vec<_> = tenants
        .iter()
        .map(|(tenant, work)| judge_quota(*tenant, work, history, &mut violations))
        .collect();
    let count = |wanted| judged.iter().filter(|judged| **judged == wanted).count();
    println!(
        "Quotas: {} tenants reached theirs with no overshoot allowed, and {} with some allowed.",
        count(Some(true)),
        count(Some(false))
    );
    violations
}

fn judge_ledger(work: &[Work], history: &History, ledger: Vec<(i64, String, i64)>) -> Vec<String> {
    // The least, the most, and the ledger's.
    let mut lines = BTreeMap::<_, ([i64; 3], Option<&Work>)>::new();
    for work in work {
        let (bounds, (line, example)) = (
            work.may_be_billed(history),
            lines.entry((work.tenant, work.user.clone().unwrap_or_default())).or_default(),
        );
        (line[0], line[1], *example) = (
            line[0] + bounds.start(),
            line[1] + bounds.end(),
            Some(work).filter(|work| work.user.is_some()),
        );
    }
    for (tenant, user, units) in ledger {
        lines.entry((tenant as u64, user)).or_default().0[2] = units;
    }
    let [least, most, billed] =
        [0, 1, 2].map(|index| lines.values().map(|(line, _)| line[index]).sum::<i64>());
    println!(
        "Ledger: {billed} units. The clients' tally makes {least} certain, and leaves {} open.",
        most - least
    );
    let wrong =
        lines.iter().filter(|(_, ([least, most, billed], _))| !(least..=most).contains(&billed));
    wrong
        .map(|((tenant, _), ([least, most, billed], work))| {
            format!("t{tenant} is billed {billed}, not {least} to {most}, for {work:?}")
        })
        .collect()
}

/// If the tenant met its quota, returns whether that had to be exact.
fn judge_quota(
    tenant: u64,
    work: &[&Work],
    history: &History,
    violations: &mut Vec<String>,
) -> Option<bool> {
    let admitted = || {
        work.iter().filter(|work| {
            work.kind != Kind::Event && work.attempts.iter().any(Attempt::is_admitted)
        })
    };
    let firm: i64 = admitted()
        .filter(|work| !work.may_overshoot(history))
        .map(|work| work.settled.map_or(work.quantity, |(units, _)| units))
        .sum();
    if firm > QUOTA {
        violations.push(format!("t{tenant} was admitted {firm} units that nothing excuses"));
    }

    // "Exact": with healthy stores, only a quota that can be spent refuses.
    let attempts =
        || work.iter().flat_map(|work| work.attempts.iter().map(move |attempt| (work, attempt)));
    let (refused, refusal) = attempts()
        .filter(|(_, attempt)| attempt.answer == Answer::Refused)
        .min_by_key(|(_, attempt)| attempt.ended)?;
    if !attempts().any(|(_, attempt)| attempt.is_troubled(history)) {
        let may_count = |work: &&&Work| {
            work.attempts
                .iter()
                .any(|attempt| attempt.answer != Answer::Refused && attempt.sent <= refusal.ended)
        };
        let units = |work: &&Work| {
            work.settled
                .filter(|(_, at)| *at < refusal.sent)
                .map_or(work.quantity, |(units, _)| units)
        };
        let most: i64 = work.iter().filter(may_count).map(units).sum();
        if most + refused.quantity <= QUOTA {
            violations.push(format!(
                "t{tenant} was refused {} units with at most {most} used",
                refused.quantity
            ));
        }
    }
    Some(!admitted().any(|work| work.may_overshoot(history)))
}
