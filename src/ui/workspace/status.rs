//! The status line: a message, the most urgent need, and the most relevant key hints. It refers to
//! one task at a time, so that the target of each key is unambiguous.

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::Workspace;
use super::keys::PrefixState;
use crate::protocol::TaskView;
use crate::task::State;
use crate::ui::canvas::{Canvas, ClickTarget, Hint, sanitize_span, take_columns};
use crate::ui::command::{Command, PaneCommand, TaskCommand};
use crate::ui::layout::Axis;
use crate::ui::tasks::{NeedRow, can_land};
use crate::ui::{Tasks, theme};

/// A command and its label in the status line.
type CommandHint = (Command, &'static str);

/// The number of columns that a need preview leaves for key hints.
const RESERVED_HINT_WIDTH: u16 = 28;

/// Shown while there are no tasks.
const EMPTY_WORKSPACE_HINTS: &[CommandHint] =
    &[(Command::NewTask, "new task"), (Command::NewShell, "shell"), (Command::Detach, "detach")];

const DEFAULT_HINTS: &[CommandHint] = &[
    (Command::NewTask, "new"),
    (Command::PickTask, "switch"),
    (Command::Board, "board"),
    (Command::Task(TaskCommand::Review), "diff"),
    (Command::Detach, "detach"),
    (Command::Grid, "grid"),
    (Command::NewShell, "shell"),
    (Command::Split(Axis::Horizontal), "split"),
    (Command::Pane(PaneCommand::CopyMode), "copy"),
    (Command::Palette, "commands"),
];

const SHELL_HINTS: &[CommandHint] = &[
    (Command::NewTask, "new"),
    (Command::PickTask, "switch"),
    (Command::Split(Axis::Horizontal), "split"),
    (Command::Detach, "detach"),
    (Command::Pane(PaneCommand::CopyMode), "copy"),
    (Command::NewShell, "shell"),
    (Command::Board, "board"),
    (Command::Palette, "commands"),
];

impl Workspace {
    pub(super) fn render_status(&mut self, canvas: &mut Canvas, mut area: Rect, tasks: &Tasks) {
        let target_task =
            self.get_target_task().and_then(|task| tasks.get(task)).map(AsRef::as_ref);
        // A full-screen view renders the decision hints in its own row.
        let decision_task = target_task.filter(|_| !self.views.is_open());
        let mut hints = decision_task.map_or_default(|task| list_decision_hints(task, tasks));
        let mut previewed_need = None;
        if !matches!(self.prefix, PrefixState::Pressed(_)) {
            if let Some(dialog) = &self.dialog {
                return canvas.draw_hints(area, dialog.build_hints());
            }
            let progress_label = self
                .requests
                .get_progress_label()
                .map(|progress_label| Span::styled(progress_label, theme::WARNING));
            if let Some(line) = self.notices.format_status_message(canvas).or(progress_label) {
                let used = canvas.draw_line(area, vec![" ".into(), line, "  ".into()]);
                take_columns(&mut area, used);
            } else if hints.is_empty() && !self.has_visible_side_panes() && !self.view_state.grid {
                previewed_need = tasks
                    .iter_needs()
                    .next()
                    .filter(|row| Some(row.task.id) != self.get_target_task());
            }
            if let Some(inbox) = &self.inbox {
                return canvas.draw_hints(area, inbox.build_hints());
            }
            let is_in_scrollback = self.focused.is_none() && !self.views.is_open();
            if let Some(scrollback) = self.scrollback.as_mut().filter(|_| is_in_scrollback) {
                return scrollback.render_status(canvas, area);
            }
        }
        if self.view_state.grid {
            hints.insert(0, (Command::Grid, "leave the grid"));
        }
        hints.extend(self.list_navigation_hints(tasks, area.width));
        let default_hints = match target_task {
            _ if tasks.sorted().is_empty() => EMPTY_WORKSPACE_HINTS,
            Some(task) if task.is_plain_shell() => SHELL_HINTS,
            _ => DEFAULT_HINTS,
        };
        for hint in default_hints {
            if hints.iter().all(|(existing, _)| *existing != hint.0) {
                hints.push(*hint);
            }
        }
        if let Some(row) = previewed_need {
            render_need_preview(canvas, &mut area, row);
            hints.retain(|(command, _)| !matches!(command, Command::Task(_)));
        }
        self.render_command_hints(canvas, area, &hints);
    }

    /// Lists the hints for navigating to tasks that need the user, and to other panes.
    fn list_navigation_hints(&self, tasks: &Tasks, width: u16) -> Vec<CommandHint> {
        let (grid, zoomed) = (self.view_state.grid, self.view_state.zoomed);
        let is_split = !grid && !zoomed && self.view_state.list_terminals(tasks).len() > 1;
        let has_needs_elsewhere =
            tasks.iter_need_ids().any(|need| Some(need.task) != self.view_state.task());
        let next = if width < 100 { "next" } else { "next that needs you" };
        filter_applicable_hints([
            (tasks.count_needs() > 0, (Command::NeedsYou, "answer")),
            (has_needs_elsewhere, (Command::NextNeed, next)),
            (grid, (Command::Pane(PaneCommand::NextPane), "next agent")),
            (zoomed && !grid, (Command::Pane(PaneCommand::Zoom), "unzoom")),
            (is_split, (Command::Pane(PaneCommand::NextPane), "next pane")),
            (is_split, (Command::Pane(PaneCommand::Zoom), "zoom")),
        ])
    }

    /// Renders the prefix and as many `hints` as fit. Space is always reserved for help.
    fn render_command_hints(&self, canvas: &mut Canvas, mut area: Rect, hints: &[CommandHint]) {
        let prefix = match self.prefix {
            PrefixState::Pressed(key) => Span::styled(format!(" {key} "), theme::KEY.reversed()),
            _ => Span::styled(format!(" {} ", self.keymap.prefixes()[0]), theme::STRONG),
        };
        if usize::from(area.width) < prefix.width() + 8 {
            return;
        }
        let used = canvas.draw_line(area, prefix);
        canvas.add_target(take_columns(&mut area, used), ClickTarget::Command(Command::Palette));

        let build_hint = |&(command, label): &CommandHint| {
            Some(Hint::from_command(self.keymap.find_key(command)?.to_string(), label, command))
        };
        let help = build_hint(&(Command::Help, "help"));
        let mut available_width =
            area.width.saturating_sub(help.as_ref().map_or(0, Hint::measure_width));
        let fitting = hints.iter().filter_map(build_hint).filter(|it| {
            available_width
                .checked_sub(it.measure_width())
                .inspect(|left| available_width = *left)
                .is_some()
        });
        canvas.draw_hints(area, fitting.chain(help).collect());
    }
}

/// Lists the hints for the decisions that `task` is waiting for.
fn list_decision_hints(task: &TaskView, tasks: &Tasks) -> Vec<CommandHint> {
    let on_task = |command, label| (Command::Task(command), label);
    let in_review = task.state == State::Review;
    let has_document = task.gate.as_ref().is_some_and(|gate| gate.document.is_some());
    let has_rivals = in_review && tasks.list_rivals(task).len() > 1;
    let is_other_landable = |other: &TaskView| {
        other.id != task.id && other.repository == task.repository && can_land(other)
    };
    let others_can_land =
        can_land(task) && tasks.get_live_tasks().iter().any(|other| is_other_landable(other));
    filter_applicable_hints([
        (has_document, on_task(TaskCommand::Details, "read")),
        (in_review && !has_document, on_task(TaskCommand::Review, "diff")),
        (can_land(task), on_task(TaskCommand::Land, "land")),
        (in_review, on_task(TaskCommand::Approve, "approve")),
        (has_rivals, on_task(TaskCommand::Compare, "compare")),
        (has_rivals, on_task(TaskCommand::Keep, "keep")),
        (others_can_land && !has_rivals, (Command::LandAll, "land all")),
        (task.state == State::Failed, on_task(TaskCommand::Start, "restart")),
    ])
}

fn filter_applicable_hints(
    hints: impl IntoIterator<Item = (bool, CommandHint)>,
) -> Vec<CommandHint> {
    hints.into_iter().filter_map(|(applies, hint)| applies.then_some(hint)).collect()
}

/// Renders `row` at the left of `area`, and removes those columns from `area`.
fn render_need_preview(canvas: &mut Canvas, area: &mut Rect, row: NeedRow) {
    let (glyph, style, _) = theme::get_need_style(row.need.kind);
    let header = Span::styled(format!(" {glyph} {} ", row.task.id), style);
    let available_width = Rect {
        width: (area.width / 2).min(area.width.saturating_sub(RESERVED_HINT_WIDTH)),
        ..*area
    };
    let used = canvas
        .draw_line(available_width, vec![header, sanitize_span(&row.need.text, theme::PLAIN)]);
    canvas.add_target(take_columns(area, used + 1), ClickTarget::Need(row.id));
}
