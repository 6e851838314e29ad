//! One cycle's home, repository and data directory, and the commands that run in them. A command
//! that fails returns a `Failure`, so that the run can go on with the next cycle.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::disk::Disk;
use super::processes::kill_processes;
use super::report::{FailureKind, Result};
use crate::harness::{TestEnvironment, decode_output};

/// Only a failing cycle waits this long.
pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
pub const MAX_ATTEMPTS: u32 = 4;
const RETRY_DELAY: Duration = Duration::from_millis(200);

/// Which directories are on the small disk.
#[derive(Debug, Clone, Copy)]
pub enum DiskLayout {
    Repository,
    DataDirectory,
    Both,
}

/// Calls `check` until it succeeds, and returns its last result once `timeout` has passed.
pub fn wait_until<T>(timeout: Duration, mut check: impl FnMut() -> Result<T>) -> Result<T> {
    let started_at = Instant::now();
    loop {
        let result = check();
        if result.is_ok() || started_at.elapsed() > timeout {
            return result;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Calls `attempt` until it succeeds, `MAX_ATTEMPTS` times at most, as a user would.
pub fn retry<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for attempt_number in 1..MAX_ATTEMPTS {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(_) => std::thread::sleep(RETRY_DELAY * attempt_number),
        }
    }
    attempt()
}

pub struct RunningCommand {
    command_line: String,
    child: Child,
    stdout: File,
    stderr: File,
}

impl RunningCommand {
    /// Returns whether the command exited within `timeout`.
    pub fn wait_for_exit(&mut self, timeout: Duration) -> bool {
        let started_at = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            if started_at.elapsed() >= timeout {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }

    /// Returns the standard output of a command that exits with 0.
    pub fn finish(mut self) -> Result<String> {
        let has_exited = self.wait_for_exit(COMMAND_TIMEOUT);
        self.child.kill().unwrap();
        let status = self.child.wait().unwrap();
        let [stdout, stderr] = [self.stdout, self.stderr].map(|mut file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            decode_output(&bytes)
        });
        if status.success() {
            return Ok(stdout);
        }
        let cause = if has_exited { status.to_string() } else { "timed out".to_owned() };
        let message = format!("`natamux {}`: {cause}: {stderr:?}", self.command_line);
        Err(FailureKind::Command.with_message(message))
    }
}

pub struct Fixture {
    /// Declared before `env`, so that it is unmounted before its mount point is deleted.
    pub disk: Option<Disk>,
    env: TestEnvironment,
    pub repository: PathBuf,
    pub data_directory: PathBuf,
}

impl Fixture {
    pub fn new(layout: Option<DiskLayout>) -> Self {
        let mut env = TestEnvironment::new();
        let (small, large) = (env.root.join("small"), env.root.join("large"));
        let (repository_parent, data_parent) = match layout {
            None => (&large, &large),
            Some(DiskLayout::Repository) => (&small, &large),
            Some(DiskLayout::DataDirectory) => (&large, &small),
            Some(DiskLayout::Both) => (&small, &small),
        };
        let (repository, data_directory) =
            (repository_parent.join("project"), data_parent.join("data"));
        fs::create_dir(&small).unwrap();
        let disk = layout.map(|_| Disk::mount(&small));
        fs::create_dir_all(&repository).unwrap();
        env.set_variable("NATAMUX_DATA_DIR", &data_directory);
        Self { disk, env, repository, data_directory }
    }

    pub fn kill_processes(&self) {
        kill_processes(&self.env.root.join("home"));
    }

    pub fn spawn_natamux(&self, arguments: &[&str]) -> RunningCommand {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let mut command = self.env.build_command("natamux");
        command.args(arguments).current_dir(&self.repository).stdin(Stdio::null());
        command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let child = command.spawn().unwrap();
        RunningCommand { command_line: arguments.join(" "), child, stdout, stderr }
    }

    pub fn run_natamux(&self, arguments: &[&str]) -> Result<String> {
        self.spawn_natamux(arguments).finish()
    }

    pub fn list_tasks(&self) -> Result<Vec<Value>> {
        Ok(serde_json::from_str(&self.run_natamux(&["list", "--json"])?).unwrap())
    }

    /// Starts no background maintenance, so that a kill leaves no lock of the test's own.
    pub fn run_git(&self, directory: &Path, arguments: &[&str]) -> Result<String> {
        let mut git = self.env.build_command("git");
        git.args(["--no-optional-locks", "-c", "maintenance.auto=false", "-C"]).arg(directory);
        let output = git.args(arguments).output().unwrap();
        if output.status.success() {
            return Ok(decode_output(&output.stdout));
        }
        let message = format!("`git {}`: {:?}", arguments.join(" "), decode_output(&output.stderr));
        Err(FailureKind::Git.with_message(message))
    }

    pub fn check_daemon_log(&self) -> Result {
        let log = decode_output(
            &fs::read(self.data_directory.join("logs/daemon.log")).unwrap_or_default(),
        );
        match log.lines().find(|line| line.contains("panicked")) {
            Some(line) => Err(FailureKind::DaemonPanic.with_message(line)),
            None => Ok(()),
        }
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        self.kill_processes();
    }
}
