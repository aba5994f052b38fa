//! A tenant's usage, grouped and added up for people to read. Postgres sorts the lines and they are
//! streamed, so a report can have any length.

use std::{fmt, str::FromStr};

use futures_util::{Stream, StreamExt};
use kontingent_catalog::TenantScope;
use kontingent_domain::{
    Calendars, Date, Duration, Interval, Invalid, KeyId, Period, Time, listing,
};
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GroupBy {
    /// The tenant's monthly period.
    Period,
    Day,
    Hour,
    Operation,
    Project,
    Key,
    User,
}

impl GroupBy {
    pub const DEFAULT: [Self; 2] = [Self::Day, Self::Operation];
    const ALL: [Self; 7] = [
        Self::Period,
        Self::Day,
        Self::Hour,
        Self::Operation,
        Self::Project,
        Self::Key,
        Self::User,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Period => "period",
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Operation => "operation",
            Self::Project => "project",
            Self::Key => "key",
            Self::User => "user",
        }
    }

    /// The fields of a report's lines, in the order by which the lines are sorted.
    pub fn columns(groups: &[Self]) -> Vec<&'static str> {
        let fields = |group: Self| {
            if group == Self::Period {
                vec!["period_start", "period_end"]
            } else {
                vec![group.name()]
            }
        };
        let headings =
            Self::ALL.into_iter().filter(|group| groups.contains(group)).flat_map(fields);
        headings.chain(["requests", "quantity", "units"]).collect()
    }
}

impl FromStr for GroupBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let group = Self::ALL.into_iter().find(|group| group.name() == text.trim());
        group.ok_or_else(|| {
            format!("usage can be grouped by {}", listing(Self::ALL.map(Self::name)))
        })
    }
}

/// Where a report begins or ends.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    Date(Date),
    Time(Time),
}

impl FromStr for Bound {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() <= "2027-01-31".len() {
            return text
                .parse()
                .map(Self::Date)
                .map_err(|_| "a date is written as 2027-01-31".into());
        }
        let time: Time = text.parse()?;
        let start = time.floor(Duration::QUARTER_HOUR);
        (time == start).then_some(Self::Time(time)).ok_or_else(|| {
            format!(
                "the ledger counts by the quarter-hour, so give the start of one, such as {start}"
            )
        })
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Date(date) => date.fmt(f),
            Self::Time(time) => time.fmt(f),
        }
    }
}

kontingent_domain::serde_as_text!(
    Bound,
    "a date in the tenant's zone, or a time on a quarter-hour",
    "2027-01-31"
);

impl Bound {
    pub fn interval(
        from: Option<Self>,
        to: Option<Self>,
        calendars: &Calendars,
    ) -> Result<Interval, Invalid> {
        let time = |bound| match bound {
            Self::Date(date) => calendars.start_of(date).clamp(Time::EPOCH, Time::END),
            Self::Time(time) => time,
        };
        let interval =
            Interval { start: from.map_or(Time::EPOCH, time), end: to.map_or(Time::END, time) };
        (interval.start < interval.end)
            .then_some(interval)
            .ok_or_else(|| Invalid::at("to", "must be after `from`, as it is not included"))
    }
}

/// Has the fields that were grouped by. Periods, days and hours are the tenant's own.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = UsageLine)]
pub struct ReportLine {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period_start: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period_end: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = Date)]
    pub day: Option<Date>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hour: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub project: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub key: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub user: Option<Option<String>>,
    #[serde(flatten)]
    pub sums: Sums,
}

impl ReportLine {
    pub fn key_id(&self) -> Option<KeyId> {
        self.key.as_ref()?.as_ref()?.parse().ok()
    }
}

/// Wide enough for any number of lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
#[schema(as = UsageSums)]
pub struct Sums {
    pub requests: i128,
    pub quantity: i128,
    pub units: i128,
}

impl std::ops::AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.quantity += other.quantity;
        self.units += other.units;
    }
}

impl std::iter::Sum for Sums {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |mut sum, one| {
            sum += one;
            sum
        })
    }
}

