//! The command table, from which the keymap, help, palette and docs/keys.md are derived.

use super::layout::{Axis, Direction};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    NewTask,
    NewShell,
    NextNeed,
    NeedsYou,
    NextTask,
    PreviousTask,
    LastTask,
    /// The task's 1-based index in the list.
    GoTo(usize),
    PickTask,
    Board,
    Grid,
    ToggleSidePanes,
    Redraw,
    Task(TaskCommand),
    RetryFailed,
    LandAll,
    RemoveLanded,
    Restore,
    Trust,
    Split(Axis),
    Pane(PaneCommand),
    Palette,
    Help,
    Detach,
}

/// A command that acts on one task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskCommand {
    Details,
    Start,
    Send,
    Rename,
    Move { up: bool },
    Snooze,
    Cancel,
    Remove,
    Review,
    Compare,
    Keep,
    Approve,
    SendBack,
    Skip,
    Land,
    PullRequest,
}

/// A command that acts on the focused pane.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PaneCommand {
    Focus(Direction),
    NextPane,
    LastPane,
    Resize(Direction),
    Swap { forward: bool },
    Equalize,
    Zoom,
    ClosePane,
    CopyMode,
    PageUp,
    Search,
    Paste,
}

impl Command {
    /// Whether the command can be repeated without the prefix.
    pub fn is_repeatable(self) -> bool {
        matches!(self, Self::Pane(PaneCommand::Resize(_)) | Self::Task(TaskCommand::Move { .. }))
    }
}

pub struct CommandEntry {
    pub command: Command,
    /// The command's name in the configuration.
    pub name: &'static str,
    /// The keys that apply unless the user rebinds them.
    pub default_keys: &'static [&'static str],
    pub description: &'static str,
}

const fn define_command(
    command: Command,
    name: &'static str,
    default_keys: &'static [&'static str],
    description: &'static str,
) -> CommandEntry {
    CommandEntry { command, name, default_keys, description }
}

