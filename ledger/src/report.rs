//! A tenant's usage, added up for people.

use std::{collections::BTreeMap, str::FromStr};

use futures_util::TryStreamExt;
use kontingent_catalog::TenantScope;
use kontingent_domain::{Calendars, Date, Duration, Interval, KeyId, Period, Time, listing};
use serde::Serialize;
use sqlx::PgPool;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Hour,
    Day,
    Operation,
    Key,
    User,
}

impl Group {
    const ALL: [Self; 5] = [Self::Hour, Self::Day, Self::Operation, Self::Key, Self::User];

    pub fn name(self) -> &'static str {
        ["hour", "day", "operation", "key", "user"][self as usize]
    }
}

impl FromStr for Group {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let group = Self::ALL.into_iter().find(|group| group.name() == text.trim());
        group.ok_or_else(|| {
            format!("usage can be grouped by {}", listing(Self::ALL.map(Self::name)))
        })
    }
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub total: Sums,
    pub lines: Vec<Line>,
}

#[derive(Debug, Serialize)]
pub struct Line {
    #[serde(flatten)]
    pub heading: Heading,
    #[serde(flatten)]
    pub sums: Sums,
}

/// Has the fields that were grouped by. Days and hours are the tenant's own.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Heading {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day: Option<Date>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hour: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<Option<String>>,
}

/// Wide enough for any number of lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Sums {
    pub requests: i128,
    pub quantity: i128,
    pub units: i128,
}

impl Sums {
    fn combine(self, other: Self, with: impl Fn(i128, i128) -> i128) -> Self {
        Self {
            requests: with(self.requests, other.requests),
            quantity: with(self.quantity, other.quantity),
            units: with(self.units, other.units),
        }
    }
}

/// The usage in the quarter-hours that begin within `during`, less refunds. These take an
/// operation's usage in a monthly period down to zero at most.
pub async fn usage(
    pool: &PgPool,
    tenant: &TenantScope,
    during: Interval,
    groups: &[Group],
) -> sqlx::Result<Report> {
    let calendars = tenant.calendars();
    let month = |at| calendars.period(Period::Month, at);
    let mut rows = sqlx::query!(
        r#"select quarter_hour, name as operation, source = 'refunded' as "is_refund!",
                  case when $4 then key_id end as key_id, case when $5 then user_id end as user_id,
                  array[sum(requests), sum(quantity), sum(units)]::text[] as "sums!"
           from usage join operations on operations.id = operation_id
           where tenant_id = $1 and quarter_hour >= $2 and quarter_hour < $3
           group by 1, 2, 3, 4, 5 order by 3, 1"#,
        tenant.id().0,
        month(during.start).start,
        month(during.end).end,
        groups.contains(&Group::Key),
        groups.contains(&Group::User),
    )
    .fetch(pool);

    let mut lines = BTreeMap::<Heading, Sums>::new();
    let mut refundable = BTreeMap::<_, Sums>::new();
    while let Some(row) = rows.try_next().await? {
        let sum = |index: usize| {
            row.sums[index].parse().map_err(|error| sqlx::Error::Decode(Box::new(error)))
        };
        let mut sums = Sums { requests: sum(0)?, quantity: sum(1)?, units: sum(2)? };
        let used =
            refundable.entry((month(row.quarter_hour).start, row.operation.clone())).or_default();
        if row.is_refund {
            sums = sums.combine(*used, |refund, used| -refund.min(used));
        }
        *used = used.combine(sums, |a, b| a + b);
        if during.contains(row.quarter_hour) {
            let by = |group| groups.contains(&group);
            let heading = Heading {
                day: by(Group::Day).then(|| calendars.date(row.quarter_hour)),
                hour: by(Group::Hour).then(|| local_hour(calendars, row.quarter_hour)),
                operation: by(Group::Operation).then_some(row.operation),
                key: row.key_id.map(|id| (id != 0).then(|| KeyId(id).to_string())),
                user: row.user_id.map(|user| (!user.is_empty()).then_some(user)),
            };
            let line = lines.entry(heading).or_default();
            *line = line.combine(sums, |a, b| a + b);
        }
    }
    lines.retain(|_, sums| *sums != Sums::default());
    let total =
        lines.values().fold(Sums::default(), |total, sums| total.combine(*sums, |a, b| a + b));
    Ok(Report {
        total,
        lines: lines.into_iter().map(|(heading, sums)| Line { heading, sums }).collect(),
    })
}

/// Some zones' hours begin at a quarter past, or half past, an hour of UTC.
fn local_hour(calendars: &Calendars, at: Time) -> Time {
    let midnight = calendars.period(Period::Day, at).start;
    at - Duration((at.0 - midnight.0) % Duration::HOUR.0)
}
