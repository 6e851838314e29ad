//! A Markdown table, fitted to a width by wrapping its cells.

use pulldown_cmark::Alignment;
use ratatui::text::{Line, Span};

use super::wrap_spans;
use crate::ui::theme;

const SEPARATOR: &str = " │ ";
const SEPARATOR_WIDTH: usize = 3;
/// The table is rendered as a list if columns would have to shrink below this width.
const MIN_COLUMN_WIDTH: usize = 8;

pub(super) struct Table {
    pub alignments: Vec<Alignment>,
    /// The first row is the header.
    pub rows: Vec<Vec<Vec<Span<'static>>>>,
}

impl Table {
    pub fn render_lines(&self, width: usize) -> Vec<Line<'static>> {
        let Some(widths) = self.compute_column_widths(width) else {
            return self.render_as_list(width);
        };
        let mut lines = Vec::new();
        for (index, row) in self.rows.iter().enumerate() {
            let cells: Vec<_> = row
                .iter()
                .zip(&widths)
                .map(|(it, available_width)| wrap_spans(it, *available_width))
                .collect();
            let height = cells.iter().map(Vec::len).max().unwrap_or(0);
            lines.extend((0..height).map(|y| self.render_row_line(&cells, &widths, y)));
            if index == 0 {
                let rules: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
                lines.push(Span::styled(rules.join("─┼─"), theme::MUTED).into());
            }
        }
        lines
    }

    /// Narrow columns keep their natural width; wide columns share the remainder.
    fn compute_column_widths(&self, width: usize) -> Option<Vec<usize>> {
        let mut widths = vec![1; self.alignments.len()];
        for (column, cell) in self.rows.iter().flat_map(|row| row.iter().enumerate()) {
            let max_width = widths.get_mut(column)?;
            *max_width = cell.iter().map(Span::width).sum::<usize>().max(*max_width);
        }
        let available_width =
            width.checked_sub(SEPARATOR_WIDTH * widths.len().saturating_sub(1))?;
        let fits =
            |cap: &usize| widths.iter().map(|it| it.min(cap)).sum::<usize>() <= available_width;
        let cap = (MIN_COLUMN_WIDTH..=available_width).take_while(fits).last()?;
        Some(widths.iter().map(|width| cap.min(*width)).collect())
    }

    fn render_row_line(
        &self,
        cells: &[Vec<Line<'static>>],
        widths: &[usize],
        y: usize,
    ) -> Line<'static> {
        let mut line = Line::default();
        for (x, cell) in cells.iter().enumerate() {
            let text = cell.get(y).cloned().unwrap_or_default();
            let extra_width = widths[x].saturating_sub(text.width());
            let before = match self.alignments[x] {
                Alignment::Right => extra_width,
                Alignment::Center => extra_width / 2,
                Alignment::Left | Alignment::None => 0,
            };
            line.extend((x > 0).then_some(Span::styled(SEPARATOR, theme::MUTED)));
            line.push_span(" ".repeat(before));
            line.extend(text);
            line.push_span(" ".repeat(extra_width - before));
        }
        line
    }

    fn render_as_list(&self, width: usize) -> Vec<Line<'static>> {
        let mut lines = Vec::new();
        for row in &self.rows {
            lines.extend((!lines.is_empty()).then(Line::default));
            lines.extend(wrap_spans(&row.join(&Span::styled(SEPARATOR, theme::MUTED)), width));
        }
        lines
    }
}
