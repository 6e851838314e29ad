//! Read-only queries: task lists, captures, waits, events, details and status.

use std::fmt::Write;
use std::rc::Rc;

use crate::daemon::features::check_runner::OUTPUT_DOCUMENT;
use crate::daemon::services::Services;
use crate::daemon::services::keeper_client::KeeperHandle;
use crate::daemon::services::session_files::SessionFiles;
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::task_views::TaskViews;
use crate::daemon::transitions::preconditions::resolve_terminal;
use crate::data_dir::DataDir;
use crate::error::{Error, Result};
use crate::protocol::{DaemonStatus, Reply, TaskDetail, TaskView};
use crate::screen::ScreenHandle;
use crate::store::Store;
use crate::task::{ProcessState, State, TaskId, TerminalNumber, Timestamp};
use crate::text::to_single_line;
use crate::workflow::CheckResult;

const MAX_EVENTS_PER_REPLY: u32 = 500;

const MAX_TIMELINE_EVENTS: u32 = 300;

pub struct TaskQueries {
    data: DataDir,
    database: Rc<Store>,
    screen: ScreenHandle,
    keeper: Rc<KeeperHandle>,
    session_files: Rc<SessionFiles>,
    tasks: Rc<TaskStore>,
    views: Rc<TaskViews>,
    started_at: Timestamp,
}

impl TaskQueries {
    pub fn new(services: &Services) -> Rc<Self> {
        Rc::new(Self {
            data: services.data.clone(),
            database: Rc::clone(&services.database),
            screen: services.screen.clone(),
            keeper: Rc::clone(&services.keeper),
            session_files: Rc::clone(&services.session_files),
            tasks: Rc::clone(&services.tasks),
            views: Rc::clone(&services.views),
            started_at: Timestamp::now(),
        })
    }

    pub fn list_tasks(&self) -> Vec<TaskView> {
        self.tasks
            .list_records(|_| true)
            .iter()
            .map(|record| self.views.build_view(record))
            .filter(|view| !view.removed)
            .collect()
    }

    pub fn list_removed_tasks(&self) -> Vec<TaskView> {
        self.tasks
            .list_records(|record| record.git_state.is_removed())
            .iter()
            .map(|it| self.views.build_view(it))
            .collect()
    }

    pub async fn capture_terminal(
        &self,
        id: TaskId,
        number: Option<TerminalNumber>,
        history: bool,
    ) -> Result<String> {
        let record = self.tasks.get_record(id)?;
        let terminal = record.task.get_terminal_id(resolve_terminal(&record, number)?);
        Ok(self
            .screen
            .call(move |screen| screen.capture_text(terminal, history))
            .await?
            .unwrap_or_default())
    }

    /// Transient states also match `states`.
    pub async fn wait_for_state(&self, id: TaskId, states: &[State]) -> Result<TaskView> {
        let mut changes = self.tasks.subscribe();
        let mut state = self.tasks.get_record(id)?.task.get_state();
        while !states.contains(&state) {
            if state.is_final() {
                return Err(Error::invalid_state(format!("{id} is {state}, which is final.")));
            }
            state = match changes.recv().await {
                Ok((changed, state)) if changed == id => state,
                _ => self.tasks.get_record(id)?.task.get_state(),
            };
        }
        Ok(self.views.build_view(&*self.tasks.get_record(id)?))
    }

    pub async fn stream_events(
        &self,
        task: Option<TaskId>,
        follow: bool,
        mut emit: impl AsyncFnMut(Reply) -> Result<()>,
    ) -> Result<()> {
        task.map(|id| self.tasks.get_record(id)).transpose()?;
        let (mut changes, mut seq) = (self.tasks.subscribe(), 0);
        loop {
            let events = self.database.load_events_after(task, seq, MAX_EVENTS_PER_REPLY)?;
            match events.last() {
                Some(last) => seq = last.seq,
                None if follow => {
                    let _ = changes.recv().await;
                    continue;
                }
                None => return Ok(()),
            }
            emit(Reply::Events(events)).await?;
        }
    }

    pub fn get_detail(&self, id: TaskId) -> Result<TaskDetail> {
        let mut documents = self.session_files.read_all_documents(&*self.tasks.get_record(id)?)?;
        Ok(TaskDetail {
            task: id,
            request: self.database.load_request(id)?,
            timeline: self.database.load_latest_events(id, MAX_TIMELINE_EVENTS)?,
            check_output: documents.remove(OUTPUT_DOCUMENT),
            documents,
            back_targets: self.database.load_run(id)?.map_or_default(|run| run.list_back_targets()),
        })
    }

    pub fn explain_state(&self, id: TaskId) -> Result<String> {
        let (record, now) = (self.tasks.get_record(id)?, Timestamp::now());
        let task = &record.task;
        let format_age =
            |at: Timestamp| format!("{:.1} s ago", now.duration_since(at).as_secs_f64());
        let mut text = format!(
            "{id} is {}, since {}.\n",
            task.get_state(),
            format_age(record.state_changed_at)
        );
        let summary = task.format_summary();
        if !summary.is_empty() {
            let _ = writeln!(text, "{summary}");
        }
        if let Some(workflow_summary) = &record.workflow_summary {
            let _ = writeln!(
                text,
                "Stage: {} (workflow {}).",
                workflow_summary.stage, task.spec.workflow
            );
            text.extend(
                workflow_summary
                    .progress
                    .last_check
                    .as_ref()
                    .and_then(CheckResult::describe_failure),
            );
        }
        for (number, session) in task.iter_sessions() {
            let process = match session.process() {
                ProcessState::Launching => "is waiting for its shell",
                ProcessState::Alive(_) => "is alive",
                ProcessState::Untracked => "is known only by its calls",
                ProcessState::Exited => "has ended",
            };
            let _ = writeln!(
                text,
                "\nTerminal {number}: {} {process}. {}",
                session.agent,
                to_single_line(&session.format_summary(), 200)
            );
            if let Some(conversation) = session.conversation() {
                let _ = writeln!(text, "  conversation {}", to_single_line(conversation, 100));
            }
            if session.count_queued_prompts() > 0 {
                let _ = writeln!(text, "  queued prompts: {}", session.count_queued_prompts());
            }
            for observation in session.observations() {
                let _ = writeln!(
                    text,
                    "  {:>12}  {}",
                    format_age(observation.at),
                    observation.description
                );
            }
        }
        Ok(text)
    }

    pub async fn get_status(&self) -> Result<DaemonStatus> {
        let counts = self.screen.call(|screen| screen.get_stats()).await?;
        Ok(DaemonStatus {
            pid: std::process::id(),
            keeper_pid: self.keeper.pid(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            data_dir: self.data.root().to_owned(),
            started_at: self.started_at,
            tasks: self.tasks.list_records(|_| true).len(),
            terminals: counts.terminal_count,
            clients: counts.client_count,
            frames: counts.frame_count,
        })
    }
}
