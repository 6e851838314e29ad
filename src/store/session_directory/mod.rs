//! A task's documents and root files in its worktree. Agents can modify, delete or replace any of
//! them, so the store remains the source of truth. All functions are blocking.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::inbox::{Cursor, Inbox};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::platform::directory::{Directory, EntryType};
use crate::platform::fs::ignore_missing;
use crate::platform::unix::{FileExt, MetadataExt};
use crate::task::{TaskId, Timestamp};
use crate::text::to_single_line;
use crate::workflow::{Files, Run, root_file};

/// The parent of the session directories, relative to the worktree root.
pub const SESSIONS: &str = crate::git::SESSIONS_DIRECTORY;
const IGNORE_FILE: &str = ".gitignore";
const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
const MAX_LOG_BYTES: u64 = 1 << 20;
const MAX_ENTRIES: usize = 5000;
const MAX_DEPTH: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SessionDirectory {
    worktree: PathBuf,
    task: TaskId,
}

#[derive(Clone, Copy, PartialEq)]
enum OnMissing {
    Fail,
    Create,
}

/// Changes when a call is appended or the directory is no longer intact.
#[derive(PartialEq)]
pub struct MetadataFingerprint([Option<(u64, u64, i64, i64)>; 3]);

impl SessionDirectory {
    /// Performs no I/O.
    pub fn new(worktree: impl Into<PathBuf>, task: TaskId) -> Self {
        Self { worktree: worktree.into(), task }
    }

    /// The inverse of [`Self::get_path`].
    pub fn from_path(path: &Path) -> Option<Self> {
        let task = path.file_name()?.to_str()?.parse().ok()?;
        Some(Self::new(path.ancestors().nth(SESSIONS.split('/').count() + 1)?, task))
            .filter(|directory| directory.get_path() == path)
    }

    pub fn get_path(&self) -> PathBuf {
        self.worktree.join(SESSIONS).join(self.task.to_string())
    }

