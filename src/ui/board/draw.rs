//! Renders the full-screen board and records its areas for hit testing.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Span;

use super::columns::{Column, build_columns};
use super::{Board, card};
use crate::protocol::TaskView;
use crate::text::format_count;
use crate::ui::canvas::{
    Canvas, Hint, build_key_hints, take_columns, take_last_rows, take_rows, to_cell_count,
};
use crate::ui::{Tasks, task_keys, theme};

/// Three fit in 80 columns.
const MIN_COLUMN_WIDTH: u16 = 26;
const MAX_COLUMN_WIDTH: u16 = 60;

impl Board {
    pub fn render(&mut self, canvas: &mut Canvas, area: Rect, tasks: &Tasks) {
        self.card_areas.clear();
        self.column_areas.clear();
        let mut body = area;
        let header = take_rows(&mut body, 1);
        let footer = take_last_rows(&mut body, task_keys::get_hint_row_count(area.width));

        let max_columns = usize::from(area.width / MIN_COLUMN_WIDTH).max(1);
        let mut columns = build_columns(tasks.sorted(), &self.get_filter_text());
        let count = columns.iter().map(|column| column.tasks.len()).sum();
        // Empty phase columns are shown only if all columns fit.
        if count == 0 || columns.len() > max_columns {
            columns.retain(|column| !column.tasks.is_empty());
        }
        if self.locate_selection(&columns).is_none() {
            self.selected = columns.iter().find_map(|it| it.tasks.first()).map(|task| task.id);
        }
        let selected = self.locate_selection(&columns);
        let (focus, _) = selected.unwrap_or_default();
        self.first_visible_column =
            self.first_visible_column.clamp((focus + 1).saturating_sub(max_columns), focus);
        self.first_visible_column =
            self.first_visible_column.min(columns.len().saturating_sub(max_columns));
        let (before, rest) = columns.split_at(self.first_visible_column);
        let (visible, after) = rest.split_at(max_columns.min(rest.len()));

        let header = self.render_overflow_counts(canvas, header, before, after);
        self.render_title(canvas, header, count, tasks.sorted().len());
        if visible.is_empty() {
            let text =
                if tasks.sorted().is_empty() { " No tasks yet." } else { " No task matches." };
            canvas.draw_line(body, Span::styled(text, theme::MUTED));
        }
        let max_width = MAX_COLUMN_WIDTH.saturating_mul(to_cell_count(visible.len()));
        let body = Rect {
            width: if max_columns == 1 { body.width } else { body.width.min(max_width) },
            ..body
        };
        let areas = Layout::horizontal(visible.iter().map(|_| Constraint::Fill(1))).split(body);
        for (index, (column, area)) in
            (self.first_visible_column..).zip(visible.iter().zip(areas.iter()))
        {
            let row =
                selected.filter(|(column_index, _)| *column_index == index).map(|(_, row)| row);
            self.render_column(canvas, *area, column, tasks, row);
        }
        canvas.draw_hints(footer, self.build_hints(self.get_selected_task(&columns)));
    }

    fn render_title(
        &mut self,
        canvas: &mut Canvas,
        mut area: Rect,
        match_count: usize,
        total: usize,
    ) {
        let mut title = vec![Span::styled(" Board  ", theme::STRONG)];
        let is_filtered = self.is_editing_filter || !self.get_filter_text().is_empty();
        title.extend(is_filtered.then(|| format!("{match_count} of ").into()));
        title.push(format_count(total, "task").into());
        title.extend(is_filtered.then(|| Span::styled("  /", theme::KEY)));
        let used = canvas.draw_line(area, title);
        take_columns(&mut area, used);
        if let Some(filter) = self.filter.as_mut().filter(|_| is_filtered) {
            filter.render(canvas, area, self.is_editing_filter);
        }
    }

    /// Renders the counts of off-screen tasks at the right end of `row`. Returns the remaining
    /// area.
    fn render_overflow_counts(
        &mut self,
        canvas: &mut Canvas,
        mut row: Rect,
        before: &[Column],
        after: &[Column],
    ) -> Rect {
        let count = |columns: &[Column]| columns.iter().map(|it| it.tasks.len()).sum::<usize>();
        let sides = [
            (after.first(), format!(" {} more › ", count(after))),
            (before.last(), format!(" ‹ {} more ", count(before))),
        ];
        for (nearest, text) in sides {
            let Some(nearest) = nearest else { continue };
            let rest = canvas.draw_right_aligned(row, Span::styled(text, theme::ACCENT));
            take_columns(&mut row, rest.width);
            self.column_areas.push((row, nearest.kind.clone()));
            row = rest;
        }
        row
    }

    fn render_column(
        &mut self,
        canvas: &mut Canvas,
        area: Rect,
        column: &Column,
        tasks: &Tasks,
        selected: Option<usize>,
    ) {
        let title = format!("{} {}", column.kind.format_title(), column.tasks.len());
        let mut rest = canvas.draw_border(area, title, selected.is_some());
        let top = self.update_scroll_offset(column, tasks, selected, usize::from(rest.height));
        let mut end = top;
        for task in &column.tasks[top..] {
            let height = to_cell_count(card::build_lines(task, tasks).len());
            if height > rest.height && end > top {
                break;
            }
            let card_area = take_rows(&mut rest, height);
            card::render_card(canvas, card_area, task, tasks);
            if selected == Some(end) {
                canvas.highlight_selection(Rect { height: card_area.height.min(1), ..card_area });
            }
            self.card_areas.push((card_area, task.id));
            take_rows(&mut rest, 1);
            end += 1;
        }
        if end - top < column.tasks.len() {
            canvas.draw_caption(area, "", &format!("{}–{end} of {}", top + 1, column.tasks.len()));
        }
        self.column_areas.push((area, column.kind.clone()));
    }

    /// Returns the index of the first visible card, after the minimal scroll that shows `selected`.
    fn update_scroll_offset(
        &mut self,
        column: &Column,
        tasks: &Tasks,
        selected: Option<usize>,
        height: usize,
    ) -> usize {
        let min_offset_showing = |last: usize| {
            let ends = column.tasks[..=last].iter().rev().scan(0, |used, task| {
                *used += card::build_lines(task, tasks).len() + 1;
                Some(*used)
            });
            last + 1 - ends.take_while(|used| *used <= height + 1).count().max(1)
        };
        let Some(last) = column.tasks.len().checked_sub(1) else { return 0 };
        let top = self.get_scroll_offset(column).min(min_offset_showing(last));
        let top = selected.map_or(top, |row| top.clamp(min_offset_showing(row), row));
        self.scroll_offsets.insert(column.kind.clone(), top);
        top
    }

    fn build_hints(&self, task: Option<&TaskView>) -> Vec<Hint> {
        if self.is_editing_filter {
            return build_key_hints(&[("Enter", "apply filter"), ("Esc", "clear")]);
        }
        let mut keys = Vec::new();
        if let Some(task) = task {
            keys.extend(build_key_hints(&[("Enter", "go"), ("e", "details")]));
            keys.extend(task_keys::build_hints(task));
        }
        let escape_label = if self.get_filter_text().is_empty() { "close" } else { "clear" };
        keys.extend(build_key_hints(&[("Esc", escape_label), ("/", "filter"), ("←↓↑→", "move")]));
        keys
    }
}
