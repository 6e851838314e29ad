//! Stores the environment of the client that started each task. It is kept only in the memory of
//! the daemon and the keeper, so it survives a daemon restart but is never written to disk.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use crate::agent;
use crate::config::{Config, Environment, Settings};
use crate::daemon::services::keeper_client::KeeperHandle;
use crate::daemon::services::ports::get_first_port;
use crate::daemon::services::subdirectory::find_working_directory;
use crate::daemon::services::task_store::{Commit, CommitListener};
use crate::data_dir::DataDir;
use crate::error::{Context, Result};
use crate::record::Record;
use crate::task::{TaskId, TerminalNumber};

pub fn to_utf8_environment(environment: &Environment) -> agent::Environment {
    let pairs = environment.as_pairs().iter();
    pairs
        .filter_map(|(name, value)| Some((name.to_str()?.to_owned(), value.to_str()?.to_owned())))
        .collect()
}

pub const LAUNCH_DIRECTORY_VARIABLE: &str = "NATAMUX_LAUNCH_DIR";

/// These describe the terminal, agent or git command that the client ran in, not the new one.
const NOT_INHERITED: &[&str] = &[
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CODEX_SANDBOX",
    "CODEX_SANDBOX_NETWORK_DISABLED",
    "CODEX_THREAD_ID",
    "GEMINI_CLI",
    "COPILOT_CLI",
    "CURSOR_AGENT",
    "TMUX",
    "TMUX_PANE",
    "STY",
    "WINDOW",
    "ZELLIJ",
    "ZELLIJ_PANE_ID",
    "ZELLIJ_SESSION_NAME",
    "KITTY_WINDOW_ID",
    "WEZTERM_PANE",
    "ITERM_SESSION_ID",
    "TERM_SESSION_ID",
    "VTE_VERSION",
    "COLUMNS",
    "LINES",
    "OLDPWD",
    "PWD",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "NATAMUX_TASK_ID",
    "NATAMUX_TERMINAL",
    "NATAMUX_RUN",
    "NATAMUX_SESSION_DIR",
    "NATAMUX_PORT",
];

fn format_blob_key(id: TaskId) -> String {
    format!("environment of {id}")
}

pub struct EnvironmentStore {
    data: DataDir,
    keeper: Rc<KeeperHandle>,
    by_task: RefCell<HashMap<TaskId, Arc<Environment>>>,
}

impl EnvironmentStore {
    pub fn new(data: &DataDir, keeper: &Rc<KeeperHandle>) -> Rc<Self> {
        Rc::new(Self { data: data.clone(), keeper: Rc::clone(keeper), by_task: RefCell::default() })
    }

    /// Falls back to the daemon's own environment, as after a reboot.
    pub fn get_environment(&self, id: TaskId) -> Arc<Environment> {
        self.by_task
            .borrow()
            .get(&id)
            .cloned()
            .unwrap_or_else(|| Arc::new(Environment::from_process()))
    }

    /// The daemon's `NATAMUX_*_COMMAND` and `NATAMUX_*_ARGS` variables are defaults for `client`.
    pub fn set_environment(&self, id: TaskId, client: &Environment) {
        let defaults = std::env::vars_os().filter(|(name, _)| {
            let name = name.to_string_lossy();
            name.starts_with("NATAMUX_") && (name.ends_with("_COMMAND") || name.ends_with("_ARGS"))
        });
        let mut environment: Environment =
            client.as_pairs().iter().cloned().chain(defaults).collect();
        // Otherwise the git commands of `id` would count as processes of the client's own task.
        environment.remove("NATAMUX_TASK_ID");
        self.store_in_keeper(id, &environment);
        self.by_task.borrow_mut().insert(id, Arc::new(environment));
    }

    pub fn remove_environment(&self, id: TaskId) {
        if self.by_task.borrow_mut().remove(&id).is_some() {
            self.keeper.post(move |link| link.remove_blob(&format_blob_key(id)));
        }
    }

