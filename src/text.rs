//! Sanitizes and truncates text from users and agents for display.

use std::borrow::Cow;

/// Control characters and bidirectional overrides, both of which enable spoofing.
fn is_unsafe_char(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Converts each CRLF or lone CR in `text` to LF.
pub fn normalize_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Replaces each unsafe character in `text`, except LF and tab, with U+FFFD.
pub fn to_printable(text: &str) -> Cow<'_, str> {
    let needs_replacement = |c: char| is_unsafe_char(c) && c != '\n' && c != '\t';
    if !text.contains(needs_replacement) {
        return Cow::Borrowed(text);
    }
    Cow::Owned(text.replace("\r\n", "\n").replace(needs_replacement, "\u{fffd}"))
}

/// `text` on one printable line of at most `limit` characters.
pub fn to_single_line(text: &str, limit: usize) -> String {
    let mut chars = text
        .split_whitespace()
        .flat_map(|word| std::iter::once(' ').chain(word.chars()))
        .skip(1)
        .map(|c| if is_unsafe_char(c) { '\u{fffd}' } else { c });
    let mut line: String = chars.by_ref().take(limit).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// The first `limit` characters of `text`, followed by an ellipsis if it was truncated.
pub fn truncate_text(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Prefixes each line of `text` with a newline and a Markdown code block indent.
pub fn indent_lines(text: &str) -> String {
    text.lines().map(|line| format!("\n    {line}")).collect()
}

/// The entry of `known` that is most similar to `word`, if any is similar enough.
pub fn find_closest_match<'a>(
    word: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    known
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, candidate), candidate))
        .filter(|(similarity, _)| *similarity > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Such as `1 file` or `3 files`.
pub fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The SHA-256 of `bytes`, in hex.
pub fn compute_digest(bytes: &[u8]) -> String {
    use sha2::Digest;
    sha2::Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_replaced() {
        assert_eq!(to_printable("a\x1b[2J\r\n\tb\u{9b}\u{202e}"), "a�[2J\n\tb��");
        assert_eq!(to_single_line("  a\n\x07b  c ", 10), "a �b c");
    }

    #[test]
    fn long_text_is_truncated_at_character_boundary() {
        assert_eq!(to_single_line("日本語です", 3), "日本…");
        assert_eq!(to_single_line("日本語", 3), "日本語");
        assert_eq!(truncate_text("日本語です", 2), "日本…");
    }

    #[test]
    fn only_similar_word_is_suggested() {
        assert_eq!(find_closest_match("Chekcs", ["agent", "checks"]), Some("checks"));
        assert_eq!(find_closest_match("zebra", ["agent", "checks"]), None);
    }
}
