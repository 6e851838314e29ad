//! Puts the user's terminal in raw mode, and restores it.

use std::io::{Write, stdin, stdout};
use std::time::{Duration, Instant};

use crate::error::{Context, Result};
use crate::platform::descriptor::{self, StatusFlags};
use crate::terminal::host_terminal;

/// How long after attaching the responses to the daemon's first queries may still arrive.
const QUERY_RESPONSE_TIMEOUT: Duration = Duration::from_secs(1);
const STATUS_QUERY: &[u8] = b"\x1b[5n";
const STATUS_RESPONSE: &[u8] = b"\x1b[0n";

/// Restores the terminal when dropped, including during a panic.
pub struct RawTerminal {
    flags: StatusFlags,
    entered_at: Instant,
    pub was_drawn_on: bool,
}

impl RawTerminal {
    pub fn enter_raw_mode() -> Result<Self> {
        let flags = descriptor::get_status_flags(stdin()).context("read the terminal's state")?;
        crossterm::terminal::enable_raw_mode().context("put the terminal in raw mode")?;
        Ok(Self { flags, entered_at: Instant::now(), was_drawn_on: true })
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let _ = descriptor::set_status_flags(stdin(), self.flags);
        if self.was_drawn_on {
            let _ = write_stdout(host_terminal::LEAVE_SEQUENCE)
                .map(|()| discard_query_responses(self.entered_at + QUERY_RESPONSE_TIMEOUT));
        }
        let _ = crossterm::terminal::disable_raw_mode();
    }
}

fn write_stdout(bytes: &[u8]) -> std::io::Result<()> {
    stdout().write_all(bytes).and_then(|()| stdout().flush())
}

/// Discards late query responses, so that they do not reach the user's shell. A terminal responds
/// in order, so all have arrived once one more query has its response.
fn discard_query_responses(deadline: Instant) -> Option<()> {
    let get_remaining_time = || deadline.checked_duration_since(Instant::now());
    get_remaining_time()?;
    write_stdout(STATUS_QUERY).ok()?;
    let (mut received, mut byte) = (Vec::new(), [0]);
    while !received.ends_with(STATUS_RESPONSE) {
        let ready = descriptor::is_readable_within(stdin(), get_remaining_time()?);
        (ready && descriptor::read(stdin(), &mut byte).ok() == Some(1))
            .then(|| received.extend(byte))?;
    }
    Some(())
}
