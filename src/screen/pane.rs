//! One terminal: its emulator and the PTY of its program.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use tokio::io::unix::AsyncFd;

use super::input_line::InputLine;
use super::read_scheduler::ReadBudget;
use super::write_queue::WriteQueue;
use crate::keeper::PtyHandle;
use crate::platform::pty::Pty;
use crate::platform::readiness;
use crate::terminal::{Emulator, InputModes, Size};

/// The maximum input that is queued for a program that is not reading.
const MAX_PENDING_INPUT_BYTES: usize = 64 << 20;
/// A shorter read (a key, an echo or a prompt) is assumed to have drained the descriptor, which
/// saves a second read.
pub const SHORT_READ_BYTES: usize = 256;
/// A synchronized frame that is still open after this timeout is displayed incomplete.
const SYNC_FRAME_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Pane {
    pub emulator: Emulator,
    pub input_line: InputLine,
    pub last_output_at: Instant,
    /// The time at which `TerminalEvent::Output` was last emitted.
    pub last_output_event_at: Option<Instant>,
    /// Buffers the user's keys between the paste of a prompt and its Enter.
    pub buffered_keys: Option<Vec<u8>>,
    /// The last characters of that prompt, without whitespace.
    pub paste_suffix: String,
    /// The program was started by a previous daemon, so its latest mode changes may be lost.
    pub is_inherited: bool,
    connection: Option<PtyConnection>,
    history_lines: usize,
    /// The id and start time of the open synchronized frame.
    sync_frame: Option<(u64, Instant)>,
    is_compact: bool,
    read_budget: ReadBudget,
    /// Marks this terminal as ready in the read scheduler.
    waker: Waker,
}

struct PtyConnection {
    pid: u32,
    pty: AsyncFd<Pty>,
    pending_input: WriteQueue,
}

pub enum ReadOutcome {
    WouldBlock,
    /// The number of bytes read.
    Output(usize),
    Closed,
}

impl Pane {
    pub fn new(size: Size, history_lines: usize, waker: Waker) -> Self {
        Self {
            emulator: Emulator::new(size, history_lines),
            input_line: InputLine::default(),
            last_output_at: Instant::now(),
            last_output_event_at: None,
            buffered_keys: None,
            paste_suffix: String::new(),
            is_inherited: false,
            connection: None,
            history_lines,
            sync_frame: None,
            is_compact: false,
            read_budget: ReadBudget::new(),
            waker,
        }
    }

    pub fn connect(&mut self, PtyHandle { pid, pty, .. }: PtyHandle) -> io::Result<()> {
        pty.resize(self.emulator.get_size())?;
        let pty = readiness::register_for_reading(pty)?;
        self.connection = Some(PtyConnection { pid, pty, pending_input: WriteQueue::default() });
        self.waker.wake_by_ref();
        Ok(())
    }

    pub fn disconnect(&mut self) {
        (self.connection, self.buffered_keys, self.input_line) = (None, None, InputLine::default());
        self.is_inherited = false;
        self.update_emulator(Emulator::reset_for_new_program);
    }

    /// Bracketed paste stays enabled if the shell is in the foreground, as it sets that mode for
    /// its prompt.
    pub fn reset_modes(&mut self) {
        let bracketed_paste =
            self.emulator.get_input_modes().bracketed_paste && self.is_shell_in_foreground();
        if self.emulator.get_input_modes()
            != (InputModes { bracketed_paste, ..InputModes::default() })
            || self.emulator.get_cursor().is_none()
        {
            self.update_emulator(Emulator::reset_for_new_program);
            self.request_repaint();
        }
    }

    pub fn duplicate_pty_handle(&self, key: String) -> Option<PtyHandle> {
        let program = self.connection.as_ref()?;
        let pty = program.pty.as_fd().try_clone_to_owned().and_then(Pty::new).ok()?;
        Some(PtyHandle { key, pid: program.pid, pty })
    }

    pub fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    pub fn get_foreground_group(&self) -> Option<u32> {
        self.connection.as_ref()?.pty.get_ref().get_foreground_group()
    }

