//! Walks and writes the files of a checkout without following a symbolic link out of it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::{Context, Result};
use crate::platform::fs::{copy_entry, ignore_missing};

/// Visits `starts` and what is under them, as paths relative to `root`. `visit` says whether to
/// enter a directory.
pub(super) fn walk_tree(
    root: &Path,
    starts: impl IntoIterator<Item = PathBuf>,
    mut visit: impl FnMut(&Path, &fs::Metadata) -> Result<bool>,
) -> Result<()> {
    let mut pending = Vec::from_iter(starts);
    while let Some(path) = pending.pop() {
        let full_path = root.join(&path);
        let describe_action = || format!("read {}", full_path.display());
        let metadata = match full_path.symlink_metadata() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
            other => other.context(describe_action())?,
        };
        if visit(&path, &metadata)? && metadata.is_dir() {
            for entry in fs::read_dir(&full_path).context(describe_action())? {
                pending.push(path.join(entry.context(describe_action())?.file_name()));
            }
        }
    }
    Ok(())
}

/// The part of `path` that blocks a new file there: `path` itself, or a file or a link in the
/// position of one of its parent directories.
pub(super) fn find_blocking_path<'a>(root: &Path, path: &'a Path) -> Option<&'a Path> {
    let parts = path.ancestors().filter(|part| !part.is_empty());
    let is_blocking = |part: &&Path| {
        root.join(part).symlink_metadata().is_ok_and(|metadata| *part == path || !metadata.is_dir())
    };
    parts.filter(is_blocking).last()
}

/// Whether `path` is a file or a link, reached through no link.
pub(super) fn has_file(root: &Path, path: &Path) -> bool {
    find_blocking_path(root, path) == Some(path)
        && root.join(path).symlink_metadata().is_ok_and(|metadata| !metadata.is_dir())
}

/// Deletes the directories above `path` that are empty, as git does when it deletes a file.
pub(super) fn remove_empty_parents(root: &Path, path: &Path) {
    if find_blocking_path(root, path).is_none() {
        let parents = path.ancestors().skip(1).filter(|parent| !parent.is_empty());
        let remove = |parent| ignore_missing(fs::remove_dir(root.join(parent))).map(drop);
        let _not_empty = parents.into_iter().try_for_each(remove);
    }
}

/// Creates the parent directories of `path`, and returns its absolute path.
pub(super) fn create_parents(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let full_path = root.join(path);
    fs::create_dir_all(full_path.parent().unwrap_or(root))?;
    Ok(full_path)
}

/// Like [`create_parents`], but first deletes the file, link or empty directory that blocks `path`.
pub(super) fn clear_destination(root: &Path, path: &Path) -> io::Result<PathBuf> {
    if let Some(blocking_path) = find_blocking_path(root, path).map(|part| root.join(part)) {
        let is_dir = blocking_path.symlink_metadata()?.is_dir();
        if is_dir { fs::remove_dir(blocking_path) } else { fs::remove_file(blocking_path) }?;
    }
    create_parents(root, path)
}

/// Copies the file or link at `path` from `from_root` to `to_root`.
pub(super) fn copy_between_roots(from_root: &Path, to_root: &Path, path: &Path) -> Result<()> {
    let from = from_root.join(path);
    let copy = clear_destination(to_root, path).and_then(|to| copy_entry(&from, &to));
    copy.context(format_args!("copy {}", from.display()))
}
