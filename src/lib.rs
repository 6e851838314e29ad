//! natamux: a terminal multiplexer for people who run many coding agents at once.

pub mod agent;
pub mod cli;
pub mod config;
mod daemon;
pub mod data_dir;
mod document;
pub mod error;
pub mod git;
pub mod keeper;
#[cfg(test)]
mod layering_tests;
pub mod platform;
pub mod protocol;
pub mod query;
mod record;
mod screen;
pub mod store;
pub mod task;
pub mod terminal;
pub mod text;
pub mod ui;
pub mod workflow;
