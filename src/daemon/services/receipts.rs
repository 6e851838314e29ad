//! Idempotency receipts, which prevent a retried request from taking effect twice.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use crate::error::Result;
use crate::protocol::CallId;
use crate::store::{Receipt, Store};
use crate::task::{TaskId, Timestamp};

const RECEIPT_TTL: Duration = Duration::from_secs(10 * 60);

tokio::task_local! {
    /// The id of the current request, until its receipt is created.
    static PENDING_REQUEST_ID: Cell<Option<CallId>>;
}

pub fn format_started_receipt_id(id: &CallId) -> String {
    format!("{} begun", id.as_str())
}

fn take_receipt(name: impl Fn(&CallId) -> String) -> Option<Receipt> {
    let id = PENDING_REQUEST_ID.try_with(Cell::take).ok()??;
    Some(Receipt { id: name(&id), expires: Some(Timestamp::now() + RECEIPT_TTL) })
}

/// The receipt to store with the current request's first commit.
pub fn take_request_receipt() -> Option<Receipt> {
    take_receipt(|id| id.as_str().to_owned())
}

/// Stores receipts for requests whose effect is not a task commit.
pub struct Receipts {
    database: Rc<Store>,
}

impl Receipts {
    pub fn new(database: &Rc<Store>) -> Rc<Self> {
        Rc::new(Self { database: Rc::clone(database) })
    }

    /// Prevents a retry of the current request, which is about to have an effect outside the
    /// database.
    pub fn mark_request_started(&self, task: TaskId) -> Result<()> {
        take_receipt(format_started_receipt_id)
            .map_or(Ok(()), |receipt| self.database.add_receipt(task, &receipt))
    }
}

/// Runs `handler` so that its first commit stores a receipt for the request `id`.
pub async fn with_request_id<T>(id: Option<CallId>, handler: impl Future<Output = T>) -> T {
    PENDING_REQUEST_ID.scope(Cell::new(id), handler).await
}
