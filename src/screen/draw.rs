//! Renders frames for each client: immediately after a key, only the damaged rows, and rate-limited
//! during bulk output.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::Screen;
use super::client::{Client, ClientId};
use super::frame_limiter::FrameLimiter;
use crate::task::{TerminalId, Timestamp};
use crate::terminal::host_terminal::{ColorDepth, Display};
use crate::terminal::{Cursor, Damage, MouseMode, Size};
use crate::ui;

pub struct Renderer {
    display: Display,
    buffer: Buffer,
    cursor: Option<Cursor>,
    damage: BTreeMap<TerminalId, Damage>,
    needs_full_redraw: bool,
    has_output: bool,
    pub limiter: FrameLimiter,
}

impl Renderer {
    pub fn new(size: Size, depth: ColorDepth) -> Self {
        Self {
            display: Display::new(size, depth),
            buffer: Buffer::empty(Rect::new(0, 0, size.cols, size.rows)),
            cursor: None,
            damage: BTreeMap::new(),
            needs_full_redraw: true,
            has_output: false,
            limiter: FrameLimiter::new(Instant::now()),
        }
    }

    pub fn resize(&mut self, size: Size) {
        self.display.resize(size);
        self.buffer = Buffer::empty(Rect::new(0, 0, size.cols, size.rows));
        self.needs_full_redraw = true;
    }

    pub fn invalidate(&mut self) {
        self.needs_full_redraw = true;
    }

    pub fn record_output(&mut self) {
        self.has_output = true;
    }
}

impl Client {
    /// Returns the deadline of the next frame. A client with blocked output has none, and later
    /// gets one frame with the accumulated changes.
    fn get_frame_deadline(&mut self, now: Instant) -> Option<Instant> {
        let next_change_delay = self
            .workspace
            .get_next_redraw_time()
            .map(|timestamp| timestamp.duration_since(Timestamp::now()));
        self.renderer.needs_full_redraw |=
            self.workspace.take_needs_redraw() || next_change_delay == Some(Duration::ZERO);
        if !(self.renderer.needs_full_redraw || self.renderer.has_output) {
            return next_change_delay.map(|delay| now + delay);
        }
        self.flush();
        self.pending_output.is_empty().then(|| self.renderer.limiter.get_next_frame_time())
    }

    fn render_workspace(&mut self, cx: &mut ui::Context) {
        self.renderer.cursor = self.workspace.render(cx, &mut self.renderer.buffer);
    }

    fn draw_full_frame(&mut self, cx: &ui::Context) {
        let Renderer { display, buffer, cursor, damage, .. } = &mut self.renderer;
        damage.clear();
        display.draw(buffer, buffer.area, *cursor, self.pending_output.get_append_buffer());
        display.set_title(
            &self.workspace.format_window_title(cx),
            self.pending_output.get_append_buffer(),
        );
    }

    fn draw_damaged_rows(&mut self, cx: &ui::Context) {
        let Renderer { display, buffer, cursor, damage, .. } = &mut self.renderer;
        let mut changed_area: Option<Rect> = None;
        for pane in self.workspace.panes() {
            let Some(emulator) = cx.terminals.get_emulator(pane.terminal) else { continue };
            let area = pane.area;
            let rows = match damage.remove(&pane.terminal) {
                None => continue,
                Some(Damage::None) => 0..0,
                Some(Damage::Rows(rows)) => rows.start.min(area.height)..rows.end.min(area.height),
                Some(Damage::All) => 0..area.height,
            };
            if !rows.is_empty() {
                let damaged_area =
                    Rect { y: area.y + rows.start, height: rows.end - rows.start, ..area };
                changed_area = Some(
                    changed_area
                        .map_or(damaged_area, |changed_area| changed_area.union(damaged_area)),
                );
                emulator.paint_screen(rows, area, buffer);
            }
            if self.workspace.focused() == Some(pane.terminal) {
                let visible_cursor = emulator
                    .get_cursor()
                    .filter(|position| position.col < area.width && position.row < area.height);
                *cursor = visible_cursor.map(|position| Cursor {
                    col: area.x + position.col,
                    row: area.y + position.row,
                    ..position
                });
            }
        }
        display.draw(
            buffer,
            changed_area.unwrap_or_default(),
            *cursor,
            self.pending_output.get_append_buffer(),
        );
    }
}

