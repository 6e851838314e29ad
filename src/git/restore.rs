//! Restores a removed worktree. Each step checks the current state, and the save is deleted last,
//! so calling it again finishes an interrupted restore.

use std::fs;

use super::gateway::Gateway;
use super::registration::{Registration, write_git_file};
use super::released_save::ReleasedSave;
use super::saved::{Manifest, SavedWork};
use super::{Env, ObjectId, Repository, TrashSlot, Worktree, branch, submodule};
use crate::error::{Context, Error, Result};
use crate::platform::fs::{delete_tree, entry_exists, list_directory};

/// In the save, while the files are written from the index because the trash has none.
const CHECKOUT_MARKER: &str = "checking-out";

impl Repository {
    /// Undoes [`Self::remove_worktree`], and returns warnings. An existing worktree is left
    /// unchanged.
    pub fn restore_worktree(
        &self,
        env: &Env,
        worktree: &Worktree,
        trash: &TrashSlot,
    ) -> Result<Vec<String>> {
        self.migrate_references(env, &worktree.branch)?;
        let Worktree { path, branch } = worktree;
        let lock = self.lock_branch(branch)?;
        let (repo, git) = (self.open()?, self.create_gateway(env).with_lock(&lock));
        let saved = SavedWork::new(&repo, branch);
        let Some(manifest) = saved.read_manifest()? else {
            if let Some(files) = trash.find_files() {
                // It was removed while the repository was unreachable, so only the files moved.
                let registration = self.find_registration(path).ok_or_else(|| {
                    Error::not_found(format!(
                        "The repository has no record of the worktree of {branch}."
                    ))
                    .with_hint(format!("Its files are in {}.", files.display()))
                })?;
                trash.retrieve(path)?;
                write_git_file(path, &registration.git_directory)?;
            } else if let Some(save) = ReleasedSave::find(&repo, branch) {
                return self.restore_released_save(env, &lock, worktree, &save);
            } else if !entry_exists(path) {
                return Err(Error::not_found(format!("Nothing is saved for the branch {branch}.")));
            }
            return self
                .require_owned_worktree(worktree)
                .and_then(|()| saved.delete(git))
                .map(|()| Vec::new());
        };

        let has_trashed_files = trash.find_files().is_some();
        let is_claimed = !has_trashed_files && self.require_owned_directory(worktree).is_ok();
        if !is_claimed && list_directory(path).any(|it| !it.ends_with(".git") || it.is_dir()) {
            return Err(Error::conflict(format!("{} exists and is not empty.", path.display()))
                .with_hint("Move it away, then retry."));
        }
        saved.archive.load(git)?;
        if let Some(tip) = &manifest.tip
            && !is_claimed
            && self.create_branch(git, branch, tip)?
        {
            saved.restore_branch_reflog()?;
        }
        let registration = self.restore_registration(git, worktree, &saved, &manifest)?;

        let marker = saved.archive.directory.join(CHECKOUT_MARKER);
        if !is_claimed {
            delete_tree(path).context(format_args!("replace {}", path.display()))?;
            if !has_trashed_files {
                fs::write(&marker, "").context("record the restore")?;
            }
            self.claim_directory(worktree)?;
            trash.retrieve(path)?;
        }
        write_git_file(path, &registration.git_directory)?;
        if !registration.git_directory.join("index").exists() {
            git.with_directory(path).prepare_git("reset --quiet").run()?;
        }
        submodule::repair_links(path, &registration.git_directory)?;
        let mut warnings = Vec::new();
        if marker.exists() {
            git.with_directory(path).prepare_git("checkout-index --all --force --index").run()?;
            self.copy_hooks(env, path)?;
            let warning = "Its files were no longer in the trash, so only committed and staged work was restored.";
            warnings.extend(manifest.has_files.then(|| warning.to_owned()));
        }
        self.list_nested_registrations(path).iter().try_for_each(Registration::end_transition)?;
        registration.end_transition()?;
        saved.delete(git).map(|()| warnings)
    }

    /// Returns false if `branch` is at `tip` already.
    pub(super) fn create_branch(&self, git: Gateway, branch: &str, tip: &ObjectId) -> Result<bool> {
        match branch::find_tip(&self.open()?, branch)?.map(ObjectId::from) {
            Some(current) if current == *tip => Ok(false),
            Some(_) => Err(Error::conflict(format!("Another branch now has the name {branch}."))
                .with_hint("Rename it, then retry.")),
            None => git
                .prepare_git("branch --no-track")
                .with_operands([branch, &tip.to_string()])
                .run()
                .map(|_| true),
        }
    }

    fn restore_registration(
        &self,
        git: Gateway,
        worktree: &Worktree,
        saved: &SavedWork,
        manifest: &Manifest,
    ) -> Result<Registration> {
        let (path, git_directory) = (&worktree.path, saved.get_git_directory());
        match (self.find_registration(path), &manifest.registration_name) {
            (Some(registration), Some(_)) => Ok(registration),
            (None, Some(name)) if git_directory.exists() => {
                self.register_saved_directory(&git_directory, name, path)
            }
            (Some(registration), None) if self.require_owned_worktree(worktree).is_ok() => {
                Ok(registration)
            }
            // The git directory was lost before the removal.
            (incomplete, _) => {
                let mut leftovers = incomplete.iter().map(|it| it.git_directory.clone());
                let deleted = leftovers.try_for_each(|directory| delete_tree(&directory));
                deleted
                    .and_then(|()| delete_tree(&path.join(".git")))
                    .context("register the worktree")?;
                self.register_worktree(git, worktree, &worktree.branch)
            }
        }
    }
}
