//! Finds the end of the first key or report in a byte sequence.

use terminput::{KeyCode, KeyModifiers};

use super::key::Origin;
use super::{Input, Key, decode};

pub(super) const ESC: u8 = 0x1b;
/// Far longer than any key or any reply to natamux's queries.
const SEQUENCE_LIMIT: usize = 256;

/// A byte length, and the input that those bytes decode to, if any.
pub(super) type Token = (usize, Option<Input>);

/// Returns the first token of `bytes`, or `None` if it is incomplete. If `timed_out`, no more bytes
/// are expected: a prefix that is a valid key is returned as one, and an incomplete report is
/// dropped.
pub(super) fn scan_token(bytes: &[u8], timed_out: bool) -> Option<Token> {
    let complete = match bytes {
        [] => return None,
        [ESC] | [ESC, ESC] | [ESC, b'[' | b'O' | b']'] if !timed_out => None,
        [ESC] => scan_character(bytes, true),
        [ESC, b'[', b'M', ..] => bytes.get(..6).map(|report| (6, decode::decode_mouse(report))),
        // The Linux console's F1 to F5.
        [ESC, b'[', b'[', ..] => bytes.get(..4).map(|key| (4, decode::decode_csi(key))),
        [ESC, b'[', _, ..] => scan_control_sequence(bytes, decode::decode_csi),
        [ESC, b'O', b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z', ..] => {
            scan_control_sequence(bytes, decode::decode_ss3)
        }
        [ESC, b']', b'0'..=b'9', ..] => scan_osc(bytes),
        // rxvt and Terminal.app put ESC before an arrow for Alt. Any other ESC ESC is Esc first.
        [ESC, ESC, b'[' | b'O', ..] => {
            Some(apply_alt_prefix(bytes, scan_token(&bytes[1..], timed_out)?))
        }
        [ESC, ESC, ..] => scan_character(bytes, true),
        [ESC, rest @ ..] => Some(apply_alt_prefix(bytes, scan_character(rest, timed_out)?)),
        _ => scan_character(bytes, timed_out),
    };
    complete.or_else(|| (timed_out || bytes.len() > SEQUENCE_LIMIT).then_some((bytes.len(), None)))
}

fn build_key_token(key: Key, sent: &[u8]) -> Token {
    (sent.len(), Some(Input::Key(key.with_origin(Origin::from_legacy_bytes(sent)))))
}

/// Interprets the leading ESC of `bytes` as Alt for the following key, or otherwise as the Esc key.
fn apply_alt_prefix(bytes: &[u8], (len, next): Token) -> Token {
    match next {
        Some(Input::Key(next @ Key { origin: Origin::Legacy { .. }, .. }))
            if !next.get_modifiers().contains(KeyModifiers::ALT) =>
        {
            build_key_token(next.with_modifiers(KeyModifiers::ALT), &bytes[..=len])
        }
        _ => build_key_token(KeyCode::Esc.into(), &[ESC]),
    }
}

fn scan_character(bytes: &[u8], timed_out: bool) -> Option<Token> {
    let first = *bytes.first()?;
    if first.is_ascii() {
        return Some(build_key_token(Key::from_ascii(first), &[first]));
    }
    let window = &bytes[..bytes.len().min(4)];
    let (c, len) = match window.utf8_chunks().next()?.valid().chars().next() {
        Some(c) => (c, c.len_utf8()),
        None if !timed_out && str::from_utf8(window).err()?.error_len().is_none() => return None,
        None => (char::REPLACEMENT_CHARACTER, 1),
    };
    Some(build_key_token(KeyCode::Char(c).into(), &bytes[..len]))
}

fn scan_control_sequence(bytes: &[u8], decode: fn(&[u8]) -> Option<Input>) -> Option<Token> {
    // rxvt ends a shifted key with `$`, which elsewhere is an intermediate byte.
    let is_final_byte = |byte: u8| byte == b'$' && bytes[2].is_ascii_digit();
    let end =
        (2..bytes.len()).find(|&i| !(0x20..0x40).contains(&bytes[i]) || is_final_byte(bytes[i]))?;
    Some(match bytes[end] {
        0x20..0x7f => (end + 1, decode(&bytes[..=end])),
        _ => (end, None),
    })
}

fn scan_osc(bytes: &[u8]) -> Option<Token> {
    let end = 2 + bytes[2..].iter().position(|&byte| byte < 0x20)?;
    let len = match bytes[end..] {
        [ESC] => return None,
        [ESC, b'\\', ..] => end + 2,
        [0x07, ..] => end + 1,
        _ => return Some((end, None)),
    };
    Some((len, decode::decode_osc(&bytes[2..end])))
}
