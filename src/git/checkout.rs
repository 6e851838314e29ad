//! An open checkout, and the checks that come before anything changes it.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use git2::{Oid, RepositoryState};

use super::gateway::Gateway;
use super::lock::BranchLock;
use super::repository::{discover_repository, open_repository};
use super::status::{self, Entry, format_paths, split_records};
use super::{Env, branch, files};
use crate::error::{Error, Result};

pub(super) struct Checkout<'a> {
    pub repo: git2::Repository,
    pub root: PathBuf,
    env: &'a Env,
    lock: Option<&'a BranchLock>,
    snapshot_store: Option<PathBuf>,
}

impl<'a> Checkout<'a> {
    /// Opens the checkout that contains `directory`, for reading.
    pub fn discover(env: &'a Env, directory: &Path) -> Result<Self> {
        Self::new(env, directory, discover_repository(directory)?, None)
    }

    /// Opens the checkout whose root is `directory`, for writing.
    pub fn open_locked(env: &'a Env, directory: &Path, lock: &'a BranchLock) -> Result<Self> {
        Self::new(env, directory, Some(open_repository(directory)?), Some(lock))
    }

    fn new(
        env: &'a Env,
        directory: &Path,
        repo: Option<git2::Repository>,
        lock: Option<&'a BranchLock>,
    ) -> Result<Self> {
        let found = repo.and_then(|repo| Some((repo.workdir()?.components().collect(), repo)));
        let (root, repo) = found.ok_or_else(|| {
            Error::not_found(format!("{} is no git checkout.", directory.display()))
        })?;
        Ok(Self { repo, root, env, lock, snapshot_store: None })
    }

    /// From now on, new objects go to the repository at `snapshot_store`.
    pub fn redirect_objects(&mut self, snapshot_store: &Path) -> Result<()> {
        self.repo.set_odb(&git2::Repository::open_bare(snapshot_store)?.odb()?)?;
        self.snapshot_store = Some(snapshot_store.to_owned());
        Ok(())
    }

    /// A function that opens `self.repo` again, for use on another thread.
    pub fn create_opener(&self) -> impl Fn() -> Result<git2::Repository> + Sync + use<'_> {
        let (root, store) = (&self.root, &self.snapshot_store);
        move || {
            let repo = open_repository(root)?;
            if let Some(store) = store {
                repo.set_odb(&git2::Repository::open_bare(store)?.odb()?)?;
            }
            Ok(repo)
        }
    }

    pub fn create_gateway(&self) -> Gateway<'_> {
        let gateway =
            Gateway::new(&self.root, self.env).with_snapshot_store(self.snapshot_store.as_deref());
        self.lock.map_or(gateway, |lock| gateway.with_lock(lock))
    }

    pub fn get_head(&self) -> Result<git2::Commit<'_>> {
        Ok(self.repo.head()?.peel_to_commit()?)
    }

    /// Returns the status. Fails during a conflict or an operation such as a rebase.
    pub fn read_idle_status(&self) -> Result<Vec<Entry>> {
        let root = self.root.display();
        let entries = status::read_status(self.create_gateway())?;
        let unmerged = entries.iter().filter(|entry| entry.is_unmerged());
        let unmerged: Vec<_> = unmerged.map(|entry| entry.path.clone()).collect();
        if !unmerged.is_empty() {
            return Err(Error::conflict(format!(
                "{root} has unmerged paths: {}.",
                format_paths(&unmerged)
            ))
            .with_hint("Resolve the conflicts and `git add` the files, then try again."));
        }
        let operation = match self.repo.state() {
            RepositoryState::Clean => return Ok(entries),
            RepositoryState::Merge => "merge",
            RepositoryState::Revert | RepositoryState::RevertSequence => "revert",
            RepositoryState::CherryPick | RepositoryState::CherryPickSequence => "cherry-pick",
            RepositoryState::Bisect => "bisect",
            RepositoryState::ApplyMailbox => "am",
            _ => "rebase",
        };
        Err(Error::invalid_state(format!("`git {operation}` is in progress in {root}."))
            .with_hint("Finish or abort it, then try again."))
    }

    pub fn require_branch(&self, expected: &str) -> Result<()> {
        let found = match branch::get_current_branch(&self.repo) {
            Some(branch) if branch == expected => return Ok(()),
            Some(branch) => format!("is on the branch {branch}"),
            None => "has a detached HEAD".to_owned(),
        };
        Err(Error::invalid_state(format!(
            "{} {found}, but its work belongs on {expected}.",
            self.root.display()
        ))
        .with_hint(format!(
            "If the work is what is checked out, run `git switch -C {expected}` there."
        )))
    }

    /// The paths that differ between two commits.
    pub fn list_changed_paths(&self, old: Oid, new: Oid) -> Result<BTreeSet<PathBuf>> {
        let list = self
            .create_gateway()
            .prepare_git("diff-tree -r -z --name-only --ignore-submodules=none");
        Ok(split_records(&list.with_id(old).with_id(new).run()?).map(status::parse_path).collect())
    }

    /// Untracked files that checking out `paths` would replace. git overwrites ignored ones
    /// silently.
    pub fn find_blocking_files(
        &self,
        paths: &BTreeSet<PathBuf>,
        entries: &[Entry],
    ) -> Vec<PathBuf> {
        let blocking_paths =
            paths.iter().filter_map(|path| files::find_blocking_path(&self.root, path));
        let blocking_paths: HashSet<_> = blocking_paths.collect();
        let untracked = entries.iter().filter(|entry| !entry.is_tracked());
        let untracked: HashSet<_> = untracked.map(|entry| entry.path.as_path()).collect();
        let is_within =
            |path: &Path, set: &HashSet<&Path>| path.ancestors().any(|it| set.contains(it));
        // A tracked file may lie in an ignored directory.
        let head = self.get_head().ok().and_then(|head| head.tree().ok());
        let is_tracked = |path: &Path| head.as_ref().is_some_and(|it| it.get_path(path).is_ok());
        let covered =
            blocking_paths.iter().filter(|path| is_within(path, &untracked) && !is_tracked(path));
        let inside = untracked.iter().filter(|path| is_within(path, &blocking_paths));
        let found: BTreeSet<_> = covered.chain(inside).collect();
        found.into_iter().map(|path| path.to_path_buf()).collect()
    }
}

/// A pathspec for exactly `path`.
pub(super) fn build_pathspec(magic: &str, path: &Path) -> OsString {
    let mut spec = OsString::from(format!(":({magic})"));
    spec.push(path);
    spec
}
