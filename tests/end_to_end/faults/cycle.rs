//! One cycle: `new`, edits, `remove`, `restore`, `land` and `remove`, with checks after each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::edits::{Editor, predict_landed_files};
use super::fixture::{COMMAND_TIMEOUT, DiskLayout, Fixture, retry, wait_until};
use super::injection::{Fault, FaultKind};
use super::report::FailureKind::{GitState, Leftover, TaskState};
use super::report::{Report, Result, Step};
use super::snapshot::{
    Snapshot, check_no_truncation, compare_contents, compare_modes, list_files, take_snapshot,
};

const TITLE: &str = "Change the sources";
const NEW_ARGUMENTS: &[&str] = &["new", TITLE, "--agent", "shell"];
/// How long a background process, such as `git maintenance`, may keep a transient state.
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs one cycle in a new repository. With no `kind`, it injects no fault.
pub fn run_cycle(seed: u64, kind: Option<FaultKind>, report: &mut Report) {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &Sha256::digest(seed.to_le_bytes()));
    let faults = kind.map_or_default(|kind| plan_faults(kind, &mut rng));
    let layouts = [DiskLayout::Repository, DiskLayout::DataDirectory, DiskLayout::Both];
    let layout = (kind == Some(FaultKind::FullDisk)).then(|| layouts[rng.random_range(0..3)]);
    let fixture = Fixture::new(layout);
    report.start_cycle();
    let mut cycle = Cycle {
        fixture: &fixture,
        report,
        rng,
        faults,
        step: Step::New,
        history: layout.map_or(format!("seed {seed}"), |it| format!("seed {seed}, disk {it:?}")),
        main_files: Snapshot::new(),
        next_main_files: None,
    };
    let result = cycle.run_steps();
    cycle.record_result(result);
    cycle.record_result(fixture.check_daemon_log());
}

/// At least one step has a fault. Some have a second one, which hits the retry.
fn plan_faults(kind: FaultKind, rng: &mut TestRng) -> BTreeMap<Step, Vec<Fault>> {
    let required_step = Step::ALL[rng.random_range(0..Step::ALL.len())];
    let mut faults = BTreeMap::new();
    for step in Step::ALL {
        if step == required_step || rng.random_ratio(1, 3) {
            // `new` is not idempotent, so it is never repeated blindly.
            let count = if step != Step::New && rng.random_ratio(1, 5) { 2 } else { 1 };
            faults.insert(step, (0..count).map(|_| Fault::generate(kind, rng)).collect());
        }
    }
    faults
}

struct Task {
    id: String,
    branch: String,
    worktree: PathBuf,
}

struct Cycle<'a> {
    fixture: &'a Fixture,
    report: &'a mut Report,
    rng: TestRng,
    faults: BTreeMap<Step, Vec<Fault>>,
    step: Step,
    /// The seed and the faults so far, for failure messages.
    history: String,
    /// The files of the main checkout before the current step.
    main_files: Snapshot,
    /// Those after it, if it changes them.
    next_main_files: Option<Snapshot>,
}

