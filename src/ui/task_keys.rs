//! The unprefixed task keys of the board and the detail view.

use super::canvas::Hint;
use super::command::TaskCommand;
use super::tasks::can_land;
use crate::protocol::TaskView;
use crate::task::State;
use crate::terminal::KeyCode;

/// Lists the keys that apply to the current state of `task`. Decisions use uppercase keys, to
/// prevent accidental presses.
fn list_applicable_keys(
    task: &TaskView,
) -> impl Iterator<Item = (char, &'static str, TaskCommand)> {
    let is_in_progress = task.progress.is_some()
        && matches!(task.state, State::Running | State::NeedsInput | State::Review | State::Failed);
    let keys = [
        (matches!(task.state, State::Draft | State::Failed), ('r', "start", TaskCommand::Start)),
        (task.gate.is_some(), ('A', "approve", TaskCommand::Approve)),
        (can_land(task), ('L', "land", TaskCommand::Land)),
        (is_in_progress, ('B', "send back", TaskCommand::SendBack)),
        (is_in_progress && !can_land(task), ('S', "skip", TaskCommand::Skip)),
        (task.branch.is_some(), ('v', "diff", TaskCommand::Review)),
    ];
    keys.into_iter().filter_map(|(applies, key)| applies.then_some(key))
}

pub fn find_command(task: &TaskView, code: KeyCode) -> Option<TaskCommand> {
    list_applicable_keys(task)
        .find(|(key, ..)| KeyCode::Char(*key) == code)
        .map(|(.., command)| command)
}

pub fn build_hints(task: &TaskView) -> impl Iterator<Item = Hint> {
    list_applicable_keys(task).map(|(key, label, _)| Hint::from_key(&key.to_string(), label))
}

/// Depends only on `width`, so that the layout is stable when the hints change.
pub fn get_hint_row_count(width: u16) -> u16 {
    if width < 80 { 2 } else { 1 }
}