#[rustfmt::skip]
pub const COMMAND_GROUPS: &[(&str, &[CommandEntry])] = {
    use Command::*;
    use PaneCommand::*;
    use Direction::*;
    use TaskCommand::*;
    &[
        ("Workspace", &[
            define_command(NewTask, "new-task", &["c"], "New task"),
            define_command(NewShell, "new-shell", &["t"], "Open a plain shell"),
            define_command(NextNeed, "next-need", &["a"], "Next task that needs you"),
            define_command(NeedsYou, "needs-you", &["i"], "Answer from Needs you"),
            define_command(Board, "board", &["b"], "Board of tasks by phase"),
            define_command(Grid, "grid", &["g"], "Grid of live agents"),
            define_command(ToggleSidePanes, "side-panes", &["s"], "Show or hide the side panes"),
            define_command(Redraw, "redraw", &["Ctrl+L"], "Redraw the screen"),
            define_command(Palette, "palette", &[":"], "Command palette"),
            define_command(Help, "help", &["?"], "Help"),
            define_command(Detach, "detach", &["d"], "Detach; tasks keep running"),
        ]),
        ("Switch task", &[
            define_command(PickTask, "pick-task", &["w"], "Find a task"),
            define_command(NextTask, "next-task", &["n"], "Next task"),
            define_command(PreviousTask, "previous-task", &["p"], "Previous task"),
            define_command(LastTask, "last-task", &["l"], "Last visited task"),
            define_command(GoTo(1), "task-1", &["1"], "Task 1 of the list"),
            define_command(GoTo(2), "task-2", &["2"], "Task 2 of the list"),
            define_command(GoTo(3), "task-3", &["3"], "Task 3 of the list"),
            define_command(GoTo(4), "task-4", &["4"], "Task 4 of the list"),
            define_command(GoTo(5), "task-5", &["5"], "Task 5 of the list"),
            define_command(GoTo(6), "task-6", &["6"], "Task 6 of the list"),
            define_command(GoTo(7), "task-7", &["7"], "Task 7 of the list"),
            define_command(GoTo(8), "task-8", &["8"], "Task 8 of the list"),
            define_command(GoTo(9), "task-9", &["9"], "Task 9 of the list"),
        ]),
        ("Task", &[
            define_command(Task(Details), "details", &["e"], "Details, timeline and documents"),
            define_command(Task(Start), "start", &["r"], "Start or restart the task"),
            define_command(RetryFailed, "retry-failed", &["R"], "Restart all failed tasks"),
            define_command(Task(Send), "send", &["m"], "Send a prompt"),
            define_command(Task(Rename), "rename", &[","], "Rename the task"),
            define_command(Task(Move { up: true }), "move-up", &["<"], "Move the task up"),
            define_command(Task(Move { up: false }), "move-down", &[">"], "Move the task down"),
            define_command(Task(Snooze), "snooze", &["Z"], "Snooze until the next event"),
            define_command(Task(Cancel), "cancel", &["&"], "Cancel the task"),
            define_command(Task(Remove), "remove", &["X"], "Remove the task and its worktree"),
            define_command(RemoveLanded, "remove-landed", &["C"], "Remove all landed tasks"),
            define_command(Restore, "restore", &["u"], "Restore the last removed task"),
            define_command(Trust, "trust", &["T"], "Trust the repository's commands"),
        ]),
        ("Review and land", &[
            define_command(Task(Review), "diff", &["v"], "Review the diff"),
            define_command(Task(Compare), "compare", &["="], "Compare same-request tasks"),
            define_command(Task(Keep), "keep", &["K"], "Keep it; remove the others"),
            define_command(Task(Approve), "approve", &["A"], "Approve"),
            define_command(Task(SendBack), "send-back", &["B"], "Send back, with a reason"),
            define_command(Task(Skip), "skip", &["S"], "Skip the stage"),
            define_command(Task(Land), "land", &["L"], "Land on the base branch"),
            define_command(LandAll, "land-all", &["M"], "Land all finished tasks"),
            define_command(Task(PullRequest), "pull-request", &["P"], "Land as a pull request"),
        ]),
        ("Panes", &[
            define_command(Split(Axis::Horizontal), "split-right", &["%"], "Split right with a shell"),
            define_command(Split(Axis::Vertical), "split-down", &["\""], "Split down with a shell"),
            define_command(Pane(NextPane), "next-pane", &["o"], "Next pane"),
            define_command(Pane(LastPane), "last-pane", &[";"], "Last focused pane"),
            define_command(Pane(Focus(Left)), "focus-left", &["Left"], "Focus the left pane"),
            define_command(Pane(Focus(Right)), "focus-right", &["Right"], "Focus the right pane"),
            define_command(Pane(Focus(Up)), "focus-up", &["Up"], "Focus the pane above"),
            define_command(Pane(Focus(Down)), "focus-down", &["Down"], "Focus the pane below"),
            define_command(Pane(Resize(Left)), "resize-left", &["Ctrl+Left", "Alt+Left"], "Move the border left"),
            define_command(Pane(Resize(Right)), "resize-right", &["Ctrl+Right", "Alt+Right"], "Move the border right"),
            define_command(Pane(Resize(Up)), "resize-up", &["Ctrl+Up", "Alt+Up"], "Move the border up"),
            define_command(Pane(Resize(Down)), "resize-down", &["Ctrl+Down", "Alt+Down"], "Move the border down"),
            define_command(Pane(Swap { forward: false }), "swap-back", &["{"], "Swap with previous pane"),
            define_command(Pane(Swap { forward: true }), "swap-forward", &["}"], "Swap with next pane"),
            define_command(Pane(Equalize), "even-panes", &["Space"], "Equalize pane sizes"),
            define_command(Pane(Zoom), "zoom", &["z"], "Zoom or unzoom the pane"),
            define_command(Pane(ClosePane), "close-pane", &["x"], "Close the pane"),
            define_command(Pane(CopyMode), "copy-mode", &["["], "Copy mode: scroll, select"),
            define_command(Pane(PageUp), "page-up", &["PageUp"], "Copy mode, one page up"),
            define_command(Pane(Search), "search", &["/"], "Search the history"),
            define_command(Pane(Paste), "paste", &["]"], "Paste the last copied text"),
        ]),
    ]
};

pub fn list_commands() -> impl Iterator<Item = &'static CommandEntry> {
    COMMAND_GROUPS.iter().flat_map(|(_, entries)| *entries)
}
