//! Works out which of a plan's fixed fees are due, and prorates them.

use super::{Contract, Kind, Line, LineKey, Prorated, RepricingHorizon, Working, due::Due};
use crate::{
    Currency, Interval, Money, Name, PlanVersion, Pricing, Subscription, SubscriptionId, Term,
    Time, TooLarge,
};

/// The part of one term (a month or a year) that a tenant spends on one fee.
struct TermShare<'a> {
    /// The first subscription of the stretch with this fee.
    stretch: SubscriptionId,
    version: &'a PlanVersion,
    prices: &'a Pricing,
    term: Interval,
    /// How long the term would be if no change of calendar had cut a period short.
    full_term_ms: i64,
    /// The part of `term` that is spent on this fee.
    covered: Interval,
}

/// A subscription continues the fee of the one before it if all of this is the same.
#[derive(PartialEq)]
struct Fee<'a> {
    plan: Option<&'a Name>,
    currency: Currency,
    amount: Money,
    every: Term,
    is_in_advance: bool,
    is_prorated: bool,
}

/// A fee in advance is due if its time has begun by `at`. Any other is due if its time has ended
/// by `closed_until`.
pub(super) fn due(
    contract: &Contract,
    horizon: RepricingHorizon,
    at: Time,
    closed_until: Time,
) -> Result<Vec<Due>, TooLarge> {
    let mut shares = term_shares(contract, horizon, at);
    shares.retain(|share| share.prices.is_in_advance() || share.covered.end <= closed_until);
    let group = |share: &TermShare| {
        (share.prices.fee_every == Term::Year, share.term.start, share.prices.currency)
    };
    shares.sort_by_key(group);

    // The monthly fees of one month and currency are looked at together: if any of them is not
    // prorated, only the highest is billed, in full. Each yearly fee stands alone.
    let mut dues = Vec::new();
    for together in
        shares.chunk_by(|a, b| group(a) == group(b) && a.prices.fee_every == Term::Month)
    {
        if together.iter().all(|share| share.prices.is_prorated()) {
            for share in together {
                let (every, term) = (share.prices.fee_every, share.term.start);
                let key = LineKey::Fee { every, term, stretch: share.stretch };
                dues.push(share.due(share.covered, key)?);
            }
        } else if let Some(highest) = together.iter().max_by_key(|share| share.prices.fee) {
            let (month, currency) = (highest.term.start, highest.prices.currency);
            let mut due = highest.due(highest.term, LineKey::HighestFee { month, currency })?;
            due.line.workings.insert(0, Working::HighestFee);
            dues.push(due);
        }
    }
    Ok(dues)
}

/// The shares that have begun by `at`, in the terms since the horizon.
fn term_shares<'a>(
    contract: &Contract<'a>,
    horizon: RepricingHorizon,
    at: Time,
) -> Vec<TermShare<'a>> {
    let fee = |subscription: &Subscription| {
        let prices = subscription.prices(contract.versions)?;
        Some(Fee {
            plan: subscription.plan(contract.versions),
            currency: prices.currency,
            amount: prices.fee,
            every: prices.fee_every,
            is_in_advance: prices.is_in_advance(),
            is_prorated: prices.is_prorated(),
        })
    };
    let mut shares = Vec::new();
    for stretch in contract.stretches(at, |a, b| fee(a) == fee(b)) {
        let mut start = stretch.span.start.max(contract.bill_from);
        // Months can skip ahead to the horizon. Years cannot, as each starts where the last ended.
        if fee(&stretch.subscriptions[0]).is_some_and(|fee| fee.every == Term::Month) {
            start = start.max(horizon.months);
        }
        while start < stretch.span.end && start <= at {
            let begun =
                stretch.subscriptions.iter().rfind(|subscription| subscription.starts_at <= start);
            let Some((version, prices)) =
                begun.and_then(|begun| contract.version_and_prices(begun))
            else {
                break;
            };
            let months = std::iter::successors(Some(contract.month(start)), |month| {
                Some(contract.month(month.end))
            });
            let (mut term, mut full_term_ms) = (contract.month(start), 0);
            for month in months.take(prices.fee_every.months().into()) {
                term.end = month.end;
                full_term_ms += contract.calendars.whole_month(month.start).length();
            }
            let covered = Interval { start, end: term.end.min(stretch.span.end) };
            shares.push(TermShare {
                stretch: stretch.subscriptions[0].id,
                version,
                prices,
                term,
                full_term_ms,
                covered,
            });
            start = term.end;
        }
    }
    shares.retain(|share| share.term.start >= horizon.for_term(share.prices.fee_every));
    shares
}

impl TermShare<'_> {
    fn due(&self, billed: Interval, key: LineKey) -> Result<Due, TooLarge> {
        let Pricing { currency, fee, .. } = *self.prices;
        let every = self.prices.fee_every.as_str();
        let amount: Money = fee.times(billed.length(), self.full_term_ms)?.round(currency);
        let remark = if billed.length() == self.full_term_ms { "" } else { ", prorated" };
        let description = format!("Fee of {}: {fee} a {every}{remark}", self.version.plan);
        let mut line = Line::new(Kind::Fee, description, billed, Some(self.version), amount);
        let whole_ms = self.full_term_ms;
        line.workings.push(Working::Share {
            of: Prorated::Fee,
            price: fee,
            during: billed,
            whole_ms,
        });
        Ok(Due { key, currency, line })
    }
}
