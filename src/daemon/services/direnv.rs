//! Carries the user's direnv approvals from the main checkout to a worktree. direnv approves a
//! path together with its content, so an identical `.envrc` at another path is blocked.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::config::Environment;
use crate::daemon::services::blocking::run_blocking;
use crate::daemon::services::subdirectory::find_working_directory;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::git::Repository;
use crate::platform::fs::find_executable;
use crate::record::Record;

const ENVRC: &str = ".envrc";

pub struct Direnv {
    pub program: PathBuf,
    environment: Environment,
}

impl Direnv {
    /// `None` if direnv is not on the PATH of `environment`.
    pub fn find(environment: &Environment) -> Option<Self> {
        let directories = std::env::split_paths(environment.get("PATH")?);
        let program = find_executable("direnv", directories.filter(|it| it.is_absolute()))?;
        Some(Self { program, environment: environment.clone() })
    }

    fn run(&self, directory: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(self.environment.as_pairs().iter().cloned()).env("PWD", directory);
        let output = command.current_dir(directory).args(arguments).stdin(Stdio::null()).output();
        let output = output.context("run direnv")?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            return Err(Error::failed(format!("direnv failed: {}", stderr.trim())));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Whether `directory` has an `.envrc` of its own that is allowed.
    fn is_allowed(&self, directory: &Path) -> bool {
        // The value is `true` up to direnv 2.32, and `0` in later versions.
        let is_approval =
            |line: &str| matches!(line, "Found RC allowed true" | "Found RC allowed 0");
        directory.join(ENVRC).is_file()
            && self.run(directory, &["status"]).is_ok_and(|status| status.lines().any(is_approval))
    }

    pub fn copy_approvals(&self, main_checkout: &Path, worktree: &Path) -> Result<()> {
        let repository = Repository::discover_required(main_checkout)?;
        for path in repository.find_files(self.environment.as_pairs(), worktree, ENVRC)? {
            let (original, copy) = (main_checkout.join(&path), worktree.join(&path));
            let read = |file: &Path| file.is_file().then(|| fs::read(file).ok()).flatten();
            if read(&original).is_some_and(|content| read(&copy) == Some(content))
                && original.parent().is_some_and(|directory| self.is_allowed(directory))
            {
                self.run(worktree, &["allow".as_ref(), copy.as_os_str()])?;
            }
        }
        Ok(())
    }

    /// The client's environment without what direnv had loaded into it. Otherwise the shell's hook
    /// would unload that itself, and reset PATH to a value without natamux's directories.
    pub async fn unload_environment(self) -> Result<Environment> {
        if self.environment.get("DIRENV_DIFF").is_none() {
            return Ok(self.environment);
        }
        run_blocking(move || {
            let changes = self.run(Path::new("/"), &["export", "json"])?;
            let changes: BTreeMap<String, Option<String>> = serde_json::from_str(&changes)
                .context_as(ErrorKind::Failed, "read the output of `direnv export`")?;
            let mut environment = self.environment;
            for (name, value) in changes {
                match value {
                    Some(value) => environment.set(name, value),
                    None => environment.remove(name),
                }
            }
            Ok(environment)
        })
        .await
    }
}

/// direnv, if an allowed `.envrc` in the task's worktree applies to its working directory.
pub async fn find_direnv(record: &Record, client: &Environment) -> Option<Direnv> {
    let (root, start) =
        (&record.task.worktree.as_ref()?.path, find_working_directory(&record.task));
    let mut directories = start.ancestors().take_while(|it| it.starts_with(root));
    let directory = directories.find(|it| it.join(ENVRC).is_file())?.to_owned();
    let direnv = Direnv::find(client)?;
    run_blocking(move || Ok(direnv.is_allowed(&directory).then_some(direnv))).await.ok()?
}
