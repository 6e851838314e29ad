//! Launches an agent: a new shell, a script, and the line that runs it.

mod process;
mod script;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use crate::agent;
use crate::agent::{Agent, Launch};
use crate::config::{CommandLine, Config, Environment, Settings};
use crate::daemon::features::agent_launcher::script::Script;
use crate::daemon::services::Services;
use crate::daemon::services::direnv::find_direnv;
use crate::daemon::services::environment_store::{EnvironmentStore, to_utf8_environment};
use crate::daemon::services::repository::require_worktree;
use crate::daemon::services::session_files::SessionFiles;
use crate::daemon::services::subdirectory::find_subdirectory;
use crate::daemon::services::task_store::TaskStore;
use crate::daemon::services::terminal_manager::TerminalManager;
use crate::daemon::services::trust_store::TrustStore;
use crate::daemon::services::workflow_driver::WorkflowDriver;
use crate::data_dir::DataDir;
use crate::error::{Error, Result};
use crate::git::Repository;
use crate::platform::fs::write_atomically;
use crate::protocol::Caller;
use crate::record::{PendingLaunch, Record};
use crate::screen::ScreenHandle;
use crate::task::{
    AgentId, Event, EventKind, ProcessState, Prompt, RunId, Sender, Session, TaskId, TerminalId,
    TerminalNumber, Timestamp,
};

/// After this timeout the launch line is typed even with no prompt; the terminal buffers it.
const PROMPT_TIMEOUT: Duration = Duration::from_secs(5);

const PROMPT_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Startup files can consume the line, so it is retyped with exponential backoff.
const INITIAL_RETRY_DELAY: Duration = Duration::from_secs(2);

/// The built-in agent of that id, or the configured one.
pub fn with_agent<T>(
    id: &AgentId,
    config: &Config,
    operation: impl FnOnce(&dyn Agent) -> T,
) -> Result<T> {
    if let Some(agent) = agent::find_built_in(id) {
        return Ok(operation(agent));
    }
    let id = config.resolve_agent_id(id.as_str())?;
    let custom = config.agents.get(&id).cloned().unwrap_or_default();
    Ok(operation(&custom.into_agent(id)))
}

pub struct AgentLauncher {
    data: DataDir,
    screen: ScreenHandle,
    environments: Rc<EnvironmentStore>,
    session_files: Rc<SessionFiles>,
    tasks: Rc<TaskStore>,
    terminals: Rc<TerminalManager>,
    trust: Rc<TrustStore>,
    workflow: Rc<WorkflowDriver>,
}

impl AgentLauncher {
    pub fn new(services: &Services) -> Rc<Self> {
        Rc::new(Self {
            data: services.data.clone(),
            screen: services.screen.clone(),
            environments: Rc::clone(&services.environments),
            session_files: Rc::clone(&services.session_files),
            tasks: Rc::clone(&services.tasks),
            terminals: Rc::clone(&services.terminals),
            trust: Rc::clone(&services.trust),
            workflow: Rc::clone(&services.workflow),
        })
    }

    pub async fn launch_agent(&self, id: TaskId, number: TerminalNumber) -> Result<()> {
        let record = self.tasks.get_record(id)?;
        let terminal = record.task.get_terminal_id(number);
        let Some(pending) = record.launches.get(&number) else { return Ok(()) };
        let Some(session) = record.task.get_session(number) else {
            self.terminals
                .spawn_program(terminal, None, None, &self.environments.get_environment(id))
                .await?;
            return self.tasks.update_task(id, |transaction| {
                transaction.record.launches.remove(&number);
                Ok(())
            });
        };
        if !pending.is_prepared {
            let Some(settings) = self.trust.load_trusted_settings(&record)? else { return Ok(()) };
            if !pending.replaces_agent
                && self.screen.call(move |screen| screen.has_foreground_job(terminal)).await?
            {
                return Err(Error::invalid_state(format!(
                    "The agent cannot start, as another program runs in terminal {number}."
                ))
                .with_hint(format!("End that program, then run `natamux start {id}`.")));
            }
            self.prepare_launch(&record, terminal, session, pending, &settings).await?;
        }
        // A prompt that an earlier daemon read may be in no checkpoint, and is not printed again.
        let shell_started_at =
            if pending.is_prepared { session.launched_at } else { Timestamp::now() };
        self.type_launch_line(terminal, shell_started_at).await
    }

    async fn prepare_launch(
        &self,
        record: &Record,
        terminal: TerminalId,
        session: &Session,
        pending: &PendingLaunch,
        settings: &Settings,
    ) -> Result<()> {
        let (client, config) = (self.environments.get_environment(terminal.task), &settings.config);
        require_worktree(&record.task)?;
        let direnv = find_direnv(record, &client).await.map(|direnv| direnv.program);
        let prepared_script = with_agent(&session.agent, config, |agent| {
            let CommandLine { program, extra_args: mut extra } =
                config.build_command_line(agent, &client)?;
            extra.extend_from_slice(&pending.args);
            let launch = Launch {
                model: pending.model.clone(),
                permissions: config.permissions,
                prompt: pending
                    .prompt
                    .as_deref()
                    .map(|prompt| {
                        self.session_files.spill_long_prompt(
                            record,
                            prompt,
                            agent::MAX_ARGUMENT_BYTES,
                        )
                    })
                    .transpose()?,
                resume: session.conversation().map(str::to_owned),
                trusted: self.trust.can_mark_trusted(record)?,
                mcp: true,
                extra_args: extra,
                ..self.build_launch(record, terminal, &session.run_id, &client)
            };
            self.write_script(agent, program, &launch, terminal, direnv.as_deref())
        })??;
        self.terminals.spawn_program(terminal, None, None, &client).await?;
        self.tasks.update_task(terminal.task, |transaction| {
            let (Some(pending), Some(session)) = (
                transaction.record.launches.get_mut(&terminal.number),
                transaction.record.task.get_session_mut(terminal.number),
            ) else {
                return Ok(());
            };
            pending.is_prepared = true;
            if let Some(text) = prepared_script.typed_prompt {
                session.enqueue_initial_prompt(Prompt { text, sender: Sender::Workflow });
            }
            let event = build_launch_event(session, terminal.number)
                .with_field("script", &prepared_script.path)
                .with_field("resumed", session.conversation());
            transaction.add_event(event);
            prepared_script.warnings.iter().for_each(|warning| {
                transaction
                    .add_event(Event::new(EventKind::AgentWarning).with_field("message", warning))
            });
            Ok(())
        })
    }

