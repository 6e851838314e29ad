//! The git steps of a landing. Each runs as a process in a pane, where a hook, ssh or gpg can
//! prompt the user. It reads its request from a directory, and writes its result there.

use std::fs;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::Environment;
use crate::error::{Context, Error, Result};
use crate::git;
use crate::git::{
    Base, Changes, Commit, Env, Landing, LargeFiles, ObjectId, PullRequest, RebasedWork,
    Repository, Snapshot, SnapshotStore, Strategy, Update,
};
use crate::platform::fs::write_atomically;
use crate::task::{RunId, Worktree};

const REQUEST_FILE: &str = "order.json";

const RESULT_FILE: &str = "report.json";

/// The request file is renamed to this if the result cannot be written. A rename needs no free
/// space.
const WRITE_FAILED_FILE: &str = "unreported";

/// Locked while a step runs.
const LOCK_FILE: &str = "lock";

#[derive(Serialize, Deserialize)]
pub struct StepRequest {
    pub repository: PathBuf,
    pub worktree: Worktree,
    pub base: Base,
    pub message: String,
    pub step: Step,
}

#[derive(Serialize, Deserialize)]
pub enum Step {
    /// Commits the work on its own branch, for `approve`.
    CommitOnBranch,
    CommitForLanding {
        copy_patterns: Vec<String>,
        /// None after `--yes`.
        review: Option<ReviewRequirement>,
    },
    /// Each later step names the commit that the worktree must still be at.
    Rebase(ObjectId),
    RebaseOnRemote(ObjectId),
    MoveBase {
        work: RebasedWork,
        strategy: Strategy,
        was_checked: bool,
    },
    OpenPullRequest {
        head: ObjectId,
        strategy: Strategy,
        is_rebased: bool,
    },
}

/// Every change must be in the diff, and must be as the user last saw it.
#[derive(Serialize, Deserialize)]
pub struct ReviewRequirement {
    /// None if the user has never looked at the diff.
    pub seen: Option<Snapshot>,
    pub store: SnapshotStore,
}

/// A `String` of files is a list formatted for a message.
#[derive(Debug, Serialize, Deserialize)]
pub enum StepResult {
    Committed {
        head: ObjectId,
        is_empty: bool,
    },
    ChangedSinceReview(String),
    OmittedFromDiff(String),
    ChangedDuringChecks(String),
    ConflictMarkers(String),
    /// A hook rejected the commit, with this output.
    Rejected(String),
    Rebased(RebasedWork),
    Conflict {
        files: String,
        instructions: String,
    },
    Landing(Landing),
    Opened {
        request: PullRequest,
        head: ObjectId,
    },
}

impl From<Commit> for StepResult {
    fn from(commit: Commit) -> Self {
        match commit {
            Commit::Complete { head, is_empty } => Self::Committed { head, is_empty },
            Commit::Rejected { output } => Self::Rejected(output),
        }
    }
}

impl From<Update> for StepResult {
    fn from(update: Update) -> Self {
        match update {
            Update::Ready(rebased) => Self::Rebased(rebased),
            Update::AlreadyLanded => Self::Landing(Landing::AlreadyLanded),
            Update::Conflict(git::Conflict { files, instructions }) => {
                Self::Conflict { files: git::format_paths(&files), instructions }
            }
        }
    }
}

fn acquire_lock(directory: &Path) -> Result<File> {
    let file = fs::create_dir_all(directory).and_then(|()| File::create(directory.join(LOCK_FILE)));
    file.and_then(|file| file.lock().map(|()| file)).context("lock the landing")
}

/// Waits for a step that a previous daemon started, so that it is not interrupted.
pub fn write_request(directory: &Path, step_request: &StepRequest) -> Result<()> {
    let _lock = acquire_lock(directory)?;
    for name in [RESULT_FILE, WRITE_FAILED_FILE] {
        let _ = fs::remove_file(directory.join(name));
    }
    write_atomically(
        &directory.join(REQUEST_FILE),
        &serde_json::to_vec(step_request).context("encode a step")?,
        0o600,
    )
}

pub fn read_result(directory: &Path) -> Option<Result<StepResult>> {
    if directory.join(WRITE_FAILED_FILE).exists() {
        let error =
            Error::io(format!("Cannot write a git step's result to {}.", directory.display()));
        return Some(Err(error.with_hint("Free some space on that disk, then retry to finish.")));
    }
    let bytes = fs::read(directory.join(RESULT_FILE)).ok()?;
    Some(serde_json::from_slice(&bytes).context("read the git step's result").flatten())
}

