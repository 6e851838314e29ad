//! Routes each client's input to its workspace, and executes the resulting actions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use super::client::{AttachParams, Client, ClientId, ClientSettings, clamp_size};
use super::{Screen, ScreenEvent};
use crate::error::{Context as _, Result};
use crate::protocol;
use crate::task::{TaskId, Timestamp};
use crate::terminal::{Input, Reply, Size, host_terminal};
use crate::ui::{self, Action, RequestId};

const PANIC_MESSAGE: &str = "Detached after an internal error; see the daemon's log. Your tasks keep running. Run natamux to reattach.";

impl Screen {
    pub fn attach_client(&mut self, attachment: AttachParams) -> Result<ClientId> {
        let mut cx =
            ui::Context { tasks: &mut self.tasks, terminals: &self.panes, now: Timestamp::now() };
        let client = Client::new(attachment, &mut cx).context("initialize the terminal")?;
        self.last_client_id += 1;
        self.clients.insert(ClientId(self.last_client_id), client);
        Ok(ClientId(self.last_client_id))
    }

    pub fn detach_client(&mut self, id: ClientId) {
        self.detach_with_message(id, "");
    }

    fn detach_with_message(&mut self, id: ClientId, message: &str) {
        if let Some(client) = self.clients.remove(&id) {
            client.detach(message);
            // The remaining clients resize the terminals on their next redraw.
            self.clients.values_mut().for_each(Client::invalidate);
        }
    }

    pub fn resize_client(&mut self, id: ClientId, size: Size) {
        self.with_client(id, |client, _| {
            client.workspace.resize(clamp_size(size));
            client.renderer.resize(clamp_size(size));
            client.last_used_at = Instant::now();
        });
    }

    pub fn reconfigure_client(&mut self, id: ClientId, settings: Result<ClientSettings>) {
        self.with_client(id, |client, _| match settings {
            Ok(ClientSettings { keymap, choices, notifications_enabled }) => {
                client.workspace.reconfigure(keymap, choices);
                client.notifications_enabled = notifications_enabled;
            }
            Err(error) => client.workspace.show_error(&error),
        });
    }

    pub fn handle_response(
        &mut self,
        id: ClientId,
        ticket: RequestId,
        result: Result<protocol::Reply>,
    ) {
        self.run_actions(id, |client, cx| client.workspace.handle_reply(ticket, result, cx));
    }

    pub(super) fn broadcast_task_change(&mut self, task: TaskId) {
        for id in self.list_client_ids() {
            self.run_actions(id, |client, cx| client.workspace.handle_task_change(task, cx));
        }
    }

    pub(super) fn get_active_client(&self) -> Option<&Client> {
        self.clients.values().max_by_key(|client| client.last_used_at)
    }

    pub(super) fn list_client_ids(&self) -> Vec<ClientId> {
        self.clients.keys().copied().collect()
    }

    /// Runs `callback` on client `id`. A panic in it detaches only that client.
    pub(super) fn with_client<T>(
        &mut self,
        id: ClientId,
        callback: impl FnOnce(&mut Client, &mut ui::Context) -> T,
    ) -> Option<T> {
        let client = self.clients.get_mut(&id)?;
        let mut cx =
            ui::Context { tasks: &mut self.tasks, terminals: &self.panes, now: Timestamp::now() };
        let result = catch_unwind(AssertUnwindSafe(|| callback(client, &mut cx)));
        client.publish_current_task();
        result.inspect_err(|_| self.detach_with_message(id, PANIC_MESSAGE)).ok()
    }

    pub(super) fn poll_client_inputs(&mut self, cx: &mut Context) -> bool {
        let mut made_progress = false;
        for id in self.list_client_ids() {
            let Some(Poll::Ready(inputs)) =
                self.clients.get_mut(&id).map(|client| client.poll_inputs(cx))
            else {
                continue;
            };
            made_progress = true;
            match inputs {
                Ok(inputs) => inputs.into_iter().for_each(|input| self.handle_input(id, input)),
                Err(_) => self.detach_with_message(id, "The terminal was closed."),
            }
        }
        made_progress
    }

    /// Returns the earliest parser deadline.
    pub(super) fn expire_client_timers(&mut self, now: Instant) -> Option<Instant> {
        for id in self.list_client_ids() {
            let inputs = self.clients.get_mut(&id).map(|client| client.flush_expired_inputs(now));
            inputs.into_iter().flatten().for_each(|input| self.handle_input(id, input));
        }
        self.clients.values().filter_map(Client::parser_deadline).min()
    }

    pub(super) fn flush_clients(&mut self, cx: &mut Context) -> bool {
        self.clients
            .values_mut()
            .fold(false, |made_progress, client| client.poll_flush(cx) | made_progress)
    }

