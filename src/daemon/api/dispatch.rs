//! Routes each request, from the socket or the workspace, to its handler.

use std::rc::Rc;

use crate::config::Environment;
use crate::daemon::features::Features;
use crate::daemon::features::agent_calls::AgentCalls;
use crate::daemon::features::agent_launcher::AgentLauncher;
use crate::daemon::features::agent_monitor::AgentMonitor;
use crate::daemon::features::answer_broker::AnswerBroker;
use crate::daemon::features::diff_reader::DiffReader;
use crate::daemon::features::landing::{LandingOptions, LandingQueue};
use crate::daemon::features::prompt_delivery::PromptDelivery;
use crate::daemon::features::relocation::Relocator;
use crate::daemon::features::removal::TaskRemover;
use crate::daemon::features::task_creator::TaskCreator;
use crate::daemon::features::task_queries::TaskQueries;
use crate::daemon::features::terminal_actions::TerminalActions;
use crate::daemon::features::user_actions::UserActions;
use crate::daemon::services::Services;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::task_processes::TaskProcesses;
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::task_views::TaskViews;
use crate::daemon::services::trust_store::TrustStore;
use crate::daemon::services::workflow_driver::WorkflowDriver;
use crate::daemon::transitions::preconditions::require_not_removed;
use crate::error::{Error, Result};
use crate::protocol::{Caller, Reply, Request, Requirement};
use crate::record::LandingGoal;
use crate::screen::ScreenHandle;
use crate::task::Principal;
use crate::workflow::Input;

pub struct Dispatcher {
    screen: ScreenHandle,
    tasks: Rc<TaskStore>,
    trust: Rc<TrustStore>,
    workflow: Rc<WorkflowDriver>,
    launcher: Rc<AgentLauncher>,
    landing: Rc<LandingQueue>,
    processes: Rc<TaskProcesses>,
    remover: Rc<TaskRemover>,
    terminal_actions: Rc<TerminalActions>,
    relocator: Rc<Relocator>,
    agent_calls: Rc<AgentCalls>,
    prompts: Rc<PromptDelivery>,
    monitor: Rc<AgentMonitor>,
    views: Rc<TaskViews>,
    queries: Rc<TaskQueries>,
    answers: Rc<AnswerBroker>,
    environments: Rc<EnvironmentStore>,
    diffs: Rc<DiffReader>,
    creator: Rc<TaskCreator>,
    user_actions: Rc<UserActions>,
}

impl Dispatcher {
    pub fn new(services: &Services, features: &Features) -> Rc<Self> {
        Rc::new(Self {
            screen: services.screen.clone(),
            tasks: Rc::clone(&services.tasks),
            trust: Rc::clone(&services.trust),
            workflow: Rc::clone(&services.workflow),
            launcher: Rc::clone(&features.launcher),
            landing: Rc::clone(&features.landing),
            processes: Rc::clone(&services.processes),
            remover: Rc::clone(&features.remover),
            terminal_actions: Rc::clone(&features.terminal_actions),
            relocator: Rc::clone(&features.relocator),
            agent_calls: Rc::clone(&features.agent_calls),
            prompts: Rc::clone(&features.prompts),
            monitor: Rc::clone(&features.monitor),
            views: Rc::clone(&services.views),
            queries: Rc::clone(&features.queries),
            answers: Rc::clone(&features.answers),
            environments: Rc::clone(&services.environments),
            diffs: Rc::clone(&features.diffs),
            creator: Rc::clone(&features.creator),
            user_actions: Rc::clone(&features.user_actions),
        })
    }

