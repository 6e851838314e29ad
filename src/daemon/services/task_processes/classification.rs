//! Decides which processes belong to a task, from their environment, ancestry and session.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::shared_servers::is_shared_server;
use crate::daemon::services::environment_store::LAUNCH_DIRECTORY_VARIABLE as LAUNCH_DIRECTORY;
use crate::data_dir::DATA_DIRECTORY_VARIABLE as DATA_DIRECTORY;
use crate::platform::process::ProcessInfo;
use crate::task::RunId;

pub const TASK_ID: &str = "NATAMUX_TASK_ID";
/// Set for agents, checks, `setup` and git hooks, but not for the user's shell.
pub const RUN: &str = "NATAMUX_RUN";
/// A task starts without these, so a process that has one runs inside another multiplexer.
pub const MULTIPLEXER_VARIABLES: [&str; 3] = ["TMUX", "STY", "ZELLIJ"];
/// The variables that `classify` reads.
pub const VARIABLES: &[&str] =
    &[DATA_DIRECTORY, LAUNCH_DIRECTORY, TASK_ID, RUN, "SHELL", "TMUX", "STY", "ZELLIJ"];
/// These shells do not forward SIGHUP to their jobs, and have no `disown`.
const NON_FORWARDING_SHELLS: [&str; 3] = ["sh", "dash", "ash"];

pub struct Scope {
    pub data_directory: OsString,
    pub task_id: OsString,
    pub daemon_pid: u32,
    pub keeper_pid: u32,
    /// Excludes the git commands that natamux started, but not their hooks and filters.
    pub skips_git: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Started by an agent, a check, `setup` or a git hook, outside the task's terminals.
    Owned,
    /// Started by an agent, possibly in a terminal, so it may be handling SIGHUP.
    OwnedInTerminal,
    /// Started by the user, possibly in a terminal. If it survives the hangup, it was detached.
    UserInTerminal,
    /// A job of one of the `NON_FORWARDING_SHELLS`.
    UserShellJob,
    /// Started by the user in a session of its own.
    UserDetached,
    /// A shared server, or a descendant of one.
    Shared,
}

/// The pid and the start time, which together survive pid reuse.
pub type ProcessKey = (u32, u64);
pub type Classes = HashMap<ProcessKey, Class>;

pub fn get_key(process: &ProcessInfo) -> ProcessKey {
    (process.pid, process.start_time)
}

/// Classifies the processes in `scope`, and omits all others. `previous` is the result of the last
/// scan, which still identifies a process whose only marked ancestor has since exited.
pub fn classify(processes: &[ProcessInfo], scope: &Scope, previous: &Classes) -> Classes {
    let by_pid = processes.iter().map(|process| (process.pid, process)).collect();
    let classifier = Classifier { by_pid, scope, previous };
    let classify_one = |process| Some((get_key(process), classifier.classify_process(process)?));
    processes.iter().filter_map(classify_one).collect()
}

struct Classifier<'a> {
    by_pid: HashMap<u32, &'a ProcessInfo>,
    scope: &'a Scope,
    previous: &'a Classes,
}

