//! The link between a worktree and its git directory under `.git/worktrees/`, as
//! gitrepository-layout(5) describes it.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::gateway::Gateway;
use super::{Repository, Worktree};
use crate::error::{Context, Error, Result};
use crate::platform::fs::{create_symlink, delete_tree, list_directory, write_atomically};
use crate::platform::unix::OsStrExt;

/// The reason in the `locked` file while natamux creates, removes or restores a worktree. The lock
/// keeps `git worktree prune` from deleting the git directory meanwhile.
const LOCK_REASON: &str = "natamux has not finished with this worktree";

/// `git worktree add` fails if it reads another call's incomplete git directory.
static REGISTERING: Mutex<()> = Mutex::new(());

/// The git directory of a linked worktree.
pub(super) struct Registration {
    pub git_directory: PathBuf,
}

impl Repository {
    /// The registration that points at `worktree`, whether or not that directory exists.
    pub(super) fn find_registration(&self, worktree: &Path) -> Option<Registration> {
        let expected = resolve_parent(worktree);
        self.list_registrations().find(|(path, _)| *path == expected).map(|(_, found)| found)
    }

    /// The registrations of other worktrees that lie inside `worktree`.
    pub(super) fn list_nested_registrations(&self, worktree: &Path) -> Vec<Registration> {
        let outer = resolve_parent(worktree);
        let nested = self
            .list_registrations()
            .filter(|(path, _)| *path != outer && path.starts_with(&outer));
        nested.map(|(_, registration)| registration).collect()
    }

    /// Each registration, with the path of its worktree.
    fn list_registrations(&self) -> impl Iterator<Item = (PathBuf, Registration)> + use<> {
        self.list_git_directories().filter_map(|git_directory| {
            let pointer =
                fs::read(git_directory.join("gitdir")).ok().filter(|it| !it.is_empty())?;
            let target = git_directory.join(OsStr::from_bytes(pointer.trim_ascii_end()));
            Some((resolve_parent(target.parent()?), Registration { git_directory }))
        })
    }

    /// Registers an empty, locked worktree with `revision` as its HEAD.
    pub(super) fn register_worktree(
        &self,
        git: Gateway,
        worktree: &Worktree,
        revision: &str,
    ) -> Result<Registration> {
        let _guard = REGISTERING.lock();
        self.delete_incomplete_registrations(&worktree.path)?;
        let add = git
            .prepare_git("worktree add --quiet --no-checkout --lock")
            .with_option("--reason", LOCK_REASON);
        add.with_operands([worktree.path.as_os_str(), revision.as_ref()]).run()?;
        let registration = self.find_registration(&worktree.path).ok_or_else(|| {
            Error::git(format!("git did not register the worktree {}.", worktree.path.display()))
        })?;
        // git-crypt looks for its keys in the worktree's git directory, not in the common one.
        if self.common_directory().join("git-crypt").is_dir() {
            let link = registration.git_directory.join("git-crypt");
            create_symlink("../../git-crypt", link).context("link git-crypt's keys")?;
        }
        Ok(registration)
    }

    /// Deletes what a killed `git worktree add` for `worktree` left before it wrote `gitdir`.
    pub(super) fn delete_incomplete_registrations(&self, worktree: &Path) -> Result<()> {
        let name = worktree.file_name().unwrap_or_default().as_bytes();
        for directory in self.list_git_directories() {
            let is_empty = |file| fs::read(directory.join(file)).unwrap_or_default().is_empty();
            if directory.file_name().is_some_and(|it| it.as_bytes().starts_with(name))
                && ["gitdir", "commondir", "HEAD"].into_iter().all(is_empty)
            {
                delete_tree(&directory).context(format_args!("delete {}", directory.display()))?;
            }
        }
        Ok(())
    }

    /// Registers the git directory `saved` for `worktree`, as `name` or with a number added.
    pub(super) fn register_saved_directory(
        &self,
        saved: &Path,
        name: &str,
        worktree: &Path,
    ) -> Result<Registration> {
        let pointer =
            [resolve_parent(worktree).join(".git").as_os_str().as_bytes(), b"\n"].concat();
        write_atomically(&saved.join("gitdir"), &pointer, 0o644)?;
        let (parent, _guard) = (self.common_directory().join("worktrees"), REGISTERING.lock());
        let mut git_directory = parent.join(name);
        for number in 1.. {
            if !git_directory.exists() {
                break;
            }
            git_directory = parent.join(format!("{name}{number}"));
        }
        let moved = fs::create_dir_all(&parent).and_then(|()| fs::rename(saved, &git_directory));
        moved.context(format_args!("create {}", git_directory.display()))?;
        Ok(Registration { git_directory })
    }

    fn list_git_directories(&self) -> impl Iterator<Item = PathBuf> + use<> {
        list_directory(&self.common_directory().join("worktrees"))
    }
}

impl Registration {
    /// Whether a create, remove or restore is in progress or was interrupted.
    pub fn is_in_transition(&self) -> bool {
        self.read_lock_reason().as_deref() == Some(LOCK_REASON)
    }

    pub fn read_lock_reason(&self) -> Option<String> {
        let reason = fs::read(self.git_directory.join("locked")).ok()?;
        Some(String::from_utf8_lossy(&reason).trim().to_owned())
    }

    /// A lock of the user's stays as it is.
    pub fn begin_transition(&self) -> Result<()> {
        if self.read_lock_reason().is_some() {
            return Ok(());
        }
        write_atomically(&self.git_directory.join("locked"), LOCK_REASON.as_bytes(), 0o644)
    }

    pub fn end_transition(&self) -> Result<()> {
        if self.is_in_transition() {
            fs::remove_file(self.git_directory.join("locked")).context("unlock the worktree")?;
        }
        Ok(())
    }
}

/// Makes the `.git` file of `checkout` point at `git_directory`.
pub(super) fn write_git_file(checkout: &Path, git_directory: &Path) -> Result<()> {
    let path = checkout.join(".git");
    let current = read_git_file(checkout);
    if path.is_dir() || current.is_some() && current == git_directory.canonicalize().ok() {
        return Ok(());
    }
    let content = [b"gitdir: ", git_directory.as_os_str().as_bytes(), b"\n"].concat();
    // A temporary file here would show as untracked after a kill.
    fs::write(&path, content).context(format_args!("write {}", path.display()))
}

/// The target of the `.git` file of `checkout`, if that exists.
pub(super) fn read_git_file(checkout: &Path) -> Option<PathBuf> {
    let content = fs::read(checkout.join(".git")).ok()?;
    let target = OsStr::from_bytes(content.strip_prefix(b"gitdir: ")?.trim_ascii_end());
    checkout.join(target).canonicalize().ok()
}

/// `path` with symbolic links resolved in as much of its parent as exists.
pub(super) fn resolve_parent(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => {
            parent.canonicalize().unwrap_or_else(|_| resolve_parent(parent)).join(name)
        }
        _ => path.to_owned(),
    }
}
