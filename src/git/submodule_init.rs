//! Initializes a new worktree's submodules from the main checkout's copies of them.
//!
//! Each gets a git directory of its own, where `git submodule update` would put it, with hard links
//! to the source's objects and a copy of its configuration, so its remotes are the real ones. No
//! transport is involved.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::gateway::Gateway;
use super::registration::write_git_file;
use super::repository::open_repository;
use super::status::{self, split_records};
use crate::error::{Context, Error, Result};

/// The parts of a git directory that are copied. References go before the objects that they name.
const COPIED_PATHS: [&str; 9] =
    ["HEAD", "config", "packed-refs", "refs", "reftable", "shallow", "info", "hooks", "git-crypt"];
/// The parts whose files never change, and so can be hard-linked.
const LINKED_PATHS: [&str; 2] = ["objects", "lfs/objects"];

/// Initializes, recursively, the submodules in the new worktree of `git` that `main_checkout` has
/// initialized. Returns a warning for those that failed, which stay empty. A second call finishes
/// an interrupted one.
pub(super) fn initialize_submodules(git: Gateway, main_checkout: &Path) -> Option<String> {
    if !main_checkout.join(".gitmodules").is_file() {
        return None;
    }
    let mut warnings = Vec::new();
    let result = git.prepare_git("rev-parse --show-toplevel").run().and_then(|output| {
        let root = status::parse_path(output.trim_suffix(b"\n"));
        initialize_children(git, &root, main_checkout, &mut warnings)
    });
    warnings.extend(result.err().map(|it| format!("Cannot list the submodules: {}", it.message)));
    (!warnings.is_empty()).then(|| warnings.join("\n"))
}

fn initialize_children(
    git: Gateway,
    root: &Path,
    source_root: &Path,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let source_submodules = list_submodules(source_root)?;
    for Submodule { name, path } in list_submodules(root)? {
        // The main checkout may have the same submodule at another path.
        let Some(source) = source_submodules.iter().find(|it| it.name == name) else { continue };
        let (source, directory) = (source_root.join(&source.path), root.join(&path));
        if !source.join(".git").exists() || !is_plain_directory(root, &path) {
            continue;
        }
        let Some(commit) = find_gitlink(git.with_directory(root), &path)? else { continue };
        let git_directory = open_repository(root)?.path().join("modules").join(&name);
        let result = initialize_submodule(git, &source, &directory, &git_directory, &commit)
            .and_then(|()| initialize_children(git, &directory, &source, warnings));
        if let Err(Error { message, .. }) = result {
            let directory = directory.display();
            warnings.push(format!("The submodule {directory} is not initialized: {message}"));
        }
    }
    Ok(())
}

pub(super) struct Submodule {
    /// Relative to `modules` in the superproject's git directory.
    pub name: PathBuf,
    pub path: PathBuf,
}

/// The entries of `.gitmodules` in `root`, without those that point outside their directories.
pub(super) fn list_submodules(root: &Path) -> Result<Vec<Submodule>> {
    let (file, mut submodules) = (root.join(".gitmodules"), Vec::new());
    if !file.is_file() {
        return Ok(submodules);
    }
    git2::Config::open(&file)?.entries(None)?.for_each(|entry| {
        let name = entry.name_bytes().strip_prefix(b"submodule.");
        if let Some(name) = name.and_then(|it| it.strip_suffix(b".path"))
            && entry.has_value()
        {
            let (name, path) = (status::parse_path(name), status::parse_path(entry.value_bytes()));
            submodules.push(Submodule { name, path });
        }
    })?;
    let is_confined = |path: &Path| {
        !path.is_empty() && path.components().all(|it| matches!(it, Component::Normal(_)))
    };
    submodules.retain(|it| is_confined(&it.name) && is_confined(&it.path));
    // git rejects these too: one git directory inside another could install hooks there.
    let names = Vec::from_iter(submodules.iter().map(|it| it.name.clone()));
    submodules.retain(|it| !names.iter().any(|name| *name != it.name && it.name.starts_with(name)));
    Ok(submodules)
}

/// Whether `path` in `root` is a directory, with no symbolic link on the way to it.
pub(super) fn is_plain_directory(root: &Path, path: &Path) -> bool {
    let mut ancestors = path.ancestors().filter(|it| !it.is_empty());
    ancestors.all(|it| root.join(it).symlink_metadata().is_ok_and(|it| it.is_dir()))
}

