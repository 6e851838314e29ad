//! The bytes and modes of a checkout's files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::report::{FailureKind, Result};

#[derive(Clone, PartialEq, Eq)]
pub struct FileState {
    pub is_symlink: bool,
    /// For a symlink, its target.
    pub content: Vec<u8>,
    pub mode: u32,
}

/// By path relative to the checkout.
pub type Snapshot = BTreeMap<PathBuf, FileState>;

/// Lists all but directories under `directory`, without entering those named in `excluded_names`.
pub fn list_files(directory: &Path, excluded_names: &[&str]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if excluded_names.iter().any(|name| entry.file_name() == *name) {
            continue;
        }
        if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
            files.extend(list_files(&entry.path(), excluded_names));
        } else {
            files.push(entry.path());
        }
    }
    files
}

/// Leaves out `.git`, and `.natamux`, which natamux writes.
pub fn take_snapshot(checkout: &Path) -> Snapshot {
    let read_file = |path: PathBuf| {
        let metadata = fs::symlink_metadata(&path).ok()?;
        let is_symlink = metadata.is_symlink();
        let content = if is_symlink {
            fs::read_link(&path).ok()?.into_os_string().into_vec()
        } else {
            fs::read(&path).ok()?
        };
        let state = FileState { is_symlink, content, mode: metadata.mode() & 0o7777 };
        Some((path.strip_prefix(checkout).unwrap().to_owned(), state))
    };
    list_files(checkout, &[".git", ".natamux"]).into_iter().filter_map(read_file).collect()
}

fn get_content<'a>(snapshot: &'a Snapshot, path: &Path) -> Option<(bool, &'a [u8])> {
    snapshot.get(path).map(|file| (file.is_symlink, &file.content[..]))
}

fn describe_file(snapshot: &Snapshot, path: &Path) -> String {
    snapshot.get(path).map_or("no file".to_owned(), |file| {
        let checksum = crc32fast::hash(&file.content);
        format!("{} bytes (CRC {checksum:08x}, mode {:o})", file.content.len(), file.mode)
    })
}

fn require_no_mismatch(
    kind: FailureKind,
    actual: &Snapshot,
    expected: &Snapshot,
    is_mismatch: impl Fn(&Path) -> bool,
) -> Result {
    let mut paths = BTreeSet::from_iter(actual.keys().chain(expected.keys()));
    paths.retain(|path| is_mismatch(path));
    let Some(path) = paths.first() else { return Ok(()) };
    Err(kind.with_message(format!(
        "{} files differ; {path:?}: expected {}, found {}",
        paths.len(),
        describe_file(expected, path),
        describe_file(actual, path)
    )))
}

pub fn compare_contents(actual: &Snapshot, expected: &Snapshot) -> Result {
    require_no_mismatch(FailureKind::FileContent, actual, expected, |path| {
        get_content(actual, path) != get_content(expected, path)
    })
}

pub fn compare_modes(actual: &Snapshot, expected: &Snapshot) -> Result {
    require_no_mismatch(FailureKind::FileMode, actual, expected, |path| {
        actual.get(path).zip(expected.get(path)).is_some_and(|(a, b)| a.mode != b.mode)
    })
}

/// Each path must be as it was `before` a command, or as it is to be `after` it.
pub fn check_no_truncation(actual: &Snapshot, before: &Snapshot, after: &Snapshot) -> Result {
    require_no_mismatch(FailureKind::Truncation, actual, before, |path| {
        ![get_content(before, path), get_content(after, path)].contains(&get_content(actual, path))
    })
}
