//! Makes the user's git hooks run in a worktree. git resolves a relative `core.hooksPath` in each
//! checkout, and a directory that is not tracked, such as husky's `.husky/_`, is only in the main one.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use super::gateway::{Gateway, add_setting};
use super::private_paths::PrivatePaths;
use super::repository::open_repository;
use super::{Env, Repository, files};
use crate::error::Result;

impl Repository {
    /// `env`, with `core.hooksPath` set to the main checkout's hooks unless `worktree` tracks its own.
    pub fn add_hooks_setting(
        &self,
        env: &Env,
        worktree: &Path,
    ) -> Result<Vec<(OsString, OsString)>> {
        let hooks_path = self.find_relative_hooks_path(env, worktree)?;
        self.override_hooks_path(env, worktree, hooks_path.as_deref())
    }

    fn override_hooks_path(
        &self,
        env: &Env,
        worktree: &Path,
        hooks_path: Option<&Path>,
    ) -> Result<Vec<(OsString, OsString)>> {
        let mut extended = env.to_vec();
        if let Some(path) = hooks_path {
            let tree_entry = open_repository(worktree)?.head()?.peel_to_tree()?.get_path(path);
            if tree_entry.is_err() || !worktree.join(path).is_dir() {
                add_setting(&mut extended, "core.hooksPath", self.root().join(path));
            }
        }
        Ok(extended)
    }

    /// Copies the untracked hooks that `worktree` lacks, so that they also run for commits that
    /// others make there. Returns what [`Self::add_hooks_setting`] does.
    pub(super) fn copy_hooks(
        &self,
        env: &Env,
        worktree: &Path,
    ) -> Result<Vec<(OsString, OsString)>> {
        let hooks_path = self.find_relative_hooks_path(env, worktree)?;
        let extended = self.override_hooks_path(env, worktree, hooks_path.as_deref())?;
        let is_inside = |path: &PathBuf| {
            let is_name = |part| matches!(part, Component::Normal(name) if name != ".git");
            !path.is_empty() && path.components().all(is_name)
        };
        let Some(path) = hooks_path.filter(is_inside) else { return Ok(extended) };
        let main_tree = self.open()?.head().and_then(|head| head.peel_to_tree().map(|it| it.id()));
        let (repo, mut missing) = (open_repository(worktree)?, Vec::new());
        let main_tree = main_tree.and_then(|id| repo.find_tree(id)).ok();
        files::walk_tree(self.root(), [path], |file, metadata| {
            let is_tracked = main_tree.as_ref().is_some_and(|tree| tree.get_path(file).is_ok());
            if !metadata.is_dir()
                && !is_tracked
                && files::find_blocking_path(worktree, file).is_none()
            {
                missing.push(file.to_owned());
            }
            Ok(true)
        })?;
        PrivatePaths::register(&repo, &missing)?;
        missing
            .iter()
            .try_for_each(|file| files::copy_between_roots(self.root(), worktree, file))?;
        Ok(extended)
    }

    /// None unless the main checkout has that directory.
    fn find_relative_hooks_path(&self, env: &Env, worktree: &Path) -> Result<Option<PathBuf>> {
        let read =
            Gateway::new(worktree, env).prepare_git("config --type=path --default= core.hooksPath");
        let configured = PathBuf::from(read.read_text()?);
        let exists = !configured.is_empty()
            && configured.is_relative()
            && self.root().join(&configured).is_dir();
        let parts = configured.components().filter(|part| *part != Component::CurDir);
        Ok(exists.then(|| parts.collect()))
    }
}
