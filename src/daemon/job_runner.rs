//! Starts the jobs that a task's record requires, and aborts those that it no longer does.

use std::rc::Rc;

use crate::daemon::features::Features;
use crate::daemon::features::agent_launcher::AgentLauncher;
use crate::daemon::features::check_runner::CheckRunner;
use crate::daemon::features::landing::LandingQueue;
use crate::daemon::features::provisioning::Provisioner;
use crate::daemon::features::pull_requests::PullRequestMonitor;
use crate::daemon::features::removal::TaskRemover;
use crate::daemon::features::terminal_actions::TerminalActions;
use crate::daemon::services::Services;
use crate::daemon::services::jobs::{Job, Jobs, find_git_job};
use crate::daemon::services::task_store::{Commit, CommitListener, TaskStore};
use crate::error::Result;
use crate::record::Record;
use crate::store::Store;
use crate::task::{Event, EventKind, LifecycleState, TaskId};

fn list_required_jobs(record: &Record) -> Vec<Job> {
    if matches!(
        record.task.lifecycle_state(),
        LifecycleState::Blocked(_) | LifecycleState::Failed(_)
    ) {
        return Vec::new();
    }
    let launches = record.launches.keys().map(|&number| {
        Job::Launch(number, record.task.get_session(number).map(|session| session.run_id.clone()))
    });
    let checks = record.checks.iter().map(|checks| Job::Checks(checks.attempt));
    let closes = record.pending_closes.keys().copied().map(Job::CloseTerminal);
    record
        .provisioning
        .map(|_| Job::Provision)
        .into_iter()
        .chain(closes)
        .chain(launches)
        .chain(checks)
        .chain(find_git_job(&record.git_state))
        .collect()
}

pub struct JobRunner {
    database: Rc<Store>,
    tasks: Rc<TaskStore>,
    launcher: Rc<AgentLauncher>,
    checks: Rc<CheckRunner>,
    jobs: Rc<Jobs>,
    landing: Rc<LandingQueue>,
    provisioner: Rc<Provisioner>,
    pull_requests: Rc<PullRequestMonitor>,
    remover: Rc<TaskRemover>,
    terminal_actions: Rc<TerminalActions>,
}

impl JobRunner {
    pub fn new(services: &Services, features: &Features) -> Rc<Self> {
        Rc::new(Self {
            database: Rc::clone(&services.database),
            tasks: Rc::clone(&services.tasks),
            launcher: Rc::clone(&features.launcher),
            checks: Rc::clone(&features.checks),
            jobs: Rc::clone(&services.jobs),
            landing: Rc::clone(&features.landing),
            provisioner: Rc::clone(&features.provisioner),
            pull_requests: Rc::clone(&features.pull_requests),
            remover: Rc::clone(&features.remover),
            terminal_actions: Rc::clone(&features.terminal_actions),
        })
    }

    fn reconcile_jobs(self: &Rc<Self>, record: &Record) {
        let id = record.task.id;
        let required_jobs = list_required_jobs(record);
        self.jobs.retain(id, |job| match job {
            // Not aborted, so that a worktree that git is creating gets recorded.
            Job::Provision if record.task.worktree.is_none() => true,
            Job::DeliverPrompt(_) | Job::ReadLog(_) => true,
            job => required_jobs.contains(job),
        });
        for job in required_jobs {
            let this = Rc::clone(self);
            self.jobs.start(id, job.clone(), async move {
                let disk_full_count = this.database.disk_full_count();
                // A job that failed on a full disk stays pending, and restarts once there is space.
                let Err(error) = this.run_job(id, job).await else { return };
                if this.database.disk_full_count() == disk_full_count {
                    this.tasks.update_task_or_log(id, |transaction| {
                        if !transaction.record.task.get_state().is_final() {
                            transaction.add_event(
                                Event::new(EventKind::TaskFailed)
                                    .with_field("reason", error.to_string()),
                            );
                            transaction
                                .set_lifecycle_state(LifecycleState::Failed(error.to_string()));
                        }
                        Ok(())
                    });
                }
                if this.database.disk_full_count() != disk_full_count {
                    this.jobs.report_full_disk(id);
                }
            });
        }
    }

    async fn run_job(&self, id: TaskId, job: Job) -> Result<()> {
        match job {
            Job::Provision => self.provisioner.provision_task(id).await,
            Job::Launch(number, _) => self.launcher.launch_agent(id, number).await,
            Job::CloseTerminal(number) => {
                self.terminal_actions.close_released_terminal(id, number).await
            }
            Job::Checks(attempt) => self.checks.run_checks(id, attempt).await,
            Job::Land => self.landing.run_landing(id).await,
            Job::Remove => self.remover.run_removal(id).await,
            Job::Restore => self.remover.run_restore(id).await,
            Job::PollPullRequest => self.pull_requests.poll_pull_request(id).await,
            Job::DeliverPrompt(_) | Job::ReadLog(_) => Ok(()),
        }
    }
}

impl CommitListener for JobRunner {
    fn on_commit(self: Rc<Self>, commit: &Commit) {
        self.reconcile_jobs(&commit.record);
    }

    fn on_resume(self: Rc<Self>, record: &Record) {
        self.reconcile_jobs(record);
    }
}
