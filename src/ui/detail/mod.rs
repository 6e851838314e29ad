//! The detail view of a task: its request, timeline, check output and documents. At a gate, the
//! user reviews and decides here.

mod draw;
mod page;
#[cfg(test)]
mod tests;
mod timeline;

use page::{Page, Row};
use ratatui::layout::Rect;

use super::canvas::hit_test;
use super::command::TaskCommand;
use super::input::{WHEEL_ROWS, get_click_position, get_movement_delta, get_unmodified_key};
use super::task_keys;
use crate::protocol::{TaskDetail, TaskView};
use crate::task::{StageId, TaskId};
use crate::terminal::{Input, KeyCode, MouseKind, ScrollDirection};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DetailAction {
    /// The document's path relative to the session directory.
    Edit(String),
    SendBackTo(StageId),
    Run(TaskCommand),
    Close,
}

pub struct DetailView {
    task: TaskId,
    detail: Option<TaskDetail>,
    pages: Vec<Page>,
    page: Page,
    /// The gate document that was last opened automatically, so that it opens only once.
    gate_document: Option<String>,
    /// The page, laid out for `width`.
    rows: Option<Vec<Row>>,
    width: usize,
    /// The index of the first visible row. `None` follows the end of the page.
    scroll_offset: Option<usize>,
    height: usize,
    /// While the user picks a stage to send the task back to: the stages and the selected index.
    stage_picker: Option<(Vec<StageId>, usize)>,
    targets: Vec<(Rect, DetailTarget)>,
}

/// A click target in the detail view.
#[derive(Clone, Copy)]
enum DetailTarget {
    Page(usize),
    Stage(usize),
}

impl DetailView {
    /// The view shows a loading message until [`set_detail`](Self::set_detail) is called.
    pub fn new(task: TaskId) -> Self {
        Self {
            task,
            detail: None,
            pages: Vec::new(),
            page: Page::Request,
            gate_document: None,
            rows: None,
            scroll_offset: Some(0),
            width: 0,
            height: 0,
            stage_picker: None,
            targets: Vec::new(),
        }
    }

    pub fn task(&self) -> TaskId {
        self.task
    }

    /// Preserves the page and scroll offset. A `detail` for another task is a stale reply and is
    /// ignored.
    pub fn set_detail(&mut self, detail: TaskDetail) {
        if detail.task != self.task {
            return;
        }
        // Unchanged text keeps its layout, which is expensive for a long document.
        let previous = self.detail.as_ref().and_then(|previous| self.page.get_text(previous));
        let is_same = previous.is_some() && previous == self.page.get_text(&detail);
        if !is_same {
            self.rows = None;
        }
        self.pages = Page::list_pages(&detail);
        self.detail = Some(detail);
        if !self.pages.contains(&self.page) {
            self.select_page(0);
        }
    }

    pub fn handle_input(&mut self, input: &Input, task: &TaskView) -> Option<DetailAction> {
        match (get_unmodified_key(input), input) {
            (Some(code), _) if self.stage_picker.is_some() => return self.handle_picker_key(code),
            (Some(code), _) => return self.handle_key(code, task),
            (_, Input::Mouse(mouse)) => match mouse.kind {
                MouseKind::Scroll(ScrollDirection::Up) => self.scroll((-WHEEL_ROWS).into()),
                MouseKind::Scroll(ScrollDirection::Down) => self.scroll(WHEEL_ROWS.into()),
                _ => match *hit_test(&self.targets, get_click_position(input)?)? {
                    DetailTarget::Page(index) => self.select_page(index),
                    DetailTarget::Stage(index) => return self.select_stage(index),
                },
            },
            (_, Input::Key(key)) if key.get_code() == KeyCode::Tab => {
                self.select_page(self.get_adjacent_page_index(-1))
            }
            _ => {}
        }
        None
    }

