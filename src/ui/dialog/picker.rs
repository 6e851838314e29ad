//! A fuzzy-filtered list of tasks or commands.

use std::cmp::Reverse;

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Matcher, Utf32Str};
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::Outcome;
use crate::protocol::TaskView;
use crate::terminal::{Input, KeyCode};
use crate::text::to_single_line;
use crate::ui::canvas::{Canvas, ClickTarget, center_rect, sanitize_span, take_columns, take_rows};
use crate::ui::command::{self, Command};
use crate::ui::field::TextField;
use crate::ui::input::{get_unmodified_key, is_ctrl};
use crate::ui::task_format::{format_review_badges, format_task_stats};
use crate::ui::tasks::get_state_badge;
use crate::ui::{Keymap, Tasks, format_directory_name, theme};

const PAGE_ITEM_COUNT: usize = 10;

pub struct Picker {
    title: &'static str,
    query: TextField,
    items: Vec<Item>,
    /// Indexes into `items`, best match first.
    matches: Vec<usize>,
    selected: usize,
    scroll_offset: usize,
}

struct Item {
    label: Vec<Span<'static>>,
    /// Right-aligned in the row.
    annotation: Span<'static>,
    search_text: String,
    target: ClickTarget,
}

impl Picker {
    pub fn from_tasks(tasks: &Tasks) -> Self {
        let items = tasks.sorted().iter().map(|task| {
            let (glyph, style, label) = tasks.get_status_badge(task);
            let repository = task.repository.as_deref().map_or_default(format_directory_name);
            let title = sanitize_span(&tasks.get_display_name(task), theme::PLAIN);
            Item {
                search_text: format!("{} {title} {label} {} {repository}", task.id, task.agent),
                label: vec![Span::styled(glyph, style), format!(" {} ", task.id).into(), title],
                annotation: Span::styled(label, style),
                target: ClickTarget::Task(task.id),
            }
        });
        Self::new("Find a task", "Title, id, state, agent or repository", items.collect())
    }

    /// Tasks that were given the same request. Choosing one opens its diff.
    pub fn from_rivals(rivals: &[&TaskView]) -> Self {
        let agent = |task: &TaskView| to_single_line(task.agent.as_str(), 20);
        let width = rivals.iter().map(|task| agent(task).chars().count()).max().unwrap_or(0);
        let items = rivals.iter().map(|task| {
            let (glyph, style, state_label) = get_state_badge(task);
            let name = format!(" {} {:width$}  ", task.id, agent(task));
            let mut label = vec![Span::styled(glyph, style), name.clone().into()];
            label.extend(
                format_review_badges(task).into_iter().flat_map(|mark| [mark, "  ".into()]),
            );
            label.extend(format_task_stats(task));
            Item {
                label,
                annotation: Span::styled(state_label, style),
                search_text: name,
                target: ClickTarget::Diff(task.id),
            }
        });
        Self::new("Compare", "Select a task to review its diff", items.collect())
    }

    pub fn from_commands(keymap: &Keymap) -> Self {
        let entries = command::list_commands()
            .filter(|entry| !matches!(entry.command, Command::GoTo(_) | Command::Palette));
        let items = entries.map(|entry| Item {
            label: vec![
                Span::styled(format!("{:<14}", entry.name), theme::MUTED),
                entry.description.into(),
            ],
            annotation: Span::styled(keymap.format_chord(entry.command), theme::KEY),
            search_text: format!("{} {}", entry.name, entry.description),
            target: ClickTarget::Command(entry.command),
        });
        Self::new("Commands", "Type to search", items.collect())
    }

    fn new(title: &'static str, placeholder: &str, items: Vec<Item>) -> Self {
        let (query, matches) =
            (TextField::new_single_line(placeholder), (0..items.len()).collect());
        Self { title, query, items, matches, selected: 0, scroll_offset: 0 }
    }

    pub(super) fn handle_input(&mut self, input: &Input) -> Outcome {
        let selected = match get_unmodified_key(input) {
            Some(KeyCode::Enter) => return self.select_row(self.selected),
            code if code == Some(KeyCode::Up) || is_ctrl(input, 'p') => {
                self.selected.saturating_sub(1)
            }
            code if code == Some(KeyCode::Down) || is_ctrl(input, 'n') => self.selected + 1,
            Some(KeyCode::PageUp) => self.selected.saturating_sub(PAGE_ITEM_COUNT),
            Some(KeyCode::PageDown) => self.selected + PAGE_ITEM_COUNT,
            _ => {
                self.query.handle_input(input);
                self.update_matches();
                0
            }
        };
        self.selected = selected.min(self.matches.len().saturating_sub(1));
        Outcome::KeepOpen
    }

    pub(super) fn select_row(&self, row: usize) -> Outcome {
        self.matches
            .get(row)
            .map_or(Outcome::KeepOpen, |&item| Outcome::Activate(self.items[item].target))
    }

    fn update_matches(&mut self) {
        let pattern =
            Pattern::parse(&self.query.get_text(), CaseMatching::Ignore, Normalization::Smart);
        let (mut matcher, mut chars) = (Matcher::default(), Vec::new());
        matcher.config.prefer_prefix = true;
        let mut scored =
            Vec::from_iter(self.items.iter().enumerate().filter_map(|(index, item)| {
                let score =
                    pattern.score(Utf32Str::new(&item.search_text, &mut chars), &mut matcher)?;
                Some((Reverse(score), index))
            }));
        scored.sort_unstable();
        self.matches = scored.into_iter().map(|(_, index)| index).collect();
    }

    pub(super) fn render(&mut self, canvas: &mut Canvas, area: Rect) {
        let mut inner =
            canvas.draw_popup(center_rect(area, 76, 20), self.title, ClickTarget::Popup);
        let count = format!("{}/{}", self.matches.len(), self.items.len());
        let mut query_area =
            canvas.draw_right_aligned(take_rows(&mut inner, 1), Span::styled(count, theme::MUTED));
        canvas.draw_line(take_columns(&mut query_area, 2), Span::styled("›", theme::KEY));
        self.query.render(canvas, query_area, true);
        take_rows(&mut inner, 1);
        if self.matches.is_empty() {
            canvas.draw_line(inner, Span::styled("No matches.", theme::MUTED));
        }
        let height = usize::from(inner.height.max(1));
        self.scroll_offset =
            self.scroll_offset.clamp((self.selected + 1).saturating_sub(height), self.selected);
        for (row, &index) in self.matches.iter().enumerate().skip(self.scroll_offset).take(height) {
            let (line, item) = (take_rows(&mut inner, 1), &self.items[index]);
            let rest = canvas.draw_right_aligned(line, item.annotation.clone());
            canvas.draw_line(rest, item.label.clone());
            canvas.add_target(line, ClickTarget::Item(row));
            if row == self.selected {
                canvas.highlight_selection(line);
            }
        }
    }
}
