//! The SQLite database, the single source of truth.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, Params, Row, ToSql, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::schema;
use crate::error::Result;
use crate::platform::unix::OsStrExt;
use crate::task::{Event, EventKind, RecordedEvent, TaskId, Timestamp};

/// The number of events retained per task. They are trimmed every `TRIM_INTERVAL` inserts.
const MAX_EVENTS: u32 = 5_000;
const MAX_ACTIVITY_EVENTS: u32 = 500;
const TRIM_INTERVAL: u32 = 100;

pub struct Store {
    path: PathBuf,
    database: Connection,
    event_counts: RefCell<HashMap<TaskId, u32>>,
    disk_full_count: Cell<u64>,
}

/// The writes of one transaction, in addition to the task's record. Committed atomically.
#[derive(Default)]
pub struct Change {
    pub request: Option<String>,
    pub run: Option<crate::workflow::Run>,
    pub events: Vec<Event>,
    /// By path within the session directory. `None` removes one.
    pub documents: BTreeMap<String, Option<String>>,
    pub receipt: Option<Receipt>,
}

impl Change {
    pub fn is_empty(&self) -> bool {
        let Self { request, run, events, documents, receipt } = self;
        request.is_none()
            && run.is_none()
            && events.is_empty()
            && documents.is_empty()
            && receipt.is_none()
    }
}