impl<'a> Classifier<'a> {
    fn classify_process(&self, process: &'a ProcessInfo) -> Option<Class> {
        if self.is_own_server(process) || is_removal_client(process) {
            return None;
        }
        let lineage = self.list_ancestry(process);
        let is_shared = lineage.iter().any(|it| is_shared_server(it))
            || MULTIPLEXER_VARIABLES.iter().any(|name| process.get_variable(name).is_some());
        let Some(marked) = lineage.iter().find(|it| self.is_marked(it)) else {
            let inherited = lineage.iter().find_map(|it| self.previous.get(&get_key(it)).copied());
            return inherited.map(|class| if is_shared { Class::Shared } else { class });
        };
        let has_value = |name, value: &OsStr| marked.get_variable(name) == Some(value);
        if !has_value(TASK_ID, &self.scope.task_id) {
            return None;
        }
        if !has_value(DATA_DIRECTORY, &self.scope.data_directory) {
            // The daemon of another data directory, started from one of this task's terminals.
            let started_here = has_value(LAUNCH_DIRECTORY, &self.scope.data_directory);
            return (started_here && is_shared_server(process)).then_some(Class::Shared);
        }
        let is_command =
            [RunId::CHECKS, RunId::GIT].iter().any(|run| has_value(RUN, run.as_str().as_ref()));
        // The daemon's other children have the variables of whoever started it or sent a request.
        let root_parent = lineage.last().and_then(|root| root.parent_pid);
        if root_parent == Some(self.scope.daemon_pid) && !is_command {
            return None;
        }
        if is_shared {
            return Some(Class::Shared);
        }
        if is_command {
            return (!self.is_skipped_git(process, &lineage)).then_some(Class::Owned);
        }
        Some(match (marked.get_variable(RUN).is_some(), self.is_detached(process)) {
            (true, true) => Class::Owned,
            (true, false) => Class::OwnedInTerminal,
            (false, true) => Class::UserDetached,
            (false, false) if self.is_hangup_required(process, marked) => Class::UserShellJob,
            (false, false) => Class::UserInTerminal,
        })
    }

    fn is_own_server(&self, process: &ProcessInfo) -> bool {
        [self.scope.daemon_pid, self.scope.keeper_pid].contains(&process.pid)
    }

    /// `process` and its ancestors, nearest first. It stops below init, this daemon and its keeper.
    fn list_ancestry(&self, process: &'a ProcessInfo) -> Vec<&'a ProcessInfo> {
        let get_parent = |child: &&'a ProcessInfo| {
            let parent = *self.by_pid.get(&child.parent_pid?)?;
            (parent.pid != 1 && !self.is_own_server(parent)).then_some(parent)
        };
        // The table is not read atomically, so pid reuse could form a cycle.
        std::iter::successors(Some(process), get_parent).take(self.by_pid.len()).collect()
    }

    /// Whether the environment of `process` names a task or another data directory.
    fn is_marked(&self, process: &ProcessInfo) -> bool {
        let directory = process.get_variable(DATA_DIRECTORY);
        process.get_variable(TASK_ID).is_some()
            || directory.is_some_and(|it| it != self.scope.data_directory)
    }

    /// A git command that a hook started has that hook as an ancestor, or had in an earlier scan.
    fn is_skipped_git(&self, process: &ProcessInfo, lineage: &[&ProcessInfo]) -> bool {
        let is_in_task = |it: &&&ProcessInfo| it.get_variable(TASK_ID) == Some(&self.scope.task_id);
        self.scope.skips_git
            && process.name == "git"
            && !self.previous.contains_key(&get_key(process))
            && lineage.iter().filter(is_in_task).all(|it| it.name == "git")
    }

    /// Whether the session of `process` is certainly not a terminal's. That is unknown once its
    /// leader has exited, or if the leader may be the child of an earlier keeper.
    fn is_detached(&self, process: &ProcessInfo) -> bool {
        let leader = process.session_id.and_then(|id| self.by_pid.get(&id));
        leader.zip(self.by_pid.get(&self.scope.keeper_pid)).is_some_and(|(leader, keeper)| {
            leader.parent_pid != Some(keeper.pid) && leader.start_time > keeper.start_time
        })
    }

    /// Whether `process` is in a job to which its shell does not forward SIGHUP. The
    /// group of `(program &)` has no leader, which is how such a shell detaches a program.
    fn is_hangup_required(&self, process: &ProcessInfo, marked: &ProcessInfo) -> bool {
        let shell = marked.get_variable("SHELL").map_or(Path::new("sh"), Path::new);
        NON_FORWARDING_SHELLS.iter().any(|name| shell.ends_with(name))
            && process.group_id != process.session_id
            && process.group_id.is_some_and(|id| self.by_pid.contains_key(&id))
    }
}

/// The client that waits for this removal.
fn is_removal_client(process: &ProcessInfo) -> bool {
    process.name == "natamux"
        && process.arguments.get(1).is_some_and(|it| ["remove", "keep"].contains(&it.as_str()))
}
