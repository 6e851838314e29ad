//! Sends requests to the daemon. It starts a daemon if necessary, and resends a request to the next
//! daemon if one exits before it replies.

use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::output::create_unexpected_reply_error;
use crate::data_dir::{self, DataDir};
use crate::error::{Context, Error, Result};
use crate::platform::fs::ignore_missing;
use crate::platform::process::get_executable_path;
use crate::protocol::{
    Caller, Connection, Envelope, FromReply, Reply, Request, TypedRequest,
    create_unknown_outcome_error,
};

const START_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a keeper has to restart its daemon before a command starts one.
const KEEPER_RESTART_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a client with `StartPolicy::Never` waits for the next daemon.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(20);
/// A request during which this many daemons exited may be the cause of their crashes.
const MAX_ATTEMPTS: usize = 100;

/// Whether to start a daemon if none accepts the connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StartPolicy {
    Always,
    IfKeeperRuns,
    Never,
}

/// Whether to resend a request that got no final reply.
#[derive(Clone, Copy)]
pub enum RetryPolicy {
    Never,
    /// The request fails with an unknown outcome after this many attempts.
    MaxAttempts(usize),
    /// Until the daemon is stopped, which also ends its keeper.
    WhileKeeperRuns,
}

#[derive(Clone, Copy)]
pub struct Options {
    pub start: StartPolicy,
    pub retry: RetryPolicy,
    /// The timeout of a request, over all of its attempts.
    pub timeout: Option<Duration>,
    pub sends_idempotency_key: bool,
    /// If `false`, the request carries the default `Caller`.
    pub sends_caller: bool,
    /// After the final reply, wait until the daemon closes the connection.
    pub waits_for_close: bool,
}

impl Options {
    pub const COMMAND: Self = Self {
        start: StartPolicy::Always,
        retry: RetryPolicy::MaxAttempts(MAX_ATTEMPTS),
        timeout: None,
        sends_idempotency_key: true,
        sends_caller: true,
        waits_for_close: false,
    };
    /// For an operation that the next daemon resumes.
    pub const RESUMABLE: Self = Self { retry: RetryPolicy::WhileKeeperRuns, ..Self::COMMAND };
    /// For a read-only request that lasts across restarts of the daemon.
    pub const SUBSCRIPTION: Self = Self { sends_idempotency_key: false, ..Self::RESUMABLE };
    /// For agents, their hooks and their launch scripts.
    pub const AGENT: Self = Self { start: StartPolicy::Never, ..Self::SUBSCRIPTION };
    pub const SINGLE_ATTEMPT: Self = Self { retry: RetryPolicy::Never, ..Self::AGENT };
    pub const SHUTDOWN: Self = Self {
        start: StartPolicy::IfKeeperRuns,
        sends_idempotency_key: false,
        waits_for_close: true,
        ..Self::COMMAND
    };
}

pub struct Client {
    data: DataDir,
    options: Options,
}

impl Client {
    pub fn new(data: &DataDir, options: Options) -> Self {
        Self { data: data.clone(), options }
    }

    /// Returns a client with `Options::COMMAND`, for the data directory of this process.
    pub fn locate() -> Result<Self> {
        Ok(Self { data: DataDir::locate()?, options: Options::COMMAND })
    }

    pub fn call<R: TypedRequest>(&self, request: R) -> Result<R::Response> {
        self.try_call(request)?.ok_or_else(create_unknown_outcome_error)
    }

    /// Returns `None` if no daemon is left to reply, or `Options::timeout` has elapsed.
    pub fn try_call<R: TypedRequest>(&self, request: R) -> Result<Option<R::Response>> {
        self.stream_replies(request, |reply| Ok(ControlFlow::Break(reply)))
    }

    /// As [`Self::try_call`], but passes each reply to `handle_reply` until that breaks. After a
    /// retry, the replies start again from the first.
    pub fn stream_replies<R: TypedRequest, T>(
        &self,
        request: R,
        mut handle_reply: impl FnMut(R::Response) -> Result<ControlFlow<T>>,
    ) -> Result<Option<T>> {
        self.send_with_retry(&self.build_envelope(request.into_request()), |reply| {
            handle_reply(convert_reply(reply)?)
        })
    }

    /// As [`Self::try_call`], for an `envelope` that may also be written to the spool.
    pub fn send_envelope(&self, envelope: &Envelope) -> Result<Option<()>> {
        self.send_with_retry(envelope, |_| Ok(ControlFlow::Break(())))
    }

    fn build_envelope(&self, request: Request) -> Envelope {
        let caller = match self.options.sends_caller {
            true if request.get_policy().runs_programs => Caller::with_environment(),
            true => Caller::from_current_process(),
            false => Caller::default(),
        };
        match self.options.sends_idempotency_key {
            true => Envelope::new_idempotent(request, caller),
            false => Envelope::new(request, caller),
        }
    }

