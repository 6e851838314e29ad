//! Finds a repository or a worktree that the user has moved.

use std::fs;
use std::path::PathBuf;

use super::registration::read_git_file;
use super::repository::{canonicalize_path, get_metadata_path, open_repository};
use super::worktree::{OWNED_DIRECTORY_FILE, OWNER_FILE};
use super::{Repository, Worktree, branch, submodule};
use crate::error::Result;
use crate::platform::fs::write_atomically;

impl Worktree {
    /// False once it is deleted, even if some program has created the directory again.
    pub fn is_present(&self) -> bool {
        self.path.join(".git").exists()
    }

    /// The git directory that its `.git` file names, if that exists.
    pub fn find_git_directory(&self) -> Option<PathBuf> {
        read_git_file(&self.path)
    }

    /// Reconnects its submodules, which `git worktree repair` leaves pointing at the previous
    /// location of the repository.
    pub fn repair_submodules(&self) -> Result<()> {
        self.find_git_directory().map_or(Ok(()), |it| submodule::repair_links(&self.path, &it))
    }
}

impl Repository {
    /// Whether `branch` was created in this repository for an owner that ends in `owner_suffix`.
    pub fn has_branch_owner(&self, branch: &str, owner_suffix: &str) -> bool {
        let owner = fs::read(get_metadata_path(self.common_directory(), branch).join(OWNER_FILE));
        owner.is_ok_and(|owner| owner.ends_with(owner_suffix.as_bytes()))
    }

    /// Finds where `worktree` was moved to, and records that path as the one that natamux owns.
    /// git names a worktree after the directory in which it was created, which began with
    /// `initial_name`. That tells it from one that the user added for the same branch.
    pub fn adopt_moved_worktree(
        &self,
        worktree: &Worktree,
        initial_name: &str,
    ) -> Result<Option<PathBuf>> {
        let (repo, metadata_directory) =
            (self.open()?, self.ensure_metadata_directory(&worktree.branch)?);
        // A restore creates the worktree at its recorded path.
        let recorded_name = worktree.path.file_name().and_then(|name| name.to_str());
        let mut candidates = Vec::new();
        for name in repo.worktrees()?.iter().flatten() {
            if (name.starts_with(initial_name) || Some(name) == recorded_name)
                && let Ok(linked) = repo.find_worktree(name)
                && let Ok(checkout) = open_repository(linked.path())
            {
                let is_on_branch =
                    branch::get_current_branch(&checkout).as_ref() == Some(&worktree.branch);
                let was_on_branch = || has_reflog_entry(&checkout, &worktree.branch);
                if is_on_branch || was_on_branch() {
                    candidates.push(canonicalize_path(linked.path())?);
                }
            }
        }
        let Ok([path]) = <[PathBuf; 1]>::try_from(candidates) else { return Ok(None) };
        write_atomically(
            &metadata_directory.join(OWNED_DIRECTORY_FILE),
            path.as_os_str().as_encoded_bytes(),
            0o600,
        )?;
        Ok(Some(path))
    }
}

/// Whether HEAD of `checkout` has left `branch`, by a checkout or in a rebase that is still open.
fn has_reflog_entry(checkout: &git2::Repository, branch: &str) -> bool {
    let read = |path| fs::read_to_string(checkout.path().join(path)).unwrap_or_default();
    read("logs/HEAD").contains(&format!("\tcheckout: moving from {branch} to "))
        || read("rebase-merge/head-name").trim().strip_prefix("refs/heads/") == Some(branch)
}
