//! The file to which hooks append their events, so that a hook neither waits for a daemon nor needs
//! one.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use super::{Envelope, encode_line};
use crate::data_dir::DataDir;
use crate::platform::fs::open_private_file;
use crate::platform::unix::{MetadataExt, UnixDatagram};

/// Above this size, further entries are rejected.
const MAX_SPOOL_BYTES: u64 = 16 << 20;
/// A truncated spool keeps its first newline: ext4 flushes a file that is truncated to zero length.
const EMPTY_LENGTH: u64 = 1;

pub struct Spool {
    path: PathBuf,
    file: File,
    /// The entries before this offset have been applied.
    applied_offset: u64,
}

impl Spool {
    /// Fails if no daemon has ever run, because it does not create the data directory.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        Ok(Self { file: open_private_file(&path)?, path, applied_offset: 0 })
    }

    /// Appends `envelope`, and wakes the daemon if one is running.
    pub fn append_and_notify(data: &DataDir, envelope: &Envelope) -> io::Result<()> {
        Self::open(data.get_spool_path())?.append_entry(envelope)?;
        let _ = UnixDatagram::unbound().and_then(|wakeup_socket| {
            wakeup_socket.set_nonblocking(true)?;
            wakeup_socket.send_to(b"\n", data.get_wakeup_socket_path())
        });
        Ok(())
    }

    fn append_entry(mut self, envelope: &Envelope) -> io::Result<()> {
        let line = encode_line(envelope).map_err(io::Error::other)?;
        // The lock only prevents the daemon from truncating the file. Appends do not interleave.
        self.file.lock_shared()?;
        if self.file.metadata()?.len() > MAX_SPOOL_BYTES {
            return Err(io::ErrorKind::StorageFull.into());
        }
        // The leading newline terminates any partial line of a killed writer.
        self.file.write_all(&[b"\n", &line[..]].concat())
    }

    /// Passes each new entry to `apply`, which returns whether it accepted it. Returns true if all
    /// were accepted. After a crash, the entries since the last truncation are replayed.
    pub fn drain(&mut self, mut apply: impl FnMut(Envelope) -> bool) -> io::Result<bool> {
        let metadata = self.file.metadata()?;
        if metadata.nlink() == 0 {
            *self = Self::open(self.path.clone())?;
        } else if metadata.len() <= EMPTY_LENGTH {
            return Ok(true);
        }
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(self.applied_offset))?;
        self.file.read_to_end(&mut bytes)?;
        let lines = bytes.split_inclusive(|byte| *byte == b'\n');
        for line in lines.filter(|line| line.ends_with(b"\n")) {
            if line.len() > 1 && !Envelope::parse(line).map_or(true, &mut apply) {
                return Ok(false);
            }
            self.applied_offset += line.len() as u64;
        }
        // A hook that holds the lock will send another wakeup.
        if self.file.try_lock().is_ok() {
            self.truncate_if_applied().and(self.file.unlock())?;
        }
        Ok(true)
    }

    fn truncate_if_applied(&mut self) -> io::Result<()> {
        if self.applied_offset > EMPTY_LENGTH && self.file.metadata()?.len() == self.applied_offset
        {
            self.file.set_len(EMPTY_LENGTH)?;
            self.applied_offset = EMPTY_LENGTH;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Caller, Request};

    fn push(path: &std::path::Path, status: i32) {
        let envelope = Envelope::new(Request::AgentExited { status }, Caller::default());
        Spool::open(path.into()).unwrap().append_entry(&envelope).unwrap();
    }

    /// The statuses for which `accepts` returned true.
    fn drain(spool: &mut Spool, mut accepts: impl FnMut(i32) -> bool) -> Vec<i32> {
        let mut accepted = Vec::new();
        let apply = |envelope: Envelope| {
            let Request::AgentExited { status } = envelope.request else { panic!() };
            accepts(status).then(|| accepted.push(status)).is_some()
        };
        spool.drain(apply).unwrap();
        accepted
    }

    #[test]
    fn each_entry_is_applied_once_and_in_order() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("spool");
        let mut spool = Spool::open(path.clone()).unwrap();
        (1..4).for_each(|status| push(&path, status));
        assert_eq!(drain(&mut spool, |status| status < 2), [1]);
        let append_concurrently = |status| {
            push(&path, status + 2);
            true
        };
        assert_eq!(drain(&mut spool, append_concurrently), [2, 3]);
        open_private_file(&path).unwrap().write_all(b"\n{\"cut short").unwrap();
        assert_eq!(drain(&mut spool, |_| true), [4, 5]);
        push(&path, 6);
        assert_eq!(drain(&mut spool, |_| true), [6]);
        assert_eq!(std::fs::read(&path).unwrap(), b"\n");

        std::fs::remove_file(&path).unwrap();
        push(&path, 7);
        assert_eq!(drain(&mut spool, |_| true), [7]);
    }
}
