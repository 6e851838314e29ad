//! The master side of a pseudoterminal.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;
use std::{io, thread};

use rustix::io::Errno;
use rustix::termios::{Winsize, tcgetwinsize, tcsetwinsize};

use super::descriptor;
use super::tty::{self, Size};

/// Long enough for a busy program to read the size before it changes back.
const SIZE_RESTORE_DELAY: Duration = Duration::from_millis(150);
/// A width in pixels that marks a size as temporary, so that a real resize is never undone.
const TEMPORARY_SIZE_MARKER: u16 = 1;

/// Reads and writes never block: they fail with `WouldBlock`.
#[derive(Debug)]
pub struct Pty(OwnedFd);

impl Pty {
    pub fn new(master: OwnedFd) -> io::Result<Self> {
        descriptor::set_nonblocking(&master, true)?;
        Ok(Self(master))
    }

    /// Returns 0 once no process has the slave side open.
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match descriptor::read(self, buffer) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => Ok(0),
            result => result,
        }
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        descriptor::write(self, bytes)
    }

    pub fn resize(&self, size: Size) -> io::Result<()> {
        let size = Winsize { ws_row: size.rows, ws_col: size.cols, ws_xpixel: 0, ws_ypixel: 0 };
        Ok(tcsetwinsize(self, size)?)
    }

    pub fn get_foreground_group(&self) -> Option<u32> {
        tty::get_foreground_group(self)
    }

    /// Makes the program repaint, by briefly reducing the width by one column. SIGWINCH alone is
    /// insufficient, because Node reports a resize only if the size differs.
    pub fn force_repaint(&self) -> io::Result<()> {
        let size = tcgetwinsize(self)?;
        if size.ws_xpixel != TEMPORARY_SIZE_MARKER && size.ws_col > 1 {
            tcsetwinsize(
                self,
                Winsize { ws_col: size.ws_col - 1, ws_xpixel: TEMPORARY_SIZE_MARKER, ..size },
            )?;
        }
        let pty = Self(self.0.try_clone()?);
        let restore = move || {
            thread::sleep(SIZE_RESTORE_DELAY);
            if let Ok(Winsize { ws_col, ws_row, ws_xpixel: TEMPORARY_SIZE_MARKER, .. }) =
                tcgetwinsize(&pty)
            {
                let _ = pty.resize(Size { cols: ws_col + 1, rows: ws_row });
            }
        };
        thread::Builder::new().spawn(restore).map(drop)
    }
}

impl AsFd for Pty {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Pty {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
