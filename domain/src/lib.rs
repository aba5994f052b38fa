//! Plans, limits, periods and routes: types and pure functions. Time is always an argument.

mod amount;
mod calendar;
mod catalog_file;
mod counter;
mod gateway;
mod guard;
mod ids;
mod invalid;
mod issuer;
mod limit;
mod name;
mod operation;
mod plan;
mod routing;
pub mod rule;
mod tenant;
mod text;
mod time;

pub use amount::{Amount, Counts, MAX_COUNT};
pub use calendar::{Calendar, Calendars, Interval, Period, Weekday, Zone};
pub use catalog_file::CatalogFile;
pub use counter::{Attributes, Counter, digest};
pub use gateway::{Gateway, HeaderSource, KeySource};
pub use guard::Guard;
pub use ids::{KeyId, OperationId, SubscriptionId, TenantId};
pub use invalid::{Invalid, listing};
pub use issuer::{Algorithm, Issuer};
pub use jiff::civil::Date;
pub use limit::{Limit, Limits, MAX_LIMITS, Mode, Per, check_limits};
pub use name::Name;
pub use operation::{MAX_RESERVE, OnExpiry, OnOutage, Operation, Operations};
pub use plan::{Plan, PlanRef};
pub use routing::{Route, Router, Unrouted};
pub use rule::Rule;
pub use tenant::{OwnLimits, Status, TenantChange};
pub use text::Text;
pub use time::{Duration, Time};

/// Serde by way of `Display` and `FromStr`, for values that people write as one word or phrase.
#[macro_export]
macro_rules! serde_as_text {
    ($type:ty, $expecting:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Parse;
                impl serde::de::Visitor<'_> for Parse {
                    type Value = $type;
                    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                        f.write_str($expecting)
                    }
                    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<$type, E> {
                        text.parse().map_err(E::custom)
                    }
                }
                deserializer.deserialize_str(Parse)
            }
        }
    };
}

/// Lets `skip_serializing_if` leave out what a reader would assume.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
