//! Lists the commands and permissions in a repository's agent settings, for the user to approve.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Agent;
use super::launch::{File, Launch};
use crate::text::to_printable;

/// Far above the size of any real settings file.
const MAX_FILE_BYTES: u64 = 4 << 20;
/// Matches every top-level key.
pub(super) const ALL_KEYS: &str = "/*";

#[derive(Debug)]
pub struct ProjectFile {
    /// Relative to the repository. Each component may contain `*`.
    pub(super) path: &'static str,
    /// JSON pointers to the relevant settings. If empty, the whole file is relevant.
    pub(super) keys: &'static [&'static str],
}

/// One printable entry for each hook, server or rule in the checkout at `root`, in a stable order.
/// Any modification changes the entry. Entries that natamux writes are excluded.
pub fn list_project_commands(agent: &dyn Agent, root: &Path, natamux: &Path) -> Vec<String> {
    let plan = agent.build_launch_plan(&Launch {
        natamux: natamux.into(),
        mcp: true,
        ..Launch::default()
    });
    let mut commands = Vec::new();
    for file in agent.list_project_files() {
        for path in find_matching_paths(root, file.path) {
            let managed = plan.files.iter().find_map(|managed_file| match managed_file {
                File::Worktree { path: managed_path, content, .. } if *managed_path == path => {
                    Some(extract_entries(&path, content, file.keys))
                }
                _ => None,
            });
            let mut repository_entries = match read_bounded_file(&root.join(&path)) {
                Ok(content) => extract_entries(&path, &content, file.keys),
                Err(cause) => vec![format!("cannot be read: {cause}")],
            };
            repository_entries
                .retain(|entry| !managed.iter().flatten().any(|other| other == entry));
            commands.extend(
                repository_entries.iter().map(|entry| format_entry(&format!("{path}: {entry}"))),
            );
        }
    }
    commands
}

fn find_matching_paths(root: &Path, pattern: &str) -> Vec<String> {
    let mut paths = vec![String::new()];
    for part in pattern.split('/') {
        // Compiling a glob takes far longer than reading a directory, and few parts need one.
        let glob = LazyCell::new(|| {
            let glob = globset::GlobBuilder::new(part).case_insensitive(true).build();
            glob.ok().map(|glob| glob.compile_matcher())
        });
        let is_match = |name: &OsString| match part.contains('*') {
            true => glob.as_ref().is_some_and(|glob| glob.is_match(name)),
            false => name.eq_ignore_ascii_case(part),
        };
        let list_children = |directory: &String| {
            let names = fs::read_dir(root.join(directory)).into_iter().flatten().flatten();
            let names = names.map(|entry| entry.file_name()).filter(is_match);
            names
                .map(|name| Path::new(directory).join(name).display().to_string())
                .collect::<Vec<_>>()
        };
        paths = paths.iter().flat_map(list_children).collect();
    }
    paths.sort();
    paths
}

fn extract_entries(path: &str, content: &str, keys: &[&str]) -> Vec<String> {
    let content = content.trim_start_matches('\u{feff}').trim();
    let settings = match path.ends_with(".toml") {
        true => toml::from_str::<Value>(content).ok(),
        false => parse_json(content),
    };
    let mut entries = Vec::new();
    match settings.filter(|_| !keys.is_empty()) {
        Some(Value::Object(top)) if keys == [ALL_KEYS] => {
            top.iter().for_each(|(key, value)| flatten_value(key, value, true, &mut entries));
        }
        Some(settings) => {
            for (key, value) in keys.iter().filter_map(|key| Some((key, settings.pointer(key)?))) {
                flatten_value(&key[1..].replace('/', "."), value, true, &mut entries);
            }
        }
        None if content.is_empty() => {}
        // The agent may accept a file that natamux cannot parse.
        None => entries.push(content.replace("\r\n", "\n")),
    }
    entries
}

/// Splits lists, and a table if `is_top_level`, so that each hook, server or rule is one entry.
fn flatten_value(key: &str, value: &Value, is_top_level: bool, entries: &mut Vec<String>) {
    match value {
        Value::Object(fields) if is_top_level => {
            for (name, value) in fields {
                flatten_value(&format!("{key}.{name}"), value, false, entries);
            }
        }
        Value::Array(list) => entries.extend(list.iter().map(|item| format!("{key} = {item}"))),
        _ => entries.push(format!("{key} = {value}")),
    }
}

/// Never truncates `entry`. If it has unprintable characters, a digest is appended, so that a
/// change to those is still detected.
fn format_entry(entry: &str) -> String {
    let sanitized = to_printable(entry).into_owned();
    if sanitized == entry { sanitized } else { format!("{sanitized} ({})", compute_digest(entry)) }
}

pub(super) fn compute_digest(text: &str) -> String {
    let hex: String = Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{hex}")
}

/// JSON as agents accept it in their settings: with comments and trailing commas.
pub(super) fn parse_json(text: &str) -> Option<Value> {
    let text = text.trim_start_matches('\u{feff}');
    jsonc_parser::parse_to_serde_value(text, &jsonc_parser::ParseOptions::default()).ok()
}

/// Rejects a pipe or a device, which could block indefinitely.
pub(super) fn read_bounded_file(path: &Path) -> io::Result<String> {
    match path.metadata()? {
        file if !file.is_file() => Err(io::Error::other("it is not a file")),
        file if file.len() > MAX_FILE_BYTES => Err(ErrorKind::FileTooLarge.into()),
        _ => fs::read_to_string(path),
    }
}
