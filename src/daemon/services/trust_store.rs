//! Tracks which repository-defined commands the user has approved, and blocks tasks on the others.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::config::{Commands, Project, Settings};
use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::task_store::TaskStore;
use crate::data_dir::DataDir;
use crate::error::{Error, Result};
use crate::git::Repository;
use crate::protocol::TrustReview;
use crate::record::Record;
use crate::store::Store;
use crate::task::{BlockReason, LifecycleState};

fn is_awaiting_trust(record: &Record, repository: &Path) -> bool {
    *record.task.lifecycle_state() == LifecycleState::Blocked(BlockReason::Untrusted)
        && record.task.spec.repository.as_deref() == Some(repository)
}

pub struct TrustStore {
    data: DataDir,
    database: Rc<Store>,
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
}

impl TrustStore {
    pub fn new(
        data: &DataDir,
        database: &Rc<Store>,
        environments: &Rc<EnvironmentStore>,
        tasks: &Rc<TaskStore>,
    ) -> Rc<Self> {
        Rc::new(Self {
            data: data.clone(),
            database: Rc::clone(database),
            environments: Rc::clone(environments),
            tasks: Rc::clone(tasks),
        })
    }

    /// The task's settings, if all their commands are approved. Otherwise the task is blocked.
    pub fn load_trusted_settings(&self, record: &Record) -> Result<Option<Settings>> {
        let mut settings = self.environments.load_settings(record)?;
        if self.is_trusted(record, &settings.project)? {
            return Ok(Some(settings));
        }
        if record.is_plain_shell() {
            // A plain shell always starts, but without the repository's settings.
            settings = Settings::load(&self.environments.get_environment(record.task.id), None)?;
            if settings.project.get_workflow(&record.task.spec.workflow).is_ok() {
                return Ok(Some(settings));
            }
        }
        self.tasks.update_task(record.task.id, |transaction| {
            transaction.set_lifecycle_state(LifecycleState::Blocked(BlockReason::Untrusted));
            Ok(None)
        })
    }

    pub fn is_trusted(&self, record: &Record, project: &Project) -> Result<bool> {
        let Some(repository) = project.repository() else { return Ok(true) };
        let approved = self.database.load_trusted_commands(repository)?;
        Ok(self.list_task_commands(record, project)?.iter().all(|line| approved.contains(line)))
    }

    /// The commands of the main checkout, and those that agents find where the task starts.
    fn list_task_commands(&self, record: &Record, project: &Project) -> Result<Vec<String>> {
        let (task, natamux) = (&record.task, self.data.get_program_path());
        let mut commands = Commands::from_project(project, Some(task.get_directory()), &natamux)?;
        if let Some(subdirectory) = &task.subdirectory {
            commands.add_subdirectory(task.get_directory(), subdirectory, &natamux);
        }
        Ok(commands.lines)
    }

    /// The commands of the main checkout, and those that `worktree` adds.
    pub fn is_approved(&self, project: &Project, worktree: Option<&Path>) -> Result<bool> {
        let Some(repository) = project.repository() else { return Ok(true) };
        let commands = Commands::from_project(project, worktree, &self.data.get_program_path())?;
        let approved = self.database.load_trusted_commands(repository)?;
        Ok(commands.lines.iter().all(|line| approved.contains(line)))
    }

    /// Whether the task's directory may be marked as trusted for an agent. Outside a repository
    /// nothing is approved, so an agent that finds settings there must show its own trust dialog.
    pub fn can_mark_trusted(&self, record: &Record) -> Result<bool> {
        let (directory, natamux) = (record.task.get_directory(), self.data.get_program_path());
        Ok(record.task.spec.repository.is_some()
            || Commands::from_project(&Project::default(), Some(directory), &natamux)?.is_empty())
    }

    /// The commands of the main checkout, and of the worktrees that wait for approval.
    pub fn review_trust(&self, directory: &Path) -> Result<TrustReview> {
        let repository: PathBuf = Repository::discover_required(directory)
            .map_err(|error| error.with_hint("Run this inside the repository to be trusted."))?
            .root()
            .to_owned();
        let project = Project::load(&repository)?;
        let mut commands =
            Commands::from_project(&project, None, &self.data.get_program_path())?.lines;
        let mut seen: BTreeSet<String> = commands.iter().cloned().collect();
        for record in self.tasks.list_records(|record| is_awaiting_trust(record, &repository)) {
            let lines = self.list_task_commands(&record, &project)?;
            commands.extend(lines.into_iter().filter(|line| seen.insert(line.clone())));
        }
        let trusted = seen.is_subset(&self.database.load_trusted_commands(&repository)?);
        let digest = crate::text::compute_digest(commands.join("\n").as_bytes());
        Ok(TrustReview { repository, commands, digest, trusted })
    }

    pub fn approve_commands(&self, directory: &Path, digest: &str) -> Result<String> {
        let review = self.review_trust(directory)?;
        if review.digest != digest {
            return Err(Error::untrusted(
                "The repository's commands have changed since they were shown.",
            )
            .with_hint("Review them again."));
        }
        self.database.set_trusted_commands(&review.repository, &review.commands)?;
        for record in
            self.tasks.list_records(|record| is_awaiting_trust(record, &review.repository))
        {
            self.tasks.update_task(record.task.id, |transaction| {
                transaction.resume_task();
                Ok(())
            })?;
        }
        Ok(format!("Trusted {}.", review.repository.display()))
    }
}
