//! The last step of a landing: moves the base branch, and updates its checkouts.

use std::fs;
use std::path::PathBuf;

use git2::Oid;
use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::commit::{commit_tree, run_message_hooks};
use super::fork::{contains_commit, find_landed_head, get_tree, record_landing};
use super::rebase::undo_interrupted_rebase;
use super::repository::open_repository;
use super::{Base, Env, ObjectId, RebasedWork, Repository, Worktree, branch, submodule};
use crate::error::Result;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// One new commit.
    #[default]
    Squash,
    /// The branch's own commits.
    Rebase,
    /// The branch's own commits, and a merge commit.
    Merge,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Landing {
    /// The base branch is now at this commit.
    Landed(ObjectId),
    AlreadyLanded,
    /// Nothing changed. The work must be rebased and checked again.
    BaseMoved,
}

impl Repository {
    /// Undoes or finishes what a killed landing of `worktree` left, there and in the checkouts of
    /// the base branch.
    pub fn recover_landing(&self, env: &Env, worktree: &Worktree, base: &Base) -> Result<()> {
        self.migrate_references(env, &worktree.branch)?;
        if let Some(target) = &base.branch
            && self.has_open_updates(target)?
        {
            self.close_updates(env, target, &self.lock_branch(target)?)?;
        }
        let lock = self.lock_branch(&worktree.branch)?;
        undo_interrupted_rebase(
            &Checkout::open_locked(env, &worktree.path, &lock)?,
            &worktree.branch,
        )
    }

    /// Lands exactly `work.head`, if the base branch is still at `work.onto`. The user's edits in a
    /// checkout of the base stay as they are; it is an error if the work touches the same files.
    pub fn move_base(
        &self,
        env: &Env,
        worktree: &Worktree,
        work: &RebasedWork,
        strategy: Strategy,
        message: &str,
    ) -> Result<Landing> {
        let target = work.onto.get_target_branch()?;
        let lock = self.lock_branch(target)?;
        self.close_updates(env, target, &lock)?;
        let repo = self.open()?;
        let (head, onto) = (work.head.resolve(&repo)?, work.onto.commit.resolve(&repo)?);
        let tip = branch::get_tip(&repo, target)?;
        if contains_commit(&repo, tip, head)
            || find_landed_head(&repo, &worktree.branch, tip) == Some(head)
        {
            return Ok(Landing::AlreadyLanded);
        }
        if tip != onto {
            return Ok(Landing::BaseMoved);
        }

        let git = self.create_gateway(env).with_lock(&lock);
        let result = if strategy == Strategy::Rebase {
            head
        } else {
            let git = git.with_directory(&worktree.path);
            if strategy == Strategy::Merge {
                git.prepare_git("hook run --ignore-missing pre-merge-commit").run()?;
            }
            let message = run_message_hooks(git, message)?;
            let parents: &[Oid] = if strategy == Strategy::Merge { &[onto, head] } else { &[onto] };
            commit_tree(git, &repo, &message, get_tree(&repo, head)?.id(), parents)?
        };
        record_landing(&repo, &worktree.branch, head, result)?;

        let checkouts = self.list_checkouts(target)?;
        let checkouts =
            checkouts.iter().map(|directory| Checkout::open_locked(env, directory, &lock));
        let checkouts = checkouts.collect::<Result<Vec<_>>>()?;
        let mut advanced = Vec::new();
        let moved = checkouts.iter().try_for_each(|checkout| {
            advanced.push((checkout, self.begin_update(checkout, target, onto, result)?));
            Ok(())
        });
        let moved = moved.and_then(|()| {
            let git = checkouts.first().map_or(git, Checkout::create_gateway);
            let swap = [branch::get_reference_name(target)?, result.to_string(), onto.to_string()];
            git.prepare_git("update-ref -m land").with_operands(swap).run()
        });
        let closed = self.close_updates(env, target, &lock);
        let tip = branch::get_tip(&repo, target)?;
        match moved {
            Err(error) if tip == onto => return Err(error),
            Err(_) if !contains_commit(&repo, tip, result) => {
                return closed.map(|()| Landing::BaseMoved);
            }
            _ => closed?,
        }
        for (checkout, changed_paths) in advanced {
            // The work has landed; a submodule that cannot be fetched shows in `git status`.
            let _ = submodule::update_submodules(checkout, &changed_paths, &worktree.path);
            // As after `git merge`, this hook cannot affect the result.
            let hook =
                checkout.create_gateway().prepare_git("hook run --ignore-missing post-merge");
            let _ = hook
                .with_operands([if strategy == Strategy::Squash { "1" } else { "0" }])
                .run_unchecked();
        }
        Ok(Landing::Landed(result.into()))
    }

    pub(super) fn list_checkouts(&self, target: &str) -> Result<Vec<PathBuf>> {
        let (main, full_name) = (self.open()?, branch::get_reference_name(target)?);
        let mut directories = vec![self.root().to_owned()];
        for name in main.worktrees()?.iter().flatten() {
            directories.extend(main.find_worktree(name).map(|linked| linked.path().to_owned()));
        }
        let mut found = Vec::new();
        for directory in directories.into_iter().filter(|directory| directory.join(".git").exists())
        {
            let Ok(repo) = open_repository(&directory) else { continue };
            // HEAD is detached during a rebase, whose end would move the branch back.
            let is_rebasing = |state: &str| {
                let name = fs::read_to_string(repo.path().join(state).join("head-name"));
                name.is_ok_and(|name| name.trim() == full_name)
            };
            let is_checked_out =
                !repo.is_bare() && branch::get_current_branch(&repo).as_deref() == Some(target);
            if is_checked_out || is_rebasing("rebase-merge") || is_rebasing("rebase-apply") {
                found.push(directory);
            }
        }
        Ok(found)
    }
}
