//! Parses input from the host terminal: keys, mouse events, pastes and replies to queries.

mod decode;
pub(super) mod key;
mod names;
mod scan;
#[cfg(test)]
mod tests;

use std::mem;
use std::time::Duration;

pub use key::Key;
use scan::ESC;
pub use terminput::{
    KeyCode, KeyModifiers, MouseButton, MouseEvent as Mouse, MouseEventKind as MouseKind,
    ScrollDirection,
};

use super::{Palette, Rgb};

/// The maximum number of bytes in one paste.
pub const PASTE_LIMIT: usize = 32 << 20;

pub(super) const PASTE_START: &[u8] = b"\x1b[200~";
pub(super) const PASTE_END: &[u8] = b"\x1b[201~";

const ESC_TIMEOUT: Duration = Duration::from_millis(10);
/// For `ESC [` and similar prefixes, which start a report far more often than they are Alt+[.
const INTRODUCER_TIMEOUT: Duration = Duration::from_millis(50);
const REPORT_TIMEOUT: Duration = Duration::from_secs(1);
/// Long, because the rest of a timed-out paste would be interpreted as keys.
const PASTE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Input {
    Key(Key),
    /// Coordinates are zero-based and relative to the entire screen.
    Mouse(Mouse),
    Paste(Vec<u8>),
    /// A paste of more than [`PASTE_LIMIT`] bytes, all of which were dropped.
    PasteTooLarge,
    Focus(bool),
    Reply(Reply),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reply {
    Color(ColorSlot, Rgb),
    /// The active kitty keyboard flags.
    KittyKeyboard(u8),
    /// The reply to the last query, which every terminal supports.
    DeviceAttributes,
    /// The theme changed, so the palette should be queried again.
    ColorSchemeChanged,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColorSlot {
    Foreground,
    Background,
    Ansi(u8),
}

impl ColorSlot {
    pub fn set_color(self, palette: &mut Palette, color: Rgb) {
        match self {
            Self::Foreground => palette.foreground = Some(color),
            Self::Background => palette.background = Some(color),
            Self::Ansi(index) => {
                if let Some(entry) = palette.ansi.get_mut(usize::from(index)) {
                    *entry = Some(color);
                }
            }
        }
    }
}

/// The parser for one client's terminal.
#[derive(Debug, Default)]
pub struct InputParser {
    /// An incomplete sequence or paste.
    buffer: Vec<u8>,
    paste: Option<PasteState>,
    /// The bytes that the last `flush` timed out on, retained in case the remainder arrives late.
    timed_out_prefix: Vec<u8>,
    /// The terminal reports the Esc key as a sequence, so a bare ESC is always the start of one.
    kitty_enabled: bool,
}

#[derive(Debug, Default)]
struct PasteState {
    search_offset: usize,
    too_large: bool,
}

impl InputParser {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Input> {
        let prefix = mem::take(&mut self.timed_out_prefix);
        if is_report_continuation(&prefix, bytes) {
            self.buffer = prefix;
        }
        self.buffer.extend_from_slice(bytes);
        self.parse(false)
    }

    /// Returns how long to wait for more bytes before calling [`flush`](Self::flush), if any are
    /// buffered.
    pub fn get_flush_timeout(&self) -> Option<Duration> {
        match self.buffer[..] {
            _ if self.paste.is_some() => Some(PASTE_TIMEOUT),
            [] => None,
            // Not longer: a terminal's own key bindings can still send a bare ESC.
            [ESC] if self.kitty_enabled => Some(INTRODUCER_TIMEOUT),
            [ESC] | [ESC, ESC] => Some(ESC_TIMEOUT),
            [ESC, _] | [ESC, ESC, _] => Some(INTRODUCER_TIMEOUT),
            _ => Some(REPORT_TIMEOUT),
        }
    }

    /// Parses the buffered bytes as complete input.
    pub fn flush(&mut self) -> Vec<Input> {
        if self.paste.is_some() {
            self.buffer.extend_from_slice(PASTE_END);
        } else if !self.buffer.is_empty() {
            self.timed_out_prefix.clone_from(&self.buffer);
        }
        self.parse(true)
    }

    fn parse(&mut self, timed_out: bool) -> Vec<Input> {
        let mut inputs = Vec::new();
        let mut consumed = 0;
        loop {
            let rest = &self.buffer[consumed..];
            if let Some(paste) = &mut self.paste {
                let end = memchr::memmem::find(&rest[paste.search_offset..], PASTE_END);
                let Some(len) = end.map(|end| paste.search_offset + end) else {
                    paste.search_offset = rest.len().saturating_sub(PASTE_END.len());
                    paste.too_large |= paste.search_offset > PASTE_LIMIT;
                    if paste.too_large {
                        consumed += mem::take(&mut paste.search_offset);
                    }
                    break;
                };
                inputs.push(if paste.too_large || len > PASTE_LIMIT {
                    Input::PasteTooLarge
                } else {
                    Input::Paste(rest[..len].to_vec())
                });
                consumed += len + PASTE_END.len();
                self.paste = None;
            } else if rest.starts_with(PASTE_START) {
                consumed += PASTE_START.len();
                self.paste = Some(PasteState::default());
            } else if let Some((len, mut input)) = scan::scan_token(rest, timed_out) {
                if let Some(Input::Reply(Reply::KittyKeyboard(flags))) = input {
                    self.kitty_enabled = flags & 1 != 0;
                }
                // With kitty flags, `CSI 13 ~` is F3's only form, and a legacy program does not
                // recognize it.
                if let Some(Input::Key(key)) = &mut input
                    && self.kitty_enabled
                    && key.get_code() == KeyCode::F(3)
                {
                    key.origin = key::Origin::Unspecified;
                }
                inputs.extend(input);
                consumed += len;
            } else {
                break;
            }
        }
        if consumed > 0 {
            // Reallocate, to free the memory of a large paste.
            self.buffer = self.buffer[consumed..].to_vec();
        }
        inputs
    }
}

/// Returns `true` if `bytes` continue a report whose `prefix` timed out. Typed input arrives one
/// character per read, so it does not match.
fn is_report_continuation(prefix: &[u8], bytes: &[u8]) -> bool {
    if prefix.is_empty() || bytes.len() < 2 {
        return false;
    }
    let joined = [prefix, &bytes[..bytes.len().min(PASTE_START.len())]].concat();
    joined.starts_with(PASTE_START)
        || matches!(
            joined[..],
            [ESC, b'[', b'<' | b'?', b'0'..=b'9', ..]
                | [ESC, b']', b'4', b';', ..]
                | [ESC, b']', b'1', b'0' | b'1', b';', ..]
        )
}
