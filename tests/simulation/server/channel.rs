//! Which connection a message leaves on. An MCP session follows the Python SDK, which confuses
//! more ids than the TypeScript SDK does.

use std::collections::HashMap;

use super::job::Job;
use crate::message::{EVENTS, Frame, Head, JSON, loosely};

const JSON_HEAD: Head = Head { status: 200, media_type: JSON };
pub const EVENTS_HEAD: Head = Head { status: 200, media_type: EVENTS };

/// The requests among which an id is looked up.
pub enum Channel {
    /// An MCP session, or one stateless request.
    Streamable(Streams),
    /// Everything leaves on this connection.
    HttpSse(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answers {
    Json,
    Events,
    ResumableEvents,
}

pub struct Streams {
    answers: Answers,
    /// By `str(id)`. The latest request with an id takes the stream from the one before.
    connections: HashMap<String, usize>,
    /// An event's id is its place here.
    store: Vec<Stored>,
}

struct Stored {
    stream: String,
    origin: Option<usize>,
    data: String,
}

impl Channel {
    pub fn streamable(answers: Answers) -> Self {
        Self::Streamable(Streams { answers, connections: HashMap::new(), store: Vec::new() })
    }

    /// `None` if no connection is there to carry the message.
    pub fn send(&mut self, job: &Job, message: &str, is_answer: bool) -> Option<Frame> {
        match self {
            Self::Streamable(streams) => streams.send(job, message, is_answer),
            Self::HttpSse(connection) => {
                let event = format!("event: message\ndata: {message}\n\n");
                Some(events(*connection, Some(job.call), event))
            }
        }
    }
}

impl Streams {
    /// Gives the stream for `id` to this connection, and returns the start of its response.
    pub fn open(&mut self, id: &str, connection: usize) -> Option<Frame> {
        let stream = loosely(id);
        self.connections.insert(stream.clone(), connection);
        let priming = match self.answers {
            Answers::Json => return None,
            Answers::Events => String::new(),
            Answers::ResumableEvents => self.event(&stream, None, ""),
        };
        Some(Frame { head: Some(EVENTS_HEAD), ..events(connection, None, priming) })
    }

    /// Replays all that the event's stream has carried since, whichever request it was for.
    pub fn resume(&mut self, last_event_id: &str, connection: usize) -> Vec<Frame> {
        let mut frames =
            vec![Frame { head: Some(EVENTS_HEAD), ..events(connection, None, String::new()) }];
        let last: usize = last_event_id.parse().unwrap();
        let Some(stream) = self.store.get(last).map(|event| event.stream.clone()) else {
            return frames;
        };
        for (place, event) in self.store.iter().enumerate().skip(last + 1) {
            if event.stream == stream && !event.data.is_empty() {
                frames.push(events(connection, event.origin, numbered(place, &event.data)));
            }
        }
        if !self.connections.contains_key(&stream) {
            frames.push(events(connection, None, self.event(&stream, None, "")));
            self.connections.insert(stream, connection);
        }
        frames
    }

    pub fn hang_up(&mut self, connection: usize) {
        self.connections.retain(|_, open| *open != connection);
    }

    fn send(&mut self, job: &Job, message: &str, is_answer: bool) -> Option<Frame> {
        let stream = loosely(&job.id);
        let (head, body) = match self.answers {
            Answers::Json if is_answer => (Some(JSON_HEAD), message.to_owned()),
            Answers::Json => return None,
            Answers::Events => (None, format!("event: message\ndata: {message}\n\n")),
            Answers::ResumableEvents => (None, self.event(&stream, Some(job.call), message)),
        };
        let connection = *self.connections.get(&stream)?;
        if is_answer {
            self.connections.remove(&stream);
        }
        Some(Frame { connection, origin: Some(job.call), head, body, is_last: is_answer })
    }

    fn event(&mut self, stream: &str, origin: Option<usize>, data: &str) -> String {
        self.store.push(Stored { stream: stream.to_owned(), origin, data: data.to_owned() });
        numbered(self.store.len() - 1, data)
    }
}

fn numbered(id: usize, data: &str) -> String {
    format!("id: {id}\ndata: {data}\n\n")
}

pub fn events(connection: usize, origin: Option<usize>, body: String) -> Frame {
    Frame { connection, origin, head: None, body, is_last: false }
}
