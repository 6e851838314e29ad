//! A temporary home, repository and daemon for each test.

mod agent;
mod client;
mod commands;
mod inspection;
pub mod screenshot;

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

pub use agent::Agent;
pub use client::{Client, PREFIX};
pub use commands::*;
pub use inspection::is_running;
pub use natamux::task::State;

pub const NATAMUX: &str = env!("CARGO_BIN_EXE_natamux");
/// The system programs that terminals may run. No installed agent is among them.
const SYSTEM_PROGRAMS: &str = "sh bash dash zsh fish git cat cp chmod cut date dd env false grep head kill ln ls \
    mkdir mkfifo mktemp mv od printf ps pwd rm sed seq sleep sort stty tail test touch tr true tty uname wc yes \
    basename dirname expr id less vim tmux";

/// Runs `command` with `input` on its standard input.
pub fn run_with_input(command: &mut Command, input: &[u8]) -> Output {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let _ = child.stdin.take().unwrap().write_all(input);
    child.wait_with_output().unwrap()
}

pub struct TestEnvironment {
    _directory: tempfile::TempDir,
    pub root: PathBuf,
    /// A repository with one commit on `main`, in which commands run.
    pub repository: PathBuf,
    /// The whole environment of every command. A later entry takes precedence.
    pub environment: Vec<(String, String)>,
    connected_agent_count: AtomicUsize,
}

impl TestEnvironment {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        let resolve = |name: &str| root.join(name).display().to_string();
        let environment = [
            ("HOME", resolve("home")),
            ("NATAMUX_DATA_DIR", resolve("data")),
            ("PATH", resolve("bin")),
            ("FAKE_AGENTS", resolve("fake-agents")),
            ("SHELL", "/bin/sh".into()),
            ("PS1", "$ ".into()),
            ("TERM", "xterm-256color".into()),
            ("LANG", "C.UTF-8".into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        let environment = environment.map(|(name, value)| (name.to_owned(), value)).into();
        let env = Self {
            repository: root.join("shop"),
            root,
            environment,
            connected_agent_count: AtomicUsize::new(0),
            _directory: directory,
        };
        for name in ["bin", "fake-agents", "shop"] {
            fs::create_dir(env.root.join(name)).unwrap();
        }
        symlink(NATAMUX, env.root.join("bin/natamux")).unwrap();
        for (name, path) in
            SYSTEM_PROGRAMS.split_whitespace().filter_map(|name| Some((name, find_program(name)?)))
        {
            symlink(path, env.root.join("bin").join(name)).unwrap();
        }
        for profile in natamux::agent::list_built_in().iter().map(|agent| agent.get_profile()) {
            env.install_program(profile.program, agent::FAKE_AGENT);
        }
        env.write_file(
            "home/.gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
        );
        env.write_file("shop/cart.txt", "total = 0\n");
        for arguments in [&["init"][..], &["add", "."], &["commit", "-m", "Start"]] {
            env.run_git(&env.repository, arguments);
        }
        env
    }

    pub fn set_variable(&mut self, name: &str, value: impl AsRef<Path>) {
        self.environment.push((name.to_owned(), value.as_ref().display().to_string()));
    }

    /// `path` is absolute, or relative to `root`.
    pub fn write_file(&self, path: impl AsRef<Path>, content: &str) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Puts a shell script on the PATH.
    pub fn install_program(&self, name: &str, script: &str) -> PathBuf {
        // If this process wrote the file, another thread's child could inherit the descriptor and
        // cause ETXTBSY.
        let path = self.root.join("bin").join(name);
        let _ = fs::remove_file(&path);
        let mut write = self.build_command("sh");
        expect_success(run_with_input(
            write.args(["-c", "cat > \"$0\""]).arg(&path),
            format!("#!/bin/sh\n{script}\n").as_bytes(),
        ));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Writes the user's `config.toml`.
    pub fn write_config(&self, toml: &str) {
        self.write_file("home/.config/natamux/config.toml", toml);
    }

    pub fn build_command(&self, program: &str) -> Command {
        let mut command = Command::new(self.root.join("bin").join(program));
        command.env_clear().envs(self.environment.iter().cloned()).current_dir(&self.repository);
        command
    }

    /// Waits for the next fake agent to start, in any terminal.
    #[track_caller]
    pub fn wait_for_agent(&self) -> Agent {
        let started = || fs::read_to_string(self.root.join("fake-agents/started")).ok();
        let describe = || format!("an agent to start:\n{}", self.run_successfully(&["list"]));
        let index = self.connected_agent_count.fetch_add(1, Ordering::Relaxed);
        let name = wait_for_value(|| started()?.lines().nth(index).map(str::to_owned), describe);
        Agent::connect(&self.root.join("fake-agents"), &name)
    }

    /// Creates a Claude Code task, and starts its first turn.
    pub fn start_agent_task(&self, title: &str) -> (String, Agent) {
        let id = self.run_successfully(&["new", title]);
        let agent = self.wait_for_agent();
        agent.replay_hook("SessionStart");
        agent.replay_hook("UserPromptSubmit");
        (id, agent)
    }
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
}
