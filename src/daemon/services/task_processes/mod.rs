//! Ends the processes of a task that is removed, and the git hooks of one that is cancelled. The
//! process table is the only state, so any daemon can finish what an earlier one began.

mod classification;
mod shared_servers;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use self::classification::{
    Class, Classes, MULTIPLEXER_VARIABLES, RUN, Scope, TASK_ID, VARIABLES, classify,
};
use crate::config::Environment;
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::jobs::{Job, Jobs};
use crate::daemon::services::keeper_client::KeeperHandle;
use crate::daemon::services::task_store::TaskStore;
use crate::data_dir;
use crate::data_dir::DataDir;
use crate::error::Result;
use crate::platform::process::{ProcessInfo, list_processes};
use crate::platform::signal::{Signal, send_signal};
use crate::task::{RunId, TaskId};

/// The keeper sends SIGKILL to a terminal's foreground job 2 seconds after SIGHUP.
const HANGUP_TIMEOUT: Duration = Duration::from_millis(2500);

/// From the start: when SIGKILL follows SIGTERM.
const TERMINATE_TIMEOUT: Duration = Duration::from_millis(4500);

/// From the start: when a process that survives SIGKILL is reported as still running.
const KILL_TIMEOUT: Duration = Duration::from_secs(8);

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(5);

const MAX_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How often a cancelled task is checked for a hook that git started after the last check.
const HOOK_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Finds and terminates the processes of a task.
pub struct TaskProcesses {
    data: DataDir,
    keeper: Rc<KeeperHandle>,
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
    jobs: Rc<Jobs>,
}

impl TaskProcesses {
    pub fn new(
        data: &DataDir,
        keeper: &Rc<KeeperHandle>,
        environments: &Rc<EnvironmentStore>,
        tasks: &Rc<TaskStore>,
        jobs: &Rc<Jobs>,
    ) -> Rc<Self> {
        Rc::new(Self {
            data: data.clone(),
            keeper: Rc::clone(keeper),
            environments: Rc::clone(environments),
            tasks: Rc::clone(tasks),
            jobs: Rc::clone(jobs),
        })
    }

    /// Ends the processes of task `id`, whose terminals are already closed, and waits for them.
    /// Returns a sentence that names the processes left running, if there are any.
    pub async fn end_task_processes(&self, id: TaskId) -> Result<Option<String>> {
        // The keeper handles calls in order, so its reply means that SIGHUP has been sent.
        self.keeper.call(|_| Ok(())).await?;
        let remaining = end_processes(&self.build_scope(id)).await?;
        Ok(describe_remaining(&remaining))
    }

    /// The environment for git commands that create the worktree of `id`. Its variables identify
    /// their hooks as processes of the task.
    pub fn build_checkout_environment(&self, id: TaskId) -> Environment {
        let mut environment = Environment::clone(&self.environments.get_environment(id));
        MULTIPLEXER_VARIABLES.iter().for_each(|name| environment.remove(name));
        environment.set(data_dir::DATA_DIRECTORY_VARIABLE, self.data.root());
        environment.set(TASK_ID, id.to_string());
        environment.set(RUN, RunId::GIT.as_str());
        environment
    }

    /// Awaits `checkout`, and ends its hooks and filters once task `id` is cancelled. git itself
    /// keeps running, so that it either completes the worktree or deletes it.
    pub async fn end_hooks_on_cancel<T>(&self, id: TaskId, checkout: impl Future<Output = T>) -> T {
        let mut checkout = pin!(checkout);
        tokio::select! {
            biased;
            output = &mut checkout => return output,
            _ = self.tasks.wait_until(id, |record| record.task.get_state().is_final()) => {}
        }
        loop {
            if let Err(error) =
                end_processes(&Scope { skips_git: true, ..self.build_scope(id) }).await
            {
                tracing::warn!("{id}: {error}");
            }
            if let Ok(output) = tokio::time::timeout(HOOK_POLL_INTERVAL, &mut checkout).await {
                return output;
            }
        }
    }