/// Runs the step, then keeps the pane open until the daemon closes it.
pub fn run_step(directory: &Path) -> Result<()> {
    let mut environment = Environment::from_process();
    // The agent may have written the hooks, so they have an agent's permissions.
    environment.set("NATAMUX_RUN", RunId::GIT.as_str());
    if let Ok(path) = crate::platform::tty::get_device_path(std::io::stdin()) {
        environment.set("GPG_TTY", path);
    }
    let lock = acquire_lock(directory)?;
    let step_request = fs::read(directory.join(REQUEST_FILE)).context("read the step")?;
    let step_request = serde_json::from_slice(&step_request).context("read the step");
    let report =
        step_request.and_then(|step_request| execute_request(environment.as_pairs(), step_request));
    let report = serde_json::to_vec(&report).context("encode the git step's result")?;
    if write_atomically(&directory.join(RESULT_FILE), &report, 0o600).is_err() {
        fs::rename(directory.join(REQUEST_FILE), directory.join(WRITE_FAILED_FILE))
            .context("report the step")?;
    }
    drop(lock);
    loop {
        std::thread::park();
    }
}

fn execute_request(env: &Env, step_request: StepRequest) -> Result<StepResult> {
    let StepRequest { worktree, base, message, .. } = &step_request;
    let repository = Repository::discover_required(&step_request.repository)?;
    let env = &repository.add_hooks_setting(env, &worktree.path)?;
    let find_modified = |head| {
        let files = git::find_modified_files(env, &worktree.path, head);
        files.map(|files| report_files(&files, StepResult::ChangedDuringChecks))
    };
    Ok(match &step_request.step {
        Step::CommitOnBranch => {
            repository.commit_all(env, worktree, base, message, LargeFiles::Omit)?.into()
        }
        Step::CommitForLanding { copy_patterns, review } => {
            repository.recover_landing(env, worktree, base)?;
            repository.register_unlisted_copies(env, &worktree.path, copy_patterns)?;
            commit_reviewed_work(env, &repository, &step_request, review.as_ref())?
        }
        Step::Rebase(head) => repository.rebase_on_base(env, worktree, base, head)?.into(),
        Step::RebaseOnRemote(head) => {
            repository.rebase_on_remote(env, worktree, base, head)?.into()
        }
        Step::MoveBase { work, strategy, was_checked } => {
            if *was_checked && let Some(report) = find_modified(&work.head)? {
                return Ok(report);
            }
            StepResult::Landing(repository.move_base(env, worktree, work, *strategy, message)?)
        }
        Step::OpenPullRequest { head, strategy, is_rebased } => {
            if let Some(report) = find_modified(head)? {
                return Ok(report);
            }
            if !is_rebased {
                repository.require_pushed_base(env, worktree, base)?;
            }
            let head =
                repository.prepare_pull_request(env, worktree, base, head, *strategy, message)?;
            repository.push_branch(env, worktree, base, &head)?;
            let (title, body) = message.trim().split_once('\n').unwrap_or((message.trim(), ""));
            let request =
                repository.open_pull_request(env, worktree, base, title.trim(), body.trim())?;
            StepResult::Opened { request, head }
        }
    })
}

/// The files are compared before the commit, so that unseen ones are not committed, and the commit
/// is compared with them afterwards, as a hook or another process may have changed it.
fn commit_reviewed_work(
    env: &Env,
    repository: &Repository,
    StepRequest { worktree, base, message, .. }: &StepRequest,
    review: Option<&ReviewRequirement>,
) -> Result<StepResult> {
    if review.is_some()
        && let Some(report) = report_files(
            &git::find_omitted_files(env, &worktree.path)?,
            StepResult::OmittedFromDiff,
        )
    {
        return Ok(report);
    }
    let mut reviewed = None;
    if let Some(ReviewRequirement { seen: Some(seen), store }) = review {
        let changes = Changes::read(env, &worktree.path, base, store)?;
        if let Some(report) =
            report_files(&changes.list_paths_changed_since(seen)?, StepResult::ChangedSinceReview)
        {
            return Ok(report);
        }
        let snapshot = changes.snapshot();
        let mut store = store.clone();
        store.retained.push(snapshot.clone());
        reviewed = Some((snapshot, store));
    }
    let large_files = if review.is_some() { LargeFiles::Omit } else { LargeFiles::Include };
    let commit = repository.commit_all(env, worktree, base, message, large_files)?;
    let Commit::Complete { head, .. } = &commit else { return Ok(commit.into()) };
    let changed = match reviewed {
        Some((snapshot, store)) => {
            git::compare_with_snapshot(env, &worktree.path, head, &snapshot, &store)?
        }
        None => Vec::new(),
    };
    let marked = git::find_conflict_markers(env, &worktree.path, base)?;
    let refusal = report_files(&changed, StepResult::ChangedSinceReview)
        .or_else(|| report_files(&marked, StepResult::ConflictMarkers));
    Ok(refusal.unwrap_or_else(|| commit.into()))
}

/// None if `files` is empty.
fn report_files(files: &[PathBuf], create_report: fn(String) -> StepResult) -> Option<StepResult> {
    (!files.is_empty()).then(|| create_report(git::format_paths(files)))
}
