//! Resolves a branch name that only a remote has, by the rules of `git switch`.

use std::path::Path;

use git2::Direction;

use super::repository::discover_repository;
use super::{Env, Repository, branch};
use crate::error::{Error, Result};

impl Repository {
    /// The remote-tracking reference from which `git switch NAME` in `directory` would create a
    /// branch. `None` if `name` already is a revision, or if no remote has it.
    pub fn find_remote_branch(
        &self,
        env: &Env,
        directory: &Path,
        name: &str,
    ) -> Result<Option<String>> {
        let repo = discover_repository(directory)?.map_or_else(|| self.open(), Ok)?;
        let Ok(full_name) = branch::get_reference_name(name) else { return Ok(None) };
        if name == "HEAD" || repo.find_reference(&full_name).is_ok() {
            return Ok(None);
        }
        let git = self.create_gateway(env).with_directory(directory);
        let guess = git.prepare_git("config --type=bool --get checkout.guess").read_text();
        if repo.revparse_single(name).is_ok() || guess.is_ok_and(|value| value == "false") {
            return Ok(None);
        }
        let mut matches = Vec::new();
        for remote in repo.remotes()?.iter().flatten() {
            let reference = find_tracking_reference(&repo, remote, &full_name);
            matches.extend(reference.map(|reference| (remote.to_owned(), reference)));
        }
        if matches.len() < 2 {
            return Ok(matches.pop().map(|(_, reference)| reference));
        }
        let default = git.read_setting("checkout.defaultRemote");
        if let Some((_, reference)) = matches.iter().find(|it| Some(&it.0) == default.as_ref()) {
            return Ok(Some(reference.clone()));
        }
        let remotes = Vec::from_iter(matches.into_iter().map(|(remote, _)| remote)).join(", ");
        Err(Error::invalid_input(format!("The branch `{name}` is in several remotes: {remotes}."))
            .with_hint(format!(
                "Run `git branch --track {name} REMOTE/{name}`, or set checkout.defaultRemote."
            )))
    }

    /// Creates the local branch `name` if [`Self::find_remote_branch`] finds its upstream.
    pub fn track_remote_branch(&self, env: &Env, directory: &Path, name: &str) -> Result<()> {
        let Some(upstream) = self.find_remote_branch(env, directory, name)? else { return Ok(()) };
        let lock = self.lock_branch(name)?;
        // A concurrent request may have created it.
        if branch::get_tip(&self.open()?, name).is_err() {
            let git = self.create_gateway(env).with_lock(&lock);
            git.prepare_git("branch --track").with_operands([name, &upstream]).run()?;
        }
        Ok(())
    }
}

/// The existing reference to which a fetch refspec of `remote` maps the branch `full_name`.
fn find_tracking_reference(
    repo: &git2::Repository,
    remote: &str,
    full_name: &str,
) -> Option<String> {
    let remote = repo.find_remote(remote).ok()?;
    let mut refspecs = remote.refspecs().filter(|it| it.direction() == Direction::Fetch);
    let mapped = refspecs.find(|it| it.src_matches(full_name))?.transform(full_name).ok()?;
    let reference = String::from_utf8(mapped.to_vec()).ok()?;
    repo.find_reference(&reference).is_ok().then_some(reference)
}
