//! Runs natamux with real agents and no account: pinned programs, a scripted model, and an isolated
//! environment.

#![allow(dead_code, reason = "the shared modules serve the end-to-end tests too")]

#[path = "../../end_to_end/harness/client.rs"]
mod client;
#[path = "../../end_to_end/harness/commands.rs"]
mod commands;
mod environment;
mod isolate;
mod kind;
mod model;
mod task_driver;
mod wire;

pub use client::Client;
pub use commands::*;
pub use environment::TestEnvironment;
pub use isolate::run_isolated;
pub use kind::AgentKind;
pub use model::{Model, Step};
pub use natamux::task::State;
pub use task_driver::TaskDriver;
