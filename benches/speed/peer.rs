//! How each multiplexer is started and controlled. All use their default settings, except that each
//! has the same history length.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::Result;
use crate::home::{Home, find_program, run_command};
use crate::host_terminal::{COLS, DEFAULT_TIMEOUT, HostTerminal, ROWS};
use crate::job::{self, Job};

pub const HISTORY_LINES: usize = 10_000;

const ZELLIJ_BARS: &str = r#"default_tab_template {
    pane size=1 borderless=true { plugin location="zellij:tab-bar"; }
    children
    pane size=1 borderless=true { plugin location="zellij:status-bar"; }
}"#;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Bare,
    Tmux,
    Zellij,
    Natamux,
}

impl Peer {
    pub const ALL: [Self; 4] = [Self::Bare, Self::Tmux, Self::Zellij, Self::Natamux];

    pub fn get_name(self) -> &'static str {
        ["bare", "tmux", "zellij", "natamux"][self as usize]
    }

    /// The variable that may name its program.
    pub fn get_program_variable(self) -> String {
        format!("{}_PROGRAM", self.get_name().to_uppercase())
    }

    pub fn find_program(self) -> Option<PathBuf> {
        match (self, std::env::var_os(self.get_program_variable())) {
            (Self::Bare, _) => find_program("true"),
            (_, Some(path)) => std::fs::canonicalize(path).ok(),
            (Self::Natamux, None) => Some(env!("CARGO_BIN_EXE_natamux").into()),
            (_, None) => find_program(self.get_name()),
        }
    }
}

/// A multiplexer with a server and a home of its own.
pub struct Server {
    pub home: Home,
    peer: Peer,
    program: PathBuf,
}

