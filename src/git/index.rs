//! Stages a checkout's files, in its own index for a commit or in a temporary copy for a diff.
//! Both go through the same code, so a commit has the tree that the diff showed.

use std::path::PathBuf;

use git2::Oid;
use tempfile::TempDir;

use super::Content;
use super::checkout::Checkout;
use super::fork::get_tree;
use super::gateway::Call;
use super::private_paths::PrivatePaths;
use super::status::{self, join_paths, split_records};
use crate::error::{Context, Result};
use crate::platform::fs::{copy_entry, ignore_missing};
use crate::platform::unix::OsStrExt;

/// A diff names an untracked file above this size, but does not read it.
const MAX_UNTRACKED_BYTES: u64 = 100 << 20;

/// Untracked paths that were not staged, each with the reason.
pub(super) type OmittedFiles = Vec<(PathBuf, Content)>;

/// What to do with untracked files above [`MAX_UNTRACKED_BYTES`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LargeFiles {
    Omit,
    Include,
}

pub(super) struct Index<'a> {
    checkout: &'a Checkout<'a>,
    /// None for the checkout's own index.
    temporary_directory: Option<TempDir>,
    pub private_paths: PrivatePaths,
}

impl<'a> Index<'a> {
    pub fn open(checkout: &'a Checkout) -> Result<Self> {
        let private_paths = PrivatePaths::load(&checkout.repo)?;
        Ok(Self { checkout, temporary_directory: None, private_paths })
    }

    pub fn open_copy(checkout: &'a Checkout) -> Result<Self> {
        let directory = tempfile::tempdir().context("copy the index")?;
        // The copy keeps the modification time, by which git detects racily clean entries.
        let copied =
            copy_entry(&checkout.repo.path().join("index"), &directory.path().join("index"));
        ignore_missing(copied).context("copy the index")?;
        Ok(Self { temporary_directory: Some(directory), ..Self::open(checkout)? })
    }

    pub fn prepare_git(&self, arguments: &'static str) -> Call<'a> {
        let call = self.checkout.create_gateway().prepare_git(arguments);
        let Some(directory) = &self.temporary_directory else { return call };
        call.with_env("GIT_INDEX_FILE", directory.path().join("index"))
            .with_setting("core.safecrlf", "false")
            // The clean filter of git-lfs stores each version that it reads.
            .with_setting("lfs.storage", directory.path().join("lfs"))
    }

    /// Stages every change and every new file that is neither ignored nor private. `fork` is the
    /// commit at which the work began. Returns the resulting tree.
    pub fn stage_all(&self, fork: Oid, large_files: LargeFiles) -> Result<(Oid, OmittedFiles)> {
        let (new_files, omitted) = self.list_untracked(large_files)?;
        self.prepare_git("add --update --sparse").run()?;
        if !new_files.is_empty() {
            let add = self.prepare_git("update-index --add --remove --replace -z --stdin");
            add.with_input(join_paths(&new_files)).run()?;
        }
        Ok((self.write_public_tree(fork)?, omitted))
    }

    /// Unstages the private files that `fork` does not have, and writes the index as a tree.
    pub fn write_public_tree(&self, fork: Oid) -> Result<Oid> {
        let repo = &self.checkout.repo;
        let (tree, base) =
            (self.prepare_git("write-tree").read_object_id(repo)?, get_tree(repo, fork)?);
        if self.private_paths.find_changed(&repo.find_tree(tree)?, &base).is_empty() {
            return Ok(tree);
        }
        let changed_paths = self.checkout.list_changed_paths(fork, tree)?;
        let added = changed_paths.iter().filter(|path| self.private_paths.is_addition(path, &base));
        self.prepare_git("update-index --force-remove -z --stdin")
            .with_input(join_paths(added))
            .run()?;
        self.prepare_git("write-tree").read_object_id(repo)
    }

    /// Stages the names of new files, and stores no content.
    pub fn stage_names(&self) -> Result<OmittedFiles> {
        let (new_files, omitted) = self.list_untracked(LargeFiles::Omit)?;
        // `git add` examines every tracked file, even with nothing to add.
        if !new_files.is_empty() {
            let exclusions = omitted.iter().map(|(path, _)| {
                [b":(exclude,literal)", path.as_os_str().as_bytes(), b"\0"].concat()
            });
            self.prepare_git(
                "add --all --sparse --intent-to-add --pathspec-from-file=- --pathspec-file-nul",
            )
            .with_input(exclusions.flatten().collect())
            .run()?;
        }
        Ok(omitted)
    }

    /// The untracked files to stage, and those to omit.
    pub fn list_untracked(&self, large_files: LargeFiles) -> Result<(Vec<PathBuf>, OmittedFiles)> {
        let listing = self.prepare_git("ls-files -z --others --exclude-standard").run()?;
        let (mut included, mut omitted) = (Vec::new(), Vec::new());
        for path in split_records(&listing).map(status::parse_path) {
            match self.checkout.root.join(&path).symlink_metadata() {
                _ if self.private_paths.contains(&path) => {}
                Ok(metadata) if metadata.is_dir() => {
                    omitted.push((path, Content::NestedRepository))
                }
                Ok(metadata)
                    if metadata.len() > MAX_UNTRACKED_BYTES && large_files == LargeFiles::Omit =>
                {
                    omitted.push((path, Content::TooLarge));
                }
                _ => included.push(path),
            }
        }
        Ok((included, omitted))
    }

    /// The files whose edits `--assume-unchanged` or `--skip-worktree` hides from every diff. It
    /// clears those flags, so it is for a temporary index.
    pub fn find_hidden_edits(&self) -> Result<Vec<PathBuf>> {
        let listing = self.prepare_git("ls-files -z -v").run()?;
        let flagged =
            split_records(&listing).filter(|record| matches!(record[0], b'h' | b's' | b'S'));
        let flagged = flagged.filter_map(|record| record.get(2..)).map(status::parse_path);
        let mut flagged =
            Vec::from_iter(flagged.filter(|it| self.checkout.root.join(it).is_file()));
        if flagged.is_empty() {
            return Ok(flagged);
        }
        for arguments in [
            "update-index --no-assume-unchanged -z --stdin",
            "update-index --no-skip-worktree -z --stdin",
        ] {
            self.prepare_git(arguments).with_input(join_paths(&flagged)).run()?;
        }
        let modified = self.prepare_git("ls-files -z --modified").run()?;
        let modified = std::collections::HashSet::<_>::from_iter(split_records(&modified));
        flagged.retain(|path| modified.contains(path.as_os_str().as_bytes()));
        Ok(flagged)
    }
}
