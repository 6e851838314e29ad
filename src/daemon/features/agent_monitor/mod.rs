//! Tracks the status of agents. It polls for what no event reports: a killed process, inactivity,
//! an on-screen dialog or an inbox entry. It does not poll while no agent is running.

mod hooks;
mod screen_detection;
mod spool;
mod transcripts;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

use crate::daemon::features::agent_calls::AgentCalls;
use crate::daemon::features::agent_launcher::AgentLauncher;
use crate::daemon::features::diff_stats::DiffStatsTracker;
use crate::daemon::features::prompt_delivery::PromptDelivery;
use crate::daemon::services::Services;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::jobs::Jobs;
use crate::daemon::services::task_store::{Commit, CommitListener, TaskStore};
use crate::daemon::services::trust_store::TrustStore;
use crate::daemon::services::workflow_driver::WorkflowDriver;
use crate::platform::process::process_exists;
use crate::protocol::Spool;
use crate::record::Record;
use crate::screen::ScreenHandle;
use crate::store::Store;
use crate::task::{Evidence, ProcessState, RunId, Session, TaskId, TerminalId, Timestamp};

const BUSY_INTERVAL: Duration = Duration::from_millis(200);

const IDLE_INTERVAL: Duration = Duration::from_secs(1);

/// How long the screen and the transcript are polled after activity.
const POST_ACTIVITY_WINDOW: Duration = Duration::from_secs(3);

/// The tasks and terminals that `AgentMonitor` polls.
#[derive(Default)]
pub struct WatchList {
    /// The tasks that have an agent.
    tasks: RefCell<BTreeSet<TaskId>>,
    terminals: RefCell<HashMap<TerminalId, TerminalActivity>>,
    wakeup: Notify,
}

/// The in-memory activity of a terminal, which is not stored.
#[derive(Default)]
struct TerminalActivity {
    last_output_at: Timestamp,
    /// The run that has reported through OSC 7501.
    status_run_id: Option<RunId>,
    /// The earliest time of the next inactivity check.
    inactivity_deadline: Timestamp,
}

fn is_watched(session: &Session) -> bool {
    session.is_live() || session.can_become_inactive()
}

fn is_busy(session: &Session) -> bool {
    let is_in_turn = session.is_mid_turn() || session.is_awaiting_title();
    session.is_live() && (is_in_turn || session.is_starting() || session.count_queued_prompts() > 0)
}

impl WatchList {
    pub fn update_task(&self, record: &Record) {
        let id = record.task.id;
        if record.task.iter_sessions().any(|(_, session)| is_watched(session)) {
            if self.tasks.borrow_mut().insert(id) {
                self.wakeup.notify_one();
            }
        } else if self.tasks.borrow_mut().remove(&id) {
            self.terminals.borrow_mut().retain(|terminal, _| terminal.task != id);
        }
    }

    pub fn record_output(&self, terminal: TerminalId) {
        self.with_activity(terminal, |seen| seen.last_output_at = Timestamp::now());
    }

    pub fn record_status(&self, terminal: TerminalId, run: &RunId) {
        self.with_activity(terminal, |seen| seen.status_run_id = Some(run.clone()));
    }

    pub fn has_status(&self, terminal: TerminalId, run: &RunId) -> bool {
        self.with_activity(terminal, |seen| seen.status_run_id.as_ref() == Some(run))
    }

    /// Output events are throttled, so the screen may have changed since the last one.
    pub(super) fn has_recent_activity(&self, terminal: TerminalId, session: &Session) -> bool {
        let latest = self
            .with_activity(terminal, |seen| seen.last_output_at)
            .max(session.last_activity_at());
        Timestamp::now().duration_since(latest) < POST_ACTIVITY_WINDOW
    }

    fn with_activity<T>(
        &self,
        terminal: TerminalId,
        operation: impl FnOnce(&mut TerminalActivity) -> T,
    ) -> T {
        operation(self.terminals.borrow_mut().entry(terminal).or_default())
    }
}

pub struct AgentMonitor {
    database: Rc<Store>,
    screen: ScreenHandle,
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
    trust: Rc<TrustStore>,
    workflow: Rc<WorkflowDriver>,
    launcher: Rc<AgentLauncher>,
    jobs: Rc<Jobs>,
    agent_calls: Rc<AgentCalls>,
    diff_stats: Rc<DiffStatsTracker>,
    prompts: Rc<PromptDelivery>,
    watch_list: WatchList,
    started_at: Timestamp,
    spool: RefCell<Spool>,
}

