//! The size, termios settings and job control state of a terminal device.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, OutputModes, QueueSelector};
use serde::{Deserialize, Serialize};

use super::process::from_pid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub cols: u16,
    pub rows: u16,
}

/// `None` if `tty` is not a terminal, or reports a dimension of zero.
pub fn get_size(tty: impl AsFd) -> Option<Size> {
    let size = termios::tcgetwinsize(tty).ok()?;
    (size.ws_col > 0 && size.ws_row > 0).then_some(Size { cols: size.ws_col, rows: size.ws_row })
}

pub fn get_device_path(tty: impl AsFd) -> io::Result<PathBuf> {
    Ok(OsString::from_vec(termios::ttyname(tty, Vec::new())?.into_bytes()).into())
}

/// Opens the device of `tty` again, so that the result has its own file status flags.
pub fn reopen_device(tty: impl AsFd) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(get_device_path(tty)?, flags, Mode::empty())?)
}

/// The pid of the leader of the session that `tty` controls.
pub fn get_session_id(tty: impl AsFd) -> Option<u32> {
    termios::tcgetsid(tty).ok().map(from_pid)
}

/// The process group that receives input: the shell's own pid while it runs no job.
pub fn get_foreground_group(tty: impl AsFd) -> Option<u32> {
    termios::tcgetpgrp(tty).ok().map(from_pid)
}

pub fn discard_unread_input(tty: impl AsFd) -> io::Result<()> {
    Ok(termios::tcflush(tty, QueueSelector::IFlush)?)
}

/// Sets `IUTF8`. Without it, Backspace in canonical mode erases one byte of a character.
pub fn enable_utf8_input(tty: impl AsFd) -> io::Result<()> {
    let mut settings = termios::tcgetattr(&tty)?;
    settings.input_modes |= InputModes::IUTF8;
    Ok(termios::tcsetattr(tty, OptionalActions::Now, &settings)?)
}

/// The termios local modes of a terminal while it was in raw mode.
#[derive(Debug, Clone, Copy)]
pub struct RawModeSnapshot(LocalModes);

impl RawModeSnapshot {
    pub fn capture(tty: impl AsFd) -> io::Result<Self> {
        Ok(Self(termios::tcgetattr(tty)?.local_modes))
    }

    /// Returns `tty` to canonical mode, unless a shell has changed its modes since the capture.
    pub fn restore_canonical_mode(self, tty: impl AsFd) -> io::Result<()> {
        let mut settings = termios::tcgetattr(&tty)?;
        if settings.local_modes != self.0 {
            return Ok(());
        }
        settings.local_modes |=
            LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG | LocalModes::IEXTEN;
        settings.input_modes |= InputModes::ICRNL;
        settings.output_modes |= OutputModes::OPOST;
        Ok(termios::tcsetattr(tty, OptionalActions::Now, &settings)?)
    }
}
