//! Reads the diff of two trees. git lists the files, since it skips identical subtrees and libgit2
//! does not. libgit2 diffs their lines, on several threads.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use git2::{DiffLineType, FileMode, Oid, Patch};

use super::checkout::Checkout;
use super::status::{self, split_records};
use super::{Change, Content, FileDiff, Hunk, Line, LineKind};
use crate::error::{Error, Result};

/// A file above this size is listed without its lines.
pub(super) const MAX_FILE_BYTES: usize = 8 << 20;
/// Once a diff has this many lines, further files are listed without theirs.
const MAX_DIFF_LINES: usize = 1_000_000;
/// The minimum number of files that justifies opening the repository on another thread.
const FILES_PER_THREAD: usize = 16;

/// A file before and after. The id of a side that does not exist is zero.
pub(super) struct FilePair {
    change: Change,
    pub old: FileVersion,
    pub new: FileVersion,
}

pub(super) struct FileVersion {
    pub path: PathBuf,
    mode: u32,
    id: Oid,
}

pub(super) fn diff_trees(checkout: &Checkout, old: Oid, new: Oid) -> Result<Vec<FileDiff>> {
    let pairs = list_pairs(checkout, old, new)?;
    let (open_repository, empty) = (checkout.create_opener(), checkout.repo.blob(b"")?);
    let (next, lines) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let read_remaining = |repo: &git2::Repository| {
        let read = |pair: &FilePair| {
            let is_within_limit = lines.load(Relaxed) <= MAX_DIFF_LINES;
            let file = pair.to_file_diff(if is_within_limit {
                pair.read_content(repo, empty)?
            } else {
                Content::TooLarge
            });
            lines.fetch_add(file.iter_lines().count(), Relaxed);
            Ok(file)
        };
        std::iter::from_fn(|| pairs.get(next.fetch_add(1, Relaxed)))
            .map(read)
            .collect::<Result<Vec<_>>>()
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut files: Vec<FileDiff> = thread::scope(|scope| {
        let workers = 1..cores.min(pairs.len() / FILES_PER_THREAD);
        let workers: Vec<_> =
            workers.map(|_| scope.spawn(|| read_remaining(&open_repository()?))).collect();
        let mut files = read_remaining(&checkout.repo)?;
        for worker in workers {
            files.extend(worker.join().map_err(|_| Error::internal("Cannot read the diff."))??);
        }
        Result::<_>::Ok(files)
    })?;
    let pairs_by_path =
        HashMap::<_, _>::from_iter(pairs.iter().map(|it| (it.new.path.clone(), it)));
    for file in files.iter_mut().filter(|file| file.content == Content::Binary) {
        let pair = pairs_by_path[&file.path];
        if let Some(content) = pair.read_filtered_content(checkout) {
            *file = pair.to_file_diff(content);
        }
    }
    Ok(files)
}

pub(super) fn list_pairs(checkout: &Checkout, old: Oid, new: Oid) -> Result<Vec<FilePair>> {
    let list = || {
        checkout
            .create_gateway()
            .prepare_git("diff-tree -r -z --ignore-submodules=none")
            .with_id(old)
            .with_id(new)
    };
    // Rename detection reads deleted files, and an earlier snapshot has only the ids of large ones.
    let listing = list().with_flag("--find-renames").run().or_else(|_| list().run())?;
    let (mut records, format) = (split_records(&listing), checkout.repo.object_format());
    let mut pairs = Vec::new();
    // ":100644 100755 <old id> <new id> R90", and then a path, or two for a rename.
    while let Some(record) = records.next() {
        let mut read = || {
            let fields: Vec<_> =
                str::from_utf8(record).ok()?.strip_prefix(':')?.split(' ').collect();
            let [old_mode, new_mode, old_id, new_id, status_code] = fields[..] else { return None };
            let side = |path: &[u8], mode, id| {
                let (mode, id) = (u32::from_str_radix(mode, 8), Oid::from_str_ext(id, format));
                Some(FileVersion { path: status::parse_path(path), mode: mode.ok()?, id: id.ok()? })
            };
            let path = records.next()?;
            let (change, new_path) = match status_code.chars().next()? {
                'A' => (Change::Added, path),
                'D' => (Change::Deleted, path),
                'R' => (Change::Renamed { from: status::parse_path(path) }, records.next()?),
                _ => (Change::Modified, path),
            };
            let (old, new) = (side(path, old_mode, old_id)?, side(new_path, new_mode, new_id)?);
            Some(FilePair { change, old, new })
        };
        pairs.push(read().ok_or_else(|| Error::git("Cannot read what `git diff-tree` printed."))?);
    }
    Ok(pairs)
}

impl FilePair {
    /// The lines of a file that a filter such as git-crypt stores in binary form.
    fn read_filtered_content(&self, checkout: &Checkout) -> Option<Content> {
        let read = |side: &FileVersion| match side.id.is_zero() {
            true => Some(Vec::new()),
            false => side.has_filter(&checkout.repo).then(|| side.read_text(checkout))?,
        };
        let (old, new) = (read(&self.old)?, read(&self.new)?);
        let patch = Patch::from_buffers(&old, None, &new, None, None).ok()?;
        let hunks = (0..patch.num_hunks()).map(|index| read_hunk(&patch, index).ok());
        hunks.collect::<Option<_>>().map(Content::Text)
    }

    fn to_file_diff(&self, content: Content) -> FileDiff {
        let Self { change, old, new } = self;
        let differ = old.mode != new.mode && !old.id.is_zero() && !new.id.is_zero();
        let modes = differ.then_some((old.mode, new.mode));
        FileDiff { modes, ..FileDiff::new(new.path.clone(), change.clone(), content) }
    }

    fn read_content(&self, repo: &git2::Repository, empty: Oid) -> Result<Content> {
        let objects = repo.odb()?;
        let is_large = |side: &FileVersion| match objects.read_header(side.id) {
            Ok((size, _)) => size > MAX_FILE_BYTES,
            Err(_) => !side.id.is_zero() && side.mode != u32::from(FileMode::Commit),
        };
        if is_large(&self.old) || is_large(&self.new) {
            return Ok(Content::TooLarge);
        }
        let (old, new) = (self.old.read_blob(repo, empty)?, self.new.read_blob(repo, empty)?);
        let [old_path, new_path]: [&Path; 2] = [&self.old.path, &self.new.path];
        let mut options = git2::DiffOptions::new();
        let options = Some(options.indent_heuristic(true));
        let patch = Patch::from_blobs(&old, Some(old_path), &new, Some(new_path), options)?;
        // libgit2 does not look into a file that was only renamed.
        if patch.delta().flags().is_binary() || (old.id() == new.id() && new.is_binary()) {
            return Ok(Content::Binary);
        }
        (0..patch.num_hunks())
            .map(|index| read_hunk(&patch, index))
            .collect::<Result<_>>()
            .map(Content::Text)
    }
}

impl FileVersion {
    /// None for a side that does not exist, a submodule, a file above [`MAX_FILE_BYTES`], or one
    /// that is binary even after its smudge filter.
    pub fn read_text(&self, checkout: &Checkout) -> Option<Vec<u8>> {
        let repo = &checkout.repo;
        repo.odb().ok()?.read_header(self.id).ok().filter(|(size, _)| *size <= MAX_FILE_BYTES)?;
        let blob = repo.find_blob(self.id).ok()?;
        if !blob.is_binary() {
            return Some(blob.content().to_vec());
        }
        let smudge = checkout
            .create_gateway()
            .prepare_git("cat-file --filters")
            .with_option("--path", &self.path);
        let content = self.has_filter(repo).then(|| smudge.with_id(self.id).run().ok())??;
        (!content.contains(&0)).then_some(content)
    }

    fn has_filter(&self, repo: &git2::Repository) -> bool {
        repo.get_attr(&self.path, "filter", git2::AttrCheckFlags::default())
            .is_ok_and(|it| it.is_some())
    }

    /// A submodule gets the line that git shows for one.
    fn read_blob<'a>(&self, repo: &'a git2::Repository, empty: Oid) -> Result<git2::Blob<'a>> {
        let id = match self.id {
            id if id.is_zero() => empty,
            id if self.mode == u32::from(FileMode::Commit) => {
                repo.blob(format!("Subproject commit {id}\n").as_bytes())?
            }
            id => id,
        };
        Ok(repo.find_blob(id)?)
    }
}

fn read_hunk(patch: &Patch, index: usize) -> Result<Hunk> {
    let (hunk, length) = patch.hunk(index)?;
    let mut lines = Vec::with_capacity(length);
    for position in 0..length {
        let line = patch.line_in_hunk(index, position)?;
        let kind = match line.origin_value() {
            DiffLineType::Context => LineKind::Context,
            DiffLineType::Addition => LineKind::Added,
            DiffLineType::Deletion => LineKind::Removed,
            _ => continue,
        };
        let number = line.new_lineno().or(line.old_lineno()).unwrap_or(0);
        let terminated = line.content().strip_suffix(b"\n");
        let text = String::from_utf8_lossy(terminated.unwrap_or(line.content())).into_owned();
        lines.push(Line { kind, number, text, unterminated: terminated.is_none() });
    }
    Ok(Hunk { header: String::from_utf8_lossy(hunk.header()).trim_end().to_owned(), lines })
}
