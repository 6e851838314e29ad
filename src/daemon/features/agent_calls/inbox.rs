//! Processes the calls in a task's inbox file, and recreates a deleted session directory.

use std::time::Duration;

use crate::daemon::features::agent_calls::{AgentCalls, CallOrigin};
use crate::daemon::services::session_files::get_session_directory;
use crate::error::Result;
use crate::store::Receipt;
use crate::store::inbox::{Entry, Inbox};
use crate::store::session_directory::MetadataFingerprint;
use crate::task::{TaskId, Timestamp};

const DELETION_GRACE_PERIOD: Duration = Duration::from_millis(750);

#[derive(PartialEq)]
pub(super) enum DirectoryState {
    /// The directory is intact, and has no unprocessed call.
    UpToDate(MetadataFingerprint),
    MissingSince(Timestamp),
}

impl AgentCalls {
    pub fn read_inbox(&self, id: TaskId) {
        if let Err(error) = self.process_inbox(id) {
            tracing::debug!("{id}: {error}");
        }
    }

    /// Processes one batch. `AgentMonitor` polls again for the rest.
    fn process_inbox(&self, id: TaskId) -> Result<()> {
        let record = self.tasks.get_record(id)?;
        if record.get_session_directory().is_none() {
            return Ok(());
        }
        if let Some(worktree) = &record.task.worktree {
            if worktree.is_present() == record.task.is_worktree_missing() {
                self.relocator.spawn_location_update(Some(id), None);
            }
            if !worktree.is_present() {
                return Ok(());
            }
        }
        let session_directory = get_session_directory(&record);
        let (up_to_date, now) =
            (DirectoryState::UpToDate(session_directory.read_fingerprint()), Timestamp::now());
        let set_state = |state| self.directory_states.borrow_mut().insert(id, state);
        let missing_since = match self.directory_states.borrow().get(&id) {
            Some(state) if *state == up_to_date => return Ok(()),
            Some(&DirectoryState::MissingSince(since)) => since,
            _ => now,
        };
        let inbox = Inbox::new(&session_directory);
        let batch = inbox.read_batch(&record.inbox_cursor)?;
        if !session_directory.is_intact() {
            set_state(DirectoryState::MissingSince(missing_since));
            // `git clean` fails on a directory that is written to during its deletion.
            if batch.entries.is_empty() && now.duration_since(missing_since) < DELETION_GRACE_PERIOD
            {
                return Ok(());
            }
            self.session_files.repair_session_directory(&record)?;
        } else if batch.cursor == record.inbox_cursor {
            set_state(up_to_date);
            return Ok(());
        }
        self.directory_states.borrow_mut().remove(&id);
        for entry in batch.entries {
            if !self.database.has_receipt(entry.id.as_str())? {
                inbox.write_reply(&entry.id, &self.process_entry(id, &entry)?)?;
            }
        }
        self.tasks.update_task(id, |transaction| {
            transaction.record.inbox_cursor = batch.cursor;
            Ok(())
        })?;
        inbox.write_cursor(&batch.cursor)
    }

    /// The inner result is the caller's reply.
    fn process_entry(&self, id: TaskId, entry: &Entry) -> Result<Result<String>> {
        let run = Some(entry.token.clone());
        let origin = CallOrigin { run_id: run, attempt: entry.attempt, ..CallOrigin::default() };
        let reply = self.tasks.update_task(id, |transaction| {
            transaction.record.inbox_cursor = entry.cursor;
            self.apply_call(
                transaction,
                self.workflow.load_run(transaction)?,
                &entry.id,
                origin,
                entry.request.clone()?,
            )
        });
        // A rejection also gets a receipt, so that the entry is not applied if it is read again.
        if let Err(error) = &reply {
            self.tasks.update_task(id, |transaction| {
                transaction.record.inbox_cursor = entry.cursor;
                transaction.change.receipt =
                    Some(Receipt { id: entry.id.as_str().to_owned(), expires: None });
                if !entry.has_waiting_caller(transaction.now) {
                    transaction.report_rejected_call(&entry.token, error);
                }
                Ok(())
            })?;
        }
        Ok(reply)
    }
}
