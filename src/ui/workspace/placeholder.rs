//! The placeholder shown when there is no terminal: the current state and suggested commands.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::Workspace;
use crate::protocol::TaskView;
use crate::task::State;
use crate::ui::canvas::{
    Canvas, ClickTarget, build_wrapped_paragraph, center_rect, count_wrapped_rows,
    pad_horizontally, sanitize_lines, sanitize_span, take_last_rows, take_rows, to_cell_count,
};
use crate::ui::command::{Command, TaskCommand, list_commands};
use crate::ui::layout::Axis;
use crate::ui::task_format::format_task_stats;
use crate::ui::tasks::{can_land, get_state_badge};
use crate::ui::{Tasks, theme};

impl Workspace {
    pub(super) fn render_welcome(&self, canvas: &mut Canvas, area: Rect, tasks: &Tasks) {
        let inner = canvas.draw_border(area, "", false);
        let heading = if tasks.sorted().is_empty() { "No tasks yet" } else { "No task is open" };
        let description = match self.repository {
            Some(_) => {
                "Each task runs an agent on its own branch, in its own worktree. Tasks that need you are listed here."
            }
            None => {
                "This directory is not in a git repository, so tasks run in it directly, with no worktree."
            }
        };
        let text = vec![Line::styled(heading, theme::STRONG), Line::default(), description.into()];
        let commands = [Command::NewTask, Command::NewShell, Command::Help, Command::Detach];
        self.render_placeholder(canvas, inner, text, &commands);
    }

    pub(super) fn render_task_placeholder(&self, canvas: &mut Canvas, area: Rect, task: &TaskView) {
        use TaskCommand::*;
        let title = vec![format!("{} ", task.id).into(), sanitize_span(&task.title, theme::STRONG)];
        let inner = canvas.draw_border(area, title, false);
        let (glyph, style, label) = get_state_badge(task);
        let mut text = vec![Line::styled(format!("{glyph} {label}"), style.bold())];
        text.extend(sanitize_lines(
            task.needs.first().map_or(&task.summary, |need| &need.text),
            theme::PLAIN,
        ));
        text.push(format_task_stats(task).into());
        let task_commands: &[TaskCommand] = match task.state {
            State::Draft | State::Failed | State::Blocked | State::NeedsInput => {
                &[Start, Details, Remove]
            }
            State::Ready | State::Running => &[Details, Cancel],
            State::Review if can_land(task) => &[Review, Approve, Land, SendBack, Details],
            State::Review => &[Details, Review, Approve, SendBack],
            State::Done if can_land(task) => &[Review, Land, SendBack, Details, Remove],
            State::Done | State::Cancelled => &[Details, Remove],
        };
        let mut commands = Vec::from_iter((task.state == State::Blocked).then_some(Command::Trust));
        commands.extend(task_commands.iter().copied().map(Command::Task));
        commands.extend(task.landed.then_some(Command::RemoveLanded));
        commands.extend((task.state == State::Review).then_some(Command::Split(Axis::Horizontal)));
        self.render_placeholder(canvas, inner, text, &commands);
    }

    /// Renders `text` centered in `area`, above the list of `commands`.
    fn render_placeholder(
        &self,
        canvas: &mut Canvas,
        area: Rect,
        text: Vec<Line<'static>>,
        commands: &[Command],
    ) {
        let (text, width) = (build_wrapped_paragraph(text), pad_horizontally(area).width.min(56));
        let command_count = to_cell_count(commands.len());
        let mut text_area = center_rect(
            pad_horizontally(area),
            width,
            count_wrapped_rows(&text, width) + 1 + command_count,
        );
        let mut list = take_last_rows(&mut text_area, command_count);
        canvas.draw_scrollable_text(text_area, text, &mut 0);
        let get_shortcut = |command| self.keymap.format_shortcut(command);
        let key_width =
            commands.iter().map(|it| get_shortcut(*it).chars().count() + 2).max().unwrap_or(0);
        for entry in commands
            .iter()
            .filter_map(|command| list_commands().find(|entry| entry.command == *command))
        {
            let row = take_rows(&mut list, 1);
            let chord =
                Span::styled(format!("{:<key_width$}", get_shortcut(entry.command)), theme::KEY);
            canvas.draw_line(row, vec![chord, entry.description.into()]);
            canvas.add_target(row, ClickTarget::Command(entry.command));
        }
    }
}
