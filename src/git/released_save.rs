//! Reads the saved work that version 0.1 wrote, and moves it out of reach of `git push --mirror`.
//!
//! A save is one commit under `refs/natamux/saved/`. Its tree has `index/` (what was staged),
//! `files/` (each file that differed from the index, unfiltered) and `deleted/`. Its parents are
//! the branch's tip, HEAD, and an earlier save if there was one. Its message names what was checked
//! out. Ignored files are in `ignored/` in the branch's metadata directory.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use git2::{FileMode, Oid};

use super::archive::Archive;
use super::checkout::Checkout;
use super::fork::record_landing;
use super::gateway::Gateway;
use super::lock::BranchLock;
use super::{Env, ObjectId, Repository, Worktree, branch, files, status};
use crate::error::{Context, Result};
use crate::platform::fs::{create_symlink, delete_tree, write_atomically};
use crate::platform::unix::{OpenOptionsExt, OsStrExt};

const INDEX: &str = "index";
const FILES: &str = "files";
const DELETED: &str = "deleted";
const IGNORED: &str = "ignored";
/// In the branch's metadata directory while version 0.1 restored its worktree.
const RESTORE_MARKER: &str = "restoring";

/// The archive holds a file for each migrated reference, named by its kind, with the commit's id.
const ARCHIVE: &str = "migrated";
const SAVED: &str = "saved";
const LANDED: &str = "landed";
const REFERENCE_KINDS: [&str; 3] = [SAVED, LANDED, "rescued"];

pub(super) struct ReleasedSave<'a> {
    repo: &'a git2::Repository,
    archive: Archive<'a>,
    commit: ObjectId,
}

impl<'a> ReleasedSave<'a> {
    /// [`Repository::migrate_references`] must have run.
    pub fn find(repo: &'a git2::Repository, branch: &str) -> Option<Self> {
        let archive = Archive::new(repo, branch, ARCHIVE);
        let commit = fs::read_to_string(archive.directory.join(SAVED)).ok()?.try_into().ok()?;
        Some(Self { repo, archive, commit })
    }

    fn load_commit(&self, git: Gateway) -> Result<git2::Commit<'a>> {
        self.archive.load(git)?;
        Ok(self.repo.find_commit(self.commit.resolve(self.repo)?)?)
    }

    pub fn load_tip(&self, git: Gateway) -> Result<Oid> {
        Ok(self.load_commit(git)?.parent_id(0)?)
    }
}

impl Repository {
    /// Moves the references that hold work of `branch` into an archive.
    pub fn migrate_references(&self, env: &Env, branch: &str) -> Result<()> {
        let repo = self.open()?;
        let find_references = || {
            Vec::from_iter(REFERENCE_KINDS.into_iter().filter_map(|kind| {
                let name = format!("refs/natamux/{kind}/{branch}");
                Some((kind, repo.refname_to_id(&name).ok()?, name))
            }))
        };
        if find_references().is_empty() {
            return Ok(());
        }
        let lock = self.lock_branch(branch)?;
        let (git, references) = (self.create_gateway(env).with_lock(&lock), find_references());
        let archive = Archive::new(&repo, branch, ARCHIVE);
        let is_archived = |kind| archive.directory.join(kind).exists();
        if !references.iter().all(|(kind, ..)| is_archived(kind)) {
            archive.write(git, &Vec::from_iter(references.iter().map(|(_, id, _)| *id)), None)?;
        }
        for (kind, id, _) in &references {
            if *kind == LANDED {
                let record = repo.find_commit(*id)?;
                record_landing(&repo, branch, record.parent_id(0)?, record.parent_id(1)?)?;
            }
            write_atomically(&archive.directory.join(kind), id.to_string().as_bytes(), 0o600)?;
        }
        let delete = |name| git.prepare_git("update-ref -d").with_operands([name]).run().map(drop);
        references.into_iter().try_for_each(|(.., name)| delete(name))
    }

