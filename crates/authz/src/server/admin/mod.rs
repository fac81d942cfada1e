//! The admin port: probes and metrics for anybody who reaches it, the rest for operators.

mod approvals;
mod audit;
mod callers;
mod catalog;
mod failure;
mod request;
mod sessions;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router};
use toolgate_admin::routes::{self, Action, Route};

use crate::operators::Operators;
use crate::service::Service;
use failure::Failure;
use request::Context;

type Shared = State<Arc<Service>>;
type Answer<T> = Result<T, Failure>;

pub(super) fn router(service: Arc<Service>, operators: Operators) -> Router {
    let sign_in = operators.sign_in_settings();
    let no_sign_in = || Failure::not_found("OIDC_DISABLED", "the service has no `service.oidc`");
    Routes { router: Router::new(), operators: Arc::new(operators) }
        .add(routes::AddExceptions, catalog::add_exceptions)
        .add(routes::ListExceptions, catalog::list_exceptions)
        .add(routes::RevokeException, catalog::revoke_exception)
        .add(routes::ListDrift, catalog::list_drift)
        .add(routes::Reload, catalog::reload)
        .add(routes::ListApprovals, approvals::list)
        .add(routes::GetApproval, approvals::show)
        .add(routes::Approve, approvals::approve)
        .add(routes::Deny, approvals::deny)
        .add(routes::SuspendCaller, callers::suspend)
        .add(routes::ResumeCaller, callers::resume)
        .add(routes::ListSuspensions, callers::list_suspended)
        .add(routes::ListSessions, sessions::list)
        .add(routes::ResetSession, sessions::reset)
        .add(routes::CloseSession, sessions::close)
        .add(routes::GetTraceClaim, sessions::trace_claim)
        .add(routes::ExportSession, audit::export)
        .add(routes::SearchEntries, audit::search)
        .add(routes::Summarize, audit::summarize)
        .add(routes::GetPublicKey, audit::public_key)
        .add(routes::GetOperator, async |context: Context, _| Ok(context.operator))
        .add(routes::GetSignIn, move |_, _| {
            std::future::ready(sign_in.clone().ok_or_else(no_sign_in))
        })
        .add(routes::GetOpenApi, async |_, _| Ok(toolgate_admin::openapi()))
        .router
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(service)
}

struct Routes {
    router: Router<Arc<Service>>,
    operators: Arc<Operators>,
}

impl Routes {
    /// The route's type says where it is and who may use it, so no handler can forget to check.
    fn add<R, H, F>(mut self, _: R, handler: H) -> Self
    where
        R: Route,
        H: Fn(Context, R::Request) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Answer<R::Answer>> + Send,
    {
        let (method, status) = match R::ENDPOINT.action {
            Action::Get => (MethodFilter::GET, StatusCode::OK),
            Action::Post => (MethodFilter::POST, StatusCode::OK),
            Action::Create => (MethodFilter::POST, StatusCode::CREATED),
            Action::Delete => (MethodFilter::DELETE, StatusCode::OK),
        };
        let operators = self.operators.clone();
        let serve = move |State(service): Shared, request: Request| async move {
            let (context, request) = request::admit::<R>(service, &operators, request).await?;
            Answer::<Response>::Ok((status, Json(handler(context, request).await?)).into_response())
        };
        self.router = self.router.route(R::ENDPOINT.path, on(method, serve));
        self
    }
}

async fn readiness(State(service): Shared) -> (StatusCode, &'static str) {
    match service.is_ready() {
        true => (StatusCode::OK, "ready\n"),
        false => {
            (StatusCode::SERVICE_UNAVAILABLE, "the store is down, or the service is stopping\n")
        }
    }
}

async fn metrics(State(service): Shared) -> Answer<impl IntoResponse> {
    let text = service.metrics.encode().map_err(anyhow::Error::from)?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
