#![cfg(test)]

mod arguments;
mod definitions;
mod forms;
mod generate;
mod laws;
mod load;
mod nullable;
mod oracle;
mod repair;
mod repair_laws;
mod schemas;
mod slips;
mod validation;
