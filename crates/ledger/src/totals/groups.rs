//! Works out a counter's total from the sums of its lines.

use std::collections::BTreeMap;

use foldhash::HashMap;
use kontingent_domain::{
    AllowanceOf, Amount, Counts, Covered, Lasting, OperationId, SubscriptionId, spend::Meter,
};

use super::{LedgerTotal, Measure, UsageFilter, filter::covers, total::MAX_SUM};
use crate::Source;

/// The sums of a counter's lines that have the same span, subscription, operation and source.
#[derive(Clone, Copy)]
pub(super) struct LineGroup {
    /// The position of the counter's filter in the list.
    pub position: i32,
    /// For a quota's allowance: the position of the lines' span. Otherwise 0.
    pub span: i32,
    pub subscription: SubscriptionId,
    pub operation: OperationId,
    pub source: Source,
    pub lines: i64,
    pub requests: i64,
    pub quantity: i64,
    pub units: i64,
}

impl LineGroup {
    fn amount(&self) -> Amount {
        Amount { requests: self.requests, quantity: self.quantity, units: self.units }
    }
}

/// `read_at` is when the groups were read: see `LedgerTotal::replaces_at`.
pub(super) fn total(filter: &UsageFilter, groups: &[LineGroup], read_at: i64) -> LedgerTotal {
    match &filter.measure {
        Measure::Count => count(filter, groups),
        Measure::Meter(meter) => weigh(filter, meter, groups, read_at),
        Measure::Allowance(allowance) => {
            let reported = match &allowance.of {
                AllowanceOf::Quota(lasting) => quota_allowance(filter, lasting, groups),
                AllowanceOf::Credit { .. } => 0,
            };
            LedgerTotal { reported, replaces_at: Some(read_at), ..LedgerTotal::default() }
        }
    }
}

fn add(sum: &mut i64, n: i64) {
    *sum = (*sum + n).min(MAX_SUM);
}

/// As on a statement, a refund comes off its own subscription's usage first, and then off any other.
fn weigh(filter: &UsageFilter, meter: &Meter, groups: &[LineGroup], read_at: i64) -> LedgerTotal {
    let covered = groups.iter().filter(|group| covers(&filter.operation_ids, group.operation));
    let (mut refunds, used): (Vec<_>, Vec<_>) =
        covered.partition(|group| group.source == Source::Refunded);
    let (mut total, mut refundable) =
        (LedgerTotal::default(), BTreeMap::<_, BTreeMap<_, Amount>>::new());
    for group @ &LineGroup { subscription, operation, source, .. } in used {
        let part = if source == Source::Checked { &mut total.checked } else { &mut total.reported };
        add(part, meter.weigh(subscription, operation, group.amount()));
        *refundable.entry(operation).or_default().entry(subscription).or_default() +=
            group.amount();
    }
    total.is_partial =
        groups.iter().any(|group| meter.may_predate(group.subscription, group.operation));
    refunds.sort_by_key(|refund| refund.subscription);
    let can_move =
        |refund: &&LineGroup| groups.iter().any(|other| other.subscription != refund.subscription);
    total.replaces_at = refunds.first().filter(|first| can_move(first)).map(|_| read_at);
    for refund in refunds {
        let mut sources: Vec<_> =
            refundable.entry(refund.operation).or_default().iter_mut().collect();
        sources.sort_by_key(|(subscription, _)| **subscription != refund.subscription);
        let mut rest = refund.amount();
        for (&subscription, used) in sources {
            let taken = rest.combine(*used, i64::min);
            rest += taken.negated();
            *used += taken.negated();
            add(&mut total.refunded, meter.weigh(subscription, refund.operation, taken));
        }
    }
    total
}

fn quota_allowance(filter: &UsageFilter, lasting: &Lasting, groups: &[LineGroup]) -> i64 {
    let (spans, mut by_span) = (lasting.spans(), HashMap::<_, Vec<_>>::default());
    groups.iter().for_each(|group| by_span.entry(group.span as usize).or_default().push(group));
    let (mut used, mut so_far) = (Vec::new(), BTreeMap::<_, LineGroup>::new());
    for (index, span) in spans[..spans.len() - 1].iter().enumerate() {
        if span.during.start == span.period.start {
            so_far.clear();
        }
        for group in by_span.remove(&index).unwrap_or_default() {
            let merge = |sum: &mut LineGroup| {
                let Amount { requests, quantity, units } =
                    sum.amount().combine(group.amount(), |a, b| (a + b).min(MAX_SUM));
                *sum = LineGroup { requests, quantity, units, ..*sum };
            };
            so_far
                .entry((group.subscription, group.operation, group.source))
                .and_modify(merge)
                .or_insert(*group);
        }
        used.push(span.form.map_or(0, |form| {
            let own =
                if filter.is_per_operation { &filter.operation_ids } else { &form.operations };
            let (operation_ids, restart) = (own.clone(), span.restart.cloned());
            let filter =
                UsageFilter { operation_ids, restart, counts: form.counts, ..filter.clone() };
            count(&filter, &so_far.values().copied().collect::<Vec<_>>()).used()
        }));
    }
    lasting.allowance(&spans, &used)
}

fn count(filter: &UsageFilter, groups: &[LineGroup]) -> LedgerTotal {
    let current =
        groups.iter().filter(|group| filter.includes(group.subscription, group.operation));
    let current = current.map(|group| (group, filter.counts));
    let Some(restart) = &filter.restart else { return add_up(current) };

    let mut by_subscription = HashMap::<_, Vec<_>>::default();
    for group in groups {
        if !filter.is_per_operation || covers(&filter.operation_ids, group.operation) {
            by_subscription.entry(group.subscription.billed()).or_default().push(group);
        }
    }
    let groups_of = |covered: &Covered| -> Vec<_> {
        let own = covered.subscriptions.iter().filter_map(|id| by_subscription.get(id)).flatten();
        let own = own.filter(|group| covers(&covered.operations, group.operation));
        own.map(|group| (*group, covered.counts)).collect()
    };
    let mut total = add_up(current.chain(restart.continued.iter().flat_map(groups_of)));
    let ended: Vec<_> =
        restart.ended.iter().map(|ended| add_up(groups_of(&ended.covered))).collect();
    // Refunds go into their own part, since a counter's parts are only ever raised.
    let gross = restart.still_used(ended.iter().map(|sums| sums.checked + sums.reported));
    let net = restart.still_used(ended.iter().map(|sums| sums.used()));
    total.add_checked(gross);
    total.refunded = total.refunded.saturating_add(gross - net).min(MAX_SUM);
    total
}

fn add_up<'a>(groups: impl IntoIterator<Item = (&'a LineGroup, Counts)>) -> LedgerTotal {
    let mut by_operation = BTreeMap::<_, LedgerTotal>::new();
    for (group, counts) in groups {
        let sums = by_operation.entry(group.operation).or_default();
        let part = match group.source {
            Source::Checked => &mut sums.checked,
            Source::Reported => &mut sums.reported,
            Source::Refunded => &mut sums.refunded,
        };
        add(part, group.amount().get(counts));
    }
    let mut all = LedgerTotal::default();
    for sums in by_operation.into_values() {
        add(&mut all.checked, sums.checked);
        add(&mut all.reported, sums.reported);
        add(&mut all.refunded, sums.refunded.min(sums.checked + sums.reported));
    }
    all
}