impl AgentMonitor {
    pub fn new(
        services: &Services,
        launcher: &Rc<AgentLauncher>,
        agent_calls: &Rc<AgentCalls>,
        diff_stats: &Rc<DiffStatsTracker>,
        prompts: &Rc<PromptDelivery>,
        spool: Spool,
    ) -> Rc<Self> {
        Rc::new(Self {
            database: Rc::clone(&services.database),
            screen: services.screen.clone(),
            environments: Rc::clone(&services.environments),
            tasks: Rc::clone(&services.tasks),
            trust: Rc::clone(&services.trust),
            workflow: Rc::clone(&services.workflow),
            launcher: Rc::clone(launcher),
            jobs: Rc::clone(&services.jobs),
            agent_calls: Rc::clone(agent_calls),
            diff_stats: Rc::clone(diff_stats),
            prompts: Rc::clone(prompts),
            watch_list: WatchList::default(),
            started_at: Timestamp::now(),
            spool: RefCell::new(spool),
        })
    }

    pub async fn poll_agents(self: Rc<Self>) {
        loop {
            let tasks = self.watch_list.tasks.borrow().clone();
            if tasks.is_empty() {
                self.watch_list.wakeup.notified().await;
                continue;
            }
            self.drain_spool();
            let mut interval = IDLE_INTERVAL;
            for record in tasks.into_iter().filter_map(|id| self.tasks.get_record(id).ok()) {
                for (number, session) in
                    record.task.iter_sessions().filter(|(_, session)| is_watched(session))
                {
                    self.poll_session(record.task.get_terminal_id(number), session).await;
                    if is_busy(session) {
                        interval = BUSY_INTERVAL;
                    }
                }
                self.agent_calls.read_inbox(record.task.id);
                self.tasks
                    .get_record(record.task.id)
                    .iter()
                    .for_each(|record| self.prompts.deliver_prompts(record));
            }
            let _ = tokio::time::timeout(interval, self.watch_list.wakeup.notified()).await;
        }
    }

    async fn poll_session(self: &Rc<Self>, terminal: TerminalId, session: &Session) {
        if let ProcessState::Alive(pid) = session.process() {
            if !process_exists(pid.cast_unsigned()) {
                // The launch script may have spooled the exit status.
                self.drain_spool();
                self.screen.post_callback(move |screen| drop(screen.handle_agent_exit(terminal)));
                return self.record_evidence_for_run(
                    terminal,
                    session,
                    Evidence::Exited(Some("The agent was killed.".to_owned())),
                );
            }
            self.read_screen(terminal, session).await;
        }
        let now = Timestamp::now();
        // An agent writes the end of a turn to its transcript shortly after the turn's hook.
        if session.is_mid_turn()
            || session.has_dialog()
            || now.duration_since(session.turn_since()) < POST_ACTIVITY_WINDOW
        {
            self.spawn_transcript_reader(terminal);
        }
        if session.has_stalled(now) {
            self.record_evidence_for_run(terminal, session, Evidence::Stalled);
        }
        if session.can_become_inactive()
            && now >= self.watch_list.with_activity(terminal, |seen| seen.inactivity_deadline)
        {
            let limit = Duration::from_secs(
                self.environments.load_user_config(terminal.task).quiet_seconds,
            );
            let deadline = self.watch_list.with_activity(terminal, |seen| {
                seen.inactivity_deadline =
                    seen.last_output_at.max(session.last_activity_at()).max(self.started_at)
                        + limit;
                seen.inactivity_deadline
            });
            if now >= deadline {
                self.record_evidence_for_run(terminal, session, Evidence::InactivityTimeout);
            }
        }
    }

    /// Ignores `evidence` if another run has replaced `session` during the poll.
    fn record_evidence_for_run(&self, terminal: TerminalId, session: &Session, evidence: Evidence) {
        let record = self.tasks.get_record(terminal.task);
        if record.is_ok_and(|record| {
            record.task.get_session(terminal.number).is_some_and(|now| now.run_id == session.run_id)
        }) {
            self.workflow.record_evidence(terminal, evidence);
        }
    }
}

impl CommitListener for AgentMonitor {
    fn on_commit(self: Rc<Self>, commit: &Commit) {
        self.watch_list.update_task(&commit.record);
    }

    fn on_resume(self: Rc<Self>, record: &Record) {
        self.watch_list.update_task(record);
    }
}
