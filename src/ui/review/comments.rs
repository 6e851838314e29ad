//! Unsent review comments, their anchors, and the prompt built from them.

use std::fmt::Write;
use std::path::PathBuf;

use super::rows::DiffPosition;
use crate::git::{Diff, Line, LineKind};
use crate::text::{to_printable, to_single_line, truncate_text};

const MAX_QUOTE_CHARS: usize = 300;

/// Identifies a file or line by path and content, so that it can be located in another diff.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Anchor {
    path: PathBuf,
    line: Option<Line>,
}

impl Anchor {
    pub fn from_position(diff: &Diff, position: DiffPosition) -> Self {
        Self {
            path: diff.files[position.file].path.clone(),
            line: position.get_line(diff).cloned(),
        }
    }

    pub fn to_file_anchor(&self) -> Self {
        Self { path: self.path.clone(), line: None }
    }

    /// Returns the position of the nearest line with the same text.
    pub fn find_position(&self, diff: &Diff) -> Option<DiffPosition> {
        let file = diff.files.iter().position(|file| file.path == self.path)?;
        let Some(own) = &self.line else { return Some(DiffPosition::from_file(file)) };
        let lines = DiffPosition::iter_file_positions(diff, file)
            .filter_map(|position| Some((position, position.get_line(diff)?)));
        lines
            .filter(|(_, line)| line.text == own.text && is_removed(line) == is_removed(own))
            .min_by_key(|(_, line)| line.number.abs_diff(own.number))
            .map(|(position, _)| position)
    }

    pub fn format_label(&self) -> String {
        let path = to_single_line(&self.path.to_string_lossy(), 1000);
        match &self.line {
            Some(line) if is_removed(line) => format!("{path}, removed line {}", line.number),
            Some(line) => format!("{path}:{}", line.number),
            None => path,
        }
    }
}

fn is_removed(line: &Line) -> bool {
    line.kind == LineKind::Removed
}

pub struct Comment {
    pub anchor: Anchor,
    pub text: String,
    /// `None` if the displayed diff does not contain the line.
    pub position: Option<DiffPosition>,
    /// The current text is included in a prompt returned by `prepare_prompt`.
    is_submitted: bool,
}

impl Comment {
    pub fn format_text(&self) -> String {
        let text = self.text.replace('\t', "    ");
        match self.position {
            Some(_) => text,
            None => {
                format!("On {}, which is not in this diff:\n{text}", self.anchor.format_label())
            }
        }
    }
}

#[derive(Default)]
pub struct Comments(Vec<Comment>);

impl Comments {
    pub fn as_slice(&self) -> &[Comment] {
        &self.0
    }

    /// Removes and returns the comment at `index`, for editing or deletion.
    pub fn remove(&mut self, index: usize) -> Comment {
        self.0.remove(index)
    }

    pub fn add(&mut self, diff: &Diff, anchor: Anchor, text: &str) {
        let text = text.trim_matches('\n').trim_end().to_owned();
        if !text.is_empty() {
            self.0.push(Comment {
                position: anchor.find_position(diff),
                anchor,
                text,
                is_submitted: false,
            });
        }
    }

    pub fn update_positions(&mut self, diff: &Diff) {
        for comment in &mut self.0 {
            comment.position = comment.anchor.find_position(diff);
            if let Some(position) = comment.position {
                comment.anchor = Anchor::from_position(diff, position);
            }
        }
    }

    /// Builds one prompt from all comments, ordered by file and line, and marks them as submitted.
    pub fn prepare_prompt(&mut self) -> Option<String> {
        let mut order: Vec<_> = self.0.iter_mut().collect();
        order.sort_by_key(|it| {
            (it.anchor.path.clone(), it.anchor.line.as_ref().map(|line| line.number))
        });
        let mut prompt = String::from("I reviewed your changes. Address each comment below.");
        for (number, comment) in (1..).zip(order) {
            comment.is_submitted = true;
            let _ = write!(prompt, "\n\n{number}. {}\n", comment.anchor.format_label());
            if let Some(line) = &comment.anchor.line {
                let _ = writeln!(
                    prompt,
                    "> {}",
                    to_printable(&truncate_text(line.text.trim(), MAX_QUOTE_CHARS))
                );
            }
            prompt.push_str(&comment.text);
        }
        (!self.0.is_empty()).then_some(prompt)
    }

    /// Keeps the comments that were written while the request was pending.
    pub fn remove_submitted(&mut self) {
        self.0.retain(|comment| !comment.is_submitted);
    }
}
