//! The bytes that a non-blocking descriptor has not yet accepted: a program's input, or a client's
//! output. Every method must be given the same descriptor. A write error discards the queue.

use std::io::ErrorKind;
use std::os::fd::{AsFd, OwnedFd};
use std::task::{Context, Poll};

use tokio::io::unix::{AsyncFd, AsyncFdReadyGuard};

use crate::platform::{descriptor, readiness};

#[derive(Default)]
pub struct WriteQueue {
    buffer: Vec<u8>,
    /// The length of the prefix of `buffer` that has been written.
    written_count: usize,
    /// Registered only while the queue is not empty. Otherwise each read at the other end would
    /// wake this thread.
    write_readiness: Option<AsyncFd<OwnedFd>>,
}

impl WriteQueue {
    pub fn len(&self) -> usize {
        self.buffer.len() - self.written_count
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Lets an encoder queue its output without a copy. The caller must only append.
    pub fn get_append_buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.buffer.split_off(self.written_count)
    }

    /// Writes `bytes` directly if the queue is empty. Returns `true` if any of them were queued.
    pub fn write_or_enqueue(&mut self, fd: impl AsFd, bytes: &[u8]) -> bool {
        let written_count = if self.is_empty() && !bytes.is_empty() {
            descriptor::write(fd, bytes).unwrap_or(0)
        } else {
            0
        };
        self.buffer.extend_from_slice(&bytes[written_count..]);
        written_count < bytes.len()
    }

    /// Writes until the queue is empty or a write would block. The allocation is kept.
    pub fn flush(&mut self, fd: impl AsFd) {
        while !self.is_empty() && self.try_write(&fd) {}
    }

    /// As [`Self::flush`], and wakes `cx` when more can be written. Returns `true` if this call
    /// emptied the queue.
    pub fn poll_flush(&mut self, fd: impl AsFd, cx: &mut Context) -> bool {
        while !self.is_empty() {
            self.flush(&fd);
            if self.is_empty() {
                return true;
            }
            self.write_readiness = self.take_registration(&fd);
            match poll_write_ready(self.write_readiness.as_ref(), cx) {
                Some(mut guard) if !guard.ready().is_write_closed() => guard.clear_ready(),
                _ => break,
            }
        }
        false
    }

    /// Writes at most once, so that a long queue does not delay other terminals, and frees the
    /// allocation when it empties the queue. Returns `true` if `fd` was reported writable.
    pub fn poll_write_once(&mut self, fd: impl AsFd, cx: &mut Context) -> bool {
        if self.is_empty() {
            return false;
        }
        let registration = self.take_registration(&fd);
        let is_writable = match poll_write_ready(registration.as_ref(), cx) {
            Some(mut guard) => {
                if !self.try_write(&fd) {
                    guard.clear_ready();
                }
                true
            }
            None => false,
        };
        if self.is_empty() {
            self.buffer = Vec::new();
        } else {
            self.write_readiness = registration;
        }
        is_writable
    }

    fn take_registration(&mut self, fd: impl AsFd) -> Option<AsyncFd<OwnedFd>> {
        self.write_readiness.take().or_else(|| readiness::register_for_writing(fd).ok())
    }

    /// Returns `false` if the write would block.
    fn try_write(&mut self, fd: impl AsFd) -> bool {
        self.written_count += match descriptor::write(fd, &self.buffer[self.written_count..]) {
            Ok(count) => count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
            Err(_) => self.len(),
        };
        // Moving the remainder after every write would take quadratic time for a large paste.
        if self.written_count >= self.len() {
            self.buffer.drain(..std::mem::take(&mut self.written_count));
        }
        if self.is_empty() {
            self.write_readiness = None;
        }
        true
    }
}

fn poll_write_ready<'a>(
    registration: Option<&'a AsyncFd<OwnedFd>>,
    cx: &mut Context,
) -> Option<AsyncFdReadyGuard<'a, OwnedFd>> {
    match registration?.poll_write_ready(cx) {
        Poll::Ready(guard) => guard.ok(),
        Poll::Pending => None,
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, Read};

    use super::*;

    #[test]
    fn partial_writes_preserve_the_byte_order() {
        let (mut reader, writer) = io::pipe().unwrap();
        descriptor::set_nonblocking(&writer, true).unwrap();
        let expected: Vec<u8> = (0..=250).cycle().take(4 << 20).collect();
        let (mut queue, mut received) = (WriteQueue::default(), Vec::new());
        for chunk in expected.chunks(2 << 20) {
            assert!(queue.write_or_enqueue(&writer, chunk));
            while queue.len() > 300_000 {
                let mut buffer = [0; 16 << 10];
                let count = reader.read(&mut buffer).unwrap();
                received.extend(&buffer[..count]);
                queue.flush(&writer);
            }
        }
        drop(writer);
        reader.read_to_end(&mut received).unwrap();
        received.extend(queue.into_bytes());
        assert!(received == expected);
    }

    #[test]
    fn write_error_discards_the_queue() {
        let read_only_file = std::fs::File::open("/dev/null").unwrap();
        let mut queue = WriteQueue::default();
        assert!(queue.write_or_enqueue(&read_only_file, b"input"));
        queue.flush(&read_only_file);
        assert!(queue.is_empty());
    }
}
