//! The keeper: a small process that spawns the programs and holds their PTYs open, so that they
//! survive a daemon crash or upgrade. Output and keys do not pass through it.

mod client;
mod restart;
mod server;
mod terminals;
#[cfg(test)]
mod tests;
mod wire;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub use client::{KeeperClient, PtyHandle};

use crate::error::{Context, Result};
use crate::platform::{descriptor_limit, process, signal};

#[derive(Debug, Clone)]
pub struct KeeperPaths {
    pub socket: PathBuf,
    /// In the data directory. If this file is missing, the keeper treats the directory as deleted.
    pub lock: PathBuf,
    /// The natamux binary, which is run as `program keeper` and `program daemon run`.
    pub program: PathBuf,
}

/// Runs this process as the keeper until it is stopped. Returns immediately if a keeper is already
/// running.
pub fn run_keeper(paths: KeeperPaths) -> Result<()> {
    process::detach_from_session();
    signal::reset_child_dispositions().context("set up signals")?;
    descriptor_limit::raise_limit();
    server::run_server(paths)
}

fn spawn_detached(program: &Path, args: &[&str]) -> Result<Child> {
    let mut command = Command::new(program);
    command.args(args).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().context(format_args!("run {}", program.display()))
}
