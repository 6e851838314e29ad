//! Writes a launch plan's files without overwriting the user's.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::CstRootNode;
use serde_json::Value;

use super::launch::{Environment, File, LaunchPlan};
use super::payload::get_items;
use super::project::{parse_json, read_bounded_file};
use crate::error::{Context, Result};
use crate::platform::fs::write_preserving_mode;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PreparedLaunch {
    /// The files written to the worktree, relative to it. They must be excluded from git.
    pub exclude: Vec<String>,
    /// Variables to add to the agent's environment, in addition to the launch plan's.
    pub env: Environment,
    /// The files that could not be written, with the causes.
    pub warnings: Vec<String>,
}

/// Fails only if one of natamux's own files cannot be written.
pub fn prepare_launch(plan: &LaunchPlan) -> Result<PreparedLaunch> {
    let mut prepared = PreparedLaunch::default();
    for file in &plan.files {
        let (path, outcome) = match file {
            File::Managed { path, content } => {
                write_atomically(path, content)
                    .context(format_args!("write {}", path.display()))?;
                continue;
            }
            File::Policies { path, settings, home, worktree } => {
                copy_policies(&resolve_policy_paths(settings, home, worktree), path)
                    .context("copy your policies for Gemini CLI")?;
                continue;
            }
            File::Marker { path, .. } if path.symlink_metadata().is_ok() => continue,
            File::Marker { path, content } => (path.clone(), write_atomically(path, content)),
            File::TrustedDirectory { path, directory, main_checkout } => {
                (path.clone(), trust_directory(path, directory, main_checkout))
            }
            File::Worktree { root, path, content, fallback } => {
                let outcome = write_in_worktree(root, path, content);
                let fallback_plan = fallback.as_ref().filter(|_| outcome.is_err());
                if let Some(fallback_plan) =
                    fallback_plan.filter(|fallback_plan| prepare_launch(fallback_plan).is_ok())
                {
                    prepared.env.extend(fallback_plan.env.clone());
                    continue;
                }
                prepared.exclude.extend(outcome.is_ok().then(|| (*path).to_owned()));
                (root.join(path), outcome)
            }
        };
        if let Err(cause) = outcome {
            prepared.warnings.push(format!("Did not modify {}: {cause}.", path.display()));
        }
    }
    Ok(prepared)
}

/// Replaces `path` by a rename, so that an agent never reads a partial file.
fn write_atomically(path: &Path, content: &str) -> io::Result<()> {
    write_preserving_mode(path, content.as_bytes())
}

fn write_in_worktree(root: &Path, path: &str, content: &str) -> io::Result<()> {
    let mut parts = Path::new(path).ancestors().filter(|part| !part.is_empty());
    if parts.any(|part| root.join(part).is_symlink()) {
        return Err(io::Error::other("its path contains a symbolic link"));
    }
    if !root.is_dir() {
        return Err(ErrorKind::NotFound.into());
    }
    let target = root.join(path);
    if is_tracked(root, path) {
        return Err(io::Error::other("the repository tracks it"));
    }
    let old = match read_bounded_file(&target) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            return write_atomically(&target, content);
        }
        old => old?,
    };
    // natamux writes no comments, so a file with comments is the user's.
    match (serde_json::from_str(&old).ok(), parse_json(content)) {
        _ if old == content => Ok(()),
        (Some(old), Some(managed)) if is_subset(&old, &managed) => {
            write_atomically(&target, content)
        }
        // The agent saved a user setting into natamux's file, whose hooks are still valid.
        (Some(old), Some(managed)) if is_subset(&managed, &old) => Ok(()),
        _ => Err(io::Error::other("it contains your own settings")),
    }
}

/// Also true of a tracked file that is deleted, or outside a sparse checkout.
fn is_tracked(root: &Path, path: &str) -> bool {
    let in_index = || {
        let repository = git2::Repository::discover(root).ok()?;
        let top = repository.workdir()?.canonicalize().ok()?;
        let path = root.canonicalize().ok()?.strip_prefix(top).ok()?.join(path);
        repository.index().ok()?.get_path(&path, 0)
    };
    in_index().is_some()
}

/// Whether `subset` is contained in `superset`, ignoring the path of the natamux executable.
fn is_subset(subset: &Value, superset: &Value) -> bool {
    let hook = |value: &Value| match shell_words::split(value.as_str()?).ok()?.as_slice() {
        [_, hook, agent] if hook == "hook" => Some(agent.clone()),
        _ => None,
    };
    match subset {
        Value::Object(fields) => {
            fields.iter().all(|(key, value)| key == "natamux" || is_subset(value, &superset[key]))
        }
        Value::Array(list) => {
            list.iter().all(|value| get_items(superset).iter().any(|other| is_subset(value, other)))
        }
        _ => subset == superset || hook(subset).is_some_and(|agent| hook(superset) == Some(agent)),
    }
}

/// Fails if `path` is missing, which means that the user has not set up the agent.
fn trust_directory(path: &Path, directory: &Path, main_checkout: &Path) -> io::Result<()> {
    // Resolves a symlink to the user's dotfiles, so that the symlink is not replaced.
    let path = path.canonicalize()?;
    // Concurrent launches must not overwrite each other's entries.
    let lock = fs::File::open(path.parent().ok_or(ErrorKind::InvalidInput)?)?;
    lock.lock()?;
    let old = read_bounded_file(&path)?;
    let build_invalid_error = || io::Error::other("it is not a valid settings file");
    let settings = parse_json(&old).ok_or_else(build_invalid_error)?;
    let mut trusted =
        get_items(&settings["trustedFolders"]).iter().filter_map(Value::as_str).map(Path::new);
    if trusted.any(|it| it.is_absolute() && (directory.starts_with(it) || main_checkout == it)) {
        return Ok(());
    }
    let text = old.trim_start_matches('\u{feff}');
    let tree =
        CstRootNode::parse(text, &ParseOptions::default()).map_err(|_| build_invalid_error())?;
    let list = tree.object_value().and_then(|top| top.array_value_or_create("trustedFolders"));
    list.ok_or_else(build_invalid_error)?.append(directory.to_string_lossy().into());
    write_atomically(&path, &format!("{}{tree}", &old[..old.len() - text.len()]))
}

fn resolve_policy_paths(settings: &[PathBuf], home: &Path, worktree: &Path) -> Vec<PathBuf> {
    let settings: Vec<Value> =
        settings.iter().filter_map(|file| parse_json(&read_bounded_file(file).ok()?)).collect();
    let configured_paths =
        settings.iter().flat_map(|it| get_items(&it["policyPaths"])).filter_map(Value::as_str);
    let resolve = |path: &str| {
        let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|it| path.strip_prefix(it));
        in_home.map_or_else(|| worktree.join(path), |rest| home.join(rest))
    };
    let paths: Vec<PathBuf> = configured_paths.map(resolve).collect();
    if paths.is_empty() { vec![home.join(".gemini/policies")] } else { paths }
}

/// Each of `sources` is a file, a directory of files, or missing.
fn copy_policies(sources: &[PathBuf], directory: &Path) -> io::Result<()> {
    if directory.exists() {
        fs::remove_dir_all(directory)?;
    }
    let files = sources.iter().flat_map(|source| match fs::read_dir(source) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![source.clone()],
    });
    let policies = files.filter(|it| it.is_file() && it.extension().is_some_and(|it| it == "toml"));
    for (number, file) in policies.enumerate() {
        write_atomically(&directory.join(format!("{number}.toml")), &read_bounded_file(&file)?)?;
    }
    Ok(())
}
