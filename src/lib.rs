//! Toolgate's proxy-wasm filter.

#[allow(dead_code)]
pub mod config;
