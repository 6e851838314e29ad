//! Routes mouse events to the target under the pointer.

use std::time::Duration;

use ratatui::layout::{Position, Rect};

use super::Workspace;
use super::keys::PrefixState;
use crate::task::{TaskId, TerminalId, Timestamp};
use crate::terminal::{
    Input, KeyCode, KeyModifiers, Mouse, MouseButton, MouseKind, MouseMode, ScrollDirection,
};
use crate::ui::canvas::ClickTarget;
use crate::ui::command::{Command, TaskCommand};
use crate::ui::inbox::Inbox;
use crate::ui::input::WHEEL_ROWS;
use crate::ui::layout::Divider;
use crate::ui::scrollback::Scrollback;
use crate::ui::{Action, Context};

const DOUBLE_CLICK_INTERVAL: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct MouseState {
    drag: Option<Drag>,
    /// The position, time and click count of the last press.
    last_press: Option<(Position, Timestamp, u8)>,
}

/// The target that has captured the mouse while a button is held.
#[derive(Clone, Copy)]
enum Drag {
    Divider(TaskId, Divider),
    Program(TerminalId, Rect),
    /// The button was pressed in a pane, and the pointer has not moved.
    Pressed(TerminalId, Rect, Position),
    Selection(Rect),
}

impl MouseState {
    pub fn is_selecting(&self) -> bool {
        matches!(self.drag, Some(Drag::Selection(_)))
    }
}

impl Workspace {
    pub(super) fn handle_mouse(&mut self, mouse: Mouse, cx: &mut Context) {
        let position = Position::new(mouse.column, mouse.row);
        let target = self.frame_metadata.find_target(position);
        let is_under_popup = self.dialog.is_some() || self.inbox.is_some();
        match (mouse.kind, self.mouse_state.drag, target) {
            (MouseKind::Drag(_), Some(drag), _) => self.handle_drag(drag, mouse, cx),
            (MouseKind::Up(_), Some(drag), _) => self.handle_release(drag, mouse, cx),
            (MouseKind::Drag(_) | MouseKind::Up(_), ..) => {}
            (MouseKind::Down(_) | MouseKind::Scroll(_), _, Some(ClickTarget::View))
                if !is_under_popup =>
            {
                self.handle_view_input(&Input::Mouse(mouse), cx);
                self.update_derived_state(cx);
            }
            (_, _, Some(ClickTarget::Pane(terminal, area))) if !is_under_popup => {
                self.handle_pane_mouse(mouse, terminal, area, cx);
            }
            (MouseKind::Down(MouseButton::Left), ..) => {
                self.prefix = PrefixState::Idle;
                self.handle_click(position, target, cx);
                self.update_derived_state(cx);
            }
            (MouseKind::Scroll(direction), ..) => {
                if let Some(delta) = get_scroll_delta(direction) {
                    self.handle_wheel(delta, target, cx);
                    self.update_derived_state(cx);
                }
            }
            (MouseKind::Down(_) | MouseKind::Moved, ..) => {}
        }
    }

    fn handle_click(&mut self, position: Position, target: Option<ClickTarget>, cx: &mut Context) {
        match (target, &mut self.dialog) {
            (Some(ClickTarget::Item(item)), Some(dialog)) => {
                let outcome = dialog.handle_click(item, position);
                self.handle_dialog_outcome(outcome, cx);
            }
            (
                Some(target @ (ClickTarget::Key(_) | ClickTarget::Notice | ClickTarget::Popup)),
                _,
            ) => {
                self.activate_target(target, cx);
            }
            // An accidental click must not discard typed text.
            (_, Some(dialog)) if dialog.has_text_input() => {}
            (target, _) => {
                self.close_dialog();
                if let Some(target) = target {
                    self.activate_target(target, cx);
                }
            }
        }
    }

