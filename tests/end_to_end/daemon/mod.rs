//! What survives a crash or an upgrade of the daemon, a reboot and a storage failure.

mod crash;
mod reboot;
mod sample;
mod startup;
mod storage;
mod upgrade;

use std::fs;
use std::os::unix::net::UnixStream;

use rustix::process::Signal;

use crate::harness::{TestEnvironment, send_signal, wait_until};

/// Kills the daemon, and waits for the keeper to restart it without any command.
pub fn crash_daemon(env: &TestEnvironment) {
    let status = env.get_daemon_status().unwrap();
    send_signal(status.pid, Signal::KILL);
    wait_for_new_daemon(env, status.pid);
}

/// Runs `action` after the daemon has been killed, and before another can start.
pub fn crash_daemon_and_run(env: &TestEnvironment, action: impl FnOnce()) {
    let status = env.get_daemon_status().unwrap();
    send_signal(status.keeper_pid, Signal::STOP);
    send_signal(status.pid, Signal::KILL);
    wait_until("the daemon to die", || UnixStream::connect(env.get_socket_path()).is_err());
    action();
    send_signal(status.keeper_pid, Signal::CONT);
    wait_for_new_daemon(env, status.pid);
}

fn wait_for_new_daemon(env: &TestEnvironment, pid: u32) {
    wait_until("another daemon", || find_daemon_pid(env).is_some_and(|current| current != pid));
}

/// The pid of the last daemon that logged its start.
pub fn find_daemon_pid(env: &TestEnvironment) -> Option<u32> {
    let log = fs::read_to_string(env.get_data_path("logs/daemon.log")).ok()?;
    log.rsplit_once("with pid ")?.1.split_once('.')?.0.parse().ok()
}

/// Waits until the checkpoint of a task's first terminal contains `expected`.
pub fn wait_for_checkpoint(env: &TestEnvironment, id: &str, expected: &str) {
    wait_until("a checkpoint", || {
        let saved = fs::read(env.get_data_path(&format!("screens/{id}.1"))).unwrap_or_default();
        natamux::terminal::Emulator::restore(saved.get(8..).unwrap_or_default(), 10_000)
            .is_ok_and(|emulator| emulator.get_history_text().contains(expected))
    });
}
