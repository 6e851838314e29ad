//! Seeded fault injection: `new`, `remove`, `restore` and `land` must finish on a retry after
//! every process is killed, or the disk fills, at a random time. Uses only the CLI and git.
//!
//! `NATAMUX_FAULT_CYCLES` sets the number of cycles, and `NATAMUX_FAULT_SEED` the seed of the
//! first one; each later cycle adds 1. The seed fixes the files and the faults, but not how the
//! processes interleave. The long run is:
//!
//! ```sh
//! NATAMUX_FAULT_CYCLES=200 cargo test --test end_to_end faults -- --include-ignored --nocapture
//! ```

mod cycle;
mod disk;
mod edits;
mod fixture;
mod injection;
mod processes;
mod report;
mod snapshot;

use std::process::Command;

use cycle::run_cycle;
use injection::FaultKind;
use report::Report;

/// Set in the test process that runs inside the private mount namespace.
const NAMESPACE_VARIABLE: &str = "NATAMUX_FAULT_IN_MOUNT_NAMESPACE";

fn read_number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| {
        value.parse().unwrap_or_else(|_| panic!("{variable} must be a number, not {value:?}"))
    })
}

fn run_cycles(kind: FaultKind, default_cycle_count: u64) {
    let first_seed = read_number("NATAMUX_FAULT_SEED", 1);
    let cycle_count = read_number("NATAMUX_FAULT_CYCLES", default_cycle_count);
    let mut report = Report::default();
    // A cycle without faults measures how long each command takes.
    run_cycle(first_seed, None, &mut report);
    for index in 0..cycle_count {
        run_cycle(first_seed.wrapping_add(index), Some(kind), &mut report);
    }
    println!("{kind:?}: {report}");
    assert!(report.is_success(), "some {kind:?} cycles failed; the output lists their seeds");
}

#[test]
fn commands_finish_on_retry_after_every_process_is_killed() {
    run_cycles(FaultKind::Kill, 5);
}

#[test]
#[ignore = "needs unshare, mount, and root or user namespaces"]
fn commands_finish_on_retry_after_the_disk_was_full() {
    if std::env::var_os(NAMESPACE_VARIABLE).is_some() {
        return run_cycles(FaultKind::FullDisk, 10);
    }
    // The namespace, and every tmpfs in it, ends with its last process.
    let mut unshare = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        unshare.arg("--map-root-user");
    }
    let test_name = std::thread::current().name().unwrap().to_owned();
    let status = unshare
        .args(["--mount", "--propagation", "private"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &test_name, "--ignored", "--nocapture"])
        .env(NAMESPACE_VARIABLE, "1")
        .status()
        .unwrap();
    assert!(status.success(), "{test_name} failed in its mount namespace: {status}");
}
