//! Updates tasks' records after the user has moved or deleted a repository or worktree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::daemon::services::Services;
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::services::repository::require_worktree;
use crate::daemon::services::task_store::TaskStore;
use crate::error::{Context, Error, Result};
use crate::git::{Repository, Worktree};
use crate::protocol::{Caller, NewTask, Policy, Request, Requirement};
use crate::record::{Record, RemovalPhase};
use crate::store::Store;
use crate::task::{Event, EventKind, Task, TaskId};

/// Where a task's repository and worktree are.
#[derive(Clone, PartialEq)]
struct Location {
    repository: PathBuf,
    worktree: Option<Worktree>,
    is_removed: bool,
}

impl Location {
    /// `None` outside a repository, and while a removal or a restore is changing the worktree.
    fn from_record(record: &Record) -> Option<Self> {
        let is_removed = match record.git_state.get_removal_phase() {
            Some(phase) if phase != RemovalPhase::Removed => return None,
            phase => phase.is_some(),
        };
        let (repository, worktree) =
            (record.task.spec.repository.clone()?, record.task.worktree.clone());
        Some(Self { repository, worktree, is_removed })
    }
}

/// A quick test, which opens no repository, of whether `record` may be out of date.
fn is_possibly_stale(record: &Record) -> bool {
    Location::from_record(record).is_some_and(|location| match &location.worktree {
        None => !location.repository.exists(),
        Some(_) if location.is_removed || record.task.is_worktree_missing() => true,
        Some(worktree) => {
            worktree.find_git_directory().is_none_or(|it| !it.starts_with(&location.repository))
        }
    })
}

fn require_repository(task: &Task) -> Result<()> {
    match &task.worktree {
        Some(it) if it.path.join(".git").is_file() && it.find_git_directory().is_none() => {
            Err(Error::not_found(format!("The repository of {} was moved or deleted.", task.id))
                .with_hint("If it was moved, run `git worktree repair` in it."))
        }
        _ => Ok(()),
    }
}

pub struct Relocator {
    database: Rc<Store>,
    tasks: Rc<TaskStore>,
}

impl Relocator {
    pub fn new(services: &Services) -> Rc<Self> {
        Rc::new(Self { database: Rc::clone(&services.database), tasks: Rc::clone(&services.tasks) })
    }

    /// Updates the locations of the tasks that `request` concerns, and refuses it if it needs a
    /// worktree that is gone.
    pub async fn check_locations(
        self: &Rc<Self>,
        request: &Request,
        caller: &Caller,
    ) -> Result<()> {
        let Policy { task, requirement, .. } = request.get_policy();
        let needs_worktree = requirement == Requirement::Worktree;
        if !needs_worktree && requirement != Requirement::CurrentLocation {
            return Ok(());
        }
        let directory = match request {
            Request::New(NewTask { directory: request_directory, .. })
            | Request::ReviewTrust { directory: request_directory } => {
                Some(request_directory.clone())
            }
            _ => caller.directory.clone(),
        };
        if let Some(update) = self.spawn_location_update(task, directory) {
            update.await.context("find the task's worktree")?;
        }
        match task.filter(|_| needs_worktree).map(|id| self.tasks.get_record(id)).transpose()? {
            Some(record) if record.git_state.removal.is_none() => {
                require_worktree(&record.task).and_then(|()| require_repository(&record.task))
            }
            _ => Ok(()),
        }
    }

    /// Starts an update if `task`, or with `None` any listed task, may have moved. `directory` may
    /// be in the moved repository. It runs apart from the request, whose receipt must not be
    /// stored with these changes.
    pub fn spawn_location_update(
        self: &Rc<Self>,
        task: Option<TaskId>,
        directory: Option<PathBuf>,
    ) -> Option<tokio::task::JoinHandle<()>> {
        let is_selected =
            |it: &Record| task.map_or(!it.git_state.is_removed(), |id| id == it.task.id);
        let stale = self.tasks.list_records(|it| is_selected(it) && is_possibly_stale(it));
        let roots =
            BTreeSet::from_iter(stale.iter().flat_map(|it| it.task.spec.repository.clone()));
        let this = Rc::clone(self);
        (!roots.is_empty()).then(|| {
            tokio::task::spawn_local(async move {
                for root in roots {
                    if let Err(error) = this.update_locations(&root, directory.clone()).await {
                        tracing::warn!("{}: {error}", root.display());
                    }
                }
            })
        })
    }

