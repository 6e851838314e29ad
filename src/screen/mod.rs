//! The screen thread: it reads the PTYs, handles client input and renders frames. It never blocks
//! on a disk, a program or a client.

mod checkpoints;
mod client;
mod clients;
mod draw;
mod event_loop;
mod foreground_process;
mod frame_limiter;
mod input_line;
mod notifications;
mod pane;
mod read_scheduler;
mod terminal_input;
mod write_queue;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use client::{AttachParams, ClientId, ClientSettings};
pub use terminal_input::InputBlocker;
use tokio::sync::{mpsc, oneshot};

use self::checkpoints::{CheckpointScheduler, LoadedCheckpoints};
use self::client::Client;
use self::notifications::NotificationBatch;
use self::pane::Pane;
use crate::config::Environment;
use crate::data_dir::DataDir;
use crate::error::{Context, ErrorKind, Result};
use crate::keeper::PtyHandle;
use crate::protocol::{Request, TaskView};
use crate::task::{TaskId, TerminalId};
use crate::terminal::{Emulator, Palette, Position, ProgramStatus, Size};
use crate::ui::{self, Layout, RequestId};

/// The size of a terminal that no client has displayed yet.
const DEFAULT_TERMINAL_SIZE: Size = Size { cols: 120, rows: 40 };
/// The number of history rows above the screen that are captured when an agent exits.
const EXIT_OUTPUT_ROWS: u64 = 200;

type ScreenCallback = Box<dyn FnOnce(&mut Screen) + Send>;

#[derive(Clone)]
pub struct ScreenHandle(mpsc::UnboundedSender<ScreenCallback>);

/// An event from the screen thread to the daemon's service.
pub enum ScreenEvent {
    Terminal(TerminalId, TerminalEvent),
    /// No process has the PTY slave open any more.
    TerminalClosed(TerminalId),
    Request {
        client: ClientId,
        ticket: RequestId,
        request: Box<Request>,
        environment: Arc<Environment>,
    },
    LayoutChanged(TaskId, Layout),
    PaletteChanged(Palette),
    Notification {
        tasks: Vec<TaskId>,
        message: String,
    },
}

/// A terminal event that may indicate the status of an agent.
pub enum TerminalEvent {
    Title(String),
    Status(ProgramStatus),
    Bell,
    /// The user pressed Enter.
    LineSubmitted,
    /// Sent at most once per second.
    Output,
}

pub struct ScreenStats {
    pub terminal_count: usize,
    pub client_count: usize,
    pub frame_count: u64,
}

pub struct Screen {
    panes: Panes,
    clients: BTreeMap<ClientId, Client>,
    tasks: ui::Tasks,
    event_sender: mpsc::UnboundedSender<ScreenEvent>,
    checkpoints: CheckpointScheduler,
    loaded_checkpoints: LoadedCheckpoints,
    notifications: NotificationBatch,
    event_loop: event_loop::EventLoopState,
    read_scheduler: read_scheduler::ReadScheduler,
    foreground_poll_deadline: Option<std::time::Instant>,
    palette: Palette,
    paste_buffer: String,
    last_client_id: u64,
    frame_count: u64,
}

#[derive(Default)]
struct Panes(BTreeMap<TerminalId, Pane>);

impl ui::Terminals for Panes {
    fn get_emulator(&self, terminal: TerminalId) -> Option<&Emulator> {
        self.0.get(&terminal).map(|pane| &pane.emulator)
    }

    fn has_program(&self, terminal: TerminalId) -> bool {
        self.0.get(&terminal).is_some_and(Pane::is_connected)
    }

    fn get_working_directory(&self, terminal: TerminalId) -> Option<std::path::PathBuf> {
        foreground_process::read_foreground_process(self.0.get(&terminal)?)?.directory
    }
}

