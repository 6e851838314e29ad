//! The user interface. It performs no I/O and reads no clock: it takes state and input, and returns
//! actions.

mod board;
mod canvas;
mod command;
mod contrast;
mod detail;
mod dialog;
mod field;
mod inbox;
mod input;
mod keymap;
mod layout;
mod markdown;
mod notices;
mod review;
mod scrollback;
mod task_format;
mod task_keys;
mod task_list;
mod tasks;
#[cfg(test)]
mod tests;
mod theme;
mod workspace;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use keymap::Keymap;
pub use layout::Layout;
use ratatui::layout::Rect;
pub use tasks::Tasks;
pub use workspace::Workspace;

use crate::protocol::Request;
use crate::task::{AgentId, TaskId, TerminalId, Timestamp};
use crate::terminal::{Emulator, Input, Size};

pub trait Terminals {
    fn get_emulator(&self, terminal: TerminalId) -> Option<&Emulator>;
    /// False for an output-only pane, or one whose agent could not be resumed.
    fn has_program(&self, terminal: TerminalId) -> bool;
    /// Returns the current working directory of the foreground process.
    fn get_working_directory(&self, terminal: TerminalId) -> Option<PathBuf>;
}

/// The foreground process of a terminal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ForegroundProcess {
    pub program: String,
    pub directory: Option<PathBuf>,
}

/// State shared by all workspaces, borrowed for one call.
pub struct Context<'a> {
    pub tasks: &'a mut Tasks,
    pub terminals: &'a dyn Terminals,
    pub now: Timestamp,
}

/// The client properties that a workspace is created with.
pub struct WorkspaceOptions {
    pub size: Size,
    /// The client's working directory, which new tasks use.
    pub directory: PathBuf,
    pub repository: Option<PathBuf>,
    pub no_color: bool,
    pub keymap: Arc<Keymap>,
    pub new_task_options: NewTaskOptions,
    /// The task to show first.
    pub initial_task: Option<TaskId>,
    /// When a client was last attached.
    pub last_attached_at: Option<Timestamp>,
}

/// The options of the new-task form.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewTaskOptions {
    pub agents: Vec<AgentId>,
    /// The agents whose executable is not on the PATH.
    pub missing_agents: Vec<AgentId>,
    pub default_agent: AgentId,
    /// Pairs of name and description.
    pub workflows: Vec<(String, String)>,
    pub default_workflow: String,
}

/// Pairs a reply with its request, within one workspace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct RequestId(u64);

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Input for the terminal's program. Mouse coordinates are relative to the pane.
    Input(TerminalId, Input),
    /// Pass the reply to [`Workspace::handle_reply`].
    Request(RequestId, Request),
    /// Copy the text to the system clipboard and the paste buffer.
    Copy(String),
    PasteBuffer(TerminalId),
    /// The task's [`Layout`] changed, which also affects other clients.
    SaveLayout(TaskId),
    /// Repaint the whole screen at this size, because another program may have written to it.
    Redraw(Size),
    Detach,
}

/// A terminal on the screen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pane {
    pub terminal: TerminalId,
    /// Excludes the border.
    pub area: Rect,
    /// The pane shows the live screen and is not covered, so output can be painted into it
    /// directly.
    pub is_directly_paintable: bool,
    /// The terminal should be resized to `area`.
    pub resizes_terminal: bool,
}

fn format_directory_name(path: &Path) -> String {
    crate::text::to_single_line(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy(), 60)
}