    fn handle_input(&mut self, id: ClientId, input: Input) {
        let latest_used_at = self.get_active_client().map(|client| client.last_used_at);
        let Some(client) = self.clients.get_mut(&id) else { return };
        match input {
            Input::Reply(reply) => return self.handle_terminal_reply(id, reply),
            Input::Focus(false) => client.has_focus = false,
            _ => {
                if latest_used_at != Some(client.last_used_at) {
                    client.invalidate();
                }
                (client.has_focus, client.last_used_at) = (true, Instant::now());
                client.renderer.limiter.record_key(client.last_used_at);
                self.read_scheduler.record_key(client.last_used_at);
            }
        }
        self.run_actions(id, |client, cx| client.workspace.handle_input(input, cx));
    }

    fn handle_terminal_reply(&mut self, id: ClientId, reply: Reply) {
        match reply {
            Reply::Color(slot, color) => slot.set_color(&mut self.palette, color),
            // This reply follows the last color reply, so the palette is complete.
            Reply::DeviceAttributes => {
                for pane in self.panes.0.values_mut() {
                    pane.emulator.set_palette(&self.palette);
                    let replies = pane.emulator.take_replies();
                    pane.send_input(&replies);
                }
                if let Some(client) = self.clients.get_mut(&id) {
                    client.workspace.set_palette(&self.palette);
                }
                self.emit_event(ScreenEvent::PaletteChanged(self.palette.clone()));
            }
            Reply::ColorSchemeChanged => drop(self.with_client(id, |client, _| {
                client.queue_output(|out| out.extend(host_terminal::QUERIES))
            })),
            Reply::KittyKeyboard(_) => {}
        }
    }

    fn run_actions(
        &mut self,
        id: ClientId,
        get_actions: impl FnOnce(&mut Client, &mut ui::Context) -> Vec<Action>,
    ) {
        for action in self.with_client(id, get_actions).unwrap_or_default() {
            match action {
                Action::Input(terminal, input) => self.forward_input(terminal, &input),
                Action::PasteBuffer(terminal) => {
                    self.forward_input(terminal, &Input::Paste(self.paste_buffer.clone().into()))
                }
                Action::Request(ticket, request) => {
                    let Some(client) = self.clients.get(&id) else { continue };
                    let environment = Arc::clone(&client.environment);
                    self.emit_event(ScreenEvent::Request {
                        client: id,
                        ticket,
                        request: request.into(),
                        environment,
                    });
                }
                Action::Copy(text) => {
                    self.with_client(id, |client, _| {
                        client
                            .queue_output(|out| host_terminal::set_clipboard(text.as_bytes(), out))
                    });
                    self.paste_buffer = text;
                }
                Action::SaveLayout(task) => {
                    self.tasks.get_layout(task).inspect(|layout| {
                        self.emit_event(ScreenEvent::LayoutChanged(task, (*layout).clone()))
                    });
                    self.clients.values_mut().for_each(Client::invalidate);
                }
                Action::Redraw(size) => self.resize_client(id, size),
                Action::Detach => self.detach_with_message(
                    id,
                    "Detached. Your tasks keep running. Run natamux to reattach.",
                ),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use tokio::sync::{oneshot, watch};

    use super::*;
    use crate::data_dir::DataDir;
    use crate::screen::ScreenHandle;

    /// The detach message makes a client restore its terminal and exit.
    #[tokio::test]
    async fn panic_in_client_callback_detaches_only_that_client() {
        let directory = tempfile::tempdir().unwrap();
        let (screen, _events) = ScreenHandle::start(DataDir::from_root(directory.path())).unwrap();
        let attach = async || {
            let ((tty, peer), (detach_sender, detach_receiver)) =
                (UnixStream::pair().unwrap(), oneshot::channel());
            let choices = ui::NewTaskOptions {
                agents: Vec::new(),
                missing_agents: Vec::new(),
                default_agent: "shell".into(),
                workflows: Vec::new(),
                default_workflow: String::new(),
            };
            let attachment = AttachParams {
                tty: tty.into(),
                size: Size { cols: 80, rows: 24 },
                directory: "/".into(),
                repository: None,
                task: None,
                last_seen_at: None,
                environment: Arc::default(),
                settings: ClientSettings {
                    keymap: Arc::default(),
                    choices,
                    notifications_enabled: false,
                },
                detach_sender,
                current_task_sender: watch::channel(None).0,
            };
            (
                screen.call(|screen| screen.attach_client(attachment)).await.unwrap().unwrap(),
                detach_receiver,
                peer,
            )
        };
        let ((panicking_client, detach_receiver, _peer), (other, ..)) =
            (attach().await, &attach().await);
        screen.post_callback(move |screen| {
            _ = screen.with_client(panicking_client, |_, _| panic!("panic in a client callback"))
        });
        assert_eq!(detach_receiver.await.unwrap(), PANIC_MESSAGE);
        assert_eq!(screen.call(|screen| screen.list_client_ids()).await.unwrap(), [*other]);
    }
}
