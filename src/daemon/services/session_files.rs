//! Synchronizes a task's session directory with the database, and reads documents from it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use crate::daemon::services::repository::require_worktree;
use crate::daemon::services::task_store::{Commit, CommitListener};
use crate::error::{Error, Result};
use crate::record::Record;
use crate::store::inbox::Inbox;
use crate::store::session_directory::SessionDirectory;
use crate::store::{Change, Store};
use crate::task::{Event, State, Timestamp};
use crate::workflow::{Files, Run};

/// The total size of the documents that a task's details read from the session directory.
const MAX_DETAIL_BYTES: usize = 4 << 20;

pub fn get_session_directory(record: &Record) -> SessionDirectory {
    SessionDirectory::new(record.task.get_directory(), record.task.id)
}

fn write_run_state(record: &Record, run: &Run) -> Result<()> {
    let session_directory = get_session_directory(record);
    let attempts = run.list_active_slots().into_iter().filter_map(|active_slot| {
        Some((record.task.find_slot_terminal(active_slot.slot.as_str())?, active_slot.attempt))
    });
    Inbox::new(&session_directory).write_attempts(&attempts.collect())?;
    session_directory.write_projections(
        run,
        record.task.get_state() == State::Failed,
        Timestamp::now(),
    )
}

pub struct SessionFiles {
    database: Rc<Store>,
}

impl SessionFiles {
    pub fn new(database: &Rc<Store>) -> Rc<Self> {
        Rc::new(Self { database: Rc::clone(database) })
    }

    /// `previous_state` is None unless the commit changed the state.
    fn write_changes(&self, record: &Record, change: &Change, previous_state: Option<State>) {
        let failure_changed = previous_state.is_some_and(|previous_state| {
            previous_state == State::Failed || record.task.get_state() == State::Failed
        });
        let needs_write = change.run.is_some() || !change.documents.is_empty() || failure_changed;
        if needs_write
            && record.get_session_directory().is_some()
            && let Err(error) = self.write_directory(record, change)
        {
            tracing::warn!("{}: {error}", record.task.id);
        }
    }

    fn write_directory(&self, record: &Record, change: &Change) -> Result<()> {
        let (session_directory, now) = (get_session_directory(record), Timestamp::now());
        self.repair_session_directory(record)?;
        for (path, text) in &change.documents {
            text.as_ref().map_or_else(
                || session_directory.remove_file(path),
                |text| session_directory.write_file(path, text),
            )?;
        }
        for Event { kind, data } in &change.events {
            session_directory
                .append_log(now, &format!("{kind} {}", serde_json::Value::from(data.clone())))?;
        }
        let stored =
            if change.run.is_none() { self.database.load_run(record.task.id)? } else { None };
        change.run.as_ref().or(stored.as_ref()).map_or(Ok(()), |run| write_run_state(record, run))
    }

    /// Recreates the session directory from the database if it was deleted.
    pub fn repair_session_directory(&self, record: &Record) -> Result<()> {
        let (id, session_directory) = (record.task.id, get_session_directory(record));
        if record.get_session_directory().is_none() || session_directory.is_intact() {
            return Ok(());
        }
        require_worktree(&record.task)?;
        let Some(run) = self.database.load_run(id)? else { return Ok(()) };
        session_directory.restore_files(
            &run,
            &self.database.load_documents(id)?,
            Timestamp::now(),
        )?;
        write_run_state(record, &run)
    }

    pub fn read_documents(&self, record: &Record, paths: Vec<String>) -> Result<Files> {
        // A stage with no document can finish even if the directory cannot be created.
        if !paths.is_empty() {
            self.repair_session_directory(record)?;
        }
        get_session_directory(record).read_files(&paths)
    }

    /// The stored documents, overlaid with the files in the session directory.
    pub fn read_all_documents(&self, record: &Record) -> Result<BTreeMap<String, String>> {
        let (session_directory, mut documents) =
            (get_session_directory(record), self.database.load_documents(record.task.id)?);
        let mut remaining_bytes = MAX_DETAIL_BYTES;
        for path in record
            .get_session_directory()
            .and_then(|_| session_directory.list_documents().ok())
            .unwrap_or_default()
        {
            if let (1.., Ok(Some(text))) = (remaining_bytes, session_directory.read_file(&path)) {
                remaining_bytes = remaining_bytes.saturating_sub(text.len());
                documents.insert(path, text);
            }
        }
        if let Some(run) = self.database.load_run(record.task.id)? {
            run.derive_pages(&mut documents);
        }
        Ok(documents)
    }

    /// The source file of the document at `path`.
    pub fn find_document_path(&self, record: &Record, path: &str) -> Result<PathBuf> {
        let run = self.database.load_run(record.task.id)?;
        let path = run.as_ref().map_or(path, |run| run.get_source_path(path));
        match self.read_documents(record, vec![path.to_owned()])?.contains_key(path) {
            true => Ok(get_session_directory(record).get_path().join(path)),
            false => Err(Error::not_found(format!("{} has no document {path}.", record.task.id))),
        }
    }

    /// Returns `prompt` if it is shorter than `limit` bytes. Otherwise writes it to a file, and
    /// returns a prompt that references that file.
    pub fn spill_long_prompt(&self, record: &Record, prompt: &str, limit: usize) -> Result<String> {
        if prompt.len() < limit {
            return Ok(prompt.to_owned());
        }
        let (session_directory, name) = (
            get_session_directory(record),
            format!("prompt-{}.md", &crate::text::compute_digest(prompt.as_bytes())[..8]),
        );
        session_directory.write_file(&name, prompt)?;
        Ok(format!(
            "My message is long, so it is in a file. Read all of it, and do what it says: {}",
            session_directory.get_path().join(name).display()
        ))
    }
}

impl CommitListener for SessionFiles {
    fn on_commit(self: Rc<Self>, commit: &Commit) {
        self.write_changes(&commit.record, &commit.change, commit.previous_state);
    }
}
