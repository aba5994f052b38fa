use anyhow::{Result, ensure};
use clap::Args;
use kontingent_domain::{Calendars, Date, Duration, Interval, Time};

#[derive(Args)]
pub struct Range {
    /// A date in the tenant's zone, or a time such as 2027-01-31T12:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = bound)]
    from: Option<Bound>,
    /// Likewise; the end itself is not included
    #[arg(long, value_name = "WHEN", value_parser = bound)]
    to: Option<Bound>,
}

#[derive(Clone, Copy)]
enum Bound {
    Date(Date),
    Time(Time),
}

fn bound(text: &str) -> Result<Bound, String> {
    if text.len() <= "2027-01-31".len() {
        return text.parse().map(Bound::Date).map_err(|_| "a date is written as 2027-01-31".into());
    }
    let time: Time = text.parse()?;
    let is_exact = time == time.floor(Duration::QUARTER_HOUR);
    is_exact.then_some(Bound::Time(time)).ok_or_else(|| {
        format!(
            "the ledger counts by the quarter-hour, so give the start of one, such as {}",
            time.floor(Duration::QUARTER_HOUR)
        )
    })
}

impl Range {
    pub fn interval(&self, calendars: &Calendars) -> Result<Interval> {
        let time = |bound| match bound {
            Bound::Date(date) => calendars.start_of(date).clamp(Time::EPOCH, Time::END),
            Bound::Time(time) => time,
        };
        let interval = Interval {
            start: self.from.map_or(Time::EPOCH, time),
            end: self.to.map_or(Time::END, time),
        };
        ensure!(interval.start < interval.end, "--to must be after --from, as it is not included");
        Ok(interval)
    }
}
