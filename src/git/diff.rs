//! A diff as plain data.

use std::path::PathBuf;

use super::Snapshot;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diff {
    /// The files as shown, to compare with at the next review.
    pub snapshot: Snapshot,
    pub files: Vec<FileDiff>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileDiff {
    pub path: PathBuf,
    pub change: Change,
    /// The old and the new mode, if they differ.
    pub modes: Option<(u32, u32)>,
    pub added: usize,
    pub removed: usize,
    pub content: Content,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Added,
    Deleted,
    Modified,
    Renamed { from: PathBuf },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    Text(Vec<Hunk>),
    Binary,
    TooLarge,
    NestedRepository,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hunk {
    /// "@@ -1,2 +1,3 @@ fn name".
    pub header: String,
    pub lines: Vec<Line>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    pub kind: LineKind,
    /// In the old file for a removed line, otherwise in the new.
    pub number: u32,
    /// Without the line feed, and not sanitized for display.
    pub text: String,
    /// The file ends here, with no line feed.
    pub unterminated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineKind {
    Context,
    Added,
    Removed,
}

impl FileDiff {
    pub(super) fn new(path: PathBuf, change: Change, content: Content) -> Self {
        let mut file = Self { path, change, modes: None, added: 0, removed: 0, content };
        let count = |kind| file.iter_lines().filter(|line| line.kind == kind).count();
        (file.added, file.removed) = (count(LineKind::Added), count(LineKind::Removed));
        file
    }

    pub fn get_hunks(&self) -> &[Hunk] {
        match &self.content {
            Content::Text(hunks) => hunks,
            _ => &[],
        }
    }

    pub fn iter_lines(&self) -> impl Iterator<Item = &Line> {
        self.get_hunks().iter().flat_map(|hunk| &hunk.lines)
    }
}
