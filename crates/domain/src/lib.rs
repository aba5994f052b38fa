//! Plans, limits, periods and routes: types and pure functions. Time is always an argument.

mod amount;
pub mod bill;
mod calendar;
mod cap;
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
mod pricing;
mod restart;
mod routing;
pub mod rule;
mod stripe;
mod tenant;
mod text;
mod time;
mod timeline;
mod versions;

pub use amount::{Amount, Counts, MAX_COUNT};
pub use calendar::{Calendar, Calendars, Interval, Period, Weekday, Zone};
pub use cap::Cap;
pub use catalog_file::CatalogFile;
pub use counter::{Attributes, Counter, digest};
pub use gateway::{Gateway, HeaderSource, KeySource};
pub use guard::Guard;
pub use ids::{KeyId, OperationId, SubscriptionId, TenantId};
pub use invalid::{Culprit, Flaw, Invalid, listing, quote};
pub use issuer::{Algorithm, Issuer, IssuerOrNull};
pub use jiff::civil::Date;
pub use limit::{Limit, LimitFields, LimitOrNull, Limits, MAX_LIMITS, Mode, Per, check_limits};
pub use name::Name;
pub use operation::{MAX_RESERVE, OnExpiry, OnOutage, Operation, Operations, check_listed};
pub use plan::{Ends, Plan, PlanRef};
pub use pricing::{Charge, Currency, Model, Money, Part, Pricing, Steps, Term, Tier, TooLarge};
pub use restart::{Covered, Ended, Restart};
pub use routing::{Route, Router, Unrouted};
pub use rule::Rule;
pub use stripe::{StripeExport, StripeExports};
pub use tenant::{Metadata, OwnLimits, Status, TenantChange, check_own_limits, given};
pub use text::{LongText, Text};
pub use time::{Duration, MAX_TIME_FROM_NOW, Time, check_future};
pub use timeline::{Cause, Subscription, Timeline};
pub use versions::{PlanVersion, Versions};

/// Serde and a schema by way of `Display` and `FromStr`, for values that people write as one word or phrase.
#[macro_export]
macro_rules! serde_as_text {
    ($type:ident, $what:literal, $example:literal) => {
        impl utoipa::ToSchema for $type {
            fn name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }
        }

        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let text = utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String);
                text.description(Some($what)).examples([$example]).into()
            }
        }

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
                        f.write_str(concat!($what, ", such as `", $example, "`"))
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
