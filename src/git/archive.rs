//! Keeps commits in a pack outside the object database, where no push can publish them and no
//! garbage collection can drop them.
//!
//! The pack omits what a remote-tracking branch has. References under `refs/natamux/base/` keep
//! those commits, which are published already.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use git2::Oid;

use super::fork::create_internal_commit;
use super::gateway::Gateway;
use super::repository::get_metadata_path;
use crate::error::{Context, Result};
use crate::platform::fs::{
    create_private_directory, delete_tree, link_or_copy, list_directory, write_atomically,
};

const PACK: &str = "objects.pack";
/// The ids of the pack's objects, one on each line.
const OBJECT_LIST: &str = "objects.txt";
/// Hard links to the git-lfs objects that the pack's pointers name.
const LFS_OBJECTS: &str = "lfs";
const MAX_LFS_POINTER_BYTES: usize = 1024;

/// A pushed task branch is deleted when its pull request is merged, so it counts as unpublished.
const LIST_OBJECTS: &str = "rev-list --objects-edge --no-object-names --single-worktree --stdin \
    --not --exclude=*/natamux/* --remotes --not";

pub(super) struct Archive<'a> {
    repo: &'a git2::Repository,
    pub directory: PathBuf,
    reference_prefix: String,
}

impl<'a> Archive<'a> {
    /// The archive called `name` in the metadata directory of `branch`. It may not exist.
    pub fn new(repo: &'a git2::Repository, branch: &str, name: &str) -> Self {
        let directory = get_metadata_path(repo.commondir(), branch).join(name);
        Self { repo, directory, reference_prefix: format!("refs/natamux/base/{branch}/{name}-") }
    }

    /// Stores the history of `commits`, and what the index of `git_directory` refers to.
    pub fn write(&self, git: Gateway, commits: &[Oid], git_directory: Option<&Path>) -> Result<()> {
        // As parents of one commit, published ones among `commits` are listed as edges.
        let root = create_internal_commit(
            self.repo,
            "Saved",
            self.repo.treebuilder(None)?.write()?,
            commits,
        )?;
        let mut list = git.prepare_git(LIST_OBJECTS).with_input(format!("{root}\n").into());
        if let Some(git_directory) = git_directory {
            list = list.with_flag("--indexed-objects").with_env("GIT_DIR", git_directory);
        }
        let listing = list.read_text()?;
        let (edges, objects): (Vec<_>, Vec<_>) =
            listing.lines().partition(|it| it.starts_with('-'));
        let edges = std::collections::BTreeSet::from_iter(edges.iter().map(|edge| &edge[1..]));
        let prefix = &self.reference_prefix;
        update_references(git, edges.iter().map(|id| format!("update {prefix}{id} {id}\n")))?;

        let action = format!("write {}", self.directory.join(PACK).display());
        create_private_directory(&self.directory).context(&action)?;
        self.link_lfs_objects(&objects).context(&action)?;
        let objects = objects.join("\n") + "\n";
        let (mut input, pack) = tempfile::tempfile_in(&self.directory)
            .and_then(|input| Ok((input, tempfile::NamedTempFile::new_in(&self.directory)?)))
            .context(&action)?;
        input.write_all(objects.as_bytes()).context(&action)?;
        git.prepare_git(
            "pack-objects --quiet --stdout --delta-base-offset --window=0 --compression=1",
        )
        .with_input_file(input)
        .with_output_file(pack.reopen().context(&action)?)
        .run()?;
        pack.as_file().sync_all().context(&action)?;
        pack.persist(self.directory.join(PACK)).context(&action)?;
        write_atomically(&self.directory.join(OBJECT_LIST), objects.as_bytes(), 0o600)
    }

    /// Unpacks the objects that git has pruned since [`Self::write`].
    pub fn load(&self, git: Gateway) -> Result<()> {
        let (database, format) = (self.repo.odb()?, self.repo.object_format());
        let is_present = |id| Oid::from_str_ext(id, format).is_ok_and(|id| database.exists(id));
        let listing = fs::read_to_string(self.directory.join(OBJECT_LIST)).unwrap_or_default();
        if listing.is_empty() || !listing.lines().all(is_present) {
            let path = self.directory.join(PACK);
            let pack = File::open(&path).context(format_args!("read {}", path.display()))?;
            git.prepare_git("unpack-objects -q").with_input_file(pack).run()?;
        }
        for file in list_directory(&self.directory.join(LFS_OBJECTS)) {
            let hash = file.file_name().unwrap_or_default().to_string_lossy();
            if let Some(destination) = self.get_lfs_path(&hash).filter(|path| !path.exists()) {
                let linked = destination.parent().map_or(Ok(()), fs::create_dir_all);
                linked
                    .and_then(|()| link_or_copy(&file, &destination))
                    .context("restore an LFS object")?;
            }
        }
        Ok(())
    }

    /// `git lfs prune` deletes the content of pointers that no reference reaches.
    fn link_lfs_objects(&self, object_ids: &[&str]) -> std::io::Result<()> {
        let database = self.repo.odb().ok().filter(|_| self.repo.commondir().join("lfs").is_dir());
        let Some(database) = database else { return Ok(()) };
        let read_hash = |id: &&str| {
            let id = Oid::from_str_ext(id, self.repo.object_format()).ok()?;
            database.read_header(id).ok().filter(|(size, _)| *size < MAX_LFS_POINTER_BYTES)?;
            let blob = self.repo.find_blob(id).ok()?;
            let mut lines = str::from_utf8(blob.content()).ok()?.lines();
            lines.find_map(|line| line.strip_prefix("oid sha256:")).map(str::to_owned)
        };
        let directory = self.directory.join(LFS_OBJECTS);
        for hash in object_ids.iter().filter_map(read_hash) {
            if let Some(source) = self.get_lfs_path(&hash).filter(|path| path.is_file())
                && !directory.join(&hash).exists()
            {
                create_private_directory(&directory)?;
                link_or_copy(&source, &directory.join(&hash))?;
            }
        }
        Ok(())
    }

    /// None unless `hash` is a SHA-256 in hexadecimal.
    fn get_lfs_path(&self, hash: &str) -> Option<PathBuf> {
        (hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| {
            self.repo.commondir().join("lfs/objects").join(&hash[..2]).join(&hash[2..4]).join(hash)
        })
    }

    pub fn delete(&self, git: Gateway) -> Result<()> {
        delete_tree(&self.directory)
            .context(format_args!("delete {}", self.directory.display()))?;
        delete_references(git, self.repo, &format!("{}*", self.reference_prefix))
    }
}

/// Deletes the references that match `glob`.
pub(super) fn delete_references(git: Gateway, repo: &git2::Repository, glob: &str) -> Result<()> {
    let mut references = repo.references_glob(glob)?;
    // One command for each, as a list on the standard input would need space on a full disk.
    references.names().try_for_each(|name| {
        git.prepare_git("update-ref -d").with_operands([name?]).run().map(drop)
    })
}

fn update_references(git: Gateway, commands: impl Iterator<Item = String>) -> Result<()> {
    let commands = String::from_iter(commands);
    if !commands.is_empty() {
        git.prepare_git("update-ref --stdin").with_input(commands.into()).run()?;
    }
    Ok(())
}
