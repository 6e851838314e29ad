//! User actions on a task: start, send back, comment, cancel, rename and snooze.

use std::rc::Rc;

use crate::config::Environment;
use crate::daemon::features::prompt_delivery::PromptDelivery;
use crate::daemon::features::scheduler::Scheduler;
use crate::daemon::services::Services;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::jobs::Jobs;
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::workflow_driver::WorkflowDriver;
use crate::daemon::transitions::preconditions::{is_startup_complete, normalize_title};
use crate::error::{Error, Result};
use crate::store::Store;
use crate::task::{
    AgentId, BlockReason, Event, EventKind, LifecycleState, Principal, StageId, State, TaskId,
};
use crate::workflow::Input;

pub struct UserActions {
    database: Rc<Store>,
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
    workflow: Rc<WorkflowDriver>,
    jobs: Rc<Jobs>,
    scheduler: Rc<Scheduler>,
    prompts: Rc<PromptDelivery>,
}

impl UserActions {
    pub fn new(
        services: &Services,
        scheduler: &Rc<Scheduler>,
        prompts: &Rc<PromptDelivery>,
    ) -> Rc<Self> {
        Rc::new(Self {
            database: Rc::clone(&services.database),
            environments: Rc::clone(&services.environments),
            tasks: Rc::clone(&services.tasks),
            workflow: Rc::clone(&services.workflow),
            jobs: Rc::clone(&services.jobs),
            scheduler: Rc::clone(scheduler),
            prompts: Rc::clone(prompts),
        })
    }

    pub fn send_task_back(
        &self,
        id: TaskId,
        reason: String,
        to: Option<StageId>,
        client: &Environment,
    ) -> Result<String> {
        self.workflow.prepare_to_reopen(id, client)?;
        self.workflow.apply_user_input(id, |_, _| Ok(Input::Back { reason, to }))
    }

    /// Sent as a prompt, comments would reopen the last stage, whose agent may only write a
    /// document.
    pub async fn send_comments(
        &self,
        id: TaskId,
        text: String,
        principal: Principal,
        client: &Environment,
    ) -> Result<String> {
        let to = self.database.load_run(id)?.and_then(|run| run.find_comment_stage());
        if to.is_none() && self.tasks.get_record(id)?.task.get_state() != State::Done {
            return self.prompts.send_text(id, None, text, principal).await;
        }
        self.send_task_back(id, principal.label_text(text), to, client)
    }

    pub async fn start_task(
        &self,
        id: TaskId,
        agent: Option<AgentId>,
        environment: &Environment,
    ) -> Result<String> {
        let record = self.tasks.get_record(id)?;
        if record.task.get_state().is_final() {
            return Err(Error::invalid_state(format!("{id} is {}.", record.task.get_state()))
                .with_hint("Create a new task with `natamux new`."));
        }
        self.environments.set_environment(id, environment);
        let config = self.environments.load_settings(&record)?.config;
        let agent = agent.map(|agent| config.resolve_agent_id(agent.as_str())).transpose()?;
        self.tasks.update_task(id, |transaction| {
            let was_stopped = matches!(
                transaction.record.task.lifecycle_state(),
                LifecycleState::Blocked(_) | LifecycleState::Failed(_)
            );
            let spec = &mut transaction.record.task.spec;
            if let Some(agent) = agent.clone().filter(|agent| *agent != spec.agent) {
                (spec.agent, spec.model) = (agent, None);
            }
            spec.after.retain(|other| {
                self.tasks
                    .get_record(*other)
                    .is_ok_and(|other| other.task.get_state() != State::Cancelled)
            });
            if transaction.record.workflow_summary.is_some() {
                let run = self.workflow.load_run(transaction)?;
                if !transaction.restart_agents(&run, agent.as_ref())?
                    && !was_stopped
                    && !transaction.relaunch_idle_agent(&run, agent.as_ref())
                {
                    return Err(Error::invalid_state(format!(
                        "No agent of {id} has stopped. Its state is {}.",
                        record.task.get_state()
                    ))
                    .with_hint(format!("To send it a prompt: natamux send {id} TEXT")));
                }
            }
            transaction.resume_task();
            Ok(())
        })?;
        self.scheduler.schedule_queued_tasks();
        let record = self.jobs.wait_for_jobs(id, is_startup_complete).await?;
        match record.task.lifecycle_state() {
            LifecycleState::Blocked(reason @ BlockReason::Untrusted) => {
                Err(Error::untrusted(reason.as_message()))
            }
            state if let Some(reason) = state.get_error_message() => Err(Error::failed(reason)),
            LifecycleState::Gate(_) => Ok(format!("{id} waits for your review.")),
            _ => Ok(format!("{id} is {}.", record.task.get_state())),
        }
    }

    pub async fn start_failed_tasks(&self, environment: &Environment) -> Result<String> {
        let (mut lines, mut all_started) = (Vec::new(), true);
        for record in self.tasks.list_records(|record| record.task.get_state() == State::Failed) {
            let id = record.task.id;
            let started = self.start_task(id, None, environment).await;
            all_started &= started.is_ok();
            lines.push(
                started.unwrap_or_else(|error| format!("{id} did not start: {}", error.message)),
            );
        }
        match lines.join("\n") {
            report if report.is_empty() => Ok("No task has failed.".to_owned()),
            report if all_started => Ok(report),
            report => Err(Error::failed(report)),
        }
    }

    pub fn cancel_task(&self, id: TaskId) -> Result<String> {
        self.tasks.update_task(id, |transaction| {
            let state = transaction.record.task.get_state();
            if state.is_final() {
                return Err(Error::invalid_state(format!("{id} is already {state}.")));
            }
            transaction.record.stop_all_work();
            transaction.set_lifecycle_state(LifecycleState::Cancelled);
            let worktree_note = transaction
                .record
                .task
                .worktree
                .as_ref()
                .map(|_| " Its worktree and branch stay until `natamux remove`.");
            Ok(format!("Cancelled {id}.{}", worktree_note.unwrap_or_default()))
        })
    }

    pub fn rename_task(&self, id: TaskId, title: &str) -> Result<String> {
        let title = normalize_title(title)?;
        self.tasks.update_task(id, |transaction| {
            transaction.add_event(Event::new(EventKind::TaskRenamed).with_field("title", &title));
            transaction.record.task.spec.title = title;
            Ok(String::new())
        })
    }

    pub fn snooze_task(&self, id: TaskId) -> Result<String> {
        self.tasks.update_task(id, |transaction| {
            if transaction.record.task.list_all_attention_items().is_empty() {
                return Err(Error::invalid_state(format!("{id} does not need you.")));
            }
            transaction.record.task.snooze_attention_items();
            Ok(format!("Snoozed {id} until something new happens."))
        })
    }
}