impl ScreenHandle {
    /// The thread first loads the checkpoints, so call this before other slow initialization.
    pub fn start(data_dir: DataDir) -> Result<(Self, mpsc::UnboundedReceiver<ScreenEvent>)> {
        let (callback_sender, callback_receiver) = mpsc::unbounded_channel();
        let (event_sender, event_receiver) = mpsc::unbounded_channel();
        let checkpoints = CheckpointScheduler::start(data_dir.clone())?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .context("start the runtime")?;
        let thread_main = move || {
            let screen = Screen {
                panes: Panes::default(),
                clients: BTreeMap::new(),
                tasks: ui::Tasks::default(),
                event_sender,
                checkpoints,
                loaded_checkpoints: LoadedCheckpoints::load(&data_dir),
                notifications: NotificationBatch::default(),
                event_loop: event_loop::EventLoopState::new(),
                read_scheduler: read_scheduler::ReadScheduler::new(),
                foreground_poll_deadline: None,
                palette: Palette::default(),
                paste_buffer: String::new(),
                last_client_id: 0,
                frame_count: 0,
            };
            runtime.block_on(screen.run_event_loop(callback_receiver));
        };
        std::thread::Builder::new()
            .name("screen".into())
            .spawn(thread_main)
            .context("start the screen thread")?;
        Ok((Self(callback_sender), event_receiver))
    }

    /// Queues `callback` for the screen thread. Callbacks run in FIFO order.
    pub fn post_callback(&self, callback: impl FnOnce(&mut Screen) + Send + 'static) {
        let _ = self.0.send(Box::new(callback));
    }

    pub async fn call<T: Send + 'static>(
        &self,
        callback: impl FnOnce(&mut Screen) -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, result) = oneshot::channel();
        self.post_callback(|screen| drop(sender.send(callback(screen))));
        result.await.context_as(ErrorKind::Internal, "get a response from the screen thread")
    }
}

impl Screen {
    pub fn load_state(
        &mut self,
        tasks: Vec<Arc<TaskView>>,
        layouts: Vec<(TaskId, Layout)>,
        palette: Palette,
    ) {
        layouts.into_iter().for_each(|(task, layout)| self.tasks.set_layout(task, layout));
        tasks.into_iter().for_each(|task| self.tasks.update(task));
        self.palette = palette;
    }

    pub fn update_task(&mut self, task: Arc<TaskView>) {
        let id = task.id;
        if self.tasks.get(id) == Some(&task) {
            return;
        }
        self.notifications.record_new_needs(self.tasks.get(id).map(Arc::as_ref), &task);
        self.tasks.update(task);
        self.broadcast_task_change(id);
    }

    /// Restores `terminal` from the previous daemon's checkpoint, and connects `pty_handle` if
    /// given.
    pub fn restore_terminal(
        &mut self,
        terminal: TerminalId,
        pty_handle: Option<PtyHandle>,
        history_lines: usize,
    ) {
        let saved = self.loaded_checkpoints.take(terminal);
        let pane = self.get_or_create_pane(terminal, history_lines);
        pane.is_inherited = pty_handle.is_some();
        if let Some((emulator, input_line)) = saved {
            pane.restore_emulator(emulator);
            if pty_handle.is_some() {
                pane.input_line = input_line;
            }
            self.schedule_timers(terminal);
        }
        if let Some(pty_handle) = pty_handle {
            self.connect_pty(terminal, pty_handle);
            self.panes.0.get(&terminal).inspect(|pane| pane.request_repaint());
        }
    }

    /// Drops the loaded checkpoints that no terminal was restored from.
    pub fn discard_unused_checkpoints(&mut self) {
        self.loaded_checkpoints.clear();
    }

    /// Resets `terminal` for a new program, and returns its size.
    pub fn reset_terminal(&mut self, terminal: TerminalId, history_lines: usize) -> Size {
        self.get_or_create_pane(terminal, history_lines);
        self.disconnect_pty(terminal);
        self.draw_due_frames();
        self.get_or_create_pane(terminal, history_lines).emulator.get_size()
    }

    pub fn connect_pty(&mut self, terminal: TerminalId, pty_handle: PtyHandle) {
        let Some(pane) = self.panes.0.get_mut(&terminal) else { return };
        pane.emulator.set_palette(&self.palette);
        if let Err(error) = pane.connect(pty_handle) {
            tracing::warn!("{terminal}: {error}");
        }
        self.schedule_foreground_poll();
    }

    pub fn disconnect_pty(&mut self, terminal: TerminalId) {
        if let Some(pane) = self.panes.0.get_mut(&terminal) {
            pane.disconnect();
            self.mark_changed(terminal);
        }
    }

    pub fn remove_terminal(&mut self, terminal: TerminalId) {
        self.panes.0.remove(&terminal);
        self.checkpoints.schedule_removal(terminal);
    }

