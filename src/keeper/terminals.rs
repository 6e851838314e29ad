//! The PTYs that the keeper holds, from spawning a program to terminating its process groups.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use filedescriptor::FileDescriptor;
use portable_pty::{Child, CommandBuilder, PtySize};

use super::wire::SpawnParams;
use crate::error::{Context, Error, Result};
use crate::platform::descriptor_limit::{duplicate_above_reserved, with_limit};
use crate::platform::fs::check_directory_access;
use crate::platform::signal::{Signal, send_group_signal};
use crate::platform::{descriptor, process, tty};

/// The time between SIGHUP and SIGKILL.
const HANGUP_GRACE_PERIOD: Duration = Duration::from_secs(2);
/// How long to poll a killed process group. It never disappears if nothing reaps its orphans.
const KILL_TIMEOUT: Duration = Duration::from_millis(500);
/// Only direct children cause SIGCHLD, so terminating groups are polled at this interval.
pub const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A PTY on macOS accepts about 1 kB per write. The keeper continues the write itself, because the
/// remainder that it returns to the daemon is lost if the daemon crashes.
const PASTE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct TerminalRegistry {
    ptys: BTreeMap<String, (u32, OwnedFd)>,
    last_paste_ids: BTreeMap<String, i64>,
    children: Vec<Box<dyn Child + Send + Sync>>,
    terminating_groups: Vec<(u32, Instant)>,
}

impl TerminalRegistry {
    pub fn list_keys(&self) -> Vec<String> {
        self.ptys.keys().cloned().collect()
    }

    pub fn get(&self, key: &str) -> Result<(u32, BorrowedFd<'_>)> {
        let entry = self.ptys.get(key).map(|(pid, master)| (*pid, master.as_fd()));
        entry.ok_or_else(|| Error::not_found(format!("Terminal {key} does not exist.")))
    }

    pub fn spawn(
        &mut self,
        key: &str,
        params: SpawnParams,
        descriptor_limit: Option<u64>,
    ) -> Result<()> {
        if self.ptys.contains_key(key) {
            return Err(Error::invalid_state(format!("Terminal {key} is already open.")));
        }
        let SpawnParams { argv, cwd, env, size } = params;
        let program = argv
            .first()
            .ok_or_else(|| Error::invalid_input("Cannot start a program: argv is empty."))?;
        let action = format!("start {}", program.display());
        // portable-pty would silently fall back to the home directory.
        check_directory_access(Path::new(&cwd))
            .context(format_args!("{action} in {}", cwd.display()))?;
        let mut command = CommandBuilder::from_argv(argv);
        command.cwd(cwd);
        command.env_clear();
        for (name, value) in env {
            command.env(name, value);
        }
        let size = PtySize { rows: size.rows, cols: size.cols, ..PtySize::default() };
        let pair = portable_pty::native_pty_system().openpty(size).context("open a PTY")?;
        let raw = pair.master.as_raw_fd().ok_or("it has no descriptor").context("open a PTY")?;
        let master = FileDescriptor::dup(&raw).context("store the PTY descriptor")?;
        let master = duplicate_above_reserved(master).context("store the PTY descriptor")?;
        tty::enable_utf8_input(&master).context("configure a PTY")?;
        let child =
            with_limit(descriptor_limit, || pair.slave.spawn_command(command)).context(&action)?;
        let pid = child.process_id().ok_or("it has no process id").context(&action)?;
        self.children.push(child);
        self.ptys.insert(key.into(), (pid, master));
        Ok(())
    }

    pub fn adopt(&mut self, key: String, pid: u32, master: Option<OwnedFd>) -> Result<()> {
        let master = master.ok_or("too many files are open").context("store the PTY descriptor")?;
        // The last paste id is unknown, and no prompt may be delivered twice.
        self.last_paste_ids.insert(key.clone(), i64::MAX);
        self.ptys.insert(
            key,
            (pid, duplicate_above_reserved(master).context("store the PTY descriptor")?),
        );
        Ok(())
    }

    /// Writes as much of `bytes` as the PTY accepts within `PASTE_TIMEOUT`. The daemon has made it non-blocking.
    pub fn write_paste(&mut self, key: &str, paste_id: i64, bytes: &[u8]) -> Result<usize> {
        let written = descriptor::write_with_timeout(self.get(key)?.1, bytes, PASTE_TIMEOUT);
        if written > 0 {
            self.last_paste_ids.insert(key.into(), paste_id);
        }
        Ok(written)
    }

    pub fn get_last_paste_id(&self, key: &str) -> Option<i64> {
        self.last_paste_ids.get(key).copied()
    }

    /// Terminates the session leader and the foreground job. A shell forwards SIGHUP to its other
    /// jobs, so one started with `nohup` keeps running, as in any terminal.
    pub fn close(&mut self, key: &str) {
        let Some((_, master)) = self.ptys.remove(key) else { return };
        self.last_paste_ids.remove(key);
        // The ids are queried from the PTY, since the pid of an exited program may have been
        // reused.
        let leader = tty::get_session_id(&master);
        let foreground = tty::get_foreground_group(&master).filter(|group| Some(*group) != leader);
        for group in leader.into_iter().chain(foreground) {
            let _ = send_group_signal(group, Signal::Hangup);
            let _ = send_group_signal(group, Signal::Continue);
            self.terminating_groups.push((group, Instant::now()));
        }
    }

    pub fn reap_children(&mut self) {
        self.children.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
    }

    /// Kills the groups whose grace period has expired. Returns `true` while any group remains.
    pub fn poll_terminating_groups(&mut self) -> bool {
        self.terminating_groups.retain(|&(group, signaled_at)| {
            let elapsed = signaled_at.elapsed();
            let alive = if elapsed < HANGUP_GRACE_PERIOD {
                process::group_exists(group)
            } else {
                send_group_signal(group, Signal::Kill).is_ok()
            };
            alive && elapsed < HANGUP_GRACE_PERIOD + KILL_TIMEOUT
        });
        !self.terminating_groups.is_empty()
    }

    pub fn terminate_all(&mut self) {
        for key in self.list_keys() {
            self.close(&key);
        }
        while self.poll_terminating_groups() {
            std::thread::sleep(EXIT_POLL_INTERVAL / 4);
            self.reap_children();
        }
    }
}
