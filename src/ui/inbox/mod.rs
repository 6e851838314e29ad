//! The interactive Needs you list: one row is expanded and can be answered. A key acts only on the
//! row that was displayed, so the selection is a row id and never an index.

mod draw;

use std::time::Duration;

pub use draw::{compute_pane_height, render_pane};

use super::canvas::{Hint, build_key_hints};
use super::command::{Command, TaskCommand};
use super::field::TextField;
use super::input::{apply_scroll_key, get_unmodified_key};
use super::tasks::{NeedId, NeedRow, can_land};
use super::{RequestId, Tasks};
use crate::protocol::Request;
use crate::task::{Answer, AttentionItem, AttentionKind, QuestionKind, Timestamp};
use crate::terminal::{Input, KeyCode};

/// How long a row that the user did not select must be visible before it accepts an answer.
const ANSWER_DELAY: Duration = Duration::from_millis(600);
const ANSWER_IN_PANE_HINT: &str = "Enter goes to the pane, where you can answer.";

#[derive(Default)]
pub struct Inbox {
    selected: Option<NeedId>,
    /// The selected row as last rendered, and the time from which it accepts an answer.
    displayed: Option<(AttentionItem, Timestamp)>,
    /// When the list was first rendered empty.
    empty_since: Option<Timestamp>,
    /// The selection advanced automatically.
    auto_advanced: bool,
    /// The user handled the selected row, so the next row is selected when it is removed.
    handled: bool,
    pending_request: Option<RequestId>,
    reply: Option<TextField>,
    scroll_offset: u16,
    page_height: u16,
}

pub enum Outcome {
    KeepOpen,
    Close,
    /// Close the list and forward the input to the next focused component.
    ForwardInput,
    /// No answer was sent, for this reason.
    Reject(&'static str),
    GoTo(NeedId),
    Send(Request),
    Run(Command, NeedId),
}

impl Inbox {
    pub fn new(selected: Option<NeedId>) -> Self {
        Self { selected, handled: selected.is_none(), ..Self::default() }
    }

    pub fn selected(&self) -> Option<NeedId> {
        self.selected
    }

    pub fn set_pending_request(&mut self, request_id: RequestId) {
        self.pending_request = Some(request_id);
    }

    /// The reply text is preserved if the request was not `accepted`.
    pub fn handle_reply(&mut self, request_id: RequestId, accepted: bool) {
        if self.pending_request.take_if(|pending_id| *pending_id == request_id).is_some() {
            self.handled = accepted;
            self.reply.take_if(|_| accepted);
        }
    }

    /// Call when the rows may have changed.
    pub fn update_selection(&mut self, tasks: &Tasks) {
        let is_removed = self.selected.is_none_or(|id| tasks.get_need(id).is_none());
        if is_removed && self.handled && self.pending_request.is_none() {
            let next = self.find_next_row(tasks).or_else(|| tasks.iter_need_ids().next());
            let empty_since = self.empty_since.filter(|_| next.is_none());
            *self = Self { auto_advanced: true, empty_since, ..Self::new(next) };
        }
    }

    pub fn handle_input(&mut self, input: &Input, tasks: &Tasks, now: Timestamp) -> Outcome {
        let code = get_unmodified_key(input);
        let row = self.get_answerable_row(tasks, now);
        if let Some(reply) = &mut self.reply {
            match code {
                Some(KeyCode::Esc) => self.reply = None,
                Some(KeyCode::Enter) if reply.is_blank() => {}
                Some(KeyCode::Enter) => {
                    let request = row.and_then(|row| {
                        build_reply_request(row, reply.get_text()).ok_or(ANSWER_IN_PANE_HINT)
                    });
                    return request.map_or_else(Outcome::Reject, Outcome::Send);
                }
                Some(code @ (KeyCode::PageUp | KeyCode::PageDown)) => {
                    apply_scroll_key(&mut self.scroll_offset, code, self.page_height);
                }
                _ if self.pending_request.is_none() => reply.handle_input(input),
                _ => {}
            }
            return Outcome::KeepOpen;
        }
        match code {
            Some(KeyCode::Esc | KeyCode::Char('q')) => return Outcome::Close,
            // The user has resumed typing in the pane, and those keys must not answer a new row.
            _ if self.empty_since.is_some_and(|since| now >= since + ANSWER_DELAY) => {
                return Outcome::ForwardInput;
            }
            Some(KeyCode::Down | KeyCode::Tab | KeyCode::Char('j')) => {
                *self =
                    Self::new(self.find_next_row(tasks).or_else(|| tasks.iter_need_ids().next()));
            }
            Some(KeyCode::Up | KeyCode::Char('k')) => {
                let before = tasks.iter_need_ids().rfind(|id| Some(*id) < self.selected);
                *self = Self::new(before.or_else(|| tasks.iter_need_ids().next_back()));
            }
            Some(KeyCode::Enter) => {
                let existing = self.selected.filter(|id| tasks.get_need(*id).is_some());
                return existing.map_or(Outcome::KeepOpen, Outcome::GoTo);
            }
            Some(code) if apply_scroll_key(&mut self.scroll_offset, code, self.page_height) => {}
            Some(KeyCode::Char(key)) => {
                return row.map_or_else(Outcome::Reject, |row| self.handle_action_key(key, row));
            }
            _ => {}
        }
        Outcome::KeepOpen
    }

    /// Scrolls the text of the selected row without changing the selection.
    pub fn scroll_text(&mut self, delta: i16) {
        self.scroll_offset = self.scroll_offset.saturating_add_signed(delta);
    }