    fn store_in_keeper(&self, id: TaskId, environment: &Environment) {
        let bytes = serde_json::to_vec(environment);
        self.keeper.post(move |link| {
            link.set_blob(&format_blob_key(id), bytes.context("encode an environment")?)
        });
    }

    pub fn store_all_in_keeper(&self) {
        self.by_task
            .borrow()
            .iter()
            .for_each(|(id, environment)| self.store_in_keeper(*id, environment));
    }

    pub async fn load_from_keeper(&self, id: TaskId) -> Result<()> {
        if let Some(bytes) =
            self.keeper.call(move |link| link.get_blob(&format_blob_key(id))).await?
        {
            let environment = serde_json::from_slice(&bytes).context("read an environment")?;
            self.by_task.borrow_mut().insert(id, Arc::new(environment));
        }
        Ok(())
    }

    pub fn load_settings(&self, record: &Record) -> Result<Settings> {
        Settings::load(
            &self.get_environment(record.task.id),
            record.task.spec.repository.as_deref(),
        )
    }

    /// The user-level settings, or the defaults if they are invalid. The operations that require
    /// valid settings report that error.
    pub fn load_user_config(&self, id: TaskId) -> Config {
        Config::load(&self.get_environment(id), None).unwrap_or_default()
    }

    /// The environment of the task's shells, agents and checks.
    pub fn build_task_environment(&self, record: &Record, client: &Environment) -> Environment {
        let mut environment = client.clone();
        NOT_INHERITED.iter().for_each(|name| environment.remove(name));
        let inherited = environment.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".as_ref());
        let natamux_directories = [self.data.get_shim_directory(), self.data.get_bin_directory()];
        let inherited_directories = std::env::split_paths(inherited)
            .filter(|directory| !natamux_directories.contains(directory));
        if let Ok(path) =
            std::env::join_paths(natamux_directories.iter().cloned().chain(inherited_directories))
        {
            environment.set("PATH", path);
        }
        if let Some(socket) = client.get("SSH_AUTH_SOCK") {
            if !self.data.get_ssh_agent_path().exists() {
                self.link_ssh_agent(Path::new(socket));
            }
            environment.set("SSH_AUTH_SOCK", self.data.get_ssh_agent_path());
        }
        let id = record.task.id;
        environment.set("PWD", record.task.get_directory());
        environment.set(crate::data_dir::DATA_DIRECTORY_VARIABLE, self.data.root());
        environment.set("NATAMUX_TASK_ID", id.to_string());
        environment.set("NATAMUX_PORT", get_first_port(record).to_string());
        environment
    }

    /// Points running terminals at `socket`, the SSH agent of the user's latest login.
    pub fn link_ssh_agent(&self, socket: &Path) {
        let link = self.data.get_ssh_agent_path();
        if socket != link {
            let staged = link.with_extension("new");
            let _ = std::fs::remove_file(&staged);
            if let Err(error) = crate::platform::fs::create_symlink(socket, &staged)
                .and_then(|()| std::fs::rename(&staged, &link))
            {
                tracing::warn!("Cannot link the SSH agent: {error}");
            }
        }
    }

    /// The environment of a program in terminal `number`.
    pub fn build_terminal_environment(
        &self,
        record: &Record,
        number: TerminalNumber,
        client: &Environment,
    ) -> Environment {
        let mut environment = self.build_task_environment(record, client);
        environment.set("PWD", find_working_directory(&record.task));
        environment.set("TERM", "xterm-256color");
        environment.set("COLORTERM", "truecolor");
        environment.set("TERM_PROGRAM", "natamux");
        environment.set("TERM_PROGRAM_VERSION", env!("CARGO_PKG_VERSION"));
        environment.set("NATAMUX_TERMINAL", number.to_string());
        environment.set(LAUNCH_DIRECTORY_VARIABLE, self.data.root());
        environment
    }
}

impl CommitListener for EnvironmentStore {
    fn on_commit(self: Rc<Self>, commit: &Commit) {
        let Record { task, git_state: work, .. } = &*commit.record;
        if task.get_state().is_final() && !work.has_pending_operation() {
            self.remove_environment(task.id);
        }
    }
}
