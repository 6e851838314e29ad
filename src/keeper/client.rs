//! The daemon's client for the keeper. Every call blocks.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use super::wire::{self, Handshake, Request, Response, SpawnConfig, SpawnParams, VERSION};
use super::{KeeperPaths, spawn_detached};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::platform::descriptor::is_readable_within;
use crate::platform::descriptor_limit::get_original_limit;
use crate::platform::ipc::is_peer_same_user;
use crate::platform::pty::Pty;
use crate::platform::unix::UnixStream;
use crate::terminal::Size;

const STARTUP_TIMEOUT: Duration = Duration::from_secs(10);
/// The most bytes of one paste that the keeper writes. The daemon writes the remainder.
const MAX_PASTE_BYTES: usize = 64 << 10;

/// A PTY that the keeper holds open, even after its program exits, until `close_terminal`.
#[derive(Debug)]
pub struct PtyHandle {
    pub key: String,
    pub pid: u32,
    pub pty: Pty,
}

/// Dropping a client without [`stop_keeper`](Self::stop_keeper) makes the keeper start a new
/// daemon.
#[derive(Debug)]
pub struct KeeperClient {
    socket: UnixStream,
    pid: u32,
}

impl KeeperClient {
    /// Starts a keeper if none is running. It inherits this process's environment and working
    /// directory.
    pub fn connect(paths: &KeeperPaths) -> Result<Self> {
        let (socket, Handshake { version, pid }) = establish_connection(paths)?;
        if version != VERSION {
            return Err(Error::protocol(format!(
                "The running keeper is from another version of natamux (protocol {version}, expected {VERSION})."
            ))
            .with_hint(format!(
                "Finish your work with that version, or terminate its terminals with `kill {pid}`."
            )));
        }
        let mut client = Self { socket, pid };
        client.set_program(&paths.program)?;
        Ok(client)
    }

    /// The keeper's process id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Returns `true` if the keeper has closed the connection, as happens when it exits.
    pub fn is_disconnected(&self) -> bool {
        is_readable_within(&self.socket, Duration::ZERO)
    }

    /// Sets the executable that the next daemon is started from.
    pub fn set_program(&mut self, program: &Path) -> Result<()> {
        self.set_spawn_config(program, get_original_limit())
    }

    pub(super) fn set_spawn_config(
        &mut self,
        program: &Path,
        descriptor_limit: Option<u64>,
    ) -> Result<()> {
        self.send_command(&Request::Attach(SpawnConfig {
            program: program.into(),
            descriptor_limit,
        }))
    }

    pub fn list_terminals(&mut self) -> Result<Vec<PtyHandle>> {
        let (Response::Keys(keys), _) = self.send_request(&Request::Keys, None)? else {
            return Err(build_unexpected_response_error());
        };
        keys.iter().map(|key| self.request_terminal(key, &Request::Fetch(key.clone()))).collect()
    }

    /// Starts `argv` in a new PTY, with `env` as its entire environment.
    pub fn spawn_terminal(
        &mut self,
        key: &str,
        argv: Vec<OsString>,
        cwd: &Path,
        env: Vec<(OsString, OsString)>,
        size: Size,
    ) -> Result<PtyHandle> {
        self.request_terminal(
            key,
            &Request::Spawn(key.into(), SpawnParams { argv, cwd: cwd.into(), env, size }),
        )
    }

    /// Transfers to this keeper an open PTY whose previous keeper has exited.
    pub fn adopt_terminal(&mut self, handle: &PtyHandle) -> Result<()> {
        self.send_request(&Request::Adopt(handle.key.clone(), handle.pid), Some(handle.pty.as_fd()))
            .map(drop)
    }

    /// Sends SIGHUP and returns. Processes that ignore it are killed after a grace period.
    pub fn close_terminal(&mut self, key: &str) -> Result<()> {
        self.send_command(&Request::Close(key.into()))
    }

    /// Writes a prefix of `bytes` to terminal `key`, and returns its length. A daemon cannot write
    /// and record the write atomically, but the next daemon can query the keeper for `paste_id`.
    pub fn write_paste(&mut self, key: &str, paste_id: i64, bytes: &[u8]) -> Result<usize> {
        let prefix = bytes[..bytes.len().min(MAX_PASTE_BYTES)].to_vec();
        match self.send_request(&Request::Paste(key.into(), paste_id, prefix), None)? {
            (Response::Pasted(count), _) => Ok(count),
            _ => Err(build_unexpected_response_error()),
        }
    }

