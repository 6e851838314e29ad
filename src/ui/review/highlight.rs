//! Converts a diff row to styled text. Only visible rows are styled.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::code::{find_changed_words, format_line_text};
use super::rows::DiffPosition;
use super::syntax::SyntaxHighlighters;
use crate::git::{self, Change, Content, Diff, FileDiff, LineKind};
use crate::protocol::Changes;
use crate::query::Query;
use crate::text::to_single_line;
use crate::ui::theme;

const MAX_CACHED_LINES: usize = 1000;

/// Later styles override earlier ones.
type StyleLayers = Vec<(Range<usize>, Style)>;

#[derive(Default)]
pub struct DiffHighlighter {
    syntaxes: SyntaxHighlighters,
    line_cache: HashMap<DiffPosition, (String, StyleLayers)>,
}

impl DiffHighlighter {
    pub fn clear_cache(&mut self) {
        self.line_cache.clear();
    }

    /// Returns the line number, diff marker and `byte_range` of the line at `position`.
    pub fn highlight_line(
        &mut self,
        diff: &Diff,
        position: DiffPosition,
        byte_range: &Range<usize>,
        digits: usize,
        query: Option<&Query>,
    ) -> Option<Line<'static>> {
        let (file, index) = (&diff.files[position.file], position.line?);
        let lines = &file.get_hunks()[position.hunk?].lines;
        let line = &lines[index];
        if self.line_cache.len() > MAX_CACHED_LINES {
            self.line_cache.clear();
        }
        let (sign, diff_style) = get_diff_marker(line);
        let (text, layers) = self.line_cache.entry(position).or_insert_with(|| {
            let text = format_line_text(line).into_owned();
            let mut layers = match line.kind {
                // No syntax colors, so that removed code cannot be mistaken for added code.
                LineKind::Removed => Vec::new(),
                _ => self.syntaxes.compute_styles(&file.path, &text),
            };
            let changed_word_style = diff_style.patch(theme::SELECTED);
            layers.extend(
                find_changed_words(lines, index)
                    .into_iter()
                    .map(|words| (words, changed_word_style)),
            );
            (text, layers)
        });
        let number = if byte_range.start == 0 { line.number.to_string() } else { String::new() };
        let gutter = if line.kind == LineKind::Context { theme::MUTED } else { diff_style.bold() };
        let mut highlighted =
            Line::from(Span::styled(format!("{number:>digits$} {sign} "), gutter));
        let found = query
            .into_iter()
            .flat_map(|it| it.find_matches(text))
            .map(|range| (range, theme::SEARCH_MATCH));
        let layers: StyleLayers = layers.iter().cloned().chain(found).collect();
        let base_style = if line.kind == LineKind::Context { theme::MUTED } else { diff_style };
        highlighted.extend(apply_style_layers(text, byte_range, base_style, &layers));
        Some(highlighted)
    }
}

fn get_diff_marker(line: &git::Line) -> (char, Style) {
    match line.kind {
        LineKind::Context => (' ', theme::PLAIN),
        LineKind::Added => ('+', theme::SUCCESS),
        LineKind::Removed => ('-', theme::ERROR),
    }
}

fn apply_style_layers(
    text: &str,
    byte_range: &Range<usize>,
    base_style: Style,
    layers: &StyleLayers,
) -> Vec<Span<'static>> {
    let edges = layers.iter().flat_map(|(range, _)| [range.start, range.end]);
    let mut edges: Vec<_> = edges.filter(|edge| byte_range.contains(edge)).collect();
    edges.extend([byte_range.start, byte_range.end]);
    edges.sort_unstable();
    edges.dedup();
    let span = |&[start, end]: &[usize; 2]| {
        let active_layers = layers.iter().filter(|(range, _)| range.contains(&start));
        let style = active_layers.fold(base_style, |style, (_, layer)| style.patch(*layer));
        Span::styled(text.get(start..end).unwrap_or_default().to_owned(), style)
    };
    edges.array_windows().map(span).collect()
}

pub fn format_path(path: &Path) -> String {
    to_single_line(&path.to_string_lossy(), 1000)
}

pub fn format_change_kind(file: &FileDiff) -> Span<'static> {
    match file.change {
        Change::Added => Span::styled("A ", theme::SUCCESS),
        Change::Deleted => Span::styled("D ", theme::ERROR),
        Change::Modified => Span::styled("M ", theme::WARNING),
        Change::Renamed { .. } => Span::styled("R ", theme::ACCENT),
    }
}

/// Formats the added and removed line counts of `file`, or the reason that it has none.
pub fn format_diff_stats(file: &FileDiff) -> Vec<Span<'static>> {
    let reason = match file.content {
        Content::Text(_) => {
            return theme::format_changes(Changes {
                added: file.added,
                removed: file.removed,
                files: 1,
            })
            .into();
        }
        Content::Binary => "binary",
        Content::TooLarge => "too large",
        Content::NestedRepository => "repository",
    };
    vec![Span::styled(reason, theme::WARNING)]
}

/// Formats the path of `file`, with its previous path and mode change if any.
pub fn describe_file(file: &FileDiff) -> String {
    let mut description = format_path(&file.path);
    if let Change::Renamed { from } = &file.change {
        description = format!("{} → {description}", format_path(from));
    }
    if let Some((old, new)) = file.modes {
        description += &format!(" (mode {old:o} → {new:o})");
    }
    description
}
