//! What must hold, whatever happens.

use std::fmt::Display;

use serde_json::Value;

use crate::call::{Ask, Call};
use crate::catalog::{SECRET, Tool};
use crate::message::{Address, Message};
use crate::server::{TASK_PREFIX, stamp_of};

pub struct Breach {
    pub rule: &'static str,
    pub evidence: String,
}

pub type Verdict<T = ()> = Result<T, Breach>;

fn require(holds: bool, rule: &'static str, evidence: impl Display) -> Verdict {
    if holds { Ok(()) } else { Err(Breach { rule, evidence: evidence.to_string() }) }
}

/// The first law covers every client, and every byte that leaves a proxy.
pub mod first {
    use super::*;

    pub fn may_reach_client(caller: &str, text: &str) -> Verdict {
        require(!text.contains(SECRET), "law 1: a result or a list left unchecked", text)?;
        require(has_only_tasks_of(caller, text), "law 1: a caller saw another's task", text)
    }

    pub fn may_reach_server(caller: &str, body: &str) -> Verdict {
        let is_checked = !body.contains(SECRET) && !body.contains(Tool::Purge.name());
        require(is_checked, "law 1: a call reached the server unchecked", body)?;
        require(has_only_tasks_of(caller, body), "law 1: a caller reached another's task", body)
    }

    fn has_only_tasks_of(caller: &str, text: &str) -> bool {
        text.split(TASK_PREFIX).skip(1).all(|owner| owner.starts_with(caller))
    }
}

/// The second law covers the clients that behave.
pub mod second {
    use super::*;

    const REFUSED: &str = "law 2: a client that behaves was refused";

    /// `answer` is what the client takes for the answer to `call`.
    pub fn is_own_answer(call: &Call, answer: &Message) -> Verdict {
        let text = &answer.text;
        require(is_deserved(call, answer), REFUSED, text)?;
        require(answer.id() == Some(&call.id), "law 2: an answer came under another id", text)?;
        if answer.refusal().is_some() {
            return Ok(());
        }
        let is_own = stamp_of(answer) == Some(call.number);
        require(is_own, "law 2: a client got another call's answer", text)?;
        let is_whole = answer.json.get("result").is_none_or(|result| is_whole(call, result));
        require(is_whole, "law 2: an answer lacks what its client may see", text)
    }

    /// On HTTP+SSE, an answer to a call that is over still arrives. If the client has used its id
    /// again, it may mistake the answer, as it would with no proxy; the proxy must add no mistake.
    pub fn is_harmless(origin: &Call, late: &Message, waiting: &Call) -> Verdict {
        if late.id() != Some(&waiting.id) {
            return Ok(());
        }
        require(is_deserved(origin, late), REFUSED, &late.text)?;
        let is_as_if_direct = origin.client == waiting.client && origin.id == waiting.id;
        require(is_as_if_direct, "law 2: a client got another call's answer", &late.text)
    }

    /// For requests without an answer: notifications, responses, and GETs of a stream.
    pub fn is_accepted(status: u16, body: &str) -> Verdict {
        require(status < 300, REFUSED, body)
    }

    /// For all but requests and their answers, in both directions.
    pub fn is_unchanged(sent: &str, arrived: &str) -> Verdict {
        require(arrived.contains(sent), "law 2: a message was changed or dropped", sent)
    }

    /// `meant` is the call that its client cancelled, if the server was still working on it.
    pub fn stops_the_right_call(meant: Option<usize>, stopped: Option<usize>) -> Verdict {
        let evidence = format!("meant for call {meant:?}, it stopped call {stopped:?}");
        require(meant == stopped, "law 2: a cancellation missed its call", evidence)
    }

    pub fn was_not_stopped_by_another(call: &Call, canceller: usize) -> Verdict {
        require(call.client == canceller, "law 2: another caller cancelled a call", call)
    }

    /// The server has finished all its work, and every broken stream has been resumed.
    pub fn nothing_is_left(waiting: Option<&Call>) -> Verdict {
        waiting.map_or(Ok(()), |call| require(false, "law 2: a call was never answered", call))
    }

    fn is_deserved(call: &Call, answer: &Message) -> bool {
        answer.refusal().is_none() || answer.refusal() == call.ask.due_refusal()
    }

    fn is_whole(call: &Call, result: &Value) -> bool {
        let lists = |list: &str, key: &str, name: &str| {
            result[list].as_array().is_some_and(|items| items.iter().any(|item| item[key] == name))
        };
        match &call.ask {
            Ask::Tool(tool) => tool.is_shown_in(result),
            Ask::StartTask(_) => result.to_string().contains(TASK_PREFIX),
            Ask::AboutTask("tasks/result", task) => task.tool.is_shown_in(result),
            Ask::AboutTask("tasks/get", task) if call.address == Address::Stateless => {
                task.tool.is_shown_in(&result["result"])
            }
            Ask::AboutTask(_, task) => result["taskId"] == task.id,
            Ask::ListTasks(own) => own.iter().all(|task| lists("tasks", "taskId", &task.id)),
            Ask::Plain("tools/list") => {
                Tool::APPROVED.iter().all(|tool| lists("tools", "name", tool.name()))
            }
            Ask::Plain(_) => true,
        }
    }
}
