//! Draws into a frame buffer and records the click target of each area.

mod area;
mod hint;
mod text;

pub use area::{
    center_rect, pad_horizontally, take_columns, take_last_rows, take_rows, to_cell_count,
};
pub use hint::{Hint, build_key_hints, count_hint_rows};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Paragraph, Widget};
pub use text::{
    build_wrapped_paragraph, count_wrapped_rows, format_error_lines, sanitize_lines, sanitize_span,
};
use unicode_width::UnicodeWidthStr;

use super::command::Command;
use super::layout::Divider;
use super::tasks::NeedId;
use super::theme;
use crate::task::{TaskId, TerminalId, Timestamp};
use crate::terminal::{Cursor, Key};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ClickTarget {
    /// A key hint; a click sends its key.
    Key(Key),
    Command(Command),
    Task(TaskId),
    Diff(TaskId),
    TaskList,
    Need(NeedId),
    Pane(TerminalId, Rect),
    Border(TerminalId),
    Divider(Divider),
    /// The full-screen view, which does its own hit testing.
    View,
    /// The body of the topmost popup.
    Popup,
    /// A row or field of that popup, by index.
    Item(usize),
    Notice,
}

/// The click targets, popups, cursor and expiry time of a rendered frame.
#[derive(Debug, Default)]
pub struct FrameMetadata {
    targets: Vec<(Rect, ClickTarget)>,
    popups: Vec<Rect>,
    /// When time-dependent content makes the frame stale.
    pub expires_at: Option<Timestamp>,
    pub cursor: Option<Cursor>,
}

impl FrameMetadata {
    pub fn find_target(&self, position: Position) -> Option<ClickTarget> {
        hit_test(&self.targets, position).copied()
    }

    pub fn has_popup_over(&self, area: Rect) -> bool {
        self.popups.iter().any(|popup| popup.intersects(area))
    }

    pub fn popups(&self) -> &[Rect] {
        &self.popups
    }
}

pub struct Canvas<'a> {
    pub buf: &'a mut Buffer,
    pub now: Timestamp,
    pub metadata: FrameMetadata,
}

impl<'b> Canvas<'b> {
    pub fn new(buf: &'b mut Buffer, now: Timestamp) -> Self {
        Self { buf, now, metadata: FrameMetadata::default() }
    }

    /// Clears the cursor and key-hint targets, because the next layer has the keyboard focus.
    pub fn begin_modal_layer(&mut self) {
        self.metadata.cursor = None;
        self.metadata.targets.retain(|(_, target)| !matches!(target, ClickTarget::Key(_)));
    }

    pub fn add_target(&mut self, area: Rect, target: ClickTarget) {
        self.metadata.targets.push((area, target));
    }

    pub fn schedule_redraw(&mut self, deadline: Timestamp) {
        self.metadata.expires_at =
            Some(self.metadata.expires_at.map_or(deadline, |other| other.min(deadline)));
    }

