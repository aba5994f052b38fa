//! Durations, money and the other short texts of docs/reference/catalog.md.
//!
//! Each line is tried as every one of them.

#![no_main]

use std::{
    fmt::{Debug, Display},
    str::FromStr,
};

use kontingent_domain::{
    Currency, Duration, HeaderSource, KeyId, KeySource, Money, Name, Origin, PlanRef, Statuses,
    Text, Time, bill::LineKey,
};
use libfuzzer_sys::fuzz_target;

const DAY_MS: i64 = 86_400_000;
/// The most decimals that money can have.
const DECIMALS: u32 = 12;

fuzz_target!(|data: &[u8]| {
    for text in String::from_utf8_lossy(data).lines().take(16) {
        check(text);
    }
});

fn check(text: &str) {
    round_trip::<Currency>(text);
    round_trip::<HeaderSource>(text);
    round_trip::<KeyId>(text);
    round_trip::<KeySource>(text);
    round_trip::<LineKey>(text);
    round_trip::<Origin>(text);
    round_trip::<PlanRef>(text);
    round_trip::<Text>(text);
    round_trip::<Time>(text);

    assert_eq!(round_trip::<Duration>(text).map(|duration| duration.0), milliseconds(text));
    if let Some(money) = round_trip::<Money>(text).filter(|money| money.check_size().is_ok()) {
        check_money(text, money);
    }
    if let Some(statuses) = round_trip::<Statuses>(text) {
        let count = (100..600).filter(|status| statuses.contains(*status)).count();
        assert_eq!(count, if text.contains(['x', 'X']) { 100 } else { 1 });
    }

    // Any text converts to a name, and a name to itself.
    let converted = Name::convert(text);
    assert_eq!(round_trip::<Name>(&converted).as_ref(), Some(&converted));
    assert!(round_trip::<Name>(text).is_none_or(|name| name == converted));
}

/// What parses must print, and parse again to the same value: the catalog is stored as printed.
fn round_trip<T: FromStr<Err = String> + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let value = text.parse::<T>().ok()?;
    assert_eq!(value.to_string().parse::<T>().as_ref(), Ok(&value), "from {text:?}");
    Some(value)
}

/// A duration is a whole number and a unit, and at most `3660d`.
fn milliseconds(text: &str) -> Option<i64> {
    let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", DAY_MS)];
    units.into_iter().find_map(|(unit, length)| {
        let digits =
            text.strip_suffix(unit).filter(|own| own.bytes().all(|b| b.is_ascii_digit()))?;
        digits.parse::<i64>().ok()?.checked_mul(length).filter(|total| *total <= 3660 * DAY_MS)
    })
}

/// No digit is lost, and rounding to cents goes half away from zero.
fn check_money(text: &str, money: Money) {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let exact: i128 =
        format!("{whole}{fraction:0<width$}", width = DECIMALS as usize).parse().unwrap();
    assert_eq!(money.in_units_of(DECIMALS), Some(exact));

    let cent = 10_i128.pow(DECIMALS - 2);
    let cents = exact.signum() * ((exact.abs() + cent / 2) / cent);
    assert_eq!(money.round("EUR".parse().unwrap()).in_units_of(2), Some(cents));
}