    pub(super) fn finish_released_removal(&self, git: Gateway, worktree: &Worktree) -> Result<()> {
        let repo = self.open()?;
        let Some(save) = ReleasedSave::find(&repo, &worktree.branch) else { return Ok(()) };
        if self.find_registration(&worktree.path).is_some() {
            git.prepare_git("worktree remove").with_operands([&worktree.path]).run()?;
        }
        self.release_directory(worktree)?;
        match branch::find_tip(&repo, &worktree.branch)? {
            Some(_) => self.delete_branch(git, &worktree.branch, &save.load_tip(git)?.into()),
            None => Ok(()),
        }
    }

    pub(super) fn restore_released_save(
        &self,
        env: &Env,
        lock: &BranchLock,
        worktree: &Worktree,
        save: &ReleasedSave,
    ) -> Result<Vec<String>> {
        let Worktree { path, branch } = worktree;
        let (git, metadata_directory) =
            (self.create_gateway(env).with_lock(lock), self.ensure_metadata_directory(branch)?);
        let is_complete = self.find_registration(path).is_some_and(|it| !it.is_in_transition());
        let mut warnings = Vec::new();
        if !is_complete || !path.exists() || metadata_directory.join(RESTORE_MARKER).exists() {
            let commit = save.load_commit(git)?;
            self.create_branch(git, branch, &commit.parent_id(0)?.into())?;
            let (head, checked_out) = (commit.parent_id(1)?, commit.message()?.trim());
            let revision = match branch::get_tip(save.repo, checked_out) == Ok(head) {
                true => checked_out.to_owned(),
                false => head.to_string(),
            };
            let unpack_files = || {
                unpack_tree(&Checkout::open_locked(env, path, lock)?, commit.tree_id())?;
                let copies = metadata_directory.join(IGNORED);
                files::walk_tree(&copies, [PathBuf::new()], |file, metadata| {
                    if !metadata.is_dir() {
                        files::copy_between_roots(&copies, path, file)?;
                    }
                    Ok(true)
                })
            };
            warnings = self.check_out(env, lock, worktree, &revision, |_| (), unpack_files)?;
        }
        // The archive stays until the task is pruned, as it may hold earlier saves.
        let used = [
            metadata_directory.join(RESTORE_MARKER),
            save.archive.directory.join(SAVED),
            metadata_directory.join(IGNORED),
        ];
        used.iter().try_for_each(|path| delete_tree(path)).context("delete the saved work")?;
        Ok(warnings)
    }
}

fn unpack_tree(checkout: &Checkout, saved_tree: Oid) -> Result<()> {
    let (repo, root) = (&checkout.repo, &checkout.root);
    let tree = repo.find_tree(saved_tree)?;
    let find_part = |name| tree.get_name(name).map(|entry| entry.id());
    // git keeps no empty tree inside another.
    let index = find_part(INDEX).map_or_else(|| repo.treebuilder(None)?.write(), Ok)?;
    checkout
        .create_gateway()
        .prepare_git("read-tree --reset -u --no-recurse-submodules")
        .with_id(index)
        .run()?;
    for name in [DELETED, FILES] {
        let Some(part) = find_part(name) else { continue };
        let listing = repo.diff_tree_to_tree(None, Some(&repo.find_tree(part)?), None)?;
        for file in listing.deltas().map(|delta| delta.new_file()) {
            let path = status::parse_path(file.path_bytes().unwrap_or_default());
            let result = if name == FILES {
                write_file(root, &path, repo.find_blob(file.id())?.content(), file.mode())
            } else {
                delete_file(root, &path)
            };
            result.context(format_args!("restore {}", path.display()))?;
        }
    }
    Ok(())
}

fn write_file(root: &Path, path: &Path, content: &[u8], mode: FileMode) -> io::Result<()> {
    let full_path = files::clear_destination(root, path)?;
    if mode == FileMode::Link {
        return create_symlink(OsStr::from_bytes(content), full_path);
    }
    let permissions = if mode == FileMode::BlobExecutable { 0o777 } else { 0o666 };
    fs::File::options()
        .write(true)
        .create_new(true)
        .mode(permissions)
        .open(full_path)?
        .write_all(content)
}

/// Deletes a file, and the directories that it leaves empty.
fn delete_file(root: &Path, path: &Path) -> io::Result<()> {
    files::clear_destination(root, path)?;
    files::remove_empty_parents(root, path);
    Ok(())
}
