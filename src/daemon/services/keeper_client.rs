//! An asynchronous handle to the keeper client. Calls run in order on a dedicated thread.

use std::sync::mpsc;

use tokio::sync::{Mutex, MutexGuard, oneshot, watch};

use crate::data_dir::DataDir;
use crate::error::{Context, ErrorKind, Result};
use crate::keeper::{KeeperClient, KeeperPaths};

/// How often an operation is attempted if the keeper dies during each attempt.
pub const MAX_ATTEMPTS: usize = 5;

type Call = Box<dyn FnOnce(&mut KeeperClient) + Send>;

pub struct KeeperHandle {
    calls: mpsc::Sender<Call>,
    /// Cached, because a call would wait for every pending spawn.
    pid: watch::Sender<u32>,
    spawn_lock: Mutex<()>,
}

pub fn build_keeper_paths(data: &DataDir) -> KeeperPaths {
    KeeperPaths {
        socket: data.get_keeper_socket_path(),
        lock: data.get_keeper_lock_path(),
        program: data.get_program_path(),
    }
}

impl KeeperHandle {
    pub fn start(mut client: KeeperClient) -> Result<Self> {
        let (sender, calls) = mpsc::channel::<Call>();
        let pid = watch::Sender::new(client.pid());
        let serve = move || calls.into_iter().for_each(|call| call(&mut client));
        std::thread::Builder::new()
            .name("keeper-link".into())
            .spawn(serve)
            .context("start a thread")?;
        Ok(Self { calls: sender, pid, spawn_lock: Mutex::new(()) })
    }

    /// The keeper spawns one shell at a time. This lock prevents many spawns, as after a reboot,
    /// from queueing ahead of all other calls.
    pub async fn acquire_spawn_lock(&self) -> MutexGuard<'_, ()> {
        self.spawn_lock.lock().await
    }

    pub fn pid(&self) -> u32 {
        *self.pid.borrow()
    }

    /// Records that the client is now connected to the keeper `pid`.
    pub fn set_pid(&self, pid: u32) {
        self.pid.send_replace(pid);
    }

    pub fn post(&self, call: impl FnOnce(&mut KeeperClient) -> Result<()> + Send + 'static) {
        let _ = self.calls.send(Box::new(|client| {
            if let Err(error) = call(client) {
                tracing::warn!("{error}");
            }
        }));
    }

    pub async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut KeeperClient) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, result) = oneshot::channel();
        let _ = self.calls.send(Box::new(|client| drop(sender.send(call(client)))));
        result.await.context_as(ErrorKind::Unavailable, "reach the keeper")?
    }

    /// Like `call`, but if the keeper dies before it replies, repeats `call` on its replacement.
    pub async fn call_with_retry<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut KeeperClient) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        for _ in 1..MAX_ATTEMPTS {
            let (mut replacement, call) = (self.pid.subscribe(), call.clone());
            let attempt = move |client: &mut KeeperClient| match call(client) {
                Err(_) if client.is_disconnected() => Ok(None),
                result => result.map(Some),
            };
            match self.call(attempt).await? {
                Some(value) => return Ok(value),
                None => replacement
                    .changed()
                    .await
                    .context_as(ErrorKind::Unavailable, "reach the keeper")?,
            }
        }
        self.call(call).await
    }
}