/// The commit that the index records for the submodule at `path`.
fn find_gitlink(git: Gateway, path: &Path) -> Result<Option<String>> {
    let listing =
        git.prepare_git("--literal-pathspecs ls-files -z --stage").with_operands([path]).run()?;
    Ok(split_records(&listing).find_map(|record| {
        let (fields, name) = record.split_at(record.iter().position(|byte| *byte == b'\t')?);
        let commit = str::from_utf8(fields).ok()?.strip_prefix("160000 ")?.split(' ').next()?;
        (status::parse_path(&name[1..]) == path).then(|| commit.to_owned())
    }))
}

/// The `.git` file is written last: until then git takes the submodule for an uninitialized one.
fn initialize_submodule(
    git: Gateway,
    source: &Path,
    directory: &Path,
    git_directory: &Path,
    commit: &str,
) -> Result<()> {
    if directory.join(".git").exists() {
        return Ok(());
    }
    let source_repo = open_repository(source)?;
    if source_repo.revparse_single(commit).is_err() {
        return Err(Error::not_found(format!(
            "{} does not have the commit {commit}. `git submodule update` in the worktree \
             fetches it.",
            source.display()
        )));
    }
    let _ = fs::remove_dir_all(git_directory);
    copy_git_directory(source_repo.commondir(), git_directory)
        .context(format_args!("copy {}", source_repo.commondir().display()))
        .and_then(|()| {
            check_out_commit(git.with_directory(directory), directory, git_directory, commit)
        })
        .and_then(|()| link_git_directory(directory, git_directory))
        .inspect_err(|_| {
            let _ = fs::remove_dir_all(git_directory);
            let _ = fs::remove_dir_all(directory).and_then(|()| fs::create_dir(directory));
        })
}

fn check_out_commit(
    git: Gateway,
    directory: &Path,
    git_directory: &Path,
    commit: &str,
) -> Result<()> {
    let call = |arguments| {
        // With no protocol allowed, a partial clone cannot fetch what it lacks.
        let call = git.prepare_git(arguments).with_env("GIT_ALLOW_PROTOCOL", "");
        call.with_env("GIT_DIR", git_directory).with_env("GIT_WORK_TREE", directory)
    };
    call("update-ref --no-deref").with_operands(["HEAD", commit]).run()?;
    // The source's own branches and stash would count as work that exists only here.
    let local = call("for-each-ref --format=%(refname) refs/heads refs/stash refs/natamux");
    for reference in local.read_text()?.lines() {
        call("update-ref --no-deref -d").with_operands([reference]).run()?;
    }
    call("read-tree --reset -u --no-recurse-submodules HEAD").run().map(drop)
}

/// Makes `directory` the working tree of `git_directory`.
pub(super) fn link_git_directory(directory: &Path, git_directory: &Path) -> Result<()> {
    match git2::Config::open(&git_directory.join("config"))?.remove("core.worktree") {
        Err(error) if error.code() != git2::ErrorCode::NotFound => return Err(error.into()),
        _ => {}
    }
    write_git_file(directory, git_directory)
}

fn copy_git_directory(source: &Path, destination: &Path) -> io::Result<()> {
    fs::create_dir_all(destination)?;
    let copied = COPIED_PATHS.iter().map(|path| (path, false));
    let mut paths = copied.chain(LINKED_PATHS.iter().map(|path| (path, true)));
    paths.try_for_each(|(path, link)| copy_tree(&source.join(path), &destination.join(path), link))
}

fn copy_tree(source: &Path, destination: &Path, use_hard_links: bool) -> io::Result<()> {
    if source.is_dir() {
        fs::create_dir_all(destination)?;
        for entry in source.read_dir()? {
            let name = entry?.file_name();
            copy_tree(&source.join(&name), &destination.join(&name), use_hard_links)?;
        }
    } else if source.is_file() && source.extension().is_none_or(|it| it != "lock") {
        // A hard link cannot cross file systems.
        if !use_hard_links || fs::hard_link(source, destination).is_err() {
            fs::copy(source, destination)?;
        }
    }
    Ok(())
}
