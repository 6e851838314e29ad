//! Validation errors for a file, collected so that all can be fixed in one edit.

use std::fmt::{self, Display};

use crate::error::Error;
use crate::text::to_single_line;

const MAX_DISPLAYED_DIAGNOSTICS: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub file: String,
    /// 1-based. `None` if the error applies to the whole file.
    pub line: Option<usize>,
    pub message: String,
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, message) =
            (to_single_line(&self.file, 1000), to_single_line(&self.message, 600));
        match self.line {
            Some(line) => write!(f, "{file}:{line}: {message}"),
            None => write!(f, "{file}: {message}"),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    pub(super) fn from_file_error(file: &str, message: impl Into<String>) -> Self {
        Self(vec![Diagnostic { file: file.to_owned(), line: None, message: message.into() }])
    }
}

impl Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<_> =
            self.0.iter().take(MAX_DISPLAYED_DIAGNOSTICS).map(Diagnostic::to_string).collect();
        if self.0.len() > MAX_DISPLAYED_DIAGNOSTICS {
            lines.push(format!("…and {} more.", self.0.len() - MAX_DISPLAYED_DIAGNOSTICS));
        }
        f.write_str(&lines.join("\n"))
    }
}

impl From<Diagnostics> for Error {
    fn from(diagnostics: Diagnostics) -> Self {
        Self::invalid_input(diagnostics.to_string())
            .with_hint("Fix the listed errors, then try again.")
    }
}

/// Sanitizes, truncates and quotes untrusted `text` for a message.
pub(super) fn quote_text(text: &str) -> String {
    format!("“{}”", to_single_line(text, 80))
}

/// A sentence that suggests the entry of `known` closest to `word`, or else lists all entries.
pub(super) fn format_suggestion(word: &str, known: &[&str]) -> String {
    match crate::text::find_closest_match(word, known.iter().copied()) {
        Some(closest) => format!("Did you mean “{closest}”?"),
        None if known.is_empty() => "There are no valid values.".to_owned(),
        None => format!("Choose from: {}.", known.join(", ")),
    }
}
