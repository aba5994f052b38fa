//! A tariff: the meters that a period's spend depends on, and how to get the spend from them.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use super::{
    MAX_TICKS, Meter, Rates, Scale, TieredCharge, Weights,
    month::{MonthSoFar, Numbering, PricedSubscription},
};
use crate::{Currency, Steps, SubscriptionId};

/// A month that would need more is counted at its highest prices instead.
const MAX_METERS: usize = 200;

#[derive(Debug)]
pub struct Tariff {
    pub currency: Currency,
    pub scale: Scale,
    pub meters: Vec<Arc<Meter>>,
    pub linear: Vec<LinearTerm>,
    /// Earlier stretches first.
    pub tiered: Vec<TieredTerm>,
    /// All that its meters have heard of, sorted.
    subscriptions: Arc<[SubscriptionId]>,
}

/// A meter that counts money, in ticks that are each worth `factor` of the tariff's.
#[derive(Debug)]
pub struct LinearTerm {
    pub meter: usize,
    pub factor: i64,
}

/// What one charge costs in one stretch. `bill/numbering.rs` explains stretches and steps.
#[derive(Debug)]
pub struct TieredTerm {
    pub charge: Arc<TieredCharge>,
    /// The meters whose units are numbered together, in order. `own` is among them.
    pub numbered: Range<usize>,
    pub own: usize,
    /// Whether the first of them counts usage that this month does not bill: from before `bill_from`, or
    /// from the year's earlier months.
    pub has_unbilled: bool,
    /// The same for terms that pay for a step only once among them. `None` if it is alone.
    pub group: Option<usize>,
}

impl Tariff {
    /// The real prices of a monthly period. `None` if no subscription has any. The scale is also
    /// exact for ticks of `other_scale`.
    pub fn real(month: &MonthSoFar, other_scale: Option<Scale>) -> Option<Self> {
        let subscriptions = &month.subscriptions;
        let past = [&month.before_reset[..], &month.earlier].concat();
        let mut tariff = Self::empty(subscriptions, past, |rates| rates.scale, other_scale)?;
        tariff.add_linear(subscriptions, "linear", |rates| &rates.linear);
        let mut earlier = &month.earlier[..];
        for since_reset in subscriptions.chunk_by(|_, next| !next.reset_usage) {
            let stretches: Vec<_> = since_reset.chunk_by(|_, next| next.continues_lines).collect();
            let numberings = month.numberings(&stretches, std::mem::take(&mut earlier));
            if numberings.iter().try_for_each(|own| tariff.add_tiered(own)).is_none() {
                return Self::at_highest_prices(subscriptions);
            }
        }
        Some(tariff)
    }

    /// Each unit at its charge's highest price.
    pub fn at_highest_prices(subscriptions: &[PricedSubscription]) -> Option<Self> {
        let mut tariff = Self::empty(subscriptions, Vec::new(), |rates| rates.highest_scale, None)?;
        tariff.add_linear(subscriptions, "highest", |rates| &rates.highest);
        Some(tariff)
    }

    /// In the currency of the last subscription that has one. `past` are those from before the period.
    fn empty(
        subscriptions: &[PricedSubscription],
        past: Vec<SubscriptionId>,
        scale_of: impl Fn(&Rates) -> Option<Scale>,
        other_scale: Option<Scale>,
    ) -> Option<Self> {
        let all = || subscriptions.iter().filter_map(|own| own.rates.as_deref());
        let currency = all().next_back()?.currency;
        let scales = all().filter(|rates| rates.currency == currency).map(scale_of);
        let scales = scales.map(|scale| scale.unwrap_or(Scale::APPROXIMATE)).chain(other_scale);
        let scale = Scale::common(scales.map(|scale| scale.0.into())).unwrap_or(Scale::APPROXIMATE);
        let mut ids: Vec<_> = subscriptions.iter().map(|own| own.id).chain(past).collect();
        ids.sort();
        Some(Self {
            currency,
            scale,
            meters: Vec::new(),
            linear: Vec::new(),
            tiered: Vec::new(),
            subscriptions: ids.into(),
        })
    }

