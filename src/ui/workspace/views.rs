//! The stack of full-screen views. Closing a view returns to the one below it.

use std::collections::HashMap;
use std::sync::Arc;

use ratatui::layout::Rect;

use super::Workspace;
use super::requests::RequestPurpose;
use super::task_commands::build_send_back_dialog;
use crate::git::Diff;
use crate::protocol::{Request, TaskDetail, TaskView};
use crate::task::{State, TaskId, TerminalId};
use crate::terminal::Input;
use crate::ui::board::{Board, BoardAction};
use crate::ui::canvas::{Canvas, ClickTarget};
use crate::ui::command::{Command, TaskCommand};
use crate::ui::detail::{DetailAction, DetailView};
use crate::ui::review::{DiffScope, ReviewAction, ReviewView};
use crate::ui::{Context, Tasks};

#[derive(Default)]
pub struct ViewStack {
    stack: Vec<View>,
    /// The open review, and closed reviews that have unsent comments.
    reviews: HashMap<TaskId, ReviewView>,
    /// The task changed after its detail was last requested.
    detail_is_stale: bool,
    /// An editor opened from the detail view, and the views to restore when it exits.
    suspended_for_editor: Option<(TerminalId, Vec<View>)>,
}

enum View {
    Board(Box<Board>),
    Detail(Box<DetailView>),
    Review(TaskId),
}

impl View {
    fn get_task(&self) -> Option<TaskId> {
        match self {
            Self::Board(_) => None,
            Self::Detail(detail) => Some(detail.task()),
            Self::Review(task) => Some(*task),
        }
    }
}

impl ViewStack {
    pub fn is_open(&self) -> bool {
        !self.stack.is_empty()
    }

    /// Returns the task that the top view shows or has selected.
    pub fn get_selected_task(&self) -> Option<TaskId> {
        match self.stack.last()? {
            View::Board(board) => board.selected(),
            view => view.get_task(),
        }
    }

    pub fn render(&mut self, canvas: &mut Canvas, area: Rect, tasks: &Tasks) {
        canvas.add_target(area, ClickTarget::View);
        match self.stack.last_mut() {
            Some(View::Board(board)) => board.render(canvas, area, tasks),
            Some(View::Detail(detail)) if let Some(task) = tasks.get(detail.task()) => {
                detail.render(canvas, area, task);
            }
            Some(View::Review(task)) if let Some(review) = self.reviews.get_mut(task) => {
                review.render(canvas, area);
            }
            _ => {}
        }
    }

    pub fn suspend_for_editor(&mut self, editor: TerminalId) {
        self.suspended_for_editor = Some((editor, std::mem::take(&mut self.stack)));
    }

    fn get_detail_mut(&mut self) -> Option<&mut DetailView> {
        self.stack.iter_mut().find_map(|view| match view {
            View::Detail(detail) => Some(&mut **detail),
            _ => None,
        })
    }
}

/// Returns `None` for a shell with no agent, which would execute the comments as commands.
fn build_comments_request(view: &TaskView, text: String) -> Option<Request> {
    let task = view.id;
    if view.agent.is_shell() {
        let agent_terminal = view.terminals.iter().find(|terminal| terminal.agent.is_some())?;
        return Some(Request::Send { task, terminal: Some(agent_terminal.number), text });
    }
    Some(Request::Comment { task, text })
}

impl Workspace {
    pub(super) fn toggle_board(&mut self) {
        let was_open = matches!(self.views.stack.last(), Some(View::Board(_)));
        self.close_overlays();
        if !was_open {
            self.views.stack.push(View::Board(Box::new(Board::new(self.view_state.task()))));
        }
    }

    pub(super) fn open_detail(&mut self, task: TaskId) {
        self.inbox = None;
        self.close_views(|view| view.get_task().is_some());
        self.views.stack.push(View::Detail(Box::new(DetailView::new(task))));
        self.enqueue_request(Request::Detail { task }, RequestPurpose::Detail);
    }

    /// `detail` is `None` if the request failed.
    pub(super) fn handle_detail_reply(&mut self, detail: Option<TaskDetail>) {
        let is_stale = std::mem::take(&mut self.views.detail_is_stale);
        match (self.views.get_detail_mut(), detail) {
            (Some(view), Some(detail)) => {
                let task = view.task();
                view.set_detail(detail);
                if is_stale {
                    self.enqueue_request(Request::Detail { task }, RequestPurpose::Detail);
                }
            }
            (_, None) => self.close_views(|view| matches!(view, View::Detail(_))),
            (None, _) => {}
        }
    }

    /// Keeps at most one detail request pending, regardless of how often `task` changes.
    pub(super) fn update_views(&mut self, task: TaskId, tasks: &Tasks) {
        if let Some(view) = tasks.get(task).filter(|view| view.state == State::Running) {
            self.close_views_for_landing(task);
            let review = self.views.reviews.get_mut(&task).filter(|_| !view.agent.is_shell());
            review.into_iter().for_each(ReviewView::mark_outdated);
        }
        let has_ended = |editor: TerminalId| {
            let mut open = tasks.get(editor.task).into_iter().flat_map(|view| &view.terminals);
            !open.any(|terminal| terminal.number == editor.number)
        };
        if let Some((editor, stack)) =
            self.views.suspended_for_editor.take_if(|(editor, _)| has_ended(*editor))
            && self.focused == Some(editor)
        {
            self.views.stack = stack;
        }
        if tasks.get(task).is_none() {
            self.views.reviews.remove(&task);
            self.close_task_views(task);
        } else if self.views.get_detail_mut().is_some_and(|detail| detail.task() == task) {
            self.views.detail_is_stale = self.requests.is_pending(&RequestPurpose::Detail);
            if !self.views.detail_is_stale {
                self.enqueue_request(Request::Detail { task }, RequestPurpose::Detail);
            }
        }
    }

