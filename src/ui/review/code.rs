//! Formats a diff line for display and finds its changed words.

use std::borrow::Cow;
use std::ops::Range;

use similar::{Algorithm, DiffTag};

use crate::git::{Line, LineKind};
use crate::text::{to_printable, truncate_text};

/// Longer lines are truncated with an ellipsis.
const MAX_LINE_CHARS: usize = 10_000;
/// Lines with more words are not compared, because the comparison takes quadratic time.
const MAX_COMPARED_WORDS: usize = 200;

pub fn format_line_text(line: &Line) -> Cow<'_, str> {
    let raw = line.text.as_str();
    let is_plain =
        raw.len() <= MAX_LINE_CHARS && raw.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if is_plain && !line.unterminated {
        return raw.into();
    }
    let (raw, carriage_return) = raw.strip_suffix('\r').map_or((raw, ""), |raw| (raw, "␍"));
    let end = if line.unterminated { " (no newline at the end)" } else { "" };
    [&to_printable(&truncate_text(raw, MAX_LINE_CHARS)).replace('\t', "    "), carriage_return, end]
        .concat()
        .into()
}

/// Returns the byte ranges of `lines[index]` that differ from its paired added or removed line.
pub fn find_changed_words(lines: &[Line], index: usize) -> Vec<Range<usize>> {
    let Some(other) = find_paired_line(lines, index) else { return Vec::new() };
    let (own, other) = (format_line_text(&lines[index]), format_line_text(other));
    let (own, other) = (split_words(&own), split_words(&other));
    if own.len().max(other.len()) > MAX_COMPARED_WORDS {
        return Vec::new();
    }
    let length = |words: &[&str]| words.iter().map(|label| label.len()).sum::<usize>();
    let count_non_whitespace =
        |words: &[&str]| words.iter().map(|label| label.trim().len()).sum::<usize>();
    let (mut changed, mut unchanged_length) = (Vec::new(), 0);
    for operation in similar::capture_diff_slices(Algorithm::Myers, &other, &own) {
        let range = operation.new_range();
        if operation.tag() == DiffTag::Equal {
            unchanged_length += count_non_whitespace(&own[range]);
        } else if !range.is_empty() {
            changed.push(length(&own[..range.start])..length(&own[..range.end]));
        }
    }
    // Word highlights are not useful if the lines have little in common.
    if unchanged_length * 5 < count_non_whitespace(&own) + count_non_whitespace(&other) {
        Vec::new()
    } else {
        changed
    }
}

/// Pairs the nth added line of a change with its nth removed line.
fn find_paired_line(lines: &[Line], index: usize) -> Option<&Line> {
    let count_run = |lines: &mut dyn Iterator<Item = &Line>, kind| {
        lines.take_while(|line| line.kind == kind).count()
    };
    let kind = lines[index].kind;
    let before = count_run(&mut lines[..index].iter().rev(), kind);
    match kind {
        LineKind::Context => None,
        LineKind::Removed => {
            let added = &lines[index + count_run(&mut lines[index..].iter(), kind)..];
            added.iter().take_while(|line| line.kind == LineKind::Added).nth(before)
        }
        LineKind::Added => {
            let start = index - before;
            let removed = count_run(&mut lines[..start].iter().rev(), LineKind::Removed);
            lines[start - removed..start].get(before)
        }
    }
}

fn split_words(text: &str) -> Vec<&str> {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut words, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let label = rest.find(|c| !in_word(c)).unwrap_or(rest.len());
        let (label, after) = rest.split_at(label.max(first.len_utf8()));
        words.push(label);
        rest = after;
    }
    words
}