    /// Far cheaper than reading the inbox.
    pub fn read_fingerprint(&self) -> MetadataFingerprint {
        let path = self.get_path();
        let files = [
            path.join(root_file::TOOL_EVENTS),
            path.join(root_file::STATE),
            path.with_file_name(IGNORE_FILE),
        ];
        MetadataFingerprint(files.map(|file| {
            let metadata = file.symlink_metadata().ok()?;
            Some((metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
        }))
    }

    /// False before the first [`Self::restore_files`], and after commands like `git clean -fdx`.
    pub fn is_intact(&self) -> bool {
        let is_ignored = self
            .open_sessions_directory(OnMissing::Fail)
            .and_then(|it| it.open_for_reading(IGNORE_FILE))
            .is_ok();
        is_ignored && matches!(self.open_file(root_file::STATE), Ok(Some(_)))
    }

    /// Creates the directory and its missing files. Existing `documents` are not overwritten, since
    /// an agent may be editing them.
    pub fn restore_files(&self, run: &Run, documents: &Files, now: Timestamp) -> Result<()> {
        for directory in run.workflow().list_directories() {
            self.with_parent_directory(directory, OnMissing::Create, create_directory)
                .context(self.describe_action("create", directory))?;
        }
        for (path, text) in documents {
            if !matches!(self.open_file(path), Ok(Some(_))) {
                self.write_file(path, text)?;
            }
        }
        self.append_lines(root_file::TOOL_EVENTS, "")?;
        if !matches!(self.open_file(root_file::TOOL_EVENT_STATE), Ok(Some(_))) {
            Inbox::new(self).write_cursor(&Cursor::default())?;
        }
        self.append_log(
            now,
            &format!("session directory written for workflow {}", run.workflow().name()),
        )?;
        self.write_projections(run, false, now)
    }

    /// Updates the root files from `run`, and logs newly created files.
    pub fn write_projections(&self, run: &Run, is_interrupted: bool, now: Timestamp) -> Result<()> {
        for (path, text) in run.render_projections(is_interrupted) {
            if self.read_file(path).ok().flatten().as_ref() != Some(&text) {
                self.write_file(path, &text)?;
            }
        }
        self.log_new_files(now)
    }

    /// None if there is no such file.
    pub fn read_file(&self, path: &str) -> Result<Option<String>> {
        let Some(file) = self.open_file(path)? else { return Ok(None) };
        let (mut bytes, action) = (Vec::new(), self.describe_action("read", path));
        file.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut bytes).context(&action)?;
        if bytes.len() as u64 > MAX_DOCUMENT_BYTES {
            return Err("it is larger than the limit of 4 MiB")
                .context_as(ErrorKind::Limit, action);
        }
        String::from_utf8(bytes)
            .map(Some)
            .map_err(|_| "it is not UTF-8 text")
            .context_as(ErrorKind::InvalidInput, action)
    }

    /// Reads those of `paths` that exist.
    pub fn read_files(&self, paths: &[String]) -> Result<Files> {
        let (mut files, mut errors) = (Files::new(), Vec::new());
        for path in paths {
            match self.read_file(path) {
                Ok(text) => files.extend(text.map(|text| (path.clone(), text))),
                Err(error) => errors.push(error.message),
            }
        }
        if errors.is_empty() {
            return Ok(files);
        }
        Err(Error::invalid_input(errors.join("\n"))
            .with_hint("Write it as a plain text file, then try again."))
    }

    /// Atomic. Creates parent directories, and replaces a symlink instead of following it.
    pub fn write_file(&self, path: &str, text: &str) -> Result<()> {
        self.with_parent_directory(path, OnMissing::Create, |parent, name| {
            parent.write_atomically(name, text.as_bytes())
        })
        .context(self.describe_action("write", path))
    }

    pub fn remove_file(&self, path: &str) -> Result<()> {
        let removed = self.with_parent_directory(path, OnMissing::Fail, Directory::remove_file);
        ignore_missing(removed).map(drop).context(self.describe_action("remove", path))
    }

    /// Appends to `orchestrator.log`, dropping its older half when it exceeds `MAX_LOG_BYTES`.
    pub fn append_log(&self, now: Timestamp, message: &str) -> Result<()> {
        let line = format!("{} {}\n", format_local_time(now), to_single_line(message, 2000));
        let size = self.append_lines(root_file::LOG, &line)?;
        if size <= MAX_LOG_BYTES {
            return Ok(());
        }
        let Some(file) = self.open_file(root_file::LOG)? else { return Ok(()) };
        let mut tail = vec![0; MAX_LOG_BYTES as usize / 2];
        let start = size - tail.len() as u64;
        file.read_exact_at(&mut tail, start)
            .context(self.describe_action("truncate", root_file::LOG))?;
        let tail = String::from_utf8_lossy(&tail);
        self.write_file(
            root_file::LOG,
            tail.split_once('\n').map_or("", |(_, complete_lines)| complete_lines),
        )
    }

    /// The paths of the regular files that stages and agents wrote, sorted.
    pub fn list_documents(&self) -> Result<Vec<String>> {
        let mut paths = self.list_files()?;
        paths.retain(|path| !root_file::RESERVED.contains(&path.as_str()));
        Ok(paths)
    }

    pub(super) fn open_file(&self, path: &str) -> Result<Option<File>> {
        ignore_missing(self.with_parent_directory(
            path,
            OnMissing::Fail,
            Directory::open_for_reading,
        ))
        .context(self.describe_action("read", path))
    }

    /// Appends `lines` in one write, so that writers do not interleave. Returns the new file size.
    pub(super) fn append_lines(&self, path: &str, lines: &str) -> Result<u64> {
        let append = |parent: &Directory, name: &str| {
            let mut file = parent.open_for_appending(name)?;
            let mut last = *b"\n";
            file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
            // A killed writer leaves a partial line, which must be terminated first.
            let gap = if last == *b"\n" || lines.is_empty() { "" } else { "\n" };
            file.write_all(format!("{gap}{lines}").as_bytes())?;
            Ok(file.metadata()?.len())
        };
        self.with_parent_directory(path, OnMissing::Create, append)
            .context(self.describe_action("write", path))
    }

    fn log_new_files(&self, now: Timestamp) -> Result<()> {
        let log = root_file::CREATED_FILES;
        // An unreadable log is recreated.
        let logged = self
            .read_file(log)
            .or_else(|_| self.remove_file(log).map(|()| None))?
            .unwrap_or_default();
        let logged: BTreeSet<_> =
            logged.lines().filter_map(|it| it.splitn(3, ' ').nth(2)).collect();
        let mut files = self.list_files()?;
        files.retain(|path| path != log && !logged.contains(path.as_str()));
        let time = format_local_time(now);
        let lines: String = files.iter().map(|path| format!("{time} {path}\n")).collect();
        if lines.is_empty() { Ok(()) } else { self.append_lines(log, &lines).map(drop) }
    }

    fn list_files(&self) -> Result<Vec<String>> {
        let (mut files, mut remaining_entries) = (Vec::new(), MAX_ENTRIES);
        let listed = self
            .open_subdirectory(std::iter::empty(), OnMissing::Fail)
            .and_then(|root| collect_files(&root, "", &mut remaining_entries, &mut files));
        ignore_missing(listed).context(self.describe_action("list", ""))?;
        files.sort();
        Ok(files)
    }

    fn open_sessions_directory(&self, on_missing: OnMissing) -> io::Result<Directory> {
        let step = |parent: Directory, name| match on_missing {
            OnMissing::Fail => parent.open_child(name),
            OnMissing::Create => parent.create_child(name),
        };
        let sessions = SESSIONS.split('/').try_fold(Directory::open(&self.worktree)?, step)?;
        if on_missing == OnMissing::Create && sessions.open_for_reading(IGNORE_FILE).is_err() {
            sessions.write_atomically(IGNORE_FILE, b"*\n")?;
        }
        Ok(sessions)
    }

    fn open_subdirectory<'a>(
        &self,
        names: impl Iterator<Item = &'a str>,
        on_missing: OnMissing,
    ) -> io::Result<Directory> {
        let step = |parent: Directory, name: &str| match on_missing {
            OnMissing::Fail => parent.open_child(name),
            OnMissing::Create => create_directory(&parent, name),
        };
        let root = step(self.open_sessions_directory(on_missing)?, &self.task.to_string());
        names.fold(root, |parent, name| step(parent?, name))
    }

