//! One client's workspace: its views and keyboard focus. In order of priority, input goes to a
//! dialog, Needs you, a full-screen view, the scrollback, or the program in the focused pane.

mod commands;
mod draw;
mod header;
mod keys;
mod mouse;
mod pane_commands;
mod panes;
mod placeholder;
mod requests;
mod status;
mod task_commands;
mod view_state;
mod views;

use std::path::PathBuf;
use std::sync::Arc;

use keys::{BufferedInput, PrefixState};
use mouse::MouseState;
use ratatui::layout::Rect;
use ratatui::style::Color;
use requests::RequestTracker;
use view_state::ViewState;
use views::ViewStack;

use super::canvas::FrameMetadata;
use super::dialog::{Dialog, NewTaskForm};
use super::inbox::Inbox;
use super::layout::Visit;
use super::notices::Notices;
use super::scrollback::Scrollback;
use super::task_list::TaskList;
use super::{Action, Context, Keymap, NewTaskOptions, Pane, WorkspaceOptions, contrast};
use crate::error::Error;
use crate::task::{TaskId, TerminalId, Timestamp};
use crate::terminal::{Input, Palette, Size};
use crate::text::to_single_line;

pub struct Workspace {
    area: Rect,
    directory: PathBuf,
    repository: Option<PathBuf>,
    no_color: bool,
    /// Theme colors with low contrast in this client's terminal, and their replacements.
    color_overrides: Vec<(Color, Color)>,
    keymap: Arc<Keymap>,
    new_task_options: NewTaskOptions,

    view_state: ViewState,
    /// The user's choice of visibility. If `None`, the screen width determines it.
    side_panes_override: Option<bool>,
    task_list: TaskList,
    notices: Notices,

    dialog: Option<Dialog>,
    /// A form that was closed with unsubmitted text.
    draft_form: Option<Box<NewTaskForm>>,
    inbox: Option<Inbox>,
    views: ViewStack,
    scrollback: Option<Scrollback>,
    focused: Option<TerminalId>,

    prefix: PrefixState,
    buffered_input: Option<BufferedInput>,
    mouse_state: MouseState,
    requests: RequestTracker,

    frame_metadata: FrameMetadata,
    panes: Vec<Pane>,
    needs_redraw: bool,
    actions: Vec<Action>,
}

impl Workspace {
    pub fn new(options: WorkspaceOptions, cx: &mut Context) -> Self {
        let WorkspaceOptions {
            size,
            directory,
            repository,
            no_color,
            keymap,
            new_task_options,
            initial_task: task,
            last_attached_at,
        } = options;
        let mut workspace = Self {
            area: Rect::new(0, 0, size.cols, size.rows),
            directory,
            repository,
            no_color,
            color_overrides: Vec::new(),
            keymap,
            new_task_options,
            view_state: ViewState::default(),
            side_panes_override: None,
            task_list: TaskList::default(),
            notices: Notices::default(),
            dialog: None,
            draft_form: None,
            inbox: None,
            views: ViewStack::default(),
            scrollback: None,
            focused: None,
            prefix: PrefixState::Idle,
            buffered_input: None,
            mouse_state: MouseState::default(),
            requests: RequestTracker::default(),
            frame_metadata: FrameMetadata::default(),
            panes: Vec::new(),
            needs_redraw: true,
            actions: Vec::new(),
        };
        let live = cx.tasks.get_live_tasks().iter();
        let default_task = live.max_by_key(|task| {
            let visit = cx.tasks.get_layout(task.id).and_then(|layout| layout.last_visit.as_ref());
            let visit = visit.filter(|visit| visit.repository == workspace.repository);
            let is_same_repository = task.repository == workspace.repository;
            (
                visit.map(|visit| visit.timestamp),
                is_same_repository,
                !task.terminals.is_empty(),
                task.id,
            )
        });
        if let Some(task) = task.or(default_task.map(|task| task.id)) {
            workspace.view_state.enter_task(task, cx.tasks);
        }
        let visits = cx
            .tasks
            .sorted()
            .iter()
            .filter_map(|task| cx.tasks.get_layout(task.id)?.last_visit.as_ref());
        if visits.max_by_key(|visit| visit.timestamp).is_some_and(|visit| visit.side_panes_hidden) {
            workspace.side_panes_override = Some(false);
        }
        if let Some(last_attached_at) = last_attached_at {
            workspace.notices.show_reattach_summary(cx.tasks, last_attached_at, cx.now);
        }
        workspace.update_derived_state(cx);
        workspace.actions.retain(|action| matches!(action, Action::SaveLayout(_)));
        workspace
    }

