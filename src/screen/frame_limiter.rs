//! Limits the frame rate of a client.

use std::time::{Duration, Instant};

const FRAME_INTERVAL: Duration = Duration::from_millis(16);
/// The number of frames allowed without delay. The response to a key, or a state change, often
/// arrives in several chunks.
const MAX_BURST_FRAMES: u32 = 4;

/// This much continuous output is bulk output. It scrolls too fast to read, and rendering it
/// reduces throughput.
const BULK_OUTPUT_BYTES: usize = 256 << 10;
const BULK_FRAME_INTERVAL: Duration = Duration::from_millis(50);
const IDLE_THRESHOLD: Duration = Duration::from_millis(3);

pub struct FrameLimiter {
    /// Each frame advances this by `FRAME_INTERVAL`. Frames are delayed while it is a full burst
    /// ahead of the current time.
    budget_used_until: Instant,
    last_frame_at: Instant,
    last_output_at: Instant,
    /// The number of bytes since the last idle period or key.
    output_bytes: usize,
}

impl FrameLimiter {
    pub fn new(now: Instant) -> Self {
        Self { budget_used_until: now, last_frame_at: now, last_output_at: now, output_bytes: 0 }
    }

    pub fn record_key(&mut self, now: Instant) {
        (self.budget_used_until, self.output_bytes) = (now, 0);
    }

    pub fn record_output(&mut self, bytes: usize, now: Instant) {
        let previous_bytes =
            if now < self.last_output_at + IDLE_THRESHOLD { self.output_bytes } else { 0 };
        (self.output_bytes, self.last_output_at) = (previous_bytes.saturating_add(bytes), now);
    }

    pub fn record_frame(&mut self, now: Instant) {
        (self.budget_used_until, self.last_frame_at) =
            (self.budget_used_until.max(now) + FRAME_INTERVAL, now);
    }

    pub fn get_next_frame_time(&self) -> Instant {
        let earliest = self
            .budget_used_until
            .checked_sub(FRAME_INTERVAL * (MAX_BURST_FRAMES - 1))
            .unwrap_or(self.last_frame_at);
        if self.output_bytes < BULK_OUTPUT_BYTES {
            return earliest;
        }
        earliest.max(
            (self.last_frame_at + BULK_FRAME_INTERVAL).min(self.last_output_at + IDLE_THRESHOLD),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the frame times in milliseconds, given `bytes` of output in each of the first 150 ms
    /// and a key at `key_time`.
    fn simulate_frame_times(bytes: usize, key_time: Option<u64>) -> Vec<u64> {
        let start = Instant::now();
        let (mut limiter, mut is_stale) = (FrameLimiter::new(start), false);
        let should_draw = |&time: &u64| {
            let now = start + Duration::from_millis(time);
            if key_time == Some(time) {
                limiter.record_key(now);
            }
            if time < 150 {
                limiter.record_output(bytes, now);
                is_stale = true;
            }
            let should_draw = is_stale && limiter.get_next_frame_time() <= now;
            if should_draw {
                limiter.record_frame(now);
                is_stale = false;
            }
            should_draw
        };
        (0..300).filter(should_draw).collect()
    }

    #[test]
    fn steady_output_renders_a_burst_then_one_frame_per_interval() {
        assert_eq!(
            simulate_frame_times(100, None),
            [0, 1, 2, 3, 16, 32, 48, 64, 80, 96, 112, 128, 144, 160]
        );
    }

    #[test]
    fn bulk_output_is_throttled_until_it_ends_or_a_key_arrives() {
        assert_eq!(simulate_frame_times(200 << 10, None), [0, 50, 100, 150]);
        assert_eq!(simulate_frame_times(200 << 10, Some(70)), [0, 50, 70, 120, 152]);
    }
}
