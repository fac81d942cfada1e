#![cfg(test)]

mod arguments;
mod definitions;
mod generate;
mod laws;
mod load;
mod schemas;
