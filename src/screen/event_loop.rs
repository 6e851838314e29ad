//! The screen thread's event loop. Each iteration handles client input, reads a bounded amount from
//! each terminal, and then renders.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::pane::ReadOutcome;
use super::read_scheduler::{MAX_READ_BYTES, READ_TIME_SLICE};
use super::{Screen, ScreenCallback, ScreenEvent, TerminalEvent};
use crate::task::TerminalId;
use crate::terminal::{self, host_terminal};

const MAX_CALLS_PER_ITERATION: usize = 64;
const OUTPUT_EVENT_INTERVAL: Duration = Duration::from_secs(1);
/// A hidden terminal frees its grid after this long without output.
const COMPACTION_DELAY: Duration = Duration::from_secs(2);
/// The maximum number of reads in `drain_output`.
const MAX_DRAIN_READS: usize = 256;

pub struct EventLoopState {
    read_buffer: Vec<u8>,
    visible_terminals: Vec<TerminalId>,
    /// The terminals that may have a synchronized frame open.
    synchronizing_terminals: BTreeSet<TerminalId>,
    /// The time of the next search for a terminal to compact.
    compaction_deadline: Option<Instant>,
}

impl EventLoopState {
    pub fn new() -> Self {
        let buffer = vec![0; MAX_READ_BYTES];
        Self {
            read_buffer: buffer,
            visible_terminals: Vec::new(),
            synchronizing_terminals: BTreeSet::new(),
            compaction_deadline: None,
        }
    }

    /// Called when a terminal has changed or may have become hidden.
    pub fn schedule_compaction(&mut self) {
        self.compaction_deadline.get_or_insert_with(|| Instant::now() + COMPACTION_DELAY);
    }
}

impl Screen {
    pub(super) async fn run_event_loop(
        mut self,
        mut callbacks: mpsc::UnboundedReceiver<ScreenCallback>,
    ) {
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        loop {
            let iteration = poll_fn(|cx| {
                let mut made_progress = self.poll_client_inputs(cx);
                for _ in 0..MAX_CALLS_PER_ITERATION {
                    match callbacks.poll_recv(cx) {
                        Poll::Ready(Some(callback)) => {
                            drop(catch_unwind(AssertUnwindSafe(|| callback(&mut self))))
                        }
                        Poll::Ready(None) => return Poll::Ready(false),
                        Poll::Pending => break,
                    }
                    made_progress = true;
                }
                made_progress |= self.poll_terminals(cx);
                let deadline = self.run_timers();
                made_progress |= self.flush_clients(cx);
                // An early timer costs one idle iteration, while resetting it costs a system call.
                if let Some(deadline) = deadline.map(tokio::time::Instant::from_std) {
                    if timer.is_elapsed() || deadline < timer.deadline() {
                        timer.as_mut().reset(deadline);
                    }
                    made_progress |= timer.as_mut().poll(cx).is_ready();
                }
                if made_progress { Poll::Ready(true) } else { Poll::Pending }
            });
            if !tokio::task::coop::unconstrained(iteration).await {
                return;
            }
            // The runtime polls for I/O readiness only between iterations.
            tokio::task::yield_now().await;
        }
    }

    fn poll_terminals(&mut self, cx: &mut Context) -> bool {
        self.read_scheduler.poll_wakeups(cx);
        let mut visible_terminals = std::mem::take(&mut self.event_loop.visible_terminals);
        visible_terminals.clear();
        visible_terminals
            .extend(self.clients.values().flat_map(|client| client.iter_visible_terminals()));
        let mut made_progress = false;
        for &terminal in &visible_terminals {
            made_progress |= self.read_scheduler.is_ready(terminal) && self.poll_terminal(terminal);
        }
        if made_progress {
            self.draw_due_frames();
        }
        let started_at = Instant::now();
        while let Some(terminal) = self
            .read_scheduler
            .select_next_hidden(started_at, |id| !visible_terminals.contains(&id))
        {
            self.poll_terminal(terminal);
            made_progress = true;
            if started_at.elapsed() > READ_TIME_SLICE {
                break;
            }
        }
        self.event_loop.visible_terminals = visible_terminals;
        made_progress
    }

    fn poll_terminal(&mut self, terminal: TerminalId) -> bool {
        let mut made_progress = false;
        if let Some(pane) = self.panes.0.get_mut(&terminal) {
            let modes = pane.emulator.get_input_modes();
            let (outcome, sent) =
                (pane.poll_read(&mut self.event_loop.read_buffer), pane.poll_send());
            if pane.emulator.get_input_modes() != modes {
                self.checkpoints.schedule_urgent_save(terminal);
            }
            made_progress = self.handle_read_outcome(terminal, outcome) || sent;
        }
        if !made_progress {
            self.read_scheduler.mark_idle(terminal);
        }
        made_progress
    }

