//! Paints rows of a terminal into a ratatui buffer.

use std::num::NonZeroU16;
use std::ops::Range;

use ratatui::buffer::{Buffer, Cell, CellDiffOption, CellWidth};
use ratatui::layout::Rect;
use ratatui::style::{self, Modifier};

use super::Emulator;
use crate::terminal::history::glyph::Glyph;
use crate::terminal::history::{Color, Effect};

impl Emulator {
    /// Paints `rows` of the screen, with its origin at the top left of `area`. Cells of those rows
    /// that are outside the screen are cleared.
    pub fn paint_screen(&self, rows: Range<u16>, area: Rect, buffer: &mut Buffer) {
        let Some(grid) = self.interpreter.screen.grid() else {
            return self.paint_rows(self.get_screen_top(), rows, area, buffer);
        };
        for row in rows.start..rows.end.min(area.height) {
            let cells = clear_row(area, row, buffer);
            if row < self.get_size().rows {
                grid.visit_row(row, |col, glyph| paint_cell(cells, col, glyph));
            }
        }
    }

    /// Fills `area` with the history and the screen, starting at row `top`.
    pub fn paint_viewport(&self, top: u64, area: Rect, buffer: &mut Buffer) {
        self.paint_rows(top, 0..area.height, area, buffer);
    }

    fn paint_rows(&self, top: u64, rows: Range<u16>, area: Rect, buffer: &mut Buffer) {
        let rows = rows.start..rows.end.min(area.height);
        for row in rows.clone() {
            clear_row(area, row, buffer);
        }
        let cols = self.get_size().cols;
        let row_numbers =
            top.saturating_add(rows.start.into())..top.saturating_add(rows.end.into());
        self.for_each_row(row_numbers, |row_number, page, index| {
            let cells = get_row_cells(area, (row_number - top) as u16, buffer);
            for (col, glyph) in page.iter_row_glyphs(index).take_while(|(col, _)| *col < cols) {
                paint_cell(cells, col, Glyph { width: glyph.width.min(cols), ..glyph });
            }
        });
    }
}

/// Returns the cells of `row` in `area`, clipped to `buffer`.
fn get_row_cells(area: Rect, row: u16, buffer: &mut Buffer) -> &mut [Cell] {
    let y = area.y.saturating_add(row);
    if !buffer.area.contains((area.x, y).into()) {
        return &mut [];
    }
    let (start, width) = (buffer.index_of(area.x, y), area.width.min(buffer.area.right() - area.x));
    &mut buffer.content[start..][..width.into()]
}

fn clear_row(area: Rect, row: u16, buffer: &mut Buffer) -> &mut [Cell] {
    let cells = get_row_cells(area, row, buffer);
    cells.iter_mut().for_each(Cell::reset);
    cells
}

fn paint_cell(cells: &mut [Cell], col: u16, Glyph { text, width, attributes }: Glyph<'_>) {
    let fits = usize::from(col + width) <= cells.len();
    let Some(cell) = cells.get_mut(usize::from(col)) else { return };
    cell.fg = to_ratatui_color(attributes.style.foreground);
    cell.bg = to_ratatui_color(attributes.style.background);
    cell.modifier = attributes.style.effects.iter().map(to_modifier).collect();
    let has_width_mismatch = text.len() > 1 && text.cell_width() != width;
    // A wide character is not drawn if it is clipped, or if the screen has one column.
    if !fits || (has_width_mismatch && crate::terminal::history::glyph::measure_width(text) > width)
    {
        return;
    }
    match &attributes.link {
        Some(url) => cell.set_symbol(&format!("\x1b]8;;{url}\x1b\\{text}\x1b]8;;\x1b\\")),
        None => cell.set_symbol(text),
    };
    if let Some(width) =
        NonZeroU16::new(width).filter(|_| has_width_mismatch || attributes.link.is_some())
    {
        cell.set_diff_option(CellDiffOption::ForcedWidth(width));
    }
}

fn to_ratatui_color(color: Color) -> style::Color {
    match color {
        Color::Default => style::Color::Reset,
        Color::Indexed(index) => style::Color::Indexed(index),
        Color::Rgb(r, g, b) => style::Color::Rgb(r, g, b),
    }
}

fn to_modifier(effect: Effect) -> Modifier {
    match effect {
        Effect::Bold => Modifier::BOLD,
        Effect::Dim => Modifier::DIM,
        Effect::Italic => Modifier::ITALIC,
        Effect::Underline => Modifier::UNDERLINED,
        Effect::Blink => Modifier::SLOW_BLINK,
        Effect::Inverse => Modifier::REVERSED,
        Effect::Hidden => Modifier::HIDDEN,
        Effect::Strikethrough => Modifier::CROSSED_OUT,
    }
}