    fn send_with_retry<T>(
        &self,
        envelope: &Envelope,
        mut handle_reply: impl FnMut(Reply) -> Result<ControlFlow<T>>,
    ) -> Result<Option<T>> {
        let Options { start, retry, timeout, waits_for_close, .. } = self.options;
        let started_at = Instant::now();
        let get_remaining_time = || timeout.map(|it| it.saturating_sub(started_at.elapsed()));
        let (mut attempt_count, mut disconnected_at) = (0, started_at);
        while get_remaining_time() != Some(Duration::ZERO) {
            let connection = match start {
                StartPolicy::Never => Connection::open(&self.data).ok(),
                StartPolicy::IfKeeperRuns if !is_running(&self.data) => break,
                _ => Some(connect_to_daemon(&self.data)?),
            };
            if let Some(mut connection) = connection {
                if let Some(remaining_time) = get_remaining_time() {
                    set_timeout(&connection, remaining_time)?;
                }
                let mut next_reply = connection.try_send_request(envelope);
                while let Some(reply) = next_reply {
                    if let ControlFlow::Break(value) = handle_reply(reply?)? {
                        if waits_for_close {
                            connection.receive();
                        }
                        return Ok(Some(value));
                    }
                    next_reply = connection.receive();
                }
                disconnected_at = Instant::now();
            }
            attempt_count += 1;
            match retry {
                RetryPolicy::MaxAttempts(limit) if attempt_count < limit => {}
                RetryPolicy::MaxAttempts(_) => return Err(create_unknown_outcome_error()),
                RetryPolicy::WhileKeeperRuns
                    if disconnected_at.elapsed() <= RECONNECT_TIMEOUT
                        && is_keeper_running(&self.data) => {}
                RetryPolicy::WhileKeeperRuns | RetryPolicy::Never => break,
            }
            if start == StartPolicy::Never {
                std::thread::sleep(RECONNECT_INTERVAL);
            }
        }
        Ok(None)
    }
}

pub fn convert_reply<T: FromReply>(reply: Reply) -> Result<T> {
    T::from_reply(reply).ok_or_else(create_unexpected_reply_error)
}

fn set_timeout(connection: &Connection, timeout: Duration) -> Result<()> {
    // A socket rejects a timeout of zero.
    let (stream, timeout) = (connection.as_stream(), Some(timeout.max(Duration::from_millis(1))));
    stream.set_read_timeout(timeout).and(stream.set_write_timeout(timeout)).context("set a timeout")
}

/// Whether a keeper is running, which restarts a daemon that has crashed.
fn is_keeper_running(data: &DataDir) -> bool {
    crate::platform::unix::UnixStream::connect(data.get_keeper_socket_path()).is_ok()
}

pub fn is_running(data: &DataDir) -> bool {
    is_keeper_running(data) || Connection::open(data).is_ok()
}

pub fn connect_to_daemon(data: &DataDir) -> Result<Connection> {
    let started_at = Instant::now();
    loop {
        match Connection::open(data) {
            Ok(connection) => return Ok(connection),
            Err(cause)
                if cause.kind() == std::io::ErrorKind::PermissionDenied
                    || started_at.elapsed() > START_TIMEOUT =>
            {
                return Err(cause).context(format_args!(
                    "reach the daemon at {}",
                    data.get_socket_path().display()
                ));
            }
            Err(_) if !is_keeper_running(data) => spawn_daemon(data, &find_own_executable(data)?)?,
            Err(_) if started_at.elapsed() < KEEPER_RESTART_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(5));
            }
            // Not the current executable, which an upgrade may just have replaced.
            Err(_) if data.get_program_path().exists() => {
                spawn_daemon(data, &data.get_program_path())?
            }
            Err(_) => spawn_daemon(data, &find_own_executable(data)?)?,
        }
    }
}

/// The executable of a long-running client may have been deleted.
fn find_own_executable(data: &DataDir) -> Result<PathBuf> {
    let executable =
        ignore_missing(get_executable_path()).context("find the natamux executable")?;
    Ok(executable.unwrap_or_else(|| data.get_program_path()))
}

/// Returns once the new daemon is listening, or has found that another one is.
fn spawn_daemon(data: &DataDir, program: &Path) -> Result<()> {
    let mut daemon = std::process::Command::new(program)
        .args(["daemon", "run"])
        .env(data_dir::DATA_DIRECTORY_VARIABLE, data.root())
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .context("start the daemon")?;
    let mut error_output = String::new();
    if let Some(mut stderr) = daemon.stderr.take() {
        stderr.read_to_string(&mut error_output).context("read the daemon's standard error")?;
    }
    // An attached client outlives many daemons, and must reap them to avoid zombies.
    std::thread::spawn(move || daemon.wait());
    match error_output.trim_end().trim_start_matches("natamux: ") {
        "" => Ok(()),
        error_output => Err(Error::unavailable(error_output)),
    }
}