/// The usage in the quarter-hours that begin within `during`, less refunds. Refunds never take an
/// operation's usage in a monthly period below zero, so the query reads whole months.
pub async fn usage<'a>(
    pool: &'a PgPool,
    tenant: &'a TenantScope,
    during: Interval,
    groups: &'a [GroupBy],
) -> sqlx::Result<impl Stream<Item = sqlx::Result<ReportLine>> + Unpin + 'a> {
    let (calendars, by) = (&tenant.calendars, move |group| groups.contains(&group));
    let month = |at| calendars.period(Period::Month, at);
    let found = sqlx::query!(
        "select min(quarter_hour), max(quarter_hour) from usage where tenant_id = $1 and quarter_hour >= $2 and quarter_hour < $3",
        tenant.id.0,
        during.start,
        during.end,
    );
    let found = found.fetch_one(pool).await?;
    let [first, last] = [found.min, found.max].map(|time| time.unwrap_or(during.start));
    let whole_months = Interval { start: month(first).start, end: month(last).end };
    let starts = |period| -> Vec<_> {
        let next = |start: &Time| {
            Some(calendars.period(period, *start).end).filter(|end| *end < whole_months.end)
        };
        std::iter::successors(Some(whole_months.start), next).collect()
    };
    let rows = sqlx::query!(
        r#"with lines as not materialized (
               select *, width_bucket(quarter_hour, $4::timestamptz[]) as month from usage
               where tenant_id = $1 and quarter_hour >= $2 and quarter_hour < $3
           ), used as (
               select month, operation_id, sum(requests) as requests, sum(quantity) as quantity, sum(units) as units
               from lines where source <> 'refunded' group by 1, 2
           ), net as (
               select quarter_hour, month, operation_id, project_id, key_id, user_id, requests, quantity, units
               from lines where source <> 'refunded'
               union all
               select quarter_hour, month, operation_id, project_id, key_id, user_id,
                      -greatest(0, least(r.requests, used.requests + r.requests - sum(r.requests) over so_far)),
                      -greatest(0, least(r.quantity, used.quantity + r.quantity - sum(r.quantity) over so_far)),
                      -greatest(0, least(r.units, used.units + r.units - sum(r.units) over so_far))
               from lines r join used using (month, operation_id) where source = 'refunded'
               window so_far as (partition by month, operation_id order by quarter_hour, key_id, user_id, subscription_id, project_id)
           )
           select case when $8 then $4[month] end as period, case when $9 then day end as day,
                  case when $10 then date_bin('1 hour', quarter_hour, day) end as hour,
                  case when $11 then name collate "C" end as operation,
                  case when $14 and project_id <> 0 then (select name from projects p where p.id = project_id) end as project,
                  case when $12 then key_id end as key_id, case when $13 then user_id end as user_id,
                  sum(requests)::text as "requests!", sum(quantity)::text as "quantity!", sum(units)::text as "units!"
           from net join operations on id = operation_id
           cross join lateral (select ($5::timestamptz[])[width_bucket(quarter_hour, $5)] as day) own
           where quarter_hour >= $6 and quarter_hour < $7
           group by 1, 2, 3, 4, 5, 6, 7
           having (sum(requests), sum(quantity), sum(units)) <> (0, 0, 0)
           order by 1, 2, 3, 4, 5, 6, 7"#,
        tenant.id.0,
        whole_months.start,
        whole_months.end,
        starts(Period::Month) as _,
        starts(Period::Day) as _,
        during.start,
        during.end,
        by(GroupBy::Period),
        by(GroupBy::Day),
        by(GroupBy::Hour),
        by(GroupBy::Operation),
        by(GroupBy::Key),
        by(GroupBy::User),
        by(GroupBy::Project),
    );
    Ok(rows.fetch(pool).map(move |row| {
        let row = row?;
        let number =
            |text: String| text.parse().map_err(|error| sqlx::Error::Decode(Box::new(error)));
        Ok(ReportLine {
            period_start: row.period,
            period_end: row.period.map(|start| calendars.period(Period::Month, start).end),
            day: row.day.map(|start| calendars.date(start)),
            hour: row.hour,
            operation: row.operation,
            project: by(GroupBy::Project).then_some(row.project),
            key: row.key_id.map(|id| (id != 0).then(|| KeyId(id).to_string())),
            user: row.user_id.map(|user| (!user.is_empty()).then_some(user)),
            sums: Sums {
                requests: number(row.requests)?,
                quantity: number(row.quantity)?,
                units: number(row.units)?,
            },
        })
    }))
}
