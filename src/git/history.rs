//! Reads and replaces the commits that a branch has added since its fork point.

use std::collections::BTreeSet;
use std::path::PathBuf;

use git2::Oid;

use super::checkout::Checkout;
use super::commit::{commit_tree, write_message_file};
use super::status::{self, split_records};
use crate::error::Result;

pub(super) struct History<'a> {
    checkout: &'a Checkout<'a>,
    fork: Oid,
    head: Oid,
    /// Oldest first.
    pub commits: Vec<git2::Commit<'a>>,
}

impl<'a> History<'a> {
    pub fn read(checkout: &'a Checkout, fork: Oid) -> Result<Self> {
        let (repo, head) = (&checkout.repo, checkout.get_head()?.id());
        let mut walk = repo.revwalk()?;
        walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE)?;
        walk.push(head)?;
        walk.hide(fork)?;
        let commits = walk.map(|id| repo.find_commit(id?)).collect::<Result<_, _>>()?;
        Ok(Self { checkout, fork, head, commits })
    }

    pub fn has_merges(&self) -> bool {
        self.commits.iter().any(|commit| commit.parent_count() > 1)
    }

    /// Every path that one of the commits changes, even if a later one changes it back.
    pub fn list_changed_paths(&self) -> Result<BTreeSet<PathBuf>> {
        let input =
            String::from_iter(self.commits.iter().map(|commit| format!("{}\n", commit.id())));
        let list = self
            .checkout
            .create_gateway()
            .prepare_git("diff-tree --stdin --no-commit-id --root -m -r -z --name-only");
        Ok(split_records(&list.with_input(input.into()).run()?).map(status::parse_path).collect())
    }

    /// Replaces the commits by one that has `tree` and all their messages.
    pub fn squash(&self, tree: Oid) -> Result<Oid> {
        let messages = self.commits.iter().map(|it| String::from_utf8_lossy(it.message_bytes()));
        let message = write_message_file(&Vec::from_iter(messages).join("\n"))?;
        let git = self.checkout.create_gateway();
        let commit = commit_tree(git, &self.checkout.repo, &message, tree, &[self.fork])?;
        self.replace_head(commit).map(|()| commit)
    }

    /// Points the branch at `commit`. The replaced commits stay in its reflog.
    pub fn replace_head(&self, commit: Oid) -> Result<()> {
        let update =
            self.checkout.create_gateway().prepare_git("update-ref --create-reflog -m squash HEAD");
        update.with_id(commit).with_id(self.head).run().map(drop)
    }
}
