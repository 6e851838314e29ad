//! Creates tasks. A request is fully validated before any task is stored.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::config::{Environment, Settings};
use crate::daemon::features::pull_requests::populate_from_issue;
use crate::daemon::features::scheduler::Scheduler;
use crate::daemon::services::Services;
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::jobs::Jobs;
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::task_views::TaskViews;
use crate::daemon::services::worktrees::Worktrees;
use crate::daemon::transitions::TaskTransaction;
use crate::daemon::transitions::preconditions::{
    is_startup_complete, normalize_title, validate_prompt,
};
use crate::error::{Error, Result};
use crate::git::{ObjectId, Repository};
use crate::protocol::{NewTask, TaskView};
use crate::record::Record;
use crate::store::{Change, Store};
use crate::task::{Base, Event, EventKind, LifecycleState, Task, TaskId, TaskSpec, Timestamp};

pub struct TaskCreator {
    database: Rc<Store>,
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
    jobs: Rc<Jobs>,
    worktrees: Rc<Worktrees>,
    scheduler: Rc<Scheduler>,
    views: Rc<TaskViews>,
}

impl TaskCreator {
    pub fn new(services: &Services, scheduler: &Rc<Scheduler>) -> Rc<Self> {
        Rc::new(Self {
            database: Rc::clone(&services.database),
            environments: Rc::clone(&services.environments),
            tasks: Rc::clone(&services.tasks),
            jobs: Rc::clone(&services.jobs),
            worktrees: Rc::clone(&services.worktrees),
            scheduler: Rc::clone(scheduler),
            views: Rc::clone(&services.views),
        })
    }

    pub async fn create_tasks(
        &self,
        mut new: NewTask,
        parent: Option<TaskId>,
        environment: &Environment,
    ) -> Result<Vec<TaskView>> {
        populate_from_issue(&mut new, environment).await?;
        new.after.sort();
        new.after.dedup();
        let title = normalize_title(&new.title)?;
        let request = new.prompt.clone().unwrap_or_else(|| new.title.clone());
        validate_prompt(&request)?;
        for &id in &new.after {
            self.tasks.get_record(id)?;
        }
        let TaskLocation { repository, base, head, subdirectory } = {
            let (directory, base, in_place_requested) =
                (new.directory.clone(), new.base.clone(), new.here);
            let environment = environment.clone();
            run_blocking(move || {
                resolve_location(&environment, &directory, base, in_place_requested)
            })
            .await?
        };
        let Settings { project, config } =
            Settings::load(environment, repository.as_ref().map(Repository::root))?;
        let mut workflow =
            project.get_workflow(new.workflow.as_deref().unwrap_or(&config.workflow))?;
        if new.product_manager && !workflow.has_product_manager() && new.workflow.is_none() {
            workflow = project.get_workflow("phases")?;
        }
        if new.product_manager && !workflow.has_product_manager() {
            let name = workflow.name();
            return Err(Error::invalid_input(format!(
                "The workflow {name} has no product manager."
            ))
            .with_hint("Omit --product-manager, or use --workflow phases."));
        }
        for agent in workflow.list_agents() {
            config.resolve_agent_id(agent.as_str())?;
        }
        let agents =
            if new.agents.is_empty() { std::slice::from_ref(&config.agent) } else { &new.agents };
        let agents: Vec<_> = agents
            .iter()
            .map(|agent| config.resolve_agent_id(agent.as_str()))
            .collect::<Result<_>>()?;
        if agents.len() > 1 && base.is_none() {
            return Err(Error::invalid_input("Several agents cannot share one directory.").with_hint(
                "Run this inside a git repository, without --here, so that each gets a worktree.",
            ));
        }

        if let Some(name) = &new.base {
            self.worktrees.track_remote_branch(&new.directory, name, environment).await?;
        }

        let mut ids: Vec<TaskId> = Vec::new();
        for agent in &agents {
            let id = self.database.allocate_task_id()?;
            ids.push(id);
            let spec = TaskSpec {
                title: title.clone(),
                agent: agent.clone(),
                model: new.model.clone(),
                workflow: workflow.name().to_owned(),
                product_manager: new.product_manager,
                origin: new.directory.clone(),
                repository: repository.as_ref().map(|repository| repository.root().to_owned()),
                base: base.clone(),
                after: new.after.clone(),
                comparison_group: (agents.len() > 1).then_some(ids[0]),
            };
            // A draft gets the environment of the client that starts it.
            if !new.draft {
                self.environments.set_environment(id, environment);
            }
            let mut record = Record::new(Task::new(id, spec, Timestamp::now()));
            record.task.parent = parent;
            record.task.subdirectory = subdirectory.clone();
            record.git_state.issue = new.issue;
            record.git_state.start_commit = head.clone().filter(|_| !agent.is_shell());
            self.insert_task(record, request.clone(), new.draft)?;
        }
        self.scheduler.schedule_queued_tasks();

        let mut views = Vec::new();
        for id in ids {
            views.push(self.wait_for_provisioning(id).await?);
        }
        Ok(views)
    }

