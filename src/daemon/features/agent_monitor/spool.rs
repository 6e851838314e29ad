//! Applies the hook and exit events in the spool. Code that depends on them drains the spool first.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use tokio::net::UnixDatagram;

use crate::daemon::features::agent_monitor::AgentMonitor;
use crate::error::Result;
use crate::protocol::{Caller, Envelope, Request};
use crate::task::TerminalId;

impl AgentMonitor {
    pub async fn drain_spool_on_wakeup(self: Rc<Self>, wakeup_socket: UnixDatagram) {
        while wakeup_socket.recv(&mut [0]).await.is_ok() {
            self.drain_spool();
        }
    }

    /// Returns false if events remain because the disk is full.
    pub fn drain_spool(self: &Rc<Self>) -> bool {
        self.drain_spool_ignoring_exits(&[])
    }

    /// Ignores the exit events of `lost` terminals, whose agents did not fail.
    pub fn drain_spool_ignoring_exits(self: &Rc<Self>, lost: &[TerminalId]) -> bool {
        let disk_full_count = self.database.disk_full_count();
        let drained = self.spool.borrow_mut().drain(|Envelope { request, caller, .. }| {
            let apply = || match request {
                Request::Hook(hook) => self.handle_hook(&caller, *hook).map(drop),
                Request::AgentExited { status }
                    if !self
                        .tasks
                        .get_caller_terminal(&caller)
                        .is_ok_and(|it| lost.contains(&it)) =>
                {
                    self.record_spooled_exit(&caller, status)
                }
                _ => Ok(()),
            };
            // An event that panics would otherwise crash every later daemon too.
            let applied = catch_unwind(AssertUnwindSafe(apply)).unwrap_or(Ok(()));
            let had_disk_space = self.database.disk_full_count() == disk_full_count;
            if let (Err(error), true) = (applied, had_disk_space) {
                tracing::warn!("A spooled event was rejected: {error}");
            }
            had_disk_space
        });
        drained
            .inspect_err(|error| tracing::warn!("Cannot read the spool: {error}"))
            .unwrap_or(true)
    }

    fn record_spooled_exit(&self, caller: &Caller, status: i32) -> Result<()> {
        let terminal = self.tasks.get_caller_terminal(caller)?;
        let record = self.tasks.get_record(terminal.task)?;
        let session = record.task.get_session(terminal.number).filter(|session| session.is_live());
        if session.is_some_and(|session| caller.is_in_session(session)) {
            self.screen.post_callback(move |screen| drop(screen.handle_agent_exit(terminal)));
        }
        self.launcher.record_agent_exit(caller, status, "")
    }
}
