//! The commands that agents run: `done`, `ask`, and one for each MCP tool.

use std::path::Path;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches, Subcommand};
use serde_json::{Value, json};

use super::client::{Client, Options};
use super::output;
use crate::data_dir::DataDir;
use crate::error::{Error, Result};
use crate::protocol::{AgentCall, Caller, SendAgentCall};
use crate::store::inbox::{CallId, Inbox, REPLY_TIMEOUT};
use crate::store::session_directory::SessionDirectory;
use crate::task::{StageId, TaskId, Timestamp};
use crate::workflow::{Parameter, ParameterKind, TOOLS, Tool, ToolCall};

/// The commands are generated from `TOOLS`, so that they cannot differ from the tools.
pub struct Command {
    call: Result<AgentCall>,
    target: CallTarget,
}

#[derive(Args, Default)]
pub struct CallTarget {
    /// The task to act for [default: that of this terminal]
    #[arg(long)]
    task: Option<TaskId>,
    /// One of the stages that run in parallel [default: that of this terminal]
    #[arg(long)]
    stage: Option<StageId>,
}

const ASK_COMMAND: &str = "ask";
const QUEUED_MESSAGE: &str = "The call is queued: natamux reads it as soon as its daemon is back. End your \
    turn. You will get a prompt if the call is rejected.";

fn build_tool_command(tool: &Tool) -> clap::Command {
    let arguments = tool.parameters.iter().map(|parameter| {
        let argument = Arg::new(parameter.name)
            .long(parameter.name)
            .value_name(parameter.name.to_uppercase())
            .help(parameter.description)
            .required(parameter.required);
        match parameter.kind {
            ParameterKind::Text => argument.allow_hyphen_values(true),
            ParameterKind::TextList => argument.num_args(1..).action(ArgAction::Append),
            ParameterKind::Number => argument.value_parser(clap::value_parser!(u32)),
        }
    });
    // `done` covers every submit command, so only it is listed.
    let command = clap::Command::new(tool.get_subcommand())
        .args(arguments)
        .hide(tool.name.starts_with("submit_"));
    CallTarget::augment_args(command).about(tool.description)
}

fn collect_arguments(tool: &Tool, matches: &ArgMatches) -> Value {
    let given = tool.parameters.iter().filter_map(|&Parameter { name, kind, .. }| {
        let value = match kind {
            ParameterKind::Text => json!(matches.get_one::<String>(name)?),
            ParameterKind::TextList => json!(Vec::from_iter(matches.get_many::<String>(name)?)),
            ParameterKind::Number => json!(matches.get_one::<u32>(name)?),
        };
        Some((name, value))
    });
    given.collect()
}

impl Subcommand for Command {
    fn augment_subcommands(parent: clap::Command) -> clap::Command {
        let question = Arg::new("question")
            .value_name("QUESTION")
            .help("The question for the user")
            .required(true)
            .allow_hyphen_values(true);
        let ask = CallTarget::augment_args(clap::Command::new(ASK_COMMAND).arg(question))
            .about("Put a question in Needs you. The answer comes as the next prompt");
        parent.subcommand(ask).subcommands(TOOLS.iter().map(build_tool_command))
    }

    fn augment_subcommands_for_update(parent: clap::Command) -> clap::Command {
        Self::augment_subcommands(parent)
    }

    fn has_subcommand(name: &str) -> bool {
        name == ASK_COMMAND || TOOLS.iter().any(|tool| tool.get_subcommand() == name)
    }
}

impl FromArgMatches for Command {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (name, matches) =
            matches.subcommand().ok_or_else(|| clap::Error::new(ErrorKind::MissingSubcommand))?;
        let call = match TOOLS.iter().find(|tool| tool.get_subcommand() == name) {
            Some(tool) => {
                ToolCall::parse(tool.name, collect_arguments(tool, matches)).map(AgentCall::Call)
            }
            None => Ok(AgentCall::Ask {
                question: matches.get_one("question").cloned().unwrap_or_default(),
            }),
        };
        Ok(Self { call, target: CallTarget::from_arg_matches(matches)? })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        output::print_lines(&send_call(self.call?, self.target)?)
    }
}

/// Sends `call` over the socket, or through the inbox if the socket is unreachable, as in Codex's
/// sandbox.
pub fn send_call(call: AgentCall, CallTarget { task, stage }: CallTarget) -> Result<String> {
    let (id, caller) = (CallId::new_random(), Caller::from_current_process());
    let request = SendAgentCall { id: id.clone(), task, stage, call: call.clone() };
    if let Some(reply) = Client::new(&DataDir::locate()?, Options::AGENT).try_call(request)? {
        return Ok(reply);
    }
    let directory = std::env::var_os("NATAMUX_SESSION_DIR")
        .and_then(|path| SessionDirectory::from_path(Path::new(&path)));
    let (Some(directory), Some(run), true) =
        (directory, caller.run, task.is_none() || task == caller.task)
    else {
        return Err(Error::unavailable("The daemon is not running, or is unreachable.")
            .with_hint("Start it with `natamux daemon start`."));
    };
    let inbox = Inbox::new(&directory);
    let attempt = caller.terminal.and_then(|terminal| inbox.find_open_attempt(terminal));
    inbox.send_request(&id, &call, &run, attempt, Timestamp::now())?;
    let queued = || Ok(QUEUED_MESSAGE.to_owned());
    inbox.wait_for_reply(&id, REPLY_TIMEOUT).unwrap_or_else(queued)
}
