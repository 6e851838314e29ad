//! A client's view state: its current task, focused pane and pane arrangement.

use ratatui::layout::{Constraint, Layout, Rect};

use crate::task::{TaskId, TerminalId, TerminalNumber};
use crate::ui::Tasks;
use crate::ui::layout::{Divider, Visit};

/// The grid paginates instead of making tiles smaller than this.
const MIN_TILE_SIZE: (u16, u16) = (40, 10);

#[derive(Default)]
pub struct ViewState {
    task: Option<TaskId>,
    previous_task: Option<TaskId>,
    /// The task whose visit has been recorded.
    recorded_task: Option<TaskId>,
    focus: Option<TerminalNumber>,
    previous_focus: Option<TerminalId>,
    pub zoomed: bool,
    /// All live agents are shown instead of the task's own panes.
    pub grid: bool,
}

impl ViewState {
    pub fn task(&self) -> Option<TaskId> {
        self.task
    }

    pub fn previous_task(&self) -> Option<TaskId> {
        self.previous_task
    }

    pub fn get_focused_terminal(&self) -> Option<TerminalId> {
        Some(TerminalId { task: self.task?, number: self.focus? })
    }

    /// Switches to `task` and restores its saved focus and zoom.
    pub fn enter_task(&mut self, task: TaskId, tasks: &Tasks) {
        if self.task != Some(task)
            && let Some(layout) = tasks.get_layout(task)
        {
            self.previous_task = self.task.replace(task).or(self.previous_task);
            (self.focus, self.zoomed) = (layout.focus, layout.zoomed);
            self.normalize_focus(tasks);
        }
    }

    pub fn focus_terminal(&mut self, terminal: TerminalId, tasks: &Tasks) {
        self.previous_focus = self
            .get_focused_terminal()
            .filter(|previous| *previous != terminal)
            .or(self.previous_focus);
        self.enter_task(terminal.task, tasks);
        if self.task == Some(terminal.task) && self.focus != Some(terminal.number) {
            (self.focus, self.zoomed) = (Some(terminal.number), false);
        }
    }

    /// Writes the focus and zoom to the task's layout. Returns the task if they changed.
    pub fn save(&self, tasks: &mut Tasks) -> Option<TaskId> {
        let layout = tasks.get_layout_mut(self.task?)?;
        let has_changed = (layout.focus, layout.zoomed) != (self.focus, self.zoomed);
        (layout.focus, layout.zoomed) = (self.focus, self.zoomed);
        self.task.filter(|_| has_changed)
    }

    /// Enters the first live task if there is no current task, and leaves a removed task.
    pub fn handle_task_change(&mut self, changed: TaskId, tasks: &Tasks) {
        let view = tasks.get(changed);
        if self.task.is_none() && view.is_some_and(|task| !task.state.is_final()) {
            self.enter_task(changed, tasks);
        } else if self.task == Some(changed) && view.is_none() {
            (self.task, self.focus) = (None, None);
            let previous = self.previous_task.take().and_then(|task| tasks.get(task));
            if let Some(next) = previous.or(tasks.get_live_tasks().last()) {
                self.enter_task(next.id, tasks);
            }
        }
    }

    /// Writes a visit to the task's layout, unless already recorded. Returns the task if written.
    pub fn record_visit(
        &mut self,
        visit: impl FnOnce() -> Visit,
        tasks: &mut Tasks,
    ) -> Option<TaskId> {
        let task = self.task.filter(|task| self.recorded_task.replace(*task) != Some(*task))?;
        tasks.get_layout_mut(task)?.last_visit = Some(visit());
        Some(task)
    }

    /// Makes the next `record_visit` call write the visit again.
    pub fn invalidate_visit(&mut self) {
        self.recorded_task = None;
    }

    /// Returns the previously focused terminal, if it is still focusable.
    pub fn get_previous_terminal(&self, tasks: &Tasks) -> Option<TerminalId> {
        self.previous_focus.filter(|terminal| self.list_terminals(tasks).contains(terminal))
    }

