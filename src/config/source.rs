//! Reads configuration files, and provides TOML values with their file and line.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IntoDeserializer, value};

use crate::document::{self, Node, parse_toml};
use crate::error::{Context, Error, Result};
use crate::text::{find_closest_match, to_printable, to_single_line};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// A file's text, with the BOM removed and CRLF converted to LF.
#[derive(Debug, Clone)]
pub(super) struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let action = format!("read {}", format_path(path));
        let build_read_error =
            |cause: &str| Error::invalid_input(format!("Cannot {action}: {cause}."));
        match fs::metadata(path) {
            Err(cause)
                if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            // Opening a FIFO would block indefinitely.
            Ok(metadata) if !metadata.is_file() => {
                return Err(build_read_error("it is not a regular file"));
            }
            other => other.context(&action)?,
        };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .context(&action)?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(build_read_error("it is larger than the limit of 1 MiB"));
        }
        let text = String::from_utf8(bytes)
            .map_err(|_| build_read_error("it is not UTF-8").with_hint("Save it as UTF-8."))?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Ok(Some(Self { path: path.to_owned(), text }))
    }

    /// Like `read`, but rejects a symlink that resolves outside `repository`, through which a
    /// cloned repository could include one of the user's files in a prompt.
    pub fn read_in_repository(repository: &Path, path: &Path) -> Result<Option<Self>> {
        if let (Ok(root), Ok(resolved_path)) = (repository.canonicalize(), path.canonicalize())
            && !resolved_path.starts_with(root)
        {
            return Err(Error::denied(format!(
                "{} is a symbolic link to a path outside the repository.",
                format_path(path)
            ))
            .with_hint("Replace the link with a regular file."));
        }
        Self::read(path)
    }

    /// Calls `visit` with each top-level value.
    pub fn for_each_value(&self, visit: impl FnMut(Value<'_>) -> Result<()>) -> Result<()> {
        let root = parse_toml(&self.text)
            .map_err(|errors| self.build_error(errors[0].line, &errors[0].message))?;
        self.list_values(&root, "").into_iter().flatten().try_for_each(visit)
    }

    /// The entries of `node` in source order, or `None` if it is not a table.
    fn list_values<'a>(&'a self, node: &'a Node, prefix: &str) -> Option<Vec<Value<'a>>> {
        let document::Value::Table(entries) = &node.value else { return None };
        let values = entries.iter().map(|(key, node)| Value {
            source: self,
            key,
            name: format!("{prefix}{}", to_single_line(key, 60)),
            node,
        });
        Some(values.collect())
    }

    fn get_location(&self, line: usize) -> Location {
        Location(format!("{}:{line}", format_path(&self.path)))
    }

    fn build_error(&self, line: usize, cause: impl Display) -> Error {
        self.get_location(line).annotate_error(Error::invalid_input(cause.to_string()))
    }
}

/// A file and a line in it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location(String);

impl Location {
    /// Prefixes the message of `error` with this location.
    pub fn annotate_error(&self, error: Error) -> Error {
        Error { message: format!("{}: {}", self.0, error.message), ..error }
    }
}

fn format_path(path: &Path) -> String {
    to_printable(&path.to_string_lossy()).into_owned()
}

pub(super) struct Value<'a> {
    source: &'a Source,
    pub key: &'a str,
    /// The dotted key path, such as `agents.aider.command`.
    pub name: String,
    node: &'a Node,
}

impl<'a> Value<'a> {
    pub fn build_error(&self, cause: impl Display) -> Error {
        self.source.build_error(self.node.line, cause)
    }

    pub fn get_location(&self) -> Location {
        self.source.get_location(self.node.line)
    }

    /// Prefixes the message of `error` with this value's location.
    pub fn annotate_error(&self, error: Error) -> Error {
        self.get_location().annotate_error(error)
    }

    pub fn build_unknown_key_error(&self, known: &[&str]) -> Error {
        let hint = match find_closest_match(self.key, known.iter().copied()) {
            Some(suggestion) => format!("Did you mean `{suggestion}`?"),
            None => format!("The keys here are {}.", known.join(", ")),
        };
        self.build_error(format!("Unknown key `{}`.", self.name)).with_hint(hint)
    }

    fn build_type_error(&self, expected_type: impl Display) -> Error {
        self.build_error(format!("`{}` must be {expected_type}.", self.name))
    }

    pub fn is_string(&self) -> bool {
        matches!(self.node.value, document::Value::Text(_))
    }

    pub fn parse_string(&self) -> Result<&'a str> {
        match &self.node.value {
            document::Value::Text(text) if text.contains('\0') => {
                Err(self.build_type_error("free of NUL characters"))
            }
            document::Value::Text(text) => Ok(text),
            _ => Err(self.build_type_error("a quoted string")),
        }
    }

    /// An empty string gives `None`, which unsets the value from an earlier file.
    pub fn parse_optional_string(&self) -> Result<Option<String>> {
        Ok(Some(self.parse_string()?.trim()).filter(|text| !text.is_empty()).map(str::to_owned))
    }

    /// A name, in lower case.
    pub fn parse_name(&self) -> Result<String> {
        Ok(self
            .parse_optional_string()?
            .ok_or_else(|| self.build_type_error("a non-empty name"))?
            .to_lowercase())
    }

    pub fn parse_choice<T: DeserializeOwned>(&self) -> Result<T> {
        let word = to_single_line(&self.parse_name()?, 60);
        T::deserialize(word.into_deserializer()).map_err(|cause: value::Error| {
            let cause = cause.to_string().replace("unknown variant", "cannot be");
            self.build_error(format!("`{}` {cause}.", self.name))
        })
    }

    pub fn parse_bool(&self) -> Result<bool> {
        match self.node.value {
            document::Value::Boolean(boolean) => Ok(boolean),
            _ => Err(self.build_type_error("true or false, without quotes")),
        }
    }

    pub fn parse_number(&self, range: RangeInclusive<usize>) -> Result<usize> {
        let number = match self.node.value {
            document::Value::Integer(integer) => usize::try_from(integer).ok(),
            _ => None,
        };
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            let quotes = if self.is_string() { ", without quotes" } else { "" };
            self.build_type_error(format!(
                "an integer from {} to {}{quotes}",
                range.start(),
                range.end()
            ))
        })
    }

    /// The items of a list. Any other value is treated as a list of one item.
    pub fn list_items(&self) -> Vec<Self> {
        let build_item = |node| Self { node, name: self.name.clone(), ..*self };
        match &self.node.value {
            document::Value::List(nodes) => nodes.iter().map(build_item).collect(),
            _ => vec![build_item(self.node)],
        }
    }

    /// The non-blank strings of a list.
    pub fn parse_strings(&self) -> Result<Vec<String>> {
        self.list_items()
            .iter()
            .filter_map(|item| item.parse_optional_string().transpose())
            .collect()
    }

    pub fn parse_table(&self) -> Result<Vec<Self>> {
        self.source
            .list_values(self.node, &format!("{}.", self.name))
            .ok_or_else(|| self.build_type_error("a table"))
    }
}
