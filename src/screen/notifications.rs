//! Notifies the user when a task that no focused client displays starts to need attention.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::{Screen, ScreenEvent};
use crate::protocol::TaskView;
use crate::task::TaskId;

/// Needs within this delay are batched into one notification. A need that clears within it sends
/// none.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(700);
const MIN_NOTIFICATION_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct NotificationBatch {
    tasks: BTreeSet<TaskId>,
    deadline: Option<Instant>,
    last_sent_at: Option<Instant>,
}

impl NotificationBatch {
    pub fn record_new_needs(&mut self, previous: Option<&TaskView>, current: &TaskView) {
        let previous_needs = previous.map_or(&[][..], |previous| &previous.needs);
        if current.needs.iter().any(|need| {
            !previous_needs
                .iter()
                .any(|previous| (previous.kind, previous.terminal) == (need.kind, need.terminal))
        }) {
            self.tasks.insert(current.id);
            let debounce_deadline = Instant::now() + DEBOUNCE_DELAY;
            self.deadline.get_or_insert(
                self.last_sent_at.map_or(debounce_deadline, |last_sent_at| {
                    debounce_deadline.max(last_sent_at + MIN_NOTIFICATION_INTERVAL)
                }),
            );
        }
    }
}

impl Screen {
    /// Returns the next notification deadline.
    pub(super) fn send_due_notifications(&mut self, now: Instant) -> Option<Instant> {
        if self.notifications.deadline.take_if(|deadline| now >= *deadline).is_none() {
            return self.notifications.deadline;
        }
        let ids = std::mem::take(&mut self.notifications.tasks).into_iter();
        let hidden_ids =
            ids.filter(|id| !self.clients.values().any(|client| client.is_viewing_task(*id)));
        let pending_tasks: Vec<_> =
            hidden_ids.filter_map(|id| self.tasks.get(id)).filter(|task| task.needs_you).collect();
        let tasks: Vec<_> = pending_tasks.iter().map(|task| task.id).collect();
        let message = match pending_tasks[..] {
            [] => return None,
            [task] => format!("{} {}: {}", task.id, task.title, task.summary),
            _ => format!(
                "{} tasks need you: {}",
                tasks.len(),
                tasks.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
            ),
        };
        self.notifications.last_sent_at = Some(now);
        self.clients.values_mut().for_each(|client| client.send_notification(&message));
        self.emit_event(ScreenEvent::Notification { tasks, message });
        None
    }
}
