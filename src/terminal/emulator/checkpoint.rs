//! The serialized state of an emulator: a version byte, followed by entries. An entry has a length
//! and a CRC-32, and contains the state except the history, plus the pages that the previous entry
//! lacks. A checkpoint is therefore updated by appending, and if the last entry is truncated, the
//! previous one is used.
//!
//! Fields are stored in the order in which their types declare them. A change to any serialized
//! type of the emulator or the history needs a new version.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use lz4_flex::block::{compress_prepend_size, decompress_size_prepended};
use lz4_flex::frame::FrameDecoder;
use serde::{Deserialize, Serialize};

use super::{Emulator, Interpreter, Reader};
use crate::error::{Error, Result};
use crate::terminal::history::{Page, PageId, SealedPage};

const VERSION: u8 = 2;
/// The state and every page, in one LZ4 frame.
const SINGLE_FRAME_VERSION: u8 = 1;
/// A checkpoint is rewritten once it exceeds twice its initial length plus this many bytes.
const REWRITE_MARGIN_BYTES: usize = 128 << 10;

/// A cheap copy of an emulator's state, from which another thread can build the checkpoint.
#[derive(Default)]
pub struct Snapshot {
    state: Vec<u8>,
    pages: Vec<Arc<SealedPage>>,
    discard_count: u64,
}

#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    /// The range of the previous entry's pages that precede `added`.
    retained: Range<usize>,
    added: Vec<Arc<SealedPage>>,
    #[serde(with = "serde_bytes")]
    state: &'a [u8],
}

impl Snapshot {
    pub fn to_checkpoint(&self) -> Vec<u8> {
        self.append_entry(0..0, vec![VERSION])
    }

    fn append_entry(&self, retained: Range<usize>, mut bytes: Vec<u8>) -> Vec<u8> {
        let (added, state) =
            (self.pages[retained.len()..].to_vec(), compress_prepend_size(&self.state));
        // Serializing to memory does not fail, and `restore` would reject the empty result.
        let body = postcard::to_vec(&Entry { retained, added, state: &state }).unwrap_or_default();
        bytes.extend((body.len() as u64).to_le_bytes());
        bytes.extend(crc32fast::hash(&body).to_le_bytes());
        bytes.extend(body);
        bytes
    }
}

/// Tracks the contents of one stored checkpoint.
#[derive(Default)]
pub struct Journal {
    pages: Vec<PageId>,
    discard_count: u64,
    length: usize,
    initial_length: usize,
}

pub enum JournalUpdate {
    Replace(Vec<u8>),
    Append { offset: usize, bytes: Vec<u8> },
}

impl Journal {
    /// Returns the write that updates the stored checkpoint to `snapshot`. If that write fails,
    /// start a new journal.
    pub fn update(&mut self, snapshot: &Snapshot) -> JournalUpdate {
        let pages = Vec::from_iter(snapshot.pages.iter().map(|page| page.id()));
        let stored = std::mem::replace(&mut self.pages, pages);
        let dropped = stored.iter().take_while(|id| Some(*id) != self.pages.first()).count();
        let retained =
            stored[dropped..].iter().zip(&self.pages).take_while(|(a, b)| a == b).count();
        // Text that was cleared, or shown on the alternate screen, must not remain on disk.
        let has_discarded = std::mem::replace(&mut self.discard_count, snapshot.discard_count)
            != snapshot.discard_count;
        let is_disjoint = retained == 0 && !stored.is_empty();
        let has_grown = self.length > 2 * self.initial_length + REWRITE_MARGIN_BYTES;
        if self.length == 0 || has_discarded || is_disjoint || has_grown {
            let bytes = snapshot.to_checkpoint();
            (self.length, self.initial_length) = (bytes.len(), bytes.len());
            return JournalUpdate::Replace(bytes);
        }
        let (offset, bytes) =
            (self.length, snapshot.append_entry(dropped..dropped + retained, Vec::new()));
        self.length += bytes.len();
        JournalUpdate::Append { offset, bytes }
    }
}

impl Emulator {
    /// Copies all state except the pending replies and events.
    pub fn create_snapshot(&self) -> Snapshot {
        let state = (&self.reader, &self.interpreter, self.interpreter.screen.copy_cells());
        Snapshot {
            state: postcard::to_vec(&state).unwrap_or_default(),
            pages: self.interpreter.screen.history().sealed_pages().cloned().collect(),
            discard_count: self.interpreter.screen.discard_count(),
        }
    }

    pub fn restore(checkpoint: &[u8], history_lines: usize) -> Result<Self> {
        let snapshot = match checkpoint.split_first() {
            Some((&VERSION, entries)) => read_entries(entries),
            Some((&SINGLE_FRAME_VERSION, frame)) => read_single_frame(frame),
            Some((&version, _)) if version > VERSION => {
                return Err(Error::protocol(
                    "The terminal checkpoint is from a newer version of natamux.",
                )
                .with_hint("Upgrade natamux to restore it."));
            }
            _ => None,
        };
        let deserialize = |Snapshot { state, pages, .. }| {
            let (reader, mut interpreter, cells): (Reader, Interpreter, Page) =
                postcard::from_bytes(&state).ok()?;
            interpreter.screen.history_mut().restore_pages(pages);
            interpreter.screen.history_mut().set_line_limit(history_lines);
            interpreter.screen.restore_cells(&cells).then_some(Self { reader, interpreter })
        };
        snapshot
            .and_then(deserialize)
            .ok_or_else(|| Error::io("The terminal checkpoint is corrupt."))
    }
}

fn read_entries(mut bytes: &[u8]) -> Option<Snapshot> {
    let (mut pages, mut state) = (Vec::new(), None);
    while let Some((entry, rest)) = parse_entry(bytes) {
        pages = [pages.get(entry.retained)?, &entry.added].concat();
        (state, bytes) = (Some(entry.state), rest);
    }
    Some(Snapshot { state: decompress_size_prepended(state?).ok()?, pages, discard_count: 0 })
}

fn parse_entry(bytes: &[u8]) -> Option<(Entry<'_>, &[u8])> {
    let (length, bytes) = bytes.split_first_chunk()?;
    let (checksum, bytes) = bytes.split_first_chunk()?;
    let (body, rest) = bytes.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
    let body = Some(body).filter(|body| crc32fast::hash(body) == u32::from_le_bytes(*checksum))?;
    Some((postcard::from_bytes(body).ok()?, rest))
}

fn read_single_frame(frame: &[u8]) -> Option<Snapshot> {
    let mut state = Vec::new();
    FrameDecoder::new(frame).read_to_end(&mut state).ok()?;
    Some(Snapshot { state, ..Snapshot::default() })
}