    pub(super) fn activate_target(&mut self, target: ClickTarget, cx: &mut Context) {
        match target {
            // The hint may belong to a dialog that has since closed; never forward it to a program.
            ClickTarget::Key(_) if self.focused.is_some() => {}
            ClickTarget::Key(key) => self.dispatch_input(Input::Key(key), cx),
            ClickTarget::Command(command) => self.run_command(command, self.get_target_task(), cx),
            ClickTarget::Task(task) => self.go_to_task(task, None, cx),
            ClickTarget::Diff(task) => {
                self.run_command(Command::Task(TaskCommand::Review), Some(task), cx)
            }
            ClickTarget::Need(need) => self.inbox = Some(Inbox::new(Some(need))),
            ClickTarget::Pane(terminal, _) | ClickTarget::Border(terminal) => {
                self.focus_terminal(terminal, cx)
            }
            ClickTarget::Divider(divider) => {
                self.mouse_state.drag =
                    self.view_state.task().map(|task| Drag::Divider(task, divider));
            }
            ClickTarget::Notice => self.notices.dismiss_all(),
            ClickTarget::TaskList | ClickTarget::View => self.inbox = None,
            ClickTarget::Popup | ClickTarget::Item(_) => {}
        }
    }

    fn handle_wheel(&mut self, delta: i16, target: Option<ClickTarget>, cx: &mut Context) {
        if self.dialog.is_some() {
            let arrow = if delta < 0 { KeyCode::Up } else { KeyCode::Down };
            self.dispatch_input(Input::Key(arrow.into()), cx);
        } else if let Some(inbox) = &mut self.inbox {
            inbox.scroll_text(delta * WHEEL_ROWS);
        } else if let Some(ClickTarget::TaskList | ClickTarget::Task(_)) = target {
            self.task_list.scroll(delta.into());
        }
    }

    fn handle_pane_mouse(
        &mut self,
        mouse: Mouse,
        terminal: TerminalId,
        area: Rect,
        cx: &mut Context,
    ) {
        let position = Position::new(mouse.column, mouse.row);
        let is_press = matches!(mouse.kind, MouseKind::Down(_));
        if is_press && self.view_state.get_focused_terminal() != Some(terminal) {
            self.focus_terminal(terminal, cx);
            self.update_derived_state(cx);
        }
        let Some(emulator) = cx.terminals.get_emulator(terminal) else { return };
        let modes = emulator.get_input_modes();
        let is_in_scrollback =
            self.scrollback.as_ref().is_some_and(|scrollback| scrollback.terminal == terminal);
        let is_handled_by_ui = is_in_scrollback || mouse.modifiers.contains(KeyModifiers::SHIFT);
        let is_wheel = matches!(mouse.kind, MouseKind::Scroll(_));
        if !is_handled_by_ui
            && (modes.mouse != MouseMode::Off || (is_wheel && modes.alternate_screen))
        {
            if is_press {
                self.mouse_state.drag = Some(Drag::Program(terminal, area));
            }
            return self.forward_mouse(mouse, terminal, area);
        }
        match mouse.kind {
            MouseKind::Scroll(direction) if let Some(delta) = get_scroll_delta(direction) => {
                if let Some(scrollback) = self.open_scrollback(terminal, cx) {
                    scrollback.scroll((delta * WHEEL_ROWS).into(), emulator);
                }
            }
            MouseKind::Down(MouseButton::Left) => {
                let last = self.mouse_state.last_press.filter(|&(last_position, last_time, _)| {
                    last_position == position && cx.now < last_time + DOUBLE_CLICK_INTERVAL
                });
                let clicks = last.map_or(1, |(.., clicks)| clicks % 3 + 1);
                self.mouse_state.last_press = Some((position, cx.now, clicks));
                self.mouse_state.drag = Some(Drag::Pressed(terminal, area, position));
                if clicks == 1 && !is_in_scrollback {
                    return;
                }
                let Some(scrollback) = self.open_scrollback(terminal, cx) else { return };
                scrollback.take_selection(emulator);
                scrollback.move_cursor_to_cell(
                    position.x - area.x,
                    (position.y - area.y).into(),
                    emulator,
                );
                if clicks > 1 {
                    if clicks == 2 {
                        scrollback.select_word(emulator)
                    } else {
                        scrollback.select_line()
                    }
                    self.mouse_state.drag = Some(Drag::Selection(area));
                }
            }
            MouseKind::Down(MouseButton::Middle) => {
                self.actions.push(Action::PasteBuffer(terminal))
            }
            _ => return,
        }
        self.update_derived_state(cx);
    }

