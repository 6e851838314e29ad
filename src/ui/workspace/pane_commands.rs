//! Handlers for pane commands.

use super::Workspace;
use super::commands::get_adjacent_item;
use crate::protocol::Request;
use crate::task::TerminalId;
use crate::terminal::{Input, KeyCode, SearchDirection};
use crate::ui::command::{Command, PaneCommand};
use crate::ui::dialog::{ConfirmDialog, Dialog};
use crate::ui::layout::{Direction, Layout, find_adjacent_pane};
use crate::ui::{Action, Context};

impl Workspace {
    pub(super) fn run_pane_command(
        &mut self,
        command: PaneCommand,
        terminal: TerminalId,
        cx: &mut Context,
    ) {
        self.close_overlays();
        let area = self.compute_regions().panes;
        match command {
            PaneCommand::Focus(direction) => {
                let (panes, _) = self.view_state.arrange_panes(area, cx.tasks);
                let from = panes.iter().find(|(pane, _)| *pane == terminal);
                match from.and_then(|(_, from)| find_adjacent_pane(&panes, *from, direction)) {
                    Some(next) => self.focus_terminal(next, cx),
                    // At the edge of the grid, continue on the adjacent page.
                    None if self.view_state.grid => self
                        .cycle_panes(matches!(direction, Direction::Right | Direction::Down), cx),
                    None => {}
                }
            }
            PaneCommand::NextPane => self.cycle_panes(true, cx),
            PaneCommand::LastPane => match self.view_state.get_previous_terminal(cx.tasks) {
                Some(previous) => self.focus_terminal(previous, cx),
                None => self.cycle_panes(true, cx),
            },
            PaneCommand::Resize(direction) => self
                .update_layout(cx, |layout| layout.resize_pane(area, terminal.number, direction)),
            PaneCommand::Swap { forward } => self.update_layout(cx, |layout| {
                let panes = layout.list_terminals();
                let index = panes.iter().position(|number| *number == terminal.number);
                if let Some(&other) = get_adjacent_item(&panes, index, forward) {
                    layout.swap_panes(terminal.number, other);
                }
            }),
            PaneCommand::Equalize => self.update_layout(cx, Layout::equalize_panes),
            PaneCommand::Zoom if self.view_state.grid => self.view_state.grid = false,
            PaneCommand::Zoom if self.view_state.list_terminals(cx.tasks).len() == 1 => {
                self.run_command(Command::ToggleSidePanes, None, cx);
            }
            PaneCommand::Zoom => {
                self.view_state.zoomed ^= true;
                self.save_view_state(cx);
            }
            PaneCommand::ClosePane => {
                let question = format!("Close terminal {} of {}?", terminal.number, terminal.task);
                let description = "Its processes are terminated.".to_owned();
                let request = Request::CloseTerminal { terminal };
                self.open_dialog(Dialog::Confirm(ConfirmDialog::new(
                    question,
                    description,
                    "close it",
                    request,
                )));
            }
            PaneCommand::CopyMode | PaneCommand::PageUp | PaneCommand::Search => {
                if let Some(scrollback) = self.open_scrollback(terminal, cx) {
                    scrollback.is_copy_mode = true;
                    if command == PaneCommand::Search {
                        scrollback.start_search(SearchDirection::Backward);
                    }
                }
                if command == PaneCommand::PageUp {
                    self.update_derived_state(cx);
                    self.dispatch_input(Input::Key(KeyCode::PageUp.into()), cx);
                }
            }
            PaneCommand::Paste => {
                self.scrollback = None;
                self.actions.push(Action::PasteBuffer(terminal));
            }
        }
    }

    /// Applies `update` to the task's layout, unless the grid or a zoomed pane is shown.
    fn update_layout(&mut self, cx: &mut Context, update: impl FnOnce(&mut Layout)) {
        if let Some(task) =
            self.view_state.task().filter(|_| !self.view_state.grid && !self.view_state.zoomed)
            && let Some(layout) = cx.tasks.get_layout_mut(task)
        {
            update(layout);
            self.actions.push(Action::SaveLayout(task));
        }
    }

    fn cycle_panes(&mut self, forward: bool, cx: &mut Context) {
        let terminals = self.view_state.list_terminals(cx.tasks);
        let index = terminals
            .iter()
            .position(|terminal| Some(*terminal) == self.view_state.get_focused_terminal());
        if let Some(&next) = get_adjacent_item(&terminals, index, forward) {
            self.focus_terminal(next, cx);
        }
    }
}
