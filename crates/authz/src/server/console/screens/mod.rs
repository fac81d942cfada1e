//! A module for each page, and the parts that several pages have.

pub(super) mod activity;
pub(super) mod approval;
pub(super) mod approvals;
mod arguments;
pub(super) mod break_glass;
pub(super) mod caller;
pub(super) mod callers;
mod chart;
mod entry;
pub(super) mod export;
mod facts;
mod filter;
mod listing;
mod outcome;
mod period;
pub(super) mod policies;
mod reads;
pub(super) mod story;
pub(super) mod tools;