    fn rates_of<'a>(&self, subscription: &'a PricedSubscription) -> Option<&'a Rates> {
        subscription.rates.as_deref().filter(|rates| rates.currency == self.currency)
    }

    /// Subscriptions with the same scale share a meter. One with another scale gets its own, so
    /// that a plan change leaves the earlier meters, and what they hold for reservations, alone.
    fn add_linear(
        &mut self,
        subscriptions: &[PricedSubscription],
        label: &str,
        weights_of: impl Fn(&Rates) -> &Arc<Weights>,
    ) {
        let mut by_scale = BTreeMap::<_, Vec<_>>::new();
        for subscription in subscriptions {
            let weights = self.rates_of(subscription).map(&weights_of);
            if let Some(weights) = weights.filter(|weights| !weights.charges.is_empty()) {
                by_scale.entry(weights.scale).or_default().push((subscription.id, weights.clone()));
            }
        }
        for (scale, weights) in by_scale {
            let factor = self.scale.per_tick_of(scale);
            self.linear.push(LinearTerm { meter: self.meters.len(), factor });
            let label = format!("{label} {} {}", self.currency, scale.0);
            self.meters.push(Arc::new(Meter::new(&label, weights, self.subscriptions.clone())));
        }
    }

    /// `None` if that needs too many meters.
    fn add_tiered(&mut self, numbering: &Numbering) -> Option<()> {
        let has_unbilled = numbering.before.is_some();
        let charges: Vec<_> = (numbering.stretches.iter().enumerate())
            .filter_map(|(position, stretch)| Some((position, self.rates_of(&stretch[0])?)))
            .flat_map(|(position, rates)| rates.tiered.iter().map(move |charge| (position, charge)))
            .filter(|(_, own)| own.charge.period == numbering.period)
            .collect();
        let (mut meters_by_label, first_term) = (BTreeMap::new(), self.tiered.len());
        for &(position, charge) in &charges {
            let numbered = meters_by_label.entry(&charge.label).or_insert_with(|| {
                let first = self.meters.len();
                self.meters.extend(numbering.meters(charge, &self.subscriptions));
                first..self.meters.len()
            });
            (self.meters.len() <= MAX_METERS).then_some(())?;
            let mut namesakes =
                (0..charges.len()).filter(|index| charges[*index].1.name == charge.name);
            let group = namesakes.next().filter(|_| namesakes.next().is_some());
            self.tiered.push(TieredTerm {
                charge: charge.clone(),
                numbered: numbered.clone(),
                own: numbered.start + usize::from(has_unbilled) + position,
                has_unbilled,
                group: group.map(|first| first_term + first),
            });
        }
        Some(())
    }

    /// The spend in ticks, given each meter's count. It is capped at [`MAX_TICKS`].
    pub fn spend(&self, counts: &[i64]) -> i64 {
        let linear = self.linear.iter().map(|term| counts[term.meter].saturating_mul(term.factor));
        let mut spend = linear.fold(0, i64::saturating_add);
        let mut paid = BTreeMap::<_, Vec<Steps>>::new();
        for term in &self.tiered {
            let sum = |meters: Range<usize>| counts[meters].iter().sum::<i64>().min(MAX_TICKS);
            let (before, total) = (sum(term.numbered.start..term.own), sum(term.numbered.clone()));
            let unbilled = if term.has_unbilled { counts[term.numbered.start] } else { 0 };
            let after = sum(term.numbered.start..term.own + 1);
            let parts = term.charge.charge.parts(before, after, total, |reached| {
                let steps = reached.beginning_after(unbilled);
                let Some(group) = term.group else { return steps.count() };
                steps.pay(paid.entry(group).or_default())
            });
            for part in parts {
                let ticks = self.scale.of_price(part.price).saturating_mul(part.billed / part.per);
                spend =
                    spend.saturating_add(ticks).saturating_add(self.scale.of_price(part.flat_fee));
            }
        }
        spend.min(MAX_TICKS)
    }

    /// Whether more usage never lowers the spend, as it can when a `volume` tier is reached.
    pub fn only_rises(&self) -> bool {
        self.tiered.iter().all(|term| term.charge.charge.model != crate::Model::Volume)
    }
}
