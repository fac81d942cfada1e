//! The filter's questions about a response that it holds back.

use std::sync::Arc;

use toolgate_detect::Hit;
use toolgate_evidence::{Detail, Entry, EntryType};
use toolgate_json::printable;
use toolgate_wire::{Grant, Offer, Remarks, Reply};

use super::Service;
use super::check::{Answer, Recorder};
use super::detail::Detections;
use crate::decision::{Origin, Refusal, hidden_offers};
use crate::state::Gain;
use crate::writer::{Needs, Transaction, Unavailable};

impl Service {
    /// The filter releases the result only once the labels are committed.
    pub(super) async fn label(
        &self,
        recorder: Arc<Recorder>,
        origin: Origin,
        tool: Option<String>,
        hits: Vec<Hit>,
    ) -> Result<Answer, Unavailable> {
        let needs = Needs::caller(&recorder.owner.key);
        let enter = move |transaction: &mut Transaction| {
            let (tool, detections) =
                (tool.map(|name| printable(&name, 256)), Detections::of(&hits));
            let gains =
                Vec::from_iter(hits.iter().filter_map(|hit| hit.label.as_deref()).map(Gain::of));
            let entry = Entry {
                entry_type: EntryType::Response,
                tool_name: tool.as_deref(),
                data_class: gains
                    .iter()
                    .map(|gain| gain.label)
                    .max_by_key(|it| recorder.in_force.rules.rank(it)),
                detail: detections.describe(Detail::default()),
                ..Entry::default()
            };
            recorder.enter(transaction, &origin, entry, None, &gains);
        };
        self.writer.run(needs, enter).await?;
        Ok(Answer::entered(Reply::Allow(Grant::default())))
    }

    pub(super) async fn filter_offers(
        &self,
        recorder: Arc<Recorder>,
        origin: Origin,
        offer: Offer,
        names: Vec<String>,
    ) -> Result<Answer, Unavailable> {
        let (origin, listed) = (Arc::new(origin), names.len());
        let (rules, asked) = (recorder.in_force.rules.clone(), origin.clone());
        let decide = move |awaited: &crate::capacity::Awaited| {
            hidden_offers(&rules, &asked, offer, &names, || awaited.check().is_ok())
        };
        let hidden =
            self.new_lists.run(&origin.caller.id, decide).await.map_err(|_| Unavailable::Busy)?;
        let needs = Needs::caller(&recorder.owner.key);
        let enter = move |transaction: &mut Transaction| {
            let hidden = Refusal::if_suspended(transaction.controls(), &origin).map_or(hidden, Err);
            // The filter reports a refusal, as it does each response that it withholds.
            if let Ok(hidden) = &hidden {
                let detail =
                    Detail { count: Some((listed - hidden.len()) as u64), ..Detail::default() };
                let entry_type = EntryType::ToolList;
                let entry = Entry {
                    entry_type,
                    tool_name: Some(offer.action()),
                    detail,
                    ..Entry::default()
                };
                recorder.enter(transaction, &origin, entry, None, &[]);
            }
            hidden
        };
        Ok(match self.writer.run(needs, enter).await? {
            Ok(hidden) => {
                let mut remarks = Remarks::default();
                remarks.hidden = hidden;
                let mut answer = Answer::entered(Reply::Allow(Grant::default()));
                answer.response.set_remarks(&remarks);
                answer
            }
            Err(refusal) => Answer::refused(refusal),
        })
    }
}
