//! Quota that lasts: rollover, and grants that do not end with their period.
//!
//! Such a quota counts its period's usage like any other, but its size depends on the past. That
//! size is its **allowance**: what is left from before, the period's own `max` and grants, and what
//! the period has drawn from grants that have expired since. It is worked out by playing the
//! ledger's usage through again, up to the last midnight at which anything began or expired.

use std::{collections::BTreeSet, iter::successors, sync::Arc};

use crate::{
    Calendars, Counts, Interval, MAX_COUNT, OperationId, Period, Restart, Time, drawing::Pools,
};

/// All that a quota's allowance depends on, apart from usage.
#[derive(Clone, Debug)]
pub struct Lasting {
    pub calendars: Calendars,
    pub period: Period,
    /// Nothing is left from before the period that contains this.
    pub since: Time,
    /// The quota as it has been from each time on, or `None` while the tenant did not have it.
    pub forms: Vec<(Time, Option<QuotaForm>)>,
    /// For each period that does not count all of its usage, by the period's start.
    pub restarts: Vec<(Time, Arc<Restart>)>,
    /// Oldest first.
    pub grants: Vec<DatedGrant>,
    /// The start of the day for which the allowance is wanted.
    pub today: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QuotaForm {
    pub max: i64,
    pub rollover: u16,
    pub counts: Counts,
    /// Sorted. `None` for all.
    pub operations: Option<Vec<OperationId>>,
}

#[derive(Clone, Copy, Debug)]
pub struct DatedGrant {
    /// Both ends are midnights.
    pub valid: Interval,
    pub count: i64,
}

/// A part of one period, within which nothing begins or expires.
pub struct Span<'a> {
    pub during: Interval,
    pub period: Interval,
    /// The quota as it was at the end of the period.
    pub form: Option<&'a QuotaForm>,
    pub restart: Option<&'a Arc<Restart>>,
}

impl Lasting {
    /// The start of the last span, and how many spans its period had before it. Usage from then on
    /// does not change the allowance.
    pub fn last_span(&self) -> (Time, i64) {
        let period = self.calendars.period(self.period, self.today);
        let mut starts = self.grant_edges();
        starts.retain(|edge| period.start < *edge && *edge <= self.today);
        (starts.last().copied().unwrap_or(period.start), starts.len() as i64)
    }

    fn grant_edges(&self) -> BTreeSet<Time> {
        self.grants.iter().flat_map(|grant| [grant.valid.start, grant.valid.end]).collect()
    }

    /// From `since` up to the one that contains `today`. There is always that one.
    pub fn spans(&self) -> Vec<Span<'_>> {
        let first = self.calendars.period(self.period, self.since.min(self.today));
        let next = |period: &Interval| {
            (period.end <= self.today).then(|| self.calendars.period(self.period, period.end))
        };
        let (edges, mut spans) = (self.grant_edges(), Vec::new());
        for period in successors(Some(first), next) {
            let begun = self.forms.partition_point(|(from, _)| *from < period.end);
            let form = self.forms[..begun].last().and_then(|(_, form)| form.as_ref());
            let restart = self.restarts.iter().find(|(start, _)| *start == period.start);
            let restart = restart.map(|(_, restart)| restart);
            let inner = edges.range(period.start..period.end).copied();
            let mut start = period.start;
            for end in inner.filter(|edge| *edge > period.start).chain([period.end]) {
                if start <= self.today {
                    spans.push(Span { during: Interval { start, end }, period, form, restart });
                }
                start = end;
            }
        }
        spans
    }

    /// The most that the current period may use. `used` has an entry for each of `spans` but the
    /// last: what its period had used by the span's end.
    pub fn allowance(&self, spans: &[Span], used: &[i64]) -> i64 {
        let mut pools = Pools::<i128>::default();
        let mut grants = self.grants.clone();
        grants.sort_by_key(|grant| grant.valid.start);
        let (mut grants, mut so_far, mut owed) = (grants.iter().peekable(), 0, 0);
        for (index, span) in spans.iter().enumerate() {
            pools.expire(span.during.start);
            if span.during.start == span.period.start {
                pools.end_period();
                (so_far, owed) = (0, 0);
                self.add_own_max(span, &mut pools);
            }
            while let Some(grant) = grants.next_if(|grant| grant.valid.start < span.during.end) {
                match i128::from(grant.count) {
                    _ if grant.valid.end <= span.during.start => {}
                    count @ 0.. => _ = pools.add(count, grant.valid.end),
                    // A negative grant is drawn like usage.
                    count => owed -= count,
                }
            }
            if let Some(used) = used.get(index) {
                pools.follow(so_far, i128::from(*used) + owed);
                so_far = i128::from(*used) + owed;
            }
        }
        (pools.balance() + so_far - owed).clamp(0, MAX_COUNT.into()) as i64
    }

    fn add_own_max(&self, span: &Span, pools: &mut Pools<i128>) {
        let Some(form) = span.form else { return };
        let next_end = |end, _| self.calendars.period(self.period, end).end;
        pools.add(form.max.into(), (0..form.rollover).fold(span.period.end, next_end));
    }
}
