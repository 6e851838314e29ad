//! Reads agents' transcripts incrementally, for token usage and for events that fire no hook.

use std::fs::File;
use std::io;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::rc::Rc;

use crate::agent;
use crate::agent::Agent;
use crate::daemon::features::agent_monitor::AgentMonitor;
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::services::environment_store::to_utf8_environment;
use crate::daemon::services::jobs::Job;
use crate::error::{Context, Result};
use crate::record::LogCursor;
use crate::task::{Evidence, LogEvent, Signal, TerminalId, Timestamp};

/// A longer line contains a file or an image, and is skipped.
const MAX_LINE_BYTES: u64 = 8 << 20;

impl AgentMonitor {
    pub(super) fn spawn_transcript_reader(self: &Rc<Self>, terminal: TerminalId) {
        let this = Rc::clone(self);
        self.jobs.start(terminal.task, Job::ReadLog(terminal.number), async move {
            if let Err(error) = this.read_transcript(terminal).await {
                tracing::debug!("{terminal}: {error}");
            }
        });
    }

    async fn read_transcript(&self, terminal: TerminalId) -> Result<()> {
        let record = self.tasks.get_record(terminal.task)?;
        let Some(session) = record.task.get_session(terminal.number) else { return Ok(()) };
        let (Some(agent), Some(conversation)) =
            (agent::find_built_in(&session.agent), session.conversation())
        else {
            return Ok(());
        };
        let environment = match session.transcript {
            Some(_) => agent::Environment::new(),
            None => to_utf8_environment(&self.environments.get_environment(terminal.task)),
        };
        let Some(path) =
            agent.get_log_path(conversation, session.transcript.as_deref(), &environment)
        else {
            return Ok(());
        };
        let stored_cursor =
            record.log_cursors.get(&terminal.number).filter(|cursor| cursor.path == path);
        let file = std::fs::metadata(&path).context("read a transcript")?;
        let created =
            file.created().ok().and_then(|at| at.try_into().ok()).map(Timestamp::from_jiff);
        let is_replaced =
            stored_cursor.is_some_and(|it| it.created_at.is_some() && it.created_at != created);
        let is_read = !is_replaced && file.len() == stored_cursor.map_or(0, |cursor| cursor.offset);
        if is_read || !file.is_file() {
            return Ok(());
        }
        let stored_cursor =
            stored_cursor.filter(|cursor| !is_replaced && cursor.offset <= file.len());
        let mut cursor = stored_cursor.cloned().unwrap_or_else(|| LogCursor {
            conversation: conversation.to_owned(),
            path,
            ..LogCursor::default()
        });
        cursor.created_at = created;
        let rewind = (is_replaced && agent.get_profile().rewrites_log).then(|| LogEvent {
            event: "the turn was rewound".to_owned(),
            signal: Signal::Interrupted,
            at: created,
        });
        let read = move || {
            read_new_lines(agent, &mut cursor)
                .map(|log_event| (cursor, log_event))
                .context("read a transcript")
        };
        let (cursor, log_event) = run_blocking(read).await?;
        self.tasks.update_task(terminal.task, |transaction| {
            let Some(now) = transaction
                .record
                .task
                .get_session_mut(terminal.number)
                .filter(|now| now.run_id == session.run_id)
            else {
                return Ok(());
            };
            now.usage = cursor.state.usage;
            // A resumed Gemini reports an empty log at first, so the path alone does not identify
            // the conversation.
            let previous = transaction.record.log_cursors.insert(terminal.number, cursor.clone());
            if let Some(previous) = previous.filter(|previous| {
                previous.path != cursor.path
                    && previous.conversation != cursor.conversation
                    && session.usage == previous.state.usage
            }) {
                transaction.record.task.add_past_usage(previous.state.usage);
            }
            match log_event.into_iter().chain(rewind).max_by_key(|log_event| log_event.at) {
                Some(log_event) => self.workflow.apply_evidence(
                    transaction,
                    terminal.number,
                    Evidence::Log(log_event),
                ),
                None => Ok(()),
            }
        })
    }
}

/// Reads the complete lines after `cursor`, and returns their last event.
fn read_new_lines(agent: &dyn Agent, cursor: &mut LogCursor) -> io::Result<Option<LogEvent>> {
    let mut log = BufReader::new(File::open(&cursor.path)?);
    log.seek(SeekFrom::Start(cursor.offset))?;
    let (mut line, mut last) = (Vec::new(), None);
    loop {
        line.clear();
        let length = log.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
        if line.ends_with(b"\n") {
            last = agent.read_log_line(&mut cursor.state, &String::from_utf8_lossy(&line)).or(last);
        } else if length < MAX_LINE_BYTES {
            return Ok(last);
        }
        cursor.offset += length;
    }
}
