//! The first step of a landing: commits the uncommitted work, with the user's settings and hooks.

use git2::Oid;
use tempfile::NamedTempFile;

use super::checkout::Checkout;
use super::fork::{find_fork_point, get_tree};
use super::gateway::{Gateway, write_temporary_file};
use super::history::History;
use super::index::{Index, LargeFiles};
use super::status::format_paths;
use super::{Base, Env, ObjectId, Repository, Worktree, rebase, status};
use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Commit {
    /// All of the work is in `head`.
    Complete {
        head: ObjectId,
        /// Whether `head` has the tree of the base's own commit.
        is_empty: bool,
    },
    /// A hook rejected the commit. The work is staged, and otherwise unchanged.
    Rejected { output: String },
}

impl Repository {
    /// Commits every change and every new file that is neither ignored nor private. If an earlier
    /// commit has a private file, the branch's own commits become a single one without it.
    pub fn commit_all(
        &self,
        env: &Env,
        worktree: &Worktree,
        base: &Base,
        message: &str,
        large_files: LargeFiles,
    ) -> Result<Commit> {
        let lock = self.lock_branch(&worktree.branch)?;
        let checkout = Checkout::open_locked(env, &worktree.path, &lock)?;
        rebase::undo_interrupted_rebase(&checkout, &worktree.branch)?;
        let (repo, index) = (&checkout.repo, Index::open(&checkout)?);
        let fork = find_fork_point(repo, base)?;
        // A hook may format files without staging them, which takes a second commit.
        for _ in 0..2 {
            if !stage_work(&checkout, &index, &worktree.branch, fork, large_files)? {
                break;
            }
            if let Some(output) = commit_staged(checkout.create_gateway(), message)? {
                return Ok(Commit::Rejected { output });
            }
        }
        let (history, fork_tree) = (History::read(&checkout, fork)?, get_tree(repo, fork)?);
        let changed_paths = history.list_changed_paths()?;
        if changed_paths.iter().any(|path| index.private_paths.is_addition(path, &fork_tree)) {
            history.squash(index.write_public_tree(fork)?)?;
        }
        let (head, start) = (checkout.get_head()?, get_tree(repo, base.commit.resolve(repo)?)?);
        Ok(Commit::Complete { head: head.id().into(), is_empty: head.tree_id() == start.id() })
    }
}

/// Returns whether the index then differs from HEAD.
fn stage_work(
    checkout: &Checkout,
    index: &Index,
    branch: &str,
    fork: Oid,
    large_files: LargeFiles,
) -> Result<bool> {
    let entries = checkout.read_idle_status()?;
    checkout.require_branch(branch)?;
    if entries.iter().all(status::Entry::is_ignored) {
        return Ok(false);
    }
    let is_repository = |entry: &&status::Entry| {
        !index.private_paths.contains(&entry.path)
            && checkout.root.join(&entry.path).join(".git").exists()
    };
    let nested = entries.iter().filter(|entry| entry.is_untracked()).filter(is_repository);
    let nested = Vec::from_iter(nested.map(|entry| entry.path.clone()));
    if !nested.is_empty() {
        return Err(Error::invalid_state(format!(
            "A nested repository cannot be committed: {}.",
            format_paths(&nested)
        ))
        .with_hint("Delete its .git directory, make it a submodule, or ignore it."));
    }
    let (tree, _) = index.stage_all(fork, large_files)?;
    if entries.iter().filter(|entry| entry.is_unstaged()).any(|entry| is_repository(&entry)) {
        let staged = status::read_status(checkout.create_gateway())?;
        let dirty = staged.iter().filter(|entry| entry.is_unstaged()).filter(is_repository);
        let dirty = Vec::from_iter(dirty.map(|entry| entry.path.clone()));
        if !dirty.is_empty() {
            return Err(Error::invalid_state(format!(
                "A submodule has uncommitted work: {}.",
                format_paths(&dirty)
            ))
            .with_hint("Commit and push it inside the submodule first."));
        }
    }
    Ok(tree != checkout.get_head()?.tree_id())
}

/// Returns the output of a hook that rejected the commit.
fn commit_staged(git: Gateway, message: &str) -> Result<Option<String>> {
    let message = write_message_file(message)?;
    let commit = git
        .prepare_git("commit --quiet --cleanup=whitespace --file")
        .with_file(&message)
        .run_unchecked()?;
    // git's own failures, such as in signing, exit with 128, or with 1 on a full disk.
    if commit.status.code() == Some(1) && !commit.is_out_of_space() {
        let hook_output = git
            .prepare_git("hook run --ignore-missing commit-msg --")
            .with_file(&message)
            .run_unchecked()?;
        if !hook_output.status.success() {
            return Err(create_rejected_message_error(&hook_output.get_error_output()));
        }
        return Ok(Some(commit.get_error_output()));
    }
    commit.into_stdout().map(|_| None)
}

/// Runs the user's message hooks on `message`, and returns the file with the result.
pub(super) fn run_message_hooks(git: Gateway, message: &str) -> Result<NamedTempFile> {
    let message = write_message_file(message)?;
    let hooks = [
        git.prepare_git("hook run --ignore-missing prepare-commit-msg --")
            .with_file(&message)
            .with_flag("message"),
        git.prepare_git("hook run --ignore-missing commit-msg --").with_file(&message),
    ];
    for hook in hooks {
        let output = hook.run_unchecked()?;
        if !output.status.success() {
            return Err(create_rejected_message_error(&output.get_error_output()));
        }
    }
    Ok(message)
}

fn create_rejected_message_error(output: &str) -> Error {
    Error::check_failed(format!("A git hook rejected the commit message.\n{output}"))
        .with_hint("Land with another message, or commit in the worktree yourself.")
}

pub(super) fn write_message_file(message: &str) -> Result<NamedTempFile> {
    match message.replace("\r\n", "\n").trim() {
        "" => Err(Error::invalid_input("The commit message is empty.")),
        message => write_temporary_file(message),
    }
}

/// Creates a commit as the user, signed if `commit.gpgSign` is set. It moves no branch.
pub(super) fn commit_tree(
    git: Gateway,
    repo: &git2::Repository,
    message: &NamedTempFile,
    tree: Oid,
    parents: &[Oid],
) -> Result<Oid> {
    let mut commit = git.prepare_git("commit-tree -F").with_file(message);
    // Unlike `git commit`, `git commit-tree` does not read this setting.
    if git.prepare_git("config --type=bool --default=false commit.gpgSign").read_text()? == "true" {
        commit = commit.with_flag("-S");
    }
    parents
        .iter()
        .fold(commit, |commit, parent| commit.with_flag("-p").with_id(*parent))
        .with_id(tree)
        .read_object_id(repo)
}
