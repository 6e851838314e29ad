//! Reads what differs between HEAD, the index and the files of a checkout. It runs git, as libgit2
//! supports neither the user's filters nor sparse checkouts.

use std::ffi::OsStr;
use std::path::PathBuf;

use super::gateway::Gateway;
use crate::error::Result;
use crate::platform::unix::OsStrExt;
use crate::text;

pub(super) struct Entry {
    /// The two letters of `git status --porcelain`.
    code: [u8; 2],
    pub path: PathBuf,
}

impl Entry {
    pub fn is_ignored(&self) -> bool {
        self.code == *b"!!"
    }

    pub fn is_untracked(&self) -> bool {
        self.code == *b"??"
    }

    pub fn is_tracked(&self) -> bool {
        !self.is_ignored() && !self.is_untracked()
    }

    pub fn is_unstaged(&self) -> bool {
        self.is_tracked() && self.code[1] != b' '
    }

    pub fn is_unmerged(&self) -> bool {
        self.code.contains(&b'U') || matches!(&self.code, b"AA" | b"DD")
    }
}

/// Every change, each untracked file, and ignored paths without what is under them.
pub(super) fn read_status(git: Gateway) -> Result<Vec<Entry>> {
    let listing = git
        .prepare_git(
            "status --porcelain -z --no-renames -uall --ignored=matching --ignore-submodules=none",
        )
        .run()?;
    let entry = |record: &[u8]| match record {
        [index, file, b' ', name @ ..] => {
            Some(Entry { code: [*index, *file], path: parse_path(name) })
        }
        _ => None,
    };
    Ok(split_records(&listing).filter_map(entry).collect())
}

/// Formats the first few of `paths`, for a message.
pub fn format_paths(paths: &[PathBuf]) -> String {
    const MAX_LISTED_PATHS: usize = 20;
    let names = paths
        .iter()
        .take(MAX_LISTED_PATHS)
        .map(|path| text::to_single_line(&path.to_string_lossy(), 300));
    let names = names.collect::<Vec<_>>().join(", ");
    match paths.len().saturating_sub(MAX_LISTED_PATHS) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}

/// Splits the output of a git command that was run with `-z`.
pub(super) fn split_records(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// The inverse of [`split_records`], for commands that read paths under `-z`.
pub(super) fn join_paths<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths
        .into_iter()
        .flat_map(|path| path.as_os_str().as_bytes().iter().chain(b"\0"))
        .copied()
        .collect()
}

pub(super) fn parse_path(name: &[u8]) -> PathBuf {
    OsStr::from_bytes(name.trim_suffix(b"/")).into()
}