impl Server {
    pub fn new(peer: Peer, history: usize) -> Result<Self> {
        let (home, program) = (Home::new()?, peer.find_program().ok_or("The program is missing.")?);
        home.write_file("tmux.conf", format!("set -g history-limit {history}\n"))?;
        home.write_file(".config/natamux/config.toml", format!("history_lines = {history}\n"))?;
        home.write_file(
            ".config/zellij/config.kdl",
            format!(
                "scroll_buffer_size {history}\nshow_startup_tips false\nshow_release_notes false\n"
            ),
        )?;
        Ok(Self { home, peer, program })
    }

    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.home.build_command(&self.program);
        if self.peer == Peer::Tmux {
            command.arg("-S").arg(self.home.resolve_path("tmux.sock")).args(["-f", "tmux.conf"]);
        }
        command.args(arguments);
        command
    }

    /// Opens a terminal for each job, shows the first, and waits until all have started.
    pub fn open_terminals(&self, jobs: &[Job]) -> Result<HostTerminal> {
        let scripts =
            jobs.iter().enumerate().map(|(index, job)| job.write_script(&self.home, index));
        let mut terminal =
            HostTerminal::start(&self.start_jobs(jobs, &scripts.collect::<Result<Vec<_>>>()?)?)?;
        terminal.wait_for_marker(if matches!(jobs[0], Job::Fill(_)) {
            job::END
        } else {
            job::READY
        })?;
        let started_at = Instant::now();
        while std::fs::read_dir(self.home.resolve_path(job::PID_DIRECTORY))?.count() < jobs.len() {
            if started_at.elapsed() > DEFAULT_TIMEOUT {
                return Err("Some jobs never started.".into());
            }
            terminal.discard_output(Duration::from_millis(50))?;
        }
        terminal.discard_output(Duration::from_millis(if self.peer == Peer::Zellij {
            2000
        } else {
            300
        }))?;
        Ok(terminal)
    }

    /// Returns the command that shows the first script.
    fn start_jobs(&self, jobs: &[Job], scripts: &[PathBuf]) -> Result<Command> {
        match self.peer {
            Peer::Bare => return Ok(self.home.build_command(&scripts[0])),
            Peer::Tmux => {
                let (cols, rows) = (COLS.to_string(), ROWS.to_string());
                run_command(
                    self.build_command(&["new-session", "-d", "-x", &cols, "-y", &rows, "sh"])
                        .arg(&scripts[0]),
                )?;
                for script in &scripts[1..] {
                    run_command(self.build_command(&["new-window", "-d", "sh"]).arg(script))?;
                }
            }
            Peer::Zellij => {
                let tab = |script: &PathBuf| format!("tab {{ pane command={script:?}; }}\n");
                let tabs = String::from_iter(scripts.iter().map(tab));
                self.home
                    .write_file("tabs.kdl", format!("layout {{\n{ZELLIJ_BARS}\n{tabs}}}\n"))?;
                return Ok(self.build_command(&[
                    "-s",
                    "bench",
                    "--new-session-with-layout",
                    "./tabs.kdl",
                ]));
            }
            Peer::Natamux => {
                run_command(&mut self.build_command(&["daemon", "start"]))?;
                for (job, script) in jobs.iter().zip(scripts) {
                    let (agent, variable) = match job {
                        Job::Agent => ("claude-code", "NATAMUX_CLAUDE_COMMAND"),
                        _ => ("shell", "SHELL"),
                    };
                    let new = ["new", "Job", "--here", "--prompt", "", "--agent", agent];
                    run_command(self.build_command(&new).env(variable, script))?;
                }
            }
        }
        Ok(self.build_attach_command())
    }

    pub fn build_attach_command(&self) -> Command {
        self.build_command(match self.peer {
            Peer::Bare => &[],
            Peer::Tmux => &["attach"],
            Peer::Zellij => &["attach", "bench"],
            Peer::Natamux => &["attach", "1"],
        })
    }

    /// Builds the command with which an agent in the first terminal reports `status`.
    pub fn build_report_command(&self, status: &str) -> Result<Command> {
        let mut command = match self.peer {
            Peer::Bare => self.build_command(&[]),
            Peer::Tmux => self.build_command(&["rename-window", status]),
            Peer::Zellij => self.build_command(&["-s", "bench", "action", "rename-tab", status]),
            Peer::Natamux => self.build_command(&["hook", "claude-code"]),
        };
        let payload = std::fs::read_to_string(get_recording_path("PreToolUse"))?;
        let payload = payload.replace("\"ls\"", &format!("\"{status}\""));
        let payload = File::open(self.home.write_file("payload.json", payload)?)?;
        command.env("NATAMUX_TASK_ID", "1").stdin(payload).stdout(Stdio::null());
        Ok(command)
    }

    /// Sends natamux a recorded hook of a task's agent.
    pub fn send_hook(&self, task: usize, event: &str) -> Result<String> {
        let mut command = self.build_command(&["hook", "claude-code"]);
        run_command(
            command
                .env("NATAMUX_TASK_ID", task.to_string())
                .stdin(File::open(get_recording_path(event))?),
        )
    }

    pub fn can_show_reports(&self) -> bool {
        self.peer != Peer::Bare
    }

    /// The pids of the multiplexer's own processes: its client and its servers.
    pub fn list_pids(&self, terminal: &HostTerminal) -> Result<BTreeSet<u32>> {
        let mut pids = BTreeSet::from_iter(terminal.get_pid());
        for pid_file in std::fs::read_dir(self.home.resolve_path(job::PID_DIRECTORY))? {
            pids.insert(std::fs::read_to_string(pid_file?.path())?.parse()?);
        }
        if self.peer == Peer::Natamux {
            let status = run_command(&mut self.build_command(&["daemon", "status", "--json"]))?;
            pids.insert(
                serde_json::from_str::<serde_json::Value>(&status)?["pid"].to_string().parse()?,
            );
        }
        Ok(pids)
    }
}

fn get_recording_path(event: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join(format!("tests/recordings/hooks/claude-code/{event}.json"))
}

impl Drop for Server {
    fn drop(&mut self) {
        let stop: &[&str] = match self.peer {
            Peer::Bare => &[],
            Peer::Tmux => &["kill-server"],
            Peer::Zellij => &["kill-session", "bench"],
            Peer::Natamux => &["daemon", "stop"],
        };
        let _ = self.build_command(stop).output();
    }
}