    fn insert_task(&self, record: Record, request: String, is_draft: bool) -> Result<()> {
        let change = Change { request: Some(request), ..Change::default() };
        let mut transaction = TaskTransaction { now: record.task.created_at, record, change };
        let spec = &transaction.record.task.spec;
        transaction.add_event(
            Event::new(EventKind::TaskCreated)
                .with_field("title", &spec.title)
                .with_field("agent", &spec.agent),
        );
        if !is_draft {
            transaction.set_lifecycle_state(LifecycleState::UNSCHEDULED);
        }
        self.tasks.insert_task(transaction)
    }

    /// Deletes the task if its worktree cannot be created.
    pub async fn wait_for_provisioning(&self, id: TaskId) -> Result<TaskView> {
        let record = self.jobs.wait_for_jobs(id, is_startup_complete).await?;
        match record.task.lifecycle_state() {
            LifecycleState::Failed(reason)
                if record.task.worktree.is_none() && record.workflow_summary.is_none() =>
            {
                self.tasks.delete_task(id)?;
                self.environments.remove_environment(id);
                Err(Error::failed(reason))
            }
            _ => Ok(self.views.build_view(&record)),
        }
    }
}

/// The repository and start point of a new task.
struct TaskLocation {
    repository: Option<Repository>,
    /// Set if the task gets a worktree.
    base: Option<Base>,
    /// HEAD, if the task gets no worktree.
    head: Option<ObjectId>,
    /// The working directory, relative to the worktree.
    subdirectory: Option<PathBuf>,
}

fn resolve_location(
    environment: &Environment,
    directory: &Path,
    base: Option<String>,
    in_place_requested: bool,
) -> Result<TaskLocation> {
    if !directory.is_absolute() || !directory.is_dir() {
        return Err(Error::not_found(format!("There is no directory {}.", directory.display())));
    }
    let repository = Repository::discover(directory)?;
    let base = match (&repository, base) {
        (Some(repository), name) if !in_place_requested => {
            let find_upstream =
                |it| repository.find_remote_branch(environment.as_pairs(), directory, it);
            let upstream = name.as_deref().map(find_upstream).transpose()?.flatten();
            let revision = upstream.as_deref().or(name.as_deref());
            let mut start = repository.resolve_base(directory, revision)?;
            if upstream.is_some() {
                // The branch is created once the request is known to be valid.
                start.branch = name.clone();
            }
            let name = name.or_else(|| start.branch.clone());
            Some(Base { name: name.unwrap_or_else(|| start.commit.to_string()), start })
        }
        (_, Some(_)) => {
            return Err(Error::invalid_input("A task with no worktree has no base.")
                .with_hint("Use --base inside a git repository, and without --here."));
        }
        (_, None) => None,
    };
    let in_place = repository.as_ref().filter(|_| in_place_requested);
    let head = in_place.and_then(|repository| repository.resolve_base(directory, None).ok());
    let subdirectory =
        if base.is_some() { Repository::find_subdirectory(directory)? } else { None };
    Ok(TaskLocation { repository, base, head: head.map(|head| head.commit), subdirectory })
}
