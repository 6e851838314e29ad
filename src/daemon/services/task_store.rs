//! Holds the record of every task. Each change is a transaction, which is stored before any
//! listener acts on it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use tokio::sync::broadcast;

use crate::daemon::services::ports::assign_ports;
use crate::daemon::services::receipts::take_request_receipt;
use crate::daemon::transitions::TaskTransaction;
use crate::error::{Error, Result};
use crate::protocol::Caller;
use crate::record::Record;
use crate::store::{Change, Store};
use crate::task::{
    AgentId, Event, EventKind, LifecycleState, State, Task, TaskId, TaskSpec, TerminalId, Timestamp,
};

/// A stored change to one task.
pub struct Commit {
    /// None for a new task.
    pub previous: Option<Rc<Record>>,
    pub record: Rc<Record>,
    pub change: Change,
    /// None unless this commit changed the state.
    pub previous_state: Option<State>,
}

/// Listeners run synchronously, in the order of their registration, so that an obsolete job is
/// aborted before its next poll. A commit that a listener makes is stored at once, and announced
/// after the current one.
pub trait CommitListener {
    fn on_commit(self: Rc<Self>, commit: &Commit);

    /// The work that `record` requires may not be running, as after a restart or a full disk.
    fn on_resume(self: Rc<Self>, _record: &Record) {}

    fn on_delete(self: Rc<Self>, _record: &Record) {}
}

enum Notification {
    Commit(Box<Commit>),
    Resume(Rc<Record>),
    Delete(Rc<Record>),
}

pub struct TaskStore {
    database: Rc<Store>,
    records: RefCell<BTreeMap<TaskId, Rc<Record>>>,
    /// The tasks whose stored records could not be read, and must not be overwritten.
    unreadable_ids: BTreeSet<TaskId>,
    changes: broadcast::Sender<(TaskId, State)>,
    /// Mutably borrowed during dispatch, as a reentrancy guard that a panic releases.
    listeners: RefCell<Vec<Weak<dyn CommitListener>>>,
    notifications: RefCell<VecDeque<Notification>>,
}

impl TaskStore {
    pub fn load(database: &Rc<Store>) -> Result<Rc<Self>> {
        let (mut records, mut unreadable_ids) = (BTreeMap::new(), BTreeSet::new());
        for (id, result) in database.load_records()? {
            let record = result.unwrap_or_else(|cause| {
                unreadable_ids.insert(id);
                build_unreadable_record(id, &cause)
            });
            records.insert(id, Rc::new(record));
        }
        Ok(Rc::new(Self {
            database: Rc::clone(database),
            records: RefCell::new(records),
            unreadable_ids,
            changes: broadcast::Sender::new(256),
            listeners: RefCell::default(),
            notifications: RefCell::default(),
        }))
    }

    /// The caller keeps `listener` alive.
    pub fn add_listener(&self, listener: &Rc<impl CommitListener + 'static>) {
        self.listeners.borrow_mut().push(Rc::downgrade(listener) as Weak<dyn CommitListener>);
    }

    pub fn get_record(&self, id: TaskId) -> Result<Rc<Record>> {
        let record = self.records.borrow().get(&id).cloned();
        record.ok_or_else(|| {
            Error::not_found(format!("There is no task {id}."))
                .with_hint("`natamux list` shows the tasks.")
        })
    }

    /// The records that match `predicate`, in the order of their ids.
    pub fn list_records(&self, predicate: impl Fn(&Record) -> bool) -> Vec<Rc<Record>> {
        self.records.borrow().values().filter(|record| predicate(record)).cloned().collect()
    }

    pub fn is_unreadable(&self, id: TaskId) -> bool {
        self.unreadable_ids.contains(&id)
    }

    pub fn insert_task(&self, transaction: TaskTransaction) -> Result<()> {
        self.commit_transaction(None, transaction)
    }

    /// Applies `edit` to a task. If it or the database fails, nothing has changed.
    pub fn update_task<T>(
        &self,
        id: TaskId,
        edit: impl FnOnce(&mut TaskTransaction) -> Result<T>,
    ) -> Result<T> {
        let previous = self.get_record(id)?;
        if self.is_unreadable(id) {
            return Err(Error::invalid_state(previous.task.format_summary()));
        }
        let mut transaction = TaskTransaction {
            record: Record::clone(&previous),
            change: Change::default(),
            now: Timestamp::now(),
        };
        let value = edit(&mut transaction)?;
        if transaction.record != *previous || !transaction.change.is_empty() {
            self.commit_transaction(Some(previous), transaction)?;
        }
        Ok(value)
    }

