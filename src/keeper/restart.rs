//! The restart delay of the daemon: zero, with exponential backoff if it keeps exiting at startup.

use std::time::Duration;

/// A daemon with this uptime has started successfully.
const MIN_STABLE_UPTIME: Duration = Duration::from_secs(1);
const BACKOFF_THRESHOLD: u32 = 5;
const INITIAL_DELAY: Duration = Duration::from_millis(50);
/// An agent may depend on a daemon that was able to attach, so its restart delay stays short.
const MAX_ATTACHED_DELAY: Duration = Duration::from_millis(400);
const MAX_DELAY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Backoff {
    early_exit_count: u32,
}

impl Backoff {
    /// Returns the delay after a daemon exits. `uptime` is `None` if it never attached.
    pub fn compute_next_delay(&mut self, uptime: Option<Duration>) -> Duration {
        let is_early = uptime.is_none_or(|uptime| uptime < MIN_STABLE_UPTIME);
        self.early_exit_count = if is_early { self.early_exit_count.saturating_add(1) } else { 0 };
        let max_delay = if uptime.is_some() { MAX_ATTACHED_DELAY } else { MAX_DELAY };
        self.early_exit_count.checked_sub(BACKOFF_THRESHOLD).map_or(Duration::ZERO, |exponent| {
            (INITIAL_DELAY * 2_u32.saturating_pow(exponent)).min(max_delay)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delay_increases_until_daemon_uptime_is_stable() {
        let mut backoff = Backoff::default();
        let delays: Vec<_> =
            (0..99).map(|_| backoff.compute_next_delay(None).as_millis()).collect();
        assert_eq!(delays[..7], [0, 0, 0, 0, 50, 100, 200]);
        assert_eq!(delays[98], MAX_DELAY.as_millis());
        assert_eq!(backoff.compute_next_delay(Some(Duration::ZERO)), MAX_ATTACHED_DELAY);
        assert_eq!(backoff.compute_next_delay(Some(MIN_STABLE_UPTIME)), Duration::ZERO);
    }
}
