//! `natamux demo`: a temporary home, repository and workspace, in which scripted agents drive the
//! real daemon.

mod agent;
mod script;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::Args;

use super::output;
use crate::error::{Context, Error, Result};
use crate::platform::fs::write_atomically;
use crate::platform::process::get_executable_path;
use crate::platform::signal::{Signal, SignalReceiver, send_signal};

/// The only variables of the user's environment that the demo inherits.
const INHERITED_VARIABLES: &[&str] =
    &["PATH", "TERM", "TERM_PROGRAM", "COLORTERM", "NO_COLOR", "LANG", "LC_ALL", "TMUX", "EDITOR"];

#[derive(Args)]
pub struct Demo {
    /// Run as a scripted agent, with this first prompt
    #[arg(long, hide = true, allow_hyphen_values = true, num_args = 0..=1, default_missing_value = "")]
    play: Option<String>,
}

struct DemoEnvironment {
    natamux: PathBuf,
    directory: tempfile::TempDir,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        if let Some(prompt) = self.play {
            return agent::run_agent(prompt);
        }
        if !std::io::stdin().is_terminal() {
            return Err(Error::invalid_input("The demo needs a terminal."));
        }
        // From here on no signal terminates this process, so that it always cleans up.
        let mut signals = SignalReceiver::new(&[
            Signal::ChildStateChange,
            Signal::Hangup,
            Signal::Interrupt,
            Signal::Terminate,
        ])
        .context("watch for signals")?;
        let demo = DemoEnvironment {
            natamux: get_executable_path().context("find the natamux executable")?,
            directory: tempfile::Builder::new()
                .prefix("natamux-demo-")
                .tempdir()
                .context("create a directory for the demo")?,
        };
        output::print_lines("Setting up a temporary repository…")?;
        demo.create_workspace()?;
        let mut client = demo
            .build_command(&demo.natamux)
            .args(["attach", "1", "--quiet"])
            .spawn()
            .context("open the workspace")?;
        while client.try_wait().context("wait for the workspace")?.is_none() {
            let received = signals.wait_for_signals().context("wait for signals")?;
            if received.iter().any(|signal| *signal != Signal::ChildStateChange) {
                send_signal(client.id(), Signal::Terminate);
            }
        }
        output::print_lines("The demo has ended. Stopping its agents and removing its files…")?;
        drop(demo);
        output::print_lines("Now run natamux in a repository of your own.")
    }
}

impl DemoEnvironment {
    fn build_command(&self, program: &Path) -> Command {
        let root = self.directory.path();
        let mut command = Command::new(program);
        command
            .current_dir(root.join("shop"))
            .env_clear()
            .envs(
                INHERITED_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))),
            )
            .envs([("SHELL", "/bin/sh"), ("PS1", "$ "), ("GIT_CONFIG_NOSYSTEM", "1")])
            .env("HOME", root)
            .env(crate::data_dir::DATA_DIRECTORY_VARIABLE, root.join("data"));
        command
    }

    fn run_command(&self, program: &Path, arguments: &[&str]) -> Result<()> {
        let action = format!("run {} for the demo", program.display());
        let output = self
            .build_command(program)
            .args(arguments)
            .stdin(Stdio::null())
            .output()
            .context(&action)?;
        output
            .status
            .success()
            .then_some(())
            .ok_or(String::from_utf8_lossy(&output.stderr))
            .context(&action)
    }

    fn create_workspace(&self) -> Result<()> {
        for (path, content) in script::FILES {
            write_atomically(&self.directory.path().join(path), content.as_bytes(), 0o644)?;
        }
        for arguments in [
            &["init", "--initial-branch=main"][..],
            &["add", "."],
            &["commit", "-m", "Open the shop"],
        ] {
            self.run_command("git".as_ref(), arguments)?;
        }
        self.run_command(&self.natamux, &["trust", "--yes"])?;
        script::TASKS.iter().try_for_each(|task| {
            self.run_command(&self.natamux, &[&["new", task.title], task.options].concat())
        })
    }
}

impl Drop for DemoEnvironment {
    fn drop(&mut self) {
        let _ = self.run_command(&self.natamux, &["daemon", "stop"]);
    }
}
