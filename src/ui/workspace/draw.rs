//! Computes the screen regions and renders them in z-order.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;

use super::Workspace;
use crate::terminal::Cursor;
use crate::ui::canvas::{Canvas, take_columns, take_last_rows, take_rows};
use crate::ui::{Context, Tasks, board, inbox, theme};

/// Below this width the side panes are hidden by default.
const SIDE_PANES_MIN_SCREEN_WIDTH: u16 = 100;

pub struct Regions {
    pub header: Rect,
    pub status: Rect,
    /// The area between the header and the status line.
    pub body: Rect,
    pub side: Rect,
    pub phases: Rect,
    pub panes: Rect,
}

impl Workspace {
    pub(super) fn has_visible_side_panes(&self) -> bool {
        !self.view_state.grid
            && self.side_panes_override.unwrap_or(self.area.width >= SIDE_PANES_MIN_SCREEN_WIDTH)
    }

    pub(super) fn compute_regions(&self) -> Regions {
        let mut body = self.area;
        let status = take_last_rows(&mut body, 1);
        let header = take_rows(&mut body, u16::from(self.area.height >= 8));
        let mut panes = body;
        let side_width = (body.width / 3).saturating_sub(8).clamp(32, 64).min(body.width / 2);
        let side =
            take_columns(&mut panes, if self.has_visible_side_panes() { side_width } else { 0 });
        let has_phases =
            self.has_visible_side_panes() && panes.width >= 60 && self.area.height >= 24;
        let phases = take_last_rows(&mut panes, if has_phases { 4 } else { 0 });
        Regions { header, status, body, side, phases, panes }
    }

    /// Renders the whole frame and returns the cursor.
    pub fn render(&mut self, cx: &mut Context, buf: &mut Buffer) -> Option<Cursor> {
        if buf.area != self.area {
            buf.resize(self.area);
        }
        buf.reset();
        let regions = self.compute_regions();
        let mut canvas = Canvas::new(buf, cx.now);
        self.panes.clear();
        self.render_header(&mut canvas, regions.header, cx.tasks);
        if self.views.is_open() {
            self.views.render(&mut canvas, regions.body, cx.tasks);
        } else {
            self.render_side_panes(&mut canvas, regions.side, cx.tasks);
            self.render_panes(&mut canvas, regions.panes, cx);
            let mut in_phases = cx.tasks.get_live_tasks().to_vec();
            in_phases.retain(|task| !task.is_plain_shell());
            board::render_strip(&mut canvas, regions.phases, &in_phases, self.view_state.task());
        }
        if let Some(inbox) = &mut self.inbox {
            canvas.begin_modal_layer();
            inbox.render(&mut canvas, regions.body, cx.tasks);
        }
        if let Some(dialog) = &mut self.dialog {
            canvas.begin_modal_layer();
            canvas.buf.set_style(regions.body, theme::MUTED);
            dialog.render(&mut canvas, regions.body);
        }
        // A notice must not cover the command that the user is about to allow.
        let mut free = regions.body;
        if let Some(inbox) = canvas.metadata.popups().first().filter(|_| self.inbox.is_some()) {
            take_rows(&mut free, inbox.height.min(regions.body.height.saturating_sub(4)));
        }
        self.notices.render(&mut canvas, free);
        self.render_status(&mut canvas, regions.status, cx.tasks);

        self.frame_metadata = canvas.metadata;
        for pane in &mut self.panes {
            pane.is_directly_paintable &=
                self.dialog.is_none() && !self.frame_metadata.has_popup_over(pane.area);
        }
        if self.no_color || !self.color_overrides.is_empty() {
            self.apply_color_overrides(buf);
        }
        self.needs_redraw = false;
        self.frame_metadata.cursor
    }

    /// Skips pane contents, because programs handle `NO_COLOR` and the background themselves.
    fn apply_color_overrides(&self, buf: &mut Buffer) {
        for position in self.area.positions() {
            let is_ui_cell = !self.panes.iter().any(|pane| pane.area.contains(position))
                || self.frame_metadata.popups().iter().any(|popup| popup.contains(position));
            let cell = &mut buf[position];
            if is_ui_cell && self.no_color {
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            } else if is_ui_cell
                && let Some((_, replacement)) =
                    self.color_overrides.iter().find(|(original, _)| *original == cell.fg)
            {
                cell.fg = *replacement;
            }
        }
    }

    fn render_side_panes(&mut self, canvas: &mut Canvas, mut area: Rect, tasks: &Tasks) {
        if !area.is_empty() {
            let rows = inbox::compute_pane_height(tasks, area.height);
            inbox::render_pane(canvas, take_rows(&mut area, rows), tasks);
            self.task_list.render(canvas, area, tasks, self.view_state.task());
        }
    }
}
