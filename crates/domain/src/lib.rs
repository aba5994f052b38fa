//! Kontingent's types and rules, as pure functions: there is no I/O, and time is always an
//! argument.
//!
//! | Subject | Modules |
//! |---|---|
//! | the catalog | `catalog_file`, `operation`, `plan`, `add_on`, `features`, `versions`, `guard`, `gateway`, `cors`, `issuer` |
//! | a tenant | `tenant`, `subscription`, `timeline`, `calendar`, `calendars`, `paid_terms`, `discount`, `cap`, `stripe` |
//! | deciding a check | `routing`, `limit`, `rule`, `counter`, `restart`, `allowance`, `lasting` |
//! | money | `pricing` (price models), `bill` (statements and credit), `spend` (at a check), `drawing` |
//! | plain values | `amount`, `ids`, `name`, `text`, `time`, `statuses`, `digest`, `invalid` |

mod add_on;
mod allowance;
mod amount;
pub mod bill;
mod calendar;
mod calendars;
mod cap;
mod catalog_file;
mod cors;
mod counter;
mod digest;
mod discount;
mod drawing;
mod features;
mod gateway;
mod guard;
mod ids;
mod invalid;
mod issuer;
mod lasting;
mod limit;
mod name;
mod operation;
mod paid_terms;
mod plan;
mod pricing;
mod restart;
mod routing;
pub mod rule;
mod serde_helpers;
pub mod spend;
mod statuses;
mod stripe;
mod subscription;
mod tenant;
mod text;
mod time;
mod timeline;
mod versions;

pub use add_on::{AddOn, AddOnCounts, AddOns, Bought};
pub use allowance::{Allowance, AllowanceOf};
pub use amount::{Amount, Counts, MAX_COUNT};
pub use calendar::{Calendar, Interval, Period, Weekday, Zone};
pub use calendars::Calendars;
pub use cap::{Cap, OwnBudget};
pub use catalog_file::CatalogFile;
pub use cors::{Cors, Origin};
pub use counter::{Attributes, Counter, cell_id, offset_cell};
pub use digest::digest;
pub use discount::Discount;
pub(crate) use features::check_features;
pub use features::{Feature, Features};
pub use gateway::{Gateway, HeaderSource, HeaderStyle, KeySource};
pub use guard::Guard;
pub use ids::{KeyId, OperationId, ProjectId, SubscriptionId, TenantId};
pub use invalid::{Culprit, Flaw, Invalid, listing, quote};
pub use issuer::{Algorithm, Issuer, IssuerOrNull};
pub use jiff::civil::Date;
pub use lasting::{DatedGrant, Lasting, QuotaForm, Span};
pub use limit::{
    Limit, LimitFields, LimitOrNull, Limits, MAX_LIMITS, Mode, Per, ProofOfWork, RolloutStep,
    check_alert_at, check_limits, check_part_limits,
};
pub use name::Name;
pub use operation::{
    MAX_RESERVE, OnExpiry, OnOutage, Operation, Operations, check_listed, price_list,
};
pub use paid_terms::year_starts;
pub use plan::{Ends, Plan, PlanRef};
pub use pricing::{
    Aggregate, Charge, ChargePeriod, Currency, ListedPrices, Model, Money, Part, PriceList,
    Pricing, Steps, Term, Tier, TooLarge,
};
pub use restart::{Covered, Ended, Restart};
pub use routing::{EncodedSlashes, Route, Router, Unrouted};
pub use rule::Rule;
pub(crate) use serde_helpers::is_default;
pub use serde_helpers::{given, null_as_default};
pub use statuses::Statuses;
pub use stripe::{StripeExport, StripeExports};
pub use subscription::{Cause, Subscription};
pub use tenant::{Metadata, OwnLimits, Status, TenantChange, check_metadata, check_own_limits};
pub use text::{LongText, Text};
pub use time::{Duration, MAX_TIME_FROM_NOW, Time, check_future};
pub use timeline::Timeline;
pub use versions::{PlanVersion, Versions};