    /// Retries until the script reports its start, which aborts this job.
    async fn type_launch_line(
        &self,
        terminal: TerminalId,
        shell_started_at: Timestamp,
    ) -> Result<()> {
        let line = script::format_launch_line(&self.data.get_launch_script_path(terminal));
        while Timestamp::now().duration_since(shell_started_at) < PROMPT_TIMEOUT
            && !self.screen.call(move |screen| screen.is_at_shell_prompt(terminal)).await?
        {
            tokio::time::sleep(PROMPT_POLL_INTERVAL).await;
        }
        let mut delay = INITIAL_RETRY_DELAY;
        loop {
            let line = line.clone();
            self.screen.post_callback(move |screen| {
                screen.send_to_idle_shell(terminal, &line);
            });
            tokio::time::sleep(delay).await;
            delay = delay.saturating_mul(2);
        }
    }

    fn build_launch(
        &self,
        record: &Record,
        terminal: TerminalId,
        run: &RunId,
        client: &Environment,
    ) -> Launch {
        let mut environment = to_utf8_environment(&self.environments.build_terminal_environment(
            record,
            terminal.number,
            client,
        ));
        environment.insert("NATAMUX_RUN".into(), run.as_str().to_owned());
        environment.extend(
            record
                .get_session_directory()
                .map(|directory| ("NATAMUX_SESSION_DIR".into(), directory.display().to_string())),
        );
        let worktree = record.task.get_directory().to_owned();
        Launch {
            natamux: self.data.get_program_path(),
            run_directory: self.data.get_agent_directory(terminal),
            main_checkout: record.task.spec.repository.clone().unwrap_or_else(|| worktree.clone()),
            worktree,
            subdirectory: find_subdirectory(&record.task).map(Path::to_owned),
            environment,
            ..Launch::default()
        }
    }

    fn write_script(
        &self,
        agent: &dyn Agent,
        program: Vec<String>,
        launch: &Launch,
        terminal: TerminalId,
        direnv: Option<&Path>,
    ) -> Result<PreparedScript> {
        let recipe = agent.build_launch_plan(launch);
        let prepared = agent::prepare_launch(&recipe)?;
        if let (false, Ok(repository)) =
            (prepared.exclude.is_empty(), Repository::discover_required(&launch.worktree))
        {
            prepared
                .exclude
                .iter()
                .try_for_each(|path| repository.add_exclude_pattern(&format!("**/{path}")))?;
        }
        // Set again, as the shell's start-up files may have changed them.
        let mut variables = launch.environment.clone();
        variables.retain(|name, _| agent::VARIABLES.contains(&name.as_str()));
        variables.extend(recipe.env.into_iter().chain(prepared.env));
        let working_directory = launch.get_working_directory();
        let script = Script {
            natamux_program: &launch.natamux,
            variables: &variables,
            directory: (!launch.is_user_started).then_some(&working_directory),
            direnv,
            command: program.into_iter().chain(recipe.args).collect(),
        };
        let path = self.data.get_launch_script_path(terminal);
        write_atomically(&path, script.render().as_bytes(), 0o700)?;
        Ok(PreparedScript { path, typed_prompt: recipe.typed_prompt, warnings: prepared.warnings })
    }

    /// Writes the script for an agent that the user starts in a task's shell.
    pub fn prepare_manual_launch(
        &self,
        caller: &Caller,
        id: &AgentId,
        program: String,
        extra: Vec<String>,
        client: &Environment,
    ) -> Result<PathBuf> {
        let terminal = self.tasks.get_caller_terminal(caller)?;
        let agent = agent::find_built_in(id)
            .ok_or_else(|| Error::not_found(format!("There is no built-in agent {id}.")))?;
        self.tasks.update_task(terminal.task, |transaction| {
            if transaction.record.task.get_session(terminal.number).is_some_and(Session::is_live) {
                return Err(Error::invalid_state("An agent already runs in this terminal."));
            }
            let session = Session::new_user_started(
                id.clone(),
                RunId::new_random(),
                ProcessState::Launching,
                transaction.now,
            );
            let launch = Launch {
                extra_args: extra,
                is_user_started: true,
                ..self.build_launch(&transaction.record, terminal, &session.run_id, client)
            };
            let prepared_script =
                self.write_script(agent, vec![program], &launch, terminal, None)?;
            transaction.add_event(
                build_launch_event(&session, terminal.number).with_field("by_hand", true),
            );
            transaction.record.task.replace_session(terminal.number, Some(session));
            Ok(prepared_script.path)
        })
    }
}

struct PreparedScript {
    path: PathBuf,
    typed_prompt: Option<String>,
    warnings: Vec<String>,
}

fn build_launch_event(session: &Session, number: TerminalNumber) -> Event {
    Event::new(EventKind::AgentLaunched)
        .with_field("agent", &session.agent)
        .with_field("terminal", number)
}
