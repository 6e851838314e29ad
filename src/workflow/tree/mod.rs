//! A reader for TOML and YAML documents that collects every error, whereas a derived deserializer
//! would stop at the first.

mod yaml;

use std::cell::RefCell;

use super::diagnostics::{Diagnostic, Diagnostics, format_suggestion, quote_text};
use crate::document::{Node, Value, parse_toml};

const MAX_FILE_BYTES: usize = 1 << 20;

impl Value {
    /// The text of a string, a number or a date.
    fn to_text(&self) -> Option<String> {
        match self {
            Self::Text(text) | Self::OtherScalar(text) => Some(text.clone()),
            Self::Integer(integer) => Some(integer.to_string()),
            _ => None,
        }
    }

    /// Renders a value of any type as Markdown, for free-text fields.
    pub fn to_markdown(&self) -> String {
        let item = |text: String| format!("- {}", text.replace('\n', "\n  "));
        match self {
            Self::Null => String::new(),
            Self::Boolean(boolean) => boolean.to_string(),
            Self::Integer(integer) => integer.to_string(),
            Self::Text(text) | Self::OtherScalar(text) => text.trim().to_owned(),
            Self::List(nodes) => nodes
                .iter()
                .map(|node| item(node.value.to_markdown()))
                .collect::<Vec<_>>()
                .join("\n"),
            Self::Table(entries) => {
                let entry = |(key, node): &(String, Node)| match node.value {
                    Self::List(_) => format!("{key}:\n{}", node.value.to_markdown()),
                    _ => format!("{key}: {}", node.value.to_markdown()),
                };
                entries.iter().map(entry).collect::<Vec<_>>().join("\n")
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum Syntax {
    Toml,
    Yaml,
}

/// Parses `text` and passes the root table to `build`. Fails if any diagnostic was reported.
pub fn parse_document<T>(
    syntax: Syntax,
    file: &str,
    text: &str,
    build: impl FnOnce(&Table<'_>) -> T,
) -> Result<T, Diagnostics> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Diagnostics::from_file_error(
            file,
            "The file is larger than the limit of 1 MiB.",
        ));
    }
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let collector = DiagnosticCollector { file, diagnostics: RefCell::default() };
    let root = match syntax {
        Syntax::Toml => parse_toml(&text)
            .map_err(|errors| {
                errors.into_iter().for_each(|it| collector.add_error(it.line, it.message))
            })
            .ok(),
        Syntax::Yaml => yaml::parse(&text, &collector),
    };
    let built =
        root.as_ref().and_then(|root| collector.expect_table(root, "The file")).map(|t| build(&t));
    let mut diagnostics = collector.diagnostics.into_inner();
    diagnostics.sort_by_key(|diagnostic| diagnostic.line);
    diagnostics.dedup();
    built.filter(|_| diagnostics.is_empty()).ok_or(Diagnostics(diagnostics))
}

struct DiagnosticCollector<'a> {
    file: &'a str,
    diagnostics: RefCell<Vec<Diagnostic>>,
}

impl DiagnosticCollector<'_> {
    fn add_error(&self, line: usize, message: impl Into<String>) {
        let (file, line) = (self.file.to_owned(), Some(line.max(1)));
        self.diagnostics.borrow_mut().push(Diagnostic { file, line, message: message.into() });
    }

    fn expect_table<'a>(&'a self, node: &'a Node, subject: &str) -> Option<Table<'a>> {
        let Value::Table(entries) = &node.value else {
            self.add_error(node.line, format!("{subject} must be a table of keys and values."));
            return None;
        };
        Some(Table {
            collector: self,
            line: node.line,
            entries,
            requested_keys: RefCell::default(),
        })
    }
}

/// Keys are case-insensitive. On a type mismatch, a getter reports a diagnostic and returns `None`.
pub struct Table<'a> {
    collector: &'a DiagnosticCollector<'a>,
    line: usize,
    entries: &'a [(String, Node)],
    requested_keys: RefCell<Vec<&'static str>>,
}

