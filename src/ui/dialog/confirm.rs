//! A confirmation dialog for requests that are hard to undo.

use ratatui::layout::Rect;

use super::{Outcome, expand_horizontally};
use crate::protocol::Request;
use crate::terminal::{Input, KeyCode};
use crate::ui::canvas::{
    Canvas, ClickTarget, Hint, build_key_hints, build_wrapped_paragraph, center_rect,
    count_wrapped_rows, sanitize_lines, sanitize_span, take_last_rows,
};
use crate::ui::input::{apply_scroll_key, get_unmodified_key};
use crate::ui::theme;

const WIDTH: u16 = 68;

pub struct ConfirmDialog {
    question: String,
    consequence: String,
    confirm_label: &'static str,
    requests: Vec<Request>,
    scroll_offset: u16,
    page_height: u16,
}

impl ConfirmDialog {
    pub fn new(
        question: String,
        description: String,
        action_label: &'static str,
        request: Request,
    ) -> Self {
        Self::from_requests(question, description, action_label, vec![request])
    }

    pub fn from_requests(
        question: String,
        description: String,
        action_label: &'static str,
        requests: Vec<Request>,
    ) -> Self {
        Self {
            question,
            consequence: description,
            confirm_label: action_label,
            requests,
            scroll_offset: 0,
            page_height: 1,
        }
    }

    /// Enter does not confirm: it is the key most often pressed without reading.
    pub(super) fn handle_input(&mut self, input: &Input) -> Outcome {
        match get_unmodified_key(input) {
            Some(KeyCode::Char('y' | 'Y')) => return Outcome::Confirmed(self.requests.clone()),
            Some(KeyCode::Char('n' | 'N' | 'q')) => return Outcome::Close,
            Some(code) => _ = apply_scroll_key(&mut self.scroll_offset, code, self.page_height),
            None => {}
        }
        Outcome::KeepOpen
    }

    pub(super) fn build_hints(&self) -> Vec<Hint> {
        build_key_hints(&[("y", self.confirm_label), ("n", "no")])
    }

    pub(super) fn render(&mut self, canvas: &mut Canvas, area: Rect) {
        let text = build_wrapped_paragraph(sanitize_lines(&self.consequence, theme::PLAIN));
        let rows = count_wrapped_rows(&text, WIDTH.min(area.width).saturating_sub(4));
        let title = sanitize_span(&self.question, theme::STRONG);
        let mut inner =
            canvas.draw_popup(center_rect(area, WIDTH, rows + 4), title, ClickTarget::Popup);
        canvas.draw_hints(expand_horizontally(take_last_rows(&mut inner, 1)), self.build_hints());
        self.page_height = inner.height.saturating_sub(1).max(1);
        canvas.draw_scrollable_text(inner, text, &mut self.scroll_offset);
    }
}
