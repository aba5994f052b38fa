//! Instants and durations in whole milliseconds, with their forms as text and in Postgres.

use std::{fmt, ops, str::FromStr};

use sqlx::{Postgres, encode::IsNull, error::BoxDynError, postgres};

use crate::{Invalid, invalid::quote};

/// An instant, in milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    pub const EPOCH: Self = Self(0);
    /// 9000-01-01: later than anything that is accepted, with room for calendar arithmetic.
    pub const END: Self = Self(221_845_392_000_000);

    pub fn floor(self, step: Duration) -> Self {
        Self(self.0 - self.0.rem_euclid(step.0))
    }

    pub(crate) fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }
}

impl ops::Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration.0)
    }
}

impl ops::Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0 - duration.0)
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = text.parse().map(|time: jiff::Timestamp| Self(time.as_millisecond()));
        time.ok().filter(|time| (Self::EPOCH..Self::END).contains(time)).ok_or_else(|| {
            format!("{} is not a time from 1970 on, such as `2027-01-31T12:00:00Z`", quote(text))
        })
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

crate::serde_as_text!(Time, "an RFC 3339 time", "2027-01-31T12:00:00Z");

/// Postgres counts microseconds from the year 2000.
const POSTGRES_EPOCH_MS: i64 = 946_684_800_000;
const TIMESTAMPTZ_OID: u32 = 1184;
const TIMESTAMPTZ_ARRAY_OID: u32 = 1185;

impl sqlx::Type<Postgres> for Time {
    fn type_info() -> postgres::PgTypeInfo {
        postgres::PgTypeInfo::with_oid(postgres::types::Oid(TIMESTAMPTZ_OID))
    }
}

impl postgres::PgHasArrayType for Time {
    fn array_type_info() -> postgres::PgTypeInfo {
        postgres::PgTypeInfo::with_oid(postgres::types::Oid(TIMESTAMPTZ_ARRAY_OID))
    }
}

impl sqlx::Encode<'_, Postgres> for Time {
    fn encode_by_ref(&self, out: &mut postgres::PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        sqlx::Encode::<Postgres>::encode((self.0 - POSTGRES_EPOCH_MS) * 1000, out)
    }
}

impl sqlx::Decode<'_, Postgres> for Time {
    fn decode(value: postgres::PgValueRef) -> Result<Self, BoxDynError> {
        let microseconds: i64 = sqlx::Decode::<Postgres>::decode(value)?;
        Ok(Self(microseconds.div_euclid(1000) + POSTGRES_EPOCH_MS))
    }
}

/// A length of time, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(pub i64);

const UNITS: [(&str, i64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

impl Duration {
    pub const SECOND: Self = Self(1000);
    /// The ledger's resolution. Midnight falls on a UTC quarter-hour in every zone.
    pub const QUARTER_HOUR: Self = Self(900_000);
    pub const HOUR: Self = Self(3_600_000);
    const MAX: Self = Self::days(3660);

    pub const fn days(days: i64) -> Self {
        Self(days * 86_400_000)
    }
}

impl From<Duration> for std::time::Duration {
    fn from(duration: Duration) -> Self {
        Self::from_millis(duration.0.unsigned_abs())
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let unit = UNITS.iter().find(|(name, _)| *name == unit).filter(|_| !digits.is_empty());
        let Some((_, unit_ms)) = unit else {
            return Err(format!(
                "{} is not a duration: write a whole number and a unit, as in `500ms`, `1s`, `1m` (minute), `1h` or `1d`",
                quote(text)
            ));
        };
        let duration = digits.parse().ok().and_then(|count| unit_ms.checked_mul(count)).map(Self);
        duration
            .filter(|duration| *duration <= Self::MAX)
            .ok_or_else(|| format!("a duration is at most {}", Self::MAX))
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let whole = UNITS.into_iter().find(|(_, ms)| self.0 >= *ms && self.0 % ms == 0);
        let (unit, ms) = whole.unwrap_or(("ms", 1));
        write!(f, "{}{unit}", self.0 / ms)
    }
}

crate::serde_as_text!(Duration, "a duration in ms, s, m, h or d", "30s");

/// How far from now anything can be dated.
pub const MAX_TIME_FROM_NOW: Duration = Duration::days(3660);

/// Checks that `time`, if given, is in the future and within [`MAX_TIME_FROM_NOW`].
pub fn check_future(field: &str, time: Option<Time>, now: Time) -> Result<(), Invalid> {
    if time.is_some_and(|time| time <= now || time > now + MAX_TIME_FROM_NOW) {
        return Err(Invalid::at(
            field,
            format!("must be after now, which is {now}, and within ten years"),
        ));
    }
    Ok(())
}
