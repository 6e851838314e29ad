//! Finds a branch's fork point, and writes natamux's internal commits.

use std::path::{Path, PathBuf};

use git2::{BranchType, FileFavor, MergeOptions, Oid, Repository, Signature, Time};

use super::repository::get_metadata_path;
use super::{Base, branch, status};
use crate::error::Result;
use crate::platform::fs::write_atomically;

/// In a branch's metadata directory: the head that last landed, and the commit that it landed as.
const LANDED_FILE: &str = "landed";

/// The commit that contains everything that HEAD did not add itself: its start commit, the local or
/// remote base branch, and its own earlier landing.
pub(super) fn find_fork_point(repo: &Repository, base: &Base) -> Result<Oid> {
    let (head, start) = (repo.head()?.peel_to_commit()?.id(), base.commit.resolve(repo)?);
    let own_branch = branch::get_current_branch(repo);
    let mut commits = vec![head, start];
    commits.extend(
        own_branch.as_ref().and_then(|own| repo.refname_to_id(&get_fetched_reference(own)).ok()),
    );
    let target = base.branch.as_ref().filter(|name| Some(*name) != own_branch.as_ref());
    if let Some(target) = target.and_then(|name| repo.find_branch(name, BranchType::Local).ok()) {
        let tip = target.get().peel_to_commit()?.id();
        commits.push(tip);
        commits.extend(target.upstream().ok().and_then(|upstream| upstream.get().target()));
        commits.extend(own_branch.and_then(|own| find_landed_head(repo, &own, tip)));
    }
    let forks = match repo.merge_bases_many(&commits) {
        Err(error) if error.code() == git2::ErrorCode::NotFound => return Ok(start),
        forks => forks?,
    };
    let mut fork = forks.first().copied().unwrap_or(start);
    for &other in forks.iter().skip(1) {
        let tree = apply_tree_changes(repo, repo.merge_base(fork, other)?, other, fork)?;
        fork = create_internal_commit(repo, "Where the work began", tree, &[fork, other])?;
    }
    Ok(fork)
}

/// Holds the remote's base branch, as last fetched for a pull request of `branch`.
pub(super) fn get_fetched_reference(branch: &str) -> String {
    format!("refs/natamux/fetched/{branch}")
}

/// Records that `result` is about to land the work up to `head`. A squash leaves no other trace. It
/// is no reference, as a mirror push would then publish the commits that were squashed.
pub(super) fn record_landing(
    repo: &Repository,
    branch: &str,
    head: Oid,
    result: Oid,
) -> Result<()> {
    let path = get_metadata_path(repo.commondir(), branch).join(LANDED_FILE);
    write_atomically(&path, format!("{head} {result}").as_bytes(), 0o600)
}

/// The last head of `branch` that has landed in `tip`.
pub(super) fn find_landed_head(repo: &Repository, branch: &str, tip: Oid) -> Option<Oid> {
    let path = get_metadata_path(repo.commondir(), branch).join(LANDED_FILE);
    let record = std::fs::read_to_string(path).ok()?;
    let (head, result) = record.split_once(' ')?;
    let find_commit = |id| repo.revparse_single(id).ok().map(|object| object.id());
    contains_commit(repo, tip, find_commit(result)?).then(|| find_commit(head))?
}

pub(super) fn contains_commit(repo: &Repository, tip: Oid, commit: Oid) -> bool {
    tip == commit || repo.graph_descendant_of(tip, commit) == Ok(true)
}

/// Creates a deterministic internal commit, which is never landed.
pub(super) fn create_internal_commit(
    repo: &Repository,
    message: &str,
    tree: Oid,
    parents: &[Oid],
) -> Result<Oid> {
    let parents = parents.iter().map(|id| repo.find_commit(*id)).collect::<Result<Vec<_>, _>>()?;
    let time = parents.iter().map(|parent| parent.time().seconds()).max().unwrap_or(0);
    let author = Signature::new("natamux", "natamux@localhost", &Time::new(time, 0))?;
    let parents: Vec<_> = parents.iter().collect();
    Ok(repo.commit(None, &author, &author, message, &repo.find_tree(tree)?, &parents)?)
}

pub(super) fn get_tree(repo: &Repository, id: Oid) -> Result<git2::Tree<'_>> {
    Ok(repo.find_object(id, None)?.peel_to_tree()?)
}

/// The tree of `kept` with the changes from `old` to `new`, except where they conflict with it.
pub(super) fn apply_tree_changes(
    repo: &Repository,
    old: Oid,
    new: Oid,
    current: Oid,
) -> Result<Oid> {
    let (old, new, current) =
        (get_tree(repo, old)?, get_tree(repo, new)?, get_tree(repo, current)?);
    let mut options = MergeOptions::new();
    let mut index =
        repo.merge_trees(&old, &current, &new, Some(options.file_favor(FileFavor::Ours)))?;
    let conflicts = index.conflicts()?.collect::<Result<Vec<_>, _>>()?;
    for path in list_conflicted_paths(&index)? {
        index.conflict_remove(Path::new(&path))?;
    }
    for ours in conflicts.into_iter().filter_map(|conflict| conflict.our) {
        // The flags hold the conflict's stage.
        index.add(&git2::IndexEntry { flags: 0, ..ours })?;
    }
    Ok(index.write_tree_to(repo)?)
}

pub(super) fn list_conflicted_paths(index: &git2::Index) -> Result<Vec<PathBuf>> {
    let conflicts = index.conflicts()?.flatten();
    let entries = conflicts.flat_map(|it| [it.ancestor, it.our, it.their]).flatten();
    let mut paths: Vec<_> = entries.map(|entry| status::parse_path(&entry.path)).collect();
    paths.sort();
    paths.dedup();
    Ok(paths)
}
