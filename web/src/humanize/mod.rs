//! Turns numbers, money, dates, durations and limits into text for people.

mod prices;

use std::{borrow::Borrow, collections::BTreeSet, fmt::Display};

use kontingent_domain::{
    Calendars, Counts, Currency, Date, Duration, Interval, Limit, ListedPrices, Mode, Money, Name,
    Per, Period, Rule, Time, bill::CreditEntryKind, bill::CreditSummary,
};
pub use prices::{add_on, fee, price_part, price_parts, pricing};
use serde::Serialize;

/// Such as `1,234.5`.
pub fn number(value: impl Display) -> String {
    let text = value.to_string();
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    let (sign, digits) = whole.strip_prefix('-').map_or(("", whole), |digits| ("−", digits));
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{sign}{}{fraction}", groups.join(","))
}

fn decimals(amount: impl Display) -> usize {
    amount.to_string().split_once('.').map_or(0, |(_, decimals)| decimals.len())
}

/// One decimal would not look like money.
fn without_currency(amount: Money) -> String {
    padded(amount, if decimals(amount) == 1 { 2 } else { 0 })
}

pub fn most_decimals(summary: &CreditSummary) -> usize {
    summary
        .entries
        .iter()
        .flat_map(|entry| [entry.amount, entry.balance])
        .map(decimals)
        .max()
        .unwrap_or(0)
}

/// With zeros at its end, so that the points of a column line up.
pub fn padded(amount: impl Display, wanted: usize) -> String {
    let has = decimals(&amount);
    let point = if has == 0 && wanted > 0 { "." } else { "" };
    number(amount) + point + &"0".repeat(wanted.saturating_sub(has))
}

pub fn money(amount: impl Display, currency: &Currency) -> String {
    format!("{}\u{a0}{currency}", number(amount))
}

/// Such as "10.00 EUR less".
pub fn more_or_less(difference: impl Borrow<Money>, currency: impl Borrow<Currency>) -> String {
    match *difference.borrow() {
        less if less < Money::ZERO => {
            format!("{} less", money(Money::ZERO - less, currency.borrow()))
        }
        more => format!("{} more", money(more, currency.borrow())),
    }
}

/// Shows all decimals of the price, and at least as many as its currency has.
pub fn price(price: Money, currency: Currency) -> String {
    money(
        Some(price.round(currency)).filter(|rounded| *rounded == price).unwrap_or(price),
        &currency,
    )
}

/// Such as "1.00 USD for 1,000,000 items".
pub fn listed_price((amount, per): (Money, i64), currency: Currency) -> String {
    let quantity = if per == 1 { "each".into() } else { format!("for {}", plural(per, "item")) };
    format!("{} {quantity}", price(amount, currency))
}

/// In each currency. Empty if there are none.
pub fn listed_prices(listed: &ListedPrices) -> String {
    let per = listed.price_per.unwrap_or(1);
    list(listed.prices.iter().map(|(currency, amount)| listed_price((*amount, per), *currency)))
}

/// A spend or a balance, rounded. What would round to nothing keeps its decimals.
pub fn rounded(amount: impl Borrow<Money>, currency: impl Borrow<Currency>) -> String {
    let (amount, currency) = (*amount.borrow(), *currency.borrow());
    let is_tiny = amount.round(currency) == Money::ZERO;
    number(if is_tiny { amount.precise(currency) } else { amount.round(currency) })
}

pub fn credit_totals<'a>(summary: &CreditSummary, closing_label: &'a str) -> [(&'a str, Money); 6] {
    [
        ("At the start", summary.opening_balance),
        ("Added", summary.added),
        ("Paid for usage", summary.drawn),
        ("Expired", summary.expired),
        ("Voided", summary.voided),
        (closing_label, summary.closing_balance),
    ]
}

pub fn credit_entry(kind: &CreditEntryKind) -> &'static str {
    match kind {
        CreditEntryKind::Added => "Added",
        CreditEntryKind::Drawn => "Paid for usage",
        CreditEntryKind::Returned => "Returned, as usage cost less",
        CreditEntryKind::Expired => "Expired",
        CreditEntryKind::Voided => "Voided",
    }
}

pub fn plural(count: impl Display, noun: &str) -> String {
    format!("{} {}", number(&count), noun_for(&count, noun))
}

/// The noun alone, in the plural unless there is one.
pub fn noun_for(count: impl Display, noun: &str) -> String {
    format!("{noun}{}", if count.to_string().trim_start_matches('-') == "1" { "" } else { "s" })
}

pub fn counted(count: impl Display, counts: &Counts) -> String {
    plural(count, noun(*counts))
}

fn noun(counts: Counts) -> &'static str {
    match counts {
        Counts::Requests => "request",
        Counts::Quantity => "item",
        Counts::Units => "unit",
    }
}

pub fn date(date: &Date) -> String {
    date.strftime("%-d %b").to_string()
}

/// Such as "1 Jan 2027, 14:30 (Europe/Berlin)".
pub fn time_in_zone(calendars: &Calendars, at: Time) -> String {
    format!("{} ({})", calendars.format(at, "%-d %b %Y, %H:%M"), calendars.zone(at))
}

/// Such as "1 Jan 2027 – 31 Jan 2027", with the last day included. One date if both are the same.
pub fn period(calendars: &Calendars, period: Interval) -> String {
    let days = [calendars.date(period.start), calendars.last_day(period)];
    match days.map(|day| day.strftime("%-d %b %Y").to_string()) {
        [first, last] if first == last => first,
        [first, last] => format!("{first} – {last}"),
    }
}

