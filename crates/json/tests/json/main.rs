#![cfg(test)]

mod canonical;
mod edit;
mod laws;
mod parse;
mod texts;
