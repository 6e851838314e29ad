//! The host terminal. It only reads, so that it is never the bottleneck.

use std::io::{Read, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use filedescriptor::{FileDescriptor, POLLIN, poll, pollfd};
use portable_pty::{Child, CommandBuilder, PtySize, native_pty_system};

use crate::Result;

pub const COLS: u16 = 200;
pub const ROWS: u16 = 50;
/// Only a failing run waits this long.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct HostTerminal {
    child: Box<dyn Child + Send + Sync>,
    master: FileDescriptor,
    descriptor: i32,
    chunk: Vec<u8>,
    /// What has arrived and has not been searched.
    pending_output: Vec<u8>,
    pub started_at: Instant,
}

impl HostTerminal {
    pub fn start(command: &Command) -> Result<Self> {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap_or_default()));
        command.get_current_dir().inspect(|directory| builder.cwd(directory));
        let size = PtySize { rows: ROWS, cols: COLS, ..PtySize::default() };
        let pair = native_pty_system().openpty(size)?;
        let master = FileDescriptor::dup(&pair.master.as_raw_fd().ok_or("There is no PTY.")?)?;
        let (descriptor, chunk) = (std::os::fd::AsRawFd::as_raw_fd(&master), vec![0; 64 << 10]);
        let started_at = Instant::now();
        let child = pair.slave.spawn_command(builder)?;
        Ok(Self { child, master, descriptor, chunk, pending_output: Vec::new(), started_at })
    }

    pub fn get_pid(&self) -> Option<u32> {
        self.child.process_id()
    }

    /// Returns whether any output arrived before `deadline`.
    fn read_chunk(&mut self, deadline: Instant) -> Result<bool> {
        let Some(wait) = deadline.checked_duration_since(Instant::now()) else { return Ok(false) };
        if poll(&mut [pollfd { fd: self.descriptor, events: POLLIN, revents: 0 }], Some(wait))? == 0
        {
            return Ok(false);
        }
        let Ok(count @ 1..) = self.master.read(&mut self.chunk) else {
            let output = self.pending_output.escape_ascii();
            return Err(format!("The program in the terminal has ended: {output}").into());
        };
        self.pending_output.extend_from_slice(&self.chunk[..count]);
        Ok(true)
    }

    /// Reads up to the end of `marker`.
    pub fn wait_for_marker(&mut self, marker: &str) -> Result<()> {
        let (deadline, finder) =
            (Instant::now() + DEFAULT_TIMEOUT, memchr::memmem::Finder::new(marker));
        loop {
            if let Some(offset) = finder.find(&self.pending_output) {
                self.pending_output.drain(..offset + marker.len());
                return Ok(());
            }
            self.pending_output.drain(..self.pending_output.len().saturating_sub(marker.len()));
            if !self.read_chunk(deadline)? {
                return Err(format!("{marker:?} never reached the terminal.").into());
            }
        }
    }

    /// Waits for `duration`, and discards all output until then.
    pub fn discard_output(&mut self, duration: Duration) -> Result<()> {
        let deadline = Instant::now() + duration;
        self.pending_output.clear();
        while self.read_chunk(deadline)? {
            self.pending_output.clear();
        }
        Ok(())
    }

    /// The milliseconds from typing `keys` until all of `markers` have arrived in order.
    pub fn measure_latency(&mut self, keys: impl AsRef<[u8]>, markers: &[&str]) -> Result<f64> {
        let started_at = Instant::now();
        self.master.write_all(keys.as_ref())?;
        markers.iter().try_for_each(|marker| self.wait_for_marker(marker))?;
        Ok(get_elapsed_milliseconds(started_at))
    }
}

pub fn get_elapsed_milliseconds(started_at: Instant) -> f64 {
    started_at.elapsed().as_secs_f64() * 1e3
}

impl Drop for HostTerminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
