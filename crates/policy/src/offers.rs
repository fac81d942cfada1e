//! Resources and prompts, with a tool's attributes.

use toolgate_json::fold_case;
use toolgate_wire::Offer;

use crate::held::{HeldCatalog, Hints, Resource};
use crate::settings::OfferRule;
use crate::wildcard::matches_runs;
use crate::{Rules, uri};

/// One resource or prompt.
pub struct Item {
    pub offer: Offer,
    /// A prompt's name, or a URI in its one spelling.
    pub name: String,
    /// Without what a detector matches.
    pub recorded_name: String,
    pub resource: Resource,
}

impl Rules {
    /// The error is for the caller.
    pub fn item(
        &self,
        catalog: &HeldCatalog,
        server: &str,
        offer: Offer,
        written: &str,
    ) -> Result<Item, String> {
        let name = match offer {
            Offer::Resource => uri::normal(written).map_err(|fault| {
                format!("the URI {fault}, which servers read in different ways")
            })?,
            Offer::Prompt => written.to_owned(),
        };
        let mut resource =
            self.unmatched(catalog, server, offer).ok_or("the route has no server")?;
        let rules = || self.rules_on(catalog, server, offer);
        let exact = rules().find(|rule| is_match(&rule.pattern, &name));
        // Only the server knows whether case, a user and a port matter, so the higher label holds.
        let folded: String = fold_case(&name).collect();
        let by_host = uri::without_user_and_port(&folded).filter(|_| offer == Offer::Resource);
        let loose = rules().find(|rule| {
            let pattern: String = fold_case(&rule.pattern).collect();
            by_host.iter().chain([&folded]).any(|name| is_match(&pattern, name))
        });
        let rank = |rule: &Option<&OfferRule>| {
            let label = rule.and_then(|rule| rule.sensitivity_level.as_ref());
            self.rank(label.unwrap_or(&resource.sensitivity_level))
        };
        let highest = [exact, loose].into_iter().max_by_key(rank).flatten();
        if let Some(rule) = highest {
            resource.take_labels(rule);
        } else if let Some(domain) = loose.and_then(|rule| rule.compliance_domain.as_ref()) {
            resource.compliance_domain.clone_from(domain);
        }
        // A match may not survive the change of spelling.
        let recorded_name = match self.detectors().hide(written) {
            hidden if hidden == written => self.detectors().hide(&name).into_owned(),
            hidden => hidden.into_owned(),
        };
        Ok(Item { offer, name, recorded_name, resource })
    }

    /// With the highest label that anything of the server's has.
    fn unmatched(&self, catalog: &HeldCatalog, server: &str, offer: Offer) -> Option<Resource> {
        let mut resource = Resource {
            name: offer.action().into(),
            approved_by: String::new(),
            added_at: String::new(),
            hints: Hints { read_only: true, destructive: false, open_world: true },
            ..catalog.most_sensitive_on(server)?.clone()
        };
        for rule in self.rules_on(catalog, server, offer) {
            let outranks =
                |label: &String| self.rank(label) > self.rank(&resource.sensitivity_level);
            if rule.sensitivity_level.as_ref().is_some_and(outranks) {
                resource.take_labels(rule);
            }
        }
        Some(resource)
    }

    fn rules_on<'r>(
        &'r self,
        held: &'r HeldCatalog,
        server: &'r str,
        offer: Offer,
    ) -> impl Iterator<Item = &'r OfferRule> {
        let is_meant =
            move |name: &String| held.catalog.server(name).is_some_and(|it| it.url == server);
        let rules = self.settings.rules_for(offer).into_iter().flatten();
        rules.filter(move |rule| rule.server.as_ref().is_none_or(is_meant))
    }
}

impl Resource {
    fn take_labels(&mut self, rule: &OfferRule) {
        if let Some(label) = &rule.sensitivity_level {
            self.sensitivity_level.clone_from(label);
        }
        if let Some(domain) = &rule.compliance_domain {
            self.compliance_domain.clone_from(domain);
        }
    }
}

/// A name has lost its final slash, so `a/*` matches `a` too.
fn is_match(pattern: &str, name: &str) -> bool {
    matches_runs(name, pattern.split('*')) || matches_runs(&format!("{name}/"), pattern.split('*'))
}