    pub(super) fn fetch_review(&mut self, task: TaskId, scope: DiffScope) {
        let request =
            Request::Review { task, since_last_review: scope == DiffScope::SinceLastReview };
        self.send_with_loading_dialog(request, RequestPurpose::Review(task, scope));
    }

    pub(super) fn show_review(
        &mut self,
        task: TaskId,
        diff: Arc<Diff>,
        scope: DiffScope,
        tasks: &Tasks,
    ) {
        let Some(view) = tasks.get(task) else { return };
        self.inbox = None;
        self.send_request(Request::MarkSeen { task, snapshot: diff.snapshot.clone() });
        self.close_views(|view| matches!(view, View::Review(other) if *other != task));
        match self.views.reviews.get_mut(&task) {
            Some(review) => review.set_diff(diff, scope),
            None => {
                self.views
                    .reviews
                    .insert(task, ReviewView::new(&format!("{task} {}", view.title), diff));
            }
        }
        if !matches!(self.views.stack.last(), Some(View::Review(_))) {
            self.views.stack.push(View::Review(task));
        }
    }

    pub(super) fn clear_sent_comments(&mut self, task: TaskId) {
        if let Some(review) = self.views.reviews.get_mut(&task) {
            review.clear_sent_comments();
        }
    }

    pub(super) fn handle_view_input(&mut self, input: &Input, cx: &mut Context) {
        match self.views.stack.last_mut() {
            Some(View::Board(board)) => {
                if let Some(action) = board.handle_input(input, cx.tasks.sorted()) {
                    self.handle_board_action(action, cx);
                }
            }
            Some(View::Detail(detail)) => {
                let task = detail.task();
                if let Some(action) =
                    cx.tasks.get(task).and_then(|view| detail.handle_input(input, view))
                {
                    self.handle_detail_action(action, task, cx);
                }
            }
            Some(&mut View::Review(task)) => {
                let review = self.views.reviews.get_mut(&task);
                if let Some(action) = review.and_then(|review| review.handle_input(input)) {
                    self.handle_review_action(action, task, cx);
                }
            }
            None => {}
        }
    }

    fn handle_board_action(&mut self, action: BoardAction, cx: &mut Context) {
        match action {
            BoardAction::Close => self.close_view(),
            BoardAction::GoTo(task) => self.go_to_task(task, None, cx),
            BoardAction::Run(command, task) => {
                self.run_command(Command::Task(command), Some(task), cx)
            }
        }
    }

    fn handle_detail_action(&mut self, action: DetailAction, task: TaskId, cx: &mut Context) {
        match action {
            DetailAction::Close => self.close_view(),
            DetailAction::Edit(path) => self.send_request(Request::EditDocument { task, path }),
            DetailAction::SendBackTo(stage) => {
                self.open_dialog(build_send_back_dialog(task, Some(stage)))
            }
            DetailAction::Run(command) => self.run_command(Command::Task(command), Some(task), cx),
        }
    }

    fn handle_review_action(&mut self, action: ReviewAction, task: TaskId, cx: &mut Context) {
        let (request, closes_views) = match action {
            ReviewAction::Close => return self.close_view(),
            ReviewAction::LoadDiff(scope) => return self.fetch_review(task, scope),
            ReviewAction::Approve => return self.send_request(Request::Approve { task }),
            ReviewAction::Land => {
                return self.run_command(Command::Task(TaskCommand::Land), Some(task), cx);
            }
            ReviewAction::SendComments(text) => {
                match cx.tasks.get(task).and_then(|view| build_comments_request(view, text)) {
                    Some(request) => (request, false),
                    None => {
                        return self
                            .notices
                            .show_message(format!("{task} has no agent to send the comments to."));
                    }
                }
            }
            ReviewAction::SendBack(reason) => (Request::Back { task, reason, to: None }, true),
        };
        let purpose = RequestPurpose::Comments { task, closes_views };
        if !self.requests.is_pending(&purpose) {
            self.mark_reviewed(task);
            self.enqueue_request(request, purpose);
        }
    }

    /// Returns the keyboard focus to the panes.
    pub(super) fn close_overlays(&mut self) {
        self.inbox = None;
        self.close_views(|_| true);
    }

    pub(super) fn close_task_views(&mut self, task: TaskId) {
        self.close_views(|view| view.get_task() == Some(task));
    }

    /// Closes the lowest view that satisfies `predicate`, and all views above it.
    fn close_views(&mut self, predicate: impl Fn(&View) -> bool) {
        while self.views.stack.iter().any(&predicate) {
            self.close_view();
        }
    }

    fn close_view(&mut self) {
        if let Some(View::Review(task)) = self.views.stack.pop() {
            self.mark_reviewed(task);
            self.views.reviews.retain(|_, review| review.count_unsent_comments() > 0);
        }
    }

    fn mark_reviewed(&mut self, task: TaskId) {
        if let Some(review) = self.views.reviews.get(&task) {
            self.send_request(Request::MarkReviewed {
                task,
                snapshot: review.diff().snapshot.clone(),
            });
        }
    }
}
