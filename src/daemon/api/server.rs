//! The daemon's socket: one request on each connection.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::Interest;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::daemon::api::attach::Attachments;
use crate::daemon::api::authentication::Authenticator;
use crate::daemon::api::authorization::authorize;
use crate::daemon::api::dispatch::Dispatcher;
use crate::daemon::api::idempotency::Deduplicator;
use crate::daemon::features::Features;
use crate::daemon::features::agent_monitor::AgentMonitor;
use crate::daemon::features::task_queries::TaskQueries;
use crate::daemon::services::Services;
use crate::daemon::services::task_store::TaskStore;
use crate::error::{Context, Error, Result};
use crate::platform::ipc;
use crate::protocol::{
    AgentAccess, Envelope, MAX_MESSAGE_BYTES, Reply, Request, Response, create_too_large_error,
    encode_line,
};
use crate::task::Principal;

const CONNECTION_LIMIT: usize = 2_000;

/// The most connections without a complete request. A new one evicts the oldest.
const IDLE_CONNECTION_LIMIT: usize = 500;

/// A connection without a complete request is closed after this long.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// A request to shut down, with the connection that sent it.
pub enum ShutdownRequest {
    Stop(Peer),
    Restart(Peer),
}

pub struct Peer {
    stream: UnixStream,
    buffer: Vec<u8>,
    descriptors: Vec<OwnedFd>,
}

impl Peer {
    /// The next line; `None` once the peer has disconnected. Cancellation safe.
    pub async fn read_line(&mut self) -> Result<Option<Vec<u8>>> {
        let (mut scanned_length, mut chunk) = (0, [0; 8 << 10]);
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.buffer[scanned_length..]) {
                let rest = self.buffer.split_off(scanned_length + end + 1);
                return Ok(Some(std::mem::replace(&mut self.buffer, rest)));
            }
            scanned_length = self.buffer.len();
            if scanned_length >= MAX_MESSAGE_BYTES {
                return Err(create_too_large_error());
            }
            let receive =
                || ipc::receive_with_descriptors(&self.stream, &mut chunk, &mut self.descriptors);
            match self.stream.async_io(Interest::READABLE, receive).await {
                Ok(0) | Err(_) => return Ok(None),
                Ok(count) => self.buffer.extend_from_slice(&chunk[..count]),
            }
            self.descriptors.truncate(1);
        }
    }

    pub fn take_descriptor(&mut self) -> Option<OwnedFd> {
        self.descriptors.pop()
    }

    pub async fn send_reply(&self, result: Result<Reply>) -> Result<()> {
        let line = encode_line(&Response::from(result))?;
        let mut rest = &line[..];
        while !rest.is_empty() {
            let write = || ipc::send_with_descriptors(&self.stream, rest, &[]);
            rest =
                &rest[self.stream.async_io(Interest::WRITABLE, write).await.context("reply")?..];
        }
        Ok(())
    }

    /// Runs `work`, unless the peer disconnects first.
    async fn run_while_connected<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        let disconnect = async {
            while self
                .stream
                .async_io(Interest::READABLE, || self.stream.try_read(&mut [0; 256]))
                .await
                .is_ok_and(|count| count > 0)
            {}
        };
        tokio::select! {
            biased;
            result = future => result,
            () = disconnect => Err(Error::interrupted("The client disconnected.")),
        }
    }
}

pub struct Server {
    monitor: Rc<AgentMonitor>,
    queries: Rc<TaskQueries>,
    tasks: Rc<TaskStore>,
    authenticator: Rc<Authenticator>,
    dispatcher: Rc<Dispatcher>,
    attachments: Rc<Attachments>,
    deduplicator: Rc<Deduplicator>,
}

impl Server {
    pub fn new(
        services: &Services,
        features: &Features,
        authenticator: &Rc<Authenticator>,
        dispatcher: &Rc<Dispatcher>,
        attachments: &Rc<Attachments>,
        deduplicator: &Rc<Deduplicator>,
    ) -> Rc<Self> {
        Rc::new(Self {
            monitor: Rc::clone(&features.monitor),
            queries: Rc::clone(&features.queries),
            tasks: Rc::clone(&services.tasks),
            authenticator: Rc::clone(authenticator),
            dispatcher: Rc::clone(dispatcher),
            attachments: Rc::clone(attachments),
            deduplicator: Rc::clone(deduplicator),
        })
    }

