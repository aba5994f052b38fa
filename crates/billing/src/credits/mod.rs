//! Credit: money that a tenant has bought or been given, and that pays for its usage.
//!
//! Only the credits themselves are stored, and what each had left after the last final statement.
//! What is left now is worked out from the ledger, by the code that makes statements.

mod balance;
mod manage;

pub use balance::{Balance, balance, standings};
pub use manage::{
    Credit, NewCredit, check, create, erase, get, list, mark_looked_at, tenants_with_ended_credit,
    void,
};
