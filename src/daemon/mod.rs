//! The daemon. One thread owns the tasks and serves the socket. The screen thread owns the
//! terminals and the clients, so that no slow operation delays the echo of a key.

mod api;
mod features;
mod job_runner;
mod keeper_supervisor;
mod log;
mod maintenance;
mod recovery;
mod services;
mod transitions;

use std::fs::{File, TryLockError};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::net::{UnixDatagram, UnixListener};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, LocalSet};

use self::api::attach::Attachments;
use self::api::authentication::Authenticator;
use self::api::dispatch::Dispatcher;
use self::api::idempotency::Deduplicator;
use self::api::notices::NoticeHandler;
use self::api::server::{Server, ShutdownRequest};
use self::features::Features;
pub use self::features::landing::run_step;
use self::job_runner::JobRunner;
use self::keeper_supervisor::KeeperSupervisor;
use self::maintenance::Maintenance;
use self::recovery::Recovery;
use self::services::Services;
use self::services::keeper_client::KeeperHandle;
pub use self::services::keeper_client::build_keeper_paths;
use crate::data_dir::DataDir;
use crate::error::{Context, Error, Result};
use crate::keeper::KeeperClient;
use crate::platform::fs::{is_same_file, open_private_file, set_mode};
use crate::protocol::{Connection, Reply};
use crate::screen::ScreenHandle;
use crate::store::Store;
use crate::task::Timestamp;

/// After this long, as when a git hook hangs, the migration continues while requests are served.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(5);
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// Makes this process the daemon, unless one is running. It closes its standard error once it
/// accepts requests, so the parent process can read a start-up error from there.
pub fn run(data: &DataDir) -> Result<()> {
    // libgit2 would hash each file again as it reads it, which git does not, and which is a third
    // of its work on a diff.
    // SAFETY: no other thread exists yet.
    #[expect(unsafe_code, reason = "libgit2 has this option only for the whole process")]
    unsafe {
        git2::opts::strict_hash_verification(false);
    }
    let data = data.create()?;
    let Some(lock) = lock_data_directory(&data)? else { return Ok(()) };
    crate::platform::descriptor_limit::raise_limit();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("start the runtime")?;
    let result = LocalSet::new().block_on(&runtime, run_daemon(data, &lock));
    runtime.shutdown_background();
    result.inspect_err(|error| tracing::error!("{error}"))
}