    pub async fn accept_connections(
        self: Rc<Self>,
        listener: UnixListener,
        shutdown_sender: mpsc::UnboundedSender<ShutdownRequest>,
    ) {
        let mut connections = JoinSet::new();
        let mut idle_connections: VecDeque<oneshot::Sender<()>> = VecDeque::new();
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                Some(_) = connections.join_next() => continue,
            };
            let stream = match accepted {
                Ok((stream, _)) if ipc::is_peer_same_user(&stream) => stream,
                Ok(_) => continue,
                Err(error) => {
                    tracing::warn!("Cannot accept a connection: {error}");
                    // The likely cause is the descriptor limit.
                    idle_connections.clear();
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                }
            };
            let peer = Peer { stream, buffer: Vec::new(), descriptors: Vec::new() };
            if connections.len() >= CONNECTION_LIMIT {
                let error = Error::limit(format!(
                    "The daemon has {CONNECTION_LIMIT} connections, which is its limit."
                ))
                .with_hint("Stop some `wait`, `events --follow` or `attach` commands.");
                let _ = peer.send_reply(Err(error)).await;
                continue;
            }
            idle_connections.retain(|eviction_sender| !eviction_sender.is_closed());
            idle_connections
                .drain(..(idle_connections.len() + 1).saturating_sub(IDLE_CONNECTION_LIMIT));
            let (eviction_sender, evicted) = oneshot::channel();
            idle_connections.push_back(eviction_sender);
            let (this, shutdown_sender) = (Rc::clone(&self), shutdown_sender.clone());
            connections.spawn_local(async move {
                if let Some(shutdown) = this.handle_connection(peer, evicted).await {
                    let _ = shutdown_sender.send(shutdown);
                }
            });
        }
    }

    /// Where the principal makes no difference, the process table is not read, and the caller gets
    /// the least privilege.
    fn identify_principal(&self, peer: &Peer, envelope: &Envelope) -> Result<Principal> {
        let policy = envelope.request.get_policy();
        if policy.agent_access == AgentAccess::Unrestricted && !policy.runs_programs {
            return Ok(Principal::Agent(None));
        }
        let pid = peer.stream.peer_cred().context("identify the caller")?.pid();
        let pid = pid.filter(|pid| *pid > 0).map(i32::cast_unsigned);
        self.authenticator.identify_caller(pid, &envelope.caller)
    }

    async fn handle_connection(
        &self,
        mut peer: Peer,
        evicted: oneshot::Receiver<()>,
    ) -> Option<ShutdownRequest> {
        let line = tokio::select! {
            biased;
            line = peer.read_line() => line.transpose()?,
            _ = tokio::time::timeout(REQUEST_TIMEOUT, evicted) => return None,
        };
        // Spooled hook events precede this request.
        let is_drained = self.monitor.drain_spool();
        let admitted = line.and_then(|line| Envelope::parse(&line)).and_then(|envelope| {
            let principal = self.identify_principal(&peer, &envelope)?;
            authorize(&self.tasks, principal, &envelope.request).map(|()| (envelope, principal))
        });
        let result = match admitted {
            Err(error) => Err(error),
            Ok((Envelope { request, caller, id, .. }, principal)) => match request {
                Request::Hook(_) | Request::AgentExited { .. } if !is_drained => {
                    Err(Error::disk_full("Earlier hook events cannot be stored: the disk is full."))
                }
                Request::Stop => return Some(ShutdownRequest::Stop(peer)),
                Request::Restart => return Some(ShutdownRequest::Restart(peer)),
                Request::Attach { size, directory, task } => self
                    .attachments
                    .serve_client(&mut peer, caller, size, directory, task)
                    .await
                    .map(Reply::Done),
                Request::Events { task, follow } => {
                    let events = self.queries.stream_events(task, follow, async |reply| {
                        peer.send_reply(Ok(reply)).await
                    });
                    let sent =
                        if follow { peer.run_while_connected(events).await } else { events.await };
                    sent.map(|()| Reply::Done(String::new()))
                }
                Request::Wait { .. } | Request::AwaitAnswer { .. } => {
                    peer.run_while_connected(
                        self.dispatcher.handle_request(request, &caller, principal),
                    )
                    .await
                }
                request => {
                    self.deduplicator.handle_request_once(id, request, &caller, principal).await
                }
            },
        };
        let _ = peer.send_reply(result).await;
        None
    }
}
