//! Decodes one complete escape sequence. terminput parses the common keys and the mouse; what it
//! lacks (modifyOtherKeys, keyboard layouts, the keypad, rxvt, replies) is parsed here.

use terminput::{Event, KeyCode, KeyEventKind, KeyEventState, KeyModifiers};

use super::key::Origin;
use super::{ColorSlot, Input, Key, Reply};
use crate::terminal::Rgb;

fn parse_number(text: &str) -> Option<u32> {
    text.parse().ok()
}

fn parse_common_key(sequence: &[u8]) -> Option<Key> {
    match Event::parse_from(sequence) {
        Ok(Some(Event::Key(key))) if key.kind != KeyEventKind::Release => {
            Some(Key::new(key.code, key.modifiers))
        }
        _ => None,
    }
}

fn parse_modifiers(parameter: &str) -> Option<KeyModifiers> {
    let bits = parameter.parse::<u8>().ok()?.checked_sub(1)?;
    Some(KeyModifiers::from_bits_truncate(bits))
}

fn to_legacy_input(key: Option<Key>, sequence: &[u8]) -> Option<Input> {
    // In kitty's protocol these sequences also encode Caps Lock and Num Lock, from 64 up, and F1 to
    // F4 have different forms. A legacy program would not recognize them.
    let modifier_bytes =
        sequence.iter().position(|&byte| byte == b';').map(|offset| &sequence[offset + 1..]);
    let is_kitty = modifier_bytes
        .is_some_and(|modifier_bytes| !matches!(modifier_bytes, [_, _] | [b'1', _, _]))
        || matches!(sequence, b"\x1b[P" | b"\x1b[Q" | b"\x1b[S");
    let origin = if is_kitty { Origin::Unspecified } else { Origin::from_legacy_bytes(sequence) };
    key.map(|key| Input::Key(key.with_origin(origin)))
}

pub(super) fn decode_mouse(sequence: &[u8]) -> Option<Input> {
    match Event::parse_from(sequence) {
        Ok(Some(Event::Mouse(mouse))) => Some(Input::Mouse(mouse)),
        _ => None,
    }
}

/// `ESC [ parameters final_byte`
pub(super) fn decode_csi(sequence: &[u8]) -> Option<Input> {
    let (&final_byte, body) = sequence[2..].split_last()?;
    let parameters: Vec<_> = str::from_utf8(body).ok()?.split(';').collect();
    let key = match (&parameters[..], final_byte) {
        ([""], b'I' | b'O') => return Some(Input::Focus(final_byte == b'I')),
        // terminput overflows on a coordinate of 0.
        ([_, col, row], b'M' | b'm') if parse_number(col)? > 0 && parse_number(row)? > 0 => {
            return decode_mouse(sequence);
        }
        (_, b'M' | b'm') => None,
        ([first, rest @ ..], _) if let Some(first) = first.strip_prefix('?') => {
            return decode_reply(first, rest, final_byte).map(Input::Reply);
        }
        (["27", modifier_param, code], b'~') => {
            return decode_modify_other_keys(modifier_param, code).map(Input::Key);
        }
        ([codes, ..], b'u') => return decode_kitty_key(sequence, codes).map(Input::Key),
        ([""], b'E' | b'G') => Some(KeyCode::KeypadBegin.into()),
        (["1", modifier_param], b'E') => {
            Some(Key::new(KeyCode::KeypadBegin, parse_modifiers(modifier_param)?))
        }
        ([""], b'a'..=b'd') => decode_rxvt_arrow(final_byte, KeyModifiers::SHIFT),
        ([code], b'$' | b'^' | b'@') => {
            let modifier_param = match final_byte {
                b'$' => KeyModifiers::SHIFT,
                b'^' => KeyModifiers::CTRL,
                _ => KeyModifiers::SHIFT | KeyModifiers::CTRL,
            };
            parse_common_key(format!("\x1b[{code}~").as_bytes())
                .map(|key| key.with_modifiers(modifier_param))
        }
        _ => parse_common_key(sequence),
    };
    to_legacy_input(key, sequence)
}

