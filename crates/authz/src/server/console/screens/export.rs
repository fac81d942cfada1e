//! Downloads sessions, signed, as `toolgate audit export` prints them.

use std::io;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::stream::try_unfold;
use serde::Deserialize;
use toolgate_admin::routes::{ExportSession, ListSessions};
use toolgate_admin::{ExportQuery, SessionQuery};

use super::filter::Filter;
use super::period::Times;
use crate::server::admin::{Answer, Failure};
use crate::server::console::text::given;
use crate::server::console::visit::Visit;

const PAGE: i64 = 1000;

#[derive(Deserialize)]
struct Query {
    session: Option<String>,
}

/// Holds one session's entries at a time.
struct Export {
    visit: Visit,
    /// `None` if there is no further page.
    more: Option<SessionQuery>,
    /// Sessions' ids. The last comes first.
    waiting: Vec<String>,
}

pub(crate) async fn download(visit: Visit) -> Answer<Response> {
    let name = format!("toolgate-export-{}.jsonl", visit.clock.now.strftime("%Y-%m-%d-%H%M%S"));
    let mut export = match visit.query::<Query>()?.session {
        Some(id) => Export { visit, more: None, waiting: vec![id] },
        None => {
            let filter: Filter = visit.query()?;
            let Times { since, until } = filter.times(&visit.clock)?;
            let (caller, limit) = (given(&filter.caller), Some(PAGE));
            let sessions = SessionQuery { caller, all: true, since, until, before: None, limit };
            Export { visit, more: Some(sessions), waiting: Vec::new() }
        }
    };
    let nothing = || Failure::not_found("SESSION_NOT_FOUND", "there is no session to export");
    let first = export.next_line().await?.ok_or_else(nothing)?;
    // A failure breaks the download off, so that nobody takes a part for the whole.
    let lines = try_unfold((export, Some(first)), async |(mut export, ready)| {
        let line = match ready {
            Some(line) => Some(line),
            None => export.next_line().await.map_err(|it| io::Error::other(it.message))?,
        };
        io::Result::Ok(line.map(|line| (line, (export, None))))
    });
    let headers = [
        (header::CONTENT_TYPE, "application/jsonl".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
    ];
    Ok((headers, Body::from_stream(lines)).into_response())
}

impl Export {
    async fn next_line(&mut self) -> Answer<Option<String>> {
        while let Some(session_id) = self.next_session().await? {
            match self.visit.ask(ExportSession, "", ExportQuery { session_id }).await {
                Ok(session) => return Ok(Some(format!("{session}\n"))),
                // Retention was quicker.
                Err(failure) if failure.code == "SESSION_NOT_FOUND" => {}
                Err(failure) => return Err(failure),
            }
        }
        Ok(None)
    }

    async fn next_session(&mut self) -> Answer<Option<String>> {
        if let Some(query) = self.more.take_if(|_| self.waiting.is_empty()) {
            let page = self.visit.ask(ListSessions, "", query.clone()).await?.sessions;
            self.more = page.last().map(|it| SessionQuery { before: Some(it.number), ..query });
            self.waiting = page.into_iter().rev().map(|session| session.session_id).collect();
        }
        Ok(self.waiting.pop())
    }
}