    /// Displays the `output` of a command that has no PTY.
    pub fn print_output(&mut self, terminal: TerminalId, output: &[u8], history_lines: usize) {
        self.get_or_create_pane(terminal, history_lines)
            .process_output(&convert_lf_to_crlf(output));
        self.mark_changed(terminal);
    }

    pub fn capture_text(&mut self, terminal: TerminalId, include_history: bool) -> Option<String> {
        let emulator = &self.panes.0.get(&terminal)?.emulator;
        Some(if include_history { emulator.get_history_text() } else { emulator.get_screen_text() })
    }

    /// Resets the modes that an exited agent left set, and returns the end of its output.
    pub fn handle_agent_exit(&mut self, terminal: TerminalId) -> String {
        self.drain_output(terminal);
        let Some(pane) = self.panes.0.get_mut(&terminal) else { return String::new() };
        let start = Position {
            row: pane.emulator.get_screen_top().saturating_sub(EXIT_OUTPUT_ROWS),
            col: 0,
        };
        let text = pane.emulator.get_text_between(start, Position { row: u64::MAX, col: 0 });
        pane.reset_modes();
        self.mark_changed(terminal);
        text
    }

    pub fn duplicate_pty_handles(&self) -> Vec<PtyHandle> {
        self.panes
            .0
            .iter()
            .filter_map(|(terminal, pane)| pane.duplicate_pty_handle(terminal.to_string()))
            .collect()
    }

    pub fn get_stats(&self) -> ScreenStats {
        ScreenStats {
            terminal_count: self.panes.0.len(),
            client_count: self.clients.len(),
            frame_count: self.frame_count,
        }
    }

    /// Saves every terminal and stops reading, so that the next daemon resumes at the next byte. If
    /// `is_stopping`, clients are detached; otherwise they are left to reconnect.
    pub fn shut_down(&mut self, is_stopping: bool) {
        for (terminal, pane) in std::mem::take(&mut self.panes.0) {
            self.checkpoints.save_on_shutdown(terminal, pane);
        }
        self.checkpoints.shut_down();
        for client in std::mem::take(&mut self.clients).into_values() {
            if is_stopping {
                client.detach("The daemon has stopped.")
            } else {
                client.close_silently()
            }
        }
    }

    fn get_or_create_pane(&mut self, terminal: TerminalId, history_lines: usize) -> &mut Pane {
        if !self.panes.0.contains_key(&terminal) {
            self.clients
                .values_mut()
                .filter(|client| client.is_displaying(terminal))
                .for_each(Client::invalidate);
        }
        let size = self
            .get_active_client()
            .and_then(Client::get_full_pane_size)
            .unwrap_or(DEFAULT_TERMINAL_SIZE);
        self.panes.0.entry(terminal).or_insert_with(|| {
            Pane::new(size, history_lines, self.read_scheduler.create_waker(terminal))
        })
    }

    /// Schedules the checkpoint, timers and redraw that follow a change to `terminal`.
    fn mark_changed(&mut self, terminal: TerminalId) {
        self.checkpoints.schedule_save(terminal);
        self.schedule_timers(terminal);
        self.schedule_foreground_poll();
        self.clients.values_mut().for_each(|client| client.record_output(terminal));
    }

    fn emit_event(&self, event: ScreenEvent) {
        let _ = self.event_sender.send(event);
    }
}

/// Converts LF to CRLF in `output` from a pipe, as the terminal driver's `ONLCR` does.
pub fn convert_lf_to_crlf(output: &[u8]) -> Vec<u8> {
    output.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn caught_panic_fails_one_call_and_uncaught_panic_closes_event_channel() {
        struct PanicsAgain;
        impl Drop for PanicsAgain {
            fn drop(&mut self) {
                panic!("panic outside catch_unwind");
            }
        }
        let directory = tempfile::tempdir().unwrap();
        let (screen, mut events) =
            ScreenHandle::start(DataDir::from_root(directory.path())).unwrap();
        screen.call(|_| panic!("panic in a callback")).await.unwrap_err();
        assert_eq!(screen.call(|screen| screen.get_stats().client_count).await, Ok(0));
        screen.post_callback(|_| std::panic::panic_any(PanicsAgain));
        assert!(events.recv().await.is_none());
    }
}