impl Cycle<'_> {
    fn run_steps(&mut self) -> Result {
        let fixture = self.fixture;
        self.create_editor(&fixture.repository).create_repository()?;
        self.main_files = take_snapshot(&fixture.repository);
        let base_files = self.main_files.clone();
        fixture.run_natamux(&["daemon", "start"])?;

        let task = self.create_task()?;
        self.check_files(&task.worktree, &base_files);
        let status = fixture.run_git(&task.worktree, &["status", "--porcelain"])?;
        GitState.require_equal("the new worktree's status", &*status, "")?;
        self.check_repository(Some(&task))?;

        self.create_editor(&task.worktree).edit_task()?;
        let edited_files = take_snapshot(&task.worktree);
        let edited_state = self.read_git_state(&task.worktree)?;
        self.run_step(Step::Remove, &["remove", &task.id])?;
        self.check_repository(None)?;

        self.run_step(Step::Restore, &["restore", &task.id])?;
        self.check_files(&task.worktree, &edited_files);
        let restored_state = self.read_git_state(&task.worktree)?;
        let differences = Vec::from_iter(restored_state.symmetric_difference(&edited_state));
        self.record_result(GitState.require_equal("changed git state", differences, vec![]));
        self.wait_for_shell(&task.id)?;
        self.check_repository(Some(&task))?;

        self.land_task(&task, &base_files, &edited_files)?;
        self.check_repository(Some(&task))?;

        let landed_commit = self.run_git(&["rev-parse", "main"])?;
        self.run_step(Step::RemoveLanded, &["remove", &task.id])?;
        GitState.require_equal("main", self.run_git(&["rev-parse", "main"])?, landed_commit)?;
        self.check_repository(None)
    }

    fn create_task(&mut self) -> Result<Task> {
        let fixture = self.fixture;
        if self.inject_faults(Step::New, NEW_ARGUMENTS) {
            retry(|| match fixture.list_tasks()?[..] {
                [] => fixture.run_natamux(NEW_ARGUMENTS).map(drop),
                _ => Ok(()),
            })?;
        } else {
            self.run_and_measure(NEW_ARGUMENTS)?;
        }
        let get_field = |task: &Value, name: &str| task[name].as_str().unwrap().to_owned();
        let id = get_field(&self.get_only_task()?, "id");
        // After an interruption, the task starts by itself or after `start`.
        let is_starting = |task: &Value| task["state"] == "running" || task["state"] == "ready";
        retry(|| {
            if !is_starting(&self.get_only_task()?) {
                fixture.run_natamux(&["start", &id])?;
            }
            let task = wait_until(COMMAND_TIMEOUT, || {
                let task = self.get_only_task()?;
                if is_starting(&task) { require_terminal(&task).map(|()| task) } else { Ok(task) }
            })?;
            require_terminal(&task)
        })?;
        self.wait_for_shell(&id)?;
        let task = self.get_only_task()?;
        let worktree = get_field(&task, "worktree").into();
        Ok(Task { id, branch: get_field(&task, "branch"), worktree })
    }

    fn land_task(&mut self, task: &Task, base_files: &Snapshot, edited_files: &Snapshot) -> Result {
        let repository = &self.fixture.repository;
        if self.rng.random_ratio(4, 5) {
            self.create_editor(repository).commit_upstream_changes()?;
        }
        if self.rng.random_ratio(1, 2) {
            self.create_editor(repository).leave_user_edits()?;
        }
        let read_user_edits = |cycle: &Self| -> Result<[String; 2]> {
            Ok([
                cycle.run_git(&["status", "--porcelain", "--branch"])?,
                cycle.run_git(&["diff", "--cached", "--raw"])?,
            ])
        };
        let user_edits = read_user_edits(self)?;
        let previous_commit = self.run_git(&["rev-parse", "main"])?;
        self.main_files = take_snapshot(repository);
        self.next_main_files = Some(predict_landed_files(repository, base_files, edited_files));

        self.run_step(Step::Land, &["land", &task.id])?;
        self.main_files = self.next_main_files.take().unwrap();
        let log = self.run_git(&["log", "--format=%P %s", &format!("{previous_commit}..main")])?;
        GitState.require_equal("the new commits", log, format!("{previous_commit} {TITLE}"))?;
        GitState.require_equal("the main checkout's status", read_user_edits(self)?, user_edits)?;
        TaskState.require_equal("landed", self.get_only_task()?["landed"].as_bool(), Some(true))
    }

    /// After a fault, repeats the command even if it had succeeded: it must be idempotent.
    fn run_step(&mut self, step: Step, arguments: &[&str]) -> Result {
        if self.inject_faults(step, arguments) {
            retry(|| self.fixture.run_natamux(arguments)).map(drop)
        } else {
            self.run_and_measure(arguments)
        }
    }

    fn run_and_measure(&mut self, arguments: &[&str]) -> Result {
        let started_at = Instant::now();
        self.fixture.run_natamux(arguments)?;
        self.report.record_duration(self.step, started_at.elapsed());
        Ok(())
    }

    /// Runs the command once for each fault of `step`, and returns whether there was one.
    fn inject_faults(&mut self, step: Step, arguments: &[&str]) -> bool {
        self.step = step;
        let Some(faults) = self.faults.remove(&step) else { return false };
        for fault in faults {
            let usual_duration = self.report.get_median_duration(step);
            let outcome = fault.inject(self.fixture, arguments, usual_duration);
            let has_failed = outcome.command_result.is_err();
            self.report.record_fault(step, outcome.was_running, has_failed);
            let effect = if has_failed { "interrupted" } else { "completed" };
            self.history += &format!("; {step:?}: {fault} ({effect})");
            if let Some(disk) = &self.fixture.disk {
                if has_failed {
                    self.record_result(self.check_main_files_are_complete());
                }
                disk.free();
            }
        }
        true
    }

    fn check_main_files_are_complete(&self) -> Result {
        let after = self.next_main_files.as_ref().unwrap_or(&self.main_files);
        wait_until(BACKGROUND_TIMEOUT, || {
            check_no_truncation(&take_snapshot(&self.fixture.repository), &self.main_files, after)
        })
    }

    /// Waits until the task's shell has run a command.
    fn wait_for_shell(&self, id: &str) -> Result {
        wait_until(COMMAND_TIMEOUT, || require_terminal(&self.get_only_task()?))?;
        let step = self.step;
        // `send` is refused between the terminal's creation and the start of its shell.
        let command = format!("echo {step:?}-$((6 * 7))");
        wait_until(COMMAND_TIMEOUT, || self.fixture.run_natamux(&["send", id, &command]))?;
        wait_until(COMMAND_TIMEOUT, || {
            let screen = self.fixture.run_natamux(&["capture", id])?;
            if screen.contains(&format!("{step:?}-42")) {
                return Ok(());
            }
            Err(TaskState.with_message(format!("the shell ran no command: {screen:?}")))
        })
    }

    fn check_files(&mut self, checkout: &Path, expected: &Snapshot) {
        let actual = take_snapshot(checkout);
        self.record_result(compare_contents(&actual, expected));
        self.record_result(compare_modes(&actual, expected));
    }

    /// Checks the main checkout and `.git`, and that only `task` has a branch and a worktree.
    fn check_repository(&mut self, task: Option<&Task>) -> Result {
        let Fixture { repository, data_directory, .. } = self.fixture;
        self.check_files(repository, &self.main_files.clone());
        let task_count = usize::from(task.is_some());
        TaskState.require_equal("task count", self.fixture.list_tasks()?.len(), task_count)?;

        let branches = self.run_git(&["branch", "--format=%(refname:short)"])?;
        let expected = task.map_or("main".to_owned(), |task| format!("main\n{}", task.branch));
        self.record_result(Leftover.require_equal("branches", branches, expected));
        let list_directory = |directory: PathBuf| {
            Vec::from_iter(
                fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path()),
            )
        };
        let record_count = list_directory(repository.join(".git/worktrees")).len();
        self.record_result(Leftover.require_equal("worktree records", record_count, task_count));
        let worktrees = list_directory(data_directory.join("worktrees/project"));
        let expected = Vec::from_iter(task.map(|task| task.worktree.clone()));
        self.record_result(Leftover.require_equal("worktrees", worktrees, expected));

        wait_until(BACKGROUND_TIMEOUT, || {
            let mut files = list_files(&repository.join(".git"), &[]);
            files.retain(|path| path.extension().is_some_and(|extension| extension == "lock"));
            Leftover.require_equal("lock files", files, vec![])
        })?;
        self.run_git(&["fsck", "--no-dangling"]).map(drop)
    }

    /// The lines that describe the commit, branch, index and status of `checkout`.
    fn read_git_state(&self, checkout: &Path) -> Result<BTreeSet<String>> {
        let index = self.fixture.run_git(checkout, &["ls-files", "--stage"])?;
        let status = self.fixture.run_git(checkout, &["status", "--porcelain=v2", "--branch"])?;
        Ok(index.lines().chain(status.lines()).map(str::to_owned).collect())
    }

    fn get_only_task(&self) -> Result<Value> {
        let mut tasks = self.fixture.list_tasks()?;
        TaskState.require_equal("task count", tasks.len(), 1)?;
        Ok(tasks.remove(0))
    }

    fn create_editor<'a>(&'a mut self, checkout: &'a Path) -> Editor<'a> {
        Editor { fixture: self.fixture, checkout, rng: &mut self.rng }
    }

    fn run_git(&self, arguments: &[&str]) -> Result<String> {
        self.fixture.run_git(&self.fixture.repository, arguments)
    }

    /// Reports a failure, and lets the cycle continue.
    fn record_result(&mut self, result: Result) {
        if let Err(failure) = result {
            self.report.record_failure(&format!("in {:?}: {}", self.step, self.history), &failure);
        }
    }
}

fn require_terminal(task: &Value) -> Result {
    if task["state"] == "running" && task["terminals"][0].is_object() {
        return Ok(());
    }
    Err(TaskState.with_message(format!("no shell runs: {}, {}", task["state"], task["summary"])))
}
