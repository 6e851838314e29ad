//! `--help` and the man page, both generated from the argument definitions.

use clap::builder::StyledStr;
use clap::{Arg, Command, CommandFactory, Subcommand};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::{Cli, calls, gates, monitoring, output, review, setup, tasks};
use crate::error::{Context, Result};

const EXAMPLES: &str = "\
Examples:
  natamux                            Open the workspace
  natamux demo                       Try it with scripted agents
  natamux new \"Fix the cart total\"   Start a task in a worktree of its own
  natamux list --needs-you           List the tasks that need you
  natamux wait 7 --state review && natamux diff 7

A TASK is written T-0007, t-7 or 7.
Exit codes: 0 success, 1 refused or failed, 2 usage.";

const DESCRIPTION: &str = "\
With no command, natamux opens the workspace. Each task there has a git worktree and terminals, and the list \
Needs you shows what is waiting for you. Ctrl+B c creates a task, Ctrl+B ? lists the keys, and Ctrl+B d \
detaches while everything keeps running. Inside tmux the prefix is Ctrl+\\.";

const FILES: [(&str, &str); 3] = [
    ("~/.config/natamux/config.toml", "Your settings. XDG_CONFIG_HOME moves them."),
    (".natamux/config.toml", "A repository's settings, such as its checks."),
    ("~/.local/share/natamux", "All state. NATAMUX_DATA_DIR selects another workspace."),
];

/// A heading, and a predicate for the command names under it.
type CommandGroup = (&'static str, fn(&str) -> bool);

const COMMAND_GROUPS: [CommandGroup; 6] = [
    ("Tasks", |name| name == "attach" || tasks::Command::has_subcommand(name)),
    ("Monitoring", monitoring::Command::has_subcommand),
    ("Decisions", gates::Command::has_subcommand),
    ("Review and landing", review::Command::has_subcommand),
    ("Setup", |name| name == "daemon" || setup::Command::has_subcommand(name)),
    ("For agents", |name| matches!(name, "hook" | "mcp") || calls::Command::has_subcommand(name)),
];

/// Builds the command with its complete help. clap has one heading for subcommands, so each group
/// is rendered as a separate command.
pub fn build_command() -> Command {
    let root = add_shared_help(Cli::command());
    let style = *root.get_styles().get_header();
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (heading, is_member) in COMMAND_GROUPS {
        let mut group = Command::new(heading)
            .subcommands(list_group_commands(&root, is_member).cloned())
            .disable_help_subcommand(true)
            .max_term_width(100)
            .help_template("{subcommands}");
        template += &format!("\n{style}{heading}:{style:#}\n{}", group.render_help().ansi());
    }
    template += &format!("\n{style}Options:{style:#}\n{{options}}{{after-help}}");
    root.help_template(template).after_help(EXAMPLES)
}

fn list_group_commands(
    root: &Command,
    is_member: fn(&str) -> bool,
) -> impl Iterator<Item = &Command> {
    root.get_subcommands().filter(move |it| !it.is_hide_set() && is_member(it.get_name()))
}

/// Adds help to the arguments that many commands share.
fn add_shared_help(command: Command) -> Command {
    let add_help = |argument: Arg| match argument.get_id().as_str() {
        _ if argument.get_help().is_some() => argument,
        "task" => argument.help("Such as T-0007, t-7 or 7"),
        "terminal" => argument.help("Which of the task's terminals, as `show` numbers them"),
        "json" => argument.help("Print JSON"),
        _ => argument,
    };
    command.mut_args(add_help).mut_subcommands(add_shared_help)
}

/// One page for all commands, so that one file installs it.
pub fn print_manual() -> Result<()> {
    let mut root = build_command().disable_help_flag(true).disable_help_subcommand(true);
    root.build();
    let (man, mut page) = (Man::new(root.clone().long_about(DESCRIPTION)), Vec::new());
    let mut write = || {
        man.render_title(&mut page)?;
        man.render_name_section(&mut page)?;
        man.render_synopsis_section(&mut page)?;
        man.render_description_section(&mut page)?;
        format_verbatim(root.get_after_help()).to_writer(&mut page)?;
        for (heading, is_member) in COMMAND_GROUPS {
            Roff::new().control("SH", [heading.to_uppercase().as_str()]).to_writer(&mut page)?;
            list_group_commands(&root, is_member)
                .try_for_each(|command| render_command(command, &mut page))?;
        }
        let mut files = Roff::new();
        files.control("SH", ["FILES"]);
        for (path, about) in FILES {
            files.control("TP", []).text([bold(path)]).text([roman(about)]);
        }
        files.to_writer(&mut page)
    };
    write().context("write the manual")?;
    output::print_bytes(&page)
}

fn render_command(command: &Command, page: &mut Vec<u8>) -> std::io::Result<()> {
    let usage = command.clone().render_usage().to_string();
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string);
    Roff::new()
        .control("SS", [usage.trim_start_matches("Usage: ")])
        .text([roman(about.unwrap_or_default())])
        .to_writer(page)?;
    let mut options = Vec::new();
    Man::new(command.clone()).render_options_section(&mut options)?;
    page.extend(String::from_utf8_lossy(&options).replace(".SH OPTIONS\n", "").bytes());
    format_verbatim(command.get_after_help()).to_writer(page)?;
    list_group_commands(command, |_| true).try_for_each(|command| render_command(command, page))
}

fn format_verbatim(text: Option<&StyledStr>) -> Roff {
    let mut roff = Roff::new();
    if let Some(text) = text {
        roff.control("PP", []).control("nf", []).text([roman(text.to_string())]).control("fi", []);
    }
    roff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_one_group_and_every_argument_has_help() {
        let root = build_command();
        root.clone().debug_assert();
        for command in list_group_commands(&root, |_| true) {
            let name = command.get_name();
            assert_eq!(
                COMMAND_GROUPS.iter().filter(|(_, is_member)| is_member(name)).count(),
                1,
                "{name}"
            );
            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "{name} {}", argument.get_id());
            }
        }
    }
}
