//! `natamux doctor`: checks everything that natamux depends on, and suggests fixes.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::Serialize;
use wait_timeout::ChildExt;

use super::client::Client;
use super::{daemon, output};
use crate::agent::Agent;
use crate::config::{Config, Environment, Project};
use crate::error::{Context, Error, Result};
use crate::git::Repository;
use crate::protocol::ReviewTrust;
use crate::terminal::host_terminal::{ColorDepth, NotificationProtocol};
use crate::text::to_single_line;
use crate::ui::Keymap;

const VERSION_TIMEOUT: Duration = Duration::from_secs(15);
const MIN_GIT_VERSION: [u32; 2] = [2, 36];

#[derive(Serialize)]
struct Finding {
    subject: String,
    verdict: Verdict,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Verdict {
    Ok,
    /// natamux works, but with reduced functionality.
    Note,
    Problem,
}

impl Finding {
    fn from_result(subject: &str, failure_verdict: Verdict, result: Result<String>) -> Self {
        let (verdict, detail, fix) = match result {
            Ok(detail) => (Verdict::Ok, detail, None),
            Err(error) => (failure_verdict, error.message, error.hint),
        };
        Self { subject: subject.to_owned(), verdict, detail, fix }
    }
}

pub fn run_doctor(json: bool) -> Result<()> {
    let findings = run_checks(&Environment::from_process())?;
    if json {
        output::print_json(&findings)?;
    }
    for Finding { subject, verdict, detail, fix } in findings.iter().filter(|_| !json) {
        let label = match verdict {
            Verdict::Ok => "ok",
            Verdict::Note => "note",
            Verdict::Problem => "PROBLEM",
        };
        let fix = fix.as_ref().map_or_default(|fix| format!("\nFix: {fix}"));
        output::print_lines(&format!(
            "{label:9}{subject:15}{}",
            format!("{detail}{fix}").replace('\n', &format!("\n{:24}", ""))
        ))?;
    }
    match findings.iter().filter(|finding| finding.verdict == Verdict::Problem).count() {
        0 => Ok(()),
        count => Err(Error::check_failed(format!("Problems found: {count}."))),
    }
}

fn run_checks(environment: &Environment) -> Result<Vec<Finding>> {
    use Verdict::{Note, Problem};
    let directory = std::env::current_dir().context("find the current directory")?;
    let repository = Repository::discover(&directory);
    let root = repository.as_ref().ok().and_then(Option::as_ref).map(Repository::root);
    let config = Config::load(environment, root).unwrap_or_default();
    // The repository's commands are not run, as they may not be trusted.
    let user_config = Config::load(environment, None).unwrap_or_default();

    let mut findings = vec![Finding::from_result("git", Problem, check_git())];
    std::thread::scope(|scope| {
        let probes = crate::agent::list_built_in().iter().map(|&agent| {
            (agent.get_profile().id, scope.spawn(|| check_agent(agent, &user_config, environment)))
        });
        for (id, probe) in Vec::from_iter(probes) {
            let Ok(version) = probe.join() else { continue };
            findings.push(match id == config.agent.as_str() {
                true => Finding::from_result(id, Problem, version.map_err(add_default_agent_hint)),
                false => Finding::from_result(id, Note, version),
            });
        }
    });
    let gh = read_version(&["gh".to_owned()]).map_err(|error| {
        error.with_hint("Install the GitHub CLI, if you want `land --pr` and `new --issue`.")
    });
    findings.extend([
        Finding::from_result("gh", Note, gh),
        Finding::from_result("terminal", Note, check_terminal(environment)),
        Finding::from_result("daemon", Problem, check_daemon()),
        Finding::from_result("configuration", Problem, check_configuration(environment, root)),
    ]);
    match &repository {
        Ok(Some(_)) => {
            findings.push(Finding::from_result("repository", Note, check_trust(&directory)))
        }
        Ok(None) => {}
        Err(error) => {
            findings.push(Finding::from_result("repository", Problem, Err(error.clone())))
        }
    }
    Ok(findings)
}

fn add_default_agent_hint(error: Error) -> Error {
    let other = "New tasks use it, until `agent` in ~/.config/natamux/config.toml names another.";
    let fix = format!("{}\n{other}", error.hint.as_deref().unwrap_or_default());
    error.with_hint(fix.trim_start())
}

/// The first line that a program prints for `--version`.
fn read_version(command_line: &[String]) -> Result<String> {
    read_first_line(command_line, &["--version"])
}

fn read_first_line(command_line: &[String], arguments: &[&str]) -> Result<String> {
    let name = shell_words::join(command_line);
    let mut command = Command::new(command_line.first().map_or("", String::as_str));
    command
        .args(command_line.iter().skip(1))
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn().map_err(|cause| match cause.kind() {
        std::io::ErrorKind::NotFound => Error::not_found(format!("{name} was not found.")),
        _ => Error::io(format!("{name} cannot be run: {cause}.")),
    })?;
    let status = child.wait_timeout(VERSION_TIMEOUT).context(format_args!("wait for {name}"))?;
    let mut stdout = Vec::new();
    match (status, child.stdout.take()) {
        (Some(status), Some(mut output)) if status.success() => {
            drop(output.read_to_end(&mut stdout))
        }
        (Some(status), _) => return Err(Error::failed(format!("{name} exited with {status}."))),
        (None, _) => {
            let _ = child.kill().and_then(|()| child.wait());
            return Err(Error::timeout(format!("{name} timed out.")));
        }
    }
    Ok(to_single_line(String::from_utf8_lossy(&stdout).lines().next().unwrap_or_default(), 100))
}

fn check_git() -> Result<String> {
    let fix = format!("Install git {}.{} or later.", MIN_GIT_VERSION[0], MIN_GIT_VERSION[1]);
    let line = read_version(&["git".to_owned()]).map_err(|error| error.with_hint(&fix))?;
    let numbers: Vec<u32> = line.split([' ', '.']).filter_map(|word| word.parse().ok()).collect();
    if numbers[..] < MIN_GIT_VERSION[..] {
        return Err(Error::invalid_state(format!("{line} is too old.")).with_hint(fix));
    }
    Ok(line)
}

fn check_agent(agent: &dyn Agent, config: &Config, environment: &Environment) -> Result<String> {
    let profile = agent.get_profile();
    let fix = format!(
        "To use it, install {}, or set {} to its command.",
        profile.name,
        profile.get_command_variable()
    );
    read_version(&config.build_command_line(agent, environment)?.program)
        .map_err(|error| error.with_hint(fix))
}

fn check_terminal(environment: &Environment) -> Result<String> {
    let variable = |name: &str| {
        Some(environment.get(name)?.to_str()?.to_owned()).filter(|value| !value.is_empty())
    };
    let Some(name) = variable("TERM").filter(|name| name != "dumb") else {
        return Err(Error::invalid_state("TERM names no full-screen terminal.")
            .with_hint("Open the workspace in a terminal such as xterm."));
    };
    let colors = match ColorDepth::detect(variable) {
        ColorDepth::TrueColor => "true color",
        ColorDepth::Indexed => "256 colors (set COLORTERM=truecolor if it has more)",
    };
    let notifications = if NotificationProtocol::detect(variable) == NotificationProtocol::BellOnly
    {
        "the bell"
    } else {
        "desktop notifications"
    };
    let detail = format!("{name}: {colors}, {notifications}");
    if variable("TMUX").is_some() {
        for (option, feature) in [("extended-keys", "Shift+Enter"), ("set-clipboard", "copying")] {
            if read_first_line(&["tmux".to_owned()], &["show-options", "-sv", option])
                .is_ok_and(|value| value == "off" || value == "external")
            {
                return Err(Error::invalid_state(format!(
                    "{detail}. The outer tmux blocks {feature}."
                ))
                .with_hint(
                    "Put `set -s extended-keys on` and `set -s set-clipboard on` in ~/.tmux.conf.",
                ));
            }
        }
    }
    Ok(detail)
}

fn check_daemon() -> Result<String> {
    let status = daemon::get_status()?;
    if status.version != env!("CARGO_PKG_VERSION") {
        return Err(Error::protocol(format!(
            "The daemon is natamux {}, and this is {}.",
            status.version,
            env!("CARGO_PKG_VERSION")
        ))
        .with_hint("Run `natamux daemon restart`, which keeps every terminal."));
    }
    Ok(format!("process {}, with its data in {}", status.pid, status.data_dir.display()))
}

fn check_configuration(environment: &Environment, repository: Option<&Path>) -> Result<String> {
    let project = repository.map(Project::load).transpose()?.unwrap_or_default();
    let config = Config::from_project(environment, &project)?;
    Keymap::new(&config)?;
    config.resolve_agent_id(config.agent.as_str())?;
    for name in project.list_workflows().iter().map(|choice| &choice.name).chain([&config.workflow])
    {
        project.get_prompt_extensions(&project.get_workflow(name)?)?;
    }
    let files = Config::list_files(environment, repository);
    let found: Vec<_> =
        files.iter().filter(|file| file.exists()).map(|file| file.display().to_string()).collect();
    Ok(if found.is_empty() { "none, so the defaults apply".to_owned() } else { found.join("\n") })
}

fn check_trust(directory: &Path) -> Result<String> {
    let review = Client::locate()?.call(ReviewTrust { directory: directory.to_owned() })?;
    if !review.trusted {
        return Err(Error::untrusted(
            "It defines commands that you have not approved, so its tasks are blocked.",
        )
        .with_hint("Run `natamux trust`."));
    }
    Ok(review.repository.display().to_string())
}
