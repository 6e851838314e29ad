//! The failures and totals of a run, and the measured duration of each step.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    New,
    Remove,
    Restore,
    Land,
    RemoveLanded,
}

impl Step {
    pub const ALL: [Self; 5] =
        [Self::New, Self::Remove, Self::Restore, Self::Land, Self::RemoveLanded];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailureKind {
    /// A natamux command did not exit with 0, even after retries.
    Command,
    /// A plain git command, such as `git fsck`, failed.
    Git,
    TaskState,
    FileContent,
    FileMode,
    GitState,
    Truncation,
    /// A lock file, branch or worktree remains.
    Leftover,
    DaemonPanic,
}

pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

impl FailureKind {
    pub fn with_message(self, message: impl Into<String>) -> Failure {
        Failure { kind: self, message: message.into() }
    }

    pub fn require_equal<T: PartialEq + fmt::Debug>(
        self,
        subject: &str,
        actual: T,
        expected: T,
    ) -> Result {
        if actual == expected {
            return Ok(());
        }
        Err(self.with_message(format!("{subject}: expected {expected:?}, found {actual:?}")))
    }
}

#[derive(Default)]
struct StepTotals {
    durations: Vec<Duration>,
    fault_count: usize,
    /// Faults that were injected before the command had exited.
    hit_count: usize,
    /// Faults after which the command did not exit with 0.
    interruption_count: usize,
}

#[derive(Default)]
pub struct Report {
    cycle_count: usize,
    steps: BTreeMap<Step, StepTotals>,
    /// The numbers of the cycles that had each kind of failure.
    failed_cycles: BTreeMap<FailureKind, BTreeSet<usize>>,
}

impl Report {
    pub fn start_cycle(&mut self) {
        self.cycle_count += 1;
    }

    pub fn record_duration(&mut self, step: Step, duration: Duration) {
        let durations = &mut self.steps.entry(step).or_default().durations;
        durations.push(duration);
        durations.sort();
    }

    /// Zero until `step` has succeeded without a fault.
    pub fn get_median_duration(&self, step: Step) -> Duration {
        let durations = self.steps.get(&step).map_or(&[][..], |totals| &totals.durations);
        durations.get(durations.len() / 2).copied().unwrap_or_default()
    }

    pub fn record_fault(&mut self, step: Step, was_running: bool, was_interrupted: bool) {
        let totals = self.steps.entry(step).or_default();
        totals.fault_count += 1;
        totals.hit_count += usize::from(was_running);
        totals.interruption_count += usize::from(was_interrupted);
    }

    /// Prints `failure` at once, so that a long run shows it before it ends.
    pub fn record_failure(&mut self, context: &str, failure: &Failure) {
        println!("FAILED {context}\n    {:?}: {}", failure.kind, failure.message);
        self.failed_cycles.entry(failure.kind).or_default().insert(self.cycle_count);
    }

    pub fn is_success(&self) -> bool {
        self.failed_cycles.is_empty()
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failed_count = BTreeSet::from_iter(self.failed_cycles.values().flatten()).len();
        let cycle_count = self.cycle_count;
        writeln!(f, "{failed_count} of {cycle_count} cycles failed (the first has no faults)")?;
        for (kind, cycles) in &self.failed_cycles {
            writeln!(f, "  {kind:?} failures: {} cycles", cycles.len())?;
        }
        for (step, StepTotals { fault_count, hit_count, interruption_count, .. }) in &self.steps {
            writeln!(
                f,
                "  {step:?} ({:.0?}): {fault_count} faults, {hit_count} hit a running command, \
                 {interruption_count} made it fail",
                self.get_median_duration(*step)
            )?;
        }
        Ok(())
    }
}
