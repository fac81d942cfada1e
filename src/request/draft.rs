//! A request as it would be forwarded, before anybody has decided that it will be.

use toolgate_catalog::Tool;
use toolgate_detect::Hit;
use toolgate_json::Node;
use toolgate_wire::{
    Call, DriftView, Finding, Inquiry, Offer, Purpose, Repaired, Subject, ToolFacts,
};

use super::envelope::Envelope;
use super::mirrors::Mirrored;
use crate::gate::{Context, hiding};
use crate::matching::{Expect, StreamName, alias, cancellation, round};

pub(crate) struct Draft {
    pub(super) matter: Matter,
    /// `None` forwards the body byte for byte.
    pub rewritten: Option<String>,
    pub expect: Expect,
    pub finding: Option<Finding>,
    pub(super) repaired: Option<Repaired>,
    pub hits: Vec<Hit>,
    /// The ticket that the client brought or, once permitted, the one for its next round.
    pub ticket: Option<String>,
}

/// What there is to decide.
pub(super) enum Matter {
    /// Nothing that an authorizer is asked about.
    Other,
    List,
    /// A call that the catalog permits, unless its tool has drifted.
    Call {
        name: String,
        drift: DriftView,
    },
    /// A call that only an exception can permit.
    Uncatalogued {
        name: String,
        mirrored: Mirrored,
    },
    /// A use of resources or of a prompt.
    Use {
        offer: Offer,
        purpose: Purpose,
        names: Vec<String>,
    },
}

impl Draft {
    pub(super) fn new(matter: Matter, expect: Expect) -> Self {
        Self {
            matter,
            rewritten: None,
            expect,
            finding: None,
            repaired: None,
            hits: Vec::new(),
            ticket: None,
        }
    }

    pub(super) fn is_redacted(&self) -> bool {
        matches!(self.finding, Some(Finding::Redacted { .. }))
    }

    pub(super) fn is_tool_call(&self) -> bool {
        matches!(self.matter, Matter::Call { .. } | Matter::Uncatalogued { .. })
    }

    /// Whether it can have several rounds, and wait for an approver.
    pub(super) fn is_call_or_read(&self) -> bool {
        self.is_tool_call() || matches!(self.matter, Matter::Use { purpose: Purpose::Read, .. })
    }

    /// Leaves out what the checks removed and the ticket, and puts in the masks and aliases for
    /// ids. Every other byte stays.
    pub(super) fn write<'a>(
        &mut self,
        context: &Context,
        text: &str,
        message: &Envelope<'a>,
        masks: Vec<(Node<'a>, String)>,
    ) {
        let mut replacements = masks;
        replacements.extend(aliases(context, message));
        if self.is_call_or_read() && context.settings().authorizer.is_some() {
            self.ticket = round::take_ticket(message.params, &mut replacements);
        }
        if replacements.is_empty() && !self.is_redacted() && self.ticket.is_none() {
            return;
        }
        let span = message.root.span();
        let mut rewritten = message.root.rewrite_owned(&replacements);
        rewritten.insert_str(0, text.get(..span.start).unwrap_or_default());
        rewritten.push_str(text.get(span.end..).unwrap_or_default());
        self.rewritten = Some(rewritten);
    }

    /// What to ask an authorizer, if anything. `body` is the request as it came.
    pub fn subject(&self, context: &Context, body: &[u8]) -> Option<Subject> {
        let (name, drift) = match &self.matter {
            Matter::Other => return None,
            Matter::List => return Some(Subject::List),
            Matter::Call { name, drift } => (name.as_str(), *drift),
            Matter::Uncatalogued { name, .. } => (name.as_str(), DriftView::Unknown),
            Matter::Use { offer, .. } => (offer.action(), DriftView::Unknown),
        };
        let detectors = &context.settings().detectors;
        let as_it_came = || String::from_utf8(body.to_vec()).unwrap_or_default();
        Some(Subject::Call(Box::new(Call {
            tool: name.to_owned(),
            facts: context.tool(name).map(facts),
            body: self.rewritten.clone().unwrap_or_else(as_it_came),
            drift,
            finding: self.finding.as_ref().map(|it| hiding::in_finding(detectors, it)),
        })))
    }

    pub(crate) fn inquiry(&self) -> Option<Inquiry> {
        let Matter::Use { offer, purpose, names } = &self.matter else { return None };
        Some(Inquiry::Use { offer: *offer, purpose: *purpose, names: names.clone() })
    }
}

fn aliases<'a>(context: &Context, message: &Envelope<'a>) -> Vec<(Node<'a>, String)> {
    let mut aliases = Vec::new();
    // The id of a client's response is the server's own.
    let Some(method) = message.method.as_deref() else { return aliases };
    if let Some(id) = message.root.get("id")
        && let Some(alias) = alias::for_request(context, id.raw())
    {
        aliases.push((id, alias));
    }
    if method == "notifications/cancelled"
        && let Some(id) = message.param("requestId")
    {
        let alias = cancellation::forwarded_id(context, id.raw());
        // Servers need not answer a cancelled request.
        StreamName::give_up(context, alias.as_deref().unwrap_or(id.raw()));
        aliases.extend(alias.map(|alias| (id, alias)));
    }
    aliases
}

fn facts(tool: &Tool) -> ToolFacts {
    ToolFacts {
        definition_hash: tool.definition_hash.clone(),
        compliance_domain: tool.compliance_domain.clone(),
        sensitivity_level: tool.sensitivity_level.clone(),
        requires_baa: tool.requires_baa,
        approved_by: tool.approved_by.clone(),
    }
}
