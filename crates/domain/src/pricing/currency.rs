//! ISO 4217 currencies, and the number of decimals that each has.

use std::{cmp::Ordering, fmt, str::FromStr};

use crate::invalid::quote;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Currency(iso_currency::Currency);

impl Currency {
    pub fn code(self) -> &'static str {
        self.0.code()
    }

    pub fn decimals(self) -> u32 {
        self.0.exponent().unwrap_or_default().into()
    }
}

impl Ord for Currency {
    fn cmp(&self, other: &Self) -> Ordering {
        self.code().cmp(other.code())
    }
}

impl PartialOrd for Currency {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Currency {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let currency = iso_currency::Currency::from_code(&text.to_ascii_uppercase());
        currency.filter(|currency| currency.exponent().is_some()).map(Self).ok_or_else(|| {
            format!("{} is not an ISO 4217 currency, such as `EUR` or `USD`", quote(text))
        })
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.code())
    }
}

crate::serde_as_text!(Currency, "a currency", "EUR");