/// `ESC O modifiers final_byte`
pub(super) fn decode_ss3(sequence: &[u8]) -> Option<Input> {
    let (&final_byte, modifier_param) = sequence[2..].split_last()?;
    let key = match final_byte {
        b'a'..=b'd' => decode_rxvt_arrow(final_byte, KeyModifiers::CTRL)?,
        // The application keypad adds 64 to its character codes.
        b'M' | b'j'..=b'y' => Key::from_ascii(final_byte - 64),
        b'X' => Key::from_ascii(b'='),
        b'E' => KeyCode::KeypadBegin.into(),
        _ => parse_common_key(&[0x1b, b'O', final_byte])?,
    };
    let modifier_param =
        str::from_utf8(modifier_param).ok().and_then(parse_modifiers).unwrap_or(KeyModifiers::NONE);
    to_legacy_input(Some(key.with_modifiers(modifier_param)), sequence)
}

fn decode_rxvt_arrow(final_byte: u8, added_modifiers: KeyModifiers) -> Option<Key> {
    parse_common_key(&[0x1b, b'[', final_byte.to_ascii_uppercase()])
        .map(|key| key.with_modifiers(added_modifiers))
}

fn decode_modify_other_keys(modifier_param: &str, code: &str) -> Option<Key> {
    let key = match char::from_u32(parse_number(code)?)? {
        '\x08' => KeyCode::Backspace.into(),
        c if c.is_ascii() => Key::from_ascii(c as u8),
        c => KeyCode::Char(c).into(),
    };
    Some(key.with_modifiers(parse_modifiers(modifier_param)?))
}

/// `codes` is `key:shifted:key on a US keyboard`.
fn decode_kitty_key(sequence: &[u8], codes: &str) -> Option<Key> {
    let Ok(Some(Event::Key(event))) = Event::parse_from(sequence) else { return None };
    if event.kind == KeyEventKind::Release || matches!(event.code, KeyCode::Modifier(..)) {
        return None;
    }
    let mut codes = codes.split(':').map(parse_number);
    let (mut number, shifted, latin) =
        (codes.next()??, codes.next().flatten(), codes.next().flatten());
    let mut key = Key::new(event.code, event.modifiers);
    let shift = event.modifiers.contains(KeyModifiers::SHIFT)
        || shifted.is_some_and(|shifted| shifted != number);
    // Ctrl+C must interrupt on a Cyrillic layout too.
    if let Some(latin) = latin.and_then(char::from_u32)
        && number > 0x7f
        && event.modifiers.contains(KeyModifiers::CTRL)
    {
        number = latin.into();
        let effective_modifiers =
            if shift { event.modifiers | KeyModifiers::SHIFT } else { event.modifiers };
        key = Key::new(KeyCode::Char(latin), effective_modifiers);
    }
    Some(key.with_origin(Origin::Kitty {
        number,
        shift,
        num_lock: event.state.contains(KeyEventState::NUM_LOCK),
        keypad: event.state.contains(KeyEventState::KEYPAD),
    }))
}

fn decode_reply(first: &str, rest: &[&str], final_byte: u8) -> Option<Reply> {
    match (first, rest, final_byte) {
        (flags, [], b'u') => flags.parse().ok().map(Reply::KittyKeyboard),
        (_, _, b'c') => Some(Reply::DeviceAttributes),
        ("997", [_], b'n') => Some(Reply::ColorSchemeChanged),
        _ => None,
    }
}

/// `body` is the text between `ESC ]` and its terminator.
pub(super) fn decode_osc(body: &[u8]) -> Option<Input> {
    let (slot, color) = str::from_utf8(body).ok()?.rsplit_once(';')?;
    let slot = match slot {
        "10" => ColorSlot::Foreground,
        "11" => ColorSlot::Background,
        _ => ColorSlot::Ansi(slot.strip_prefix("4;")?.parse().ok()?),
    };
    Some(Input::Reply(Reply::Color(slot, parse_rgb(color)?)))
}

/// Parses X11's `rgb:r/g/b`, with one to four hex digits per channel.
fn parse_rgb(color: &str) -> Option<Rgb> {
    let channels = color.strip_prefix("rgb:").or_else(|| color.strip_prefix("rgba:"))?;
    let mut channels = channels.split('/').map(|digits| {
        let value = u16::from_str_radix(digits, 16).ok().filter(|_| digits.len() <= 4)?;
        let max_value = (1_u32 << (4 * digits.len())) - 1;
        u8::try_from((u32::from(value) * 255 + max_value / 2) / max_value).ok()
    });
    Some([channels.next()??, channels.next()??, channels.next()??])
}
