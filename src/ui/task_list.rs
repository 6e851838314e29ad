//! The Tasks pane. Each task gets up to three rows, and fewer as the list grows.

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::canvas::{Canvas, ClickTarget, sanitize_span, take_columns, take_rows};
use super::task_format::format_task_stats;
use super::{Tasks, format_directory_name, theme};
use crate::protocol::TaskView;
use crate::task::{State, TaskId};

/// The minimum width at which a task's state is shown next to its title.
const INLINE_STATE_MIN_WIDTH: u16 = 48;

#[derive(Default)]
pub struct TaskList {
    /// The index of the first visible task.
    scroll_offset: usize,
    /// The task last scrolled into view. Wheel scrolling is preserved until the current task
    /// changes.
    last_revealed_task: Option<TaskId>,
}

/// The layout of the list at one height.
struct ListLayout<'a> {
    tasks: &'a Tasks,
    live_count: usize,
    has_groups: bool,
    rows_per_task: u16,
}

impl<'a> ListLayout<'a> {
    fn new(tasks: &'a Tasks, height: u16) -> Self {
        let live = tasks.get_live_tasks();
        let repository =
            |task: Option<&'a std::sync::Arc<TaskView>>| task.map(|task| &task.repository);
        let has_groups = repository(live.first()) != repository(live.last());
        let mut rows = Self { tasks, live_count: live.len(), has_groups, rows_per_task: 3 };
        while rows.rows_per_task > 1 && rows.count_fitting_tasks(0..live.len(), height) < live.len()
        {
            rows.rows_per_task -= 1;
        }
        rows
    }

    fn get_group_heading(&self, index: usize) -> Option<String> {
        let listed = self.tasks.sorted();
        if index >= self.live_count {
            return (index == self.live_count)
                .then(|| format!("finished ({})", listed.len() - index));
        }
        let repository = &listed[index].repository;
        (self.has_groups && (index == 0 || listed[index - 1].repository != *repository)).then(
            || repository.as_deref().map_or("no repository".to_owned(), format_directory_name),
        )
    }

    fn get_task_height(&self, index: usize) -> u16 {
        let task = &self.tasks.sorted()[index];
        match self.rows_per_task {
            _ if index >= self.live_count => 1,
            3 if format_task_stats(task).is_empty() => 2,
            rows => rows,
        }
    }

    /// Returns how many of the tasks at `indexes` fit in `height`.
    fn count_fitting_tasks(&self, indexes: impl Iterator<Item = usize>, mut height: u16) -> usize {
        let fits = |&index: &usize| {
            let rows =
                self.get_task_height(index) + u16::from(self.get_group_heading(index).is_some());
            height.checked_sub(rows).inspect(|left| height = *left).is_some()
        };
        indexes.take_while(fits).count()
    }

    /// Returns the index of the first visible task when `last` is at the bottom.
    fn compute_scroll_offset(&self, last: usize, height: u16) -> usize {
        last + 1 - self.count_fitting_tasks((0..=last).rev(), height).max(1)
    }
}

impl TaskList {
    pub fn scroll(&mut self, delta: isize) {
        self.scroll_offset = self.scroll_offset.saturating_add_signed(delta);
    }

    pub fn render(
        &mut self,
        canvas: &mut Canvas,
        area: Rect,
        tasks: &Tasks,
        current: Option<TaskId>,
    ) {
        canvas.add_target(area, ClickTarget::TaskList);
        let mut inner = canvas.draw_border(area, "Tasks", false);
        let Some(last) = tasks.sorted().len().checked_sub(1) else {
            canvas.draw_line(inner, Span::styled(" None yet", theme::MUTED));
            return;
        };
        let rows = ListLayout::new(tasks, inner.height);
        if self.last_revealed_task != current
            && let Some(index) = current.and_then(|task| tasks.find_index(task))
        {
            self.scroll_offset =
                self.scroll_offset.clamp(rows.compute_scroll_offset(index, inner.height), index);
            self.last_revealed_task = current;
        }
        self.scroll_offset = self.scroll_offset.min(rows.compute_scroll_offset(last, inner.height));
        let end =
            self.scroll_offset + rows.count_fitting_tasks(self.scroll_offset..=last, inner.height);
        for (index, task) in tasks.sorted().iter().enumerate().take(end).skip(self.scroll_offset) {
            if let Some(heading) = rows.get_group_heading(index) {
                let heading = vec![" ".into(), sanitize_span(&heading, theme::MUTED.italic())];
                canvas.draw_line(take_rows(&mut inner, 1), heading);
            }
            let task_area = take_rows(&mut inner, rows.get_task_height(index));
            render_task(canvas, task_area, task, index, &rows);
            if current == Some(task.id) {
                canvas.highlight_selection(Rect { height: 1, ..task_area });
            }
        }
        for (hidden, arrow, y) in
            [(self.scroll_offset, '↑', area.y), (last + 1 - end, '↓', inner.bottom())]
        {
            if hidden > 0 && y < area.bottom() {
                let border = Rect { y, height: 1, ..inner };
                canvas.draw_right_aligned(border, format!(" {arrow} {hidden} more "));
            }
        }
    }
}

fn render_task(
    canvas: &mut Canvas,
    mut area: Rect,
    task: &TaskView,
    index: usize,
    rows: &ListLayout,
) {
    let ListLayout { tasks, rows_per_task: per_task, .. } = *rows;
    canvas.add_target(area, ClickTarget::Task(task.id));
    let (glyph, style, label) = tasks.get_status_badge(task);
    let label = Span::styled(label, style);
    let summary = tasks.get_summary(task);
    let is_state_right_aligned =
        area.height == 1 || (area.width >= INLINE_STATE_MIN_WIDTH && !summary.is_empty());
    let mut right_label = Vec::new();
    if area.height == 2 && per_task == 2 {
        right_label.extend(
            task.changes
                .filter(|changes| changes.files > 0)
                .into_iter()
                .flat_map(theme::format_changes),
        );
    }
    if per_task < 3 && !task.overlaps.is_empty() {
        right_label.insert(0, Span::styled("⇄ ", theme::WARNING));
    }
    if is_state_right_aligned {
        right_label.extend((!right_label.is_empty() && area.height > 1).then(|| Span::raw(" ")));
        right_label.push(label.clone());
    }
    let number = if index < 9 { format!("{} ", index + 1) } else { "  ".to_owned() };
    let head = canvas.draw_right_aligned(take_rows(&mut area, 1), right_label);
    canvas.draw_line(
        head,
        vec![
            Span::styled(number, theme::MUTED),
            Span::styled(glyph, style),
            format!(" {} ", task.id).into(),
            sanitize_span(&tasks.get_display_name(task), theme::STRONG),
        ],
    );
    take_columns(&mut area, 2);
    let activity = if summary.is_empty() {
        vec![label]
    } else if is_state_right_aligned || task.state == State::Running {
        // An activity summary implies the running state.
        vec![sanitize_span(&summary, theme::MUTED)]
    } else {
        vec![label, Span::styled(" · ", theme::MUTED), sanitize_span(&summary, theme::MUTED)]
    };
    canvas.draw_line(take_rows(&mut area, 1), activity);
    canvas.draw_line(area, format_task_stats(task));
}