    /// Reads the available output of `terminal`, in at most `MAX_DRAIN_READS` reads.
    pub(super) fn drain_output(&mut self, terminal: TerminalId) {
        for _ in 0..MAX_DRAIN_READS {
            let outcome = self
                .panes
                .0
                .get_mut(&terminal)
                .map(|pane| pane.read_once(&mut self.event_loop.read_buffer));
            if !outcome.is_some_and(|outcome| self.handle_read_outcome(terminal, outcome)) {
                break;
            }
        }
    }

    /// Dispatches the events that result from `outcome`. Returns `false` if nothing was read.
    fn handle_read_outcome(&mut self, terminal: TerminalId, outcome: ReadOutcome) -> bool {
        let (ReadOutcome::Output(_) | ReadOutcome::Closed, Some(pane)) =
            (&outcome, self.panes.0.get_mut(&terminal))
        else {
            return false;
        };
        if let ReadOutcome::Output(bytes) = outcome {
            let viewers = self.clients.values_mut().filter(|client| client.is_displaying(terminal));
            viewers.for_each(|client| {
                client.renderer.limiter.record_output(bytes, pane.last_output_at)
            });
        }
        let events = pane.emulator.take_events();
        if pane.last_output_event_at.is_none_or(|last_event_at| {
            pane.last_output_at >= last_event_at + OUTPUT_EVENT_INTERVAL
        }) {
            pane.last_output_event_at = Some(pane.last_output_at);
            pane.emulator.compress_idle_history();
            self.emit_event(ScreenEvent::Terminal(terminal, TerminalEvent::Output));
        }
        for event in events {
            let viewers = self.clients.values_mut().filter(|client| client.is_displaying(terminal));
            let terminal_event = match event {
                terminal::EmulatorEvent::Title(title) => TerminalEvent::Title(title),
                terminal::EmulatorEvent::Status(status) => TerminalEvent::Status(status),
                terminal::EmulatorEvent::Bell => {
                    viewers.for_each(|client| client.queue_output(|out| out.push(0x07)));
                    self.mark_unseen_bell(terminal);
                    TerminalEvent::Bell
                }
                terminal::EmulatorEvent::Notification(_) => TerminalEvent::Bell,
                terminal::EmulatorEvent::Clipboard(text) => {
                    viewers.for_each(|client| {
                        client
                            .queue_output(|out| host_terminal::set_clipboard(text.as_bytes(), out))
                    });
                    self.paste_buffer = text;
                    continue;
                }
            };
            self.emit_event(ScreenEvent::Terminal(terminal, terminal_event));
        }
        self.mark_changed(terminal);
        if matches!(outcome, ReadOutcome::Closed) {
            self.emit_event(ScreenEvent::TerminalClosed(terminal));
        }
        true
    }

    /// Runs the expired timers, and returns the earliest remaining deadline.
    fn run_timers(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let timers = [
            self.expire_sync_frames(now),
            self.expire_client_timers(now),
            self.send_due_notifications(now),
            self.poll_foreground_processes(now),
            self.draw_due_frames(),
            self.read_scheduler
                .get_resume_time(|terminal| !self.event_loop.visible_terminals.contains(&terminal)),
            self.checkpoints.save_next_due(&self.panes, now),
            self.compact_idle_terminal(now),
        ];
        timers.into_iter().flatten().min()
    }

    /// Schedules compaction and the synchronized-frame timeout after a change to `terminal`.
    pub(super) fn schedule_timers(&mut self, terminal: TerminalId) {
        self.event_loop.schedule_compaction();
        if self.panes.0.get(&terminal).is_some_and(|pane| pane.get_sync_deadline().is_some()) {
            self.event_loop.synchronizing_terminals.insert(terminal);
        }
    }

    fn expire_sync_frames(&mut self, now: Instant) -> Option<Instant> {
        loop {
            let deadline = |terminal: &TerminalId| self.panes.0.get(terminal)?.get_sync_deadline();
            self.event_loop.synchronizing_terminals.retain(|terminal| deadline(terminal).is_some());
            let (deadline, &terminal) = self
                .event_loop
                .synchronizing_terminals
                .iter()
                .map(|id| (deadline(id), id))
                .min()?;
            if deadline > Some(now) {
                return deadline;
            }
            self.panes.0.get_mut(&terminal)?.end_sync_frame();
            self.handle_read_outcome(terminal, ReadOutcome::Output(0));
        }
    }

    /// Compacts at most one terminal, and returns the next compaction deadline.
    fn compact_idle_terminal(&mut self, now: Instant) -> Option<Instant> {
        if self.event_loop.compaction_deadline.is_some_and(|deadline| deadline <= now) {
            let hidden = self
                .panes
                .0
                .iter_mut()
                .filter(|(id, _)| !self.event_loop.visible_terminals.contains(id));
            let uncompacted = hidden.map(|(_, pane)| pane).filter(|pane| !pane.is_compact());
            self.event_loop.compaction_deadline =
                uncompacted.min_by_key(|pane| pane.last_output_at).map(|pane| {
                    if pane.last_output_at + COMPACTION_DELAY > now {
                        return now + COMPACTION_DELAY;
                    }
                    pane.compact();
                    now
                });
        }
        self.event_loop.compaction_deadline
    }
}