    fn handle_drag(&mut self, drag: Drag, mouse: Mouse, cx: &mut Context) {
        match drag {
            Drag::Program(terminal, area) => return self.forward_mouse(mouse, terminal, area),
            Drag::Divider(task, divider) => {
                if let Some(layout) = cx.tasks.get_layout_mut(task) {
                    layout.move_divider(divider, Position::new(mouse.column, mouse.row));
                }
            }
            Drag::Pressed(terminal, area, from) => {
                let Some(emulator) = cx.terminals.get_emulator(terminal) else { return };
                if let Some(scrollback) = self.open_scrollback(terminal, cx) {
                    scrollback.move_cursor_to_cell(
                        from.x - area.x,
                        (from.y - area.y).into(),
                        emulator,
                    );
                    scrollback.start_selection();
                }
                self.mouse_state.drag = Some(Drag::Selection(area));
                return self.handle_drag(Drag::Selection(area), mouse, cx);
            }
            Drag::Selection(area) => {
                if let Some(scrollback) = &mut self.scrollback
                    && let Some(emulator) = cx.terminals.get_emulator(scrollback.terminal)
                {
                    let row = i32::from(mouse.row) - i32::from(area.y);
                    scrollback.move_cursor_to_cell(
                        mouse.column.saturating_sub(area.x),
                        row,
                        emulator,
                    );
                }
            }
        }
        self.update_derived_state(cx);
    }

    fn handle_release(&mut self, drag: Drag, mouse: Mouse, cx: &mut Context) {
        self.mouse_state.drag = None;
        match drag {
            Drag::Program(terminal, area) => return self.forward_mouse(mouse, terminal, area),
            Drag::Pressed(..) => return,
            Drag::Divider(task, _) => self.actions.push(Action::SaveLayout(task)),
            Drag::Selection(_) => {
                let scrollback = self.scrollback.as_mut();
                let text = scrollback.and_then(|scrollback| {
                    scrollback.take_selection(cx.terminals.get_emulator(scrollback.terminal)?)
                });
                self.copy_text(text.unwrap_or_default());
            }
        }
        self.update_derived_state(cx);
    }

    /// Coordinates outside `area` are clamped to its edge.
    fn forward_mouse(&mut self, mouse: Mouse, terminal: TerminalId, area: Rect) {
        let column = mouse.column.saturating_sub(area.x).min(area.width.saturating_sub(1));
        let row = mouse.row.saturating_sub(area.y).min(area.height.saturating_sub(1));
        self.actions.push(Action::Input(terminal, Input::Mouse(Mouse { column, row, ..mouse })));
    }

    /// Returns the scrollback view of `terminal`, creating it at the live screen if necessary.
    pub(super) fn open_scrollback(
        &mut self,
        terminal: TerminalId,
        cx: &Context,
    ) -> Option<&mut Scrollback> {
        let emulator = cx.terminals.get_emulator(terminal)?;
        self.scrollback.take_if(|scrollback| scrollback.terminal != terminal);
        Some(
            self.scrollback
                .get_or_insert_with(|| Scrollback::new(terminal, self.keymap.copy_keys, emulator)),
        )
    }
}

fn get_scroll_delta(direction: ScrollDirection) -> Option<i16> {
    match direction {
        ScrollDirection::Up => Some(-1),
        ScrollDirection::Down => Some(1),
        ScrollDirection::Left | ScrollDirection::Right => None,
    }
}
