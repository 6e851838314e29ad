//! A client retries its request if the daemon dies. Receipts keep it from taking effect twice.

use std::rc::Rc;

use crate::daemon::api::dispatch::Dispatcher;
use crate::daemon::features::Features;
use crate::daemon::features::task_creator::TaskCreator;
use crate::daemon::services::Services;
use crate::daemon::services::jobs::Jobs;
use crate::daemon::services::receipts::{Receipts, format_started_receipt_id, with_request_id};
use crate::daemon::services::task_store::TaskStore;
use crate::error::Result;
use crate::protocol::{
    CallId, Caller, Policy, Repetition, Reply, Request, TaskView, create_unknown_outcome_error,
};
use crate::store::Store;
use crate::task::{Principal, Task, TaskId};

pub struct Deduplicator {
    database: Rc<Store>,
    tasks: Rc<TaskStore>,
    jobs: Rc<Jobs>,
    receipts: Rc<Receipts>,
    creator: Rc<TaskCreator>,
    dispatcher: Rc<Dispatcher>,
}

impl Deduplicator {
    pub fn new(services: &Services, features: &Features, dispatcher: &Rc<Dispatcher>) -> Rc<Self> {
        Rc::new(Self {
            database: Rc::clone(&services.database),
            tasks: Rc::clone(&services.tasks),
            jobs: Rc::clone(&services.jobs),
            receipts: Rc::clone(&services.receipts),
            creator: Rc::clone(&features.creator),
            dispatcher: Rc::clone(dispatcher),
        })
    }

    pub async fn handle_request_once(
        &self,
        id: Option<CallId>,
        request: Request,
        caller: &Caller,
        principal: Principal,
    ) -> Result<Reply> {
        let Policy { repetition, task, .. } = request.get_policy();
        let id = id.filter(|_| repetition != Repetition::Harmless);
        if let Some(id) = &id {
            if self.database.has_receipt(&format_started_receipt_id(id))? {
                return Err(create_unknown_outcome_error());
            }
            if let Some(task) = self.database.find_receipt_task(id.as_str())? {
                return self.repeat_reply(&request, task).await;
            }
        }
        let handling = async {
            if let (Repetition::UnlessBegun, Some(task)) = (repetition, task) {
                self.receipts.mark_request_started(task)?;
            }
            self.dispatcher.handle_request(request, caller, principal).await
        };
        with_request_id(id, handling).await
    }

    async fn repeat_reply(&self, request: &Request, task: TaskId) -> Result<Reply> {
        let work = &self.tasks.get_record(task)?.git_state;
        match *request {
            Request::New(_) => self.list_tasks_created_with(task).await.map(Reply::Tasks),
            Request::Approve { .. } if work.landing.is_none() && work.outcome.is_none() => {
                Ok(Reply::Done(String::new()))
            }
            Request::Approve { task }
            | Request::Land { task, .. }
            | Request::Remove { task }
            | Request::Restore { task } => self.jobs.wait_for_outcome(task).await.map(Reply::Done),
            _ => Ok(Reply::Done(String::new())),
        }
    }

    async fn list_tasks_created_with(&self, task: TaskId) -> Result<Vec<TaskView>> {
        let is_created =
            |other: &Task| other.id == task || other.spec.comparison_group == Some(task);
        let mut views = Vec::new();
        for record in self.tasks.list_records(|record| is_created(&record.task)) {
            views.push(self.creator.wait_for_provisioning(record.task.id).await?);
        }
        Ok(views)
    }
}
