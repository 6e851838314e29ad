//! Saves checkpoints of changed terminals, so that a new daemon can restore them. A dedicated
//! thread writes the files.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{DirEntry, File, read_dir};
use std::io::Read;
use std::panic::catch_unwind;
use std::path::Path;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::Panes;
use super::input_line::InputLine;
use super::pane::Pane;
use crate::data_dir::DataDir;
use crate::error::{Context, Result};
use crate::platform::fs::write_atomically;
use crate::platform::unix::FileExt;
use crate::task::TerminalId;
use crate::terminal::{Emulator, Journal, JournalUpdate, Snapshot};

/// The delay between the first change of an idle terminal and its save.
const SAVE_DELAY: Duration = Duration::from_millis(100);
/// The save interval of a terminal that changes continuously.
const SAVE_INTERVAL: Duration = Duration::from_secs(2);
/// The maximum number of write requests queued for the writer thread.
const QUEUE_CAPACITY: usize = 16;

/// `None` deletes the checkpoint.
type WriteRequest = (TerminalId, Option<PaneSnapshot>);

/// The file format is `input_length` as a little-endian `u64`, followed by the emulator checkpoint.
struct PaneSnapshot {
    input_length: usize,
    snapshot: Snapshot,
}

impl PaneSnapshot {
    fn from_pane(pane: &Pane) -> Self {
        Self { input_length: pane.input_line.length(), snapshot: pane.emulator.create_snapshot() }
    }

    fn write_to_file(&self, path: &Path, journal: &mut Journal) -> Result<()> {
        let input_length = (self.input_length as u64).to_le_bytes();
        match journal.update(&self.snapshot) {
            JournalUpdate::Replace(bytes) => {
                write_atomically(path, &[&input_length, &bytes[..]].concat(), 0o600)
            }
            JournalUpdate::Append { offset, bytes } => {
                let append = |file: File| {
                    file.write_all_at(&bytes, (input_length.len() + offset) as u64)?;
                    file.write_all_at(&input_length, 0)
                };
                (File::options().write(true).open(path).and_then(append))
                    .context(format_args!("write {}", path.display()))
            }
        }
    }
}

fn process_write_requests(requests: mpsc::Receiver<WriteRequest>, data_dir: &DataDir) {
    let mut journals = BTreeMap::new();
    // A write would recreate a data directory that the user has deleted.
    for (terminal, snapshot) in
        requests.into_iter().filter(|_| data_dir.get_screen_directory().exists())
    {
        let (path, mut journal) =
            (data_dir.get_screen_path(terminal), journals.remove(&terminal).unwrap_or_default());
        match snapshot.map(|snapshot| snapshot.write_to_file(&path, &mut journal)) {
            Some(Ok(())) => drop(journals.insert(terminal, journal)),
            Some(Err(error)) => tracing::warn!("{error}"),
            None => drop(std::fs::remove_file(path)),
        }
    }
}

/// The checkpoints of the previous daemon, by file name. Corrupt files are skipped.
pub struct LoadedCheckpoints(BTreeMap<OsString, (Emulator, InputLine)>);

impl LoadedCheckpoints {
    pub fn load(data_dir: &DataDir) -> Self {
        let mut bytes = Vec::new();
        let load_file = |file: DirEntry| {
            bytes.clear();
            File::open(file.path()).ok()?.read_to_end(&mut bytes).ok()?;
            let (input_length, checkpoint) = bytes.split_first_chunk()?;
            let line = InputLine::with_length(u64::from_le_bytes(*input_length).try_into().ok()?);
            let emulator = catch_unwind(|| Emulator::restore(checkpoint, usize::MAX)).ok()?.ok()?;
            Some((file.file_name(), (emulator, line)))
        };
        Self(
            read_dir(data_dir.get_screen_directory())
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(load_file)
                .collect(),
        )
    }

    pub fn take(&mut self, terminal: TerminalId) -> Option<(Emulator, InputLine)> {
        self.0.remove(OsStr::new(&terminal.to_string()))
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

pub struct CheckpointScheduler {
    data_dir: DataDir,
    saved_at: BTreeMap<TerminalId, Instant>,
    deadlines: BTreeMap<TerminalId, Instant>,
    writer: Option<(mpsc::SyncSender<WriteRequest>, JoinHandle<()>)>,
}

impl CheckpointScheduler {
    pub fn start(data_dir: DataDir) -> Result<Self> {
        let (sender, requests) = mpsc::sync_channel::<WriteRequest>(QUEUE_CAPACITY);
        let writer_data_dir = data_dir.clone();
        let thread = std::thread::Builder::new()
            .name("checkpoints".into())
            .spawn(move || process_write_requests(requests, &writer_data_dir))
            .context("start the checkpoint thread")?;
        Ok(Self {
            data_dir,
            saved_at: BTreeMap::new(),
            deadlines: BTreeMap::new(),
            writer: Some((sender, thread)),
        })
    }

    pub fn schedule_save(&mut self, terminal: TerminalId) {
        self.deadlines.entry(terminal).or_insert_with(|| {
            let earliest = Instant::now() + SAVE_DELAY;
            self.saved_at
                .get(&terminal)
                .map_or(earliest, |saved_at| earliest.max(*saved_at + SAVE_INTERVAL))
        });
    }

    /// Ignores `SAVE_INTERVAL`, for state that a repaint does not restore: the input modes, and
    /// whether the input line is empty.
    pub fn schedule_urgent_save(&mut self, terminal: TerminalId) {
        let earliest = Instant::now() + SAVE_DELAY;
        self.deadlines
            .entry(terminal)
            .and_modify(|deadline| *deadline = earliest.min(*deadline))
            .or_insert(earliest);
    }

    pub fn schedule_removal(&mut self, terminal: TerminalId) {
        self.deadlines.insert(terminal, Instant::now());
    }

    /// Saves at most one terminal, and returns the next save deadline.
    pub fn save_next_due(&mut self, panes: &Panes, now: Instant) -> Option<Instant> {
        let (sender, _) = self.writer.as_ref()?;
        let (&terminal, &deadline) =
            self.deadlines.iter().min_by_key(|(_, deadline)| **deadline)?;
        if deadline > now {
            return Some(deadline);
        }
        let snapshot = panes.0.get(&terminal).map(PaneSnapshot::from_pane);
        match snapshot {
            Some(_) => self.saved_at.insert(terminal, now),
            None => self.saved_at.remove(&terminal),
        };
        match sender.try_send((terminal, snapshot)) {
            Ok(()) => self.deadlines.remove(&terminal),
            Err(_) => self.deadlines.insert(terminal, now + SAVE_INTERVAL),
        };
        self.deadlines.values().min().copied()
    }

    /// Blocks while the queue is full, which is acceptable only during shutdown.
    pub fn save_on_shutdown(&mut self, terminal: TerminalId, pane: Pane) {
        if let (Some((sender, _)), Some(_)) = (&self.writer, self.deadlines.remove(&terminal)) {
            let _ = sender.send((terminal, Some(PaneSnapshot::from_pane(&pane))));
        }
        let pending_input = pane.into_pending_input();
        if !pending_input.is_empty() && self.data_dir.get_screen_directory().exists() {
            write_atomically(&self.data_dir.get_unsent_input_path(terminal), &pending_input, 0o600)
                .unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }

    pub fn shut_down(&mut self) {
        if let Some((sender, thread)) = self.writer.take() {
            self.deadlines.keys().for_each(|removed| drop(sender.send((*removed, None))));
            drop(sender);
            let _ = thread.join();
        }
    }
}
