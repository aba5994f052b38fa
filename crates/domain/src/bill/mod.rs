//! Statements, as a difference: at each cut, all that is due since a horizon, less all that has
//! been billed for it. So late usage, refunds and a fee to be credited need no rules of their own.

mod charges;
mod contract;
mod estimate;
mod fees;
mod horizon;
mod key;
mod line;
mod usage;

use std::collections::BTreeMap;

pub use contract::{Contract, Cut, Occasion};
pub use estimate::{Estimate, accrued};
pub use horizon::Horizon;
pub use key::LineKey;
pub use line::{DayCount, Kind, Line};
pub use usage::{Counted, Gross, Place, UsageLine};

use crate::{Currency, Interval, Money, Time, TooLarge};

/// What is due for one thing, under a key that names it in every cut.
#[derive(Clone, Debug)]
struct Due {
    key: LineKey,
    currency: Currency,
    line: Line,
}

/// A statement without its tenant and number.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    pub period: Interval,
    pub currency: Option<Currency>,
    /// Each with its key.
    pub lines: Vec<(LineKey, Line)>,
    pub usage: Vec<UsageLine>,
    /// What the ledger has gained since the statement before.
    pub counted: Counted,
}

impl Draft {
    pub fn new(period: Interval, currency: Option<Currency>) -> Self {
        Self { period, currency, lines: Vec::new(), usage: Vec::new(), counted: Counted::default() }
    }

    pub fn total(&self) -> Money {
        let total: Money = self.lines.iter().map(|(_, line)| line.amount).sum();
        self.currency.map_or(total, |currency| total.round(currency))
    }
}

/// All that a tenant's statements have said so far, as far back as a horizon.
#[derive(Clone, Debug)]
pub struct Book {
    /// The end of the last period that was closed.
    pub closed_until: Time,
    pub counted: Counted,
    horizon: Horizon,
    /// By the key's text, whose order is that of the lines on final statements.
    billed: BTreeMap<String, Due>,
}

impl Book {
    pub fn new(closed_until: Time, horizon: Horizon) -> Self {
        Self { closed_until, counted: Counted::default(), horizon, billed: BTreeMap::new() }
    }

    pub fn enter(&mut self, statement: &Draft) {
        self.counted.add(&statement.counted.since(self.horizon.months), 1);
        let Some(currency) = statement.currency else { return };
        for (key, line) in statement.lines.iter().filter(|(key, _)| self.horizon.covers(key)) {
            self.billed
                .entry(key.to_string())
                .and_modify(|billed| billed.line.add(line, 1))
                .or_insert_with(|| Due { key: key.clone(), currency, line: line.clone() });
        }
    }

    /// The statements of one cut, which are also entered: at most one for each currency, and the
    /// period's own first. `ledger` is the usage since the horizon.
    pub fn close(
        &mut self,
        contract: &Contract,
        cut: Cut,
        ledger: &Counted,
    ) -> Result<Vec<Draft>, TooLarge> {
        let closes = cut.occasion != Occasion::Advance;
        let period = Interval { start: self.closed_until, end: cut.at.max(self.closed_until) };
        let closed_until = if closes { period.end } else { self.closed_until };
        let counted = if closes { ledger.up_to(cut, contract)? } else { self.counted.clone() };

        let net = counted.net(contract);
        let mut dues = fees::due(contract, self.horizon, cut.at, closed_until)?;
        dues.extend(charges::due(contract, self.horizon, &net, &dues, closed_until)?);
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for Due { key, currency, line } in self.differences(dues) {
            lines.entry(currency).or_default().push((key, line));
        }

        let mut drafts = Vec::new();
        if closes {
            let currency = contract.currency(period);
            // A plan can have had usage without having lasted a millisecond.
            let is_used =
                |lines: &[(_, Line)]| lines.iter().any(|(_, line)| line.kind == Kind::Usage);
            let other = lines.iter().find(|(_, lines)| is_used(lines) || !contract.serves(period));
            let mut own = Draft::new(period, currency.or(other.map(|(currency, _)| *currency)));
            own.lines =
                own.currency.and_then(|currency| lines.remove(&currency)).unwrap_or_default();
            own.usage = usage::record(contract, &net, &self.counted.net(contract), period.start);
            own.counted = counted;
            own.counted.add(&self.counted, -1);
            let is_empty = own.lines.is_empty() && own.counted.0.is_empty();
            drafts.extend((contract.serves(period) || !is_empty).then_some(own));
        }
        for (currency, lines) in lines {
            let ends = lines.iter().map(|(_, line)| line.period_end);
            let period = Interval { start: cut.at, end: ends.fold(cut.at, Time::max) };
            drafts.push(Draft { lines, ..Draft::new(period, Some(currency)) });
        }
        drafts.iter().for_each(|draft| self.enter(draft));
        self.closed_until = closed_until;
        Ok(drafts)
    }

    fn differences(&self, mut dues: Vec<Due>) -> Vec<Due> {
        let keys: std::collections::BTreeSet<_> =
            dues.iter().map(|due| due.key.to_string()).collect();
        let gone = self.billed.iter().filter(|(key, _)| !keys.contains(*key));
        dues.extend(gone.map(|(_, billed)| Due { line: billed.line.emptied(), ..billed.clone() }));
        for Due { key, currency, line } in &mut dues {
            let billed = self.billed.get(&key.to_string()).map(|billed| &billed.line);
            line.less(billed, self.closed_until);
            line.amount = line.amount.round(*currency);
        }
        dues.retain(|due| {
            due.line.amount != Money::ZERO || due.line.count.is_some_and(|count| count != 0)
        });
        dues.sort_by_key(|due| (due.line.kind, due.line.period_start));
        dues
    }
}
