//! The files of a worktree that are in no diff and no commit, regardless of `.gitignore` and the
//! index: those that were copied from the main checkout, and natamux's session files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::status::{self, split_records};
use crate::error::{Context, Result};
use crate::platform::fs::{ignore_missing, write_atomically};

/// Relative to the root of a checkout.
pub const SESSIONS_DIRECTORY: &str = ".natamux/sessions";
/// In the worktree's git directory: the copied paths, each terminated by NUL.
const COPIED_LIST: &str = "natamux-copied";

pub(super) struct PrivatePaths(BTreeSet<PathBuf>);

impl PrivatePaths {
    pub fn load(repo: &git2::Repository) -> Result<Self> {
        let listing = ignore_missing(fs::read(repo.path().join(COPIED_LIST)));
        let listing = listing.context("read the list of copied files")?.unwrap_or_default();
        Ok(Self(
            split_records(&listing)
                .map(status::parse_path)
                .chain([SESSIONS_DIRECTORY.into()])
                .collect(),
        ))
    }

    pub fn has_list(repo: &git2::Repository) -> bool {
        repo.path().join(COPIED_LIST).exists()
    }

    /// Adds `paths` to the stored list of the worktree `repo`.
    pub fn register(repo: &git2::Repository, paths: &[PathBuf]) -> Result<()> {
        let mut all = Self::load(repo)?.0;
        all.extend(paths.iter().cloned());
        write_atomically(&repo.path().join(COPIED_LIST), &status::join_paths(&all), 0o600)
    }

    pub fn contains(&self, path: &Path) -> bool {
        path.ancestors().any(|ancestor| self.0.contains(ancestor))
    }

    /// Whether `path` is private. A path that `base` tracks is not.
    pub fn is_addition(&self, path: &Path, base: &git2::Tree) -> bool {
        self.contains(path) && base.get_path(path).is_err()
    }

    /// The private files and directories that `tree` has in another version than `base`.
    pub fn find_changed(&self, tree: &git2::Tree, base: &git2::Tree) -> Vec<PathBuf> {
        let get_id = |tree: &git2::Tree, path| tree.get_path(path).ok().map(|entry| entry.id());
        let is_changed = |path| get_id(tree, path).is_some_and(|id| get_id(base, path) != Some(id));
        self.0.iter().filter(|path| is_changed(path.as_path())).cloned().collect()
    }
}