    /// `principal` has been authorized for `request`.
    pub async fn handle_request(
        &self,
        request: Request,
        caller: &Caller,
        principal: Principal,
    ) -> Result<Reply> {
        self.relocator.check_locations(&request, caller).await?;
        let policy = request.get_policy();
        if let (Some(task), Requirement::NotRemoved | Requirement::Worktree) =
            (policy.task, policy.requirement)
        {
            require_not_removed(&*self.tasks.get_record(task)?)?;
        }
        // An agent's own variables, such as `SHELL`, could make a subtask's shell run its commands.
        let client = || match principal {
            Principal::User => caller.environment.clone().unwrap_or_else(Environment::from_process),
            Principal::Agent(task) => task.map_or_else(Environment::from_process, |task| {
                Environment::clone(&self.environments.get_environment(task))
            }),
        };
        let done = |()| Reply::Done(String::new());
        match request {
            Request::New(new) => self
                .creator
                .create_tasks(new, principal.get_agent_task(), &client())
                .await
                .map(Reply::Tasks),
            Request::List => Ok(Reply::Tasks(self.queries.list_tasks())),
            Request::ListRemoved => Ok(Reply::Tasks(self.queries.list_removed_tasks())),
            Request::Show { task } => {
                Ok(Reply::Task(self.views.build_view(&*self.tasks.get_record(task)?).into()))
            }
            Request::Detail { task } => Ok(Reply::Detail(self.queries.get_detail(task)?.into())),
            Request::Start { task, agent } => {
                self.user_actions.start_task(task, agent, &client()).await.map(Reply::Done)
            }
            Request::StartFailed => {
                self.user_actions.start_failed_tasks(&client()).await.map(Reply::Done)
            }
            Request::Cancel { task } => {
                let message = self.user_actions.cancel_task(task)?;
                self.processes.wait_for_checkout(task).await;
                Ok(Reply::Done(message))
            }
            Request::Rename { task, title } => {
                self.user_actions.rename_task(task, &title).map(Reply::Done)
            }
            Request::Snooze { task } => self.user_actions.snooze_task(task).map(Reply::Done),
            Request::Send { task, terminal, text } => {
                self.prompts.send_text(task, terminal, text, principal).await.map(Reply::Done)
            }
            Request::Answer { task, question, answer } => self
                .answers
                .answer_question(task, question, answer, principal)
                .await
                .map(Reply::Done),
            Request::Capture { task, terminal, history } => {
                self.queries.capture_terminal(task, terminal, history).await.map(Reply::Text)
            }
            Request::Wait { task, states } => {
                Ok(Reply::Task(self.queries.wait_for_state(task, &states).await?.into()))
            }
            Request::Why { task } => self.queries.explain_state(task).map(Reply::Text),

            Request::OpenTerminal { task, directory } => self
                .terminal_actions
                .open_terminal(task, None, directory, &client())
                .await
                .map(Reply::Terminal),
            Request::EditDocument { task, path } => self
                .terminal_actions
                .edit_document(task, &path, &client())
                .await
                .map(Reply::Terminal),
            Request::CloseTerminal { terminal } => {
                self.terminal_actions.close_terminal(terminal).map(done)
            }

            Request::Approve { task } => {
                self.landing.approve_task(task, &client()).await.map(Reply::Done)
            }
            Request::Back { task, reason, to } => self
                .user_actions
                .send_task_back(task, principal.label_text(reason), to, &client())
                .map(Reply::Done),
            Request::Skip { task } => {
                self.workflow.apply_user_input(task, |_, _| Ok(Input::Skip)).map(Reply::Done)
            }

            Request::Review { task, since_last_review } => Ok(Reply::Review(
                self.diffs.read_diff(task, since_last_review, &client()).await?.into(),
            )),
            Request::MarkSeen { task, snapshot } => self.diffs.mark_seen(task, snapshot).map(done),
            Request::MarkReviewed { task, snapshot } => {
                self.diffs.mark_reviewed(task, snapshot).map(done)
            }
            Request::Comment { task, text } => self
                .user_actions
                .send_comments(task, text, principal, &client())
                .await
                .map(Reply::Done),
            Request::Patch { task } => self.diffs.read_patch(task, principal, &client()).await,
            Request::ChangedFiles { task } => {
                self.diffs.list_changed_files(task, principal, &client()).await.map(Reply::Files)
            }
            Request::LandingMessage { task } => {
                self.landing.get_landing_message(task).map(Reply::Text)
            }
            Request::Land { task, message, pull_request, onto, allow_unreviewed } => {
                let goal = if pull_request { LandingGoal::PullRequest } else { LandingGoal::Merge };
                let options = LandingOptions { goal, message, allow_unreviewed };
                self.landing.land_task(task, options, onto, &client()).await.map(Reply::Done)
            }
            Request::Remove { task } => {
                self.remover.remove_task(task, &client()).await.map(Reply::Done)
            }
            Request::Restore { task } => {
                self.remover.restore_task(task, &client()).await.map(Reply::Done)
            }
            Request::MeasureSavedWork { tasks, removed_before } => {
                self.remover.measure_saved_work(&tasks, removed_before).await.map(Reply::SavedWork)
            }
            Request::Prune { task, removed_at } => {
                self.remover.prune_task(task, removed_at, &client()).await.map(done)
            }

            Request::ReviewTrust { directory } => {
                self.trust.review_trust(&directory).map(Reply::Trust)
            }
            Request::Trust { directory, digest } => {
                self.trust.approve_commands(&directory, &digest).map(Reply::Done)
            }

            Request::Call { id, task, stage, call } => {
                self.agent_calls.handle_call(caller, id, task, stage, call).map(Reply::Done)
            }
            Request::Hook(hook) => self.monitor.handle_hook(caller, *hook).map(drop).map(done),
            Request::AwaitAnswer { hook, payload } => {
                let output = self.answers.wait_for_answer(caller, *hook, payload).await?;
                Ok(output.map_or(done(()), |output| Reply::Text(output.to_string())))
            }
            Request::LaunchAgentFromShim { agent, program, args } => {
                let script = self.launcher.prepare_manual_launch(
                    caller,
                    &agent,
                    program,
                    args,
                    &client(),
                )?;
                Ok(Reply::Text(script.display().to_string()))
            }
            Request::AgentStarted { pid } => {
                self.launcher.record_agent_start(caller, pid).map(done)
            }
            Request::AgentExited { status } => {
                let terminal = self.tasks.get_caller_terminal(caller)?;
                let record = self.tasks.get_record(terminal.task)?;
                if record
                    .task
                    .get_session(terminal.number)
                    .is_none_or(|session| !caller.is_in_session(session))
                {
                    return Ok(done(()));
                }
                let text =
                    self.screen.call(move |screen| screen.handle_agent_exit(terminal)).await?;
                self.launcher.record_agent_exit(caller, status, &text).map(done)
            }

            Request::Status => self.queries.get_status().await.map(Reply::Status),
            Request::Events { .. } | Request::Attach { .. } | Request::Stop | Request::Restart => {
                Err(Error::protocol("This request needs a connection of its own."))
            }
        }
    }
}
