//! Replaces a keeper that has died.

use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::sync::mpsc;

use crate::daemon::services::Services;
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::keeper_client::{KeeperHandle, MAX_ATTEMPTS, build_keeper_paths};
use crate::data_dir::DataDir;
use crate::error::{Context, Result};
use crate::keeper::KeeperClient;
use crate::screen::ScreenHandle;

pub struct KeeperSupervisor {
    data: DataDir,
    screen: ScreenHandle,
    keeper: Rc<KeeperHandle>,
    environments: Rc<EnvironmentStore>,
}

impl KeeperSupervisor {
    pub fn new(services: &Services) -> Rc<Self> {
        Rc::new(Self {
            data: services.data.clone(),
            screen: services.screen.clone(),
            keeper: Rc::clone(&services.keeper),
            environments: Rc::clone(&services.environments),
        })
    }

    /// Whenever the keeper dies, starts another and hands it the terminals.
    pub async fn supervise_keeper(self: Rc<Self>) -> Result<()> {
        loop {
            let socket = self
                .keeper
                .call(|client| client.as_fd().try_clone_to_owned().context("watch the keeper"))
                .await?;
            wait_for_hangup(socket).await.context("watch the keeper")?;
            tracing::warn!("The keeper has died; starting another.");
            let mut replaced = self.replace_keeper().await;
            for _ in 1..MAX_ATTEMPTS {
                if replaced.is_err() {
                    replaced = self.replace_keeper().await;
                }
            }
            self.keeper.set_pid(replaced?);
            self.environments.store_all_in_keeper();
        }
    }

    /// Starts a keeper, passes it every open terminal, and returns its pid.
    async fn replace_keeper(&self) -> Result<u32> {
        let (paths, screen) = (build_keeper_paths(&self.data), self.screen.clone());
        let replace = move |client: &mut KeeperClient| {
            // Listed within this call, so that the list reflects every earlier spawn and close.
            let (sender, terminals) = mpsc::channel();
            screen.post_callback(move |screen| drop(sender.send(screen.duplicate_pty_handles())));
            let terminals = terminals.recv().context("list the open terminals")?;
            *client = KeeperClient::connect(&paths)?;
            terminals.iter().try_for_each(|pty| client.adopt_terminal(pty)).map(|()| client.pid())
        };
        self.keeper.call(replace).await
    }
}

async fn wait_for_hangup(socket: OwnedFd) -> std::io::Result<()> {
    let socket = crate::platform::readiness::register_for_reading(socket)?;
    loop {
        let mut readiness = socket.readable().await?;
        if readiness.ready().is_read_closed() {
            return Ok(());
        }
        readiness.clear_ready();
    }
}
