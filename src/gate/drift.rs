//! Which tools a server has changed since their approval.
//!
//! A change is noted in shared data, where every worker sees it at once. When the service has
//! stored it, the note is removed and the service's record counts, for all proxies alike. Without
//! our service the note stays.

use toolgate_catalog::{OnDrift, Tool};
use toolgate_wire::{DriftChange, DriftView};

use super::Context;
use crate::host::Host;

const DRIFTED: u8 = b'D';
const CLEAR: u8 = b'C';

/// An all-clear that was never handed over must not overrule the service for good, nor for as long
/// as the clock has stepped back.
const CLEAR_LIFE_MICROS: u64 = 30_000_000;

fn key(server: &str, tool: &str, definition_hash: &str) -> String {
    ["toolgate/drift/", definition_hash, "/", server, " ", tool].concat()
}

fn key_of(tool: &Tool) -> String {
    key(&tool.server.url, &tool.name, &tool.definition_hash)
}

fn note(change: &DriftChange) -> Vec<u8> {
    let state = if change.member.is_some() { DRIFTED } else { CLEAR };
    [state].into_iter().chain(change.unix_micros.to_le_bytes()).collect()
}

/// Whether a change blocks this tool, or is only logged.
pub(crate) fn blocks(context: &Context, tool: &Tool) -> bool {
    let settings = context.settings();
    match settings.catalog.on_drift(tool) {
        Some(OnDrift::Block) => !settings.advisory,
        Some(OnDrift::Log) => false,
        None => settings.blocks_drift,
    }
}

pub(crate) fn view(context: &Context, tool: &Tool) -> DriftView {
    if !blocks(context, tool) {
        return DriftView::Clear;
    }
    noted(context, tool)
}

fn noted(context: &Context, tool: &Tool) -> DriftView {
    let (note, _) = context.host().shared(&key_of(tool)).unwrap_or_default();
    let is_fresh = |time: &[u8]| {
        let noted = time.try_into().map_or(0, i64::from_le_bytes);
        context.host().unix_micros().abs_diff(noted) < CLEAR_LIFE_MICROS
    };
    match note.split_first() {
        Some((&DRIFTED, _)) => DriftView::Drifted,
        Some((&CLEAR, time)) if is_fresh(time) => DriftView::Clear,
        _ => DriftView::Unknown,
    }
}

/// Takes in what a list showed of a tool: the member that differs, if any.
pub(crate) fn observe(context: &Context, tool: &Tool, member: Option<&str>, service_blocks: bool) {
    let name = || toolgate_json::printable(&tool.name, 128);
    // An alert watches this counter, and would never end for a tool that is known to vary.
    let is_known_to_vary = || context.settings().catalog.on_drift(tool) == Some(OnDrift::Log);
    if member.is_some() && !is_known_to_vary() {
        context.count(&["toolgate.drift.tool.", &tool.name].concat());
    }
    if !blocks(context, tool) {
        if let Some(member) = member {
            log::warn!("toolgate: drift: `{member}` of tool `{}` differs from the catalog", name());
        }
        return;
    }
    let view = noted(context, tool);
    let blocked = view == DriftView::Drifted || (view == DriftView::Unknown && service_blocks);
    match (member, blocked) {
        (Some(member), false) => {
            log::warn!(
                "toolgate: drift: `{member}` of tool `{}` differs from the catalog; the tool is blocked",
                name()
            );
        }
        (None, true) => {
            log::warn!("toolgate: tool `{}` is listed as approved again, and unblocked", name())
        }
        // Noting it again makes up for a report that a failed worker took with it.
        (Some(_), true) if !service_blocks => {}
        _ => return,
    }
    let change = DriftChange {
        server: tool.server.url.clone(),
        tool: tool.name.clone(),
        definition_hash: tool.definition_hash.clone(),
        member: member.map(str::to_owned),
        unix_micros: context.host().unix_micros(),
    };
    context.host().set_shared(&key_of(tool), &note(&change), None);
    if let Some(outbox) = &context.gate.telemetry.outbox {
        outbox.borrow_mut().push_drift(change);
        context.gate.telemetry.note_backlog(context.host(), &outbox.borrow());
    }
}

/// Removes the note of a change that the service has stored, unless a newer one replaced it.
pub(crate) fn hand_over(host: &dyn Host, change: &DriftChange) {
    let key = key(&change.server, &change.tool, &change.definition_hash);
    if let Some((_, version)) = host.shared(&key).filter(|(current, _)| *current == note(change)) {
        host.set_shared(&key, &[0], Some(version));
    }
}
