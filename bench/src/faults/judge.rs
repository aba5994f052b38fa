//! The guarantees, as bounds on each piece of work and on each tenant's and each user's quota.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use super::{
    history::{History, Loss},
    parameters::{PROJECT_BUDGET, QUOTA, RESERVE_MS, USER_QUOTA, plan_of, project_of},
    plans::Changes,
    work::{Answer, Attempt, Kind, Work},
};

/// For enforcers to notice that a store is back.
const AFTERMATH: Duration = Duration::from_secs(1);

impl Attempt {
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
    fn hit_by<'a>(&self, losses: &'a [Loss]) -> impl Iterator<Item = &'a Loss> {
        losses.iter().filter(|loss| loss.tenants[self.tenant as usize])
    }

    /// "Billed once": the units that the ledger may have of it.
    fn may_be_billed(&self, history: &History) -> RangeInclusive<i64> {
        // A degraded replay could not be checked against the stores, so it may replay the cancelled
        // reservation.
        let is_doubtful = |attempt: &Attempt| {
            attempt.answer == Answer::Admitted { replayed: true } && attempt.degraded
        };
        if self.follows_cancellation && self.attempts.iter().any(is_doubtful) {
            return 0..=self.quantity;
        } else if let Some((units, _)) = self.settled {
            return units..=units;
        }
        let is_safe = |attempt: &&Attempt| {
            let only_in_memory = self.allows_on_outage && attempt.degraded;
            let hold_lost = self.kind == Kind::Reservation
                && self.hit_by(&history.losses).any(|loss| attempt.held_at(loss));
            let both_lost = attempt.died_with(history)
                && (only_in_memory
                    || self.hit_by(&history.losses).any(|loss| attempt.unposted_at(loss)));
            attempt.is_admitted() && !hold_lost && !both_lost
        };
        let is_possible = |attempt: &Attempt| match attempt.answer {
            Answer::Admitted { .. } | Answer::None => true,
            Answer::Unavailable => self.has_key || attempt.died_with(history),
            // One that was refused without Redis may have reached it all the same.
            Answer::Refused { .. } | Answer::Conflict => {
                self.allows_on_outage
                    && attempt.degraded
                    && (self.has_key || attempt.died_with(history))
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
        self.attempts.iter().any(|attempt| {
            attempt.is_admitted() && attempt.degraded
                || self.has_key && attempt.is_unanswered()
                || self
                    .hit_by(&history.losses)
                    .chain(self.hit_by(&history.moves))
                    .any(|loss| is_lost(attempt, loss))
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
pub fn judge(
    work: &[Work],
    history: &History,
    changes: &Changes,
    ledger: Vec<(i64, String, i64)>,
) -> Vec<String> {
    let mut counters = BTreeMap::<_, Vec<_>>::new();
    for work in work {
        for user in [None, Some(work.user.as_deref().unwrap_or_default())] {
            counters.entry((work.tenant, user)).or_default().push(work);
        }
    }
    let (mut violations, mut reached) =
        (judge_ledger(work, history, ledger), BTreeMap::<_, [usize; 2]>::new());
    for (&(tenant, user), work) in &counters {
        let quota = match user {
            None => Quota { name: format!("t{tenant}"), is_per_user: false, max: QUOTA, starts: 1 },
            Some(user) if project_of(tenant, user).is_some() => Quota {
                name: format!("t{tenant}'s project {user}"),
                is_per_user: true,
                max: PROJECT_BUDGET,
                starts: 1,
            },
            Some(user) => Quota {
                name: format!("t{tenant}'s user {user:?}"),
                is_per_user: true,
                max: USER_QUOTA,
                // No plan change resets a budget.
                starts: 1 + changes
                    .resets
                    .get(&tenant)
                    .filter(|_| plan_of(tenant) != "budget")
                    .unwrap_or(&0),
            },
        };
        if let Some(is_exact) = judge_quota(&quota, work, history, &mut violations) {
            let whose = user
                .map_or("tenants", |user| project_of(tenant, user).map_or("users", |_| "projects"));
            reached.entry((plan_of(tenant), whose)).or_default()[usize::from(is_exact)] += 1;
        }
    }
    for ((plan, whose), [excused, exact]) in reached {
        println!(
            "On {plan} plans: {exact} {whose} reached their limit with no overshoot allowed, and {excused} with some allowed."
        );
    }
    let count = |is_it: fn(&Work) -> bool| work.iter().filter(|work| is_it(work)).count();
    println!(
        "Reservations: {} retried under their key, {} of them after a cancellation, and {} ended after their expiry.",
        count(|work| work.kind == Kind::Reservation
            && (work.attempts.len() > 1 || work.follows_cancellation)),
        count(|work| work.follows_cancellation),
        count(|work| work.kind == Kind::Reservation
            && work.settled.is_some_and(
                |(_, at)| at > work.attempts[0].ended + Duration::from_millis(RESERVE_MS)
            )),
    );
    violations
}

struct Quota {
    name: String,
    is_per_user: bool,
    max: i64,
    /// How often its count may have started from zero.
    starts: i64,
}

fn judge_ledger(work: &[Work], history: &History, ledger: Vec<(i64, String, i64)>) -> Vec<String> {
    // The least, the most, and the ledger's; and the work that they come from.
    let mut lines = BTreeMap::<_, ([i64; 3], Vec<&Work>)>::new();
    for work in work {
        let (bounds, (line, own)) = (
            work.may_be_billed(history),
            lines.entry((work.tenant, work.user.clone().unwrap_or_default())).or_default(),
        );
        (line[0], line[1]) = (line[0] + bounds.start(), line[1] + bounds.end());
        own.push(work);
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
            format!("t{tenant} is billed {billed}, not {least} to {most}{}", evidence(work))
        })
        .collect()
}

/// The work behind a violation, a line each. A whole tenant has too much to read.
fn evidence(work: &[&Work]) -> String {
    work.iter().take(300).map(|work| format!("\n    {work:?}")).collect()
}

/// If the quota was reached, returns whether that had to be exact.
fn judge_quota(
    Quota { name, is_per_user, max, starts }: &Quota,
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
    if firm > max * starts {
        violations.push(format!(
            "{name} was admitted {firm} units that nothing excuses{}",
            evidence(work)
        ));
    }

    // "Exact": with healthy stores, only a quota that can be spent refuses.
    let attempts =
        || work.iter().flat_map(|work| work.attempts.iter().map(move |attempt| (work, attempt)));
    let (refused, refusal) = attempts()
        .filter(|(_, attempt)| match attempt.answer {
            Answer::Refused { by_user, .. } if *is_per_user => by_user,
            Answer::Refused { by_tenant, .. } => by_tenant,
            _ => false,
        })
        .min_by_key(|(_, attempt)| attempt.ended)?;
    if !attempts().any(|(_, attempt)| attempt.degraded || attempt.is_troubled(history)) {
        let may_count = |work: &&&Work| {
            work.attempts
                .iter()
                .any(|attempt| !attempt.is_refused() && attempt.sent <= refusal.ended)
        };
        let units = |work: &&Work| {
            work.settled
                .filter(|(_, at)| *at < refusal.sent)
                .map_or(work.quantity, |(units, _)| units)
        };
        let most: i64 = work.iter().filter(may_count).map(units).sum();
        if most + refused.quantity <= *max {
            violations.push(format!(
                "{name} was refused {} units with at most {most} used",
                refused.quantity
            ));
        }
    }
    Some(!admitted().any(|work| work.may_overshoot(history)))
}
