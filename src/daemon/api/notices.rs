//! Handles the notices of the screen thread.

use std::process::Stdio;
use std::rc::Rc;

use tokio::sync::mpsc;

use crate::config::Environment;
use crate::daemon::api::authentication::Authenticator;
use crate::daemon::api::dispatch::Dispatcher;
use crate::daemon::features::Features;
use crate::daemon::features::agent_monitor::AgentMonitor;
use crate::daemon::features::terminal_actions::TerminalActions;
use crate::daemon::recovery::PALETTE;
use crate::daemon::services::Services;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::protocol::Caller;
use crate::screen::{ScreenEvent, ScreenHandle};
use crate::store::Store;
use crate::task::{Principal, TaskId};

pub struct NoticeHandler {
    database: Rc<Store>,
    screen: ScreenHandle,
    environments: Rc<EnvironmentStore>,
    terminal_actions: Rc<TerminalActions>,
    monitor: Rc<AgentMonitor>,
    authenticator: Rc<Authenticator>,
    dispatcher: Rc<Dispatcher>,
}

impl NoticeHandler {
    pub fn new(
        services: &Services,
        features: &Features,
        authenticator: &Rc<Authenticator>,
        dispatcher: &Rc<Dispatcher>,
    ) -> Rc<Self> {
        Rc::new(Self {
            database: Rc::clone(&services.database),
            screen: services.screen.clone(),
            environments: Rc::clone(&services.environments),
            terminal_actions: Rc::clone(&features.terminal_actions),
            monitor: Rc::clone(&features.monitor),
            authenticator: Rc::clone(authenticator),
            dispatcher: Rc::clone(dispatcher),
        })
    }

    pub async fn handle_notices(self: Rc<Self>, mut notices: mpsc::UnboundedReceiver<ScreenEvent>) {
        while let Some(notice) = notices.recv().await {
            self.monitor.drain_spool();
            let result = match notice {
                ScreenEvent::Terminal(terminal, sign) => {
                    self.monitor.handle_terminal_event(terminal, sign);
                    Ok(())
                }
                ScreenEvent::TerminalClosed(terminal) => {
                    self.terminal_actions.close_terminal(terminal)
                }
                ScreenEvent::Request { client, ticket, request, environment } => {
                    let this = Rc::clone(&self);
                    tokio::task::spawn_local(async move {
                        let caller = Caller {
                            environment: Some(Environment::clone(&environment)),
                            ..Caller::default()
                        };
                        // Only the user can attach.
                        let result = this
                            .dispatcher
                            .handle_request(*request, &caller, Principal::User)
                            .await;
                        this.screen.post_callback(move |screen| {
                            screen.handle_response(client, ticket, result)
                        });
                    });
                    Ok(())
                }
                ScreenEvent::LayoutChanged(task, layout) => self.database.set_layout(task, &layout),
                ScreenEvent::PaletteChanged(palette) => {
                    self.database.set_metadata(PALETTE, &palette)
                }
                ScreenEvent::Notification { tasks, message } => {
                    self.run_notify_command(&tasks, &message);
                    Ok(())
                }
            };
            if let Err(error) = result {
                tracing::warn!("{error}");
            }
        }
    }

    /// `message` is passed in a variable, so the shell never evaluates it.
    fn run_notify_command(&self, tasks: &[TaskId], message: &str) {
        let Some(&first) = tasks.first() else { return };
        let Some(command) = self.environments.load_user_config(first).notify_command else {
            return;
        };
        let spawned = tokio::process::Command::new("/bin/sh")
            .args(["-c", &command])
            .env_clear()
            .envs(self.environments.get_environment(first).as_pairs().iter().cloned())
            .env(
                "NATAMUX_TASKS",
                tasks.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
            )
            .env("NATAMUX_MESSAGE", message)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        match spawned {
            Ok(child) => {
                drop(tokio::task::spawn_local(Rc::clone(&self.authenticator).run_as_user(child)))
            }
            Err(error) => tracing::warn!("Cannot run the notification command: {error}"),
        }
    }
}
