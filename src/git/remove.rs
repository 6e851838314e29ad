//! Removes a worktree and its branch, and later deletes what was kept of them.
//!
//! A removal archives the commits, and then moves the directory to the trash, which is its commit
//! point. Each step checks the current state, so calling it again finishes an interrupted one.

use std::fs;
use std::path::PathBuf;

use super::archive::delete_references;
use super::fork::get_fetched_reference;
use super::gateway::Gateway;
use super::registration::Registration;
use super::released_save::ReleasedSave;
use super::repository::get_metadata_path;
use super::saved::SavedWork;
use super::status::{self, split_records};
use super::worktree::PERMANENT_METADATA_FILES;
use super::{Env, ObjectId, Repository, TrashSlot, Worktree, branch, caches};
use crate::error::{Context, Error, Result};
use crate::platform::fs::{delete_tree, entry_exists, list_directory, measure_disk_usage};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RemovalResult {
    /// The ignored cache directories that were dropped. Every other file was kept.
    pub dropped_caches: Vec<PathBuf>,
}

impl Repository {
    /// Fails if [`Self::remove_worktree`] would reject `worktree`, and changes nothing.
    pub fn check_removable(&self, worktree: &Worktree, trash: &TrashSlot) -> Result<()> {
        if entry_exists(&worktree.path) && trash.find_files().is_none() {
            self.require_owned_directory(worktree)?;
        }
        let registration = self.find_registration(&worktree.path);
        let reason = registration.filter(|it| !it.is_in_transition());
        let Some(reason) = reason.and_then(|it| it.read_lock_reason()) else { return Ok(()) };
        let (path, separator) =
            (worktree.path.display(), if reason.is_empty() { "" } else { ": " });
        Err(Error::invalid_state(format!("The worktree {path} is locked{separator}{reason}."))
            .with_hint("Unlock it with `git worktree unlock`, then retry."))
    }

    /// Whether a removal of `worktree` has passed its commit point.
    pub fn is_removed(&self, worktree: &Worktree, trash: &TrashSlot) -> Result<bool> {
        let manifest = SavedWork::new(&self.open()?, &worktree.branch).read_manifest()?;
        Ok(trash.find_files().is_some() || manifest.is_some_and(|manifest| !manifest.has_files))
    }

    /// Removes a worktree that natamux created, and its branch. `start` is the commit that its work
    /// is compared with.
    pub fn remove_worktree(
        &self,
        env: &Env,
        worktree: &Worktree,
        start: &ObjectId,
        trash: &TrashSlot,
    ) -> Result<RemovalResult> {
        self.migrate_references(env, &worktree.branch)?;
        let Worktree { path, branch } = worktree;
        let lock = self.lock_branch(branch)?;
        self.check_removable(worktree, trash)?;
        let (repo, git) = (self.open()?, self.create_gateway(env).with_lock(&lock));
        let (saved, registration) = (SavedWork::new(&repo, branch), self.find_registration(path));
        let has_files = entry_exists(path) && trash.find_files().is_none();
        let is_saved = saved.read_manifest()?.is_some();
        let mut removed = RemovalResult::default();
        if !is_saved && !has_files && ReleasedSave::find(&repo, branch).is_some() {
            // Version 0.1 has saved and deleted the files; only its last steps may be missing.
            return self.finish_released_removal(git, worktree).map(|()| removed);
        }
        // Without a registration, a new archive would lack what the saved git directory needs.
        if !is_saved || has_files && registration.is_some() {
            saved.write(git, worktree, start, registration.as_ref(), has_files)?;
        }
        if has_files {
            let ignored_directories =
                list_ignored_directories(git.with_directory(path), registration.as_ref());
            let mut caches = caches::find_caches(path, ignored_directories);
            // Worktrees inside this one stay locked while they are in the trash.
            let nested = self.list_nested_registrations(path);
            let moved = || registration.iter().chain(&nested);
            moved().try_for_each(Registration::begin_transition)?;
            if let Err(error) = trash.store(path) {
                moved().try_for_each(Registration::end_transition)?;
                return saved.delete(git).and(Err(error));
            }
            caches.retain(|cache| trash.discard(cache).is_ok());
            removed.dropped_caches = caches;
        }
        self.release_directory(worktree)?;
        if let Some(registration) = registration {
            registration.begin_transition()?;
            let moved = delete_tree(&saved.get_git_directory())
                .and_then(|()| fs::rename(&registration.git_directory, saved.get_git_directory()));
            moved.context(format_args!("move {}", registration.git_directory.display()))?;
        }
        let tip = saved.read_manifest()?.and_then(|manifest| manifest.tip);
        tip.map_or(Ok(()), |tip| self.delete_branch(git, branch, &tip)).map(|()| removed)
    }

    /// A branch that has moved from `saved_tip`, or that another checkout uses, is the user's.
    pub(super) fn delete_branch(
        &self,
        git: Gateway,
        branch: &str,
        saved_tip: &ObjectId,
    ) -> Result<()> {
        if branch::find_tip(&self.open()?, branch)?.map(ObjectId::from).as_ref() == Some(saved_tip)
            && self.list_checkouts(branch)?.is_empty()
        {
            let operands = [branch::get_reference_name(branch)?, saved_tip.to_string()];
            git.prepare_git("update-ref -d").with_operands(operands).run()?;
        }
        Ok(())
    }

    /// The bytes that the repository holds for the removed `worktree`.
    pub fn measure_saved_work(&self, worktree: &Worktree) -> u64 {
        measure_disk_usage(&get_metadata_path(self.common_directory(), &worktree.branch))
    }

    /// Deletes everything that the repository holds for the removed `worktree`.
    pub fn delete_saved_work(&self, env: &Env, worktree: &Worktree) -> Result<()> {
        let branch = &worktree.branch;
        let lock = self.lock_branch(branch)?;
        let (repo, git) = (self.open()?, self.create_gateway(env).with_lock(&lock));
        SavedWork::new(&repo, branch).delete(git)?;
        self.list_nested_registrations(&worktree.path)
            .iter()
            .try_for_each(Registration::end_transition)?;
        for entry in list_directory(&self.ensure_metadata_directory(branch)?) {
            if !PERMANENT_METADATA_FILES.iter().any(|name| entry.ends_with(name)) {
                delete_tree(&entry).context(format_args!("delete {}", entry.display()))?;
            }
        }
        delete_references(git, &repo, &format!("refs/natamux/base/{branch}/*"))?;
        delete_references(git, &repo, &get_fetched_reference(branch))?;
        if branch::find_tip(&repo, branch)?.is_none()
            && git.read_setting(&format!("branch.{branch}.remote")).is_some()
        {
            git.prepare_git("config --remove-section")
                .with_operands([format!("branch.{branch}")])
                .run_unchecked()?;
        }
        Ok(())
    }
}

/// If git cannot read the worktree, nothing in it is known to be ignored.
fn list_ignored_directories(git: Gateway, registration: Option<&Registration>) -> Vec<PathBuf> {
    let Some(registration) = registration else { return Vec::new() };
    let list = git.prepare_git("ls-files -z --others --ignored --exclude-standard --directory");
    let list = list.with_env("GIT_DIR", &registration.git_directory).with_env("GIT_WORK_TREE", ".");
    let listing = list.run().unwrap_or_default();
    let mut directories = Vec::from_iter(
        split_records(&listing).filter(|it| it.ends_with(b"/")).map(status::parse_path),
    );
    // git lists an untracked directory with only ignored content, and that content too.
    directories.sort();
    directories.dedup_by(|later, earlier| later.starts_with(earlier));
    directories
}