/// An idempotency record: the call with this `id` has been applied.
pub struct Receipt {
    pub id: String,
    pub expires: Option<Timestamp>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            database: schema::open_database(path)?,
            event_counts: RefCell::default(),
            disk_full_count: Cell::new(0),
        })
    }

    pub fn commit(
        &self,
        task: TaskId,
        record: &impl Serialize,
        change: &Change,
        now: Timestamp,
    ) -> Result<()> {
        let transaction = self.convert_result(self.database.unchecked_transaction())?;
        self.execute_statement(
            "INSERT INTO tasks VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2",
            params![task.0, Json(record)],
        )?;
        if let Some(request) = &change.request {
            self.execute_statement("INSERT INTO requests VALUES (?, ?)", params![task.0, request])?;
        }
        if let Some(run) = &change.run {
            self.execute_statement("REPLACE INTO runs VALUES (?, ?)", params![task.0, Json(run)])?;
        }
        for (path, text) in &change.documents {
            match text {
                Some(text) => self.execute_statement(
                    "REPLACE INTO documents VALUES (?, ?, ?)",
                    params![task.0, path, text],
                ),
                None => self.execute_statement(
                    "DELETE FROM documents WHERE task = ? AND path = ?",
                    params![task.0, path],
                ),
            }?;
        }
        for event in &change.events {
            self.execute_statement(
                "INSERT INTO events (task, at, type, data) VALUES (?, ?, ?, ?)",
                params![task.0, now.0, event.kind, Json(&event.data)],
            )?;
            self.trim_events(task)?;
        }
        change.receipt.iter().try_for_each(|receipt| self.add_receipt(task, receipt))?;
        self.convert_result(transaction.commit())
    }

    fn trim_events(&self, task: TaskId) -> Result<()> {
        let mut count = self.event_counts.borrow_mut();
        let count = count.entry(task).or_default();
        *count = (*count + 1) % TRIM_INTERVAL;
        if *count != 1 {
            return Ok(());
        }
        let trim = "DELETE FROM events WHERE seq IN (SELECT seq FROM events
            WHERE task = ? AND type GLOB ? ORDER BY seq DESC LIMIT -1 OFFSET ?)";
        self.execute_statement(
            trim,
            params![task.0, EventKind::AgentActivity, MAX_ACTIVITY_EVENTS],
        )?;
        self.execute_statement(trim, params![task.0, "*", MAX_EVENTS])
    }

    /// The number of operations that failed because the disk was full. They can be retried later.
    pub fn disk_full_count(&self) -> u64 {
        self.disk_full_count.get()
    }

    pub fn has_free_space(&self) -> bool {
        let probe = "REPLACE INTO facts VALUES ('room', hex(randomblob(16384)))";
        self.execute_statement(probe, []).is_ok()
    }

    /// Returns an id that was never used, even by a deleted task.
    pub fn allocate_task_id(&self) -> Result<TaskId> {
        const LAST_TASK_KEY: &str = "last task";
        let id = self.get_metadata::<u32>(LAST_TASK_KEY)?.unwrap_or(0) + 1;
        self.set_metadata(LAST_TASK_KEY, &id)?;
        Ok(TaskId(id))
    }

    /// Deletes a task with everything stored for it.
    pub fn delete_task(&self, task: TaskId) -> Result<()> {
        self.execute_statement("DELETE FROM receipts WHERE task = ?", [task.0])?;
        self.execute_statement("DELETE FROM tasks WHERE id = ?", [task.0])
    }

    /// Each task's record, or its deserialization error.
    pub fn load_records<R: DeserializeOwned>(&self) -> Result<Vec<(TaskId, Result<R, String>)>> {
        self.query_rows("SELECT id, record FROM tasks", [], |row| {
            Ok((TaskId(row.get(0)?), parse_json_column(row, 1).map_err(|cause| cause.to_string())))
        })
    }

    pub fn load_request(&self, task: TaskId) -> Result<String> {
        let mut texts =
            self.query_rows("SELECT text FROM requests WHERE task = ?", [task.0], |row| {
                row.get(0)
            })?;
        Ok(texts.pop().unwrap_or_default())
    }

    pub fn load_run(&self, task: TaskId) -> Result<Option<crate::workflow::Run>> {
        Ok(self
            .query_rows("SELECT run FROM runs WHERE task = ?", [task.0], |row| {
                parse_json_column(row, 0)
            })?
            .pop())
    }

    pub fn load_documents(&self, task: TaskId) -> Result<BTreeMap<String, String>> {
        self.collect_rows("SELECT path, text FROM documents WHERE task = ?", [task.0], |row| {
            row.try_into()
        })
    }

    /// Up to `limit` events that follow `seq`, oldest first.
    pub fn load_events_after(
        &self,
        task: Option<TaskId>,
        seq: i64,
        limit: u32,
    ) -> Result<Vec<RecordedEvent>> {
        match task {
            Some(task) => self.query_rows(
                "SELECT * FROM events WHERE task = ? AND seq > ? ORDER BY seq LIMIT ?",
                params![task.0, seq, limit],
                parse_event_row,
            ),
            None => self.query_rows(
                "SELECT * FROM events WHERE seq > ? ORDER BY seq LIMIT ?",
                params![seq, limit],
                parse_event_row,
            ),
        }
    }

    /// A task's last `limit` events, oldest first.
    pub fn load_latest_events(&self, task: TaskId, limit: u32) -> Result<Vec<RecordedEvent>> {
        self.query_rows(
            "SELECT * FROM (SELECT * FROM events WHERE task = ? ORDER BY seq DESC LIMIT ?) ORDER BY seq",
            [task.0, limit],
            parse_event_row,
        )
    }

    /// When the task last had an event of type `kind`.
    pub fn find_last_event_time(&self, task: TaskId, kind: EventKind) -> Result<Option<Timestamp>> {
        let query = "SELECT at FROM events WHERE task = ? AND type = ? ORDER BY seq DESC LIMIT 1";
        Ok(self.query_rows(query, params![task.0, kind], |row| row.get(0).map(Timestamp))?.pop())
    }

    pub fn add_receipt(&self, task: TaskId, Receipt { id, expires }: &Receipt) -> Result<()> {
        let row = params![id, task.0, expires.map(|at| at.0)];
        self.execute_statement("INSERT INTO receipts VALUES (?, ?, ?)", row)
    }

    /// The task that call `id` was applied to.
    pub fn find_receipt_task(&self, id: &str) -> Result<Option<TaskId>> {
        let task = |row: &Row| row.get(0).map(TaskId);
        Ok(self.query_rows("SELECT task FROM receipts WHERE id = ?", [id], task)?.pop())
    }

    pub fn has_receipt(&self, id: &str) -> Result<bool> {
        Ok(self.find_receipt_task(id)?.is_some())
    }

    pub fn expire_receipts(&self, now: Timestamp) -> Result<()> {
        self.execute_statement("DELETE FROM receipts WHERE expires < ?", [now.0])
    }

    /// Skips invalid layouts, whose tasks get the default layout.
    pub fn load_layouts<L: DeserializeOwned>(&self) -> Result<Vec<(TaskId, L)>> {
        let layouts = self.query_rows("SELECT task, layout FROM layouts", [], |row| {
            Ok(Some(TaskId(row.get(0)?)).zip(parse_json_column(row, 1).ok()))
        })?;
        Ok(layouts.into_iter().flatten().collect())
    }

    pub fn set_layout(&self, task: TaskId, layout: &impl Serialize) -> Result<()> {
        self.execute_statement("REPLACE INTO layouts VALUES (?, ?)", params![task.0, Json(layout)])
    }

    /// The commands of a repository that the user has approved.
    pub fn load_trusted_commands(&self, repository: &Path) -> Result<BTreeSet<String>> {
        let key = [repository.as_os_str().as_bytes()];
        self.collect_rows("SELECT command FROM trusted WHERE repository = ?", key, |row| row.get(0))
    }

    /// Replaces the approved commands of `repository` with `commands`.
    pub fn set_trusted_commands(&self, repository: &Path, commands: &[String]) -> Result<()> {
        let key = repository.as_os_str().as_bytes();
        let transaction = self.convert_result(self.database.unchecked_transaction())?;
        self.execute_statement("DELETE FROM trusted WHERE repository = ?", [key])?;
        for command in commands {
            self.execute_statement("REPLACE INTO trusted VALUES (?, ?)", params![key, command])?;
        }
        self.convert_result(transaction.commit())
    }

    /// A workspace-wide value.
    pub fn get_metadata<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self
            .query_rows("SELECT value FROM facts WHERE name = ?", [name], |row| {
                parse_json_column(row, 0)
            })?
            .pop())
    }

    pub fn set_metadata(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.execute_statement("REPLACE INTO facts VALUES (?, ?)", params![name, Json(value)])
    }

    fn execute_statement(&self, sql: &str, params: impl Params) -> Result<()> {
        self.convert_result(
            self.database.prepare_cached(sql).and_then(|mut statement| statement.execute(params)),
        )
        .map(drop)
    }

    fn query_rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        map_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.collect_rows(sql, params, map_row)
    }

    fn collect_rows<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        map_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<C> {
        let mut statement = self.convert_result(self.database.prepare_cached(sql))?;
        self.convert_result(statement.query_map(params, map_row).and_then(Iterator::collect))
    }

    fn convert_result<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|cause| {
            self.disk_full_count.update(|count| count + u64::from(schema::is_disk_full(&cause)));
            schema::convert_error(&self.path, cause)
        })
    }
}

fn parse_event_row(row: &Row) -> rusqlite::Result<RecordedEvent> {
    let event = Event { kind: row.get(3)?, data: parse_json_column(row, 4)? };
    Ok(RecordedEvent {
        seq: row.get(0)?,
        task: TaskId(row.get(1)?),
        timestamp: Timestamp(row.get(2)?),
        event,
    })
}

fn parse_json_column<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    row.get(column).map(|Json(value)| value)
}

impl ToSql for EventKind {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        self.to_string().into_sql(parameter)
    }
}

impl FromSql for EventKind {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Self::deserialize(serde_json::Value::from(value.as_str()?)).map_err(FromSqlError::other)
    }
}

struct Json<T>(T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))?
            .into_sql(parameter)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

#[cfg(test)]
mod tests;
