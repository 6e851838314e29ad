//! Publishes a branch. Unpushed commits of the base branch are never published.

use git2::Oid;

use super::checkout::Checkout;
use super::commit::{commit_tree, run_message_hooks, write_message_file};
use super::fork::{contains_commit, find_fork_point, get_fetched_reference, get_tree};
use super::gateway::Gateway;
use super::history::History;
use super::private_paths::PrivatePaths;
use super::status::format_paths;
use super::update::rebase_own_work;
use super::{Base, Env, ObjectId, Repository, Strategy, Update, Worktree, branch};
use crate::error::{Error, Result};

impl Repository {
    /// As [`Self::rebase_on_base`], but on the remote's current version of the base branch.
    pub fn rebase_on_remote(
        &self,
        env: &Env,
        worktree: &Worktree,
        base: &Base,
        head: &ObjectId,
    ) -> Result<Update> {
        let lock = self.lock_branch(&worktree.branch)?;
        let checkout = Checkout::open_locked(env, &worktree.path, &lock)?;
        let (target, repo) = (base.get_target_branch()?, &checkout.repo);
        let published = fetch_target(&checkout, worktree, target)?;
        let update = rebase_own_work(&checkout, &worktree.branch, base, head, published)?;
        // An agent would resolve such a conflict by copying in what is not pushed.
        if let Update::Conflict(conflict) = &update {
            let fork = find_fork_point(repo, base)?;
            let unpushed = checkout.list_changed_paths(repo.merge_base(fork, published)?, fork)?;
            if conflict.files.iter().any(|file| unpushed.contains(file)) {
                return Err(create_unpushed_base_error(target));
            }
        }
        Ok(update)
    }

    /// For work that is published as it is, with no rebase.
    pub fn require_pushed_base(&self, env: &Env, worktree: &Worktree, base: &Base) -> Result<()> {
        let lock = self.lock_branch(&worktree.branch)?;
        let checkout = Checkout::open_locked(env, &worktree.path, &lock)?;
        let (target, repo) = (base.get_target_branch()?, &checkout.repo);
        let published = fetch_target(&checkout, worktree, target)?;
        let merge_bases =
            repo.merge_bases(checkout.get_head()?.id(), branch::get_tip(repo, target)?)?;
        if merge_bases.iter().all(|commit| contains_commit(repo, published, *commit)) {
            return Ok(());
        }
        Err(create_unpushed_base_error(target))
    }

    /// Gives the branch the history that its pull request gets: under [`Strategy::Squash`], one
    /// commit with the tree of `head`. The base must have been fetched. Returns the new head.
    pub fn prepare_pull_request(
        &self,
        env: &Env,
        worktree: &Worktree,
        base: &Base,
        head: &ObjectId,
        strategy: Strategy,
        message: &str,
    ) -> Result<ObjectId> {
        let lock = self.lock_branch(&worktree.branch)?;
        let checkout = Checkout::open_locked(env, &worktree.path, &lock)?;
        let (repo, git) = (&checkout.repo, checkout.create_gateway());
        let tree = get_tree(repo, head.resolve(repo)?)?;
        let published = repo.refname_to_id(&get_fetched_reference(&worktree.branch))?;
        let published = repo.merge_base(head.resolve(repo)?, published)?;
        let (private_paths, published_tree) =
            (PrivatePaths::load(repo)?, get_tree(repo, published)?);
        let is_private =
            |path: &std::path::PathBuf| private_paths.is_addition(path, &published_tree);
        let mut leaked = private_paths.find_changed(&tree, &published_tree);
        leaked.retain(is_private);
        if !leaked.is_empty() {
            return Err(Error::denied(format!(
                "The pull request would publish {}.",
                format_paths(&leaked)
            ))
            .with_hint("Land the task that this one builds on first."));
        }
        let history = History::read(&checkout, published)?;
        if strategy != Strategy::Squash && !history.list_changed_paths()?.iter().any(is_private) {
            return Ok(head.clone());
        }

        let message = run_message_hooks(git, message)?;
        let expected_message = std::fs::read(message.path()).unwrap_or_default();
        if let [only] = &history.commits[..]
            && only.tree_id() == tree.id()
            && only.message_bytes() == expected_message
        {
            return Ok(only.id().into());
        }
        // The work of unlanded tasks that this one builds on stays a commit of its own.
        let (fork, mut parent) = (find_fork_point(repo, base)?, published);
        if get_tree(repo, fork)?.id() != published_tree.id() {
            let message = write_message_file("Add the work that this change builds on")?;
            parent = commit_tree(git, repo, &message, get_tree(repo, fork)?.id(), &[published])?;
        }
        let squashed = commit_tree(git, repo, &message, tree.id(), &[parent])?;
        history.replace_head(squashed)?;
        Ok(squashed.into())
    }