impl Screen {
    /// Returns the earliest frame deadline.
    pub(super) fn draw_due_frames(&mut self) -> Option<Instant> {
        let now = Instant::now();
        for id in self.list_client_ids() {
            if self
                .clients
                .get_mut(&id)
                .and_then(|client| client.get_frame_deadline(now))
                .is_some_and(|deadline| deadline <= now)
            {
                self.draw_frame(id, now);
            }
        }
        self.clients.values_mut().filter_map(|client| client.get_frame_deadline(now)).min()
    }

    fn draw_frame(&mut self, id: ClientId, now: Instant) {
        self.collect_damage(id);
        let Some(client) = self.clients.get_mut(&id) else { return };
        let is_covered = |pane: &ui::Pane| {
            !pane.is_directly_paintable && client.renderer.damage.contains_key(&pane.terminal)
        };
        let is_full_redraw =
            client.renderer.needs_full_redraw || client.workspace.panes().iter().any(is_covered);
        if is_full_redraw {
            self.event_loop.schedule_compaction();
            self.with_client(id, Client::render_workspace);
            if self.resize_visible_terminals() {
                self.with_client(id, Client::render_workspace);
            }
            self.collect_damage(id);
        }
        self.with_client(id, |client, cx| {
            if is_full_redraw {
                client.draw_full_frame(cx)
            } else {
                client.draw_damaged_rows(cx)
            }
            let needs_motion = |terminal| {
                cx.terminals
                    .get_emulator(terminal)
                    .is_some_and(|emulator| emulator.get_input_modes().mouse == MouseMode::Motion)
            };
            client.renderer.display.set_motion_tracking(
                client.workspace.focused().is_some_and(needs_motion),
                client.pending_output.get_append_buffer(),
            );
            client.flush();
            let renderer = &mut client.renderer;
            (renderer.needs_full_redraw, renderer.has_output) = (false, false);
            renderer.limiter.record_frame(now);
        });
        self.frame_count += 1;
    }

    /// Takes the damage of each terminal that client `id` displays, and merges it into every client
    /// that displays that terminal.
    fn collect_damage(&mut self, id: ClientId) {
        for terminal in Vec::from_iter(
            self.clients.get(&id).into_iter().flat_map(Client::iter_visible_terminals),
        ) {
            let Some(pane) =
                self.panes.0.get_mut(&terminal).filter(|pane| !pane.emulator.is_synchronizing())
            else {
                continue;
            };
            let damage = pane.emulator.take_damage();
            for client in self.clients.values_mut().filter(|client| client.is_displaying(terminal))
            {
                client.renderer.damage.entry(terminal).or_default().merge(damage.clone());
            }
        }
    }

    /// Resizes each visible terminal to its pane on the most recently used client. Returns `true`
    /// if any size changed.
    fn resize_visible_terminals(&mut self) -> bool {
        let mut clients = Vec::from_iter(self.clients.values());
        clients.sort_by_key(|client| client.last_used_at);
        let sizing_panes = clients
            .iter()
            .flat_map(|client| client.workspace.panes())
            .filter(|pane| pane.resizes_terminal && !pane.area.is_empty());
        let sizes: BTreeMap<_, _> = sizing_panes
            .map(|pane| (pane.terminal, Size { cols: pane.area.width, rows: pane.area.height }))
            .collect();
        let mut changed = false;
        for (terminal, size) in sizes {
            if let Some(pane) =
                self.panes.0.get_mut(&terminal).filter(|pane| pane.emulator.get_size() != size)
            {
                pane.resize(size);
                self.mark_changed(terminal);
                changed = true;
            }
        }
        changed
    }
}