    pub fn is_shell_in_foreground(&self) -> bool {
        self.connection
            .as_ref()
            .is_some_and(|program| self.get_foreground_group() == Some(program.pid))
    }

    pub fn request_repaint(&self) {
        self.connection.as_ref().inspect(|program| drop(program.pty.get_ref().force_repaint()));
    }

    pub fn resize(&mut self, size: Size) {
        self.update_emulator(|emulator| emulator.resize(size));
        self.connection.as_ref().inspect(|program| drop(program.pty.get_ref().resize(size)));
    }

    pub fn process_output(&mut self, output: &[u8]) {
        self.update_emulator(|emulator| emulator.feed(output));
        self.last_output_at = Instant::now();
        let replies = self.emulator.take_replies();
        // Replies are dropped for a program that keeps sending queries without reading.
        if self.count_pending_bytes() < 1 << 20 {
            self.send_input(&replies);
        }
    }

    /// Replaces the emulator with `saved`, from a previous daemon's checkpoint.
    pub fn restore_emulator(&mut self, mut saved: Emulator) {
        saved.set_history_lines(self.history_lines);
        self.update_emulator(|emulator| *emulator = saved);
    }

    /// Returns the time at which the open synchronized frame times out.
    pub fn get_sync_deadline(&self) -> Option<Instant> {
        self.sync_frame.map(|(_, opened_at)| opened_at + SYNC_FRAME_TIMEOUT)
    }

    pub fn end_sync_frame(&mut self) {
        self.update_emulator(Emulator::end_sync_frame);
        self.process_output(&[]);
    }

    pub fn compact(&mut self) {
        self.update_emulator(Emulator::compact);
        self.is_compact = true;
    }

    pub fn is_compact(&self) -> bool {
        self.is_compact
    }

    /// Runs `update` on the emulator. A panic in it resets only this terminal's contents.
    fn update_emulator(&mut self, update: impl FnOnce(&mut Emulator)) {
        let size = self.emulator.get_size();
        if catch_unwind(AssertUnwindSafe(|| update(&mut self.emulator))).is_err() {
            self.emulator = Emulator::new(size, self.history_lines);
            self.request_repaint();
        }
        self.is_compact = false;
        self.sync_frame = self.emulator.get_sync_frame_id().map(|frame_id| {
            let previous = self.sync_frame.filter(|(previous, _)| *previous == frame_id);
            previous.unwrap_or_else(|| (frame_id, Instant::now()))
        });
    }

    /// Reads available output up to the read budget. The kernel returns 4 kB per read, and refills
    /// its buffer only after a read. Each chunk is parsed immediately, concurrently with that
    /// refill.
    pub fn poll_read(&mut self, buffer: &mut [u8]) -> ReadOutcome {
        let (budget, mut total, mut parse_time) =
            (self.read_budget.get_byte_limit(), 0, Duration::ZERO);
        while let Some(PtyConnection { pty, .. }) =
            self.connection.as_ref().filter(|_| total < budget)
            && let Poll::Ready(Ok(mut readiness)) =
                pty.poll_read_ready(&mut Context::from_waker(&self.waker))
        {
            match read_pty(pty.get_ref(), &mut buffer[..budget - total]) {
                ReadOutcome::WouldBlock => readiness.clear_ready(),
                ReadOutcome::Closed => return self.apply_read_outcome(ReadOutcome::Closed, &[]),
                ReadOutcome::Output(count) if total == 0 && count < SHORT_READ_BYTES => {
                    readiness.clear_ready();
                    return self.apply_read_outcome(ReadOutcome::Output(count), buffer);
                }
                ReadOutcome::Output(count) => {
                    let started_at = Instant::now();
                    self.process_output(&buffer[..count]);
                    (total, parse_time) =
                        (total + count, parse_time + (self.last_output_at - started_at));
                }
            }
        }
        if total == 0 {
            return ReadOutcome::WouldBlock;
        }
        self.read_budget.adjust(total, parse_time);
        ReadOutcome::Output(total)
    }

