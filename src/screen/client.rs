//! An attached client: its terminal and its workspace state.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::io::unix::AsyncFd;
use tokio::sync::{oneshot, watch};

use super::draw::Renderer;
use super::pane::SHORT_READ_BYTES;
use super::write_queue::WriteQueue;
use crate::config::Environment;
use crate::platform::{descriptor, readiness};
use crate::task::{TaskId, TerminalId, Timestamp};
use crate::terminal::host_terminal::{self, ColorDepth, NotificationProtocol};
use crate::terminal::{Input, InputParser, Size};
use crate::ui::{self, Keymap, NewTaskOptions, Workspace, WorkspaceOptions};

/// Bells and clipboard writes are dropped once a client's pending output reaches this size.
const MAX_PENDING_OUTPUT_BYTES: usize = 8 << 20;
/// The maximum number of columns or rows that are rendered.
const MAX_DIMENSION: u16 = 1_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(pub(super) u64);

pub struct AttachParams {
    pub tty: OwnedFd,
    pub size: Size,
    pub directory: PathBuf,
    pub repository: Option<PathBuf>,
    pub task: Option<TaskId>,
    pub last_seen_at: Option<Timestamp>,
    pub environment: Arc<Environment>,
    pub settings: ClientSettings,
    /// Receives the message to print when the screen thread detaches the client.
    pub detach_sender: oneshot::Sender<String>,
    pub current_task_sender: watch::Sender<Option<TaskId>>,
}

pub struct ClientSettings {
    pub keymap: Arc<Keymap>,
    pub choices: NewTaskOptions,
    pub notifications_enabled: bool,
}

pub struct Client {
    pub workspace: Workspace,
    pub renderer: Renderer,
    pub environment: Arc<Environment>,
    /// The most recently used client determines the size of the terminals that it displays.
    pub last_used_at: Instant,
    pub has_focus: bool,
    pub notifications_enabled: bool,
    pub pending_output: WriteQueue,
    current_task_sender: watch::Sender<Option<TaskId>>,
    tty: AsyncFd<OwnedFd>,
    parser: InputParser,
    /// The time at which an incomplete escape sequence is flushed from `parser`.
    parser_deadline: Option<Instant>,
    notifier: NotificationProtocol,
    detach_sender: oneshot::Sender<String>,
}

pub fn clamp_size(size: Size) -> Size {
    Size { cols: size.cols.clamp(1, MAX_DIMENSION), rows: size.rows.clamp(1, MAX_DIMENSION) }
}

impl Client {
    pub fn new(attachment: AttachParams, cx: &mut ui::Context) -> io::Result<Self> {
        let AttachParams {
            tty,
            size,
            directory,
            repository,
            task,
            last_seen_at,
            environment,
            settings,
            detach_sender,
            current_task_sender,
        } = attachment;
        let get_variable = |name: &str| Some(environment.get(name)?.to_str()?.to_owned());
        let (size, no_color) =
            (clamp_size(size), get_variable("NO_COLOR").is_some_and(|value| !value.is_empty()));
        let ClientSettings { keymap, choices, notifications_enabled } = settings;
        descriptor::set_nonblocking(&tty, true)?;
        let mut pending_output = WriteQueue::default();
        pending_output
            .get_append_buffer()
            .extend([host_terminal::ENTER_SEQUENCE, host_terminal::QUERIES].concat());
        Ok(Self {
            workspace: Workspace::new(
                WorkspaceOptions {
                    size,
                    directory,
                    repository,
                    no_color,
                    keymap,
                    new_task_options: choices,
                    initial_task: task,
                    last_attached_at: last_seen_at,
                },
                cx,
            ),
            renderer: Renderer::new(size, ColorDepth::detect(get_variable)),
            last_used_at: Instant::now(),
            has_focus: true,
            notifications_enabled,
            pending_output,
            tty: readiness::register_for_reading(tty)?,
            parser: InputParser::default(),
            parser_deadline: None,
            notifier: NotificationProtocol::detect(get_variable),
            environment,
            detach_sender,
            current_task_sender,
        })
    }

