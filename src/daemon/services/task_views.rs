//! Builds the view of a task, and sends it to the workspace after each change.

use std::rc::Rc;
use std::sync::Arc;

use crate::daemon::services::answer_channels::AnswerChannels;
use crate::daemon::services::task_store::{Commit, CommitListener};
use crate::protocol::TaskView;
use crate::record::Record;
use crate::screen::ScreenHandle;

pub struct TaskViews {
    screen: ScreenHandle,
    answer_channels: Rc<AnswerChannels>,
}

impl TaskViews {
    pub fn new(screen: &ScreenHandle, answer_channels: &Rc<AnswerChannels>) -> Rc<Self> {
        Rc::new(Self { screen: screen.clone(), answer_channels: Rc::clone(answer_channels) })
    }

    pub fn build_view(&self, record: &Record) -> TaskView {
        record.to_view(self.answer_channels.list_answerable_questions(record))
    }

    /// Also called without a commit, when a question becomes answerable.
    pub fn publish_view(&self, record: &Record) {
        self.send_to_screen(self.build_view(record));
    }

    fn send_to_screen(&self, view: TaskView) {
        self.screen.post_callback(move |screen| screen.update_task(Arc::new(view)));
    }
}

impl CommitListener for TaskViews {
    fn on_commit(self: Rc<Self>, commit: &Commit) {
        self.publish_view(&commit.record);
    }

    fn on_delete(self: Rc<Self>, record: &Record) {
        self.send_to_screen(TaskView { removed: true, ..self.build_view(record) });
    }
}
