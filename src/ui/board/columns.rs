//! Groups tasks into the board's columns.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::protocol::TaskView;
use crate::task::State;
use crate::text::to_single_line;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ColumnKind {
    /// Draft and ready tasks, and blocked tasks that have no phase.
    NotStarted,
    Phase(String),
    /// Tasks with no workflow, such as plain shells.
    NoWorkflow,
    Failed,
    Finished,
}

impl ColumnKind {
    fn from_task(task: &TaskView) -> Self {
        match (task.state, &task.phase) {
            (State::Draft | State::Ready, _) | (State::Blocked, None) => Self::NotStarted,
            (State::Failed, _) => Self::Failed,
            (State::Done | State::Cancelled, _) => Self::Finished,
            (_, Some(phase)) => Self::Phase(phase.clone()),
            (_, None) => Self::NoWorkflow,
        }
    }

    pub fn format_title(&self) -> String {
        match self {
            Self::NotStarted => "not started".into(),
            Self::Phase(phase) => to_single_line(phase, 60).replace('_', " "),
            Self::NoWorkflow => "no workflow".into(),
            Self::Failed => "failed".into(),
            Self::Finished => "finished".into(),
        }
    }
}

pub(super) struct Column<'a> {
    pub kind: ColumnKind,
    pub tasks: Cow<'a, [Arc<TaskView>]>,
}

/// Only a phase column can be empty. If `filter` is empty, finished tasks are not iterated.
pub(super) fn build_columns<'a>(tasks: &'a [Arc<TaskView>], filter: &str) -> Vec<Column<'a>> {
    let words: Vec<_> = filter.split_whitespace().map(str::to_lowercase).collect();
    let is_match = |task: &&Arc<TaskView>| words.is_empty() || matches_filter(task, &words);
    let (live, finished) = tasks.split_at(tasks.partition_point(|task| !task.state.is_final()));

    let mut tasks_by_column = BTreeMap::<_, Vec<_>>::new();
    for task in live.iter().filter(is_match) {
        tasks_by_column.entry(ColumnKind::from_task(task)).or_default().push(Arc::clone(task));
    }
    let mut columns = Vec::new();
    let phases = merge_phase_orders(live).into_iter().map(|phase| ColumnKind::Phase(phase.clone()));
    for kind in [ColumnKind::NotStarted].into_iter().chain(phases) {
        columns
            .push(Column { tasks: tasks_by_column.remove(&kind).unwrap_or_default().into(), kind });
    }
    columns.extend(
        tasks_by_column.into_iter().map(|(kind, tasks)| Column { kind, tasks: tasks.into() }),
    );
    let tasks = match words[..] {
        [] => finished.into(),
        _ => finished.iter().filter(is_match).cloned().collect(),
    };
    columns.push(Column { kind: ColumnKind::Finished, tasks });
    columns.retain(|it| matches!(it.kind, ColumnKind::Phase(_)) || !it.tasks.is_empty());
    columns
}

/// Merges the phase lists of all workflows into one order. The longest list comes first; each new
/// phase is inserted after its predecessor in its own workflow.
fn merge_phase_orders(tasks: &[Arc<TaskView>]) -> Vec<&String> {
    let lists = tasks.iter().filter_map(|task| Some(&task.progress.as_ref()?.phases));
    let mut distinct = BTreeSet::new();
    distinct.extend(lists.map(|phases| (Reverse(phases.len()), phases)));
    let mut order = Vec::new();
    for (_, phases) in distinct {
        let mut next = 0;
        for phase in phases {
            match order.iter().position(|existing| *existing == phase) {
                Some(index) => next = next.max(index + 1),
                None => {
                    order.insert(next, phase);
                    next += 1;
                }
            }
        }
    }
    order
}

fn matches_filter(task: &TaskView, words: &[String]) -> bool {
    let TaskView { id, title, state, agent, workflow, .. } = task;
    let repository = task.repository.as_deref().and_then(|path| path.file_name());
    let (phase, repository) =
        (ColumnKind::from_task(task).format_title(), repository.unwrap_or_default().display());
    let text = format!("{id} t-{} {title} {state} {agent} {workflow} {phase} {repository}", id.0);
    let text = text.to_lowercase();
    words.iter().all(|label| text.contains(label))
}
