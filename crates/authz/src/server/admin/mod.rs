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
pub(super) use failure::Failure;
pub(super) use request::{Context, check_role};

type Shared = State<Arc<Service>>;
pub(super) type Answer<T> = Result<T, Failure>;

/// A route that the console can use too.
pub(super) trait Served: Route {
    fn serve(
        context: Context,
        request: Self::Request,
    ) -> impl Future<Output = Answer<Self::Answer>> + Send;
}

macro_rules! serve {
    ($($route:ident => $handler:path,)*) => {
        $(impl Served for routes::$route {
            async fn serve(context: Context, request: Self::Request) -> Answer<Self::Answer> {
                $handler(context, request).await
            }
        })*

        fn add_served(routes: Routes) -> Routes {
            routes$(.add(routes::$route, $handler))*
        }
    };
}

serve! {
    AddExceptions => catalog::add_exceptions,
    ListExceptions => catalog::list_exceptions,
    RevokeException => catalog::revoke_exception,
    ListDrift => catalog::list_drift,
    Reload => catalog::reload,
    ListApprovals => approvals::list,
    GetApproval => approvals::show,
    Approve => approvals::approve,
    Deny => approvals::deny,
    SuspendCaller => callers::suspend,
    ResumeCaller => callers::resume,
    ListSuspensions => callers::list_suspended,
    ListSessions => sessions::list,
    ResetSession => sessions::reset,
    CloseSession => sessions::close,
    GetTraceClaim => sessions::trace_claim,
    ExportSession => audit::export,
    SearchEntries => audit::search,
    Summarize => audit::summarize,
    GetPublicKey => audit::public_key,
}

/// As if the operator had sent the request with their token.
pub(super) async fn ask<R: Served>(context: Context, request: R::Request) -> Answer<R::Answer> {
    check_role(&context.operator, R::ENDPOINT.access, R::ENDPOINT.path)?;
    R::serve(context, request).await
}

pub(super) fn router(service: Arc<Service>, operators: Arc<Operators>) -> Router {
    let sign_in = operators.sign_in_settings();
    add_served(Routes { router: Router::new(), operators })
        .add(routes::GetOperator, async |context: Context, _| Ok(context.operator))
        .add(routes::GetSignIn, move |_, _| {
            std::future::ready(sign_in.clone().ok_or_else(Failure::no_provider))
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
