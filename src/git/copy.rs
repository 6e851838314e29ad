//! Copies ignored files, such as `.env`, from the main checkout into a new worktree.

use std::fs;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::private_paths::{PrivatePaths, SESSIONS_DIRECTORY};
use super::repository::open_repository;
use super::status::read_status;
use super::{Env, Repository, caches, files};
use crate::error::{Context, Error, ErrorKind, Result};

/// `**` does not enter these, whose files belong to a build or to a dependency.
const BUILD_DIRECTORY_NAMES: &str = ".build .dart_tool .gradle .next .nuxt .parcel-cache \
    .svelte-kit .tox .turbo .venv Pods __pycache__ _build build dist node_modules target venv";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CopyResult {
    pub files: Vec<PathBuf>,
    /// Skipped matches: a link that is dangling or points outside the repository, or a path that
    /// the worktree already has.
    pub skipped: Vec<PathBuf>,
}

impl Repository {
    /// Copies the ignored files that match `globs`, or lie in a directory that does. Globs start at
    /// the root; `**` does not enter directories such as `node_modules`.
    pub fn copy_ignored(&self, env: &Env, worktree: &Path, globs: &[String]) -> Result<CopyResult> {
        let matches = self.register_copies(env, worktree, globs)?;
        let (repo, mut copied) = (open_repository(worktree)?, CopyResult::default());
        for path in matches {
            let source = self.root().join(&path).canonicalize().ok();
            let source = source.filter(|it| it.starts_with(self.root()) && it.is_file());
            let Some(source) =
                source.filter(|_| files::find_blocking_path(worktree, &path).is_none())
            else {
                copied.skipped.push(path);
                continue;
            };
            // The base may predate the rule that ignores it.
            if !repo.is_path_ignored(&path)? {
                self.add_exclude_pattern(&format_literal_rule(&path))?;
            }
            // A retry skips existing files, so an interrupted copy must not leave a partial one.
            let partial = worktree.join(SESSIONS_DIRECTORY).join(".copy");
            let copy = files::create_parents(worktree, &partial)
                .and_then(|_| fs::copy(source, &partial))
                .and_then(|_| fs::rename(&partial, files::create_parents(worktree, &path)?));
            copy.context(format_args!("copy {}", path.display()))?;
            copied.files.push(path);
        }
        Ok(copied)
    }

    /// For a worktree whose copies were not listed, because version 0.1 created it.
    pub fn register_unlisted_copies(
        &self,
        env: &Env,
        worktree: &Path,
        globs: &[String],
    ) -> Result<()> {
        if !PrivatePaths::has_list(&open_repository(worktree)?) {
            self.register_copies(env, worktree, globs)?;
        }
        Ok(())
    }

    /// Marks the ignored files of the main checkout that match `globs` as private in `worktree`, so
    /// that they are never committed there. Returns them, sorted.
    fn register_copies(
        &self,
        env: &Env,
        worktree: &Path,
        globs: &[String],
    ) -> Result<Vec<PathBuf>> {
        let patterns = globs.iter().map(|glob| Pattern::new(glob)).collect::<Result<Vec<_>>>()?;
        let (root, mut matches) = (self.root(), Vec::new());
        if patterns.is_empty() || !root.join(".git").exists() {
            return Ok(matches);
        }
        let ignored =
            read_status(self.create_gateway(env))?.into_iter().filter(|entry| entry.is_ignored());
        files::walk_tree(root, ignored.map(|entry| entry.path), |path, metadata| {
            let is_match = patterns.iter().any(|pattern| pattern.matches_path(path));
            if path.ends_with(".git") {
                return Ok(false);
            }
            if is_match && !metadata.is_dir() {
                matches.push(path.to_owned());
            }
            Ok(is_match || patterns.iter().any(|pattern| pattern.can_match_below(root, path)))
        })?;
        matches.sort();
        PrivatePaths::register(&open_repository(worktree)?, &matches)?;
        Ok(matches)
    }
}

fn is_build_directory(directory: &Path) -> bool {
    BUILD_DIRECTORY_NAMES.split(' ').any(|name| directory.ends_with(name))
        || caches::is_cache(directory)
}

fn format_literal_rule(path: &Path) -> String {
    let mut rule = String::from("/");
    for c in path.to_string_lossy().chars() {
        rule.extend(matches!(c, '*' | '?' | '[' | '\\' | ' ').then_some('\\'));
        rule.push(c);
    }
    rule
}

struct Pattern {
    matcher: GlobMatcher,
    /// A matcher for each leading directory, up to the first part that may span several.
    directory_matchers: Vec<GlobMatcher>,
    spans_directories: bool,
}

impl Pattern {
    fn new(glob: &str) -> Result<Self> {
        if glob.starts_with(['/', '~']) || glob.split('/').any(|part| part == "..") {
            return Err(Error::invalid_input(format!(
                "The copy pattern {glob:?} leaves the repository."
            ))
            .with_hint("Use a path relative to the repository's root, such as \".env\"."));
        }
        let compile = |glob: &str| {
            GlobBuilder::new(glob).literal_separator(true).build().map(|it| it.compile_matcher())
        };
        let glob = glob.trim_start_matches("./").trim_end_matches('/');
        let matcher = compile(glob).context_as(ErrorKind::InvalidInput, "read a copy pattern")?;
        let parts: Vec<_> = glob.split('/').collect();
        // A part that does not compile alone opens a `{a/b,c}`.
        let compile_component = |part: &&str| compile(part).ok().filter(|_| *part != "**");
        let mut directory_matchers: Vec<_> = parts.iter().map_while(compile_component).collect();
        let spans_directories = directory_matchers.len() < parts.len();
        directory_matchers.truncate(parts.len() - 1);
        Ok(Self { matcher, directory_matchers, spans_directories })
    }

    fn matches_path(&self, path: &Path) -> bool {
        path.ancestors().any(|part| !part.is_empty() && self.matcher.is_match(part))
    }

    fn can_match_below(&self, root: &Path, directory: &Path) -> bool {
        self.directory_matchers.iter().zip(directory).all(|(matcher, name)| matcher.is_match(name))
            && (directory.iter().count() <= self.directory_matchers.len()
                || self.spans_directories && !is_build_directory(&root.join(directory)))
    }
}
