//! Relocates the shells of other tasks, such as the one that prefix `t` opens, out of a worktree
//! that is removed.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use crate::daemon::features::removal::TaskRemover;
use crate::error::{Error, Result};
use crate::git::TrashSlot;
use crate::record::Record;
use crate::screen::Screen;
use crate::task::TerminalId;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(20);

const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);

impl TaskRemover {
    /// The shells whose working directory is in the worktree of `removed_task`. Fails if an agent
    /// runs there, since it cannot be relocated.
    pub(super) async fn find_shells_in_worktree(
        &self,
        removed_task: &Record,
    ) -> Result<Vec<TerminalId>> {
        let Some(worktree) = &removed_task.task.worktree else { return Ok(Vec::new()) };
        let trash = self.worktrees.get_trash_slot(removed_task);
        let is_inside = |directory: &Path| {
            directory.starts_with(&worktree.path)
                || trash.as_ref().is_some_and(|it| it.contains(directory))
        };
        let create_in_use_error = |other: &Record| {
            let (id, other) = (removed_task.task.id, other.task.id);
            Error::invalid_state(format!("{other} works in the worktree of {id}."))
                .with_hint(format!("Let it finish or cancel it, then remove {id}."))
        };
        let mut shells = Vec::new();
        for other in self
            .tasks
            .list_records(|it| it.task.spec.base.is_none() && !it.task.get_state().is_final())
        {
            let started_inside = is_inside(other.task.get_directory());
            if !other.is_plain_shell() {
                match started_inside {
                    true => return Err(create_in_use_error(&other)),
                    false => continue,
                }
            }
            for &number in other.task.terminals.keys() {
                let terminal = other.task.get_terminal_id(number);
                let foreground =
                    self.screen.call(move |screen| screen.get_foreground_process(terminal)).await?;
                if foreground
                    .and_then(|it| it.directory)
                    .map_or(started_inside, |it| is_inside(&it))
                {
                    if other.task.get_session(number).is_some_and(|session| session.is_live()) {
                        return Err(create_in_use_error(&other));
                    }
                    shells.push(terminal);
                }
            }
        }
        Ok(shells)
    }

    /// Moves `shells` to the main checkout after the worktree of `removed_task` is removed.
    pub(super) fn relocate_shells(self: &Rc<Self>, removed_task: &Record, shells: Vec<TerminalId>) {
        let Some(root) = &removed_task.task.spec.repository else { return };
        let Some(worktree) = &removed_task.task.worktree else { return };
        let started_inside = |it: &Record| {
            it.is_plain_shell() && it.task.get_directory().starts_with(&worktree.path)
        };
        for other in self.tasks.list_records(started_inside) {
            self.tasks.update_task_or_log(other.task.id, |transaction| {
                transaction.record.task.spec.origin = root.clone();
                Ok(())
            });
        }
        let Some(trash) = self.worktrees.get_trash_slot(removed_task) else { return };
        for terminal in shells {
            tokio::task::spawn_local(Rc::clone(self).change_directory(
                terminal,
                trash.clone(),
                root.clone(),
            ));
        }
    }

    /// Types `cd`, so that the shell keeps its variables and jobs. It waits for the shell's prompt,
    /// because the foreground program may be `natamux remove` itself.
    async fn change_directory(
        self: Rc<Self>,
        terminal: TerminalId,
        trash: TrashSlot,
        directory: PathBuf,
    ) -> Result<()> {
        // Shells interpret a quoted backslash differently, and a control character would act as a
        // key.
        let is_typable = |path: &&str| !path.contains(|c: char| c == '\\' || c.is_control());
        let Some(path) = directory.to_str().filter(is_typable) else { return Ok(()) };
        let line = format!(" cd {}", shell_words::quote(path));
        let shell = crate::daemon::services::shell::get_shell_program(
            &self.environments.get_environment(terminal.task),
        );
        let mut delay = MIN_POLL_INTERVAL;
        while self.tasks.get_record(terminal.task)?.task.terminals.contains_key(&terminal.number) {
            let (line, shell, trash) = (line.clone(), PathBuf::from(&shell), trash.clone());
            if self
                .screen
                .call(move |screen| try_relocate_shell(screen, terminal, &trash, &shell, &line))
                .await?
            {
                break;
            }
            tokio::time::sleep(delay).await;
            delay = MAX_POLL_INTERVAL.min(delay * 2);
        }
        Ok(())
    }
}

/// Types `line` if the shell is idle in the removed worktree. Returns false if a retry is needed.
fn try_relocate_shell(
    screen: &mut Screen,
    terminal: TerminalId,
    trash: &TrashSlot,
    shell: &Path,
    line: &str,
) -> bool {
    match screen.get_foreground_process(terminal) {
        _ if screen.has_foreground_job(terminal) => false,
        // The user has changed directory, or replaced the shell with another program.
        Some(foreground)
            if foreground.directory.as_ref().is_some_and(|it| !trash.contains(it))
                || !shell.ends_with(&foreground.program) =>
        {
            true
        }
        _ => screen.is_at_shell_prompt(terminal) && screen.send_to_idle_shell(terminal, line),
    }
}
