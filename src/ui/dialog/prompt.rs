//! A dialog for the single text parameter of a request: a title, reason, prompt or commit message.

use ratatui::layout::Rect;

use super::{Outcome, SubmitState};
use crate::protocol::Request;
use crate::terminal::{Input, KeyCode};
use crate::ui::canvas::{Canvas, ClickTarget, Hint, build_key_hints, center_rect, sanitize_span};
use crate::ui::field::TextField;
use crate::ui::input::get_unmodified_key;
use crate::ui::theme;

const WIDTH: u16 = 78;

pub struct PromptDialog {
    title: String,
    submit_label: &'static str,
    build_request: Box<dyn Fn(String) -> Request + Send>,
    pub(super) field: TextField,
    pub(super) submit_state: SubmitState,
}

impl PromptDialog {
    pub fn new(
        title: String,
        action_label: &'static str,
        field: TextField,
        request: impl Fn(String) -> Request + Send + 'static,
    ) -> Self {
        Self {
            title,
            submit_label: action_label,
            build_request: Box::new(request),
            field,
            submit_state: SubmitState::Editing,
        }
    }

    pub(super) fn handle_input(&mut self, input: &Input) -> Outcome {
        match get_unmodified_key(input) {
            Some(KeyCode::Enter) if self.field.is_blank() => {}
            Some(KeyCode::Enter) => {
                return Outcome::Submit((self.build_request)(self.field.get_text()));
            }
            _ => self.field.handle_input(input),
        }
        Outcome::KeepOpen
    }

    pub(super) fn build_hints(&self) -> Vec<Hint> {
        let mut keys = build_key_hints(&[("Enter", self.submit_label), ("Esc", "cancel")]);
        keys.extend(self.field.is_multiline().then(|| Hint::from_key("Ctrl+J", "new line")));
        keys
    }

    pub(super) fn render(&mut self, canvas: &mut Canvas, area: Rect) {
        let rows = if self.field.is_multiline() { 8 } else { 2 };
        let rows =
            rows + 3 + self.submit_state.count_error_rows(WIDTH.min(area.width).saturating_sub(4));
        let title = sanitize_span(&self.title, theme::STRONG);
        let mut inner =
            canvas.draw_popup(center_rect(area, WIDTH, rows), title, ClickTarget::Item(0));
        self.submit_state.render(canvas, &mut inner, self.build_hints());
        self.field.render(canvas, inner, true);
    }
}
