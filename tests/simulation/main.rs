//! Clients, proxies and a server, moved at random by a seed and held to two laws:
//!
//! 1. No checked result leaves unchecked, no list unfiltered, and no task to another caller.
//! 2. A client that behaves is never refused, and gets its own answer under its own id.
//!
//! Only the filter is real, and nothing here knows how it matches answers to requests. Start with
//! `laws.rs`, then `world/steps.rs`.
//!
//! ```sh
//! SIMULATION_SEEDS=2000 cargo test --test simulation         # more runs of each scenario
//! SIMULATION_SEED=7 cargo test --test simulation everything  # one run, with its whole trace
//! ```
#![cfg(test)]

mod call;
mod catalog;
mod client;
mod coverage;
mod dice;
mod flood;
mod laws;
mod message;
mod proxy;
mod scenario;
mod seeds;
mod server;
mod trace;
mod world;

use client::{Conduct, Transport};
use scenario::{EVERYTHING, OTHER_METHODS, Scenario, TASKS, TOOL_CALLS, TOOL_LISTS};
use world::World;

/// Unruly clients in MCP sessions, while the clock only ticks.
const REUSED_IDS: Scenario = Scenario {
    proxies: 1,
    transports: &[Transport::McpSession],
    conducts: &[Conduct::Unruly],
    methods: &[TOOL_CALLS, TOOL_CALLS, TOOL_CALLS, TOOL_CALLS, TOOL_LISTS, OTHER_METHODS],
    sets_clock: false,
    has_intruders: false,
};

#[test]
fn ids_reused_at_one_proxy() {
    seeds::run(&REUSED_IDS, &[coverage::REUSE]);
}

#[test]
fn ids_reused_across_two_proxies() {
    let scenario = Scenario { proxies: 2, methods: &[TOOL_CALLS], ..REUSED_IDS };
    seeds::run(&scenario, &[coverage::REUSE]);
}

#[test]
fn http_sse_endpoints_mixed_up() {
    let scenario =
        Scenario { transports: &[Transport::HttpSse], methods: &[TOOL_CALLS], ..REUSED_IDS };
    seeds::run(&scenario, &[coverage::ENDPOINTS]);
}

#[test]
fn tasks_of_other_callers() {
    let transports = &[Transport::Stateless];
    let scenario = Scenario { transports, methods: &[TOOL_CALLS, TASKS], ..REUSED_IDS };
    seeds::run(&scenario, &[coverage::FOREIGN_TASKS]);
}

#[test]
fn clients_that_behave() {
    let scenario = Scenario { conducts: Conduct::BEHAVING, has_intruders: false, ..EVERYTHING };
    let coverage = [&[coverage::MISHAPS, coverage::GOOD_SERVICE], scenario.methods].concat();
    seeds::run(&scenario, &coverage);
}

#[test]
fn everything_at_once() {
    seeds::run(&EVERYTHING, &[coverage::ALL, EVERYTHING.methods].concat());
}

#[test]
fn a_flood_of_failures_in_mcp_sessions() {
    flood::run(Transport::McpSession);
}

#[test]
fn a_flood_of_failures_on_http_sse() {
    flood::run(Transport::HttpSse);
}

#[test]
fn a_seed_decides_the_whole_run() {
    let trace_of = |seed| {
        let mut world = World::new(&EVERYTHING, seed);
        let _ = world.play();
        world.trace.last_lines(usize::MAX)
    };
    assert_eq!(trace_of(1), trace_of(1));
    assert_ne!(trace_of(1), trace_of(2));
}
