//! Commands for decisions that only the user may make.

use clap::{ArgGroup, Subcommand};

use super::client::Client;
use super::output;
use crate::error::Result;
use crate::protocol::{AnswerQuestion, ApproveTask, SendTaskBack, SkipStage};
use crate::task::{Answer, QuestionId, StageId, TaskId};

#[derive(Subcommand)]
pub enum Command {
    /// Answer a task's question
    #[command(group(ArgGroup::new("answer").required(true)))]
    #[command(override_usage = "natamux answer [OPTIONS] <TASK> <TEXT|--allow|--deny>")]
    #[command(after_help = "Examples:
  natamux answer 7 --allow
  natamux answer 7 \"Use SQLite\"")]
    Answer {
        task: TaskId,
        /// The answer, or the number of an option
        #[arg(group = "answer")]
        text: Option<String>,
        /// Grant the permission
        #[arg(long, group = "answer")]
        allow: bool,
        /// Deny the permission
        #[arg(long, group = "answer")]
        deny: bool,
        /// Fail unless this question, as `show` numbers it, is still open
        #[arg(long, value_name = "N")]
        question: Option<u64>,
    },
    /// Approve the gate at which a task is waiting
    ///
    /// The last gate commits the work and finishes the task, without merging it.
    Approve { task: TaskId },
    /// Send a task back to an earlier stage
    Back {
        task: TaskId,
        /// The reason, which the agent receives
        #[arg(allow_hyphen_values = true)]
        reason: String,
        /// The stage to go back to [default: the one that the workflow names]
        #[arg(long, value_name = "STAGE")]
        to: Option<StageId>,
    },
    /// Skip a task's current stage
    Skip { task: TaskId },
}

impl Command {
    pub fn run(self) -> Result<()> {
        let client = Client::locate()?;
        output::print_lines(&match self {
            Self::Answer { task, text, allow, question, .. } => {
                let answer =
                    text.map_or(if allow { Answer::Allow } else { Answer::Deny }, Answer::Text);
                client.call(AnswerQuestion { task, question: question.map(QuestionId), answer })
            }
            Self::Approve { task } => {
                return super::review::run_with_progress(task, ApproveTask { task });
            }
            Self::Back { task, reason, to } => client.call(SendTaskBack { task, reason, to }),
            Self::Skip { task } => client.call(SkipStage { task }),
        }?)
    }
}
