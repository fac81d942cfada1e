//! An error page that is not JSON. A client may show it to the model, so detectors search it.

use toolgate_detect::{Action, Direction, Scan};
use toolgate_json::Document;
use toolgate_wire::Stage;

use super::Release;
use crate::budget::Lease;
use crate::config::Limits;
use crate::gate::Context;
use crate::telemetry::Detection;

const MAX_BYTES: usize = 1 << 20;
const WITHHELD: &str =
    "Toolgate: the server's error page was withheld, as it may hold sensitive data";

pub(super) struct ErrorPage {
    /// `None` once it is too large.
    held: Option<Vec<u8>>,
    lease: Lease,
}

impl ErrorPage {
    pub fn new(limits: Limits) -> Self {
        Self { held: Some(Vec::new()), lease: Lease::new(limits.held_bytes) }
    }

    pub fn feed(&mut self, context: &Context, chunk: &[u8], ended: bool) -> Release {
        let Some(mut held) = self.held.take() else { return Release::Replaced(Vec::new()) };
        let size = held.len() + chunk.len();
        if size > MAX_BYTES || !self.lease.resize(size) {
            return Release::Replaced(WITHHELD.into());
        }
        held.extend_from_slice(chunk);
        if ended {
            return Release::Replaced(search(context, &held).map_or(held, String::into_bytes));
        }
        self.held = Some(held);
        Release::Replaced(Vec::new())
    }
}

/// What takes the page's place, if anything. A page is not worth a label, so it goes instead.
fn search(context: &Context, page: &[u8]) -> Option<String> {
    let json = toolgate_json::quoted(&String::from_utf8_lossy(page));
    let Ok(document) = Document::parse(&json, 1) else { return Some(WITHHELD.into()) };
    let mut scan = Scan::new(&context.settings().detectors, Direction::Results);
    let masked = scan.scalar(document.root());
    let mut hits = scan.hits(document.root());
    let mut is_withheld = false;
    for hit in hits.iter_mut().filter(|hit| matches!(hit.action, Action::Refuse | Action::Label)) {
        (hit.action, hit.label, is_withheld) = (Action::Refuse, None, true);
    }
    let (stage, call_id) = (Stage::Response, context.call_id.as_str());
    context.record_detection(&Detection {
        stage,
        call_id,
        tool: None,
        hits: &hits,
        entered: false,
    });
    if is_withheld { Some(WITHHELD.into()) } else { masked }
}
