//! Syntax highlighting with the terminal's palette. Red and green are reserved for the diff.
//!
//! Each line is highlighted independently: a hunk may begin inside a string, and carrying that
//! state would invert all its colors. It uses synoptic because syntect can take 200 ms for one
//! line.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use ratatui::style::{Color, Style};
use synoptic::{Highlighter, TokOpt};

use crate::ui::theme;

/// Longer lines are data or minified code.
const MAX_HIGHLIGHTED_BYTES: usize = 400;

#[derive(Default)]
pub struct SyntaxHighlighters(HashMap<String, Option<Highlighter>>);

impl SyntaxHighlighters {
    pub fn compute_styles(&mut self, path: &Path, text: &str) -> Vec<(Range<usize>, Style)> {
        let extension = match path.extension().and_then(|it| it.to_str()).unwrap_or_default() {
            "jsx" | "mjs" | "cjs" => "js",
            "mts" | "cts" => "ts",
            "kts" => "kt",
            "zsh" => "sh",
            "scss" => "css",
            "svelte" | "vue" => "html",
            other => other,
        };
        let entry = self.0.entry(extension.to_owned());
        let highlighter = entry.or_insert_with(|| synoptic::from_extension(extension, 4));
        let Some(highlighter) =
            highlighter.as_mut().filter(|_| text.len() <= MAX_HIGHLIGHTED_BYTES)
        else {
            return Vec::new();
        };
        highlighter.run(&[text.to_owned()]);
        let mut end = 0;
        let styled = highlighter.line(0, text).into_iter().filter_map(|token| {
            let start = end;
            end += token.text().len();
            match token {
                TokOpt::Some(_, kind) => Some((start..end, get_token_style(&kind))),
                TokOpt::None(_) => None,
            }
        });
        styled.collect()
    }
}

fn get_token_style(kind: &str) -> Style {
    match kind {
        "comment" | "quote" => Style::new().italic(),
        "keyword" | "tag" | "heading" | "header" | "table" => Color::Magenta.into(),
        "string" | "character" | "block" => Color::Yellow.into(),
        "function" | "macro" | "key" | "link" => Color::Blue.into(),
        "struct" | "digit" | "boolean" | "attribute" => Color::Cyan.into(),
        _ => theme::PLAIN,
    }
}
