//! Serializes natamux's operations on a branch, and removes the git lock files that its own killed
//! commands left.
//!
//! Each command has a journal entry while it runs: an empty file, so that a full disk can hold it.
//! Its name gives the start time, the worktree and the branch, and its modification time is a
//! heartbeat. An entry whose branch lock is free belongs to a dead command.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Repository, files, index_lock};
use crate::error::{Context, Result};
use crate::platform::fs::{create_private_directory, delete_tree, list_directory};
use crate::platform::process::{find_working_directory, list_processes};

/// Set for every command that natamux runs.
pub(super) const OWN_COMMAND_VARIABLE: &str = "NATAMUX_GIT_COMMAND";
/// No branch name begins with a dot, so this is not the metadata directory of one.
const JOURNAL_DIRECTORY: &str = "natamux/.journal";
/// File times come from a coarser clock than `SystemTime::now`.
const CLOCK_GRANULARITY: Duration = Duration::from_millis(20);
/// How long a command is assumed to have run after its last heartbeat.
const HEARTBEAT_TOLERANCE: Duration = Duration::from_millis(500);
/// Denotes the main checkout in an entry's name. git allows it in no worktree name.
const MAIN_CHECKOUT: &str = "^";

/// An exclusive lock on one branch. Commands inherit it as their standard input, so one that
/// outlives this process keeps the lock until it exits.
pub(super) struct BranchLock {
    file: File,
    common_directory: PathBuf,
    branch: String,
}

impl Repository {
    /// Waits until no other operation works on `branch`.
    pub(super) fn lock_branch(&self, branch: &str) -> Result<BranchLock> {
        let lock = open_lock_file(&self.ensure_metadata_directory(branch)?).and_then(|file| {
            file.lock()?;
            Ok(file)
        });
        let file = lock.context(format_args!("lock {branch}"))?;
        let common_directory = self.common_directory().to_owned();
        for path in list_directory(&common_directory.join(JOURNAL_DIRECTORY)) {
            let Some(entry) = JournalEntry::parse(&common_directory, path) else { continue };
            if entry.branch == branch {
                entry.clear_stale_locks()?;
            } else if let Ok(other) =
                open_lock_file(&self.ensure_metadata_directory(&entry.branch)?)
                && other.try_lock().is_ok()
            {
                entry.clear_stale_locks()?;
            }
        }
        Ok(BranchLock { file, common_directory, branch: branch.to_owned() })
    }
}

fn open_lock_file(metadata_directory: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(metadata_directory.join("lock"))
}

impl BranchLock {
    /// A descriptor that holds the lock, and from which a command reads `input`.
    pub fn create_input(&self, input: &[u8]) -> io::Result<File> {
        let mut file = self.file.try_clone()?;
        file.set_len(0)?;
        file.write_all(input)?;
        file.rewind()?;
        Ok(file)
    }

    /// Records that a command starts in `working_directory`.
    pub fn begin_command(&self, working_directory: &Path) -> io::Result<JournalEntry> {
        let directory = self.common_directory.join(JOURNAL_DIRECTORY);
        create_private_directory(&directory)?;
        let pointer = fs::read_to_string(working_directory.join(".git")).unwrap_or_default();
        let worktree_name = pointer.trim_end().rsplit_once("/worktrees/").map(|(_, name)| name);
        let worktree_name = worktree_name.and_then(|name| name.split('/').next());
        let started_at = SystemTime::now() - CLOCK_GRANULARITY;
        let path = directory.join(format!(
            "{} {} {}",
            started_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros(),
            worktree_name.unwrap_or(MAIN_CHECKOUT),
            self.branch.replace('/', "~")
        ));
        File::create(&path)?;
        JournalEntry::parse(&self.common_directory, path).ok_or(io::ErrorKind::InvalidData.into())
    }
}

/// A command that runs, or that was killed.
pub(super) struct JournalEntry {
    path: PathBuf,
    started_at: SystemTime,
    common_directory: PathBuf,
    git_directory: PathBuf,
    branch: String,
}

