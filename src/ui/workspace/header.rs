//! The header. Its tabs replace the Tasks pane when that is hidden.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::Workspace;
use crate::task::State;
use crate::ui::canvas::{Canvas, ClickTarget, sanitize_span, take_columns, to_cell_count};
use crate::ui::command::Command;
use crate::ui::tasks::is_shell_without_agent;
use crate::ui::{Tasks, format_directory_name, theme};

const NARROW_SCREEN_WIDTH: u16 = 70;
const MIN_TAB_NAME_WIDTH: usize = 6;
const MAX_TAB_NAME_WIDTH: usize = 20;

impl Workspace {
    pub(super) fn render_header(&self, canvas: &mut Canvas, mut area: Rect, tasks: &Tasks) {
        let count = |state| {
            tasks
                .get_live_tasks()
                .iter()
                .filter(|task| task.state == state && !is_shell_without_agent(task))
                .count()
        };
        let needs = tasks.count_needs();
        let counts = [
            (needs, if needs == 1 { "needs you" } else { "need you" }, theme::WARNING.bold()),
            (count(State::Running), "running", theme::SUCCESS),
            (count(State::Ready), "ready", theme::PLAIN),
        ];
        let mut right_label = Line::default();
        for (count, label, style) in counts.into_iter().filter(|(count, ..)| *count > 0) {
            let gap = Span::styled(if right_label.width() == 0 { "" } else { "· " }, theme::MUTED);
            let part = Span::styled(format!("{count} {label} "), style);
            // On a narrow screen, the tabs have priority over a second count.
            let width_divisor =
                if right_label.width() > 0 && area.width < NARROW_SCREEN_WIDTH { 3 } else { 2 };
            if right_label.width() + gap.width() + part.width()
                <= usize::from(area.width / width_divisor)
            {
                right_label.extend([gap, part]);
            }
        }
        canvas.add_target(
            area,
            ClickTarget::Command(if needs > 0 { Command::NeedsYou } else { Command::PickTask }),
        );
        area = canvas.draw_right_aligned(area, right_label);
        canvas.add_target(area, ClickTarget::Command(Command::PickTask));
        let directory_name =
            format_directory_name(self.repository.as_ref().unwrap_or(&self.directory));
        let mut name =
            vec![Span::styled(" natamux ", theme::KEY), format!(" {directory_name}  ").into()];
        if area.width < 40 && !tasks.get_live_tasks().is_empty() {
            name.pop();
        }
        let used = canvas.draw_line(area, name);
        take_columns(&mut area, used);
        if let Some((page, pages @ 2..)) =
            self.view_state.get_grid_page(self.compute_regions().panes, tasks)
        {
            let used = canvas
                .draw_line(area, Span::styled(format!("page {page}/{pages} "), theme::ACCENT));
            take_columns(&mut area, used);
        }
        if !self.has_visible_side_panes() {
            self.render_tabs(canvas, area, tasks);
        }
    }

    /// Renders the page of numbered live-task tabs that contains the current task.
    fn render_tabs(&self, canvas: &mut Canvas, mut area: Rect, tasks: &Tasks) {
        let live = tasks.get_live_tasks();
        let min_tab_width = live.len().to_string().len() + 3;
        let tab_capacity = usize::from(area.width / to_cell_count(min_tab_width));
        let per_page =
            if tab_capacity < live.len() { tab_capacity.saturating_sub(1) } else { tab_capacity }
                .max(1);
        let name_width = (usize::from(area.width) / live.len().max(1))
            .saturating_sub(min_tab_width + 1)
            .min(MAX_TAB_NAME_WIDTH);
        let current_index = self
            .view_state
            .task()
            .and_then(|task| tasks.find_index(task))
            .filter(|current_index| *current_index < live.len());
        let first = (current_index.unwrap_or(0) / per_page * per_page)
            .min(live.len().saturating_sub(per_page));
        for (index, task) in live.iter().enumerate().skip(first).take(per_page) {
            let (glyph, style, _) = tasks.get_status_badge(task);
            let mut tab = Line::from(vec![
                format!(" {}", index + 1).into(),
                Span::styled(glyph, style),
                " ".into(),
            ]);
            let mut width = tab.width();
            if name_width >= MIN_TAB_NAME_WIDTH {
                let name = sanitize_span(&tasks.get_display_name(task), theme::PLAIN);
                width += name.width().min(name_width) + 1;
                tab.push_span(name);
            }
            let target_area = take_columns(&mut area, to_cell_count(width));
            canvas.draw_line(
                Rect {
                    width: target_area
                        .width
                        .saturating_sub(u16::from(name_width >= MIN_TAB_NAME_WIDTH)),
                    ..target_area
                },
                tab,
            );
            canvas.add_target(target_area, ClickTarget::Task(task.id));
            if current_index == Some(index) {
                canvas.highlight_selection(target_area);
            }
        }
        let hidden = live.len() - per_page.min(live.len() - first);
        if hidden > 0 {
            canvas.draw_line(area, Span::styled(format!(" +{hidden}"), theme::MUTED));
        }
    }
}