    /// Moves the focus if its terminal has closed.
    pub fn normalize_focus(&mut self, tasks: &Tasks) {
        let layout = self.task.and_then(|task| tasks.get_layout(task));
        let open = layout.map_or_default(|layout| layout.list_terminals());
        if self.focus.is_none_or(|focus| !open.contains(&focus)) {
            let preceding = open.iter().filter(|number| Some(**number) < self.focus).max();
            (self.focus, self.zoomed) = (preceding.or(open.first()).copied(), false);
        }
        self.zoomed &= open.len() > 1;
        self.grid &= self.focus.is_some();
    }

    /// Lists the focusable terminals. In the grid, a terminal whose agent has exited remains while
    /// it is focused, so that typed input cannot reach another agent.
    pub fn list_terminals(&self, tasks: &Tasks) -> Vec<TerminalId> {
        if self.grid {
            let mut agents = list_live_agents(tasks);
            agents.extend(self.get_focused_terminal().filter(|focused| !agents.contains(focused)));
            agents.sort_by_key(|terminal| (tasks.find_index(terminal.task), terminal.number));
            return agents;
        }
        let Some((task, layout)) = self.task.and_then(|task| Some((task, tasks.get_layout(task)?)))
        else {
            return Vec::new();
        };
        layout.list_terminals().into_iter().map(|number| TerminalId { task, number }).collect()
    }

    /// Returns the 1-based number of the visible grid page, and the page count.
    pub fn get_grid_page(&self, area: Rect, tasks: &Tasks) -> Option<(usize, usize)> {
        let terminals = self.grid.then(|| self.list_terminals(tasks))?;
        let focus =
            terminals.iter().position(|terminal| Some(*terminal) == self.get_focused_terminal())?;
        let (columns, rows) = compute_grid_capacity(area);
        Some((focus / (columns * rows) + 1, terminals.len().div_ceil(columns * rows)))
    }

    /// Returns the pane areas including borders, ignoring zoom, and the dividers.
    pub fn arrange_panes(
        &self,
        area: Rect,
        tasks: &Tasks,
    ) -> (Vec<(TerminalId, Rect)>, Vec<Divider>) {
        let terminals = self.list_terminals(tasks);
        if self.grid {
            let focus = terminals
                .iter()
                .position(|terminal| Some(*terminal) == self.get_focused_terminal());
            return (arrange_tiles(&terminals, focus.unwrap_or(0), area), Vec::new());
        }
        let layout = self.task.and_then(|task| tasks.get_layout(task));
        let arrangement = layout.map_or_default(|layout| layout.compute_areas(area));
        let areas = arrangement.panes.into_iter().map(|(_, area)| area);
        (terminals.into_iter().zip(areas).collect(), arrangement.dividers)
    }
}

pub fn list_live_agents(tasks: &Tasks) -> Vec<TerminalId> {
    let terminals = tasks.get_live_tasks().iter().flat_map(|task| {
        let agents = task.terminals.iter().filter(|terminal| terminal.agent.is_some());
        agents.map(|terminal| TerminalId { task: task.id, number: terminal.number })
    });
    terminals.collect()
}

/// Returns the maximum column count and row count.
fn compute_grid_capacity(area: Rect) -> (usize, usize) {
    let count_tiles = |length: u16, tile| usize::from(length / tile).max(1);
    (count_tiles(area.width, MIN_TILE_SIZE.0), count_tiles(area.height, MIN_TILE_SIZE.1))
}

/// Arranges the page of `terminals` that contains the index `focus`.
fn arrange_tiles(terminals: &[TerminalId], focus: usize, area: Rect) -> Vec<(TerminalId, Rect)> {
    let (max_columns, max_rows) = compute_grid_capacity(area);
    let per_page = max_columns * max_rows;
    let Some(page) = terminals.chunks(per_page).nth(focus / per_page) else { return Vec::new() };
    let square = (page.len() - 1).isqrt() + 1;
    let columns = square.max(page.len().div_ceil(max_rows)).min(max_columns);
    let equal_constraints = |count| vec![Constraint::Fill(1); count];
    let rows = Layout::vertical(equal_constraints(page.len().div_ceil(columns))).split(area);
    let tiles = page.chunks(columns).zip(rows.iter()).flat_map(|(terminals, row)| {
        let areas = Layout::horizontal(equal_constraints(terminals.len())).split(*row).to_vec();
        terminals.iter().copied().zip(areas)
    });
    tiles.collect()
}
