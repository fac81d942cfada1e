//! Runs a scenario with many seeds, and explains a failure.

use std::collections::BTreeMap;

use crate::laws::Breach;
use crate::scenario::Scenario;
use crate::trace::Tally;
use crate::world::World;

const USUAL_SEEDS: u64 = 20;
const LINES_SHOWN: usize = 40;

/// Between them, the runs must have every kind of event in `coverage`.
pub fn run(scenario: &Scenario, coverage: &[&[&str]]) {
    match replayed() {
        Some(seed) => replay(scenario, seed),
        None => run_many(scenario).assert_saw(&coverage.concat()),
    }
}

fn replay(scenario: &Scenario, seed: u64) {
    let mut world = World::new(scenario, seed);
    match world.play() {
        Ok(()) => println!("{}", world.trace.last_lines(usize::MAX)),
        Err(breach) => panic!("{}", explain(seed, &world, &breach)),
    }
}

fn run_many(scenario: &Scenario) -> Tally {
    let seeds = number_in("SIMULATION_SEEDS").unwrap_or(USUAL_SEEDS);
    let mut tally = Tally::default();
    let mut seeds_by_rule = BTreeMap::<_, Vec<_>>::new();
    let mut first_failure = None;
    for seed in 1..=seeds {
        let mut world = World::new(scenario, seed);
        if let Err(breach) = world.play() {
            seeds_by_rule.entry(breach.rule).or_default().push(seed);
            first_failure.get_or_insert_with(|| explain(seed, &world, &breach));
        }
        tally.add(&world.trace.tally);
    }
    let Some(mut failure) = first_failure else { return tally };
    for (rule, failed) in seeds_by_rule {
        let first_few = &failed[..failed.len().min(8)];
        failure += &format!("\n{} of {seeds} seeds, such as {first_few:?}: {rule}", failed.len());
    }
    panic!("{failure}");
}

pub fn replayed() -> Option<u64> {
    number_in("SIMULATION_SEED")
}

pub fn explain(seed: u64, world: &World, Breach { rule, evidence }: &Breach) -> String {
    let lines = if replayed().is_some() { usize::MAX } else { LINES_SHOWN };
    let trace = world.trace.last_lines(lines);
    format!("\n{trace}\n\n{rule}:\n{evidence}\n\nSIMULATION_SEED={seed} replays this run.\n")
}

fn number_in(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}
