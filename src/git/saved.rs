//! What the repository keeps of a removed worktree, in `saved/` in the branch's metadata directory:
//! its commits as an [`Archive`], its git directory, the branch's reflog and a manifest. The files
//! are in the trash.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use git2::Oid;
use serde::{Deserialize, Serialize};

use super::archive::Archive;
use super::gateway::Gateway;
use super::registration::Registration;
use super::repository::open_repository;
use super::{ObjectId, Worktree, branch, files};
use crate::error::{Context, Result};
use crate::platform::fs::{delete_tree, ignore_missing, write_atomically};

const MANIFEST: &str = "manifest.json";
const BRANCH_REFLOG: &str = "branch-reflog";
/// Entries of a git directory that are large, or that name no commit of the worktree's own.
const UNSCANNED_ENTRIES: [&str; 5] = ["modules", "index", "FETCH_HEAD", "lfs", "reftable"];

/// It exists once the archive is complete.
#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    /// None if the branch had been deleted.
    pub tip: Option<ObjectId>,
    /// The name of the worktree's git directory under `.git/worktrees/`.
    pub registration_name: Option<String>,
    /// False if the worktree's directory had been deleted.
    pub has_files: bool,
}

pub(super) struct SavedWork<'a> {
    repo: &'a git2::Repository,
    branch: &'a str,
    pub archive: Archive<'a>,
}

impl<'a> SavedWork<'a> {
    pub fn new(repo: &'a git2::Repository, branch: &'a str) -> Self {
        Self { repo, branch, archive: Archive::new(repo, branch, "saved") }
    }

    /// Where the worktree's git directory is kept.
    pub fn get_git_directory(&self) -> PathBuf {
        self.archive.directory.join("git-directory")
    }

    pub fn read_manifest(&self) -> Result<Option<Manifest>> {
        let path = self.archive.directory.join(MANIFEST);
        let action = format!("read {}", path.display());
        let bytes = ignore_missing(fs::read(&path)).context(&action)?;
        bytes.map(|bytes| serde_json::from_slice(&bytes).context(&action)).transpose()
    }

    /// Archives `start`, the branch, and every commit that the reflogs or an open operation name.
    pub fn write(
        &self,
        git: Gateway,
        worktree: &Worktree,
        start: &ObjectId,
        registration: Option<&Registration>,
        has_files: bool,
    ) -> Result<()> {
        let (repo, name) = (self.repo, branch::get_reference_name(self.branch)?);
        let git_directory = registration.map(|it| it.git_directory.as_path());
        let tip = branch::find_tip(repo, self.branch)?;
        let mut commits = BTreeSet::from_iter(tip.into_iter().chain(start.resolve(repo)));
        let linked = open_repository(&worktree.path).ok();
        let head_reflog = linked.as_ref().and_then(|linked| linked.reflog("HEAD").ok());
        for reflog in repo.reflog(&name).into_iter().chain(head_reflog) {
            commits.extend(reflog.iter().map(|entry| entry.id_new()));
        }
        if let Some(git_directory) = git_directory {
            commits.extend(scan_for_object_ids(git_directory, repo.object_format())?);
        }
        commits.retain(|id| repo.find_commit(*id).is_ok());
        self.archive.write(git, &Vec::from_iter(commits), git_directory)?;

        let directory = &self.archive.directory;
        if let Ok(reflog) = fs::read(repo.commondir().join("logs").join(name)) {
            write_atomically(&directory.join(BRANCH_REFLOG), &reflog, 0o600)?;
        }
        let registration_name = git_directory.and_then(|it| Some(it.file_name()?.to_str()?.into()));
        let manifest = Manifest { tip: tip.map(Into::into), registration_name, has_files };
        let manifest = serde_json::to_vec(&manifest).context("encode a manifest")?;
        write_atomically(&directory.join(MANIFEST), &manifest, 0o600)
    }

    /// `push --force-if-includes` reads the reflog to learn which remote commits were ours.
    pub fn restore_branch_reflog(&self) -> Result<()> {
        let Ok(reflog) = fs::read(self.archive.directory.join(BRANCH_REFLOG)) else {
            return Ok(());
        };
        let path =
            self.repo.commondir().join("logs").join(branch::get_reference_name(self.branch)?);
        write_atomically(&path, &reflog, 0o644)
    }

    pub fn delete(&self, git: Gateway) -> Result<()> {
        delete_tree(&self.archive.directory.join(MANIFEST)).context("delete a manifest")?;
        self.archive.delete(git)
    }
}

/// The ids in HEAD, its reflog, per-worktree references, and the state of a rebase or a merge.
fn scan_for_object_ids(git_directory: &Path, format: git2::ObjectFormat) -> Result<Vec<Oid>> {
    let mut ids = Vec::new();
    files::walk_tree(git_directory, [PathBuf::new()], |path, metadata| {
        let is_scanned = !UNSCANNED_ENTRIES.iter().any(|name| path == Path::new(name));
        if is_scanned && metadata.is_file() {
            let content = ignore_missing(fs::read(git_directory.join(path)));
            let content = content.context(format_args!("read {}", path.display()))?;
            let content = content.unwrap_or_default();
            let tokens = content.split(|byte| !byte.is_ascii_hexdigit());
            let tokens = tokens.filter(|token| matches!(token.len(), 40 | 64));
            ids.extend(
                tokens.filter_map(|it| Oid::from_str_ext(str::from_utf8(it).ok()?, format).ok()),
            );
        }
        Ok(is_scanned)
    })?;
    Ok(ids)
}
