//! Opens and closes the shells of a task.

use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

use crate::config::Environment;
use crate::daemon::services::direnv::find_direnv;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::keeper_client::KeeperHandle;
use crate::daemon::services::subdirectory::find_working_directory;
use crate::daemon::services::task_store::{Commit, CommitListener, TaskStore};
use crate::data_dir::DataDir;
use crate::error::{Error, Result};
use crate::record::Record;
use crate::screen::ScreenHandle;
use crate::task::TerminalId;

pub struct TerminalManager {
    data: DataDir,
    screen: ScreenHandle,
    keeper: Rc<KeeperHandle>,
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
}

impl TerminalManager {
    pub fn new(
        data: &DataDir,
        screen: &ScreenHandle,
        keeper: &Rc<KeeperHandle>,
        environments: &Rc<EnvironmentStore>,
        tasks: &Rc<TaskStore>,
    ) -> Rc<Self> {
        Rc::new(Self {
            data: data.clone(),
            screen: screen.clone(),
            keeper: Rc::clone(keeper),
            environments: Rc::clone(environments),
            tasks: Rc::clone(tasks),
        })
    }

    /// Replaces the program in `terminal` with `argv`, or by default the user's shell. The screen
    /// contents are preserved.
    pub async fn spawn_program(
        &self,
        terminal: TerminalId,
        argv: Option<Vec<OsString>>,
        directory: Option<PathBuf>,
        client: &Environment,
    ) -> Result<()> {
        let direnv = find_direnv(&*self.tasks.get_record(terminal.task)?, client).await;
        let client = &match direnv.filter(|_| argv.is_none()) {
            Some(direnv) => direnv.unload_environment().await.unwrap_or_else(|error| {
                tracing::warn!("{}: {error}", terminal.task);
                client.clone()
            }),
            None => client.clone(),
        };
        let _spawn_guard = self.keeper.acquire_spawn_lock().await;
        let record = self.tasks.get_record(terminal.task)?;
        let mut environment =
            self.environments.build_terminal_environment(&record, terminal.number, client);
        let argv = match argv {
            Some(argv) => argv,
            None => super::shell::build_shell_command(&self.data, &mut environment)?,
        };
        let history_lines = self.environments.load_user_config(terminal.task).history_lines;
        let size =
            self.screen.call(move |screen| screen.reset_terminal(terminal, history_lines)).await?;
        let directory = directory.unwrap_or_else(|| find_working_directory(&record.task));
        let screen = self.screen.clone();
        // A single call, so that an aborted job cannot leave a shell that is spawned but not
        // connected.
        let spawn = move |keeper_client: &mut crate::keeper::KeeperClient| {
            let key = terminal.to_string();
            keeper_client.close_terminal(&key)?;
            let pty = keeper_client.spawn_terminal(
                &key,
                argv,
                &directory,
                environment.as_pairs().to_vec(),
                size,
            )?;
            screen.post_callback(move |screen| screen.connect_pty(terminal, pty));
            Ok(())
        };
        self.keeper.call_with_retry(spawn).await
    }

    /// Awaits `future`, or fails with `closed_message` if the user closes `terminal` first.
    pub async fn run_while_open<T>(
        &self,
        terminal: TerminalId,
        closed_message: &str,
        future: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let is_closed = |record: &Record| !record.task.terminals.contains_key(&terminal.number);
        tokio::select! {
            result = future => result,
            _ = self.tasks.wait_until(terminal.task, is_closed) => Err(Error::interrupted(closed_message)),
        }
    }

    /// Terminates the programs in `terminal`, and preserves its screen contents.
    pub fn disconnect_terminal(&self, terminal: TerminalId) {
        self.screen.post_callback(move |screen| screen.disconnect_pty(terminal));
        self.keeper.post(move |keeper_client| keeper_client.close_terminal(&terminal.to_string()));
    }

    /// Releases the pane, PTY and files of a terminal that was removed from its task's record.
    pub fn release_terminal(&self, terminal: TerminalId) {
        self.screen.post_callback(move |screen| screen.remove_terminal(terminal));
        self.keeper.post(move |keeper_client| keeper_client.close_terminal(&terminal.to_string()));
        let _ = std::fs::remove_file(self.data.get_launch_script_path(terminal));
        let _ = std::fs::remove_dir_all(self.data.get_agent_directory(terminal));
    }
}

impl CommitListener for TerminalManager {
    fn on_commit(self: Rc<Self>, commit: &Commit) {
        let task = &commit.record.task;
        let previous_numbers = commit.previous.iter().flat_map(|it| it.task.terminals.keys());
        for number in previous_numbers.filter(|number| !task.terminals.contains_key(number)) {
            self.release_terminal(task.get_terminal_id(*number));
        }
    }
}
