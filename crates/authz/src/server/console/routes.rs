//! Every address of the console, who may use it, and the headers of every answer.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toolgate_admin::routes::Access::{self, Admins, Operators, Readers};

use super::cookies::Purpose;
use super::page::{ErrorPage, Page, fields};
use super::screens::{activity, approval, approvals, break_glass, caller, callers, export};
use super::screens::{policies, story, tools};
use super::state::Console;
use super::visit::Visit;
use super::{assets, links, sign_in};
use crate::server::admin::{Answer, Failure, check_role};

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

type Shared = State<Arc<Console>>;

pub(crate) fn router(console: Arc<Console>) -> Router {
    let no_page = async || ErrorPage::from(Failure::not_found("NO_PAGE", "there is no such page"));
    Routes(Router::new())
        .page(links::HOME, Operators, home)
        .page(links::APPROVALS, Operators, approvals::show)
        .page(links::APPROVAL, Operators, approval::show)
        .page(links::ACTIVITY, Readers, activity::show)
        .page(links::STORY, Readers, story::show)
        .page(links::EXPORT, Readers, export::download)
        .page(links::TOOLS, Readers, tools::show)
        .page(links::BREAK_GLASS, Admins, break_glass::show)
        .page(links::CALLERS, Readers, callers::show)
        .page(links::CALLER, Readers, caller::show)
        .page(links::POLICIES, Readers, policies::show)
        .form(links::APPROVAL, approval::decide)
        .form(links::BREAK_GLASS, break_glass::grant)
        .form(links::TOOLS, tools::revoke)
        .form(links::CALLER, caller::change)
        .0
        .route(links::SIGN_IN, get(sign_in::show).post(sign_in::by_token))
        .route(links::LINK, get(sign_in::show_link).post(sign_in::by_link))
        .route(links::PROVIDER, get(sign_in::to_provider))
        .route(links::CALLBACK, get(sign_in::from_provider))
        .route(links::SIGN_OUT, post(sign_out))
        .route("/console/assets/{name}", get(assets::serve))
        .route("/console", get(async || Redirect::to(links::HOME)))
        .route("/console/{*unknown}", get(no_page))
        .layer(map_response(add_headers))
        .with_state(console)
}

struct Routes(Router<Arc<Console>>);

impl Routes {
    fn page<H, F>(self, path: &'static str, access: Access, show: H) -> Self
    where
        H: Fn(Visit) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Answer<Response>> + Send,
    {
        let serve = move |State(console): Shared, uri: Uri, headers: HeaderMap| async move {
            let Some(visit) = Visit::of(&console, &headers, query_of(&uri)).await? else {
                let had_one = console.cookies(&headers).get(Purpose::SignIn).is_some();
                return Ok(to_sign_in(&uri, if had_one { "ended" } else { "" }));
            };
            check_role(&visit.operator, access, path)?;
            Page::Ok(show(visit).await?)
        };
        Self(self.0.route(path, get(serve)))
    }

    /// The admin route that `submit` asks checks the role.
    fn form<T, H, F>(self, path: &'static str, submit: H) -> Self
    where
        T: DeserializeOwned + Send,
        H: Fn(Visit, T) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Answer<Response>> + Send,
    {
        let serve = move |State(console): Shared, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            match admit_form(&console, &uri, &headers, &body).await? {
                Some(visit) => Page::Ok(submit(visit, fields(body)?).await?),
                None => Ok(to_sign_in(&uri, "unsent")),
            }
        };
        Self(self.0.route(path, post(serve)))
    }
}

async fn admit_form(
    console: &Arc<Console>,
    uri: &Uri,
    headers: &HeaderMap,
    body: &Bytes,
) -> Answer<Option<Visit>> {
    #[derive(Deserialize)]
    struct Form {
        #[serde(default)]
        form_token: String,
    }
    console.origins.check(headers)?;
    let Some(visit) = Visit::of(console, headers, query_of(uri)).await? else { return Ok(None) };
    if !visit.has_form_token(&fields::<Form>(body)?.form_token) {
        let message =
            "the form is from an earlier sign-in, so nothing was changed. Open the page again";
        return Err(Failure::new(StatusCode::FORBIDDEN, "STALE_FORM", message));
    }
    Ok(Some(visit))
}

async fn sign_out(State(console): Shared, uri: Uri, headers: HeaderMap, body: Bytes) -> Page {
    match admit_form(&console, &uri, &headers, &body).await? {
        Some(visit) => Ok(sign_in::sign_out(visit, headers).await?),
        None => Ok(Redirect::to(&links::sign_in("", "out")).into_response()),
    }
}

async fn home(visit: Visit) -> Answer<Response> {
    let first = if visit.may(Access::Approvers) { links::APPROVALS } else { links::ACTIVITY };
    Ok(Redirect::to(first).into_response())
}

fn query_of(uri: &Uri) -> String {
    uri.query().unwrap_or_default().to_owned()
}

fn to_sign_in(uri: &Uri, why: &str) -> Response {
    let next = uri.path_and_query().map_or("", |it| it.as_str());
    Redirect::to(&links::sign_in(next, why)).into_response()
}

async fn add_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        let name = header::HeaderName::from_static(name);
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
