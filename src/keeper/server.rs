//! The keeper's event loop: it handles the daemon's requests, and restarts the daemon when it
//! exits.

use std::collections::HashMap;
use std::fs::{self, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use super::restart::Backoff;
use super::terminals::{EXIT_POLL_INTERVAL, TerminalRegistry};
use super::wire::{self, Handshake, Request, Response, SpawnConfig, VERSION};
use super::{KeeperPaths, spawn_detached};
use crate::error::{Context, Result};
use crate::platform::descriptor::poll_readable;
use crate::platform::descriptor_limit::with_limit;
use crate::platform::fs::{is_same_file, open_private_file, set_mode};
use crate::platform::ipc::is_peer_same_user;
use crate::platform::signal::{Signal, SignalReceiver};
use crate::platform::unix::{UnixListener, UnixStream};

/// How long a new keeper waits for the daemon that started it.
const FIRST_ATTACH_TIMEOUT: Duration = Duration::from_secs(30);
/// The read and write timeout within a message.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(10);
/// The maximum number of connections that have not sent `Attach`. The oldest is closed first.
const MAX_UNATTACHED_PEERS: usize = 8;

struct Peer {
    socket: UnixStream,
    attached_at: Option<Instant>,
}

#[derive(Default)]
struct Keeper {
    peers: Vec<Peer>,
    terminals: TerminalRegistry,
    blobs: HashMap<String, Vec<u8>>,
    /// From the most recent `Attach` request.
    spawn_config: Option<SpawnConfig>,
    /// The daemons that this keeper spawned and has not reaped.
    daemons: Vec<Child>,
    /// The time at which to restart the daemon, or to exit if that is not possible.
    restart_deadline: Option<Instant>,
    backoff: Backoff,
}

pub fn run_server(paths: KeeperPaths) -> Result<()> {
    let lock_action = format!("lock {}", paths.lock.display());
    let lock = open_private_file(&paths.lock).context(&lock_action)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(()),
        result => result.context(&lock_action)?,
    }
    let listener =
        bind_listener(&paths.socket).context(format!("listen on {}", paths.socket.display()))?;
    let mut sigchld_receiver =
        SignalReceiver::new(&[Signal::ChildStateChange]).context("register the SIGCHLD handler")?;

    let mut keeper = Keeper {
        restart_deadline: Some(Instant::now() + FIRST_ATTACH_TIMEOUT),
        ..Keeper::default()
    };
    let is_lock_current = || is_same_file(&lock, &paths.lock);
    let stopping_peer = keeper
        .run_event_loop(&listener, &mut sigchld_receiver, is_lock_current)
        .context("wait for the daemon")?;

    keeper.terminals.terminate_all();
    // If the directory was recreated, the socket belongs to another keeper.
    if is_lock_current() {
        let _ = fs::remove_file(&paths.socket);
    }
    let _ = lock.unlock();
    if let Some(peer) = stopping_peer {
        let _ = wire::send_message(&peer.socket, &Response::Done, None);
    }
    Ok(())
}

