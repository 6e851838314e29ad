//! Search queries for a terminal's history or a diff.

use std::ops::Range;

use regex::{Regex, RegexBuilder};

/// The regex is compiled on every keystroke, on the thread that echoes input.
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// Case-sensitive only if it contains an uppercase letter. A match never spans lines.
#[derive(Debug, Clone)]
pub struct Query(Regex);

impl Query {
    /// `None` if `text` is empty.
    pub fn from_literal(text: &str) -> Option<Self> {
        Self::from_pattern(&regex::escape(text))
    }

    /// `None` if `pattern` is empty, invalid, or exceeds `MAX_COMPILED_BYTES`.
    pub fn from_pattern(pattern: &str) -> Option<Self> {
        // An escape such as `\S` does not make the query case-sensitive.
        let mut is_escaped = false;
        let has_uppercase = pattern.chars().any(|c| {
            let was_escaped = is_escaped;
            is_escaped = c == '\\' && !was_escaped;
            c.is_uppercase() && !was_escaped
        });
        let mut builder = RegexBuilder::new(pattern);
        builder.case_insensitive(!has_uppercase).multi_line(true).size_limit(MAX_COMPILED_BYTES);
        builder.build().ok().filter(|_| !pattern.is_empty()).map(Self)
    }

    /// The byte ranges of the non-empty matches, in order.
    pub fn find_matches(&self, text: &str) -> Vec<Range<usize>> {
        let (mut ranges, mut offset) = (Vec::new(), 0);
        // Most lines have no match, and one search skips all of them.
        while let Some(next) = (offset < text.len()).then(|| self.0.find_at(text, offset)).flatten()
        {
            let start = text[..next.start()].rfind('\n').map_or(0, |before| before + 1);
            let line = text[start..].split('\n').next().unwrap_or_default();
            let in_line = self.0.find_iter(line).filter(|it| !it.is_empty());
            ranges.extend(in_line.map(|it| start + it.start()..start + it.end()));
            offset = start + line.len() + 1;
        }
        ranges
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collect_matches(query: Option<Query>) -> Vec<&'static str> {
        let text = "Écrou a.c\n  abc écrou\n\nend";
        query.unwrap().find_matches(text).into_iter().map(|bytes| &text[bytes]).collect()
    }

    #[test]
    fn literal_query_escapes_operators_and_uses_smart_case() {
        assert_eq!(collect_matches(Query::from_literal("a.c")), ["a.c"]);
        assert_eq!(collect_matches(Query::from_literal("écrou")), ["Écrou", "écrou"]);
        assert_eq!(collect_matches(Query::from_literal("Écrou")), ["Écrou"]);
        assert_eq!(collect_matches(Query::from_pattern(r"é\S+")), ["Écrou", "écrou"]);
    }

    #[test]
    fn pattern_matches_are_single_line_and_non_empty() {
        assert_eq!(collect_matches(Query::from_pattern("a.c$|^e..")), ["a.c", "end"]);
        assert_eq!(collect_matches(Query::from_pattern(r"\s+ab")), ["  ab"]);
        assert_eq!(collect_matches(Query::from_pattern("b*")), ["b"]);
        for pattern in ["", "(", r"\w{9999}"] {
            assert!(Query::from_pattern(pattern).is_none(), "{pattern}");
        }
        assert!(Query::from_literal(&"é".repeat(1000)).is_some());
    }
}
