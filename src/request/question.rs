//! What the authorizer's reply means for a request that waits for it.

use toolgate_json::printable;
use toolgate_wire::{Denial, ErrorCode, Grant, Reply};

use super::{Permit, call};
use crate::gate::Context;
use crate::matching::{Called, Expect, Listing, Output, ToolSet};
use crate::message::Refusal;

pub(crate) enum Question {
    List,
    /// A call that the catalog permits, unless its tool has drifted.
    Call {
        name: String,
        permit: Permit,
        drifted: bool,
    },
    /// A call that only an exception can permit.
    Uncatalogued(String),
}

impl Question {
    /// Only an explicit OK permits, and only a named exception overrules the catalog.
    pub fn settle(
        self,
        context: &Context,
        reply: Result<Reply, Refusal>,
    ) -> Result<Permit, Refusal> {
        let grant = match reply {
            Ok(Reply::Allow(grant)) => grant,
            Ok(Reply::Deny(denial)) => return Err(self.denied(denial)),
            Err(unavailable) => return Err(self.catalog_refusal().unwrap_or(unavailable)),
        };
        let exception =
            |name: &str| grant.exceptions.iter().find(|exception| exception.tool == name);
        match self {
            Self::List => Ok(Permit::unchanged(Expect::ToolList(listing(context, grant)))),
            Self::Call { name, drifted: true, .. } if exception(&name).is_none() => {
                Err(call::drifted(&name))
            }
            Self::Call { permit, .. } => Ok(permit),
            Self::Uncatalogued(name) => {
                let exception = exception(&name).ok_or_else(|| call::not_in_catalog(&name))?;
                let output =
                    exception.definition.clone().map_or(Output::Unchecked, Output::Exception);
                Ok(Permit::unchanged(Expect::ToolResult(Called { name, output })))
            }
        }
    }

    /// What the catalog alone has against the request.
    fn catalog_refusal(&self) -> Option<Refusal> {
        match self {
            Self::Call { name, drifted: true, .. } => Some(call::drifted(name)),
            Self::Uncatalogued(name) => Some(call::not_in_catalog(name)),
            Self::Call { .. } | Self::List => None,
        }
    }

    fn denied(&self, Denial { code, reason }: Denial) -> Refusal {
        let reason = reason.map(|reason| printable(&reason, 500));
        let own = self.catalog_refusal().filter(|own| code.is_none_or(|code| code == own.code));
        if let Some(refusal) = own {
            return refusal;
        }
        match (code, self) {
            (Some(ErrorCode::CatalogDrift), Self::Call { name, .. }) => call::drifted(name),
            (None | Some(ErrorCode::PolicyDeny), _) => {
                let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                Refusal::new(ErrorCode::PolicyDeny, format!("denied by policy{reason}"))
            }
            (Some(code), _) => {
                Refusal::new(code, reason.unwrap_or_else(|| "refused by the authorizer".into()))
            }
        }
    }
}

fn listing(context: &Context, Grant { tools, drifted, mut exceptions }: Grant) -> Listing {
    exceptions
        .retain(|exception| tools.as_ref().is_none_or(|tools| tools.contains(&exception.tool)));
    let permitted = tools.map(|tools| ToolSet::new(&context.settings().catalog, &tools));
    Listing { permitted, drifted, exceptions }
}
