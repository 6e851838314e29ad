//! Snapshots of a checkout's files. Their objects go to a private store outside the repository,
//! which keeps only the snapshots that are still needed, so that diffs do not accumulate data.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use git2::{ObjectType, Oid};
use serde::{Deserialize, Serialize};

use super::ObjectId;
use super::tree_diff::MAX_FILE_BYTES;
use crate::error::{Context, Result};
use crate::platform::fs::{
    create_private_directory, delete_tree, list_directory, write_atomically,
};
use crate::platform::unix::OsStrExt;

/// An uncompressed loose object is at most this much larger than its content.
const LOOSE_OBJECT_OVERHEAD: u64 = 64 << 10;

/// A checkout's files at one point in time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub tree: ObjectId,
    /// The fork point at that time.
    pub fork: ObjectId,
}

/// The snapshots of one checkout: a bare repository that borrows the real one's objects.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SnapshotStore {
    pub directory: PathBuf,
    /// The snapshots to keep, besides the newest.
    pub retained: Vec<Snapshot>,
}

/// Exclusive access to a store. Dropping it deletes the objects that `retained_trees` do not need.
pub(super) struct OpenStore {
    repo: git2::Repository,
    pub retained_trees: Vec<Oid>,
    _lock: File,
}

impl SnapshotStore {
    pub(super) fn open(&self, source: &git2::Repository) -> Result<OpenStore> {
        let directory = &self.directory;
        let lock = create_private_directory(&directory.join("refs"))
            .and_then(|()| File::create(directory.join("lock")))
            .and_then(|file| file.lock().map(|()| file))
            .context(format_args!("lock {}", directory.display()))?;
        let config: &[u8] = match source.object_format() {
            git2::ObjectFormat::Sha1 => b"[core]\nbare = true\n",
            _ => b"[core]\nbare = true\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n",
        };
        let alternates =
            [source.commondir().join("objects").as_os_str().as_bytes(), b"\n"].concat();
        let head = b"ref: refs/heads/none\n";
        for (name, content) in
            [("config", config), ("objects/info/alternates", &alternates), ("HEAD", head)]
        {
            let path = directory.join(name);
            if !fs::read(&path).is_ok_and(|found| found == content) {
                write_atomically(&path, content, 0o600)?;
            }
        }
        let repo = git2::Repository::open_bare(directory)?;
        let retained_trees =
            self.retained.iter().filter_map(|it| it.tree.resolve(&repo).ok()).collect();
        Ok(OpenStore { repo, retained_trees, _lock: lock })
    }
}

impl OpenStore {
    pub fn get_directory(&self) -> &Path {
        self.repo.path()
    }

    /// A file that is too large for a diff to show its lines is kept only as an id.
    fn collect_garbage(&self) -> Result<()> {
        let objects = self.get_directory().join("objects");
        let mut garbage = HashMap::new();
        for directory in list_directory(&objects).filter(|it| !it.ends_with("info")) {
            let prefix = directory.file_name().unwrap_or_default().to_string_lossy().into_owned();
            garbage.extend(list_directory(&directory).map(|file| {
                (format!("{prefix}{}", file.file_name().unwrap_or_default().display()), file)
            }));
        }
        let mut pending = self.retained_trees.clone();
        while let Some(tree) = pending.pop() {
            // Everything below a tree of the real repository is in the real repository too.
            if garbage.remove(&tree.to_string()).is_none() {
                continue;
            }
            for entry in &self.repo.find_tree(tree)? {
                let name = entry.id().to_string();
                let is_small = |file: &PathBuf| {
                    let limit = MAX_FILE_BYTES as u64 + LOOSE_OBJECT_OVERHEAD;
                    file.metadata().is_ok_and(|metadata| metadata.len() <= limit)
                };
                if entry.kind() == Some(ObjectType::Tree) {
                    pending.push(entry.id());
                } else if garbage.get(&name).is_some_and(is_small) {
                    garbage.remove(&name);
                }
            }
        }
        for file in garbage.values() {
            delete_tree(file).context("delete an old snapshot")?;
            let _ = file.parent().map(fs::remove_dir);
        }
        Ok(())
    }
}

impl Drop for OpenStore {
    fn drop(&mut self) {
        if let Err(error) = self.collect_garbage() {
            tracing::warn!("{error}");
        }
    }
}
