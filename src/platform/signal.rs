//! Sends and receives signals.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::process::{Signal as Raw, kill_process, kill_process_group};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use super::descriptor::poll_readable;
use super::process::to_pid;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Hangup,
    Interrupt,
    Quit,
    Terminate,
    Kill,
    /// SIGTSTP.
    Suspend,
    Continue,
    ChildStateChange,
    WindowResize,
}

impl Signal {
    fn to_raw(self) -> Raw {
        match self {
            Self::Hangup => Raw::HUP,
            Self::Interrupt => Raw::INT,
            Self::Quit => Raw::QUIT,
            Self::Terminate => Raw::TERM,
            Self::Kill => Raw::KILL,
            Self::Suspend => Raw::TSTP,
            Self::Continue => Raw::CONT,
            Self::ChildStateChange => Raw::CHILD,
            Self::WindowResize => Raw::WINCH,
        }
    }
}

/// Sends `signal` to `pid`, and then SIGCONT so that a stopped process handles it. A process that
/// has exited or belongs to another user is skipped; the next listing shows the result.
pub fn send_signal(pid: u32, signal: Signal) {
    let Some(pid) = to_pid(pid) else { return };
    let _ = kill_process(pid, signal.to_raw()).and_then(|()| kill_process(pid, Raw::CONT));
}

/// Fails if the process group has no member that this process may signal.
pub fn send_group_signal(group_id: u32, signal: Signal) -> io::Result<()> {
    let group = to_pid(group_id).ok_or(io::ErrorKind::InvalidInput)?;
    Ok(kill_process_group(group, signal.to_raw())?)
}

/// Stops this process with SIGSTOP, and returns when it is continued.
pub fn suspend_current_process() -> io::Result<()> {
    signal_hook::low_level::raise(Raw::STOP.as_raw())
}

/// Installs no-op handlers for the job-control and user-defined signals. A child process inherits
/// an ignored signal, but resets a handled one to its default action. portable-pty and the standard
/// library reset the other common signals.
pub fn reset_child_dispositions() -> io::Result<()> {
    [Raw::TSTP, Raw::TTIN, Raw::TTOU, Raw::USR1, Raw::USR2].into_iter().try_for_each(|signal| {
        signal_hook::flag::register(signal.as_raw(), Arc::default()).map(drop)
    })
}

/// Receives signals in place of their default actions. Its descriptor is readable while one is
/// pending.
pub struct SignalReceiver {
    delivery: SignalDelivery<UnixStream, SignalOnly>,
    signals: Vec<Signal>,
}

impl SignalReceiver {
    pub fn new(signals: &[Signal]) -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        let numbers = signals.iter().map(|signal| signal.to_raw().as_raw());
        let delivery = SignalDelivery::with_pipe(reader, writer, SignalOnly, numbers)?;
        Ok(Self { delivery, signals: signals.to_vec() })
    }

    /// Does not block.
    pub fn take_pending(&mut self) -> Vec<Signal> {
        let find_signal =
            |number| self.signals.iter().copied().find(|it| it.to_raw().as_raw() == number);
        self.delivery.pending().filter_map(find_signal).collect()
    }

    /// Blocks until a signal is pending. The result can be empty after a spurious wakeup.
    pub fn wait_for_signals(&mut self) -> io::Result<Vec<Signal>> {
        poll_readable([self.as_fd()], None)?;
        Ok(self.take_pending())
    }
}

impl AsFd for SignalReceiver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.delivery.get_read().as_fd()
    }
}