    pub fn format_age(&mut self, since: Timestamp) -> Span<'static> {
        self.schedule_redraw(theme::get_next_age_change(since, self.now));
        Span::styled(theme::format_age(since, self.now), theme::MUTED)
    }

    pub fn show_cursor(&mut self, area: Rect, col: u16, row: u16, shape: u8) {
        self.metadata.cursor = (col < area.width && row < area.height).then(|| Cursor {
            col: area.x + col,
            row: area.y + row,
            shape,
        });
    }

    /// Draws `line` on the first row of `area`, with an ellipsis if truncated. Returns the width
    /// used.
    pub fn draw_line<'a>(&mut self, area: Rect, line: impl Into<Line<'a>>) -> u16 {
        let (line, area) = (line.into(), area.intersection(self.buf.area));
        if area.is_empty() {
            return 0;
        }
        let is_truncated = line.width() > usize::from(area.width);
        let (mut end, _) =
            self.buf.set_line(area.x, area.y, &line, area.width - u16::from(is_truncated));
        if is_truncated {
            (end, _) = self.buf.set_stringn(end, area.y, "…", 1, theme::MUTED);
        }
        end - area.x
    }

    /// Right-aligns `line` on the first row if it fits in half of `area`. Returns the remaining
    /// area.
    pub fn draw_right_aligned<'a>(&mut self, area: Rect, line: impl Into<Line<'a>>) -> Rect {
        let line = line.into();
        let width = to_cell_count(line.width());
        if width == 0 || width > area.width / 2 {
            return area;
        }
        self.draw_line(Rect { x: area.right() - width, width, ..area }, line);
        Rect { width: area.width - width - 1, ..area }
    }

    /// Applies a uniform selection style to `area`, overriding its foreground colors.
    pub fn highlight_selection(&mut self, area: Rect) {
        self.buf.set_style(area, theme::SELECTED.fg(Color::Reset).not_dim());
    }

    /// Draws a border, highlighted if `focused`, and returns the inner area.
    pub fn draw_border<'a>(
        &mut self,
        area: Rect,
        title: impl Into<Line<'a>>,
        focused: bool,
    ) -> Rect {
        let mut title = title.into();
        if title.width() > 0 {
            title.spans.insert(0, Span::raw(" "));
            title.spans.push(Span::raw(" "));
        }
        let block = Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(if focused { theme::ACCENT } else { theme::MUTED })
            .title_style(if focused { theme::STRONG } else { theme::PLAIN.not_dim() })
            .title(title);
        let inner = block.inner(area);
        block.render(area, self.buf);
        inner
    }

    /// Draws `left` and `right` at the two ends of the bottom border of `area`.
    pub fn draw_caption(&mut self, area: Rect, left: &str, right: &str) {
        let add_padding = |text: &str| match text {
            "" => Span::default(),
            _ => Span::styled(format!(" {text} "), Style::reset()),
        };
        if area.height > 1 {
            let border = pad_horizontally(Rect { y: area.bottom() - 1, height: 1, ..area });
            let width = to_cell_count(add_padding(right).width()).min(border.width);
            self.draw_line(Rect { x: border.right() - width, width, ..border }, add_padding(right));
            self.draw_line(Rect { width: border.width - width, ..border }, add_padding(left));
        }
    }

    /// Clears `area` and draws a border. Returns the inner area with horizontal padding.
    pub fn draw_popup<'a>(
        &mut self,
        area: Rect,
        title: impl Into<Line<'a>>,
        target: ClickTarget,
    ) -> Rect {
        Clear.render(area, self.buf);
        // A wide character in the adjacent column would overlap the border.
        let outside = Rect { x: area.x.saturating_sub(1), width: area.x.min(1), ..area };
        for position in outside.positions() {
            if let Some(cell) = self.buf.cell_mut(position).filter(|cell| cell.symbol().width() > 1)
            {
                cell.set_symbol(" ");
            }
        }
        self.metadata.popups.push(area);
        self.add_target(area, target);
        pad_horizontally(self.draw_border(area, title, true))
    }

    /// Draws `text` from row `scroll`, which is clamped. On overflow, the last row is a scroll
    /// indicator.
    pub fn draw_scrollable_text(&mut self, mut area: Rect, text: Paragraph, scroll: &mut u16) {
        let rows = count_wrapped_rows(&text, area.width);
        let is_truncated = rows > area.height && area.height > 1;
        let visible_rows = area.height - u16::from(is_truncated);
        *scroll = rows.saturating_sub(visible_rows).min(*scroll);
        // ratatui lets a wide character overflow an area of one column.
        if area.width > 1 {
            text.scroll((*scroll, 0)).render(take_rows(&mut area, visible_rows), self.buf);
        }
        if is_truncated {
            let indicator = match rows - visible_rows - *scroll {
                0 => format!("↑ {} lines above · PageUp", *scroll),
                below => format!("↓ {below} more lines · PageDown"),
            };
            self.draw_line(area, Span::styled(indicator, theme::WARNING));
        }
    }
}

/// Returns the value of the topmost area that contains `position`.
pub fn hit_test<T>(areas: &[(Rect, T)], position: Position) -> Option<&T> {
    areas.iter().rfind(|(area, _)| area.contains(position)).map(|(_, value)| value)
}
