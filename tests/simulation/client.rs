//! A client, and the choices that its conduct allows it.

use std::fmt;

use crate::call::{Ask, Task};
use crate::catalog::Tool;
use crate::dice::Dice;
use crate::message::Address;

const BEHAVING_CALLERS: [&str; 2] = ["alice", "bob"];
const UNRULY_CALLERS: [&str; 3] = ["mallory", "mallory", "trudy"];

/// Servers take these for one id.
const ONES: [&str; 3] = ["1", r#""1""#, r#""\u0031""#];
const ODD_IDS: [&str; 10] = [
    r#""1""#,
    r#""\u0031""#,
    "0",
    "-0",
    "-1",
    "18446744073709551617",
    r#""""#,
    r#"" 1""#,
    r#""é\"\\\n""#,
    r#""6f1c2a9e-0b7d-4c55-9a3e-d2f08b41c7aa""#,
];
const LONGEST_ID_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// Streamable HTTP with an `Mcp-Session-Id`.
    McpSession,
    HttpSse,
    /// Streamable HTTP as of 2026-07-28.
    Stateless,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conduct {
    /// Sends id 1 every time, and waits for one call at a time.
    AlwaysOne,
    /// Sends valid but unusual ids, and waits for one call at a time.
    OddIds,
    /// Never repeats an id, and waits for many calls at once.
    Counting,
    /// Does anything. Only the first law protects it.
    Unruly,
}

impl Conduct {
    pub const BEHAVING: &[Self] = &[Self::AlwaysOne, Self::OddIds, Self::Counting];

    pub fn pick_caller(self, dice: &mut Dice) -> &'static str {
        dice.pick(if self == Self::Unruly { &UNRULY_CALLERS } else { &BEHAVING_CALLERS })
    }
}

pub struct Client {
    pub number: usize,
    pub caller: &'static str,
    pub conduct: Conduct,
    pub address: Address,
    /// The proxy that holds its HTTP+SSE stream, and that it uses for tasks.
    pub home: usize,
    /// The connection of its HTTP+SSE stream.
    pub stream: Option<usize>,
    pub tasks: Vec<Task>,
    pub ids_counted: usize,
}

impl Client {
    pub fn behaves(&self) -> bool {
        self.conduct != Conduct::Unruly
    }

    /// For a client that behaves.
    pub fn most_open_calls(&self) -> usize {
        if self.conduct == Conduct::Counting { 8 } else { 1 }
    }

    pub fn next_id(&mut self, dice: &mut Dice) -> String {
        match self.conduct {
            Conduct::AlwaysOne => "1".to_owned(),
            Conduct::Counting => {
                self.ids_counted += 1;
                self.ids_counted.to_string()
            }
            Conduct::OddIds => odd_id(dice),
            Conduct::Unruly => match dice.below(12) {
                0 => odd_id(dice),
                1..4 => dice.pick(&ONES).to_owned(),
                _ => "1".to_owned(),
            },
        }
    }

    pub fn pick_proxy(&self, ask: &Ask, proxies: usize, dice: &mut Dice) -> usize {
        let needs_home = self.stream.is_some() || ask.involves_tasks();
        let stays_home = needs_home && (self.behaves() || !dice.one_in(4));
        if stays_home { self.home } else { dice.below(proxies) }
    }

    pub fn pick_ask(&self, method: &'static str, dice: &mut Dice) -> Ask {
        if method == "tools/call" {
            let tools: &[Tool] = if dice.one_in(4) { &Tool::ALL } else { &Tool::WORKING };
            return Ask::Tool(dice.pick(tools));
        }
        if !method.starts_with("tasks/") {
            return Ask::Plain(method);
        }
        if self.tasks.is_empty() || dice.one_in(5) {
            return Ask::StartTask(dice.pick(&Tool::WORKING));
        }
        let is_in_revision = match self.address {
            Address::Stateless => !matches!(method, "tasks/result" | "tasks/list"),
            _ => method != "tasks/update",
        };
        match method {
            _ if self.behaves() && !is_in_revision => {
                Ask::AboutTask("tasks/get", dice.pick(&self.tasks))
            }
            "tasks/list" => Ask::ListTasks(self.tasks.clone()),
            _ => Ask::AboutTask(method, dice.pick(&self.tasks)),
        }
    }
}

fn odd_id(dice: &mut Dice) -> String {
    if dice.one_in(8) {
        return format!(r#""{}""#, "x".repeat(LONGEST_ID_BYTES - 2));
    }
    dice.pick(&ODD_IDS).to_owned()
}

impl fmt::Display for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "client {} ({})", self.number, self.caller)
    }
}
