//! Black-box tests: the real binary, on real Postgres, Redis, gateways and Chromium.

mod admin;
mod billing;
mod catalog;
mod commands;
mod deciding;
mod doctor;
mod events;
mod examples;
mod gateway;
mod gateways;
mod guards;
mod jwt;
mod lifecycle;
mod limits;
mod outages;
mod overload;
mod pages;
mod periods;
mod protocol;
mod releases;
mod requests;
mod reservations;
mod topologies;
mod upkeep;
mod world;
