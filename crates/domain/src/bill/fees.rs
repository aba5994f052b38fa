//! The fees that are due.

use super::{Contract, Due, Horizon, Kind, Line, LineKey};
use crate::{
    Interval, Money, PlanVersion, Pricing, Subscription, SubscriptionId, Term, Time, TooLarge,
};

/// The time that a tenant spends on one fee within one term.
struct Piece<'a> {
    first: SubscriptionId,
    version: &'a PlanVersion,
    prices: &'a Pricing,
    term: Interval,
    /// How long the term would be if no change of calendar had cut a period short.
    whole_ms: i64,
    covered: Interval,
}

/// Fees in advance of all that has begun by `at`, and the others up to `closed_until`.
pub(super) fn due(
    contract: &Contract,
    horizon: Horizon,
    at: Time,
    closed_until: Time,
) -> Result<Vec<Due>, TooLarge> {
    let mut pieces = pieces(contract, horizon, at);
    pieces.retain(|piece| piece.prices.is_in_advance() || piece.covered.end <= closed_until);
    let group = |piece: &Piece| {
        (piece.prices.fee_every == Term::Year, piece.term.start, piece.prices.currency)
    };
    pieces.sort_by_key(group);

    let mut dues = Vec::new();
    for alike in pieces.chunk_by(|a, b| group(a) == group(b) && a.prices.fee_every == Term::Month) {
        if alike.iter().all(|piece| piece.prices.is_prorated()) {
            for piece in alike {
                let (every, term) = (piece.prices.fee_every, piece.term.start);
                dues.push(
                    piece.due(piece.covered, LineKey::Fee { every, term, stretch: piece.first })?,
                );
            }
        } else if let Some(highest) = alike.iter().max_by_key(|piece| piece.prices.fee) {
            let (month, currency) = (highest.term.start, highest.prices.currency);
            dues.push(highest.due(highest.term, LineKey::HighestFee { month, currency })?);
        }
    }
    Ok(dues)
}

fn pieces<'a>(contract: &Contract<'a>, horizon: Horizon, at: Time) -> Vec<Piece<'a>> {
    let fee = |subscription: &Subscription| {
        let prices = subscription.prices(contract.versions)?;
        let how = (prices.fee_every, prices.is_in_advance(), prices.is_prorated());
        Some((subscription.plan(contract.versions), prices.currency, prices.fee, how))
    };
    let mut pieces = Vec::new();
    for stretch in contract.stretches(at, |a, b| fee(a) == fee(b)) {
        let mut start = stretch.span.start.max(contract.bill_from);
        // Only a yearly term's start depends on the terms before it.
        if fee(&stretch.subscriptions[0]).is_some_and(|(.., (every, ..))| every == Term::Month) {
            start = start.max(horizon.months);
        }
        while start < stretch.span.end && start <= at {
            let begun = stretch.subscriptions.iter().rfind(|terms| terms.starts_at <= start);
            let Some((version, prices)) = begun.and_then(|terms| contract.priced(terms)) else {
                break;
            };
            let months = std::iter::successors(Some(contract.month(start)), |month| {
                Some(contract.month(month.end))
            });
            let (mut term, mut whole_ms) = (contract.month(start), 0);
            for month in months.take(prices.fee_every.months().into()) {
                term.end = month.end;
                whole_ms += contract.calendars.whole_month(month.start).length();
            }
            let covered = Interval { start, end: term.end.min(stretch.span.end) };
            pieces.push(Piece {
                first: stretch.subscriptions[0].id,
                version,
                prices,
                term,
                whole_ms,
                covered,
            });
            start = term.end;
        }
    }
    pieces.retain(|piece| piece.term.start >= horizon.of(piece.prices.fee_every));
    pieces
}

impl Piece<'_> {
    fn due(&self, billed: Interval, key: LineKey) -> Result<Due, TooLarge> {
        let Pricing { currency, fee, .. } = *self.prices;
        let every = self.prices.fee_every.as_str();
        let amount: Money = fee.times(billed.length(), self.whole_ms)?.round(currency);
        let share = if billed.length() == self.whole_ms { "" } else { ", prorated" };
        let description = format!("Fee of {}: {fee} a {every}{share}", self.version.plan);
        let line = Line::new(Kind::Fee, description, billed, Some(self.version), amount);
        Ok(Due { key, currency, line })
    }
}
