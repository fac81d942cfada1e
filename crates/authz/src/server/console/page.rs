//! Reads a request's fields, and answers with a page.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use serde::de::DeserializeOwned;

use super::links;
use super::text::sentence;
use crate::server::admin::{Answer, Failure};

pub(super) type Page = Result<Response, ErrorPage>;

#[derive(Template)]
#[template(path = "error.html")]
pub(super) struct ErrorPage {
    status: StatusCode,
    title: &'static str,
    message: String,
}

/// Of a query string or a form.
pub(super) fn fields<T: DeserializeOwned>(encoded: impl AsRef<[u8]>) -> Answer<T> {
    serde_urlencoded::from_bytes(encoded.as_ref())
        .map_err(|error| Failure::invalid(format!("the address or the form is damaged: {error}")))
}

pub(super) fn render(page: &impl Template) -> Answer<Response> {
    Ok(Html(page.render().map_err(anyhow::Error::from)?).into_response())
}

impl From<Failure> for ErrorPage {
    fn from(Failure { status, message, .. }: Failure) -> Self {
        let title = match status {
            StatusCode::FORBIDDEN => "Not allowed",
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::SERVICE_UNAVAILABLE => "Toolgate cannot reach its store",
            _ if status.is_client_error() => "That did not work",
            _ => "Something went wrong",
        };
        Self { status, title, message: sentence(&message) }
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        (self.status, render(&self)).into_response()
    }
}
