//! Serves an attached client until it detaches.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::{oneshot, watch};

use crate::config::{Config, Environment, Settings, WORKFLOW_DIRECTORY};
use crate::daemon::api::server::Peer;
use crate::daemon::features::Features;
use crate::daemon::features::relocation::Relocator;
use crate::daemon::services::Services;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::task_store::TaskStore;
use crate::data_dir::DataDir;
use crate::error::{Context, Error, Result};
use crate::git::Repository;
use crate::platform::descriptor;
use crate::platform::tty::RawModeSnapshot;
use crate::protocol::{Caller, Reply};
use crate::screen::{AttachParams, ClientSettings, ScreenHandle};
use crate::store::Store;
use crate::task::{TaskId, Timestamp};
use crate::terminal::{Size, host_terminal};
use crate::ui::{Keymap, NewTaskOptions};

const LAST_SEEN: &str = "last seen";

const SETTINGS_POLL_INTERVAL: Duration = Duration::from_secs(2);

fn load_client_settings(
    environment: &Environment,
    repository: Option<&Path>,
) -> Result<ClientSettings> {
    let Settings { project, config } = Settings::load(environment, repository)?;
    let missing = crate::agent::list_built_in().iter().filter(|agent| {
        let command = config.build_command_line(**agent, environment).map(|line| line.program);
        let is_missing =
            |program: &String| DataDir::find_shim_target(program, environment).is_none();
        command.is_ok_and(|command| command.first().is_some_and(is_missing))
    });
    let choices = NewTaskOptions {
        agents: config.list_agent_ids(),
        missing_agents: missing.map(|agent| agent.get_profile().id.into()).collect(),
        default_agent: config.agent.clone(),
        workflows: project
            .list_workflows()
            .into_iter()
            .map(|choice| (choice.name, choice.description))
            .collect(),
        default_workflow: config.workflow.clone(),
    };
    let keymap = Keymap::new(&config)?;
    let keymap = Arc::new(keymap.with_tmux_prefix_order(environment.get("TMUX").is_some()));
    Ok(ClientSettings { keymap, choices, notifications_enabled: config.notify })
}

fn read_modification_times(files: &[PathBuf]) -> Vec<Option<SystemTime>> {
    files
        .iter()
        .map(|file| std::fs::metadata(file).and_then(|metadata| metadata.modified()).ok())
        .collect()
}

/// Restores the termios settings and screen modes of `tty` after its client was killed.
fn restore_terminal(tty: &OwnedFd, raw_mode: RawModeSnapshot) -> std::io::Result<()> {
    raw_mode.restore_canonical_mode(tty)?;
    descriptor::write(tty, host_terminal::LEAVE_SEQUENCE)?;
    descriptor::set_nonblocking(tty, false)
}

pub struct Attachments {
    database: Rc<Store>,
    screen: ScreenHandle,
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
    relocator: Rc<Relocator>,
}

impl Attachments {
    pub fn new(services: &Services, features: &Features) -> Rc<Self> {
        Rc::new(Self {
            database: Rc::clone(&services.database),
            screen: services.screen.clone(),
            environments: Rc::clone(&services.environments),
            tasks: Rc::clone(&services.tasks),
            relocator: Rc::clone(&features.relocator),
        })
    }

    /// Returns when the client detaches, with a line for it to print.
    pub async fn serve_client(
        &self,
        peer: &mut Peer,
        caller: Caller,
        size: Size,
        directory: PathBuf,
        task: Option<TaskId>,
    ) -> Result<String> {
        if self.tasks.get_caller_terminal(&caller).is_ok() {
            return Err(Error::invalid_state("This terminal is already inside the workspace.")
                .with_hint("Prefix w switches between tasks."));
        }
        task.map(|id| self.tasks.get_record(id)).transpose()?;
        let tty = peer
            .take_descriptor()
            .ok_or_else(|| Error::protocol("The attach request has no terminal descriptor."))?;
        self.relocator.spawn_location_update(None, Some(directory.clone()));
        let environment = caller.environment.unwrap_or_default();
        // An unreadable repository is reported when a task is created.
        let repository = Repository::discover(&directory)
            .ok()
            .flatten()
            .map(|repository| repository.root().to_owned());
        let settings = load_client_settings(&environment, repository.as_deref())?;
        if let Some(socket) = environment.get("SSH_AUTH_SOCK") {
            self.environments.link_ssh_agent(Path::new(socket));
        }
        let mut files = Config::list_files(&environment, repository.as_deref());
        files.extend(repository.as_ref().map(|root| root.join(WORKFLOW_DIRECTORY)));
        let mut modification_times = read_modification_times(&files);

        let tty_copy = tty.try_clone().context("duplicate the terminal's descriptor")?;
        let (mut was_killed, raw_mode) = (false, RawModeSnapshot::capture(&tty_copy));
        let (detach_sender, mut detached) = oneshot::channel();
        let (current_task_sender, mut shown) = watch::channel(None);
        let attachment = AttachParams {
            tty,
            size,
            directory,
            repository: repository.clone(),
            task,
            last_seen_at: self.database.get_metadata(LAST_SEEN)?,
            environment: Arc::new(environment.clone()),
            settings,
            detach_sender,
            current_task_sender,
        };
        let client = self.screen.call(|screen| screen.attach_client(attachment)).await??;
        let line = loop {
            tokio::select! {
                line = &mut detached => break line.unwrap_or_default(),
                line = peer.read_line() => match line.ok().flatten().map(|line| serde_json::from_slice(&line)) {
                    Some(Ok(size)) => self.screen.post_callback(move |screen| screen.resize_client(client, size)),
                    leave => {
                        was_killed = leave.is_none();
                        break String::new();
                    }
                },
                Ok(()) = shown.changed() => {
                    let task = *shown.borrow();
                    if let Some(task) = task {
                        let _ = peer.send_reply(Ok(Reply::FocusedTask(task))).await;
                    }
                }
                () = tokio::time::sleep(SETTINGS_POLL_INTERVAL) => {
                    if std::mem::replace(&mut modification_times, read_modification_times(&files)) != modification_times {
                        let settings = load_client_settings(&environment, repository.as_deref());
                        self.screen.post_callback(move |screen| screen.reconfigure_client(client, settings));
                    }
                }
            }
        };
        // The client restores its terminal only after drawing has stopped. If the screen detached it,
        // it needs the reply at once: otherwise a stopping daemon exits first, and is restarted.
        if !detached.is_terminated() {
            self.screen.call(move |screen| screen.detach_client(client)).await?;
        }
        if was_killed {
            let _ = raw_mode.and_then(|raw_mode| restore_terminal(&tty_copy, raw_mode));
        }
        let _ = self.database.set_metadata(LAST_SEEN, &Timestamp::now());
        Ok(line)
    }
}
