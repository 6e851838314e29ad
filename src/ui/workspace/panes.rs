//! Renders each terminal in a bordered pane.

use ratatui::layout::Rect;
use ratatui::style::Color;
use ratatui::text::Span;

use super::Workspace;
use super::view_state::ViewState;
use crate::protocol::TaskView;
use crate::task::{AgentId, TerminalId, TerminalRole};
use crate::ui::canvas::{Canvas, ClickTarget, pad_horizontally, sanitize_span};
use crate::ui::task_format::format_task_stats;
use crate::ui::tasks::is_shell_without_agent;
use crate::ui::{Context, Pane, Tasks, format_directory_name, theme};

/// A terminal is not resized below this size, because reflowing would corrupt its screen.
const MIN_TERMINAL_SIZE: (u16, u16) = (8, 2);

impl Workspace {
    pub(super) fn render_panes(&mut self, canvas: &mut Canvas, area: Rect, cx: &Context) {
        let Some(focus) = self.view_state.get_focused_terminal() else {
            return match self.view_state.task().and_then(|task| cx.tasks.get(task)) {
                Some(task) => self.render_task_placeholder(canvas, area, task),
                None => self.render_welcome(canvas, area, cx.tasks),
            };
        };
        let (panes, dividers) = match self.view_state.zoomed && !self.view_state.grid {
            true => (vec![(focus, area)], Vec::new()),
            false => self.view_state.arrange_panes(area, cx.tasks),
        };
        for (terminal, area) in panes {
            if let Some(task) = cx.tasks.get(terminal.task) {
                self.render_pane(canvas, area, task, terminal, cx);
            }
        }
        for divider in dividers {
            canvas.add_target(divider.get_drag_area(), ClickTarget::Divider(divider));
        }
    }

    fn render_pane(
        &mut self,
        canvas: &mut Canvas,
        area: Rect,
        task: &TaskView,
        terminal: TerminalId,
        cx: &Context,
    ) {
        let has_focus = self.view_state.get_focused_terminal() == Some(terminal);
        let is_highlighted = has_focus && !self.has_overlay();
        let inner = canvas.draw_border(area, "", is_highlighted);
        canvas.add_target(area, ClickTarget::Border(terminal));
        canvas.add_target(inner, ClickTarget::Pane(terminal, inner));
        let emulator = cx.terminals.get_emulator(terminal);
        let scrollback =
            self.scrollback.as_mut().filter(|scrollback| scrollback.terminal == terminal);
        let sets_size = inner.width >= MIN_TERMINAL_SIZE.0 && inner.height >= MIN_TERMINAL_SIZE.1;
        self.panes.push(Pane {
            terminal,
            area: inner,
            is_directly_paintable: scrollback.is_none(),
            resizes_terminal: sets_size,
        });

        let (glyph, style, label) = cx.tasks.get_status_badge(task);
        let state =
            if is_shell_without_agent(task) { String::new() } else { format!(" {glyph} {label} ") };
        let mut right_label = Span::styled(state, style.not_dim());
        match (emulator, scrollback) {
            (Some(emulator), Some(scrollback)) => {
                scrollback.render(canvas, inner, emulator);
                right_label = scrollback.format_label(emulator);
            }
            (Some(emulator), None) => {
                emulator.paint_screen(0..inner.height, inner, canvas.buf);
                if let Some(cursor) =
                    emulator.get_cursor().filter(|_| self.focused == Some(terminal))
                {
                    canvas.show_cursor(inner, cursor.col, cursor.row, cursor.shape);
                }
            }
            (None, _) => {}
        }
        let shows_task_status = has_focus || self.view_state.grid;
        let is_in_scrollback = self.panes.last().is_some_and(|pane| !pane.is_directly_paintable);
        let mut top = pad_horizontally(Rect { height: area.height.min(1), ..area });
        if shows_task_status || is_in_scrollback {
            top = canvas.draw_right_aligned(top, right_label);
        }
        canvas.draw_line(top, format_pane_title(task, terminal, cx.tasks, &self.view_state));
        if shows_task_status && area.height > 2 && !is_shell_without_agent(task) {
            render_footer(
                canvas,
                pad_horizontally(Rect { y: area.bottom() - 1, height: 1, ..area }),
                task,
            );
        }
    }
}

fn format_pane_title(
    task: &TaskView,
    terminal: TerminalId,
    tasks: &Tasks,
    view_state: &ViewState,
) -> Vec<Span<'static>> {
    let (has_focus, is_zoomed_or_grid) =
        (view_state.get_focused_terminal() == Some(terminal), view_state.zoomed || view_state.grid);
    let view = task.terminals.iter().find(|view| view.number == terminal.number);
    let agent = view.and_then(|view| view.agent.as_ref()).map(AgentId::as_str);
    let process = tasks.get_foreground_process(terminal).filter(|_| agent.is_none());
    let program = agent.or(process.map(|process| process.program.as_str()));
    let role_label = view.and_then(|view| view.role.as_ref()).map(TerminalRole::as_label);
    // The task title is omitted in later panes, to leave space for the program name.
    let has_title = task.title != AgentId::SHELL
        && (is_zoomed_or_grid
            || task.terminals.first().is_some_and(|it| it.number == terminal.number));
    let title = has_title.then_some(task.title.as_str());
    let mut names = Vec::from_iter(
        title.into_iter().chain(role_label).chain(program.or(role_label).or(Some(AgentId::SHELL))),
    );
    names.dedup();
    let name = names.remove(0);
    let mut details = Vec::from_iter(names.into_iter().map(str::to_owned));
    let directory = process.and_then(|process| process.directory.as_deref());
    details.extend(
        directory
            .filter(|directory| Some(*directory) != task.worktree.as_deref())
            .map(format_directory_name),
    );
    details.extend((view_state.zoomed && !view_state.grid).then(|| "zoomed".to_owned()));
    let id = if task.terminals.len() > 1 { terminal.to_string() } else { task.id.to_string() };
    let style = if has_focus { theme::STRONG } else { theme::PLAIN }.fg(Color::Reset).not_dim();
    let mut title =
        vec![Span::styled(format!(" {id} "), style), sanitize_span(name, style), " ".into()];
    for part in details {
        title.extend([sanitize_span(&format!("· {part}"), theme::PLAIN), " ".into()]);
    }
    title
}

/// Renders the task's summary and stats in a pane's bottom border.
fn render_footer(canvas: &mut Canvas, mut area: Rect, task: &TaskView) {
    let add_padding =
        |spans: Vec<Span<'static>>| [vec![" ".into()], spans, vec![" ".into()]].concat();
    let mut stats = format_task_stats(task);
    // Otherwise the spans inherit the border color.
    stats.iter_mut().for_each(|stat| _ = stat.style.fg.get_or_insert(Color::Reset));
    if !stats.is_empty() {
        area = canvas.draw_right_aligned(area, add_padding(stats));
    }
    if !task.summary.is_empty() {
        canvas.draw_line(
            area,
            add_padding(vec![sanitize_span(&task.summary, theme::MUTED.fg(Color::Reset))]),
        );
    }
}
