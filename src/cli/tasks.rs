//! Commands that create and control tasks.

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};

use super::client::Client;
use super::output;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::protocol::{
    CancelTask, MAX_MESSAGE_BYTES, NewTask, RenameTask, SendText, SnoozeTask, StartFailedTasks,
    StartTask, create_too_large_error,
};
use crate::task::{AgentId, State, TaskId, TerminalNumber};
use crate::text::normalize_newlines;

#[derive(Subcommand)]
pub enum Command {
    /// Create a task, start it, and print its id
    #[command(after_help = "Examples:
  natamux new \"Fix the cart total\"
  natamux new \"Rate limiter\" --prompt-file request.md --workflow standard
  natamux new \"Speed up search\" --agent claude-code --agent codex")]
    New(New),
    /// Start a draft, or restart a task's agent
    Start {
        #[arg(required_unless_present = "all_failed")]
        task: Option<TaskId>,
        /// Use this agent from now on
        #[arg(long, value_name = "ID")]
        agent: Option<AgentId>,
        /// Restart every failed task, as after a rate limit
        #[arg(long, conflicts_with_all = ["task", "agent"])]
        all_failed: bool,
    },
    /// Submit a prompt to a task's agent, or a line to its shell
    Send {
        task: TaskId,
        /// An agent receives it as soon as it accepts a prompt
        #[arg(allow_hyphen_values = true)]
        text: String,
        #[arg(long, value_name = "N")]
        terminal: Option<TerminalNumber>,
    },
    /// Stop a task's agents and terminals. Its worktree is kept
    Cancel { task: TaskId },
    /// Change a task's title
    Rename {
        task: TaskId,
        /// The branch keeps its name
        #[arg(allow_hyphen_values = true)]
        title: String,
    },
    /// Take a task out of Needs you until something new happens
    Snooze { task: TaskId },
}

#[derive(Args)]
pub struct New {
    /// A one-line description of the task
    #[arg(required_unless_present = "issue")]
    title: Option<String>,
    /// The agent's prompt [default: the title]. "" starts it with no prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Read the prompt from a file, or with - from the standard input
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    /// claude-code, codex, gemini, copilot, cursor, shell or one of your own. Several create one
    /// task each
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    agent: Vec<AgentId>,
    /// The agent's name for the model to use
    #[arg(long)]
    model: Option<String>,
    /// quick, standard, phases or one of the repository's
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Begin with product management, where the workflow has it
    #[arg(long)]
    product_manager: bool,
    /// Where the task's branch starts [default: what is checked out]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Work in the current directory, with no worktree
    #[arg(long, conflicts_with = "base")]
    here: bool,
    /// Start once that task is done, from a base that has its work
    #[arg(long, value_name = "TASK", value_delimiter = ',')]
    after: Vec<TaskId>,
    /// Take the request from this GitHub issue
    #[arg(long, value_name = "N")]
    issue: Option<u64>,
    /// Create it without starting it
    #[arg(long)]
    draft: bool,
    /// Print the task; or an array, for several agents
    #[arg(long)]
    json: bool,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let client = Client::locate()?;
        let message = match self {
            Self::New(new) => return new.run(),
            Self::Start { task: Some(task), agent, .. } => client.call(StartTask { task, agent }),
            Self::Start { task: None, .. } => client.call(StartFailedTasks {}),
            Self::Send { task, text, terminal } => client.call(SendText { task, terminal, text }),
            Self::Cancel { task } => client.call(CancelTask { task }),
            Self::Rename { task, title } => client.call(RenameTask { task, title }),
            Self::Snooze { task } => client.call(SnoozeTask { task }),
        };
        output::print_lines(&message?)
    }
}

impl New {
    fn run(self) -> Result<()> {
        let new = NewTask {
            title: self.title.unwrap_or_default(),
            prompt: self.prompt_file.as_deref().map(read_prompt).transpose()?.or(self.prompt),
            agents: self.agent,
            model: self.model,
            workflow: self.workflow,
            product_manager: self.product_manager,
            directory: std::env::current_dir().context("find the current directory")?,
            base: self.base,
            here: self.here,
            after: self.after,
            issue: self.issue,
            draft: self.draft,
        };
        let tasks = Client::locate()?.call(new)?;
        for task in tasks.iter().filter(|task| matches!(task.state, State::Blocked | State::Failed))
        {
            output::print_error(&Error::failed(format!(
                "{} is {}. {}",
                task.id, task.state, task.summary
            )));
        }
        for task in &tasks {
            task.warnings
                .iter()
                .for_each(|it| output::print_error(&Error::failed(format!("{}: {it}", task.id))));
        }
        match &tasks[..] {
            [only] if self.json => output::print_json(only),
            _ if self.json => output::print_json(&tasks),
            _ => tasks.iter().try_for_each(|task| output::print_lines(&task.id.to_string())),
        }
    }
}

fn read_prompt(path: &Path) -> Result<String> {
    let action = format!("read the prompt in {}", path.display());
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(path).context(&action)?),
    };
    let mut bytes = Vec::new();
    if source.take(MAX_MESSAGE_BYTES as u64).read_to_end(&mut bytes).context(&action)?
        == MAX_MESSAGE_BYTES
    {
        return Err(create_too_large_error());
    }
    let text = String::from_utf8(bytes)
        .context_as(ErrorKind::InvalidInput, &action)
        .map_err(|error| error.with_hint("Save the file as UTF-8."))?;
    Ok(normalize_newlines(text.trim_start_matches('\u{feff}')))
}
