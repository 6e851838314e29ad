//! Creates a worktree on a branch of its own.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::gateway::Gateway;
use super::lock::BranchLock;
use super::registration::{Registration, resolve_parent};
use super::repository::{canonicalize_path, open_repository};
use super::submodule_init::initialize_submodules;
use super::{Env, ObjectId, Repository, branch};
use crate::error::{Context, Error, Result};
use crate::platform::fs::{delete_tree, entry_exists, write_atomically};
use crate::platform::unix::OsStrExt;

/// In a branch's metadata directory: the path of the directory that natamux created. No other is
/// ever removed.
pub(super) const OWNED_DIRECTORY_FILE: &str = "folder";
/// In a branch's metadata directory: the owner of its name.
pub(super) const OWNER_FILE: &str = "owner";
/// The metadata files that a prune keeps, so that the branch's name is not reused.
pub(super) const PERMANENT_METADATA_FILES: [&str; 2] = [OWNER_FILE, "lock"];

/// A checkout, and the branch on which its work belongs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worktree {
    pub path: PathBuf,
    pub branch: String,
}

/// How many files a new worktree has so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewWorktree {
    pub worktree: Worktree,
    /// The commit that is checked out.
    pub start: ObjectId,
    /// Failures that left it usable, such as that of the `post-checkout` hook.
    pub warnings: Vec<String>,
}

impl Repository {
    /// Creates a branch and a directory at `start`, with the names in `requested`, or with a
    /// numeric suffix if those were ever used. A failure leaves neither behind. A second call by
    /// the same `owner` finishes an interrupted one.
    pub fn add_worktree(
        &self,
        env: &Env,
        requested: &Worktree,
        owner: &str,
        start: &ObjectId,
        progress: impl FnMut(Progress),
    ) -> Result<NewWorktree> {
        let (worktree, lock) = self.reserve_names(requested, owner)?;
        let (Worktree { path, branch }, repo) = (&worktree, self.open()?);
        let git = self.create_gateway(env).with_lock(&lock);
        if branch::find_tip(&repo, branch)?.is_none() {
            self.create_branch(git, branch, start)?;
        }
        let start = ObjectId::from(branch::get_tip(&repo, branch)?);
        let is_unlocked = |registration: Registration| registration.read_lock_reason().is_none();
        if self.require_owned_worktree(&worktree).is_ok()
            && self.find_registration(path).is_some_and(is_unlocked)
        {
            return Ok(NewWorktree { worktree, start, warnings: Vec::new() });
        }
        match self.check_out(env, &lock, &worktree, branch, progress, || Ok(())) {
            Ok(warnings) => Ok(NewWorktree { worktree, start, warnings }),
            Err(error) => {
                let _ = self.delete_incomplete_worktree(&worktree);
                let _ = self.delete_branch(git, branch, &start);
                Err(error)
            }
        }
    }

    /// A name is reserved for `owner` permanently, since a branch's saved work and metadata are
    /// keyed by it.
    fn reserve_names(&self, requested: &Worktree, owner: &str) -> Result<(Worktree, BranchLock)> {
        let (repo, mut worktree, mut number) = (self.open()?, requested.clone(), 1);
        loop {
            let owner_record = self.ensure_metadata_directory(&worktree.branch)?.join(OWNER_FILE);
            let is_free = || {
                let mut pushed =
                    repo.references_glob(&format!("refs/remotes/*/{}", worktree.branch));
                !owner_record.exists()
                    && worktree.path.symlink_metadata().is_err()
                    && branch::get_tip(&repo, &worktree.branch).is_err()
                    && !pushed.as_mut().is_ok_and(|found| found.next().is_some())
            };
            if is_free() || fs::read(&owner_record).is_ok_and(|found| found == owner.as_bytes()) {
                let lock = self.lock_branch(&worktree.branch)?;
                if is_free() {
                    write_atomically(&owner_record, owner.as_bytes(), 0o600)?;
                }
                if fs::read(&owner_record).is_ok_and(|found| found == owner.as_bytes()) {
                    return Ok((worktree, lock));
                }
            }
            number += 1;
            worktree = requested.clone();
            worktree.path.as_mut_os_string().push(format!("-{number}"));
            worktree.branch.push_str(&format!("-{number}"));
        }
    }

