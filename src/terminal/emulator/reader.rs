//! Converts arbitrarily split bytes into tokens for the interpreter.
//!
//! It buffers an incomplete character, escape sequence or synchronized frame. The screen therefore
//! shows the last complete frame, even if the next started in the same read.

use serde::{Deserialize, Serialize};

use super::interpreter::{Interpreter, is_query};
use super::token::{self, Token};

/// A larger frame is applied without buffering.
const MAX_BUFFERED_FRAME_BYTES: usize = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Reader {
    partial_char: Vec<u8>,
    pending: String,
    /// While `pending` is an open frame: the length of the prefix that is known not to end it.
    frame_scan_offset: Option<usize>,
    #[serde(skip)]
    sync_frame_count: u64,
}

impl Reader {
    pub fn feed(&mut self, bytes: &[u8], interpreter: &mut Interpreter) {
        let previous_len = self.pending.len();
        self.decode_utf8(bytes);
        let (old, new) = self.pending.split_at(previous_len);
        if self.frame_scan_offset.is_none() && token::is_string_continuation(old, new) {
            self.truncate_pending();
        } else {
            self.process_tokens(interpreter);
        }
    }

    pub fn sync_frame_count(&self) -> u64 {
        self.sync_frame_count
    }

    pub fn is_buffering_frame(&self) -> bool {
        self.frame_scan_offset.is_some()
    }

    /// Applies the buffered part of an open frame.
    pub fn flush_frame(&mut self, interpreter: &mut Interpreter) {
        if self.frame_scan_offset.take().is_some() {
            self.process_tokens(interpreter);
        }
    }

    fn decode_utf8(&mut self, bytes: &[u8]) {
        let joined;
        let mut rest = bytes;
        if !self.partial_char.is_empty() {
            joined = [&std::mem::take(&mut self.partial_char), bytes].concat();
            rest = &joined;
        }
        let is_partial = |tail: &&[u8]| {
            str::from_utf8(tail)
                .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
        };
        let tails = (1..=rest.len().min(3)).map(|len| &rest[rest.len() - len..]);
        self.partial_char = tails.into_iter().find(is_partial).unwrap_or_default().to_vec();
        let complete = &rest[..rest.len() - self.partial_char.len()];
        match simdutf8::basic::from_utf8(complete) {
            Ok(text) => self.pending.push_str(text),
            Err(_) => self.pending.push_str(&String::from_utf8_lossy(complete)),
        }
    }

    fn process_tokens(&mut self, interpreter: &mut Interpreter) {
        if let Some(scan_offset) = self.frame_scan_offset {
            self.frame_scan_offset = scan_open_frame(&self.pending, scan_offset);
        }
        let mut rest = self.pending.as_str();
        while self.frame_scan_offset.is_none()
            && let Some((token, len)) = token::parse_token(rest)
        {
            let may_open =
                matches!(token, Token::Csi(_, b'h')) && !interpreter.is_sync_frame_open();
            interpreter.apply_token(token);
            rest = &rest[len..];
            if may_open && interpreter.is_sync_frame_open() {
                self.sync_frame_count += 1;
                self.frame_scan_offset = scan_open_frame(rest, 0);
            }
        }
        if rest.len() < self.pending.len() {
            self.pending = rest.to_owned();
        }
        if self.frame_scan_offset.is_none() {
            self.truncate_pending();
        }
    }

    fn truncate_pending(&mut self) {
        self.pending
            .truncate(self.pending.ceil_char_boundary(token::get_length_limit(&self.pending)));
    }
}

/// Scans `frame` from `scan_offset`. Returns the new offset, or `None` if the frame must be
/// applied.
fn scan_open_frame(frame: &str, mut scan_offset: usize) -> Option<usize> {
    while let Some(text_len) = memchr::memchr(token::ESC, frame.as_bytes().get(scan_offset..)?) {
        scan_offset += text_len;
        let Some((token, len)) = token::parse_token(&frame[scan_offset..]) else {
            return (frame.len() <= MAX_BUFFERED_FRAME_BYTES).then_some(scan_offset);
        };
        let ends_frame = match token {
            Token::Csi(body, b'l') => body.contains("2026"),
            _ => token == Token::Escape("", b'c'),
        };
        if ends_frame || is_query(token) {
            return None;
        }
        scan_offset += len;
    }
    (frame.len() <= MAX_BUFFERED_FRAME_BYTES).then_some(frame.len())
}