    /// As [`Self::update_task`], where no caller waits for the result.
    pub fn update_task_or_log(
        &self,
        id: TaskId,
        edit: impl FnOnce(&mut TaskTransaction) -> Result<()>,
    ) {
        if let Err(error) = self.update_task(id, edit) {
            tracing::warn!("{id}: {error}");
        }
    }

    /// Deletes a task that could not be created, or that is pruned.
    pub fn delete_task(&self, id: TaskId) -> Result<()> {
        let record = self.get_record(id)?;
        self.database.delete_task(id)?;
        self.records.borrow_mut().remove(&id);
        let _ = self.changes.send((id, record.task.get_state()));
        self.notify_listeners(Notification::Delete(record));
        Ok(())
    }

    /// Asks the listeners to start whatever work the task's record requires.
    pub fn resume_task(&self, id: TaskId) {
        if let Ok(record) = self.get_record(id) {
            self.notify_listeners(Notification::Resume(record));
        }
    }

    /// Yields the id and state of a task after each change to it. A slow receiver misses some.
    pub fn subscribe(&self) -> broadcast::Receiver<(TaskId, State)> {
        self.changes.subscribe()
    }

    pub async fn wait_until(
        &self,
        id: TaskId,
        predicate: impl Fn(&Record) -> bool,
    ) -> Result<Rc<Record>> {
        let mut changes = self.subscribe();
        loop {
            let record = self.get_record(id)?;
            if predicate(&record) {
                return Ok(record);
            }
            while changes.recv().await.is_ok_and(|(changed, _)| changed != id) {}
        }
    }

    fn commit_transaction(
        &self,
        previous: Option<Rc<Record>>,
        mut transaction: TaskTransaction,
    ) -> Result<()> {
        let (id, state) = (transaction.record.task.id, transaction.record.task.get_state());
        let previous_state =
            previous.as_ref().map(|it| it.task.get_state()).filter(|it| *it != state);
        if let Some(previous_state) = previous_state {
            transaction.record.state_changed_at = transaction.now;
            let event = Event::new(EventKind::TaskState)
                .with_field("from", previous_state)
                .with_field("state", state);
            transaction
                .add_event(event.with_field("summary", transaction.record.task.format_summary()));
        }
        assign_ports(&mut transaction.record, self.records.borrow().values().map(Rc::as_ref));
        transaction.change.receipt = transaction.change.receipt.or_else(take_request_receipt);
        self.database.commit(id, &transaction.record, &transaction.change, transaction.now)?;
        let record = Rc::new(transaction.record);
        self.records.borrow_mut().insert(id, Rc::clone(&record));
        let _ = self.changes.send((id, state));
        let commit = Commit { previous, record, change: transaction.change, previous_state };
        self.notify_listeners(Notification::Commit(commit.into()));
        Ok(())
    }

    fn notify_listeners(&self, notification: Notification) {
        self.notifications.borrow_mut().push_back(notification);
        let Ok(listeners) = self.listeners.try_borrow_mut() else { return };
        let take_next = || self.notifications.borrow_mut().pop_front();
        while let Some(notification) = take_next() {
            for listener in listeners.iter().filter_map(Weak::upgrade) {
                match &notification {
                    Notification::Commit(commit) => listener.on_commit(commit),
                    Notification::Resume(record) => listener.on_resume(record),
                    Notification::Delete(record) => listener.on_delete(record),
                }
            }
        }
    }

    /// The terminal that the caller runs in.
    pub fn get_caller_terminal(&self, caller: &Caller) -> Result<TerminalId> {
        let id =
            caller.task.ok_or_else(|| Error::invalid_state("This is not a natamux terminal."))?;
        let record = self.get_record(id)?;
        Ok(record
            .task
            .get_terminal_id(caller.terminal.unwrap_or_else(|| record.get_main_terminal())))
    }
}

