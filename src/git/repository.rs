//! Finds a repository, and resolves the base commit of new work.

use std::ffi::OsStr;
use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use git2::{BranchType, ErrorCode, RepositoryOpenFlags};
use serde::{Deserialize, Serialize};

use super::gateway::Gateway;
use super::{Env, ObjectId, Worktree, branch, status};
use crate::error::{Context, Error, Result};
use crate::platform::fs::{create_private_directory, create_symlink};
use crate::text;

/// The location of a repository. It holds no open handle.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Repository {
    root: PathBuf,
    common_directory: PathBuf,
}

/// Where work starts, and where it is to land.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    pub commit: ObjectId,
    /// A local branch. A tag, a hash or a detached HEAD gives none.
    pub branch: Option<String>,
}

impl Repository {
    /// The repository that holds `dir`. A submodule is a repository of its own.
    pub fn discover(directory: &Path) -> Result<Option<Self>> {
        let Some(repo) = discover_repository(directory)? else { return Ok(None) };
        let common_directory = canonicalize_path(repo.commondir())?;
        let main = if repo.is_worktree() { open_repository(&common_directory)? } else { repo };
        // With a separate git directory, a linked worktree can only guess where the checkout is.
        let root = match main.workdir().filter(|checkout| checkout.join(".git").exists()) {
            Some(checkout) => canonicalize_path(checkout)?,
            None => common_directory.clone(),
        };
        Ok(Some(Self { root, common_directory }))
    }

    /// As [`Self::discover`], for a directory that must be in a repository.
    pub fn discover_required(directory: &Path) -> Result<Self> {
        let create_error =
            || Error::not_found(format!("{} is not in a git repository.", directory.display()));
        Self::discover(directory)?.ok_or_else(create_error)
    }

    /// The main checkout; for a bare repository, its own directory.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether the `.git` file of `worktree` points into this repository.
    pub fn has_worktree(&self, worktree: &Worktree) -> bool {
        worktree.find_git_directory().is_some_and(|it| it.starts_with(&self.common_directory))
    }

    /// Resolves `reference` (default: HEAD) in the checkout of `directory`.
    pub fn resolve_base(&self, directory: &Path, reference: Option<&str>) -> Result<Base> {
        let repo = discover_repository(directory)?.map_or_else(|| self.open(), Ok)?;
        let name = reference.unwrap_or("HEAD");
        if repo.head().is_err_and(|error| error.code() == ErrorCode::UnbornBranch) && name == "HEAD"
        {
            return Err(Error::invalid_state("The branch that is checked out has no commit yet.")
                .with_hint("Make a first commit, or use --here to work without a worktree."));
        }
        // A branch takes precedence over a tag of the same name, since work can land on it.
        let (object, reference) = (repo.revparse_ext(&format!("refs/heads/{name}")))
            .or_else(|_| repo.revparse_ext(name))
            .map_err(|_| create_unknown_base_error(&repo, name))?;
        let commit = object.peel_to_commit().map_err(|_| create_unknown_base_error(&repo, name))?;
        let branch = reference.and_then(|it| find_landing_branch(&repo, &it.resolve().ok()?));
        Ok(Base { commit: commit.id().into(), branch })
    }

    /// The path of `directory` relative to the root of the checkout that holds it. `None` for that
    /// root itself.
    pub fn find_subdirectory(directory: &Path) -> Result<Option<PathBuf>> {
        let Some(repo) = discover_repository(directory)? else { return Ok(None) };
        let Some(root) = repo.workdir().map(canonicalize_path).transpose()? else {
            return Ok(None);
        };
        let relative = canonicalize_path(directory)?.strip_prefix(root).map(Path::to_owned);
        Ok(relative.ok().filter(|path| !path.is_empty()))
    }

    /// The relative paths of the files called `name` in `checkout`, whether tracked or not.
    pub fn find_files(&self, env: &Env, checkout: &Path, name: &str) -> Result<Vec<PathBuf>> {
        let list = self
            .create_gateway(env)
            .with_directory(checkout)
            .prepare_git("ls-files -z --cached --others");
        let listing = list.with_operands([format!(":(glob)**/{name}")]).run()?;
        Ok(status::split_records(&listing).map(status::parse_path).collect())
    }

    /// Adds a line to `info/exclude`, which all worktrees share, unless it is there.
    pub fn add_exclude_pattern(&self, pattern: &str) -> Result<()> {
        if pattern.contains(['\n', '\r']) {
            return Err(Error::invalid_input(format!(
                "The pattern {pattern:?} has more than one line."
            )));
        }
        let info = self.common_directory.join("info");
        let path = info.join("exclude");
        let append = || {
            fs::create_dir_all(&info)?;
            let mut file = fs::File::options().read(true).append(true).create(true).open(&path)?;
            file.lock()?;
            let mut old = Vec::new();
            file.read_to_end(&mut old)?;
            if String::from_utf8_lossy(&old).lines().any(|line| line == pattern) {
                return Ok(());
            }
            let separator = if old.last().is_some_and(|last| *last != b'\n') { "\n" } else { "" };
            file.write_all(format!("{separator}{pattern}\n").as_bytes())
        };
        append().context(format_args!("write {}", path.display()))
    }