    /// Creates `worktree` for an existing branch or commit, in place of an incomplete one.
    /// `finish_files` runs before the worktree counts as complete. Returns warnings.
    pub(super) fn check_out(
        &self,
        env: &Env,
        lock: &BranchLock,
        worktree: &Worktree,
        revision: &str,
        mut progress: impl FnMut(Progress),
        finish_files: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<String>> {
        let (path, git) = (&worktree.path, self.create_gateway(env).with_lock(lock));
        self.delete_incomplete_worktree(worktree)?;
        if entry_exists(path) {
            return Err(Error::conflict(format!("{} exists and is not empty.", path.display()))
                .with_hint("Move it away, then retry."));
        }
        self.claim_directory(worktree)?;
        let registration = self.register_worktree(git, worktree, revision)?;

        let mut reset =
            git.with_directory(path).prepare_git("reset --hard --no-recurse-submodules");
        // By default git writes one file at a time. It starts no workers for fewer than 100 files.
        if git.read_setting("checkout.workers").is_none() {
            reset = reset.with_setting("checkout.workers", "8");
        }
        let mut reported = None;
        let result = reset.with_env("GIT_PROGRESS_DELAY", "0").run_with_observer(|stderr| {
            if let Some(current) =
                parse_last_progress(stderr).filter(|current| reported != Some(*current))
            {
                reported = Some(current);
                progress(current);
            }
        });
        result?.into_stdout()?;

        let mut warnings = Vec::new();
        let env = self.copy_hooks(env, path)?;
        warnings
            .extend(initialize_submodules(Gateway::new(path, &env).with_lock(lock), self.root()));
        finish_files()?;
        // Before the hook, which outlives a daemon that dies and must not then run twice.
        registration.end_transition()?;
        warnings.extend(run_post_checkout_hook(Gateway::new(path, &env).with_lock(lock), path)?);
        Ok(warnings)
    }

    /// Deletes what an interrupted [`Self::check_out`] left. Nobody has worked there yet.
    fn delete_incomplete_worktree(&self, worktree: &Worktree) -> Result<()> {
        let (path, action) = (&worktree.path, format!("delete {}", worktree.path.display()));
        let is_owned = self.require_owned_directory(worktree).is_ok();
        if is_owned {
            delete_tree(path).context(&action)?;
        } else {
            let _not_empty = fs::remove_dir(path);
        }
        if let Some(registration) = self.find_registration(path).filter(|_| !entry_exists(path)) {
            // A rename first, as git fails on a registration with only some of its files.
            let discarded = self.ensure_metadata_directory(&worktree.branch)?.join("incomplete");
            let moved = delete_tree(&discarded)
                .and_then(|()| fs::rename(registration.git_directory, &discarded));
            moved.and_then(|()| delete_tree(&discarded)).context(&action)?;
        }
        self.delete_incomplete_registrations(path)?;
        self.release_directory(worktree)
    }

    /// Creates the directory of `worktree`, and records that natamux did.
    pub(super) fn claim_directory(&self, worktree: &Worktree) -> Result<()> {
        let (path, owner_record) = (
            &worktree.path,
            self.ensure_metadata_directory(&worktree.branch)?.join(OWNED_DIRECTORY_FILE),
        );
        fs::create_dir_all(path).context(format_args!("create {}", path.display()))?;
        write_atomically(&owner_record, resolve_parent(path).as_os_str().as_bytes(), 0o600)
    }

    /// Fails unless the path of `worktree` is the directory that natamux created for it.
    pub(super) fn require_owned_directory(&self, worktree: &Worktree) -> Result<()> {
        let owner_record =
            fs::read(self.ensure_metadata_directory(&worktree.branch)?.join(OWNED_DIRECTORY_FILE));
        match canonicalize_path(&worktree.path)?.as_os_str().as_bytes()
            == owner_record.unwrap_or_default()
        {
            true => Ok(()),
            false => Err(create_foreign_directory_error(worktree)),
        }
    }

    /// As [`Self::require_owned_directory`], and it must be a working worktree of this repository.
    pub(super) fn require_owned_worktree(&self, worktree: &Worktree) -> Result<()> {
        self.require_owned_directory(worktree)?;
        let is_linked = |repo: git2::Repository| {
            repo.is_worktree()
                && canonicalize_path(repo.commondir()).is_ok_and(|it| it == self.common_directory())
        };
        match open_repository(&worktree.path).is_ok_and(is_linked) {
            true => Ok(()),
            false => Err(create_foreign_directory_error(worktree)),
        }
    }

    pub(super) fn release_directory(&self, worktree: &Worktree) -> Result<()> {
        fs::write(self.ensure_metadata_directory(&worktree.branch)?.join(OWNED_DIRECTORY_FILE), "")
            .context("record the removal")
    }
}

fn create_foreign_directory_error(worktree: &Worktree) -> Error {
    let path = worktree.path.display();
    Error::conflict(format!(
        "{path} is not a worktree that natamux created, so it was not changed."
    ))
}

/// Runs the hook as `git worktree add` would. Returns a warning with its output if it fails.
fn run_post_checkout_hook(git: Gateway, worktree: &std::path::Path) -> Result<Option<String>> {
    let head = open_repository(worktree)?.head()?.peel_to_commit()?.id().to_string();
    let hook = git.prepare_git("hook run --ignore-missing post-checkout");
    let result = hook.with_operands([&"0".repeat(head.len()), &head, "1"]).run_unchecked()?;
    let (status, output) = (result.status, result.get_error_output());
    Ok((!status.success()).then(|| format!("The post-checkout hook failed ({status}).\n{output}")))
}

/// Parses the counts in "Updating files:  45% (450/1000)", in any locale.
fn parse_last_progress(stderr: &[u8]) -> Option<Progress> {
    let recent = String::from_utf8_lossy(&stderr[stderr.len().saturating_sub(1024)..]);
    let (done, total) = recent.rsplit_once("% (")?.1.split_once(')')?.0.split_once('/')?;
    Some(Progress { done: done.parse().ok()?, total: total.parse().ok()? })
}
