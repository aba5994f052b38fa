//! The steps by which a limit is introduced and taken back, as changes to a plan version's limits.
//!
//! A limit is on **trial** while it is in shadow mode. If it is to replace a limit that is in force,
//! such as `daily`, it runs beside that one as `daily-trial`.

use super::{Limit, Limits, Mode};
use crate::{Invalid, Name};

const TRIAL_SUFFIX: &str = "-trial";

/// Each `name` is the one that the limit has in force, without the suffix.
#[derive(Clone, Debug)]
pub enum RolloutStep {
    /// Starts a trial, in place of any earlier trial of that name.
    Try {
        name: Name,
        limit: Limit,
    },
    EndTrial {
        name: Name,
    },
    /// Ends the trial, and puts `limit` in force.
    Enforce {
        name: Name,
        limit: Limit,
        only_on_trial: bool,
    },
    /// Where exactly this limit is in force, brings back what was there before it.
    RollBack {
        name: Name,
        limit: Limit,
    },
    /// Replaces all limits.
    Restore(Limits),
}

impl Name {
    /// The name under which a replacement for this limit is tried.
    pub fn on_trial(&self) -> Result<Self, Invalid> {
        let too_long = |_| Invalid::at("name", format!("is too long to have {TRIAL_SUFFIX} added"));
        format!("{self}{TRIAL_SUFFIX}").parse().map_err(too_long)
    }

    /// The name that this limit on trial will have in force.
    pub fn in_force(&self) -> Self {
        self.strip_suffix(TRIAL_SUFFIX).map_or_else(|| self.clone(), Self::convert)
    }
}

impl Limit {
    /// For any mode but `challenge`.
    pub fn in_mode(&self, mode: Mode) -> Self {
        Self { mode, proof_of_work: None, ..self.clone() }
    }

    /// What was in force under `name` before this limit first was: `Some(None)` if nothing was, and
    /// `None` if it has always been there. So a limit that was rolled back is never brought back.
    pub fn predecessor<'a>(
        &self,
        name: &Name,
        newest_first: impl Iterator<Item = &'a Limits>,
    ) -> Option<Option<&'a Self>> {
        let in_force = |all: &'a Limits| all.get(name).filter(|own| own.mode != Mode::Shadow);
        let earlier: Vec<_> = newest_first.map(in_force).collect();
        let first_time = earlier.iter().rposition(|own| *own == Some(self));
        earlier.get(first_time.map_or(0, |position| position + 1)).copied()
    }
}

impl RolloutStep {
    /// `earlier` are the limits that came before `limits`, the newest first.
    pub fn apply<'a>(
        &self,
        limits: &Limits,
        earlier: impl Iterator<Item = &'a Limits>,
    ) -> Result<Limits, Invalid> {
        let without_trial = |name: &Name| -> Limits {
            let mut rest = limits.clone();
            rest.retain(|own, limit| limit.mode != Mode::Shadow || own.in_force() != *name);
            rest
        };
        Ok(match self {
            Self::Try { name, limit } => {
                let mut after = without_trial(name);
                let name = if after.contains_key(name) { name.on_trial()? } else { name.clone() };
                let shadow = limit.in_mode(Mode::Shadow);
                if after.insert(name.clone(), shadow).is_some() {
                    return Err(Invalid::at("name", format!("the limit {name} is in the way")));
                }
                after
            }
            Self::EndTrial { name } => without_trial(name),
            Self::Enforce { name, limit, only_on_trial } => {
                let mut after = without_trial(name);
                if after.len() < limits.len() || !only_on_trial {
                    after.insert(name.clone(), limit.in_mode(Mode::Enforce));
                }
                after
            }
            Self::RollBack { name, limit } => {
                let mut after = limits.clone();
                match limit.predecessor(name, earlier) {
                    _ if limits.get(name) != Some(limit) => None,
                    Some(Some(before)) => after.insert(name.clone(), before.clone()),
                    Some(None) => after.remove(name),
                    None => None,
                };
                after
            }
            Self::Restore(limits) => limits.clone(),
        })
    }
}
