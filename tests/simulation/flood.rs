//! More failed calls than a proxy has room to remember, while other clients carry on.

use crate::call::Ask;
use crate::catalog::Tool;
use crate::client::{Conduct, Transport};
use crate::laws::Verdict;
use crate::scenario::{EVERYTHING, Scenario, TOOL_CALLS};
use crate::seeds;
use crate::world::{Fate, World};

const FAILURES: usize = 12_000;
const RETRIES: usize = 20;

const SCENARIO: Scenario = Scenario {
    proxies: 1,
    methods: &[TOOL_CALLS, &["tasks/get", "tasks/result"]],
    sets_clock: false,
    ..EVERYTHING
};

pub fn run(transport: Transport) {
    let seed = seeds::replayed().unwrap_or(1);
    let mut world = World::new(&SCENARIO, seed);
    if let Err(breach) = play(&mut world, transport) {
        panic!("{}", seeds::explain(seed, &world, &breach));
    }
    assert!(world.trace.tally.count("503") >= FAILURES);
}

fn play(world: &mut World, transport: Transport) -> Verdict {
    let on_old_stream = world.connect(Transport::HttpSse, Conduct::Counting)?;
    world.connect(Transport::McpSession, Conduct::Counting)?;
    world.connect(Transport::McpSession, Conduct::Counting)?;
    world.connect(Transport::Stateless, Conduct::Counting)?;
    world.move_clock(90);
    // This leaves calls running, streams to resume and tasks to fetch.
    world.take_steps()?;
    call_balance(world, on_old_stream, Fate::Served)?;

    let mut patient = Vec::new();
    for count in 0..FAILURES {
        let client = world.connect(transport, Conduct::AlwaysOne)?;
        call_balance(world, client, Fate::Unreachable)?;
        if count < RETRIES {
            patient.push(client);
        } else {
            world.disconnect(client);
        }
    }

    for client in [on_old_stream].into_iter().chain(patient) {
        call_balance(world, client, Fate::Served)?;
    }
    world.take_steps()?;
    world.wind_down()
}

fn call_balance(world: &mut World, client: usize, fate: Fate) -> Verdict {
    let call = world.draft(client, Ask::Tool(Tool::Balance));
    world.send(call, fate)
}
