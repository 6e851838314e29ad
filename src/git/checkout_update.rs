//! Moves a checkout of the user's from one commit to another, as a transaction whose commit point
//! is the update of the branch.
//!
//! git writes the files and a private copy of the index. Each file that it replaces first gets a
//! hard link in the transaction's directory, so a rollback only renames and needs no free space.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use git2::Oid;
use serde::{Deserialize, Serialize};

use super::checkout::Checkout;
use super::fork::{contains_commit, get_tree};
use super::lock::BranchLock;
use super::status::{self, format_paths, split_records};
use super::{Env, ObjectId, Repository, branch, files, index_lock};
use crate::error::{Context, Error, Result};
use crate::platform::fs::{
    create_private_directory, delete_tree, ignore_missing, is_same_inode, link_or_copy,
    list_directory, move_entry, write_atomically,
};
use crate::platform::unix::OsStringExt;

/// In the metadata directory of the base branch. It holds one transaction directory for each
/// checkout.
const UPDATES: &str = "updates";
const PLAN: &str = "plan.json";
/// Lists the paths that git may write. It exists once their backups are complete.
const PATHS: &str = "paths";
const BACKUPS: &str = "backups";
const INDEX: &str = "index";

#[derive(Serialize, Deserialize)]
struct Plan {
    checkout: PathBuf,
    old: ObjectId,
    new: ObjectId,
}

impl Repository {
    pub(super) fn has_open_updates(&self, target: &str) -> Result<bool> {
        Ok(list_directory(&self.ensure_metadata_directory(target)?.join(UPDATES)).next().is_some())
    }

    /// Opens a transaction, and writes the files of `new`. Returns the paths that differ from
    /// `old`. Regardless of the result, [`Self::close_updates`] must follow.
    pub(super) fn begin_update(
        &self,
        checkout: &Checkout,
        target: &str,
        old: Oid,
        new: Oid,
    ) -> Result<BTreeSet<PathBuf>> {
        let directory = self
            .ensure_metadata_directory(target)?
            .join(UPDATES)
            .join(uuid::Uuid::new_v4().to_string());
        let plan = Plan { checkout: checkout.root.clone(), old: old.into(), new: new.into() };
        let plan = serde_json::to_vec(&plan).context("encode the update of a checkout")?;
        write_atomically(&directory.join(PLAN), &plan, 0o600)?;
        index_lock::acquire_lock(checkout.repo.path(), &directory)?;

        let changed_paths = checkout.list_changed_paths(old, new)?;
        let pending = find_pending_paths(checkout, &changed_paths, new)?;
        let (backups, index) = (directory.join(BACKUPS), directory.join(INDEX));
        let create_backups = || {
            create_private_directory(&backups)?;
            for path in pending.iter().filter(|path| files::has_file(&checkout.root, path)) {
                link_or_copy(&checkout.root.join(path), &files::create_parents(&backups, path)?)?;
            }
            ignore_missing(link_or_copy(&checkout.repo.path().join(INDEX), &index))
        };
        create_backups().context(format_args!("back up files of {}", checkout.root.display()))?;
        write_atomically(&directory.join(PATHS), &status::join_paths(&pending), 0o600)?;

        let git = |arguments| {
            checkout.create_gateway().prepare_git(arguments).with_env("GIT_INDEX_FILE", &index)
        };
        // Otherwise a file that was only touched or linked counts as edited.
        git("update-index -q --refresh").run_unchecked()?;
        git("read-tree -m -u --no-recurse-submodules").with_id(old).with_id(new).run()?;
        Ok(changed_paths)
    }

    /// Commits each open transaction if `target` has moved to its commit, or else rolls it back.
    pub(super) fn close_updates(&self, env: &Env, target: &str, lock: &BranchLock) -> Result<()> {
        for directory in list_directory(&self.ensure_metadata_directory(target)?.join(UPDATES)) {
            let plan = fs::read(directory.join(PLAN)).ok();
            let plan = plan.and_then(|bytes| serde_json::from_slice::<Plan>(&bytes).ok());
            if let Some(plan) = plan.filter(|plan| plan.checkout.join(".git").exists()) {
                let checkout = Checkout::open_locked(env, &plan.checkout, lock)?;
                let closed = close_update(&checkout, &directory, &plan, target);
                closed.and(index_lock::release_lock(checkout.repo.path()))?;
            }
            // Without this list, a partly deleted transaction cannot be rolled back again.
            let deleted =
                delete_tree(&directory.join(PATHS)).and_then(|()| delete_tree(&directory));
            deleted.context(format_args!("delete {}", directory.display()))?;
        }
        Ok(())
    }
}

