//! Tokenizes a program's output into text, control characters and complete escape sequences.
//!
//! It is stateless: an incomplete sequence is left for the next call, so it can be bounded and
//! stored in a checkpoint, unlike the state of vt100's own parser.

pub const ESC: u8 = 0x1b;
/// Longer control strings are ignored. The limit allows a clipboard of 3 MB.
pub const STRING_LIMIT: usize = 4 << 20;
/// Other sequences are ignored past this length.
const SEQUENCE_LIMIT: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    Text(&'a str),
    Control(u8),
    /// The intermediate bytes after `ESC`, and the final byte.
    Escape(&'a str, u8),
    /// The bytes after `ESC [`, and the final byte.
    Csi(&'a str, u8),
    /// The body of an operating system command, and the terminator for its reply.
    Osc(&'a str, &'static str),
    Dcs(&'a str),
    Ignored,
}

/// Returns the first token of `input` and its length, or `None` if it is incomplete.
#[inline(always)]
pub fn parse_token(input: &str) -> Option<(Token<'_>, usize)> {
    let bytes = input.as_bytes();
    match *bytes.first()? {
        ESC => parse_sequence(input),
        byte if byte.is_ascii_control() => Some((Token::Control(byte), 1)),
        _ => {
            let len = measure_text(bytes);
            Some((Token::Text(&input[..len]), len))
        }
    }
}

#[inline]
fn measure_text(bytes: &[u8]) -> usize {
    // Whole chunks are tested with no early exit, which compiles to vector instructions.
    let is_text =
        |chunk: &&[u8; 16]| !chunk.iter().fold(false, |any, b| any | b.is_ascii_control());
    let skipped = 16 * bytes.as_chunks().0.iter().take_while(is_text).count();
    skipped + bytes[skipped..].iter().take_while(|byte| !byte.is_ascii_control()).count()
}

/// Returns the length beyond which the incomplete `sequence` is ignored and need not be buffered.
pub fn get_length_limit(sequence: &str) -> usize {
    if is_control_string(sequence) { STRING_LIMIT } else { SEQUENCE_LIMIT }
}

fn is_control_string(sequence: &str) -> bool {
    matches!(sequence.as_bytes(), [ESC, b']' | b'P' | b'X' | b'^' | b'_' | b'k', ..])
}

/// Returns `true` if the incomplete `sequence` is certainly still incomplete after `suffix`.
pub fn is_string_continuation(sequence: &str, suffix: &str) -> bool {
    is_control_string(sequence) && !suffix.bytes().any(|byte| byte == 7 || is_cancel_byte(byte))
}

fn is_cancel_byte(byte: u8) -> bool {
    matches!(byte, ESC | 0x18 | 0x1a)
}

#[inline(always)]
fn parse_sequence(input: &str) -> Option<(Token<'_>, usize)> {
    let bytes = input.as_bytes();
    let kind = *bytes.get(1)?;
    if is_control_string(input) {
        return parse_control_string(input, kind);
    }
    let (start, lowest_final) = if kind == b'[' { (2, b'@') } else { (1, b'0') };
    let is_final_byte = |byte: &u8| (lowest_final..=b'~').contains(byte) || is_cancel_byte(*byte);
    let end = start + bytes[start..].iter().position(is_final_byte)?;
    Some(match bytes[end] {
        final_byte if is_cancel_byte(final_byte) => (Token::Ignored, end),
        _ if end >= SEQUENCE_LIMIT => (Token::Ignored, end + 1),
        final_byte if kind == b'[' => (Token::Csi(&input[start..end], final_byte), end + 1),
        final_byte => (Token::Escape(&input[start..end], final_byte), end + 1),
    })
}

/// A control string ends before the `ESC` of its terminator, which is then a no-op token.
fn parse_control_string(input: &str, kind: u8) -> Option<(Token<'_>, usize)> {
    let bytes = input.as_bytes();
    let end = 2 + bytes[2..].iter().position(|&b| is_cancel_byte(b) || (b == 7 && kind == b']'))?;
    let body = &input[2..end];
    let token = match (kind, bytes[end]) {
        _ if end >= STRING_LIMIT => Token::Ignored,
        (b']', 7) => Token::Osc(body, "\x07"),
        (b']', ESC) => Token::Osc(body, "\x1b\\"),
        (b'P', ESC) => Token::Dcs(body),
        _ => Token::Ignored,
    };
    Some((token, end + usize::from(bytes[end] == 7)))
}

const MAX_PARAMS: usize = 32;

/// The parsed bytes between `ESC [` and the final byte.
#[derive(Default)]
pub struct Params {
    /// One of `<=>?`, or 0.
    pub private: u8,
    /// Such as the `$` of DECRQM, or 0.
    pub intermediate: u8,
    /// Control characters inside a sequence are executed as if they preceded it.
    pub has_controls: bool,
    values: [u16; MAX_PARAMS],
    len: usize,
    /// A bit for each value that follows a colon.
    subparam_mask: u64,
}

impl Params {
    /// Parses `body` into a default `self`, which is faster than returning a new value. Returns
    /// `None` if `body` is malformed.
    #[inline]
    pub fn parse(&mut self, body: &str) -> Option<()> {
        let mut value = 0u32;
        for (offset, byte) in body.bytes().enumerate() {
            match byte {
                b'0'..=b'9' => value = (value * 10 + u32::from(byte - b'0')).min(0xffff),
                b';' | b':' => {
                    self.push(std::mem::take(&mut value))?;
                    self.subparam_mask |= u64::from(byte == b':') << self.len;
                }
                b'<'..=b'?' if offset == 0 => self.private = byte,
                b' '..=b'/' if self.intermediate == 0 => self.intermediate = byte,
                _ if byte.is_ascii_control() => self.has_controls = true,
                _ => return None,
            }
        }
        self.push(value)
    }

    fn push(&mut self, value: u32) -> Option<()> {
        *self.values.get_mut(self.len)? = value as u16;
        self.len += 1;
        Some(())
    }

    pub fn as_slice(&self) -> &[u16] {
        &self.values[..self.len]
    }

    /// Returns the value at `index`, or 0 if it is missing.
    pub fn get(&self, index: usize) -> u16 {
        self.values.get(index).copied().unwrap_or(0)
    }

    /// Returns the value at `index` as a count or a coordinate, for which 0 means 1.
    pub fn get_count(&self, index: usize) -> u16 {
        self.get(index).max(1)
    }

    /// Returns the colon-separated subparameters of the value at `index`.
    pub fn get_subparams(&self, index: usize) -> &[u16] {
        &self.values[index + 1..][..(self.subparam_mask >> (index + 1)).trailing_ones() as usize]
    }
}
