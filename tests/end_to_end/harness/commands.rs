//! Runs natamux in a test environment, and waits for the results. The real agents' harness shares
//! this module.

use std::fs;
use std::path::Path;
use std::process::Output;
use std::time::{Duration, Instant};

use natamux::protocol::{DaemonStatus, TaskView};
use natamux::task::RecordedEvent;
use rustix::process::{Pid, Signal, kill_process};

use super::{Client, State, TestEnvironment};

/// Only a failing test waits this long.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// Polls until `probe` returns a value. On timeout, panics with the text of `describe`.
#[track_caller]
pub fn wait_for_value<T>(
    mut probe: impl FnMut() -> Option<T>,
    describe: impl FnOnce() -> String,
) -> T {
    let started_at = Instant::now();
    while started_at.elapsed() < DEFAULT_TIMEOUT {
        if let Some(value) = probe() {
            return value;
        }
        std::thread::sleep(
            (started_at.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
    panic!("timed out waiting for: {}", describe());
}

#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    wait_for_value(|| condition().then_some(()), || description.to_owned());
}

pub fn send_signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}

pub fn decode_output(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}

#[track_caller]
pub fn expect_success(output: Output) -> String {
    assert!(output.status.success(), "{}: {}", output.status, decode_output(&output.stderr));
    decode_output(&output.stdout)
}

#[track_caller]
pub fn expect_failure(output: Output) -> String {
    assert_eq!(
        output.status.code(),
        Some(1),
        "{}{}",
        decode_output(&output.stdout),
        decode_output(&output.stderr)
    );
    decode_output(&output.stderr)
}

impl TestEnvironment {
    #[track_caller]
    pub fn run_git(&self, directory: &Path, arguments: &[&str]) -> String {
        expect_success(
            self.build_command("git").current_dir(directory).args(arguments).output().unwrap(),
        )
    }

    pub fn run_natamux(&self, arguments: &[&str]) -> Output {
        self.build_command("natamux").args(arguments).output().unwrap()
    }

    /// Runs a natamux command that must succeed, and returns its standard output.
    #[track_caller]
    pub fn run_successfully(&self, arguments: &[&str]) -> String {
        expect_success(self.run_natamux(arguments))
    }

    /// Runs a natamux command that must exit with 1, and returns its standard error.
    #[track_caller]
    pub fn run_expecting_error(&self, arguments: &[&str]) -> String {
        expect_failure(self.run_natamux(arguments))
    }

    pub fn get_task(&self, id: &str) -> TaskView {
        serde_json::from_str(&self.run_successfully(&["show", id, "--json"])).unwrap()
    }

    pub fn list_tasks(&self) -> Vec<TaskView> {
        serde_json::from_str(&self.run_successfully(&["list", "--json"])).unwrap()
    }

    pub fn list_events(&self, id: &str, kind: &str) -> Vec<RecordedEvent> {
        let lines = self.run_successfully(&["events", id]);
        let events = lines.lines().map(|line| serde_json::from_str::<RecordedEvent>(line).unwrap());
        events.filter(|recorded| recorded.event.kind.to_string() == kind).collect()
    }

    pub fn get_daemon_status(&self) -> Option<DaemonStatus> {
        serde_json::from_slice(&self.run_natamux(&["daemon", "status", "--json"]).stdout).ok()
    }

    #[track_caller]
    pub fn wait_for_task(&self, id: &str, condition: impl Fn(&TaskView) -> bool) -> TaskView {
        let describe = || {
            [["why", id], ["capture", id]]
                .map(|arguments| decode_output(&self.run_natamux(&arguments).stdout))
                .join("\n")
        };
        wait_for_value(|| Some(self.get_task(id)).filter(&condition), describe)
    }

    #[track_caller]
    pub fn wait_for_state(&self, id: &str, state: State) -> TaskView {
        self.wait_for_task(id, |task| task.state == state)
    }

    /// Waits for `expected` in a task's first terminal, and returns its whole history.
    #[track_caller]
    pub fn wait_for_output(&self, id: &str, expected: &str) -> String {
        let capture = || self.run_successfully(&["capture", id, "--history"]);
        wait_for_value(
            || Some(capture()).filter(|text| text.contains(expected)),
            || format!("{expected:?} in:\n{}", capture()),
        )
    }

    /// Opens the workspace on a terminal of `cols` by `rows` cells.
    pub fn attach_client(&self, cols: u16, rows: u16, arguments: &[&str]) -> Client {
        Client::start(self.build_command("natamux").args(arguments), cols, rows)
    }
}

impl Drop for TestEnvironment {
    fn drop(&mut self) {
        self.run_natamux(&["daemon", "stop"]);
        let log = fs::read_to_string(self.root.join("data/logs/daemon.log")).unwrap_or_default();
        if std::thread::panicking() {
            eprintln!("The daemon's log:\n{log}");
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
