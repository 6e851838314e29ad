//! Keeps each task's diff statistics, and its file overlaps with other tasks, up to date.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::daemon::features::relocation::Relocator;
use crate::daemon::services::Services;
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::repository::query_repository;
use crate::daemon::services::task_store::{Commit, CommitListener, TaskStore};
use crate::daemon::transitions::TaskTransaction;
use crate::error::Result;
use crate::git;
use crate::protocol::{Changes, Overlap};
use crate::record::{GitState, Record};
use crate::task::{LifecycleState, Session, TaskId, TerminalNumber};

/// Coalesces a burst of activity into one refresh.
const DEBOUNCE: Duration = Duration::from_millis(200);

/// The screen reports output at most once per interval, so unreported output may follow an event.
const OUTPUT_EVENT_INTERVAL: Duration = Duration::from_secs(1);

const MIN_REFRESH_INTERVAL: Duration = Duration::from_millis(700);

/// Limits refreshes to a tenth of the elapsed time, whatever the repository's size.
const IDLE_TIME_FACTOR: u32 = 9;

const MAX_OVERLAP_FILES: usize = 20;

fn is_tracked(record: &Record) -> bool {
    let has_files = record.task.worktree.is_some() || record.git_state.start_commit.is_some();
    has_files && record.workflow_summary.is_some() && record.git_state.removal.is_none()
}

/// Tasks given the same request are expected to overlap, and tasks in one directory share a diff.
fn can_overlap(one: &Record, other: &Record) -> bool {
    let (spec, other_spec) = (&one.task.spec, &other.task.spec);
    spec.repository == other_spec.repository
        && one.task.get_directory() != other.task.get_directory()
        && (spec.comparison_group.is_none() || spec.comparison_group != other_spec.comparison_group)
}

pub struct DiffStatsTracker {
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
    relocator: Rc<Relocator>,
    /// The tasks being refreshed, each with the earliest start time of its final refresh.
    refresh_deadlines: RefCell<HashMap<TaskId, Instant>>,
    /// The changed paths of live tasks.
    paths: RefCell<BTreeMap<TaskId, BTreeSet<String>>>,
}

impl DiffStatsTracker {
    pub fn new(services: &Services, relocator: &Rc<Relocator>) -> Rc<Self> {
        Rc::new(Self {
            environments: Rc::clone(&services.environments),
            tasks: Rc::clone(&services.tasks),
            relocator: Rc::clone(relocator),
            refresh_deadlines: RefCell::default(),
            paths: RefCell::default(),
        })
    }

    /// Schedules a refresh if the commit shows agent activity or a state change.
    fn refresh_after_commit(self: &Rc<Self>, previous_record: Option<&Record>, record: &Record) {
        let get_activity = |record: &Record| {
            let last_activity_at =
                record.task.iter_sessions().map(|(_, session)| session.last_activity_at()).max();
            (last_activity_at, record.task.get_state(), is_tracked(record))
        };
        if previous_record
            .is_none_or(|previous_record| get_activity(previous_record) != get_activity(record))
        {
            self.schedule_refresh(record, Duration::ZERO);
        }
    }

    /// A shell has no hooks, so its output triggers the refresh.
    pub fn refresh_after_output(self: &Rc<Self>, record: &Record, number: TerminalNumber) {
        let has_hooks = |session: &Session| crate::agent::find_built_in(&session.agent).is_some();
        if !record.task.get_session(number).is_some_and(|it| it.is_live() && has_hooks(it)) {
            self.schedule_refresh(record, OUTPUT_EVENT_INTERVAL);
        }
    }

    /// At most one refresh runs per task, so a hung git process delays only that task.
    pub fn schedule_refresh(self: &Rc<Self>, record: &Record, activity_window: Duration) {
        let (id, deadline) = (record.task.id, Instant::now() + activity_window);
        if !is_tracked(record) && !self.paths.borrow().contains_key(&id) {
            return;
        }
        let mut deadlines = self.refresh_deadlines.borrow_mut();
        if let Some(existing) = deadlines.get_mut(&id) {
            *existing = deadline.max(*existing);
            return;
        }
        deadlines.insert(id, deadline);
        let this = Rc::clone(self);
        tokio::task::spawn_local(async move {
            loop {
                tokio::time::sleep(DEBOUNCE).await;
                let started_at = Instant::now();
                if let Err(error) = this.refresh_stats(id).await {
                    tracing::debug!("{id}: {error}");
                    this.relocator.spawn_location_update(Some(id), None);
                }
                tokio::time::sleep(
                    MIN_REFRESH_INTERVAL.max(started_at.elapsed() * IDLE_TIME_FACTOR),
                )
                .await;
                if this
                    .refresh_deadlines
                    .borrow()
                    .get(&id)
                    .is_none_or(|deadline| *deadline <= started_at)
                {
                    break this.refresh_deadlines.borrow_mut().remove(&id);
                }
            }
        });
    }

