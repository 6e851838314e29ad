//! Paths in the data directory, which holds all state of one workspace and identifies its daemon.

use std::fs;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::error::{Context, Error, Result};
use crate::platform::fs::{
    create_private_directory, find_executable, is_exclusively_owned, set_mode,
};
use crate::platform::process::{get_executable_path, get_user_id};
use crate::platform::unix::OsStrExt;
use crate::task::{TaskId, TerminalId, TerminalNumber};

pub const DATA_DIRECTORY_VARIABLE: &str = "NATAMUX_DATA_DIR";
/// A socket path, including its file name, must fit in 104 bytes on macOS.
const MAX_SOCKET_DIRECTORY_BYTES: usize = 85;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DataDir {
    root: PathBuf,
}

impl DataDir {
    /// Resolves the directory from this process's environment. It may not exist yet.
    pub fn locate() -> Result<Self> {
        let root = match std::env::var_os(DATA_DIRECTORY_VARIABLE).filter(|value| !value.is_empty())
        {
            Some(root) => PathBuf::from(root),
            None => etcetera::choose_base_strategy()
                .context("find the home directory")?
                .data_dir()
                .join("natamux"),
        };
        let root = fs::canonicalize(&root).or_else(|_| std::path::absolute(&root));
        Ok(Self { root: root.context("find the data directory")? })
    }

    #[cfg(test)]
    pub fn from_root(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    /// Creates the directory and its subdirectories with mode 0700.
    pub fn create(&self) -> Result<Self> {
        create_owned_directory(&self.root)?;
        let created =
            Self { root: fs::canonicalize(&self.root).context("find the data directory")? };
        for directory in [
            created.get_socket_directory(),
            created.get_bin_directory(),
            created.get_screen_directory(),
            created.get_log_directory(),
        ] {
            create_owned_directory(&directory)?;
        }
        Ok(created)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn get_socket_directory(&self) -> PathBuf {
        if self.root.as_os_str().len() <= MAX_SOCKET_DIRECTORY_BYTES {
            return self.root.clone();
        }
        let name = &crate::text::compute_digest(self.root.as_os_str().as_bytes())[..16];
        PathBuf::from(format!("/tmp/natamux-{}-{name}", get_user_id()))
    }

    pub fn get_socket_path(&self) -> PathBuf {
        self.get_socket_directory().join("daemon.sock")
    }

    /// A datagram on this socket notifies the daemon of a new spool entry.
    pub fn get_wakeup_socket_path(&self) -> PathBuf {
        self.get_socket_directory().join("spool.sock")
    }

    pub fn get_keeper_socket_path(&self) -> PathBuf {
        self.get_socket_directory().join("keeper.sock")
    }

    /// A symbolic link to the SSH agent socket of the user's latest login.
    pub fn get_ssh_agent_path(&self) -> PathBuf {
        self.get_socket_directory().join("ssh-agent.sock")
    }

    pub fn get_lock_path(&self) -> PathBuf {
        self.root.join("daemon.lock")
    }

    pub fn get_keeper_lock_path(&self) -> PathBuf {
        self.root.join("keeper.lock")
    }

    pub fn get_database_path(&self) -> PathBuf {
        self.root.join("natamux.db")
    }

    /// The directory that is on every terminal's PATH.
    pub fn get_bin_directory(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// The daemon's copy of natamux, which hooks and launch scripts run. It survives an upgrade or
    /// removal of the installed binary.
    pub fn get_program_path(&self) -> PathBuf {
        self.get_bin_directory().join("natamux")
    }

    /// The directory that is on the PATH of shells, but not of agents.
    pub fn get_shim_directory(&self) -> PathBuf {
        self.root.join("shims")
    }

    /// Finds the program that the shim `name` wraps, on the PATH of `environment`.
    pub fn find_shim_target(
        name: &str,
        environment: &crate::config::Environment,
    ) -> Option<PathBuf> {
        // Another workspace's shims may be on the PATH too.
        let is_shim_directory = |directory: &PathBuf| {
            directory.ends_with("shims") && directory.with_file_name("natamux.db").exists()
        };
        let directories = std::env::split_paths(environment.get("PATH")?)
            .filter(|directory| !is_shim_directory(directory));
        find_executable(name, directories)
    }

    pub fn get_spool_path(&self) -> PathBuf {
        self.root.join("spool.jsonl")
    }

    pub fn get_log_directory(&self) -> PathBuf {
        self.root.join("logs")
    }

    pub fn get_screen_directory(&self) -> PathBuf {
        self.root.join("screens")
    }

    pub fn get_screen_path(&self, terminal: TerminalId) -> PathBuf {
        self.get_screen_directory().join(terminal.to_string())
    }

    /// Stores, across a daemon restart, the input that did not fit in the PTY buffer of `terminal`.
    pub fn get_unsent_input_path(&self, terminal: TerminalId) -> PathBuf {
        self.get_screen_directory().join(format!("{terminal} input"))
    }

    pub fn get_worktree_path(&self, repository: &Path, task: TaskId) -> PathBuf {
        let name = repository.file_name().unwrap_or("repository".as_ref());
        self.root.join("worktrees").join(name).join(task.to_string())
    }

    /// Holds the worktrees of removed tasks.
    pub fn get_trash_directory(&self) -> PathBuf {
        self.root.join("trash")
    }

    /// Holds the files of a task as the user last saw them.
    pub fn get_snapshot_directory(&self, task: TaskId) -> PathBuf {
        self.root.join("snapshots").join(task.to_string())
    }

    /// Holds the settings files of the agent in one terminal.
    pub fn get_agent_directory(&self, terminal: TerminalId) -> PathBuf {
        self.root.join("agents").join(terminal.to_string())
    }

    pub fn get_launch_script_path(&self, terminal: TerminalId) -> PathBuf {
        self.root.join(match terminal.number {
            TerminalNumber::FIRST => format!("agent-launch-{}.sh", terminal.task),
            number => format!("agent-launch-{}-{number}.sh", terminal.task),
        })
    }

    /// Installs the running executable as the one that the next daemon and its hooks use.
    pub fn install_program(&self) -> Result<()> {
        let install = || {
            let (source, staged) = (
                get_executable_path()?,
                self.get_bin_directory().join(uuid::Uuid::new_v4().to_string()),
            );
            // A hard link avoids a copy, but cannot cross file systems.
            let result = fs::hard_link(&source, &staged)
                .or_else(|_| fs::copy(&source, &staged).map(drop))
                .and_then(|()| fs::rename(&staged, self.get_program_path()));
            // A rename between two hard links to one file deletes neither.
            let _ = fs::remove_file(&staged);
            result
        };
        install().context(format_args!("copy natamux to {}", self.get_bin_directory().display()))
    }
}

fn create_owned_directory(directory: &Path) -> Result<()> {
    let action = format!("create the directory {}", directory.display());
    create_private_directory(directory).context(&action)?;
    if !is_exclusively_owned(&fs::metadata(directory).context(&action)?) {
        return Err(Error::denied(format!(
            "{} is shared, or is owned by another user.",
            directory.display()
        ))
        .with_hint(format!("Set {DATA_DIRECTORY_VARIABLE} to a private directory that you own.")));
    }
    set_mode(directory, 0o700).context(&action)
}
