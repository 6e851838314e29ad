//! Determines the principal of a connection from its process's ancestry. What the caller claims can
//! only make it an agent, never the user.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use crate::daemon::services::Services;
use crate::daemon::services::keeper_client::KeeperHandle;
use crate::daemon::services::task_store::TaskStore;
use crate::data_dir::{self, DataDir};
use crate::error::Result;
use crate::platform::process::{ProcessInfo, get_session_id, list_ancestry};
use crate::protocol::Caller;
use crate::task::{Principal, ProcessState, Session, TaskId};

const RUN: &str = "NATAMUX_RUN";
const TASK_ID: &str = "NATAMUX_TASK_ID";

pub struct Authenticator {
    data: DataDir,
    keeper: Rc<KeeperHandle>,
    tasks: Rc<TaskStore>,
    /// Children of the daemon that run a command from the user's own settings.
    user_commands: RefCell<HashSet<u32>>,
}

impl Authenticator {
    pub fn new(services: &Services) -> Rc<Self> {
        Rc::new(Self {
            data: services.data.clone(),
            keeper: Rc::clone(&services.keeper),
            tasks: Rc::clone(&services.tasks),
            user_commands: RefCell::default(),
        })
    }

    /// Treats `child` and its descendants as the user until it exits.
    pub async fn run_as_user(self: Rc<Self>, mut child: tokio::process::Child) {
        let Some(pid) = child.id() else { return };
        self.user_commands.borrow_mut().insert(pid);
        let _ = child.wait().await;
        self.user_commands.borrow_mut().remove(&pid);
    }

    /// `peer_pid` is None for a peer in another pid namespace, of which only its claim is known.
    pub fn identify_caller(&self, peer_pid: Option<u32>, caller: &Caller) -> Result<Principal> {
        let variables = [RUN, TASK_ID, data_dir::DATA_DIRECTORY_VARIABLE];
        let ancestry = peer_pid.map(|pid| list_ancestry(pid, &variables)).transpose()?;
        let proven = match ancestry {
            // A process can exit after sending a request, in order to hide where it came from.
            Some(ancestry) if ancestry.is_empty() => Some(Principal::Agent(None)),
            ancestry => self.find_agent_ancestor(&ancestry.unwrap_or_default()),
        };
        Ok(proven.unwrap_or_else(|| self.read_claim(caller)))
    }

    /// `ancestry` begins with the peer.
    fn find_agent_ancestor(&self, ancestry: &[ProcessInfo]) -> Option<Principal> {
        // The daemon and the keeper have the environment of whoever ran the first command.
        let is_own_process =
            |it: &ProcessInfo| it.pid == std::process::id() || it.pid == self.keeper.pid();
        let (below, above) =
            ancestry.split_at(ancestry.iter().position(is_own_process).unwrap_or(ancestry.len()));
        if let Some(task) = self.find_task_by_session(below) {
            return Some(Principal::Agent(Some(task)));
        }
        let has_run = |process: &&ProcessInfo| {
            process.get_variable(RUN).is_some()
                && process.get_variable(data_dir::DATA_DIRECTORY_VARIABLE)
                    == Some(self.data.root().as_os_str())
        };
        if let Some(outermost) = below.iter().rfind(has_run) {
            let task = outermost.get_variable(TASK_ID).and_then(|id| id.to_str()?.parse().ok());
            return Some(Principal::Agent(task));
        }
        // Checks, `setup` and git's hooks run code that an agent may have written.
        let is_daemon_child = above.first().is_some_and(|it| it.pid == std::process::id())
            && below.last().is_some_and(|it| !self.user_commands.borrow().contains(&it.pid));
        is_daemon_child.then_some(Principal::Agent(None))
    }

    /// The task of a running agent in whose terminal one of `processes` runs.
    fn find_task_by_session(&self, processes: &[ProcessInfo]) -> Option<TaskId> {
        let shares_session = |session: &Session| match session.process() {
            ProcessState::Alive(pid) => get_session_id(pid.cast_unsigned())
                .is_some_and(|id| processes.iter().any(|process| process.session_id == Some(id))),
            _ => false,
        };
        let records =
            self.tasks.list_records(|it| it.task.iter_sessions().any(|(_, it)| shares_session(it)));
        records.first().map(|record| record.task.id)
    }

    fn read_claim(&self, caller: &Caller) -> Principal {
        let shares_terminal = self.tasks.get_caller_terminal(caller).is_ok_and(|terminal| {
            let record = self.tasks.get_record(terminal.task);
            record
                .is_ok_and(|it| it.task.get_session(terminal.number).is_some_and(Session::is_live))
        });
        match caller.run.is_some() || shares_terminal {
            true => Principal::Agent(caller.task),
            false => Principal::User,
        }
    }
}
