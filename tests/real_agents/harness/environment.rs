//! A scratch home, a repository and a scripted model, with every agent set up to use them.

use std::fmt::Display;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use natamux::agent::Environment;
use rustix::process::Signal;
use serde_json::Value;

use super::{AgentKind, Model, expect_success, send_signal, wait_until};

/// Commands that no agent treats as safe: `mark NAME` creates a marker file, and `hold NAME` also
/// blocks until the test deletes it.
const PROGRAMS: [(&str, &str); 2] = [
    ("mark", r#"touch "$TMPDIR/mark-$1""#),
    ("hold", r#"mark "$1"; while [ -e "$TMPDIR/mark-$1" ]; do sleep 0.1; done"#),
];

pub struct TestEnvironment {
    /// Holds `home`, the repository `shop`, and `bin`, which has natamux and is first on the PATH.
    pub root: PathBuf,
    pub repository: PathBuf,
    pub model: Model,
    /// The whole environment of every command.
    pub environment: Environment,
}

impl TestEnvironment {
    pub(super) fn new(root: PathBuf, system_path: &str) -> Self {
        let resolve = |name: &str| root.join(name).display().to_string();
        let agents = AgentKind::ALL
            .map(|kind| kind.get_bin_directory(&root.join("agents")).display().to_string());
        let environment = [
            ("PATH", format!("{}:{}:{system_path}", resolve("bin"), agents.join(":"))),
            ("HOME", resolve("home")),
            ("TMPDIR", resolve("tmp")),
            ("NATAMUX_DATA_DIR", resolve("data")),
            ("SHELL", "/bin/bash".into()),
            ("TERM", "xterm-256color".into()),
            ("LANG", "C.UTF-8".into()),
        ];
        let mut env = Self {
            repository: root.join("shop"),
            model: Model::start(),
            environment: environment.map(|(name, value)| (name.to_owned(), value)).into(),
            root,
        };
        fs::create_dir(env.root.join("tmp")).unwrap();
        for kind in AgentKind::ALL {
            let variables = kind.write_settings(&env);
            env.environment.extend(variables.into_iter().map(|(name, value)| (name.into(), value)));
        }
        env.write_file("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
        for (name, script) in PROGRAMS {
            let path = env.root.join("bin").join(name);
            env.write_file(&path, format!("#!/bin/sh\n{script}\n"));
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        env.write_file("shop/README.md", "# Shop\n");
        env.run_git(&env.repository, &["init", "--initial-branch=main"]);
        env.commit_all();
        env
    }

    /// Writes a file at `path` within the root.
    pub fn write_file(&self, path: impl AsRef<Path>, content: impl Display) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.to_string()).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read_file(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_default()
    }

    pub fn edit_json(&self, path: &str, edit: impl FnOnce(&mut Value)) {
        let mut settings = serde_json::from_str(&self.read_file(path)).unwrap();
        edit(&mut settings);
        self.write_file(path, settings);
    }

    /// Builds a command for `program` on the environment's PATH, to run in the repository.
    pub fn build_command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment).current_dir(&self.repository);
        command
    }

    /// Starts a task for each agent, with its marker as the prompt.
    pub fn start_all_agents(
        &self,
        options: impl Fn(AgentKind) -> Vec<&'static str>,
    ) -> [(AgentKind, String); 4] {
        AgentKind::ALL.map(|kind| {
            let new = ["new", &kind.get_marker(), "--agent", kind.get_id()];
            (kind, self.run_successfully(&[&new[..], &options(kind)].concat()))
        })
    }

    pub fn has_marker(&self, name: &str) -> bool {
        self.root.join(format!("tmp/mark-{name}")).exists()
    }

    /// Waits for `hold NAME` to run, and unblocks it.
    pub fn unblock_command(&self, name: &str) {
        let marker = self.root.join(format!("tmp/mark-{name}"));
        wait_until("the command to run", || fs::remove_file(&marker).is_ok());
    }

    /// Kills all descendants of the process that runs `script` in this environment's data
    /// directory.
    pub fn kill_descendants(&self, script: &str) {
        let list = self.build_command("ps").args(["-Awwo", "pid=,ppid=,args="]).output().unwrap();
        let list = expect_success(list);
        let parse_field =
            |line: &str, index| line.split_whitespace().nth(index)?.parse::<u32>().ok();
        let is_script = |it: &&str| it.contains(self.root.to_str().unwrap()) && it.contains(script);
        let mut parents =
            vec![list.lines().find(is_script).and_then(|it| parse_field(it, 0)).unwrap()];
        while let Some(parent) = parents.pop() {
            let children = list.lines().filter(|line| parse_field(line, 1) == Some(parent));
            for child in children.filter_map(|line| parse_field(line, 0)) {
                send_signal(child, Signal::KILL);
                parents.push(child);
            }
        }
    }

    /// Commits all files of the main checkout.
    pub fn commit_all(&self) {
        self.run_git(&self.repository, &["add", "--all"]);
        self.run_git(&self.repository, &["commit", "--message=Add files"]);
    }
}
