//! Chooses faults, and injects them into a running command.

use std::fmt::{self, Display};
use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use super::disk::WORKING_SPACE;
use super::fixture::Fixture;
use super::report::Result;

/// A command may wait for free space. After this long, the user frees some.
const FULL_DISK_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    Kill,
    FullDisk,
}

/// `progress` is the time of the fault, as a fraction of the command's usual duration.
#[derive(Clone, Copy)]
pub enum Fault {
    Kill {
        progress: f64,
    },
    /// With no `progress`, the disk is full before the command starts.
    FullDisk {
        progress: Option<f64>,
        remaining_bytes: u64,
    },
}

pub struct FaultOutcome {
    pub was_running: bool,
    pub command_result: Result<String>,
}

impl Fault {
    pub fn generate(kind: FaultKind, rng: &mut TestRng) -> Self {
        // Slightly above 1, to reach the work that continues after the command has exited.
        let progress = rng.random_range(0.0..1.1);
        match kind {
            FaultKind::Kill => Self::Kill { progress },
            FaultKind::FullDisk => {
                let limit = 1 << rng.random_range(12..23);
                let remaining_bytes = rng.random_range(0..limit) / 4096 * 4096;
                let progress = rng.random_ratio(2, 3).then_some(progress);
                Self::FullDisk { progress, remaining_bytes }
            }
        }
    }

    /// Runs natamux with `arguments` under this fault. The disk stays full if the command failed.
    pub fn inject(
        self,
        fixture: &Fixture,
        arguments: &[&str],
        usual_duration: Duration,
    ) -> FaultOutcome {
        match self {
            Self::Kill { progress } => {
                let mut command = fixture.spawn_natamux(arguments);
                command.wait_for_exit(usual_duration.mul_f64(progress));
                fixture.kill_processes();
                let command_result = command.finish();
                FaultOutcome { was_running: command_result.is_err(), command_result }
            }
            Self::FullDisk { progress, remaining_bytes } => {
                let disk = fixture.disk.as_ref().unwrap();
                // Most of the space is taken first, so that the rest goes quickly.
                disk.fill(progress.map_or(remaining_bytes, |_| WORKING_SPACE));
                let mut command = fixture.spawn_natamux(arguments);
                let was_running = progress.is_none_or(|progress| {
                    command.wait_for_exit(usual_duration.mul_f64(progress));
                    disk.fill(remaining_bytes);
                    !command.wait_for_exit(Duration::ZERO)
                });
                if !command.wait_for_exit(usual_duration + FULL_DISK_TIMEOUT) {
                    disk.free();
                }
                FaultOutcome { was_running, command_result: command.finish() }
            }
        }
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kill { progress } => write!(f, "kill at {:.0}%", progress * 100.0),
            Self::FullDisk { progress: None, remaining_bytes } => {
                write!(f, "{remaining_bytes} bytes free before the start")
            }
            Self::FullDisk { progress: Some(progress), remaining_bytes } => {
                write!(f, "{remaining_bytes} bytes free at {:.0}%", progress * 100.0)
            }
        }
    }
}