/// Both lengths as counts of the largest unit that divides them, with that unit.
pub fn in_common_unit(lengths_ms: [i64; 2]) -> ([i64; 2], &'static str) {
    let divides = |(_, size): &(_, i64)| lengths_ms.iter().all(|ms| ms % size == 0);
    let (unit, size) = UNITS.into_iter().find(divides).unwrap_or(UNITS[4]);
    (lengths_ms.map(|ms| ms / size), unit)
}

const UNITS: [(&str, i64); 5] = [
    ("day", 86_400_000),
    ("hour", 3_600_000),
    ("minute", 60_000),
    ("second", 1000),
    ("millisecond", 1),
];

/// A count of the largest unit that divides the duration.
fn in_whole_units(Duration(ms): Duration) -> (i64, &'static str) {
    let (unit, size) =
        UNITS.into_iter().find(|(_, size)| ms >= *size && ms % size == 0).unwrap_or(UNITS[3]);
    (ms / size, unit)
}

pub fn duration(duration: &Duration) -> String {
    let (count, unit) = in_whole_units(*duration);
    plural(count, unit)
}

/// Rounded up, in the largest unit that fits at least twice.
pub fn rough_duration(ms: i64) -> String {
    let (unit, size) = UNITS[..4].iter().find(|(_, size)| ms >= 2 * size).unwrap_or(&UNITS[3]);
    plural((ms + size - 1) / size, unit)
}

/// "an hour", "a minute" or "every 10 seconds".
fn every(window: Duration) -> String {
    match in_whole_units(window) {
        _ if window == Duration::HOUR => "an hour".into(),
        (1, unit) => format!("a {unit}"),
        (count, unit) => format!("every {}", plural(count, unit)),
    }
}

/// "in any minute" or "in any 10 seconds".
fn in_any(window: Duration) -> String {
    match in_whole_units(window) {
        (1, unit) => format!("in any {unit}"),
        (count, unit) => format!("in any {}", plural(count, unit)),
    }
}

/// "a, b and c".
pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

/// An enum variant's name in the API, with spaces for underscores.
pub fn variant_name(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().replace('_', " ")
}

pub fn capitalize(text: impl Display) -> String {
    let text = text.to_string();
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// An API error message as a sentence: capitalised, with a full stop, and without backticks.
pub fn sentence(message: &str) -> String {
    // In this order, a quoted name at the start keeps its case.
    format!("{}.", capitalize(message).replace('`', "").trim_end_matches('.'))
}

/// ", on search and export", to end a sentence. Empty if all operations are meant.
pub fn on_operations(operations: &Option<BTreeSet<Name>>) -> String {
    operations.as_ref().map(|names| format!(", on {}", list(names))).unwrap_or_default()
}

/// A limit as a sentence. It leaves out the note, which tenants must not see.
pub fn limit(limit: &Limit) -> String {
    let n = |max| counted(max, &limit.counts);
    let rule = match limit.rule {
        Rule::Quota(quota) if quota.period == Period::Lifetime => {
            format!("{} in all", n(quota.max))
        }
        Rule::Quota(quota) if limit.rollover > 0 => format!(
            "{} a {}, and what is unused lasts {} more",
            n(quota.max),
            quota.period.as_str(),
            plural(limit.rollover, quota.period.as_str())
        ),
        Rule::Quota(quota) => format!("{} a {}", n(quota.max), quota.period.as_str()),
        Rule::Budget(budget) if budget.period == Period::Lifetime => {
            format!("A budget of {} in all", without_currency(budget.amount))
        }
        Rule::Budget(budget) => {
            format!("A budget of {} a {}", without_currency(budget.amount), budget.period.as_str())
        }
        Rule::TokenBucket(bucket) if bucket.burst == bucket.rate.max => {
            format!("{} {}", n(bucket.burst), every(bucket.rate.window))
        }
        Rule::TokenBucket(bucket) => format!(
            "{} {}, in bursts of up to {}",
            n(bucket.rate.max),
            every(bucket.rate.window),
            number(bucket.burst)
        ),
        Rule::LeakyBucket(bucket) => format!(
            "{} {}, evenly spaced, with a wait of up to {}",
            n(bucket.rate.max),
            every(bucket.rate.window),
            duration(&bucket.max_delay)
        ),
        Rule::FixedWindow(rule) => format!("{} {}, by the clock", n(rule.max), every(rule.window)),
        Rule::SlidingWindow(rule) => format!("About {} {}", n(rule.max), in_any(rule.window)),
        Rule::SlidingLog(rule) => format!("{} {}", n(rule.max), in_any(rule.window)),
        Rule::Concurrency(rule) => format!("{} running at once", number(rule.max)),
        Rule::Backoff(rule) => format!(
            "{}, then a wait that doubles from {} to {}",
            plural(rule.free_attempts, "free attempt"),
            duration(&rule.delay),
            duration(&rule.max_delay)
        ),
    };
    let mode = match limit.mode {
        Mode::Enforce => "",
        Mode::Soft => "; going over is allowed",
        Mode::Shadow => "; in shadow, so it refuses nothing",
        Mode::Challenge if limit.proof_of_work.is_some() => "; more takes a proof of work",
        Mode::Challenge => "; more takes a challenge",
    };
    format!("{rule}{}{}{mode}", scope_of(limit), on_operations(&limit.operations))
}

/// ", for each key", to go on with a sentence. Empty for a limit on the whole tenant.
pub fn scope_of(limit: &Limit) -> String {
    let scope_name = |per: &Per| if *per == Per::Ip { "address".into() } else { variant_name(per) };
    match limit.per.first() {
        None => String::new(),
        Some(Per::Service) => ", for the whole service".into(),
        Some(_) => format!(", for each {}", list(limit.per.iter().map(scope_name))),
    }
}