    fn handle_key(&mut self, code: KeyCode, task: &TaskView) -> Option<DetailAction> {
        let page_height = self.height.saturating_sub(1).max(1).cast_signed();
        match code {
            KeyCode::Esc | KeyCode::Char('q') => return Some(DetailAction::Close),
            KeyCode::Left | KeyCode::Char('h') => {
                self.select_page(self.get_adjacent_page_index(-1))
            }
            KeyCode::Right | KeyCode::Char('l') | KeyCode::Tab => {
                self.select_page(self.get_adjacent_page_index(1))
            }
            _ if let Some(delta) = get_movement_delta(code, page_height) => self.scroll(delta),
            KeyCode::Char('e') => {
                return Some(DetailAction::Edit(self.get_editable_path(task)?.into()));
            }
            // Task commands are ignored until the detail has loaded.
            _ => match (
                task_keys::find_command(task, code)?,
                &self.detail.as_ref()?.back_targets[..],
            ) {
                (TaskCommand::SendBack, stages @ [_, _, ..]) => {
                    self.stage_picker = Some((stages.to_vec(), 0));
                }
                (command, _) => return Some(DetailAction::Run(command)),
            },
        }
        None
    }

    fn handle_picker_key(&mut self, code: KeyCode) -> Option<DetailAction> {
        let (stages, selected) = self.stage_picker.as_mut()?;
        match code {
            KeyCode::Esc | KeyCode::Char('q') => self.stage_picker = None,
            KeyCode::Up | KeyCode::Char('k') => *selected = selected.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => *selected = (*selected + 1).min(stages.len() - 1),
            KeyCode::Enter => {
                let selected = *selected;
                return self.select_stage(selected);
            }
            _ => {}
        }
        None
    }

    fn select_stage(&mut self, index: usize) -> Option<DetailAction> {
        let (stages, _) = self.stage_picker.take()?;
        Some(DetailAction::SendBackTo(stages.get(index)?.clone()))
    }

    fn get_editable_path(&self, task: &TaskView) -> Option<&str> {
        match &self.page {
            Page::Document(path) if !task.state.is_final() => Some(path),
            _ => None,
        }
    }

    /// The document may arrive after the task update that opened its gate.
    fn open_gate_document(&mut self, task: &TaskView) {
        let document = task.gate.as_ref().and_then(|gate| gate.document.clone());
        let page = document.clone().map(Page::Document);
        let index = self.pages.iter().position(|candidate| Some(candidate) == page.as_ref());
        match index {
            Some(index) if document != self.gate_document => self.select_page(index),
            _ => {}
        }
        self.gate_document = index.and(document);
    }

    fn get_page_index(&self) -> usize {
        self.pages.iter().position(|page| *page == self.page).unwrap_or(0)
    }

    fn get_adjacent_page_index(&self, delta: isize) -> usize {
        let count = self.pages.len().max(1);
        (self.get_page_index() + count).saturating_add_signed(delta) % count
    }

    fn select_page(&mut self, index: usize) {
        if let Some(page) = self.pages.get(index) {
            self.page = page.clone();
            self.scroll_offset = (!page.is_log()).then_some(0);
            self.rows = None;
        }
    }

    /// Returns the current and maximum scroll offsets.
    fn get_scroll_range(&self) -> (usize, usize) {
        let last = self.rows.as_ref().map_or(0, |rows| rows.len().saturating_sub(self.height));
        (self.scroll_offset.map_or(last, |top| top.min(last)), last)
    }

    /// Updates the layout first, because keys can arrive before the page is rendered.
    fn scroll(&mut self, delta: isize) {
        self.update_layout(self.width);
        let (top, last) = self.get_scroll_range();
        let top = top.saturating_add_signed(delta).min(last);
        self.scroll_offset = (top < last || !self.page.is_log()).then_some(top);
    }

    fn update_layout(&mut self, width: usize) {
        if self.rows.is_none() || width != self.width {
            self.rows = self.detail.as_ref().map(|detail| self.page.build_rows(detail, width));
            self.width = width;
        }
    }
}
