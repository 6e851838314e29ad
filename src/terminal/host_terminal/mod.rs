//! Output to the user's host terminal. This module does no I/O: it appends bytes to a `Vec`.

mod capabilities;
mod display;
mod glyph;
mod style;
#[cfg(test)]
mod tests;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use capabilities::{ColorDepth, NotificationProtocol};
use crossterm::{Command, QueueableCommand};
pub use display::Display;

use crate::text;

const TEXT_LIMIT: usize = 200;

/// Sets up the terminal. It is idempotent, as each stack is popped before its push.
pub const ENTER_SEQUENCE: &[u8] = concat!(
    "\x18",                              // cancels a sequence that a killed daemon left incomplete
    "\x1b[?2026l\x1b]8;;\x1b\\",         // and its frame and link
    "\x1b[23;0t\x1b[22;0t",              // saves the title
    "\x1b[?1049h",                       // alternate screen
    "\x1b[?7l",                          // no wrapping, so the last cell never scrolls
    "\x1b[?1l\x1b>",                     // normal cursor keys and keypad
    "\x1b[?2004h\x1b[?1004h",            // bracketed paste, focus
    "\x1b[?1003l\x1b[?1002h\x1b[?1006h", // mouse, with drag
    "\x1b[>4;2m",                        // modifyOtherKeys, which tmux and xterm have
    "\x1b[<u\x1b[>5u",                   // kitty keys, with shifted and Latin forms
    "\x1b[?2031h",                       // color scheme reports
)
.as_bytes();

/// Undoes [`ENTER_SEQUENCE`] and any change by a [`Display`], even in the middle of a frame.
pub const LEAVE_SEQUENCE: &[u8] = concat!(
    "\x18\x1b[?2026l\x1b]8;;\x1b\\",
    "\x1b[?2031l\x1b[<u\x1b[>4m",
    "\x1b[?1003l\x1b[?1002l\x1b[?1006l\x1b[?1004l\x1b[?2004l",
    "\x1b[?1049l\x1b[23;0t",
    // Last, as leaving the alternate screen restores what a second `ENTER_SEQUENCE` saved.
    "\x1b[m\x1b[?7h\x1b[0 q\x1b[?25h",
)
.as_bytes();

/// Queries the palette and the kitty keyboard flags, and finally the device attributes.
pub const QUERIES: &[u8] = concat!(
    "\x1b]10;?\x1b\\\x1b]11;?\x1b\\",
    "\x1b]4;0;?\x1b\\\x1b]4;1;?\x1b\\\x1b]4;2;?\x1b\\\x1b]4;3;?\x1b\\",
    "\x1b]4;4;?\x1b\\\x1b]4;5;?\x1b\\\x1b]4;6;?\x1b\\\x1b]4;7;?\x1b\\",
    "\x1b]4;8;?\x1b\\\x1b]4;9;?\x1b\\\x1b]4;10;?\x1b\\\x1b]4;11;?\x1b\\",
    "\x1b]4;12;?\x1b\\\x1b]4;13;?\x1b\\\x1b]4;14;?\x1b\\\x1b]4;15;?\x1b\\",
    "\x1b[?u\x1b[c",
)
.as_bytes();

pub fn set_clipboard(content: &[u8], out: &mut Vec<u8>) {
    out.extend(format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(content)).bytes());
}

/// Rings the bell and shows a desktop notification.
pub fn write_notification(
    protocol: NotificationProtocol,
    title: &str,
    body: &str,
    out: &mut Vec<u8>,
) {
    // A semicolon would start another parameter, or make OSC 9 one of ConEmu's commands.
    let [title, body] =
        [title, body].map(|part| text::to_single_line(part, TEXT_LIMIT).replace(';', ","));
    let command = match protocol {
        NotificationProtocol::BellOnly => return out.push(0x07),
        NotificationProtocol::Osc9 => format!("9;{title}: {body}"),
        NotificationProtocol::Osc99 => format!("99;;{title}: {body}"),
        NotificationProtocol::Osc777 => format!("777;notify;{title};{body}"),
    };
    out.extend(format!("\x07\x1b]{command}\x1b\\").bytes());
}

fn write_command(command: impl Command, out: &mut Vec<u8>) {
    // Writing to a `Vec` cannot fail.
    let _ = out.queue(command);
}
