//! A snapshot of a repository's `.natamux` directory: its settings, workflows and prompts.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::source::Source;
use super::{build_unknown_name_error, read_repository_config};
use crate::error::{Context, Error, Result};
use crate::text::to_single_line;
use crate::workflow::{BUILT_IN, Workflow};

pub const WORKFLOW_DIRECTORY: &str = ".natamux/workflows";
const PROMPT_DIRECTORY: &str = ".natamux/prompts";
const MAX_FILES: usize = 200;

/// The default has no repository, and so only the built-in workflows.
#[derive(Debug, Clone, Default)]
pub struct Project {
    repository: Option<PathBuf>,
    settings: Option<Source>,
    /// An invalid file's error is stored, and returned when that workflow is requested.
    workflows: BTreeMap<String, Result<Workflow>>,
    prompts: BTreeMap<String, Result<String>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WorkflowChoice {
    pub name: String,
    pub description: String,
}

impl Project {
    /// `repository` is the root of the main checkout.
    pub fn load(repository: &Path) -> Result<Self> {
        let parse = |name: &str, source: Source| {
            Ok(Workflow::parse(name, &source.path.to_string_lossy(), &source.text)?)
        };
        Ok(Self {
            repository: Some(repository.to_owned()),
            settings: read_repository_config(repository)?,
            workflows: read_directory(repository, WORKFLOW_DIRECTORY, "toml", parse)?,
            prompts: read_directory(repository, PROMPT_DIRECTORY, "md", |_, source| {
                Ok(source.text)
            })?,
        })
    }

    /// The repository's workflow called `name`, or else the built-in one.
    pub fn get_workflow(&self, name: &str) -> Result<Workflow> {
        let name = name.trim().to_lowercase();
        if let Some(custom) = self.workflows.get(&name) {
            return custom.clone();
        }
        if BUILT_IN.iter().any(|built_in| built_in.name == name) {
            return Workflow::load_built_in(&name);
        }
        let names: Vec<_> = self.list_workflows().into_iter().map(|choice| choice.name).collect();
        Err(build_unknown_name_error("workflow", &name, names.iter().map(String::as_str).collect()))
    }

    /// The built-in names first.
    pub fn list_workflows(&self) -> Vec<WorkflowChoice> {
        let built_in = BUILT_IN.map(|built_in| built_in.name);
        let custom = self.workflows.keys().map(String::as_str).filter(|it| !built_in.contains(it));
        let choice = |name: &str| WorkflowChoice {
            name: to_single_line(name, 255),
            description: match self.get_workflow(name) {
                Ok(workflow) => workflow.description().to_owned(),
                Err(error) => to_single_line(&format!("Invalid: {}", error.message), 200),
            },
        };
        built_in.into_iter().chain(custom).map(choice).collect()
    }

    /// The repository's extensions to the prompts of `workflow`, by role or stage.
    pub fn get_prompt_extensions(&self, workflow: &Workflow) -> Result<BTreeMap<String, String>> {
        let added = |name: &str| {
            let text = self.prompts.get(&name.to_lowercase())?.clone();
            Some(text.map(|text| (name.to_owned(), text)))
        };
        workflow.list_prompt_names().into_iter().filter_map(added).collect()
    }

    pub fn repository(&self) -> Option<&Path> {
        self.repository.as_deref()
    }

    pub(super) fn settings(&self) -> Option<&Source> {
        self.settings.as_ref()
    }

    /// Invalid workflows cannot run, and are skipped.
    pub(super) fn iter_workflow_commands(&self) -> impl Iterator<Item = String> {
        self.workflows.values().flatten().flat_map(|workflow| {
            let line =
                |command| format!("{WORKFLOW_DIRECTORY}/{}.toml: {command}", workflow.name());
            workflow.list_commands().into_iter().map(line)
        })
    }
}

/// Parses the files with `extension`, keyed by lower-case stem. Skips hidden (editor) files.
fn read_directory<T>(
    repository: &Path,
    directory: &str,
    extension: &str,
    parse: impl Fn(&str, Source) -> Result<T>,
) -> Result<BTreeMap<String, Result<T>>> {
    let action = format!("read {}", repository.join(directory).display());
    let mut files = BTreeMap::new();
    let entries = match fs::read_dir(repository.join(directory)) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(files);
        }
        entries => entries.context(&action)?,
    };
    for entry in entries {
        let path = entry.context(&action)?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let has_extension = path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension));
        if !has_extension || name.starts_with('.') {
            continue;
        }
        if files.len() == MAX_FILES {
            return Err(Error::limit(format!("Cannot {action}: it has over {MAX_FILES} files.")));
        }
        let Some(source) = Source::read_in_repository(repository, &path).transpose() else {
            continue;
        };
        let content = if files.contains_key(&name) {
            let name = to_single_line(&name, 60);
            Err(Error::invalid_input(format!("Two files in {directory} are named “{name}”."))
                .with_hint("Keep one."))
        } else {
            source.and_then(|source| parse(&name, source))
        };
        files.insert(name, content);
    }
    Ok(files)
}
