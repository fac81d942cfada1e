//! A configuration that has been checked, with the catalog that it pins.

mod binding;
mod checks;
mod exempt;
mod methods;

use toolgate_catalog::{Catalog, Options};
use toolgate_detect::Detectors;
use toolgate_json::printable;
use toolgate_wire::Offer;

use self::binding::Binding;
use self::checks::{check_limits, check_pins, checked_offers, detectors};
use self::exempt::ExemptPaths;
use self::methods::AllowedMethods;
use crate::authorizer::Authorizer;
use crate::config::{
    ConfigError, DriftMode, Enforcement, Limits, RefusalStyle, Repair, WholeConfig, key_error,
};
use crate::identity::{CallerHeader, Identifier};
use crate::sign_in::SignIn;

pub(crate) struct Settings {
    pub catalog: Catalog,
    pub authorizer: Option<Authorizer>,
    pub identifier: Option<Identifier>,
    pub sign_in: Option<SignIn>,
    pub caller_header: Option<CallerHeader>,
    pub advisory: bool,
    /// Advisory mode leaves ids as they are.
    pub aliases_ids: bool,
    pub refusals: RefusalStyle,
    /// Advisory mode changes nothing, here or (through the service) on other proxies.
    pub blocks_drift: bool,
    pub limits: Limits,
    pub repair: Repair,
    pub detectors: Detectors,
    /// What the authorizer decides besides tools.
    pub checked_offers: Vec<Offer>,
    pub log_decisions: bool,
    pub is_live: bool,
    pub marks_requests: bool,
    pub binding: Binding,
    pub exempt_paths: ExemptPaths,
    pub methods: AllowedMethods,
}

impl Settings {
    pub fn load(json: &[u8], env_pin: Option<&str>) -> Result<Self, ConfigError> {
        let WholeConfig { config, additions } = WholeConfig::parse(json)?;
        let text = config.catalog.text().map_err(|error| {
            let forms = r#"must be an array, its text, or {"gzip_base64": "…"}"#;
            key_error("catalog", format!("{forms}: {}", printable(&error.to_string(), 300)))
        })?;
        let options =
            Options { tool_names: config.tool_names, sensitivity: config.sensitivity.clone() };
        let catalog = Catalog::load(&text, &options)?;
        check_pins(&catalog, config.catalog_hash.as_deref(), env_pin)?;
        check_limits(config.limits)?;
        if additions.forward_caller.is_some() && config.identity.is_none() {
            return Err(key_error("forward_caller", "needs `identity`, or no caller is verified"));
        }
        let detectors = detectors(&additions, &catalog, config.authz.is_some())?;
        let checked_offers = checked_offers(&additions, config.authz.is_some())?;
        let advisory = config.enforcement == Enforcement::Advisory;
        let routes = additions.sign_in.iter().flat_map(|sign_in| &sign_in.routes);
        let route_paths =
            routes.filter_map(|route| route.path.clone()).chain(additions.guarded_paths);
        Ok(Self {
            binding: Binding::new(&config, &catalog)?,
            exempt_paths: ExemptPaths::new(config.exempt_paths, &catalog, route_paths)?,
            methods: AllowedMethods::new(config.methods)?,
            sign_in: additions.sign_in.map(|config| SignIn::new(config, &catalog)).transpose()?,
            catalog,
            authorizer: config.authz.map(Authorizer::new).transpose()?,
            identifier: config.identity.map(Identifier::new).transpose()?,
            caller_header: additions.forward_caller.map(CallerHeader::new).transpose()?,
            advisory,
            aliases_ids: !advisory,
            // Advisory mode sends no refusal, and this style has HTTP+SSE still expect the answer.
            refusals: if advisory { RefusalStyle::Mcp } else { config.refusals },
            blocks_drift: config.drift == DriftMode::Block && !advisory,
            limits: config.limits,
            repair: additions.repair,
            detectors,
            checked_offers,
            log_decisions: config.log_decisions,
            is_live: additions.live,
            marks_requests: additions.mark_requests.unwrap_or(true),
        })
    }

    pub fn warnings(&self) -> Vec<String> {
        let notices = [
            (self.authorizer.is_none(), "no `authz` is configured: enforcing the catalog alone"),
            (
                self.identifier.is_none(),
                "no `identity` is configured: all callers are one `anonymous`",
            ),
            (self.advisory, "`enforcement` is advisory: nothing is refused or changed"),
        ];
        let notices =
            notices.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into());
        notices.chain(self.catalog.warnings().iter().map(ToString::to_string)).collect()
    }
}