/// None if another daemon is serving. Waits for one that is starting or shutting down.
fn lock_data_directory(data: &DataDir) -> Result<Option<File>> {
    let file = open_private_file(&data.get_lock_path()).context("open the daemon's lock")?;
    let started_at = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(cause)) => {
                return Err(cause).context("lock the data directory");
            }
            Err(TryLockError::WouldBlock) if started_at.elapsed() > LOCK_TIMEOUT => {
                return Err(Error::unavailable(
                    "Another daemon has locked the data directory, but does not respond.",
                )
                .with_hint(format!("Its log is in {}.", data.get_log_directory().display())));
            }
            Err(TryLockError::WouldBlock) if Connection::is_daemon_responding(data) => {
                return Ok(None);
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

async fn run_daemon(data: DataDir, lock: &File) -> Result<()> {
    let (screen, notices) = ScreenHandle::start(data.clone())?;
    let database = Store::open(&data.get_database_path())?;
    data.install_program()?;
    let keeper = KeeperHandle::start(KeeperClient::connect(&build_keeper_paths(&data))?)?;
    let services = Services::new(data, database, screen, keeper)?;
    let features = Features::new(&services)?;
    let job_runner = JobRunner::new(&services, &features);
    register_listeners(&services, &features, &job_runner);
    let recovery = Recovery::new(&services, &features);
    let authenticator = Authenticator::new(&services);
    let dispatcher = Dispatcher::new(&services, &features);
    let deduplicator = Deduplicator::new(&services, &features, &dispatcher);
    let attachments = Attachments::new(&services, &features);

    let listener = bind_socket(&services.data.get_socket_path(), UnixListener::bind)?;
    let wakeup_socket = bind_socket(&services.data.get_wakeup_socket_path(), UnixDatagram::bind)?;
    let mut terminated = signal(SignalKind::terminate()).context("register the SIGTERM handler")?;
    recovery.recover_tasks().await?;
    let migration = tokio::task::spawn_local(Rc::clone(&features.remover).migrate_saved_work());
    let _ = tokio::time::timeout(MIGRATION_TIMEOUT, migration).await;
    log::init_logging(&services.data)?;

    let (shutdown_sender, mut shutdown_receiver) = mpsc::unbounded_channel();
    let mut workers = JoinSet::new();
    let server =
        Server::new(&services, &features, &authenticator, &dispatcher, &attachments, &deduplicator);
    let server = workers.spawn_local(server.accept_connections(listener, shutdown_sender));
    workers.spawn_local(
        NoticeHandler::new(&services, &features, &authenticator, &dispatcher)
            .handle_notices(notices),
    );
    let spool_reader =
        workers.spawn_local(Rc::clone(&features.monitor).drain_spool_on_wakeup(wakeup_socket));
    let agent_poller = workers.spawn_local(Rc::clone(&features.monitor).poll_agents());
    let shutdown = tokio::select! {
        shutdown = shutdown_receiver.recv() => shutdown,
        _ = terminated.recv() => {
            let _ = services.database.set_metadata(recovery::TERMINATED_AT_KEY, &Timestamp::now());
            None
        }
        () = Maintenance::new(&services, &features, &recovery).run_maintenance(lock) => None,
        // A worker ends only after a panic, in itself or in the screen thread. The keeper then
        // starts a new daemon.
        _ = workers.join_next() => None,
        Err(error) = KeeperSupervisor::new(&services).supervise_keeper() => return Err(error),
    };
    // If the data directory was recreated, the socket belongs to another daemon.
    let is_lock_current = is_same_file(lock, &services.data.get_lock_path());
    if is_lock_current {
        let _ = std::fs::remove_file(services.data.get_socket_path());
        let _ = std::fs::remove_file(services.data.get_wakeup_socket_path());
    }
    let should_close_terminals =
        matches!(shutdown, Some(ShutdownRequest::Stop(_))) || !is_lock_current;
    services.jobs.close();
    agent_poller.abort();
    spool_reader.abort();
    if !should_close_terminals {
        // Clients then retry with the next daemon, instead of getting errors from this one.
        server.abort();
    }
    services.screen.call(move |screen| screen.shut_down(should_close_terminals)).await?;
    // Handles the terminal events that precede the last checkpoint, which are not read again.
    tokio::task::yield_now().await;
    if should_close_terminals {
        services.keeper.call(KeeperClient::stop_keeper).await?;
    }
    if let Some(ShutdownRequest::Stop(peer) | ShutdownRequest::Restart(peer)) = shutdown {
        let _ = peer.send_reply(Ok(Reply::Done(String::new()))).await;
        // The caller detects this daemon's exit by the end of the connection.
        std::mem::forget(peer);
    }
    Ok(())
}

/// Session files are written and closed terminals released before any job sees a commit, and a
/// task's environment is dropped after every listener that reads it.
fn register_listeners(services: &Services, features: &Features, job_runner: &Rc<JobRunner>) {
    let tasks = &services.tasks;
    tasks.add_listener(&services.views);
    tasks.add_listener(&services.session_files);
    tasks.add_listener(&services.terminals);
    tasks.add_listener(job_runner);
    tasks.add_listener(&features.landing);
    tasks.add_listener(&features.prompts);
    tasks.add_listener(&features.monitor);
    tasks.add_listener(&features.diff_stats);
    tasks.add_listener(&services.environments);
    tasks.add_listener(&features.scheduler);
}

fn bind_socket<'a, T>(
    path: &'a Path,
    bind: impl FnOnce(&'a Path) -> std::io::Result<T>,
) -> Result<T> {
    let _ = std::fs::remove_file(path);
    let socket = bind(path).context(format_args!("listen on {}", path.display()))?;
    set_mode(path, 0o600).context("make the socket private")?;
    Ok(socket)
}
