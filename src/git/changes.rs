//! A checkout's own changes against its base: committed, uncommitted and new files alike.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use git2::Oid;
use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::fork::{apply_tree_changes, find_fork_point, get_tree};
use super::index::{Index, LargeFiles, OmittedFiles};
use super::snapshot::OpenStore;
use super::status::{self, split_records};
use super::{Base, Change, Diff, Env, FileDiff, Snapshot, SnapshotStore, tree_diff};
use crate::error::{Error, Result};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats {
    pub added: usize,
    pub removed: usize,
    pub files: usize,
    /// Every changed path; a rename gives both of its names.
    pub paths: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Patch {
    /// What `git apply` takes. It is in the files' own encodings.
    pub bytes: Vec<u8>,
    /// Nested repositories, and untracked files above 100 MiB.
    pub omitted_paths: Vec<PathBuf>,
}

/// A snapshot of a checkout that was just taken, with its store held open.
pub struct Changes<'a> {
    checkout: Checkout<'a>,
    tree: Oid,
    fork: Oid,
    omitted: OmittedFiles,
    _store: OpenStore,
}

impl<'a> Changes<'a> {
    /// Takes a snapshot of the checkout that contains `directory`.
    pub fn read(
        env: &'a Env,
        directory: &Path,
        base: &Base,
        store: &SnapshotStore,
    ) -> Result<Self> {
        let mut checkout = Checkout::discover(env, directory)?;
        // A fork point may be a new commit, which a later rebase needs in the real repository.
        let fork = find_fork_point(&checkout.repo, base)?;
        let mut store = store.open(&checkout.repo)?;
        checkout.redirect_objects(store.get_directory())?;
        let (tree, omitted) = Index::open_copy(&checkout)?.stage_all(fork, LargeFiles::Omit)?;
        store.retained_trees.push(tree);
        Ok(Self { checkout, tree, fork, omitted, _store: store })
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot { tree: self.tree.into(), fork: self.fork.into() }
    }

    pub fn to_diff(&self) -> Result<Diff> {
        self.diff_against(self.fork)
    }

    /// The changes after `earlier`, excluding those that a rebase took from the base.
    pub fn to_diff_since(&self, earlier: &Snapshot) -> Result<Diff> {
        self.diff_against(self.rebase_snapshot(earlier)?)
    }

    pub fn to_patch(&self) -> Result<Patch> {
        let call =
            self.checkout.create_gateway().prepare_git("diff-tree --patch --binary --find-renames");
        let omitted_paths = self.omitted.iter().map(|(path, _)| path.clone()).collect();
        Ok(Patch { bytes: call.with_id(self.fork).with_id(self.tree).run()?, omitted_paths })
    }

    /// The paths of [`Self::to_diff_since`]. If `earlier` cannot be read, every changed path.
    pub fn list_paths_changed_since(&self, earlier: &Snapshot) -> Result<Vec<PathBuf>> {
        if earlier.tree == self.tree.into() {
            return Ok(Vec::new());
        }
        let earlier = self.rebase_snapshot(earlier).unwrap_or(self.fork);
        Ok(Vec::from_iter(self.checkout.list_changed_paths(earlier, self.tree)?))
    }

    /// The tree of `earlier`, with what the base has brought in since.
    fn rebase_snapshot(&self, earlier: &Snapshot) -> Result<Oid> {
        let repo = &self.checkout.repo;
        let tree = earlier.tree.resolve(repo);
        let tree =
            tree.map_err(|_| Error::not_found("The files of that review are no longer stored."))?;
        match earlier.fork.resolve(repo)? {
            fork if fork == self.fork => Ok(tree),
            fork => apply_tree_changes(repo, fork, self.fork, tree),
        }
    }

    fn diff_against(&self, old: Oid) -> Result<Diff> {
        let mut files = tree_diff::diff_trees(&self.checkout, old, self.tree)?;
        let omitted = self.omitted.iter().cloned();
        files.extend(omitted.map(|(path, reason)| FileDiff::new(path, Change::Added, reason)));
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Diff { snapshot: self.snapshot(), files })
    }
}

/// The counts of [`Changes::to_diff`], without storing any file.
pub fn compute_stats(env: &Env, directory: &Path, base: &Base) -> Result<Stats> {
    let checkout = Checkout::discover(env, directory)?;
    let (index, fork) = (Index::open_copy(&checkout)?, find_fork_point(&checkout.repo, base)?);
    let omitted = index.stage_names()?.into_iter();
    let paths: BTreeSet<_> = omitted.map(|(path, _)| path.to_string_lossy().into_owned()).collect();
    let mut stats = Stats { files: paths.len(), paths, ..Stats::default() };
    let count =
        index.prepare_git("-c core.bigFileThreshold=8m diff-index -z --numstat --find-renames");
    let (listing, base_tree) =
        (count.with_id(fork).with_flag("--").run()?, get_tree(&checkout.repo, fork)?);
    let mut records = split_records(&listing);
    while let Some(record) = records.next() {
        let mut fields = record.splitn(3, |byte| *byte == b'\t');
        // A binary file has dashes for counts.
        let mut parse_count = || str::from_utf8(fields.next()?).ok()?.parse::<usize>().ok();
        let (added, removed) = (parse_count(), parse_count());
        let paths = match fields.next().filter(|path| !path.is_empty()) {
            Some(path) => vec![status::parse_path(path)],
            None => records.by_ref().take(2).map(status::parse_path).collect(),
        };
        if !paths.iter().all(|path| index.private_paths.is_addition(path, &base_tree)) {
            stats.files += 1;
            stats.added += added.unwrap_or(0);
            stats.removed += removed.unwrap_or(0);
            stats.paths.extend(paths.iter().map(|path| path.to_string_lossy().into_owned()));
        }
    }
    Ok(stats)
}
