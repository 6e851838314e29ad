//! Tracks the channels, hooks or keystrokes, that can answer an agent's question from outside its
//! pane.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;
use tokio::sync::oneshot;

use crate::agent;
use crate::agent::Reply;
use crate::record::Record;
use crate::task::{
    AgentId, Answer, OpenQuestion, ProcessState, QuestionId, QuestionKind, Session, TaskId,
};

/// A blocked hook process that passes an answer to its agent.
pub struct Waiter {
    /// The agent whose hook format `payload` has. A configured agent may use a built-in one's.
    pub agent: AgentId,
    pub payload: Value,
    pub output: oneshot::Sender<Value>,
}

pub struct AnswerChannels {
    hooks: RefCell<HashMap<(TaskId, QuestionId), Waiter>>,
}

impl AnswerChannels {
    pub fn new() -> Rc<Self> {
        Rc::new(Self { hooks: RefCell::default() })
    }

    pub fn build_reply(
        &self,
        task: TaskId,
        session: &Session,
        open: &OpenQuestion,
        answer: &Answer,
    ) -> Option<Reply> {
        let waiters = self.hooks.borrow();
        let waiter = waiters.get(&(task, open.id));
        let (agent, payload) = waiter
            .map_or((&session.agent, &Value::Null), |waiter| (&waiter.agent, &waiter.payload));
        let reply = agent::find_built_in(agent)?.build_reply(&open.question, answer, payload)?;
        let accepts_keys = matches!(session.process(), ProcessState::Alive(_)) && !open.is_queued();
        (accepts_keys || matches!(reply, Reply::Hook(_))).then_some(reply)
    }

    pub fn list_answerable_questions(&self, record: &Record) -> Vec<QuestionId> {
        let open = record
            .task
            .iter_sessions()
            .filter_map(|(_, session)| Some((session, session.get_open_question()?)));
        open.filter(|(session, open)| {
            let can_answer =
                |answer| self.build_reply(record.task.id, session, open, &answer).is_some();
            open.question.kind == QuestionKind::Ask
                || can_answer(Answer::Allow)
                || can_answer(Answer::Option(1))
                || can_answer(Answer::Text("?".into()))
        })
        .map(|(_, open)| open.id)
        .collect()
    }

    pub fn add_waiter(&self, task: TaskId, question: QuestionId, waiter: Waiter) {
        self.hooks.borrow_mut().insert((task, question), waiter);
    }

    pub fn take_waiter(&self, task: TaskId, question: QuestionId) -> Option<Waiter> {
        self.hooks.borrow_mut().remove(&(task, question))
    }
}
