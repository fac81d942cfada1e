//! An MCP server that trusts ids as the SDKs do: it answers under the id that it received, and
//! finds streams, stored events and calls to cancel by that id alone.

mod bank;
mod channel;
mod endpoint;
mod job;

use std::collections::{HashMap, VecDeque};

use self::bank::Bank;
pub use self::bank::TASK_PREFIX;
pub use self::channel::Answers;
use self::channel::{Channel, EVENTS_HEAD, events};
pub use self::endpoint::Endpoints;
use self::job::Job;
pub use self::job::{ASIDES, stamp_of};
use crate::dice::Dice;
use crate::message::{Address, Frame, Head, Message, Request, TEXT, loosely};

pub struct Server {
    pub endpoints: Endpoints,
    pub bank: Bank,
    /// Oldest first.
    pub jobs: Vec<Job>,
    pub outbox: VecDeque<Frame>,
    channels: Vec<Channel>,
    channel_of_connection: HashMap<usize, usize>,
}

impl Server {
    pub fn new(endpoints: Endpoints) -> Self {
        Self {
            endpoints,
            bank: Bank::default(),
            jobs: Vec::new(),
            outbox: VecDeque::new(),
            channels: Vec::new(),
            channel_of_connection: HashMap::new(),
        }
    }

    pub fn open_mcp_session(&mut self, answers: Answers) -> Address {
        Address::McpSession(name_of(self.add(Channel::streamable(answers))))
    }

    pub fn open_http_sse(&mut self, connection: usize) -> Address {
        let channel = self.add(Channel::HttpSse(connection));
        let endpoint = self.endpoints.announce(&name_of(channel));
        let event = format!("event: endpoint\ndata: {endpoint}\n\n");
        self.outbox.push_back(Frame { head: Some(EVENTS_HEAD), ..events(connection, None, event) });
        Address::HttpSse(endpoint)
    }

    /// Starts on a request. `call` only stamps the answer.
    pub fn start(&mut self, connection: usize, request: &Request, call: usize, dice: &mut Dice) {
        let message = Message::parse(request.body.as_ref().unwrap()).unwrap();
        let id = message.id().unwrap().to_owned();
        let channel = self.channel_at(&request.address).unwrap_or_else(|| {
            self.add(Channel::streamable(dice.pick(&[Answers::Json, Answers::Events])))
        });
        self.channel_of_connection.insert(connection, channel);
        match &mut self.channels[channel] {
            Channel::Streamable(streams) => self.outbox.extend(streams.open(&id, connection)),
            Channel::HttpSse(_) => self.accept(connection),
        }
        let result = self.bank.result(request, &message);
        self.jobs.push(Job { call, channel, id, result });
    }

    /// Takes a notification or a response. Returns the call that this stopped, if any.
    pub fn take(&mut self, connection: usize, request: &Request, dice: &mut Dice) -> Option<usize> {
        self.accept(connection);
        let message = Message::parse(request.body.as_ref().unwrap()).unwrap();
        let id = loosely(message.cancelled_id()?);
        let channel = self.channel_at(&request.address)?;
        let is_named = |job: &Job| job.channel == channel && loosely(&job.id) == id;
        let job = self.jobs.remove(self.jobs.iter().rposition(is_named)?);
        // The Python SDK answers a cancelled request, and the TypeScript SDK does not.
        if dice.one_in(2) {
            self.answer(&job, &job.failure("Request cancelled"));
        }
        Some(job.call)
    }

    pub fn resume(&mut self, connection: usize, request: &Request) {
        let channel = self.channel_at(&request.address).unwrap();
        self.channel_of_connection.insert(connection, channel);
        if let Channel::Streamable(streams) = &mut self.channels[channel] {
            self.outbox.extend(streams.resume(request.last_event_id.as_ref().unwrap(), connection));
        }
    }

    pub fn say(&mut self, job: usize, aside: &str) {
        let job = &self.jobs[job];
        self.outbox.extend(self.channels[job.channel].send(job, aside, false));
    }

    pub fn finish(&mut self, job: usize, succeeds: bool) {
        let job = self.jobs.remove(job);
        self.answer(&job, &if succeeds { job.success() } else { job.failure("Out of order") });
    }

    /// The work goes on, as a disconnection is no cancellation.
    pub fn hang_up(&mut self, connection: usize) {
        let Some(channel) = self.channel_of_connection.remove(&connection) else { return };
        if let Channel::Streamable(streams) = &mut self.channels[channel] {
            streams.hang_up(connection);
        }
    }

    /// Places in `jobs`.
    pub fn jobs_at(&self, address: &Address) -> Vec<usize> {
        let channel = self.channel_at(address);
        (0..self.jobs.len()).filter(|job| Some(self.jobs[*job].channel) == channel).collect()
    }

    fn channel_at(&self, address: &Address) -> Option<usize> {
        let name = match address {
            Address::Stateless => return None,
            Address::McpSession(name) => name,
            Address::HttpSse(target) => self.endpoints.name_in(target).unwrap(),
        };
        Some(name.trim_start_matches('S').parse().unwrap())
    }

    fn add(&mut self, channel: Channel) -> usize {
        self.channels.push(channel);
        self.channels.len() - 1
    }

    fn answer(&mut self, job: &Job, answer: &str) {
        self.outbox.extend(self.channels[job.channel].send(job, answer, true));
    }

    fn accept(&mut self, connection: usize) {
        let head = Some(Head { status: 202, media_type: TEXT });
        let body = "Accepted".to_owned();
        self.outbox.push_back(Frame { connection, origin: None, head, body, is_last: true });
    }
}

fn name_of(channel: usize) -> String {
    format!("S{channel}")
}
