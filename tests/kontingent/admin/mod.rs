//! The admin API, and the commands beside it.

mod description;
mod entries;
mod identity;
mod imports;
mod keys;
mod races;
mod roles;
mod tenants;
