//! Holds the directories of removed worktrees. A rename takes one there in a single step, and keeps
//! its modes, ignored files and nested repositories.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::{Context, Error, Result};
use crate::platform::fs::{
    create_private_directory, delete_tree, entry_exists, list_directory, measure_disk_usage,
};

/// The trash beside a worktree that is on another file system than the main trash.
const SIBLING_TRASH: &str = ".natamux-trash";
/// The subdirectory of a trash whose entries are pending deletion.
const GARBAGE: &str = ".garbage";

/// The slot of one worktree in the trash.
#[derive(Debug, Clone)]
pub struct TrashSlot {
    name: String,
    /// In order of preference.
    candidates: [PathBuf; 2],
}

impl TrashSlot {
    /// `name` must be unique within the directory `trash`.
    pub fn new(trash: &Path, name: &str, worktree: &Path) -> Self {
        Self {
            name: name.to_owned(),
            candidates: [trash.join(name), worktree.with_file_name(SIBLING_TRASH).join(name)],
        }
    }

    /// The directory of the removed worktree, if the slot holds one.
    pub fn find_files(&self) -> Option<&Path> {
        self.candidates.iter().find(|path| entry_exists(path)).map(PathBuf::as_path)
    }

    /// Whether `path` lies in the removed worktree.
    pub fn contains(&self, path: &Path) -> bool {
        self.candidates.iter().any(|candidate| path.starts_with(candidate))
    }

    /// Moves the directory `worktree` into the slot.
    pub fn store(&self, worktree: &Path) -> Result<()> {
        let rename = |destination: &Path| {
            destination.parent().map_or(Ok(()), create_private_directory)?;
            fs::rename(worktree, destination)
        };
        let [preferred, sibling] = &self.candidates;
        let moved = match rename(preferred) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                // The sibling may lie inside another checkout.
                rename(sibling)
                    .map(|()| drop(fs::write(sibling.with_file_name(".gitignore"), "*\n")))
            }
            other => other,
        };
        moved.context(format_args!("move {} to the trash", worktree.display()))
    }

    /// Moves the stored directory to `worktree`, which must be absent or empty.
    pub fn retrieve(&self, worktree: &Path) -> Result<()> {
        let Some(files) = self.find_files() else { return Ok(()) };
        let moved = worktree.parent().map_or(Ok(()), fs::create_dir_all);
        moved.and_then(|()| fs::rename(files, worktree)).context(format_args!(
            "move {} to {}",
            files.display(),
            worktree.display()
        ))
    }

    /// Marks `path`, relative to the stored directory, for [`Self::delete_garbage`].
    pub(super) fn discard(&self, path: &Path) -> io::Result<()> {
        let Some(files) = self.find_files() else { return Ok(()) };
        let garbage = files.with_file_name(GARBAGE);
        create_private_directory(&garbage)?;
        let source = PathBuf::from_iter(files.join(path).components());
        fs::rename(source, garbage.join(format!("{}.{}", self.name, uuid::Uuid::new_v4())))
    }

    /// Deletes what was discarded from any slot of the same trash. It is an error only if something
    /// of this slot remains.
    pub fn delete_garbage(&self) -> Result<()> {
        let directories = self.candidates.iter().map(|path| path.with_file_name(GARBAGE));
        let mut failures = Vec::new();
        for path in directories.flat_map(|directory| list_directory(&directory)) {
            let is_own = path.file_stem().is_some_and(|stem| stem == self.name.as_str());
            if let (Err(cause), true) = (delete_tree(&path), is_own) {
                failures.push(format!("Cannot delete everything in {}: {cause}", path.display()));
            }
        }
        match failures.is_empty() {
            true => Ok(()),
            false => Err(Error::io(failures.join("\n"))
                .with_hint("The next `prune` or `remove` tries again.")),
        }
    }

    /// Empties the slot in one step. [`Self::delete_garbage`] then frees the space.
    pub fn clear(&self) -> Result<()> {
        // On a full disk, even the garbage directory cannot be created.
        let delete = |_| self.find_files().map_or(Ok(()), delete_tree);
        self.discard(Path::new("")).or_else(delete).context("delete the files of a removed task")
    }

    pub fn measure_size(&self) -> u64 {
        self.find_files().map_or(0, measure_disk_usage)
    }
}