fn bind_listener(path: &Path) -> io::Result<UnixListener> {
    // This process holds the lock, so an existing socket is a stale one from a killed keeper.
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    set_mode(path, 0o600)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

impl Keeper {
    /// Returns when the keeper should exit, with the peer that sent `Stop`, if any.
    fn run_event_loop(
        &mut self,
        listener: &UnixListener,
        sigchld_receiver: &mut SignalReceiver,
        is_lock_current: impl Fn() -> bool,
    ) -> io::Result<Option<Peer>> {
        loop {
            self.reap_daemons();
            if self.restart_deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                let Some(spawn_config) = self.spawn_config.as_ref().filter(|_| is_lock_current())
                else {
                    return Ok(None);
                };
                let start = || spawn_detached(spawn_config.program.as_ref(), &["daemon", "run"]);
                match with_limit(spawn_config.descriptor_limit, start) {
                    Ok(daemon) => self.daemons.push(daemon),
                    Err(_) => self.schedule_restart(None),
                }
            }
            let ready = self.poll_sockets([listener.as_fd(), sigchld_receiver.as_fd()])?;
            for index in (0..self.peers.len()).rev().filter(|index| ready[index + 2]) {
                let result = match wire::receive_message(&self.peers[index].socket) {
                    Ok((Request::Stop, _)) => return Ok(Some(self.peers.remove(index))),
                    Ok((request, fd)) => self.handle_request(index, request, fd),
                    Err(error) => Err(error),
                };
                if result.is_err()
                    && let Some(attached_at) = self.peers.remove(index).attached_at
                {
                    self.schedule_restart(Some(attached_at.elapsed()));
                }
            }
            // These errors are ignored, as exiting would close the terminals. A peer can reconnect.
            if ready[0] {
                let _ = self.accept_peer(listener);
            }
            if ready[1] {
                sigchld_receiver.take_pending();
                self.terminals.reap_children();
            }
        }
    }

    /// Returns the readability of each of `own_fds`, followed by that of each peer.
    fn poll_sockets(&mut self, own_fds: [BorrowedFd<'_>; 2]) -> io::Result<Vec<bool>> {
        let poll_interval = self.terminals.poll_terminating_groups().then_some(EXIT_POLL_INTERVAL);
        let deadline = self
            .restart_deadline
            .map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = poll_interval.into_iter().chain(deadline).min();
        let sockets = own_fds.into_iter().chain(self.peers.iter().map(|peer| peer.socket.as_fd()));
        poll_readable(sockets, timeout)
    }

    fn accept_peer(&mut self, listener: &UnixListener) -> io::Result<()> {
        let (socket, _) = listener.accept()?;
        if !is_peer_same_user(&socket) {
            return Ok(());
        }
        // On macOS a connection inherits the listener's non-blocking mode.
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(MESSAGE_TIMEOUT))?;
        socket.set_write_timeout(Some(MESSAGE_TIMEOUT))?;
        wire::send_message(
            &socket,
            &Handshake { version: VERSION, pid: std::process::id() },
            None,
        )?;
        let mut unattached = (0..self.peers.len()).filter(|&i| self.peers[i].attached_at.is_none());
        if let Some(oldest) = unattached.nth_back(MAX_UNATTACHED_PEERS - 1) {
            self.peers.remove(oldest);
        }
        self.peers.push(Peer { socket, attached_at: None });
        Ok(())
    }

    fn handle_request(
        &mut self,
        peer_index: usize,
        request: Request,
        fd: Option<OwnedFd>,
    ) -> io::Result<()> {
        let socket = &self.peers[peer_index].socket;
        let send_terminal = |terminal| match terminal {
            Ok((pid, master)) => wire::send_message(socket, &Response::Terminal(pid), Some(master)),
            Err(error) => wire::send_message(socket, &Response::Failed(error), None),
        };
        let mut response = Response::Done;
        match request {
            Request::Fetch(key) => return send_terminal(self.terminals.get(&key)),
            Request::Spawn(key, params) => {
                let limit = self
                    .spawn_config
                    .as_ref()
                    .and_then(|spawn_config| spawn_config.descriptor_limit);
                let spawned = self.terminals.spawn(&key, params, limit);
                return send_terminal(spawned.and_then(|()| self.terminals.get(&key)));
            }
            Request::Attach(spawn_config) => {
                self.peers[peer_index].attached_at.get_or_insert_with(Instant::now);
                self.spawn_config = Some(spawn_config);
                self.restart_deadline = None;
            }
            Request::Keys => response = Response::Keys(self.terminals.list_keys()),
            Request::Adopt(key, pid) => {
                if let Err(error) = self.terminals.adopt(key, pid, fd) {
                    response = Response::Failed(error);
                }
            }
            Request::Close(key) => self.terminals.close(&key),
            Request::Paste(key, paste_id, bytes) => {
                let pasted = self.terminals.write_paste(&key, paste_id, &bytes);
                response = pasted.map_or_else(Response::Failed, Response::Pasted);
            }
            Request::LastPaste(key) => {
                response = Response::LastPaste(self.terminals.get_last_paste_id(&key));
            }
            Request::SetBlob(key, bytes) => drop(self.blobs.insert(key, bytes)),
            Request::GetBlob(key) => response = Response::Blob(self.blobs.get(&key).cloned()),
            Request::RemoveBlob(key) => drop(self.blobs.remove(&key)),
            Request::Stop => {}
        }
        wire::send_message(&self.peers[peer_index].socket, &response, None)
    }

    /// A daemon that exits before it attaches causes no disconnect, so its exit is detected here.
    fn reap_daemons(&mut self) {
        let previous_count = self.daemons.len();
        self.daemons.retain_mut(|daemon| matches!(daemon.try_wait(), Ok(None)));
        if previous_count > 0 && self.daemons.is_empty() {
            self.schedule_restart(None);
        }
    }

    fn schedule_restart(&mut self, uptime: Option<Duration>) {
        if self.restart_deadline.is_none()
            && self.peers.iter().all(|peer| peer.attached_at.is_none())
        {
            self.restart_deadline = Some(Instant::now() + self.backoff.compute_next_delay(uptime));
        }
    }
}