    /// Reads once, without waiting for the runtime to report readiness.
    pub fn read_once(&mut self, buffer: &mut [u8]) -> ReadOutcome {
        let Some(program) = &self.connection else { return ReadOutcome::WouldBlock };
        self.apply_read_outcome(read_pty(program.pty.get_ref(), buffer), buffer)
    }

    fn apply_read_outcome(&mut self, outcome: ReadOutcome, buffer: &[u8]) -> ReadOutcome {
        match outcome {
            ReadOutcome::WouldBlock => {}
            ReadOutcome::Output(count) => self.process_output(&buffer[..count]),
            ReadOutcome::Closed => self.connection = None,
        }
        outcome
    }

    /// Returns `false` if no program is connected or `bytes` would exceed
    /// `MAX_PENDING_INPUT_BYTES`.
    pub fn send_input(&mut self, bytes: &[u8]) -> bool {
        let Some(program) = self
            .connection
            .as_mut()
            .filter(|program| program.pending_input.len() + bytes.len() <= MAX_PENDING_INPUT_BYTES)
        else {
            return false;
        };
        if program.pending_input.write_or_enqueue(&program.pty, bytes) {
            self.waker.wake_by_ref();
        }
        true
    }

    pub fn count_pending_bytes(&self) -> usize {
        self.connection.as_ref().map_or(0, |program| program.pending_input.len())
    }

    /// Returns all input that has not been written to the PTY, including buffered keys.
    pub fn into_pending_input(self) -> Vec<u8> {
        let pending_input =
            self.connection.into_iter().flat_map(|program| program.pending_input.into_bytes());
        pending_input.chain(self.buffered_keys.into_iter().flatten()).collect()
    }

    /// Writes part of the pending input. Returns `true` if the PTY was reported writable.
    pub fn poll_send(&mut self) -> bool {
        let cx = &mut Context::from_waker(&self.waker);
        self.connection
            .as_mut()
            .is_some_and(|program| program.pending_input.poll_write_once(&program.pty, cx))
    }
}

fn read_pty(pty: &Pty, buffer: &mut [u8]) -> ReadOutcome {
    match pty.read(buffer) {
        Ok(count @ 1..) => ReadOutcome::Output(count),
        Err(error) if error.kind() == ErrorKind::WouldBlock => ReadOutcome::WouldBlock,
        Ok(0) | Err(_) => ReadOutcome::Closed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEGIN_SYNC: &str = "\x1b[?2026h";
    const END_SYNC: &str = "\x1b[?2026l";

    fn create_pane(output: &str) -> Pane {
        let mut pane = Pane::new(Size { cols: 20, rows: 4 }, 100, Waker::noop().clone());
        pane.process_output(output.as_bytes());
        pane
    }

    #[test]
    fn emulator_panic_resets_only_the_contents() {
        let mut pane = create_pane("lost");
        pane.update_emulator(|_| panic!("panic in the emulator"));
        pane.process_output(b"later");
        assert_eq!(pane.emulator.get_screen_text(), "later");
    }

    #[test]
    fn sync_timeout_restarts_for_each_frame() {
        let mut pane = create_pane(&format!("{BEGIN_SYNC}one"));
        let first = pane.get_sync_deadline().unwrap();
        while Instant::now() + SYNC_FRAME_TIMEOUT == first {}
        pane.process_output(format!(" more{BEGIN_SYNC}").as_bytes());
        assert_eq!(pane.get_sync_deadline(), Some(first));
        pane.process_output(format!("{END_SYNC}{BEGIN_SYNC}two").as_bytes());
        assert!(pane.get_sync_deadline() > Some(first));
        pane.process_output(END_SYNC.as_bytes());
        assert_eq!(pane.get_sync_deadline(), None);
    }

    #[test]
    fn restored_open_frame_times_out() {
        let saved =
            create_pane(&format!("{BEGIN_SYNC}half")).emulator.create_snapshot().to_checkpoint();
        let mut pane = create_pane("");
        pane.restore_emulator(Emulator::restore(&saved, 100).unwrap());
        assert!(pane.get_sync_deadline().is_some());
        pane.end_sync_frame();
        assert_eq!(
            (pane.get_sync_deadline(), pane.emulator.get_screen_text().as_str()),
            (None, "half")
        );
    }
}
