//! Reads what `lua/decide.lua` returns: one flat MessagePack array. It has Redis's time, a status,
//! for each check its subject if it was admitted plainly, and then the rulings of the others.

use kontingent_domain::{Rule, rule::State};
use rmp::decode;

use crate::{Claim, Verdict};

/// What the script did with one check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ruling {
    Refused,
    Admitted,
    Replayed {
        entry: Vec<u8>,
        reservation: String,
    },
    Conflict,
    /// A quota counter must first be raised to the ledger. Its reading ends in a token.
    Missing,
    /// Only a `service` guard stands in the way, and more of it may be had.
    Starved,
    Failed(String),
}

impl Ruling {
    /// Gives itself back if the check is not decided yet.
    pub fn into_verdict(self) -> Result<Verdict, Self> {
        match self {
            Self::Admitted => Ok(Verdict::Admitted),
            Self::Refused => Ok(Verdict::Refused),
            Self::Conflict => Ok(Verdict::Conflict),
            Self::Replayed { reservation, .. } => {
                Ok(Verdict::Replayed(Some(reservation).filter(|id| !id.is_empty())))
            }
            undecided => Err(undecided),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ran,
    /// It came after its deadline.
    Late,
    /// A worker has taken the segment.
    Sealed,
}

pub(crate) struct Reply<'a> {
    subjects: Values<'a>,
    rulings: Values<'a>,
}

#[derive(Clone, Copy)]
struct Values<'a>(&'a [u8]);

/// Redis's time in microseconds, and whether the script has decided anything.
pub(crate) fn head(bytes: &[u8]) -> Option<(i64, Status)> {
    Values(bytes).head()
}

impl<'a> Reply<'a> {
    /// Of a call with this many checks, which has run.
    pub fn open(bytes: &'a [u8], checks: usize) -> Option<Self> {
        let mut subjects = Values(bytes);
        subjects.head()?;
        let mut rulings = subjects;
        (0..checks).try_for_each(|_| rulings.bytes_or_false().map(drop))?;
        Some(Self { subjects, rulings })
    }

    #[cfg(test)]
    pub fn next_is_plain(&self) -> bool {
        { self.subjects }.bytes_or_false().flatten().is_some()
    }

    /// The next check's ruling, and the state before it of each of its claims.
    pub fn next(&mut self, claims: &[Claim]) -> Option<(Ruling, Vec<State>)> {
        let mut readings = Vec::with_capacity(claims.len());
        if let Some(subject) = self.subjects.bytes_or_false()? {
            for claim in claims {
                readings.push(reading(subject, claim)?);
            }
            return Some((Ruling::Admitted, readings));
        }
        let values = &mut self.rulings;
        let code = values.number()?;
        if code == 6 {
            return Some((Ruling::Failed(values.text()?), readings));
        }
        for _ in claims {
            readings.push([values.number()?, values.number()?, values.number()?]);
        }
        let ruling = match code {
            0 => Ruling::Refused,
            1 => Ruling::Admitted,
            2 => Ruling::Replayed { entry: values.bytes()?.into(), reservation: values.text()? },
            3 => Ruling::Conflict,
            4 => Ruling::Missing,
            5 => Ruling::Starved,
            _ => return None,
        };
        Some((ruling, readings))
    }
}

/// A quota's or a bucket's state, from a subject as `lua/cells.lua` packs it.
fn reading(subject: &[u8], claim: &Claim) -> Option<State> {
    let (cells, _) = subject.as_chunks::<8>().0.get(1..)?.as_chunks::<7>();
    let id = (claim.cell() as f64).to_le_bytes();
    let cell = cells.iter().find(|cell| cell[0] == id)?.map(f64::from_le_bytes);
    Some(match (claim.counter.limit.rule, cell) {
        (Rule::Quota(_), [_, _, checked, reported, refunded, held, _]) => {
            [(checked + reported - refunded + held) as i64, claim.period.end.0, 0]
        }
        (_, [_, _, debt, since, ..]) => [debt as i64, since as i64, 0],
    })
}

impl<'a> Values<'a> {
    fn head(&mut self) -> Option<(i64, Status)> {
        decode::read_array_len(&mut self.0).ok()?;
        let (time_us, status) = (self.number()?, self.number()?);
        Some((time_us, *[Status::Ran, Status::Late, Status::Sealed].get(status as usize)?))
    }

    fn number(&mut self) -> Option<i64> {
        decode::read_int(&mut self.0).ok()
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = decode::read_str_len(&mut self.0).ok()?;
        self.0.split_off(..length as usize)
    }

    fn bytes_or_false(&mut self) -> Option<Option<&'a [u8]>> {
        if self.0.first() == Some(&rmp::Marker::False.to_u8()) {
            return self.0.split_off_first().map(|_| None);
        }
        self.bytes().map(Some)
    }

    fn text(&mut self) -> Option<String> {
        self.bytes().map(|bytes| String::from_utf8_lossy(bytes).into())
    }
}
