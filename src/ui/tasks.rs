//! The task state shared by all clients, indexed in display order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use ratatui::style::Style;

use super::{ForegroundProcess, Layout, format_directory_name, theme};
use crate::protocol::TaskView;
use crate::task::{
    AgentId, AttentionItem, AttentionKind, QuestionId, State, TaskId, TerminalId, TerminalNumber,
    Timestamp,
};

#[derive(Debug, Default)]
pub struct Tasks {
    by_id: HashMap<TaskId, Arc<TaskView>>,
    /// Sorted by [`Self::get_sort_key`].
    sorted: Vec<Arc<TaskView>>,
    /// The value is the index into the task's `needs`.
    needs: BTreeMap<NeedId, usize>,
    layouts: HashMap<TaskId, Layout>,
    foreground_processes: HashMap<TaskId, BTreeMap<TerminalNumber, ForegroundProcess>>,
    /// Plain shells that rang the bell while not visible.
    unseen_bells: HashSet<TaskId>,
}

/// The stable id of a row of Needs you. Ids sort in display order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NeedId {
    sort_key: (AttentionKind, Timestamp),
    pub task: TaskId,
    pub terminal: Option<TerminalNumber>,
    question: Option<QuestionId>,
}

#[derive(Clone, Copy)]
pub(super) struct NeedRow<'a> {
    pub id: NeedId,
    pub task: &'a TaskView,
    pub need: &'a AttentionItem,
}

impl NeedId {
    fn new(task: TaskId, need: &AttentionItem) -> Self {
        Self {
            sort_key: need.get_sort_key(),
            task,
            terminal: need.terminal,
            question: need.question,
        }
    }
}

/// Whether `task` is a plain shell with no agent, for which the running state is uninformative.
pub(super) fn is_shell_without_agent(task: &TaskView) -> bool {
    task.is_plain_shell()
        && task.state == State::Running
        && task.terminals.iter().all(|terminal| terminal.agent.is_none())
}

/// Whether `task` has a worktree with finished work that has not landed.
pub(super) fn can_land(task: &TaskView) -> bool {
    let is_ready = task.state == State::Done || task.gate.as_ref().is_some_and(|gate| gate.is_last);
    is_ready && task.worktree.is_some() && !task.landed
}

/// Prefixes the agent if `task` has rivals, because they share one title.
pub(super) fn format_title(task: &TaskView) -> String {
    match task.comparison_group {
        Some(_) => format!("{}: {}", task.agent, task.title),
        None => task.title.clone(),
    }
}

