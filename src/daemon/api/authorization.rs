//! Decides whether a principal may make a request. Whatever is not allowed here is denied.

use crate::daemon::services::task_store::TaskStore;
use crate::error::{Error, Result};
use crate::protocol::{AgentAccess, Policy, Request};
use crate::task::{Principal, Task, TaskId};

/// Handlers add what depends on a terminal's state at that instant: an agent can neither answer a
/// permission dialog nor type to a shell.
pub fn authorize(tasks: &TaskStore, principal: Principal, request: &Request) -> Result<()> {
    let find_task = |id| tasks.get_record(id).ok().map(|record| record.task.clone());
    check_access(principal, request, find_task)
}

fn check_access(
    principal: Principal,
    request: &Request,
    find_task: impl Fn(TaskId) -> Option<Task>,
) -> Result<()> {
    let Principal::Agent(own_id) = principal else { return Ok(()) };
    let Policy { command, task, agent_access, .. } = request.get_policy();
    let is_own = task.is_none() || task == own_id;
    let find_subtask = || find_task(task?).filter(|task| own_id.is_some() && task.parent == own_id);
    let (is_allowed, restriction) = match agent_access {
        AgentAccess::Denied => (false, ""),
        AgentAccess::Unrestricted => (true, ""),
        AgentAccess::Identified => (own_id.is_some(), " whose task is unknown"),
        AgentAccess::OwnTask => (is_own, ", except on its own task"),
        AgentAccess::OwnTaskOrSubtask => {
            (is_own || find_subtask().is_some(), ", except on its own task and its subtasks")
        }
        AgentAccess::Subtask if let Request::Land { pull_request, onto, .. } = request => {
            let own_branch = own_id.and_then(&find_task).and_then(|task| task.worktree);
            let target =
                find_subtask().and_then(|task| onto.clone().or(task.spec.base?.start.branch));
            let is_into_own_branch = own_branch.is_some_and(|own| target == Some(own.branch));
            (is_into_own_branch && !pull_request, ", except to land a subtask on its own branch")
        }
        AgentAccess::Subtask => (find_subtask().is_some(), ", except on its subtasks"),
    };
    match is_allowed {
        true => Ok(()),
        false => Err(Error::denied(format!(
            "`natamux {command}` cannot be run by an agent{restriction}."
        ))
        .with_hint("The user can run it in the workspace, or in a shell of their own.")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::task::{Timestamp, Worktree};

    /// T-0001 has the subtasks T-0002, based on its branch, and T-0003, based on `main`. T-0004 is
    /// unrelated, and T-0005 is a subtask of T-0002.
    fn find_task(id: TaskId) -> Option<Task> {
        let parent = [None, Some(1), Some(1), None, Some(2)].get(id.0 as usize - 1)?.map(TaskId);
        let branch = if id.0 == 2 { "branch-1" } else { "main" };
        let spec = json!({
            "title": "", "agent": "shell", "workflow": "", "product_manager": false, "origin": "/",
            "after": [], "base": {"name": branch, "start": {"commit": "0".repeat(40), "branch": branch}},
        });
        let mut task = Task::new(id, serde_json::from_value(spec).unwrap(), Timestamp(0));
        task.parent = parent;
        task.worktree = Some(Worktree { path: "/".into(), branch: format!("branch-{}", id.0) });
        Some(task)
    }

    /// The tasks on which `principal` may make the request.
    fn list_allowed(principal: Principal, kind: &str, fields: &serde_json::Value) -> Vec<u32> {
        let is_allowed = |id: &u32| {
            let mut request = json!({
                "type": kind, "task": id.to_string(), "text": "", "title": "", "reason": "",
                "pull_request": false, "history": false, "folder": "/", "digest": "", "removed_at": 0,
            });
            request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            check_access(principal, &serde_json::from_value(request).unwrap(), find_task).is_ok()
        };
        (1..=6).filter(is_allowed).collect()
    }

    #[test]
    fn an_agent_reads_every_task_and_controls_only_its_direct_subtasks() {
        let all = [1, 2, 3, 4, 5, 6];
        let table: [(&str, &[u32], &[u32]); 6] = [
            ("show capture patch why list", &all, &all),
            ("new", &all, &[]),
            ("rename", &[1, 2, 3], &[]),
            ("send start cancel back comment approve remove", &[2, 3], &[]),
            ("land", &[2], &[]),
            ("skip snooze restore prune trust stop restart start-failed open-terminal", &[], &[]),
        ];
        for (kinds, identified, unidentified) in table {
            for kind in kinds.split(' ') {
                let list = |principal| list_allowed(principal, kind, &json!({}));
                assert_eq!(list(Principal::User), all, "{kind}");
                assert_eq!(list(Principal::Agent(Some(TaskId(1)))), identified, "{kind}");
                assert_eq!(list(Principal::Agent(None)), unidentified, "{kind}");
            }
        }
    }

    #[test]
    fn an_agent_lands_only_on_its_own_branch() {
        let list = |fields| list_allowed(Principal::Agent(Some(TaskId(1))), "land", &fields);
        assert_eq!(list(json!({"onto": "branch-1"})), [2, 3]);
        assert_eq!(list(json!({"onto": "main"})), [0; 0]);
        assert_eq!(list(json!({"pull_request": true})), [0; 0]);
    }
}
