//! The second step of a landing: rebases a branch's own commits on the base branch.

use std::path::PathBuf;

use git2::Oid;
use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::fork::{find_fork_point, get_tree};
use super::history::History;
use super::rebase::{run_rebase, undo_interrupted_rebase};
use super::status::format_paths;
use super::{Base, Env, ObjectId, Repository, Worktree, branch};
use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Update {
    /// The worktree holds exactly what would land.
    Ready(RebasedWork),
    /// The base has every change already, or there is none.
    AlreadyLanded,
    /// The rebase was undone.
    Conflict(Conflict),
}

/// Work that has been rebased on the tip of the base branch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RebasedWork {
    pub head: ObjectId,
    /// The tree of `head`.
    pub tree: ObjectId,
    /// The base branch and its tip: the work's base from now on.
    pub onto: Base,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Conflict {
    pub files: Vec<PathBuf>,
    /// Tells an agent how to resolve it.
    pub instructions: String,
}

impl Repository {
    /// Rebases the worktree, which must be at `head` with nothing uncommitted, on the base branch.
    pub fn rebase_on_base(
        &self,
        env: &Env,
        worktree: &Worktree,
        base: &Base,
        head: &ObjectId,
    ) -> Result<Update> {
        let lock = self.lock_branch(&worktree.branch)?;
        let checkout = Checkout::open_locked(env, &worktree.path, &lock)?;
        let onto = branch::get_tip(&checkout.repo, base.get_target_branch()?)?;
        rebase_own_work(&checkout, &worktree.branch, base, head, onto)
    }
}

/// Moves the commits that are the branch's own, and no others, on top of `onto`.
pub(super) fn rebase_own_work(
    checkout: &Checkout,
    branch: &str,
    base: &Base,
    head: &ObjectId,
    onto: Oid,
) -> Result<Update> {
    let (repo, target) = (&checkout.repo, base.get_target_branch()?);
    undo_interrupted_rebase(checkout, branch)?;
    let entries = checkout.read_idle_status()?;
    checkout.require_branch(branch)?;
    let changed = entries.iter().filter(|entry| entry.is_tracked());
    let mut changed: Vec<_> = changed.map(|entry| entry.path.clone()).collect();
    let (expected, actual) = (head.resolve(repo)?, checkout.get_head()?.id());
    if actual != expected {
        changed.extend(checkout.list_changed_paths(expected, actual)?);
    }
    if !changed.is_empty() {
        return Err(Error::conflict(format!(
            "Files changed after the commit: {}.",
            format_paths(&changed)
        ))
        .with_hint("Land again, once nothing writes to the worktree."));
    }

    let fork = find_fork_point(repo, base)?;
    let adds_nothing_to = |commit| -> Result<bool> {
        Ok(checkout.get_head()?.tree_id() == get_tree(repo, commit)?.id())
    };
    if adds_nothing_to(fork)? {
        return Ok(Update::AlreadyLanded);
    }
    if fork != onto {
        let incoming = checkout.list_changed_paths(fork, onto)?;
        let blocking = checkout.find_blocking_files(&incoming, &entries);
        if !blocking.is_empty() {
            let files = format_paths(&blocking);
            return Err(Error::conflict(format!(
                "{target} would overwrite untracked files: {files}."
            ))
            .with_hint("Move or delete them in the worktree, then land again."));
        }
        // A rebase drops merge commits, and with them any edit made in one. It also overwrites an
        // ignored file that one commit added and a later one untracked.
        let history = History::read(checkout, fork)?;
        let mut paths = history.list_changed_paths()?;
        if history.has_merges() || !checkout.find_blocking_files(&paths, &entries).is_empty() {
            paths = checkout
                .list_changed_paths(fork, history.squash(checkout.get_head()?.tree_id())?)?;
        }
        paths.extend(incoming.iter().cloned());
        let files = run_rebase(checkout, branch, fork, onto, &paths)?;
        if !files.is_empty() {
            let instructions = format_conflict_instructions(&files, target, fork, onto);
            return Ok(Update::Conflict(Conflict { files, instructions }));
        }
        if adds_nothing_to(onto)? {
            return Ok(Update::AlreadyLanded);
        }
    }
    let onto = Base { commit: onto.into(), branch: base.branch.clone() };
    let head = checkout.get_head()?;
    Ok(Update::Ready(RebasedWork { head: head.id().into(), tree: head.tree_id().into(), onto }))
}

impl Base {
    /// The branch that the work lands on.
    pub fn get_target_branch(&self) -> Result<&str> {
        self.branch.as_deref().ok_or_else(|| {
            Error::invalid_state(format!(
                "The task's base is {}, which is no local branch.",
                self.commit.as_short_hash()
            ))
            .with_hint("Name the branch to land on, with `natamux land TASK --onto BRANCH`.")
        })
    }
}

fn format_conflict_instructions(files: &[PathBuf], target: &str, fork: Oid, onto: Oid) -> String {
    format!(
        "Your work conflicts with {target} in {}. It is all committed, and no rebase is open.\n\
         1. Run `git rebase --onto {onto} {fork}`.\n\
         2. Resolve each conflict so that the changes of both sides still work, `git add` the \
         files, and run `GIT_EDITOR=true git rebase --continue`.\n\
         3. Repeat step 2 until the rebase has finished. Do not skip a commit, and do not push.",
        format_paths(files)
    )
}