/// A glyph, its style and a label.
pub(super) type StatusBadge = (&'static str, Style, String);

/// Derived from `task` alone. [`Tasks::get_status_badge`] also reflects bells.
pub(super) fn get_state_badge(task: &TaskView) -> StatusBadge {
    let (glyph, style) = theme::get_state_style(task.state);
    match is_shell_without_agent(task) {
        true => ("$", theme::ACCENT, "shell".to_owned()),
        false if task.landed => (glyph, style, "landed".to_owned()),
        false => (glyph, style, task.state.to_string()),
    }
}

impl Tasks {
    /// Adds or replaces `task`. Drops a removed task, or a plain shell that has exited.
    pub fn update(&mut self, task: Arc<TaskView>) {
        if let Some(index) = self.find_index(task.id) {
            let previous = self.sorted.remove(index);
            for need in &previous.needs {
                self.needs.remove(&NeedId::new(previous.id, need));
            }
        }
        let id = task.id;
        if task.removed
            || (task.is_plain_shell() && task.state.is_final() && task.terminals.is_empty())
        {
            self.foreground_processes.remove(&id);
            self.unseen_bells.remove(&id);
            self.by_id.remove(&id);
            self.layouts.remove(&id);
            return;
        }
        let needs = task.needs.iter().enumerate();
        self.needs.extend(needs.map(|(index, need)| (NeedId::new(id, need), index)));
        let index = self
            .sorted
            .partition_point(|other| self.get_sort_key(other) < self.get_sort_key(&task));
        self.sorted.insert(index, Arc::clone(&task));
        self.by_id.insert(id, task);
        let layout = self.layouts.remove(&id).unwrap_or_default();
        self.set_layout(id, layout);
    }

    /// Live tasks sort by repository, then by id or manual order; finished tasks follow, newest
    /// first.
    fn get_sort_key<'t>(&self, task: &'t TaskView) -> impl Ord + use<'t> {
        let finished = task.state.is_final().then_some(Reverse(task.state_changed_at));
        let rank = self.get_layout(task.id).and_then(|layout| layout.sort_key).unwrap_or(task.id);
        (finished, task.repository.as_deref(), rank, task.id)
    }

    /// Swaps `task` with the live task `delta` positions away in the same repository. Returns the
    /// tasks whose layout changed, or `None` if there is no such task.
    pub(super) fn move_task(&mut self, task: TaskId, delta: isize) -> Option<Vec<TaskId>> {
        let from = self.find_index(task)?;
        let to = from.checked_add_signed(delta)?;
        let repository = self.get_live_tasks().get(from)?.repository.clone();
        self.get_live_tasks().get(to).filter(|other| other.repository == repository)?;
        self.sorted.swap(from, to);
        let group = self.get_live_tasks().iter().filter(|task| task.repository == repository);
        let order = Vec::from_iter(group.map(|task| task.id));
        let ranks = BTreeSet::from_iter(order.clone());
        let changed = order.into_iter().zip(ranks).filter(|&(task, rank)| {
            self.get_layout_mut(task)
                .is_some_and(|it| it.sort_key.replace(rank).unwrap_or(task) != rank)
        });
        Some(changed.map(|(task, _)| task).collect())
    }

    /// Set a stored layout before adding its task, because the layout determines the sort key.
    pub fn set_layout(&mut self, task: TaskId, mut layout: Layout) {
        if let Some(view) = self.get(task) {
            layout.sync_terminals(&Vec::from_iter(view.terminals.iter().map(|open| open.number)));
        }
        self.layouts.insert(task, layout);
    }

    pub fn get_layout(&self, task: TaskId) -> Option<&Layout> {
        self.layouts.get(&task)
    }

    pub fn get(&self, task: TaskId) -> Option<&Arc<TaskView>> {
        self.by_id.get(&task)
    }

    pub fn has_agent(&self, terminal: TerminalId) -> bool {
        let mut open = self.get(terminal.task).into_iter().flat_map(|task| &task.terminals);
        open.any(|view| view.number == terminal.number && view.agent.is_some())
    }

    /// Returns whether the process changed.
    pub fn set_foreground_process(
        &mut self,
        terminal: TerminalId,
        process: ForegroundProcess,
    ) -> bool {
        let has_changed = self.get(terminal.task).is_some()
            && self.get_foreground_process(terminal) != Some(&process);
        if has_changed {
            self.foreground_processes
                .entry(terminal.task)
                .or_default()
                .insert(terminal.number, process);
        }
        has_changed
    }

    pub(super) fn get_foreground_process(
        &self,
        terminal: TerminalId,
    ) -> Option<&ForegroundProcess> {
        self.foreground_processes.get(&terminal.task)?.get(&terminal.number)
    }

    /// Returns the foreground process of a plain shell's last focused pane.
    pub(super) fn get_shell_foreground_process(
        &self,
        task: &TaskView,
    ) -> Option<&ForegroundProcess> {
        let open = || task.terminals.iter().map(|view| view.number);
        let focus = self.get_layout(task.id)?.focus.filter(|focus| open().any(|it| it == *focus));
        let terminal = TerminalId { task: task.id, number: focus.or(open().next())? };
        self.get_foreground_process(terminal).filter(|_| is_shell_without_agent(task))
    }

    /// Returns the title, or the foreground program's name for an untitled plain shell.
    pub(super) fn get_display_name(&self, task: &TaskView) -> String {
        let process =
            self.get_shell_foreground_process(task).filter(|_| task.title == AgentId::SHELL);
        process.map_or_else(|| format_title(task), |process| process.program.clone())
    }

    /// Records a bell in a plain shell that is not visible. Returns whether it was newly recorded.
    pub fn mark_bell(&mut self, task: TaskId) -> bool {
        self.get(task).is_some_and(|task| is_shell_without_agent(task))
            && self.unseen_bells.insert(task)
    }

    pub(super) fn clear_bell(&mut self, task: TaskId) {
        self.unseen_bells.remove(&task);
    }

    pub(super) fn get_status_badge(&self, task: &TaskView) -> StatusBadge {
        match is_shell_without_agent(task) && self.unseen_bells.contains(&task.id) {
            true => ("!", theme::WARNING, "bell".to_owned()),
            false => get_state_badge(task),
        }
    }

    /// Returns the activity summary, or the working directory of a plain shell.
    pub(super) fn get_summary(&self, task: &TaskView) -> String {
        let directory = self
            .get_shell_foreground_process(task)
            .and_then(|process| process.directory.as_deref());
        directory
            .map_or_else(|| task.summary.clone(), |it| format!("in {}", format_directory_name(it)))
    }

    /// Lists the tasks that were given the same request as `task`, including it, oldest first.
    pub(super) fn list_rivals(&self, task: &TaskView) -> Vec<&TaskView> {
        let mut rivals = Vec::from_iter(self.sorted.iter().map(Arc::as_ref));
        rivals.retain(|other| {
            task.comparison_group.is_some() && other.comparison_group == task.comparison_group
        });
        rivals.sort_by_key(|rival| rival.id);
        rivals
    }

    /// Returns the number of rows in Needs you.
    pub fn count_needs(&self) -> usize {
        self.needs.len()
    }

    pub(super) fn get_layout_mut(&mut self, task: TaskId) -> Option<&mut Layout> {
        self.layouts.get_mut(&task)
    }

    /// In the order of the Tasks pane.
    pub(super) fn sorted(&self) -> &[Arc<TaskView>] {
        &self.sorted
    }

    /// Returns the prefix of [`sorted`](Self::sorted) that is neither done nor cancelled.
    pub(super) fn get_live_tasks(&self) -> &[Arc<TaskView>] {
        &self.sorted[..self.sorted.partition_point(|task| !task.state.is_final())]
    }

    pub(super) fn find_index(&self, task: TaskId) -> Option<usize> {
        let sort_key = self.get_sort_key(self.get(task)?);
        self.sorted.binary_search_by(|other| self.get_sort_key(other).cmp(&sort_key)).ok()
    }

    pub(super) fn iter_need_ids(&self) -> impl DoubleEndedIterator<Item = NeedId> {
        self.needs.keys().copied()
    }

    pub(super) fn get_need(&self, id: NeedId) -> Option<NeedRow<'_>> {
        let task = self.get(id.task)?;
        Some(NeedRow { id, task, need: task.needs.get(*self.needs.get(&id)?)? })
    }

    /// Most urgent first.
    pub(super) fn iter_needs(&self) -> impl Iterator<Item = NeedRow<'_>> {
        self.iter_need_ids().filter_map(|id| self.get_need(id))
    }
}
