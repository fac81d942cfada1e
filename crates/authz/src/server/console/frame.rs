//! What surrounds every screen.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use toolgate_admin::Role;
use toolgate_admin::routes::Access;

use super::clock::Clock;
use super::links;
use super::page::render;
use super::text::{name, sentence};
use super::visit::Visit;
use crate::server::admin::{Answer, Failure};

/// Every page counts the waiting requests, so it stops early.
const MAX_COUNTED: usize = 50;

/// The first is for every operator, and the others for auditors and admins.
const SCREENS: [(&str, &str); 5] = [
    ("Approvals", links::APPROVALS),
    ("Activity", links::ACTIVITY),
    ("Tools", links::TOOLS),
    ("Callers", links::CALLERS),
    ("Policies", links::POLICIES),
];

pub(super) struct Frame {
    /// The address of the screen that the page belongs to.
    pub screen: &'static str,
    pub tabs: Vec<(&'static str, &'static str)>,
    pub nickname: String,
    pub roles: String,
    pub is_reader: bool,
    pub is_admin: bool,
    pub form_token: String,
    pub clock: Clock,
    /// Of the waiting requests that the operator may see.
    pub pending: usize,
    /// The address from which the page keeps itself up to date.
    pub live: Option<String>,
    pub done: Option<&'static str>,
    pub error: Option<String>,
    status: StatusCode,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Query {
    done: String,
}

impl Frame {
    pub async fn new(visit: &Visit, screen: &'static str) -> Answer<Self> {
        let viewer = visit.operator.clone();
        let pending = visit.read(move |it| it.pending_approvals(&viewer, MAX_COUNTED + 1)).await?;
        Self::with_pending(visit, screen, pending.len())
    }

    /// For a page that has read the waiting requests itself.
    pub fn with_pending(visit: &Visit, screen: &'static str, pending: usize) -> Answer<Self> {
        let operator = &visit.operator;
        let own_name = operator.name.as_deref().map_or("Shared token", |id| name(id).own);
        let is_reader = visit.may(Access::Readers);
        Ok(Self {
            screen,
            tabs: SCREENS.into_iter().take(if is_reader { SCREENS.len() } else { 1 }).collect(),
            nickname: visit.nickname.as_deref().unwrap_or(own_name).to_owned(),
            roles: Vec::from_iter(operator.roles.iter().map(Role::to_string)).join(", "),
            is_reader,
            is_admin: visit.may(Access::Admins),
            form_token: visit.form_token(),
            clock: visit.clock.clone(),
            pending,
            live: None,
            done: confirmation(&visit.query::<Query>()?.done),
            error: None,
            status: StatusCode::OK,
        })
    }

    /// The page will say what went wrong, above what is so now.
    pub fn with_failure(mut self, consequence: &str, failure: Option<Failure>) -> Self {
        if let Some(Failure { status, message, .. }) = failure {
            // The store may have taken a change whose confirmation was lost.
            let consequence =
                if status.is_server_error() { "That may not have worked." } else { consequence };
            self.error = Some(format!("{consequence} {}", sentence(&message)));
            self.status = status;
        }
        self
    }

    pub fn pending_count(&self) -> String {
        if self.pending > MAX_COUNTED {
            format!("{MAX_COUNTED}+")
        } else {
            self.pending.to_string()
        }
    }

    pub fn answer(&self, page: &impl Template) -> Answer<Response> {
        Ok((self.status, render(page)?).into_response())
    }
}

fn confirmation(done: &str) -> Option<&'static str> {
    Some(match done {
        "grant" => "Break-glass is granted.",
        "revoke" => "Break-glass is revoked.",
        "suspend" => "The caller is suspended, from its next request on.",
        "resume" => "The caller may call again.",
        "reset" => "The caller's labels are cleared.",
        _ => return None,
    })
}