    /// Waits, up to a timeout, for git to stop creating the worktree of the cancelled task `id`,
    /// which cannot be removed before that.
    pub async fn wait_for_checkout(&self, id: TaskId) {
        let deadline = Instant::now() + KILL_TIMEOUT;
        while self.jobs.is_running(id, &Job::Provision) && Instant::now() < deadline {
            tokio::time::sleep(MIN_POLL_INTERVAL).await;
        }
    }

    fn build_scope(&self, id: TaskId) -> Scope {
        Scope {
            data_directory: self.data.root().into(),
            task_id: id.to_string().into(),
            daemon_pid: std::process::id(),
            keeper_pid: self.keeper.pid(),
            skips_git: false,
        }
    }
}

/// Returns the processes in `scope` that are left running.
async fn end_processes(scope: &Scope) -> Result<Vec<ProcessInfo>> {
    let (mut classes, mut signalled) = (Classes::new(), HashSet::new());
    let (start, mut interval, mut is_first_scan) = (Instant::now(), MIN_POLL_INTERVAL, true);
    loop {
        let elapsed = start.elapsed();
        let mut processes = run_blocking(|| list_processes(VARIABLES)).await?;
        classes = classify(&processes, scope, &classes);
        for process in &processes {
            let key = classification::get_key(process);
            let signal =
                classes.get(&key).and_then(|it| select_signal(*it, elapsed, is_first_scan));
            if let Some(signal) = signal.filter(|it| *it == Signal::Kill || signalled.insert(key)) {
                send_signal(process.pid, signal);
            }
        }
        if !classes.values().any(|class| elapsed < get_timeout(*class)) {
            processes.retain(|process| classes.contains_key(&classification::get_key(process)));
            return Ok(processes);
        }
        tokio::time::sleep(interval).await;
        (interval, is_first_scan) = (MAX_POLL_INTERVAL.min(interval * 2), false);
    }
}

/// A process that appears after the first scan may belong to a signal handler that is saving its
/// work, so it gets no signal before `HANGUP_TIMEOUT`.
fn select_signal(class: Class, elapsed: Duration, is_first_scan: bool) -> Option<Signal> {
    match class {
        Class::Owned | Class::OwnedInTerminal if elapsed >= TERMINATE_TIMEOUT => Some(Signal::Kill),
        Class::Owned | Class::OwnedInTerminal if elapsed >= HANGUP_TIMEOUT => {
            Some(Signal::Terminate)
        }
        Class::Owned if is_first_scan => Some(Signal::Terminate),
        // By now the foreground job, which must not get a second SIGHUP, has ended.
        Class::UserShellJob if elapsed >= HANGUP_TIMEOUT => Some(Signal::Hangup),
        _ => None,
    }
}

/// How long to wait for a process of `class` to exit.
fn get_timeout(class: Class) -> Duration {
    match class {
        Class::Owned | Class::OwnedInTerminal => KILL_TIMEOUT,
        Class::UserShellJob => TERMINATE_TIMEOUT,
        Class::UserInTerminal => HANGUP_TIMEOUT,
        Class::UserDetached | Class::Shared => Duration::ZERO,
    }
}

/// Names the root of each process tree in `remaining`.
fn describe_remaining(remaining: &[ProcessInfo]) -> Option<String> {
    let pids: HashSet<_> = remaining.iter().map(|process| process.pid).collect();
    let names: Vec<_> = remaining
        .iter()
        .filter(|process| process.parent_pid.is_none_or(|parent| !pids.contains(&parent)))
        .map(|process| {
            format!("{} (pid {})", crate::text::to_single_line(&process.name, 40), process.pid)
        })
        .collect();
    (!names.is_empty()).then(|| format!("Left running: {}.", names.join(", ")))
}
