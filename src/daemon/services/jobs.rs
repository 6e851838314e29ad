//! The registry of running background jobs, with functions that wait for their results.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use tokio::sync::broadcast;
use tokio::task::AbortHandle;

use crate::daemon::services::task_store::TaskStore;
use crate::data_dir::DataDir;
use crate::error::{Error, Result};
use crate::record::{GitState, Record, RemovalPhase};
use crate::store::Store;
use crate::task::{RunId, TaskId, TerminalNumber};
use crate::workflow::AttemptId;

impl Jobs {
    /// Waits for the task's landing, removal or restore to end.
    pub async fn wait_for_outcome(&self, id: TaskId) -> Result<String> {
        let has_ended = |record: &Record| {
            matches!(find_git_job(&record.git_state), None | Some(Job::PollPullRequest))
        };
        let record = self.wait_for_jobs(id, has_ended).await?;
        record.git_state.outcome.clone().unwrap_or_else(|| {
            Err(Error::interrupted(format!(
                "The operation was interrupted: {id} is {}.",
                record.task.get_state()
            )))
        })
    }

    /// Waits until the task's jobs have made `predicate` true, or have stopped on a full disk.
    pub async fn wait_for_jobs(
        &self,
        id: TaskId,
        predicate: impl Fn(&Record) -> bool,
    ) -> Result<Rc<Record>> {
        let (mut disk_full_receiver, record) =
            (self.disk_full_sender.subscribe(), self.tasks.get_record(id)?);
        if self.database.disk_full_count() > 0 && !predicate(&record) {
            self.tasks.resume_task(id);
        }
        let disk_full = async { while disk_full_receiver.recv().await != Ok(id) {} };
        tokio::select! {
            biased;
            record = self.tasks.wait_until(id, predicate) => record,
            () = disk_full => Err(Error::disk_full(format!(
                "The disk that holds {} is full.",
                self.data.root().display()
            ))
            .with_hint(format!("Free some space. The work on {id} then resumes automatically."))),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Job {
    Provision,
    /// With the run id of the session; None for a shell with no agent.
    Launch(TerminalNumber, Option<RunId>),
    Checks(AttemptId),
    CloseTerminal(TerminalNumber),
    DeliverPrompt(TerminalNumber),
    ReadLog(TerminalNumber),
    Land,
    Remove,
    Restore,
    PollPullRequest,
}

pub struct Jobs {
    data: DataDir,
    database: Rc<Store>,
    tasks: Rc<TaskStore>,
    running: RefCell<HashMap<TaskId, HashMap<Job, AbortHandle>>>,
    is_closed: Cell<bool>,
    /// Names the task of each job that stops because the database's disk is full.
    disk_full_sender: broadcast::Sender<TaskId>,
}

impl Jobs {
    pub fn new(data: &DataDir, database: &Rc<Store>, tasks: &Rc<TaskStore>) -> Rc<Self> {
        Rc::new(Self {
            data: data.clone(),
            database: Rc::clone(database),
            tasks: Rc::clone(tasks),
            running: RefCell::default(),
            is_closed: Cell::new(false),
            disk_full_sender: broadcast::Sender::new(64),
        })
    }

    pub fn report_full_disk(&self, id: TaskId) {
        let _ = self.disk_full_sender.send(id);
    }

    pub fn is_running(&self, id: TaskId, job: &Job) -> bool {
        self.running
            .borrow()
            .get(&id)
            .and_then(|jobs| jobs.get(job))
            .is_some_and(|handle| !handle.is_finished())
    }

    /// Starts `work`, unless that job is running.
    pub fn start(&self, id: TaskId, job: Job, work: impl Future<Output = ()> + 'static) {
        if !self.is_closed.get() && !self.is_running(id, &job) {
            let handle = tokio::task::spawn_local(work).abort_handle();
            self.running.borrow_mut().entry(id).or_default().insert(job, handle);
        }
    }

    /// Aborts all jobs and rejects new ones, so that none fails because of the shutdown. The next
    /// daemon resumes them.
    pub fn close(&self) {
        self.is_closed.set(true);
        self.running.take().values().flat_map(HashMap::values).for_each(AbortHandle::abort);
    }

    /// Aborts the jobs of task `id` that do not match `predicate`.
    pub fn retain(&self, id: TaskId, predicate: impl Fn(&Job) -> bool) {
        let mut jobs_by_task = self.running.borrow_mut();
        let Some(jobs) = jobs_by_task.get_mut(&id) else { return };
        jobs.retain(|job, handle| {
            let is_retained = predicate(job);
            if !is_retained {
                handle.abort();
            }
            is_retained && !handle.is_finished()
        });
        if jobs.is_empty() {
            jobs_by_task.remove(&id);
        }
    }
}

/// The git job that the task's state requires, if any.
pub fn find_git_job(work: &GitState) -> Option<Job> {
    match work.get_removal_phase() {
        Some(RemovalPhase::Removing) => Some(Job::Remove),
        Some(RemovalPhase::Restoring | RemovalPhase::SettingUp) => Some(Job::Restore),
        _ if work.landing.is_some() => Some(Job::Land),
        _ => work.get_open_pull_request().map(|_| Job::PollPullRequest),
    }
}