    pub fn resize(&mut self, size: Size) {
        self.area = Rect::new(0, 0, size.cols, size.rows);
        self.needs_redraw = true;
    }

    pub fn reconfigure(&mut self, keymap: Arc<Keymap>, new_task_options: NewTaskOptions) {
        (self.keymap, self.new_task_options) = (keymap, new_task_options);
        self.needs_redraw = true;
    }

    pub fn set_palette(&mut self, palette: &Palette) {
        self.color_overrides = contrast::compute_color_overrides(palette);
        self.needs_redraw = true;
    }

    pub fn handle_input(&mut self, input: Input, cx: &mut Context) -> Vec<Action> {
        self.route_input(input, cx);
        std::mem::take(&mut self.actions)
    }

    /// Call after [`Tasks::update`](super::Tasks::update), or when another client saved a layout.
    pub fn handle_task_change(&mut self, task: TaskId, cx: &mut Context) -> Vec<Action> {
        self.view_state.handle_task_change(task, cx.tasks);
        self.update_views(task, cx.tasks);
        self.finish_update(cx)
    }

    pub fn show_error(&mut self, error: &Error) {
        self.notices.show_error(error.clone());
        self.needs_redraw = true;
    }

    /// The terminals in the last frame.
    pub fn panes(&self) -> &[Pane] {
        &self.panes
    }

    /// The terminal that receives key input and shows its cursor.
    pub fn focused(&self) -> Option<TerminalId> {
        self.focused
    }

    pub fn get_current_task(&self) -> Option<TaskId> {
        self.view_state.task()
    }

    /// Returns and resets whether the last frame is stale, ignoring directly painted panes and
    /// time.
    pub fn take_needs_redraw(&mut self) -> bool {
        std::mem::take(&mut self.needs_redraw)
    }

    /// Returns when an age label or notice in the last frame expires.
    pub fn get_next_redraw_time(&self) -> Option<Timestamp> {
        self.frame_metadata.expires_at
    }

    pub fn format_window_title(&self, cx: &Context) -> String {
        let count = match cx.tasks.count_needs() {
            0 => String::new(),
            count => format!("({count}) "),
        };
        match self.view_state.task().and_then(|task| cx.tasks.get(task)) {
            Some(task) => {
                format!(
                    "{count}natamux · {} {}",
                    task.id,
                    to_single_line(&cx.tasks.get_display_name(task), 60)
                )
            }
            None => format!("{count}natamux"),
        }
    }

    /// Whether a dialog, Needs you or a full-screen view has the keyboard focus.
    fn has_overlay(&self) -> bool {
        self.dialog.is_some() || self.inbox.is_some() || self.views.is_open()
    }

    fn finish_update(&mut self, cx: &mut Context) -> Vec<Action> {
        self.update_derived_state(cx);
        self.flush_buffered_input(cx);
        std::mem::take(&mut self.actions)
    }

    /// Recomputes the derived state. Call after any change.
    fn update_derived_state(&mut self, cx: &mut Context) {
        self.needs_redraw = true;
        self.view_state.normalize_focus(cx.tasks);
        self.view_state.task().into_iter().for_each(|task| cx.tasks.clear_bell(task));
        let side_panes_hidden = self.side_panes_override == Some(false);
        let visit =
            || Visit { timestamp: cx.now, repository: self.repository.clone(), side_panes_hidden };
        self.actions.extend(self.view_state.record_visit(visit, cx.tasks).map(Action::SaveLayout));
        if let Some(inbox) = &mut self.inbox {
            inbox.update_selection(cx.tasks);
        }
        let terminal = self.view_state.get_focused_terminal();
        self.scrollback.take_if(|scrollback| {
            let emulator = cx.terminals.get_emulator(scrollback.terminal);
            emulator.is_none_or(|emulator| {
                scrollback.is_idle(emulator) && !self.mouse_state.is_selecting()
            }) || (scrollback.is_copy_mode && Some(scrollback.terminal) != terminal)
        });

        let is_in_scrollback =
            self.scrollback.as_ref().map(|scrollback| scrollback.terminal) == terminal;
        let focused = terminal.filter(|_| !self.has_overlay() && !is_in_scrollback);
        if focused != self.focused {
            let focus_events = [(self.focused, false), (focused, true)].into_iter();
            self.actions.extend(
                focus_events.filter_map(|(to, has_focus)| {
                    Some(Action::Input(to?, Input::Focus(has_focus)))
                }),
            );
            self.focused = focused;
        }
    }
}