    pub fn iter_visible_terminals(&self) -> impl Iterator<Item = TerminalId> {
        self.workspace.panes().iter().map(|pane| pane.terminal)
    }

    pub fn is_displaying(&self, terminal: TerminalId) -> bool {
        self.iter_visible_terminals().any(|visible| visible == terminal)
    }

    pub fn is_viewing_task(&self, task: TaskId) -> bool {
        self.has_focus && self.iter_visible_terminals().any(|terminal| terminal.task == task)
    }

    /// Returns the size that a task's terminal would have on this client without splits.
    pub fn get_full_pane_size(&self) -> Option<Size> {
        let area = self.workspace.panes().iter().map(|pane| pane.area).reduce(|a, b| a.union(b))?;
        (!area.is_empty()).then_some(Size { cols: area.width, rows: area.height })
    }

    pub fn publish_current_task(&self) {
        let task = self.workspace.get_current_task();
        self.current_task_sender
            .send_if_modified(|published| std::mem::replace(published, task) != task);
    }

    pub fn invalidate(&mut self) {
        self.renderer.invalidate();
    }

    pub fn record_output(&mut self, terminal: TerminalId) {
        if self.is_displaying(terminal) {
            self.renderer.record_output();
        }
    }

    pub fn queue_output(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if self.pending_output.len() < MAX_PENDING_OUTPUT_BYTES {
            write(self.pending_output.get_append_buffer());
        }
    }

    pub fn send_notification(&mut self, message: &str) {
        if self.notifications_enabled {
            let notifier = self.notifier;
            self.queue_output(|out| {
                host_terminal::write_notification(notifier, "natamux", message, out)
            });
        }
    }

    /// Reads and parses the available user input. An error means that the terminal is closed.
    pub fn poll_inputs(&mut self, cx: &mut Context) -> Poll<io::Result<Vec<Input>>> {
        let mut buffer = [0; 4 << 10];
        loop {
            let mut readiness = std::task::ready!(self.tty.poll_read_ready(cx))?;
            let Ok(read) = readiness.try_io(|tty| descriptor::read(tty, &mut buffer)) else {
                continue;
            };
            let count @ 1.. = read? else {
                return Poll::Ready(Err(ErrorKind::UnexpectedEof.into()));
            };
            // A second read, only to get `EAGAIN`, would delay the echo.
            if count < SHORT_READ_BYTES {
                readiness.clear_ready();
            }
            let inputs = self.parser.feed(&buffer[..count]);
            self.parser_deadline =
                self.parser.get_flush_timeout().map(|timeout| Instant::now() + timeout);
            return Poll::Ready(Ok(inputs));
        }
    }

    /// Flushes the parser if `parser_deadline` has passed, and returns the resulting inputs.
    pub fn flush_expired_inputs(&mut self, now: Instant) -> Vec<Input> {
        self.parser_deadline
            .take_if(|deadline| now >= *deadline)
            .map_or_default(|_| self.parser.flush())
    }

    pub fn parser_deadline(&self) -> Option<Instant> {
        self.parser_deadline
    }

    /// Writes `pending_output` until it is empty or the write would block.
    pub fn flush(&mut self) {
        self.pending_output.flush(&self.tty);
    }

    /// Returns `true` if there was pending output and all of it has now been written.
    pub fn poll_flush(&mut self, cx: &mut Context) -> bool {
        self.pending_output.poll_flush(&self.tty, cx)
    }

    pub fn detach(self, message: &str) {
        let _ = self.detach_sender.send(message.to_owned());
    }

    /// Closes the terminal without a detach message, so that the client reconnects when the daemon
    /// exits.
    pub fn close_silently(self) {
        std::mem::forget(self.detach_sender);
    }
}