impl JournalEntry {
    fn parse(common_directory: &Path, path: PathBuf) -> Option<Self> {
        let (microseconds, rest) = path.file_name()?.to_str()?.split_once(' ')?;
        let (worktree_name, branch) = rest.rsplit_once(' ')?;
        Some(Self {
            started_at: UNIX_EPOCH + Duration::from_micros(microseconds.parse().ok()?),
            git_directory: match worktree_name {
                MAIN_CHECKOUT => common_directory.to_owned(),
                name => common_directory.join("worktrees").join(name),
            },
            common_directory: common_directory.to_owned(),
            branch: branch.replace('~', "/"),
            path,
        })
    }

    pub fn record_heartbeat(&self) {
        let _ = File::open(&self.path).and_then(|file| file.set_modified(SystemTime::now()));
    }

    /// The command exited by itself, and so released its own locks.
    pub fn finish(self) {
        let _ = fs::remove_file(self.path);
    }

    /// Deletes the lock files that the command could have taken, and that appeared while it ran.
    pub fn clear_stale_locks(self) -> Result<()> {
        let Ok(heartbeat) = self.path.metadata().and_then(|metadata| metadata.modified()) else {
            return Ok(());
        };
        let lifetime = self.started_at..=heartbeat + HEARTBEAT_TOLERANCE;
        let mut stale_locks = self.list_candidate_locks()?;
        stale_locks.retain(|path| {
            let created_at = path.metadata().and_then(|it| it.created().or(it.modified()));
            created_at.is_ok_and(|created_at| lifetime.contains(&created_at))
        });
        // The entry is kept, so that a later operation checks again.
        if !stale_locks.is_empty() && self.has_concurrent_git(*lifetime.end())? {
            return Ok(());
        }
        for path in stale_locks {
            delete_tree(&path).context(format_args!("delete {}", path.display()))?;
        }
        self.finish();
        Ok(())
    }

    /// Whether someone else's git, which started during this command, still runs in the repository.
    fn has_concurrent_git(&self, ended_at: SystemTime) -> Result<bool> {
        let to_seconds =
            |time: SystemTime| time.duration_since(UNIX_EPOCH).map_or(0, |it| it.as_secs());
        // Start times of processes are truncated to seconds, as is the boot time that they add to.
        let start_times = to_seconds(self.started_at).saturating_sub(2)..=to_seconds(ended_at);
        let is_in_repository = |directory: PathBuf| {
            let repository = Repository::discover(&directory).ok().flatten();
            repository.is_some_and(|it| it.common_directory() == self.common_directory)
        };
        Ok(list_processes(&[OWN_COMMAND_VARIABLE])?.iter().any(|process| {
            process.name == "git"
                && process.variables.is_empty()
                && start_times.contains(&process.start_time)
                && find_working_directory(process.pid).is_some_and(is_in_repository)
        }))
    }

    fn list_candidate_locks(&self) -> Result<Vec<PathBuf>> {
        let (common, branch_lock) = (&self.common_directory, format!("{}.lock", self.branch));
        let shared = ["config.lock", "packed-refs.lock", "packed-refs.new", "shallow.lock"];
        let mut locks = Vec::from(shared.map(|name| common.join(name)));
        locks.push(common.join("refs/heads").join(&branch_lock));
        locks.extend(list_directory(&common.join("refs/remotes")).map(|it| it.join(&branch_lock)));
        let mut roots = vec![common.join("refs/natamux"), common.join("reftable")];
        if self.git_directory == *common {
            // git never locks the main checkout's index for natamux; see `index_lock`.
            locks.push(common.join("HEAD.lock"));
            roots.push(common.join("modules"));
        } else {
            roots.push(self.git_directory.clone());
        }
        files::walk_tree(common, roots, |path, _| {
            if path.extension().is_some_and(|it| it == "lock") && !index_lock::is_own_lock(path) {
                locks.push(path.to_owned());
            }
            Ok(!path.ends_with("objects"))
        })?;
        Ok(locks)
    }
}