/// A placeholder for a record that cannot be decoded, so that the task is listed with `cause`.
pub fn build_unreadable_record(id: TaskId, cause: &str) -> Record {
    let spec = TaskSpec {
        title: "Unreadable task".to_owned(),
        agent: AgentId::SHELL.into(),
        model: None,
        workflow: String::new(),
        product_manager: false,
        origin: PathBuf::from("/"),
        repository: None,
        base: None,
        after: Vec::new(),
        comparison_group: None,
    };
    let (mut task, reason) = (
        Task::new(id, spec, Timestamp::now()),
        format!(
            "The stored record of {id} cannot be read. It is left as it is, and so are its \
             terminals and its worktree. {cause}"
        ),
    );
    task.set_lifecycle_state(LifecycleState::Failed(reason), Timestamp::now());
    Record::new(task)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemon::transitions::tests::create_transaction;

    const ID: TaskId = TaskId(1);

    struct CallbackListener(Box<dyn Fn(&Commit)>);

    impl CommitListener for CallbackListener {
        fn on_commit(self: Rc<Self>, commit: &Commit) {
            self.0(commit);
        }
    }

    /// A store with the task `ID`, whose title is "initial".
    struct Fixture {
        tasks: Rc<TaskStore>,
        listeners: Vec<Rc<CallbackListener>>,
        log: Rc<RefCell<Vec<String>>>,
        _directory: tempfile::TempDir,
    }

    impl Fixture {
        fn new() -> Self {
            let directory = tempfile::tempdir().unwrap();
            let database = Rc::new(Store::open(&directory.path().join("tasks.db")).unwrap());
            let tasks = TaskStore::load(&database).unwrap();
            let mut transaction = create_transaction(ID);
            transaction.record.task.spec.title = "initial".to_owned();
            transaction.change.request = Some("request".to_owned());
            tasks.insert_task(transaction).unwrap();
            Self { tasks, listeners: Vec::new(), log: Rc::default(), _directory: directory }
        }

        fn add_listener(&mut self, callback: impl Fn(&Commit) + 'static) {
            let listener = Rc::new(CallbackListener(Box::new(callback)));
            self.tasks.add_listener(&listener);
            self.listeners.push(listener);
        }

        /// Adds a listener that logs `name` and the title of each commit.
        fn add_logger(&mut self, name: &'static str) {
            let log = Rc::clone(&self.log);
            self.add_listener(move |commit| {
                log.borrow_mut().push(format!("{name}: {}", commit.record.task.spec.title));
            });
        }

        #[track_caller]
        fn assert_unchanged(&self) {
            assert_title(&self.tasks, "initial");
            assert!(self.tasks.database.load_latest_events(ID, 10).unwrap().is_empty());
            assert!(self.log.borrow().is_empty());
        }
    }

    fn set_title(tasks: &TaskStore, title: &str) {
        let edit = |transaction: &mut TaskTransaction| {
            transaction.record.task.spec.title = title.to_owned();
            Ok(())
        };
        tasks.update_task(ID, edit).unwrap();
    }

    /// Checks both the record in memory and the one in the database.
    #[track_caller]
    fn assert_title(tasks: &TaskStore, expected: &str) {
        for store in [tasks, &TaskStore::load(&tasks.database).unwrap()] {
            assert_eq!(store.get_record(ID).unwrap().task.spec.title, expected);
        }
    }

    #[test]
    fn listeners_run_in_registration_order() {
        let mut fixture = Fixture::new();
        for name in ["b", "c", "a"] {
            fixture.add_logger(name);
        }
        set_title(&fixture.tasks, "new");
        assert_eq!(*fixture.log.borrow(), ["b: new", "c: new", "a: new"]);
    }

    #[test]
    fn a_nested_commit_is_stored_immediately_and_dispatched_after_the_current_one() {
        let mut fixture = Fixture::new();
        let tasks = Rc::clone(&fixture.tasks);
        fixture.add_logger("first");
        fixture.add_listener(move |commit| {
            if commit.record.task.spec.title == "outer" {
                assert_title(&tasks, "outer");
                set_title(&tasks, "nested");
                assert_title(&tasks, "nested");
            }
        });
        fixture.add_logger("last");
        set_title(&fixture.tasks, "outer");
        let expected = ["first: outer", "last: outer", "first: nested", "last: nested"];
        assert_eq!(*fixture.log.borrow(), expected);
    }

    #[test]
    fn a_failed_edit_is_rolled_back() {
        let mut fixture = Fixture::new();
        fixture.add_logger("listener");
        let result: Result<()> = fixture.tasks.update_task(ID, |transaction| {
            transaction.record.task.spec.title = "new".to_owned();
            transaction.add_event(Event::new(EventKind::TaskRenamed));
            Err(Error::invalid_input("Invalid edit."))
        });
        assert_eq!(result, Err(Error::invalid_input("Invalid edit.")));
        fixture.assert_unchanged();
    }

    #[test]
    fn a_failed_database_write_is_rolled_back() {
        let mut fixture = Fixture::new();
        fixture.add_logger("listener");
        let result = fixture.tasks.update_task(ID, |transaction| {
            transaction.record.task.spec.title = "new".to_owned();
            // A second request violates the primary key, after the record has been written.
            transaction.change.request = Some("duplicate".to_owned());
            Ok(())
        });
        assert!(result.is_err());
        fixture.assert_unchanged();
    }

    #[test]
    fn an_edit_without_changes_is_not_committed() {
        let mut fixture = Fixture::new();
        fixture.add_logger("listener");
        set_title(&fixture.tasks, "initial");
        fixture.assert_unchanged();
    }
}
