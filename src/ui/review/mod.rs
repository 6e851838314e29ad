//! The review view of a diff: its files and lines, search, and comments for the agent.

mod code;
mod comments;
mod highlight;
mod input;
mod render;
mod rows;
mod syntax;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use comments::{Anchor, Comments};
use highlight::DiffHighlighter;
use render::Areas;
use rows::{DiffPosition, RowSource, Rows};

use crate::git::Diff;
use crate::query::Query;
use crate::text::to_single_line;
use crate::ui::field::TextField;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ReviewAction {
    Close,
    /// Respond by calling [`ReviewView::set_diff`].
    LoadDiff(DiffScope),
    /// All comments as one prompt. They remain until [`ReviewView::clear_sent_comments`].
    SendComments(String),
    Approve,
    Land,
    /// The reason, then all comments. They remain until [`ReviewView::clear_sent_comments`].
    SendBack(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DiffScope {
    AllChanges,
    SinceLastReview,
}

/// The component with the keyboard focus.
enum Focus {
    Lines,
    Files,
    Search(TextField),
    Comment(Anchor, TextField),
    Reason(TextField),
}

pub struct ReviewView {
    title: String,
    diff: Arc<Diff>,
    scope: DiffScope,
    rows: Rows,
    /// The index of the selected row.
    cursor: usize,
    scroll_offset: usize,
    focus: Focus,
    comments: Comments,
    /// Kept for undo.
    last_deleted_comment: Option<(Anchor, String)>,
    /// The reason for sending the task back, preserved until it is sent.
    reason: String,
    query: Option<Query>,
    notice: Option<String>,
    /// Requires a second key press, because comments are unsent or the diff is outdated.
    unconfirmed_action: Option<ReviewAction>,
    is_outdated: bool,
    highlighter: DiffHighlighter,
    areas: Areas,
}

impl ReviewView {
    pub fn new(title: &str, diff: Arc<Diff>) -> Self {
        Self {
            title: to_single_line(title, 200),
            diff,
            scope: DiffScope::AllChanges,
            rows: Rows::default(),
            cursor: 0,
            scroll_offset: 0,
            focus: Focus::Lines,
            comments: Comments::default(),
            last_deleted_comment: None,
            reason: String::new(),
            query: None,
            notice: None,
            unconfirmed_action: None,
            is_outdated: false,
            highlighter: DiffHighlighter::default(),
            areas: Areas::default(),
        }
    }

    /// Relocates the selection and the comments to their lines in the new `diff`.
    pub fn set_diff(&mut self, diff: Arc<Diff>, scope: DiffScope) {
        let selected = self
            .get_selected_position()
            .map(|position| Anchor::from_position(&self.diff, position));
        (self.diff, self.scope, self.is_outdated) = (diff, scope, false);
        self.highlighter.clear_cache();
        self.comments.update_positions(&self.diff);
        let position = selected.and_then(|it| {
            it.find_position(&self.diff).or(it.to_file_anchor().find_position(&self.diff))
        });
        self.update_layout(self.rows.width(), position.map(RowSource::Diff));
    }

    /// Call when the agent runs, because the tree that would land may then differ from the diff.
    pub fn mark_outdated(&mut self) {
        self.is_outdated = true;
    }

    fn get_notice(&self) -> Option<&str> {
        let outdated = "This diff may be outdated: the agent has run since. Press r to refresh.";
        self.notice.as_deref().or(self.is_outdated.then_some(outdated))
    }

    /// The displayed diff. Its snapshot is the tree that the user reviewed.
    pub fn diff(&self) -> &Diff {
        &self.diff
    }

    pub fn count_unsent_comments(&self) -> usize {
        self.comments.as_slice().len()
    }

    /// Clears the submitted comments and the reason after the agent has received them.
    pub fn clear_sent_comments(&mut self) {
        let selected = self.get_selected_position().map(RowSource::Diff);
        self.comments.remove_submitted();
        self.reason.clear();
        self.update_layout(self.rows.width(), selected);
    }

    fn get_selected_source(&self) -> Option<RowSource> {
        self.rows.get(self.cursor).map(|row| row.source)
    }

    /// Returns the diff position of the selected row or of the selected comment's anchor.
    fn get_selected_position(&self) -> Option<DiffPosition> {
        match self.get_selected_source()? {
            RowSource::Diff(position) => Some(position),
            RowSource::Comment(index) => self.comments.as_slice().get(index)?.position,
        }
    }

    /// Rebuilds the rows at `width`, keeping `selected` at the selection's current screen row.
    fn update_layout(&mut self, width: u16, selected: Option<RowSource>) {
        let offset = self.cursor.saturating_sub(self.scroll_offset);
        self.rows = Rows::new(&self.diff, self.comments.as_slice(), width);
        self.cursor = selected.and_then(|source| self.rows.find_row_index(source)).unwrap_or(0);
        self.scroll_offset = self.cursor.saturating_sub(offset);
    }
}