    /// Updates the tasks whose recorded repository is `root`.
    async fn update_locations(&self, root: &Path, directory: Option<PathBuf>) -> Result<()> {
        let is_member = |it: &Record| it.task.spec.repository.as_deref() == Some(root);
        let stale = self.tasks.list_records(|it| is_member(it) && is_possibly_stale(it));
        let stale =
            stale.iter().filter_map(|it| Some((it.task.clone(), Location::from_record(it)?)));
        let stale: Vec<_> = stale.collect();
        let mut hints = BTreeSet::from_iter(directory);
        for record in self.tasks.list_records(|_| true) {
            hints.extend(record.task.spec.repository.clone());
            hints.extend(is_member(&record).then(|| record.task.get_directory().to_owned()));
        }
        let previous_root = root.to_owned();
        let found = run_blocking(move || Ok(find_locations(&previous_root, stale, &hints))).await?;
        for (id, previous, current) in found {
            // The task may have changed during the search.
            if Location::from_record(&*self.tasks.get_record(id)?).as_ref() != Some(&previous) {
                continue;
            }
            if current.repository != root {
                let mut commands = self.database.load_trusted_commands(root)?;
                commands.extend(self.database.load_trusted_commands(&current.repository)?);
                self.database
                    .set_trusted_commands(&current.repository, &Vec::from_iter(commands))?;
            }
            self.tasks.update_task(id, |transaction| {
                if current != previous {
                    let path = current.worktree.as_ref().map(|worktree| &worktree.path);
                    let event = Event::new(EventKind::TaskRelocated).with_field("worktree", path);
                    transaction.add_event(event.with_field("repository", &current.repository));
                }
                let is_missing = !current.is_removed
                    && current.worktree.as_ref().is_some_and(|it| !it.is_present());
                let record = &mut transaction.record;
                let saved_task =
                    record.git_state.removal.as_mut().map(|it| &mut it.previous_record.task);
                for task in saved_task.into_iter().chain([&mut record.task]) {
                    if let Ok(relative) = task.spec.origin.strip_prefix(root) {
                        task.spec.origin = current.repository.join(relative).components().collect();
                    }
                    task.spec.repository = Some(current.repository.clone());
                    task.worktree = current.worktree.clone();
                    task.set_worktree_missing(is_missing, transaction.now);
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// The previous and the current location of each of `tasks`, whose repository was at `root`.
/// `hints` are directories that may be in that repository now.
fn find_locations(
    root: &Path,
    tasks: Vec<(Task, Location)>,
    hints: &BTreeSet<PathBuf>,
) -> Vec<(TaskId, Location, Location)> {
    let discover = |directory: &Path| Repository::discover(directory).ok().flatten();
    let recorded = discover(root);
    let candidates =
        std::cell::LazyCell::new(|| Vec::from_iter(hints.iter().filter_map(|it| discover(it))));
    let mut found = Vec::new();
    for (task, previous) in tasks {
        let mut current = previous.clone();
        if let Some(worktree) = &mut current.worktree {
            // Only the task's own repository has this note, or a copy of that repository.
            let owner_suffix = format!(" {} {}", task.id, task.created_at.0);
            let is_owner = |it: &Repository| it.has_branch_owner(&worktree.branch, &owner_suffix);
            let recorded = recorded.clone().filter(is_owner);
            let repository = if worktree.is_present() && !previous.is_removed {
                // Its `.git` file decides, so a moved repository counts once that is repaired.
                (recorded.filter(|it| it.has_worktree(worktree)))
                    .or_else(|| discover(&worktree.path).filter(is_owner))
            } else {
                recorded.or_else(|| candidates.iter().find(|it| is_owner(it)).cloned())
            };
            if let Some(repository) = repository {
                current.repository = repository.root().to_owned();
                if !previous.is_removed
                    && let Err(error) = update_worktree_path(&repository, worktree, &task)
                {
                    tracing::warn!("{}: {error}", task.id);
                }
            }
        }
        found.push((task.id, previous, current));
    }
    // A task without a worktree has no note, so it follows the others.
    let moved_to = found.iter().map(|(.., it)| &it.repository).find(|it| *it != root).cloned();
    for (.., current) in found.iter_mut().filter(|(.., it)| it.worktree.is_none()) {
        current.repository = moved_to.clone().unwrap_or_else(|| root.to_owned());
    }
    found
}

fn update_worktree_path(
    repository: &Repository,
    worktree: &mut Worktree,
    task: &Task,
) -> Result<()> {
    if !worktree.is_present()
        && let Some(path) = repository.adopt_moved_worktree(worktree, &task.id.to_string())?
    {
        worktree.path = path;
    }
    worktree.repair_submodules()
}