    pub fn get_last_paste_id(&mut self, key: &str) -> Result<Option<i64>> {
        match self.send_request(&Request::LastPaste(key.into()), None)? {
            (Response::LastPaste(paste_id), _) => Ok(paste_id),
            _ => Err(build_unexpected_response_error()),
        }
    }

    /// Stores `bytes` under `key`, in the keeper's memory only.
    pub fn set_blob(&mut self, key: &str, bytes: Vec<u8>) -> Result<()> {
        self.send_command(&Request::SetBlob(key.into(), bytes))
    }

    pub fn get_blob(&mut self, key: &str) -> Result<Option<Vec<u8>>> {
        match self.send_request(&Request::GetBlob(key.into()), None)? {
            (Response::Blob(bytes), _) => Ok(bytes),
            _ => Err(build_unexpected_response_error()),
        }
    }

    pub fn remove_blob(&mut self, key: &str) -> Result<()> {
        self.send_command(&Request::RemoveBlob(key.into()))
    }

    /// Terminates every terminal and the keeper, and returns once a new keeper can start.
    pub fn stop_keeper(&mut self) -> Result<()> {
        self.send_command(&Request::Stop)
    }

    fn request_terminal(&mut self, key: &str, request: &Request) -> Result<PtyHandle> {
        let (Response::Terminal(pid), Some(master)) = self.send_request(request, None)? else {
            return Err(build_unexpected_response_error());
        };
        Ok(PtyHandle { key: key.into(), pid, pty: Pty::new(master).context("configure a PTY")? })
    }

    fn send_command(&mut self, request: &Request) -> Result<()> {
        self.send_request(request, None).map(drop)
    }

    fn send_request(
        &mut self,
        request: &Request,
        fd: Option<BorrowedFd<'_>>,
    ) -> Result<(Response, Option<OwnedFd>)> {
        let response = wire::send_message(&self.socket, request, fd)
            .and_then(|()| wire::receive_message(&self.socket));
        match response.context_as(ErrorKind::Unavailable, "communicate with the keeper process")? {
            (Response::Failed(error), _) => Err(error),
            response => Ok(response),
        }
    }
}

/// Between calls, the descriptor becomes readable only when the keeper has exited.
impl AsFd for KeeperClient {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn build_unexpected_response_error() -> Error {
    Error::protocol("Unexpected response from the keeper process.")
        .with_hint("Too many files may be open: close some terminals, or raise `ulimit -Hn`.")
}

fn connect_with_handshake(path: &Path) -> std::io::Result<(UnixStream, Handshake)> {
    let socket = UnixStream::connect(path)?;
    if !is_peer_same_user(&socket) {
        return Err(std::io::Error::other("the socket belongs to another user"));
    }
    socket.set_read_timeout(Some(STARTUP_TIMEOUT))?;
    let (handshake, _) = wire::receive_message(&socket)?;
    socket.set_read_timeout(None)?;
    Ok((socket, handshake))
}

fn establish_connection(paths: &KeeperPaths) -> Result<(UnixStream, Handshake)> {
    let mut candidate = None;
    let connection = connect_or_start(paths, &mut candidate);
    if let Some(mut child) = candidate {
        if connection.as_ref().is_ok_and(|(_, handshake)| handshake.pid == child.id()) {
            thread::Builder::new().spawn(move || child.wait()).context("start a thread")?;
        } else {
            // The candidate may not have tried the lock yet. If the keeper that replied stopped
            // first, the candidate would acquire the lock and run as a keeper that no daemon
            // requested.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
    connection
}

/// Stores in `candidate` the last keeper process that it spawned, unless that has been reaped.
fn connect_or_start(
    paths: &KeeperPaths,
    candidate: &mut Option<Child>,
) -> Result<(UnixStream, Handshake)> {
    let deadline = Instant::now() + STARTUP_TIMEOUT;
    loop {
        let cause = match connect_with_handshake(&paths.socket) {
            Ok(connection) => return Ok(connection),
            Err(cause) => cause,
        };
        // Exit status 0 means that the lock was held, possibly by a keeper that is stopping.
        let status = candidate.as_mut().map(Child::try_wait).transpose();
        let status = status.context("wait for the keeper")?.flatten();
        if status.is_some_and(|status| !status.success()) || Instant::now() > deadline {
            let socket = paths.socket.display();
            return Err(Error::unavailable(format!(
                "Cannot connect to the keeper at {socket}: {cause}"
            ))
            .with_hint(format!("Run `{} keeper` to see why.", paths.program.display())));
        }
        if candidate.is_none() || status.is_some() {
            *candidate = Some(spawn_detached(&paths.program, &["keeper"])?);
        }
        thread::sleep(Duration::from_millis(1));
    }
}