    /// Clears `landed` if the task's files have changed since it landed, as in a shell or an editor.
    pub async fn detect_follow_up_work(&self, id: TaskId) -> Result<()> {
        let record = self.tasks.get_record(id)?;
        let is_at_rest =
            |work: &GitState| work.landed && work.landing.is_none() && work.removal.is_none();
        let (Some(commit), Some(worktree), true) = (
            record.git_state.delivered_head.clone(),
            record.task.worktree.clone(),
            is_at_rest(&record.git_state),
        ) else {
            return Ok(());
        };
        let (environment, base) =
            (self.environments.get_environment(id), git::Base { commit, branch: None });
        let stats =
            run_blocking(move || git::compute_stats(environment.as_pairs(), &worktree.path, &base))
                .await;
        self.tasks.update_task(id, |transaction| {
            if stats.is_ok_and(|stats| stats.files > 0) && is_at_rest(&transaction.record.git_state)
            {
                transaction.record.begin_follow_up_work();
                transaction.set_lifecycle_state(LifecycleState::Done(
                    "Has changes that did not land".to_owned(),
                ));
            }
            Ok(())
        })
    }

    async fn refresh_stats(&self, id: TaskId) -> Result<()> {
        self.detect_follow_up_work(id).await?;
        let record = self.tasks.get_record(id)?;
        let is_live = |record: &Record| !record.task.get_state().is_final();
        if !is_live(&record) {
            self.update_overlaps(&record, BTreeSet::new());
        }
        if is_tracked(&record) {
            let stats = query_repository(
                &record,
                &self.environments.get_environment(id),
                git::compute_stats,
            )
            .await?;
            let changes =
                Changes { added: stats.added, removed: stats.removed, files: stats.files };
            self.tasks.update_task(id, |transaction| {
                transaction.record.git_state.changes = Some(changes);
                Ok(())
            })?;
            if is_live(&*self.tasks.get_record(id)?) {
                self.update_overlaps(&record, stats.paths);
            }
        }
        Ok(())
    }

    /// Updates the overlaps in this task's record and in those of the overlapping tasks.
    fn update_overlaps(&self, record: &Record, paths: BTreeSet<String>) {
        let id = record.task.id;
        let shared_with = |(&other, other_entries): (&TaskId, &BTreeSet<String>)| {
            self.tasks.get_record(other).ok().filter(|other| can_overlap(record, other))?;
            let files =
                Vec::from_iter(paths.intersection(other_entries).take(MAX_OVERLAP_FILES).cloned());
            (!files.is_empty()).then_some(Overlap { task: other, files })
        };
        let overlaps: Vec<_> = self.paths.borrow().iter().filter_map(shared_with).collect();
        match paths.is_empty() {
            true => self.paths.borrow_mut().remove(&id),
            false => self.paths.borrow_mut().insert(id, paths),
        };
        let replace = |transaction: &mut TaskTransaction| {
            Ok(std::mem::replace(&mut transaction.record.git_state.overlaps, overlaps.clone()))
        };
        let previous = self.tasks.update_task(id, replace).unwrap_or_default();
        for other in previous.iter().chain(&overlaps).map(|overlap| overlap.task) {
            self.tasks.update_task_or_log(other, |transaction| {
                let other_entries = &mut transaction.record.git_state.overlaps;
                other_entries.retain(|overlap| overlap.task != id);
                let shared = overlaps.iter().find(|overlap| overlap.task == other);
                other_entries.extend(shared.map(|shared| Overlap { task: id, ..shared.clone() }));
                other_entries.sort_by_key(|overlap| overlap.task);
                Ok(())
            });
        }
    }
}

impl CommitListener for DiffStatsTracker {
    fn on_commit(self: Rc<Self>, commit: &Commit) {
        self.refresh_after_commit(commit.previous.as_deref(), &commit.record);
    }

    fn on_resume(self: Rc<Self>, record: &Record) {
        self.refresh_after_commit(None, record);
    }
}
