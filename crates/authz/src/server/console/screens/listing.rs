//! A long list that is searched, counted over a period, and read a page at a time.

use serde::Deserialize;

use super::period::Recent;
use crate::server::console::links;

pub(super) const PAGE: usize = 50;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Listing {
    pub search: String,
    period: String,
    /// From 1.
    page: u16,
}

/// The addresses of the neighbouring pages.
pub(super) struct Pager {
    pub previous: Option<String>,
    pub next: Option<String>,
}

impl Listing {
    pub fn period(&self) -> Recent {
        Recent::with_totals().find(|it| it.key == self.period).unwrap_or(super::period::WEEK)
    }

    pub fn periods(&self) -> impl Iterator<Item = Recent> {
        Recent::with_totals()
    }

    pub fn skipped(&self) -> usize {
        usize::from(self.page.saturating_sub(1)) * PAGE
    }

    pub fn link(&self, path: &str) -> String {
        let page = if self.page > 1 { self.page.to_string() } else { String::new() };
        links::to(path, &[("search", &self.search), ("period", &self.period), ("page", &page)])
    }

    /// `rest` is the list from [`Self::skipped`] on.
    pub fn page<T>(&self, path: &str, rest: impl IntoIterator<Item = T>) -> (Vec<T>, Pager) {
        let mut rest = rest.into_iter();
        let items = rest.by_ref().take(PAGE).collect();
        let page = self.page.max(1);
        let link = |page| Self { page, ..self.clone() }.link(path);
        let previous = (page > 1).then(|| link(page - 1));
        (items, Pager { previous, next: rest.next().map(|_| link(page.saturating_add(1))) })
    }
}
