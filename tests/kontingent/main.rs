//! Black-box tests: the real binary, on real Postgres, Redis and nginx.

mod admin;
mod billing;
mod catalog;
mod commands;
mod deciding;
mod events;
mod examples;
mod gateway;
mod guards;
mod jwt;
mod lifecycle;
mod limits;
mod nginx;
mod outages;
mod overload;
mod periods;
mod protocol;
mod requests;
mod reservations;
mod topologies;
mod upkeep;
mod world;
