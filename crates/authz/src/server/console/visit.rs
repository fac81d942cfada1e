//! One request of a person who is signed in.

use std::sync::Arc;

use axum::http::HeaderMap;
use serde::de::DeserializeOwned;
use toolgate_admin::Operator;
use toolgate_admin::routes::Access;
use toolgate_policy::Rules;

use super::clock::Clock;
use super::cookies::Purpose;
use super::page::fields;
use super::state::Console;
use crate::archive::Reader;
use crate::server::admin::{self, Answer, Context, Served};

pub(super) struct Visit {
    pub console: Arc<Console>,
    pub operator: Operator,
    pub nickname: Option<String>,
    pub clock: Clock,
    pub cookie: String,
    /// The page's script asks only for the parts that change.
    pub is_refresh: bool,
    query: String,
}

impl Visit {
    /// `None` unless the browser is signed in.
    pub async fn of(
        console: &Arc<Console>,
        headers: &HeaderMap,
        query: String,
    ) -> Answer<Option<Self>> {
        let cookies = console.cookies(headers);
        let Some(cookie) = cookies.get(Purpose::SignIn) else { return Ok(None) };
        let Some(signed_in) = console.sign_ins.find(&cookie).await? else { return Ok(None) };
        Ok(Some(Self {
            console: console.clone(),
            operator: signed_in.operator,
            nickname: signed_in.nickname,
            clock: Clock::in_zone(cookies.zone().as_deref()),
            cookie,
            is_refresh: headers.contains_key("toolgate-refresh"),
            query,
        }))
    }

    pub fn query<T: DeserializeOwned>(&self) -> Answer<T> {
        fields(&self.query)
    }

    pub fn may(&self, access: Access) -> bool {
        access.admits(&self.operator)
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.console.service.rules()
    }

    /// Uses an admin route, if the operator has its role. `id` is the parameter in its path.
    pub async fn ask<R: Served>(&self, _: R, id: &str, request: R::Request) -> Answer<R::Answer> {
        admin::ask::<R>(self.context(id), request).await
    }

    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Reader<'_>) -> anyhow::Result<T> + Send + 'static,
    ) -> Answer<T> {
        self.context("").read(work).await
    }

    /// Each form carries it. Another site cannot know it.
    pub fn form_token(&self) -> String {
        self.console.secrets.tag(&format!("form {}", self.cookie))
    }

    pub fn has_form_token(&self, token: &str) -> bool {
        self.console.secrets.is_tag_of(token, &format!("form {}", self.cookie))
    }

    fn context(&self, id: &str) -> Context {
        let service = self.console.service.clone();
        Context { service, operator: self.operator.clone(), id: id.to_owned() }
    }
}
