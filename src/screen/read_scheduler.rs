//! Selects the next terminal to read and the read size. An iteration visits only ready terminals,
//! so its cost is independent of the number of idle ones.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use crate::task::TerminalId;

/// Hidden terminals are not read for this long after a key. Their programs then block on a full
/// PTY, which frees the CPUs for the echo.
const ECHO_TIMEOUT: Duration = Duration::from_millis(2);
/// The maximum delay of hidden terminals during continuous typing.
const MAX_HIDDEN_DELAY: Duration = Duration::from_millis(20);

/// The target parse time of one read, which bounds the latency that it adds to a key.
pub const READ_TIME_SLICE: Duration = Duration::from_micros(100);
const MIN_READ_BYTES: usize = 256;
pub const MAX_READ_BYTES: usize = 16 << 10;

pub struct ReadScheduler {
    sender: mpsc::UnboundedSender<TerminalId>,
    receiver: mpsc::UnboundedReceiver<TerminalId>,
    ready: BTreeSet<TerminalId>,
    last_hidden: Option<TerminalId>,
    /// The times of the first and the last key since a hidden terminal was read.
    key_times: Option<(Instant, Instant)>,
}

struct TerminalWaker(TerminalId, mpsc::UnboundedSender<TerminalId>);

impl Wake for TerminalWaker {
    fn wake(self: Arc<Self>) {
        let _ = self.1.send(self.0);
    }
}

impl ReadScheduler {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { sender, receiver, ready: BTreeSet::new(), last_hidden: None, key_times: None }
    }

    /// Returns a waker that marks `terminal` as ready.
    pub fn create_waker(&self, terminal: TerminalId) -> Waker {
        Arc::new(TerminalWaker(terminal, self.sender.clone())).into()
    }

    /// Moves woken terminals into `ready`. The next wakeup wakes `cx`.
    pub fn poll_wakeups(&mut self, cx: &mut Context) {
        while let Poll::Ready(Some(terminal)) = self.receiver.poll_recv(cx) {
            self.ready.insert(terminal);
        }
    }

    pub fn is_ready(&self, terminal: TerminalId) -> bool {
        self.ready.contains(&terminal)
    }

    /// A terminal stays ready until a poll finds no work for it.
    pub fn mark_idle(&mut self, terminal: TerminalId) {
        self.ready.remove(&terminal);
    }

    pub fn record_key(&mut self, now: Instant) {
        let recent_keys = self.key_times.filter(|(_, last)| now < *last + MAX_HIDDEN_DELAY);
        self.key_times = Some((recent_keys.map_or(now, |(first, _)| first), now));
    }

    /// Returns the time at which hidden terminals that are paused for an echo are read again.
    pub fn get_resume_time(&self, is_hidden: impl Fn(TerminalId) -> bool) -> Option<Instant> {
        let (first, last) = self.key_times.filter(|_| self.ready.iter().copied().any(is_hidden))?;
        Some((last + ECHO_TIMEOUT).min(first + MAX_HIDDEN_DELAY))
    }

    /// Selects among the ready hidden terminals in round-robin order.
    pub fn select_next_hidden(
        &mut self,
        now: Instant,
        is_hidden: impl Fn(TerminalId) -> bool,
    ) -> Option<TerminalId> {
        if self.get_resume_time(&is_hidden).is_some_and(|resume_time| now < resume_time) {
            return None;
        }
        let later = self.ready.range((self.last_hidden.map_or(Unbounded, Excluded), Unbounded));
        let next = later.chain(&self.ready).copied().find(|terminal| is_hidden(*terminal))?;
        (self.last_hidden, self.key_times) = (Some(next), None);
        Some(next)
    }
}

/// The maximum number of bytes per read of a terminal. Parse cost varies by a factor of 100 with
/// the output, so the limit adapts to the duration of the previous read.
pub struct ReadBudget(usize);

impl ReadBudget {
    pub fn new() -> Self {
        Self(MAX_READ_BYTES / 4)
    }

    pub fn get_byte_limit(&self) -> usize {
        self.0
    }

    pub fn adjust(&mut self, bytes: usize, elapsed: Duration) {
        if elapsed > READ_TIME_SLICE {
            self.0 = (self.0.min(bytes) / 2).max(MIN_READ_BYTES);
        } else if bytes == self.0 && elapsed < READ_TIME_SLICE / 2 {
            self.0 = (self.0 * 2).min(MAX_READ_BYTES);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::{TaskId, TerminalNumber};

    fn create_terminal_id(task: u32) -> TerminalId {
        TerminalId { task: TaskId(task), number: TerminalNumber::FIRST }
    }

    fn create_ready_scheduler(tasks: &[u32]) -> ReadScheduler {
        let mut scheduler = ReadScheduler::new();
        tasks.iter().for_each(|task| scheduler.create_waker(create_terminal_id(*task)).wake());
        scheduler.poll_wakeups(&mut Context::from_waker(Waker::noop()));
        scheduler
    }

    #[test]
    fn ready_hidden_terminals_are_selected_round_robin() {
        let mut scheduler = create_ready_scheduler(&[4, 1, 2, 3, 1]);
        scheduler.mark_idle(create_terminal_id(3));
        let order = [(); 4].map(|()| {
            scheduler.select_next_hidden(Instant::now(), |id| id != create_terminal_id(2))
        });
        assert_eq!(order, [1, 4, 1, 4].map(|task| Some(create_terminal_id(task))));
    }

    #[test]
    fn keys_delay_hidden_terminals_but_never_starve_them() {
        let (mut scheduler, start) = (create_ready_scheduler(&[1]), Instant::now());
        let selected_times = (0..=50).filter(|&time| {
            let now = start + Duration::from_millis(time);
            scheduler.record_key(now);
            scheduler.select_next_hidden(now, |_| true).is_some()
        });
        assert_eq!(Vec::from_iter(selected_times), [20, 41]);
        assert_eq!(scheduler.get_resume_time(|_| true), Some(start + Duration::from_millis(52)));
        assert_eq!(scheduler.get_resume_time(|_| false), None);
    }

    #[test]
    fn read_budget_adapts_to_parse_time() {
        let mut budget = ReadBudget::new();
        for (nanoseconds_per_byte, bytes) in [(1, MAX_READ_BYTES), (300, 256), (30, 2048)] {
            for _ in 0..10 {
                let elapsed =
                    Duration::from_nanos(nanoseconds_per_byte * budget.get_byte_limit() as u64);
                budget.adjust(budget.get_byte_limit(), elapsed);
            }
            assert_eq!(budget.get_byte_limit(), bytes);
        }
    }
}
