//! Reads the reply of `lua/decide.lua`, which describes the format.

use kontingent_domain::rule::State;

use crate::{Claim, FirstCheck, Part, Verdict, msgpack::ArrayReader, script_layout::*};

/// What one run of the script did with one check. The last three leave it undecided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ScriptResult {
    Refused,
    Admitted,
    Replayed(Box<FirstCheck>),
    Conflict,
    /// A quota counter must first be loaded from the ledger. Its state has a `load_stamp`.
    NeedsLoad,
    /// It fits but for a `service` guard, from which more tokens may be leased.
    NeedsLease,
    Failed(String),
}

impl ScriptResult {
    /// Gives itself back if the check is not decided yet.
    pub fn into_verdict(self) -> Result<Verdict, Self> {
        match self {
            Self::Admitted => Ok(Verdict::Admitted),
            Self::Refused => Ok(Verdict::Refused),
            Self::Conflict => Ok(Verdict::Conflict),
            Self::Replayed(first) => Ok(Verdict::Replayed(first)),
            undecided => Err(undecided),
        }
    }
}

/// From a quota's state: the timestamp that Redis gives out when it finds the counter missing, or
/// else 0. It goes back to Redis with the ledger total, and shows that the total was read afterwards.
pub(crate) fn load_stamp([_, _, stamp]: &State) -> i64 {
    *stamp
}

/// From a leased claim's state: whether the call had enough tokens for it.
pub(crate) fn had_tokens([had_tokens, ..]: &State) -> bool {
    *had_tokens == 1
}

/// What became of the call as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ran,
    /// The call arrived after its deadline.
    Late,
    /// A worker has taken the segment for recovery.
    Sealed,
}

/// Redis's time in microseconds, and the status.
pub(crate) fn head(bytes: &[u8]) -> Option<(i64, Status)> {
    read_head(&mut ArrayReader::open(bytes)?)
}

fn read_head(values: &mut ArrayReader) -> Option<(i64, Status)> {
    let time_us = values.number()?;
    let status = match values.number()? {
        STATUS_RAN => Status::Ran,
        STATUS_LATE => Status::Late,
        STATUS_SEALED => Status::Sealed,
        _ => return None,
    };
    Some((time_us, status))
}

/// The reply of a call that has run, with a cursor in each of its two parts.
pub(crate) struct Reply<'a> {
    fast_path: ArrayReader<'a>,
    general_path: ArrayReader<'a>,
}

impl<'a> Reply<'a> {
    pub fn open(bytes: &'a [u8], check_count: usize) -> Option<Self> {
        let mut fast_path = ArrayReader::open(bytes)?;
        read_head(&mut fast_path)?;
        let mut general_path = fast_path;
        (0..check_count).try_for_each(|_| general_path.pair_or_false().map(drop))?;
        Some(Self { fast_path, general_path })
    }

    #[cfg(test)]
    pub fn next_took_fast_path(&self) -> bool {
        { self.fast_path }.pair_or_false().flatten().is_some()
    }

    /// The next check's result, and for each claim its counter's state before the check.
    pub fn next(&mut self, claims: &[Claim]) -> Option<(ScriptResult, Vec<State>)> {
        let mut states = Vec::with_capacity(claims.len());
        if let Some([own, second]) = self.fast_path.pair_or_false()? {
            for claim in claims {
                let subject = if claim.scope == claims[0].scope { own } else { second };
                states.push(state_in_subject(subject, claim)?);
            }
            return Some((ScriptResult::Admitted, states));
        }
        let values = &mut self.general_path;
        let code = values.number()?;
        if code == RESULT_FAILED {
            return Some((ScriptResult::Failed(values.text()?), states));
        }
        for _ in claims {
            states.push([values.number()?, values.number()?, values.number()?]);
        }
        let result = match code {
            RESULT_REFUSED => ScriptResult::Refused,
            RESULT_ADMITTED => ScriptResult::Admitted,
            RESULT_REPLAYED => ScriptResult::Replayed(Box::new(FirstCheck {
                entry: rmp_serde::from_slice(values.bytes()?).ok(),
                reservation: Some(values.text()?).filter(|id| !id.is_empty()),
            })),
            RESULT_CONFLICT => ScriptResult::Conflict,
            RESULT_NEEDS_LOAD => ScriptResult::NeedsLoad,
            RESULT_NEEDS_LEASE => ScriptResult::NeedsLease,
            _ => return None,
        };
        Some((result, states))
    }
}

/// The state that the general path would have given, from a subject as `lua/cells.lua` packs it.
fn state_in_subject(subject: &[u8], claim: &Claim) -> Option<State> {
    let cell = || {
        let (doubles, _) = subject.as_chunks::<8>();
        let (cells, _) = doubles.get(FIRST_CELL - 1..)?.as_chunks::<CELL_WIDTH>();
        let id = (claim.cell() as f64).to_le_bytes();
        Some(cells.iter().find(|cell| cell[CELL_ID] == id)?.map(f64::from_le_bytes))
    };
    Some(match claim.part {
        Part::Spend(..) => [0, 0, cell().map_or(0, |cell| cell[QUOTA_HELD] as i64)],
        Part::HeldOver(_) => [cell().map_or(0, |cell| cell[QUOTA_HELD] as i64), 0, 0],
        Part::Allowance(_) => [cell()?[ALLOWANCE_VALUE] as i64, claim.period.end.0, 0],
        _ if claim.counter.period().is_some() => {
            let cell = cell()?;
            let used = cell[QUOTA_CHECKED] + cell[QUOTA_REPORTED] - cell[QUOTA_REFUNDED]
                + cell[QUOTA_HELD];
            [used as i64, claim.period.end.0, 0]
        }
        _ => cell().map(|cell| [cell[BUCKET_DEBT] as i64, cell[BUCKET_CHARGED_AT] as i64, 0])?,
    })
}