    pub(super) fn open(&self) -> Result<git2::Repository> {
        open_repository(&self.common_directory)
    }

    /// Creates and returns the private directory for natamux's metadata about `branch`.
    pub(super) fn ensure_metadata_directory(&self, branch: &str) -> Result<PathBuf> {
        branch::get_reference_name(branch)?;
        let directory = get_metadata_path(&self.common_directory, branch);
        let result = create_private_directory(&directory);
        result.context(format_args!("create {}", directory.display()))?;
        Ok(directory)
    }

    pub(super) fn common_directory(&self) -> &Path {
        &self.common_directory
    }

    pub(super) fn create_gateway<'a>(&'a self, env: &'a Env) -> Gateway<'a> {
        Gateway::new(&self.root, env)
    }
}

/// The path of [`Repository::ensure_metadata_directory`], which may not exist.
pub(super) fn get_metadata_path(common_directory: &Path, branch: &str) -> PathBuf {
    common_directory.join("natamux").join(branch.replace('/', "~"))
}

/// Opens the repository at exactly `directory`, never one above it.
pub(super) fn open_repository(directory: &Path) -> Result<git2::Repository> {
    let repo =
        git2::Repository::open(directory).map_err(|cause| create_open_error(directory, &cause))?;
    detach_index(load_shallow_roots(repo)?)
}

/// libgit2 2.0 reads `shallow` from a linked worktree's own git directory, where git never writes
/// it. A symbolic link to the shared file stays right when the history is deepened, the file is
/// deleted or the repository is moved, and git ignores it.
fn load_shallow_roots(repo: git2::Repository) -> Result<git2::Repository> {
    if !repo.is_worktree() || !repo.is_shallow() {
        return Ok(repo);
    }
    let link = repo.path().join("shallow");
    if let Err(cause) = create_symlink("../../shallow", &link)
        && cause.kind() != ErrorKind::AlreadyExists
    {
        return Err(cause).context(format_args!("create {}", link.display()));
    }
    // The file is read on opening, and another thread may have created the link since.
    Ok(git2::Repository::open(repo.workdir().unwrap_or(repo.path()))?)
}

/// libgit2 loads the index even to compare two trees, and cannot read a sparse or a split one.
fn detach_index(repo: git2::Repository) -> Result<git2::Repository> {
    repo.set_index(&mut git2::Index::new_ext(repo.object_format())?)?;
    Ok(repo)
}

pub(super) fn canonicalize_path(directory: &Path) -> Result<PathBuf> {
    directory.canonicalize().context(format_args!("open {}", directory.display()))
}

pub(super) fn discover_repository(directory: &Path) -> Result<Option<git2::Repository>> {
    let ceilings: [&OsStr; 0] = [];
    match git2::Repository::open_ext(
        canonicalize_path(directory)?,
        RepositoryOpenFlags::empty(),
        ceilings,
    ) {
        Ok(repo) => detach_index(load_shallow_roots(repo)?).map(Some),
        Err(cause) if cause.code() == ErrorCode::NotFound && !directory.join(".git").is_file() => {
            Ok(None)
        }
        Err(cause) => Err(create_open_error(directory, &cause)),
    }
}

fn create_open_error(directory: &Path, cause: &git2::Error) -> Error {
    let (directory, reason) = (directory.display(), cause.message());
    let error = Error::git(format!("Cannot open the repository at {directory}: {reason}."));
    match cause.code() {
        ErrorCode::Owner => error.with_hint(
            "If you trust its owner, list it with `git config --global --add safe.directory PATH`.",
        ),
        _ => error,
    }
}

fn list_local_branches(
    repo: &git2::Repository,
) -> impl Iterator<Item = (String, git2::Branch<'_>)> {
    let branches = repo.branches(Some(BranchType::Local)).into_iter().flatten().flatten();
    branches.filter_map(|(branch, _)| Some((branch.name().ok()?.to_owned(), branch)))
}

/// For a remote branch, this is the local one of the same name, or else one that tracks it.
fn find_landing_branch(repo: &git2::Repository, reference: &git2::Reference) -> Option<String> {
    let name = reference.name().ok()?;
    if let Some(branch) = name.strip_prefix("refs/heads/") {
        return Some(branch.to_owned());
    }
    let (_, local_name) = name.strip_prefix("refs/remotes/")?.split_once('/')?;
    if repo.find_branch(local_name, BranchType::Local).is_ok() {
        return Some(local_name.to_owned());
    }
    let is_tracking = |it: &git2::Branch| it.upstream().is_ok_and(|up| up.get().name() == Ok(name));
    list_local_branches(repo).find(|(_, branch)| is_tracking(branch)).map(|(name, _)| name)
}

fn create_unknown_base_error(repo: &git2::Repository, name: &str) -> Error {
    let known: Vec<_> = list_local_branches(repo).map(|(name, _)| name).collect();
    let display_name = text::to_single_line(name, 200);
    Error::not_found(format!("The base `{display_name}` names no branch, tag or commit."))
        .with_hint(
            match text::find_closest_match(&display_name, known.iter().map(String::as_str)) {
                Some(branch) => format!("Did you mean `{branch}`?"),
                None => "`git branch --all` lists the branches.".to_owned(),
            },
        )
}
