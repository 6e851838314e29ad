//! Restores tasks at daemon startup: reattaches the terminals that the keeper still holds, and
//! resumes the conversations of the others.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use crate::daemon::features::Features;
use crate::daemon::features::agent_calls::AgentCalls;
use crate::daemon::features::agent_monitor::AgentMonitor;
use crate::daemon::features::scheduler::Scheduler;
use crate::daemon::features::task_queries::TaskQueries;
use crate::daemon::services::Services;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::keeper_client::KeeperHandle;
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::workflow_driver::WorkflowDriver;
use crate::data_dir::DataDir;
use crate::error::Result;
use crate::keeper::PtyHandle;
use crate::record::Record;
use crate::screen::ScreenHandle;
use crate::store::Store;
use crate::task::{LifecycleState, Session, TerminalId, Timestamp};

/// The metadata key of the last palette that a client reported.
pub const PALETTE: &str = "palette";
/// The key for the time of the daemon's last termination signal, as sent at system shutdown.
pub const TERMINATED_AT_KEY: &str = "terminated";

pub struct Recovery {
    data: DataDir,
    database: Rc<Store>,
    screen: ScreenHandle,
    keeper: Rc<KeeperHandle>,
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
    workflow: Rc<WorkflowDriver>,
    scheduler: Rc<Scheduler>,
    agent_calls: Rc<AgentCalls>,
    monitor: Rc<AgentMonitor>,
    queries: Rc<TaskQueries>,
}

impl Recovery {
    pub fn new(services: &Services, features: &Features) -> Rc<Self> {
        Rc::new(Self {
            data: services.data.clone(),
            database: Rc::clone(&services.database),
            screen: services.screen.clone(),
            keeper: Rc::clone(&services.keeper),
            environments: Rc::clone(&services.environments),
            tasks: Rc::clone(&services.tasks),
            workflow: Rc::clone(&services.workflow),
            scheduler: Rc::clone(&features.scheduler),
            agent_calls: Rc::clone(&features.agent_calls),
            monitor: Rc::clone(&features.monitor),
            queries: Rc::clone(&features.queries),
        })
    }

    pub async fn recover_tasks(&self) -> Result<()> {
        let ptys = self.keeper.call(|client| client.list_terminals()).await?;
        let mut ptys: HashMap<_, _> = ptys.into_iter().map(|pty| (pty.key.clone(), pty)).collect();
        let layouts = self.database.load_layouts()?;
        let palette = self.database.get_metadata(PALETTE).ok().flatten().unwrap_or_default();
        let views: Vec<_> = self.queries.list_tasks().into_iter().map(Arc::new).collect();
        self.screen.post_callback(|screen| screen.load_state(views, layouts, palette));

        let live = self.tasks.list_records(is_live);
        let terminals = Vec::from_iter(live.iter().flat_map(|record| {
            record.task.terminals.keys().map(|&number| record.task.get_terminal_id(number))
        }));
        for record in
            live.iter().filter(|record| *record.task.lifecycle_state() != LifecycleState::Draft)
        {
            self.environments.load_from_keeper(record.task.id).await?;
        }
        self.remove_orphaned_screens(&terminals);
        let (surviving, lost): (Vec<TerminalId>, Vec<_>) =
            terminals.iter().partition(|terminal| ptys.contains_key(&terminal.to_string()));
        for &terminal in &terminals {
            self.restore_terminal(terminal, ptys.remove(&terminal.to_string()));
        }
        self.screen.post_callback(|screen| screen.discard_unused_checkpoints());
        for key in ptys.into_keys().filter(|key| !self.is_owned_by_unreadable_task(key)) {
            self.keeper.post(move |client| client.close_terminal(&key));
        }

        // Before draining the spool, where a turn that the user started could be mistaken for the
        // prompt's.
        for terminal in surviving {
            self.recover_prompt(terminal).await?;
        }
        self.monitor.drain_spool_ignoring_exits(&lost);
        live.iter().for_each(|record| self.agent_calls.read_inbox(record.task.id));
        let terminated_at = self.database.get_metadata(TERMINATED_AT_KEY)?;
        for terminal in lost {
            self.tasks.update_task_or_log(terminal.task, |transaction| {
                self.workflow.replace_terminal(transaction, terminal.number, terminated_at)
            });
        }
        self.resume_jobs();
        Ok(())
    }

    /// Starts all required jobs that are not running.
    pub fn resume_jobs(&self) {
        self.monitor.drain_spool();
        for id in self.tasks.list_records(is_live).iter().map(|record| record.task.id) {
            self.tasks.resume_task(id);
        }
        self.scheduler.schedule_queued_tasks();
    }

    /// `name` begins with a terminal's id.
    fn is_owned_by_unreadable_task(&self, name: &str) -> bool {
        let digits = name.split(|c: char| !c.is_ascii_digit()).find(|part| !part.is_empty());
        digits.and_then(|digits| digits.parse().ok()).is_some_and(|id| self.tasks.is_unreadable(id))
    }

    fn restore_terminal(&self, terminal: TerminalId, pty: Option<PtyHandle>) {
        let history_lines = self.environments.load_user_config(terminal.task).history_lines;
        let input = self.data.get_unsent_input_path(terminal);
        self.screen.post_callback(move |screen| {
            screen.restore_terminal(terminal, pty, history_lines);
            if let (Ok(unsent_input), Ok(())) =
                (std::fs::read(&input), std::fs::remove_file(&input))
            {
                screen.send_input(terminal, &unsent_input);
            }
        });
    }

    /// A killed daemon leaves partial files, and the files of terminals that had just closed.
    fn remove_orphaned_screens(&self, terminals: &[TerminalId]) {
        let files = |&terminal| {
            [self.data.get_screen_path(terminal), self.data.get_unsent_input_path(terminal)]
        };
        let expected_paths: HashSet<PathBuf> = terminals.iter().flat_map(files).collect();
        for file in
            std::fs::read_dir(self.data.get_screen_directory()).into_iter().flatten().flatten()
        {
            if !expected_paths.contains(&file.path())
                && !self.is_owned_by_unreadable_task(&file.file_name().to_string_lossy())
            {
                let _ = std::fs::remove_file(file.path());
            }
        }
    }

    async fn recover_prompt(&self, terminal: TerminalId) -> Result<()> {
        let record = self.tasks.get_record(terminal.task)?;
        if record
            .task
            .get_session(terminal.number)
            .and_then(Session::get_delivery_start_time)
            .is_none()
        {
            return Ok(());
        }
        let last_paste =
            self.keeper.call(move |client| client.get_last_paste_id(&terminal.to_string()));
        let last_paste = last_paste.await?.map(Timestamp);
        self.tasks.update_task_or_log(terminal.task, |transaction| {
            match transaction.record.task.get_session_mut(terminal.number) {
                Some(session) if last_paste >= session.get_delivery_start_time() => {
                    session.schedule_enter_retry(transaction.now)
                }
                Some(session) => session.postpone_prompt(false),
                None => {}
            }
            Ok(())
        });
        Ok(())
    }
}

fn is_live(record: &Record) -> bool {
    !record.task.get_state().is_final()
        || !record.task.terminals.is_empty()
        || record.git_state.has_pending_operation()
}