    /// Pushes the worktree's branch to where the base branch goes. It replaces an earlier push of
    /// the branch, but never a commit that someone else added there.
    pub fn push_branch(
        &self,
        env: &Env,
        worktree: &Worktree,
        base: &Base,
        head: &ObjectId,
    ) -> Result<()> {
        let (branch, lock) = (&worktree.branch, self.lock_branch(&worktree.branch)?);
        let (git, target) =
            (Gateway::new(&worktree.path, env).with_lock(&lock), base.get_target_branch()?);
        let [fetch_key, push_key, default] = list_remote_keys(target);
        let remote = select_remote(git, [push_key, default, fetch_key])?;
        if ObjectId::from(branch::get_tip(&self.open()?, branch)?) != *head {
            return Err(Error::conflict(format!("{branch} moved after the checks."))
                .with_hint("Land again."));
        }
        let name = branch::get_reference_name(branch)?;
        let push = git.prepare_git(
            "push --set-upstream --no-follow-tags --force-with-lease --force-if-includes",
        );
        // The lease is the remote-tracking branch, which a single-branch clone does not create.
        let refspec = format!("+{name}:refs/remotes/{remote}/{branch}");
        let push = push.with_setting(&format!("remote.{remote}.fetch"), refspec);
        push.with_operands([remote, format!("{name}:{name}")]).run().map(drop)
    }
}

/// Fetches `target` from its remote, and returns its tip.
fn fetch_target(checkout: &Checkout, worktree: &Worktree, target: &str) -> Result<Oid> {
    let (git, fetched) = (checkout.create_gateway(), get_fetched_reference(&worktree.branch));
    let remote = select_remote(git, list_remote_keys(target))?;
    let fetch =
        git.prepare_git("fetch --quiet --no-tags --no-recurse-submodules --no-write-fetch-head");
    let refspec = format!("+{}:{fetched}", branch::get_reference_name(target)?);
    fetch.with_operands([&remote, &refspec]).run().map_err(|error| {
        error.with_hint(format!("A pull request needs the branch {target} in {remote}."))
    })?;
    Ok(checkout.repo.refname_to_id(&fetched)?)
}

/// The settings for the fetch remote of `branch`, its push remote, and the default push remote.
fn list_remote_keys(branch: &str) -> [String; 3] {
    let format_key = |key| format!("branch.{branch}.{key}");
    [format_key("remote"), format_key("pushRemote"), "remote.pushDefault".to_owned()]
}

/// The remote that the first of `keys` names; else `origin`, or the only one.
fn select_remote(git: Gateway, keys: [String; 3]) -> Result<String> {
    let read_remote = |key: &String| git.read_setting(key).filter(|remote| remote != ".");
    if let Some(remote) = keys.iter().find_map(read_remote) {
        return Ok(remote);
    }
    let remotes = git.prepare_git("remote").read_text()?;
    let default_remote = remotes.lines().find(|name| *name == "origin" || *name == remotes);
    default_remote.map(str::to_owned).ok_or_else(|| {
        Error::not_found("The repository has no remote to push to.")
            .with_hint("Add one with `git remote add origin URL`.")
    })
}

fn create_unpushed_base_error(target: &str) -> Error {
    Error::invalid_state(format!(
        "The work builds on commits of {target} that you have not pushed."
    ))
    .with_hint(format!("A pull request would publish them. Push {target} first."))
}