    /// Calls `operation` with the parent directory and the file name of `path`.
    fn with_parent_directory<T>(
        &self,
        path: &str,
        on_missing: OnMissing,
        operation: impl FnOnce(&Directory, &str) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut names = path.split('/');
        if names.clone().any(|name| matches!(name, "" | "." | "..")) {
            return Err(io::Error::other("the path is not inside the session directory"));
        }
        let name = names.next_back().unwrap_or_default();
        operation(&self.open_subdirectory(names, on_missing)?, name)
    }

    fn describe_action(&self, verb: &str, path: &str) -> String {
        format!("{verb} {}/{}", self.get_path().display(), to_single_line(path, 500))
    }
}

fn create_directory(parent: &Directory, name: &str) -> io::Result<Directory> {
    parent.remove_special_entry(name)?;
    parent.create_child(name)
}

fn collect_files(
    directory: &Directory,
    prefix: &str,
    remaining_entries: &mut usize,
    files: &mut Vec<String>,
) -> io::Result<()> {
    let names = directory.list_visible_names(*remaining_entries)?;
    *remaining_entries = remaining_entries.saturating_sub(names.len());
    let may_descend = *remaining_entries > 0 && prefix.matches('/').count() < MAX_DEPTH;
    for name in names.iter().filter(|name| !name.contains(char::is_control)) {
        match directory.get_entry_type(name)? {
            Some(EntryType::RegularFile) => files.push(format!("{prefix}{name}")),
            Some(EntryType::Directory) if may_descend => {
                let collect_child = |child| {
                    collect_files(&child, &format!("{prefix}{name}/"), remaining_entries, files)
                };
                ignore_missing(directory.open_child(name).and_then(collect_child))?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn format_local_time(timestamp: Timestamp) -> String {
    let zoned = timestamp.to_jiff().to_zoned_datetime(jiff::tz::TimeZone::system());
    zoned.strftime("%Y-%m-%d %H:%M:%S").to_string()
}
