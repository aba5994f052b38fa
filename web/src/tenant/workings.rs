//! A statement line's calculation in words, so that a tenant can repeat it with a calculator.

use kontingent_domain::{
    Aggregate, Amount, Calendars, ChargePeriod, Counts, Currency, Interval, Model, Money, Name,
    Part,
    bill::{Line, PricedUsage, Prorated, Working},
};

use crate::humanize::{self, counted, number, plural};

/// A sentence or a sum for each step.
pub fn in_words(line: &Line, currency: Currency, calendars: &Calendars) -> Vec<String> {
    let mut sentences = Vec::new();
    for working in &line.workings {
        match working {
            Working::Share { of, price, during, whole_ms } => {
                sentences.extend(share(*of, *price, *during, *whole_ms, currency, calendars))
            }
            Working::HighestFee => sentences.push(
                "A fee of this month is not prorated, \
                 so the month pays the highest of its fees, once."
                    .into(),
            ),
            Working::Discount { percent, of } => sentences.push(format!(
                "{percent}% of the fees and add-ons of {} that it covers.",
                number(of.round(currency))
            )),
            Working::Usage(priced) => {
                sentences.extend(usage(priced, line.counts.unwrap_or(Counts::Units), currency))
            }
            Working::TowardMinimum(billed) => sentences.push(format!(
                "Less the month's fees and usage of {}. The top-up is what remains, if anything.",
                number(billed.round(currency))
            )),
            Working::Correction { due, billed } => {
                let [due, billed, rest] =
                    [*due, *billed, line.amount].map(|amount| number(amount.round(currency)));
                sentences.push(format!(
                    "{due} is due in all, and earlier statements billed {billed}: \
                     {due} − {billed} = {rest}"
                ))
            }
        }
    }
    sentences
}

fn share(
    of: Prorated,
    price: Money,
    during: Interval,
    whole_ms: i64,
    currency: Currency,
    calendars: &Calendars,
) -> Vec<String> {
    let (what, whole_term) = match of {
        Prorated::Fee => ("The fee", "the whole term"),
        Prorated::AddOns(1) => ("The add-on", "the whole term"),
        Prorated::AddOns(_) => ("The add-ons together", "the whole term"),
        Prorated::Minimum => ("The minimum", "the whole month"),
        Prorated::YearlyFee => ("Less the yearly fee's share", "twelve such months"),
    };
    if during.length() == whole_ms {
        return vec![format!("{what}, in full: {}", number(price))];
    }
    let ([part, whole], unit) = humanize::in_common_unit([during.length(), whole_ms]);
    let pattern = match unit {
        "millisecond" => "%-d %b %Y, %H:%M:%S%.3f",
        "second" => "%-d %b %Y, %H:%M:%S",
        _ => "%-d %b %Y, %H:%M",
    };
    let [start, end] = [during.start, during.end].map(|at| calendars.format(at, pattern));
    let amount = exactly(price.times(part, whole).unwrap_or_default(), currency);
    vec![
        format!(
            "From {start} to {end} is {}, of {} in {whole_term}.",
            plural(part, unit),
            number(whole)
        ),
        format!("{what}: {} × {} ÷ {} = {amount}", number(price), number(part), number(whole)),
    ]
}

fn usage(priced: &PricedUsage, counts: Counts, currency: Currency) -> Vec<String> {
    let PricedUsage { model, period, stored, operations, before, unbilled, total, parts } = priced;
    let n = |count: &i64| counted(count, &counts);
    let mut sentences: Vec<_> = match *stored {
        Some((day, aggregate, ignored)) => vec![format!(
            "{} was {}, with {}.",
            stored_day(aggregate, ignored),
            humanize::date(&day),
            n(total)
        )],
        None => operations.iter().map(|(name, amount)| operation(name, *amount, counts)).collect(),
    };
    if *period == ChargePeriod::Day {
        sentences
            .push("Each day's count is priced on its own. These are the sums of all days.".into());
        return sentences.into_iter().chain(sum(parts, currency)).collect();
    }
    if *before > 0 && matches!(model, Model::Graduated | Model::Package) {
        let free = if *unbilled > 0 {
            format!(", {} of them before billing began", number(unbilled))
        } else {
            String::new()
        };
        sentences.push(format!(
            "The {} had counted {} already{free}, so this count goes on from number {}.",
            humanize::variant_name(period),
            n(before),
            number(before + 1)
        ));
    }
    if *model == Model::Volume
        && let [tier] = &parts[..]
    {
        let tier = tier
            .up_to
            .map_or("the last tier".into(), |top| format!("the tier up to {}", number(top)));
        sentences.push(format!(
            "{} of {} is in {tier}, whose price applies to all of them.",
            if stored.is_some() { "The amount" } else { "The month's total" },
            n(total)
        ));
    }
    let mut counted_so_far = *before;
    for part in parts {
        let range = format!(
            "Numbers {} to {}",
            number(counted_so_far + 1),
            number(counted_so_far + part.count)
        );
        counted_so_far += part.count;
        match model {
            Model::Package if part.up_to.is_none() => {
                sentences.push(format!("{range} {}.", packages(part)))
            }
            Model::Graduated if parts.len() > 1 || *before > 0 => {
                sentences.push(format!("{range}: {}", humanize::price_part(part)))
            }
            _ => {}
        }
    }
    sentences.into_iter().chain(sum(parts, currency)).collect()
}

fn stored_day(aggregate: Aggregate, ignored: i64) -> String {
    match (aggregate, ignored) {
        (Aggregate::Last, _) => "The last day with usage".into(),
        (_, 0) => "The highest day".into(),
        _ => format!("Without the top {}, the highest day", plural(ignored, "day")),
    }
}

fn sum(parts: &[Part], currency: Currency) -> Option<String> {
    let sum = parts.iter().filter_map(|part| part.amount().ok()).sum();
    (!parts.is_empty())
        .then(|| format!("{} = {}", humanize::price_parts(parts), exactly(sum, currency)))
}

/// Such as "search: 300 items at 5 units each = 1,500 units".
fn operation(name: &Name, amount: Amount, counts: Counts) -> String {
    let Amount { quantity, units, .. } = amount;
    match counts {
        Counts::Units if quantity != 0 && units != quantity && units % quantity == 0 => {
            let cost = plural(units / quantity, "unit");
            format!(
                "{name}: {} at {cost} each = {}",
                plural(quantity, "item"),
                plural(units, "unit")
            )
        }
        _ => format!("{name}: {}", counted(amount.get(counts), &counts)),
    }
}

fn packages(Part { billed, per, .. }: &Part) -> String {
    match billed / per {
        0 => format!("are within a package of {} that is paid for already", number(per)),
        count => format!(
            "start {} of {}, and each is billed whole: {} in all",
            plural(count, "new package"),
            number(per),
            number(billed)
        ),
    }
}

/// The rounded amount, and that it was rounded.
fn exactly(amount: Money, currency: Currency) -> String {
    let rounded = amount.round(currency);
    format!("{}{}", number(rounded), if rounded == amount { "" } else { ", rounded" })
}
