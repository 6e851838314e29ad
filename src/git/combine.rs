//! One start point that holds the work of several worktrees.

use std::path::PathBuf;

use git2::Oid;

use super::checkout::Checkout;
use super::fork::{
    contains_commit, create_internal_commit, find_landed_head, get_tree, list_conflicted_paths,
};
use super::index::{Index, LargeFiles};
use super::released_save::ReleasedSave;
use super::saved::SavedWork;
use super::{Env, ObjectId, Repository, Worktree, branch};
use crate::error::Result;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CombineResult {
    /// `included` are the worktrees whose work the base lacks.
    Commit {
        commit: ObjectId,
        included: Vec<Worktree>,
    },
    Conflict {
        files: Vec<PathBuf>,
    },
}

impl Repository {
    /// Merges the work of `worktrees`, committed or not, into `base`. If newer commits of `base`
    /// conflict with that work, it is merged without `base`. No branch and no file changes.
    pub fn combine_worktrees(
        &self,
        env: &Env,
        base: &ObjectId,
        worktrees: &[Worktree],
    ) -> Result<CombineResult> {
        let repo = self.open()?;
        let base = base.resolve(&repo)?;
        let (mut included, mut work_commits) = (Vec::new(), Vec::new());
        for worktree in worktrees {
            let work = self.commit_work(&repo, env, worktree, base)?;
            let has_landed = find_landed_head(&repo, &worktree.branch, base) == Some(work);
            if !has_landed && merge_commits(&repo, base, &[work])? != Ok(base) {
                included.push(worktree.clone());
                work_commits.push(work);
            }
        }
        let merged = match (merge_commits(&repo, base, &work_commits)?, work_commits.split_first())
        {
            (Err(_), Some((first, others))) => merge_commits(&repo, *first, others)?,
            (merged, _) => merged,
        };
        Ok(match merged {
            Ok(commit) => CombineResult::Commit { commit: commit.into(), included },
            Err(files) => CombineResult::Conflict { files },
        })
    }

    /// A commit with the current files of `worktree`; for a removed one, its last commit.
    fn commit_work(
        &self,
        repo: &git2::Repository,
        env: &Env,
        worktree: &Worktree,
        base: Oid,
    ) -> Result<Oid> {
        let tip = match branch::find_tip(repo, &worktree.branch)? {
            Some(tip) => tip,
            None => self.load_saved_tip(repo, env, &worktree.branch)?,
        };
        if !worktree.path.exists() {
            return Ok(tip);
        }
        let checkout = Checkout::discover(env, &worktree.path)?;
        let fork = repo.merge_base(base, tip).unwrap_or(base);
        match Index::open_copy(&checkout)?.stage_all(fork, LargeFiles::Omit)? {
            (tree, _) if tree == get_tree(repo, tip)?.id() => Ok(tip),
            (tree, _) => {
                create_internal_commit(repo, "Earlier work that was not committed", tree, &[tip])
            }
        }
    }

    fn load_saved_tip(&self, repo: &git2::Repository, env: &Env, branch: &str) -> Result<Oid> {
        self.migrate_references(env, branch)?;
        let saved = SavedWork::new(repo, branch);
        if let Some(tip) = saved.read_manifest()?.and_then(|manifest| manifest.tip) {
            saved.archive.load(self.create_gateway(env))?;
            return tip.resolve(repo);
        }
        match ReleasedSave::find(repo, branch) {
            Some(save) => save.load_tip(self.create_gateway(env)),
            None => branch::get_tip(repo, branch),
        }
    }
}

/// The merged commit, or the files that conflict. A commit that adds nothing is skipped.
fn merge_commits(
    repo: &git2::Repository,
    first: Oid,
    others: &[Oid],
) -> Result<Result<Oid, Vec<PathBuf>>> {
    let mut merged = first;
    for &other in others {
        let (ours, theirs) = (repo.find_commit(merged)?, repo.find_commit(other)?);
        let mut index = repo.merge_commits(&ours, &theirs, None)?;
        if index.has_conflicts() {
            return Ok(Err(list_conflicted_paths(&index)?));
        }
        merged = match index.write_tree_to(repo)? {
            tree if tree == ours.tree_id() => merged,
            _ if contains_commit(repo, other, merged) => other,
            tree => create_internal_commit(repo, "Merge earlier work", tree, &[merged, other])?,
        };
    }
    Ok(Ok(merged))
}
