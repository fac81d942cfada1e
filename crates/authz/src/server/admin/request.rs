//! Checks an operator's token and role, and then reads the request. No handler runs before both.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::{Bytes, to_bytes};
use axum::extract::{FromRequestParts, Path, Query, Request};
use axum::http::{HeaderMap, StatusCode, header};
use schemars::{JsonSchema, schema_for};
use serde::de::{DeserializeOwned, IgnoredAny};
use toolgate_admin::routes::{Access, Action, Route};
use toolgate_admin::{Operator, Role};

use super::failure::Failure;
use crate::archive::Reader;
use crate::operators::Operators;
use crate::service::{Service, check_text};
use crate::state::Actor;

const MAX_BODY_BYTES: usize = 2 << 20;

/// All that a handler gets besides its request.
pub(crate) struct Context {
    pub service: Arc<Service>,
    /// Nobody, on a route that needs no token.
    pub operator: Operator,
    /// The path's parameter, if it has one.
    pub id: String,
}

impl Context {
    pub fn actor(&self, stated: Option<String>) -> Result<Actor, Failure> {
        if let Some(name) = &stated {
            check_text("authorized_by", name).map_err(Failure::invalid)?;
        }
        Ok(Actor::new(self.operator.name.as_deref(), stated))
    }

    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Reader<'_>) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let name = self.operator.name.as_deref().unwrap_or_default();
        Ok(self.service.archive.for_operator(name, work).await?)
    }
}

pub(super) async fn admit<R: Route>(
    service: Arc<Service>,
    operators: &Operators,
    request: Request,
) -> Result<(Context, R::Request), Failure> {
    let (mut head, body) = request.into_parts();
    let operator = match R::ENDPOINT.access {
        Access::Anybody => Operator::default(),
        access => authorize(operators, &head.headers, access, R::ENDPOINT.path).await?,
    };
    let id = Path::<String>::from_request_parts(&mut head, &()).await;
    let request = if R::ENDPOINT.action == Action::Create {
        from_body(&to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| too_large())?)?
    } else {
        Query::try_from_uri(&head.uri).map_err(|fault| Failure::invalid(fault.body_text()))?.0
    };
    Ok((Context { service, operator, id: id.map(|Path(id)| id).unwrap_or_default() }, request))
}

async fn authorize(
    operators: &Operators,
    headers: &HeaderMap,
    access: Access,
    route: &str,
) -> Result<Operator, Failure> {
    if operators.is_empty() {
        let message = "the service was started without TOOLGATE_OPERATOR_TOKEN, \
                       `service.operators` or `service.oidc`";
        return Err(Failure::not_found("ADMIN_DISABLED", message));
    }
    let operator = authenticate(operators, headers).await.inspect_err(|failure| {
        tracing::warn!(code = failure.code, route, "an admin request was refused");
    })?;
    check_role(&operator, access, route)?;
    Ok(operator)
}

pub(crate) fn check_role(operator: &Operator, access: Access, route: &str) -> Result<(), Failure> {
    if access.admits(operator) {
        return Ok(());
    }
    let roles = access.roles().unwrap_or_default();
    let code = "ROLE_REQUIRED";
    tracing::warn!(code, route, operator = operator.name, "an admin request was refused");
    let who = operator.name.as_deref().unwrap_or("the shared token");
    let roles = Vec::from_iter(roles.iter().map(Role::to_string)).join(" or ");
    let message = format!("this needs the role {roles}, which {who} does not have");
    Err(Failure::new(StatusCode::FORBIDDEN, code, message))
}

async fn authenticate(operators: &Operators, headers: &HeaderMap) -> Result<Operator, Failure> {
    let header = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let bearer = header.and_then(|header| header.split_once(' '));
    let Some((_, token)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
    else {
        let message = "an operator's bearer token is required";
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "MISSING_BEARER_TOKEN", message));
    };
    Ok(operators.admit(token.trim()).await?)
}

fn too_large() -> Failure {
    Failure::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        "INVALID_FIELD",
        "the body is over 2 MiB, or cut off",
    )
}

type Names = BTreeMap<String, IgnoredAny>;

fn from_body<T: DeserializeOwned + JsonSchema>(body: &Bytes) -> Result<T, Failure> {
    serde_json::from_slice(body).map_err(|error| {
        let names = serde_json::from_slice(body).ok();
        missing_field::<T>(names).unwrap_or_else(|| Failure::invalid(error))
    })
}

/// A request with an unknown member may only have misspelt the missing one.
fn missing_field<T: JsonSchema>(given: Option<Names>) -> Option<Failure> {
    let schema = schema_for!(T);
    let known = schema.get("properties")?.as_object()?;
    let given = given.filter(|given| given.keys().all(|name| known.contains_key(name)))?;
    let mut required = schema.get("required")?.as_array()?.iter().filter_map(|name| name.as_str());
    required.find(|name| !given.contains_key(*name)).map(Failure::missing)
}