impl<'a> Table<'a> {
    pub fn get_node(&self, key: &'static str) -> Option<&'a Node> {
        let mut requested_keys = self.requested_keys.borrow_mut();
        if !requested_keys.contains(&key) {
            requested_keys.push(key);
        }
        let (_, node) = self.entries.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        (!matches!(node.value, Value::Null)).then_some(node)
    }

    /// Reports `message` at the line of `key`, or of the table if `key` is missing.
    pub fn report_key_error(&self, key: &'static str, message: impl Into<String>) {
        self.report_line_error(self.get_node(key).map_or(self.line, |node| node.line), message);
    }

    pub fn report_table_error(&self, message: impl Into<String>) {
        self.report_line_error(self.line, message);
    }

    pub fn report_line_error(&self, line: usize, message: impl Into<String>) {
        self.collector.add_error(line, message);
    }

    pub fn require_key(&self, key: &'static str) -> &Self {
        if self.get_node(key).is_none_or(|node| node.value.to_markdown().is_empty()) {
            self.report_key_error(key, format!("“{key}” is missing or empty."));
        }
        self
    }

    fn get_scalar<T>(
        &self,
        key: &'static str,
        expected: &str,
        convert: impl FnOnce(&Value) -> Option<T>,
    ) -> Option<T> {
        let converted = convert(&self.get_node(key)?.value);
        if converted.is_none() {
            self.report_key_error(key, format!("“{key}” must be {expected}."));
        }
        converted
    }

    pub fn get_string(&self, key: &'static str) -> Option<String> {
        self.get_scalar(key, "text", Value::to_text)
    }

    pub fn get_number(&self, key: &'static str) -> Option<u32> {
        self.get_scalar(key, "a non-negative integer", |value| value.to_markdown().parse().ok())
    }

    pub fn get_bool(&self, key: &'static str) -> Option<bool> {
        self.get_scalar(key, "true or false", |value| {
            match value.to_markdown().to_lowercase().as_str() {
                "true" | "yes" => Some(true),
                "false" | "no" => Some(false),
                _ => None,
            }
        })
    }

    pub fn get_markdown(&self, key: &'static str) -> String {
        self.get_node(key).map_or_default(|node| node.value.to_markdown())
    }

    pub fn get_choice<T: Copy>(&self, key: &'static str, choices: &[(&str, T)]) -> Option<T> {
        let word = self.get_node(key)?.value.to_markdown();
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word));
        if chosen.is_none() {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            let hint = format_suggestion(&word, &names);
            self.report_key_error(key, format!("“{key}” cannot be {}. {hint}", quote_text(&word)));
        }
        chosen.map(|(_, value)| *value)
    }

    /// A single value is treated as a list of one item.
    pub fn get_items(&self, key: &'static str) -> &'a [Node] {
        match self.get_node(key) {
            Some(Node { value: Value::List(nodes), .. }) => nodes,
            Some(node) => std::slice::from_ref(node),
            None => &[],
        }
    }

    pub fn get_strings(&self, key: &'static str) -> Vec<String> {
        let text = |node: &Node| {
            let text = node.value.to_text();
            if text.is_none() {
                self.report_line_error(node.line, format!("Each entry of “{key}” must be text."));
            }
            text
        };
        self.get_items(key).iter().filter_map(text).collect()
    }

    pub fn expect_table(&self, key: &str, node: &'a Node) -> Option<Self> {
        self.collector.expect_table(node, &format!("Each entry of “{key}”"))
    }

    pub fn get_tables(&self, key: &'static str) -> Vec<Self> {
        self.get_items(key).iter().filter_map(|node| self.expect_table(key, node)).collect()
    }

    /// The tables under `key`, each with its name.
    pub fn get_named_tables(&self, key: &'static str) -> Vec<(&'a str, Self)> {
        let outer = self
            .get_node(key)
            .and_then(|node| self.collector.expect_table(node, &format!("“{key}”")));
        let entries = outer.map_or(&[][..], |outer| outer.entries).iter();
        entries
            .filter_map(|(name, node)| Some((name.as_str(), self.expect_table(key, node)?)))
            .collect()
    }

    /// Reports each key that no getter has requested.
    pub fn reject_unknown_keys(&self) {
        let requested_keys = self.requested_keys.borrow();
        let mut unmatched_keys = requested_keys.clone();
        for (key, node) in self.entries {
            let is_key = |known: &&str| known.eq_ignore_ascii_case(key);
            if let Some(index) = unmatched_keys.iter().position(is_key) {
                unmatched_keys.swap_remove(index);
            } else if requested_keys.iter().any(is_key) {
                self.report_line_error(
                    node.line,
                    format!("The key {} is set twice.", quote_text(key)),
                );
            } else {
                let hint = format_suggestion(key, &requested_keys);
                self.report_line_error(
                    node.line,
                    format!("Unknown key {}. {hint}", quote_text(key)),
                );
            }
        }
    }
}