    /// Returns the selected row if it is unchanged since it was displayed, or else the rejection
    /// reason.
    fn get_answerable_row<'a>(
        &self,
        tasks: &'a Tasks,
        now: Timestamp,
    ) -> Result<NeedRow<'a>, &'static str> {
        if self.pending_request.is_some() {
            return Err("the previous answer is still being sent.");
        }
        let id = self.selected.ok_or("nothing needs you.")?;
        let row = tasks.get_need(id).ok_or("that request is no longer pending.")?;
        match &self.displayed {
            Some((need, from)) if need == row.need && now >= *from => Ok(row),
            _ => Err("this row is new or has changed. Read it, then press the key again."),
        }
    }

    fn find_next_row(&self, tasks: &Tasks) -> Option<NeedId> {
        tasks.iter_need_ids().find(|id| Some(*id) > self.selected)
    }

    fn handle_action_key(&mut self, key: char, row: NeedRow) -> Outcome {
        let option = key.to_digit(10).map(|digit| digit as usize);
        let option = option.filter(|digit| (1..=row.need.options.len()).contains(digit));
        let request = match (
            option,
            list_row_actions(row).into_iter().find(|(action_key, ..)| *action_key == key),
        ) {
            (Some(digit), _) if get_answerable_kind(row).is_some() => {
                build_answer_request(row, Answer::Option(digit))
            }
            (_, Some((.., RowAction::Answer(response)))) => build_answer_request(row, response),
            (_, Some((.., RowAction::Snooze))) => Request::Snooze { task: row.task.id },
            (_, Some((.., RowAction::Run(command)))) => {
                self.handled = true;
                return Outcome::Run(command, row.id);
            }
            (_, Some((.., RowAction::Reply))) => {
                (self.reply, self.handled) = (Some(TextField::new_multiline("Your reply")), false);
                return Outcome::KeepOpen;
            }
            _ if is_answerable_only_in_pane(row) => return Outcome::Reject(ANSWER_IN_PANE_HINT),
            _ => return Outcome::Reject("that key has no action in this row."),
        };
        Outcome::Send(request)
    }

    pub fn build_hints(&self) -> Vec<Hint> {
        match self.reply {
            Some(_) => {
                build_key_hints(&[("Enter", "send"), ("Esc", "cancel"), ("Ctrl+J", "new line")])
            }
            None => {
                build_key_hints(&[("Esc", "back"), ("↑↓", "choose"), ("Enter", "go to the task")])
            }
        }
    }
}

enum RowAction {
    Answer(Answer),
    Reply,
    Snooze,
    Run(Command),
}

/// Lists the key actions of `row`, excluding the digits that select options.
fn list_row_actions(row: NeedRow) -> Vec<(char, &'static str, RowAction)> {
    let run = |key, label, command| (key, label, RowAction::Run(Command::Task(command)));
    let mut actions = Vec::new();
    if get_answerable_kind(row) == Some(QuestionKind::Permission) {
        actions.push(('y', "allow", RowAction::Answer(Answer::Allow)));
        actions.push(('n', "deny", RowAction::Answer(Answer::Deny)));
    }
    if build_reply_request(row, String::new()).is_some() {
        actions.push(('r', "reply", RowAction::Reply));
    }
    match row.need.kind {
        AttentionKind::Review => {
            actions.extend([
                run('v', "diff", TaskCommand::Review),
                run('e', "details", TaskCommand::Details),
                run('A', "approve", TaskCommand::Approve),
            ]);
            actions.extend(can_land(row.task).then(|| run('L', "land", TaskCommand::Land)));
            actions.push(run('B', "send back", TaskCommand::SendBack));
        }
        AttentionKind::Failed => actions.extend([
            run('g', "restart", TaskCommand::Start),
            ('R', "restart all", RowAction::Run(Command::RetryFailed)),
        ]),
        AttentionKind::Blocked => actions.extend([
            ('T', "trust", RowAction::Run(Command::Trust)),
            run('g', "start", TaskCommand::Start),
        ]),
        AttentionKind::Stopped => actions.push(run('v', "diff", TaskCommand::Review)),
        AttentionKind::Asking | AttentionKind::Inactive => {}
    }
    actions.push(('s', "snooze", RowAction::Snooze));
    actions
}

/// Returns the kind of the row's question, if it can be answered outside its pane.
fn get_answerable_kind(row: NeedRow) -> Option<QuestionKind> {
    let question = row.need.question?;
    row.need.question_kind.filter(|_| row.task.answerable.contains(&question))
}

fn is_answerable_only_in_pane(row: NeedRow) -> bool {
    row.need.kind == AttentionKind::Asking && get_answerable_kind(row).is_none()
}

fn build_answer_request(row: NeedRow, answer: Answer) -> Request {
    Request::Answer { task: row.task.id, question: row.need.question, answer }
}

/// Builds the request that delivers `text` to the row's agent, if that is safe.
fn build_reply_request(row: NeedRow, text: String) -> Option<Request> {
    match (row.need.kind, get_answerable_kind(row)) {
        (_, Some(QuestionKind::Question | QuestionKind::Ask)) => {
            Some(build_answer_request(row, Answer::Text(text)))
        }
        (AttentionKind::Stopped | AttentionKind::Failed | AttentionKind::Inactive, _) => {
            Some(Request::Send { task: row.task.id, terminal: row.need.terminal, text })
        }
        _ => None,
    }
}