/// The paths among `touched` that the index does not yet have as `new` does. Fails if the user has
/// changed any of them.
fn find_pending_paths(
    checkout: &Checkout,
    changed_paths: &BTreeSet<PathBuf>,
    new: Oid,
) -> Result<BTreeSet<PathBuf>> {
    let entries = checkout.read_idle_status()?;
    let list = checkout
        .create_gateway()
        .prepare_git("diff-index -z --cached --name-only --ignore-submodules=none");
    let differing: HashSet<_> =
        split_records(&list.with_id(new).with_flag("--").run()?).map(status::parse_path).collect();
    let pending: BTreeSet<_> =
        changed_paths.iter().filter(|path| differing.contains(*path)).cloned().collect();
    let edited = entries.iter().filter(|entry| entry.is_tracked() && pending.contains(&entry.path));
    let mut overlap: BTreeSet<_> = edited.map(|entry| entry.path.clone()).collect();
    overlap.extend(checkout.find_blocking_files(&pending, &entries));
    if !overlap.is_empty() {
        let (root, files) = (checkout.root.display(), format_paths(&Vec::from_iter(overlap)));
        return Err(Error::conflict(format!(
            "The work touches files that you changed in {root}: {files}."
        ))
        .with_hint("Commit, stash or move them, then land again."));
    }
    Ok(pending)
}

fn close_update(checkout: &Checkout, directory: &Path, plan: &Plan, target: &str) -> Result<()> {
    let (repo, index) = (&checkout.repo, directory.join(INDEX));
    let paths =
        ignore_missing(fs::read(directory.join(PATHS))).context("read a landing's paths")?;
    let Some(paths) = paths.filter(|_| index.exists()) else { return Ok(()) };
    let (tip, new) = (branch::get_tip(repo, target).ok(), plan.new.resolve(repo).ok());
    // A user who deleted the lock after a kill, and then moved HEAD, now owns the files.
    let is_locked = index_lock::is_held(repo.path());
    let head = checkout.get_head()?.id();
    match new {
        Some(new) if tip.is_some_and(|tip| contains_commit(repo, tip, new)) => {
            if is_locked {
                fs::rename(index, repo.path().join(INDEX)).context("replace the index")?;
            } else if head == new {
                let update = checkout.create_gateway().prepare_git("read-tree -m -i");
                update.with_id(plan.old.resolve(repo)?).with_id(new).run()?;
            }
            Ok(())
        }
        Some(new) if is_locked || head == plan.old.resolve(repo)? => {
            let paths = Vec::from_iter(split_records(&paths).map(status::parse_path));
            roll_back_files(checkout, &directory.join(BACKUPS), &paths, new)
        }
        _ => Ok(()),
    }
}

/// A file whose content git did not write is a later edit of the user's, and stays.
fn roll_back_files(checkout: &Checkout, backups: &Path, paths: &[PathBuf], new: Oid) -> Result<()> {
    let (root, new_tree) = (&checkout.root, get_tree(&checkout.repo, new)?);
    let describe = |path: &Path| format!("roll back {}", root.join(path).display());
    for path in paths {
        if files::has_file(root, path) {
            let current = root.join(path).symlink_metadata().context(describe(path))?;
            let backup = backups.join(path).symlink_metadata();
            if backup.is_ok_and(|backup| is_same_inode(&backup, &current))
                || !was_written_from(checkout, &new_tree, path)?
            {
                continue;
            }
            fs::remove_file(root.join(path)).context(describe(path))?;
        }
        files::remove_empty_parents(root, path);
    }
    for path in paths.iter().filter(|path| files::has_file(backups, path)) {
        if files::find_blocking_path(root, path).is_none() {
            let destination = files::create_parents(root, path);
            destination
                .and_then(|to| move_entry(&backups.join(path), &to))
                .context(describe(path))?;
        }
    }
    Ok(())
}

/// Whether the file at `path` holds its version in `tree`, or a truncated copy of it.
fn was_written_from(checkout: &Checkout, tree: &git2::Tree, path: &Path) -> Result<bool> {
    let blob = tree.get_path(path).and_then(|entry| checkout.repo.find_blob(entry.id()));
    let Ok(blob) = blob else { return Ok(false) };
    let full_path = checkout.root.join(path);
    let content = match full_path.read_link() {
        Ok(target) => target.into_os_string().into_vec(),
        Err(_) => fs::read(&full_path).context(format_args!("read {}", full_path.display()))?,
    };
    let filter =
        || checkout.create_gateway().prepare_git("cat-file --filters").with_option("--path", path);
    Ok(blob.content().starts_with(&content)
        || filter().with_id(blob.id()).run()?.starts_with(&content))
}
