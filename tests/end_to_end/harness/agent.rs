//! A fake agent. A small script runs in the terminal instead of the agent, and the test acts for
//! it: it replays recorded hooks, runs commands in its environment, and reads its input.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use rustix::fs::{Mode, OFlags};
use serde_json::{Value, json};

use super::{expect_success, run_with_input, wait_for_value};

/// Registers itself with the test, and then waits for an exit status. Its directory's name has a
/// random suffix, because a long run reuses process ids.
pub const FAKE_AGENT: &str = r#"own=$(mktemp -d "$FAKE_AGENTS/$$.XXXXXX") && mkfifo "$own/status" || exit
printf '%s\0' "${0##*/}" "$(tty)" "$(pwd -P)" "$@" > "$own/words"
env -0 > "$own/environment"
stty -icanon -echo -icrnl -isig
printf '\033[?2004h'
exec 3<> "$own/status"
echo "${own##*/}" >> "$FAKE_AGENTS/started"
read -r status <&3
stty sane
exit "$status""#;

pub struct Agent {
    pub pid: u32,
    /// Its id in natamux, such as `claude-code`.
    pub id: &'static str,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub directory: PathBuf,
    /// Replaces the recorded conversation id in every payload.
    pub conversation: String,
    state_directory: PathBuf,
    terminal: File,
    pending_input: Vec<u8>,
}

impl Agent {
    pub(super) fn connect(agents_directory: &Path, name: &str) -> Self {
        let state_directory = agents_directory.join(name);
        let pid = name.split_once('.').unwrap().0.parse().unwrap();
        let read = |name| {
            Vec::from_iter(
                fs::read_to_string(state_directory.join(name))
                    .unwrap()
                    .split_terminator('\0')
                    .map(str::to_owned),
            )
        };
        let mut fields = read("words").into_iter();
        let [program, terminal, directory] = [(); 3].map(|()| fields.next().unwrap());
        let variables = read("environment");
        let variables = variables.iter().filter_map(|pair| pair.split_once('='));
        let profile = natamux::agent::list_built_in()
            .iter()
            .map(|agent| agent.get_profile())
            .find(|profile| profile.program == program);
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Self {
            pid,
            id: profile.map_or("custom", |profile| profile.id),
            arguments: fields.collect(),
            environment: variables
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
            directory: directory.into(),
            conversation: format!("conversation-{pid}"),
            terminal: rustix::fs::open(terminal, flags, Mode::empty()).unwrap().into(),
            pending_input: Vec::new(),
            state_directory,
        }
    }

    /// Builds a `natamux` command with the agent's environment and directory.
    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("natamux");
        command.args(arguments).env_clear().envs(&self.environment).current_dir(&self.directory);
        command
    }

    pub fn run_natamux(&self, arguments: &[&str]) -> Output {
        self.build_command(arguments).output().unwrap()
    }

    #[track_caller]
    pub fn run_successfully(&self, arguments: &[&str]) -> String {
        expect_success(self.run_natamux(arguments))
    }

    /// The payload in `tests/recordings/hooks/<agent>/<name>.json`, as this agent would send it.
    pub fn load_payload(&self, name: &str) -> Value {
        let path = format!(
            "{}/tests/recordings/hooks/{}/{name}.json",
            env!("CARGO_MANIFEST_DIR"),
            self.id
        );
        let recorded = fs::read_to_string(path).unwrap();
        let directory =
            serde_json::from_str::<Value>(&recorded).unwrap()["cwd"].as_str().unwrap().to_owned();
        let escaped_directory = json!(self.directory).to_string();
        let mut payload: Value = serde_json::from_str(
            &recorded.replace(&directory, &escaped_directory[1..escaped_directory.len() - 1]),
        )
        .unwrap();
        let key = if payload.get("sessionId").is_some() { "sessionId" } else { "session_id" };
        payload[key] = json!(self.conversation);
        payload
    }

    /// Replays a recording. Its name begins with the event.
    #[track_caller]
    pub fn replay_hook(&self, name: &str) {
        self.send_hook(name.split('-').next().unwrap(), &self.load_payload(name));
    }

    #[track_caller]
    pub fn send_hook(&self, event: &str, payload: &Value) {
        let output = run_with_input(
            &mut self.build_command(&["hook", self.id, event]),
            payload.to_string().as_bytes(),
        );
        assert_eq!(expect_success(output), "");
    }

    pub fn print_output(&self, bytes: impl AsRef<[u8]>) {
        let mut rest = bytes.as_ref();
        super::wait_until("room in the terminal", || {
            rest = &rest[(&self.terminal).write(rest).unwrap_or(0)..];
            rest.is_empty()
        });
    }

    /// The input that it has received and the test has not consumed.
    pub fn peek_input(&mut self) -> &[u8] {
        let _would_block = self.terminal.read_to_end(&mut self.pending_input);
        &self.pending_input
    }

    /// Waits until the input contains `end`, and consumes the input up to and including it.
    #[track_caller]
    pub fn read_input_until(&mut self, end: &str) -> String {
        let find_end = || memchr::memmem::find(self.peek_input(), end.as_bytes());
        let length = wait_for_value(find_end, || format!("{end:?} to be typed")) + end.len();
        String::from_utf8(self.pending_input.drain(..length).collect()).unwrap()
    }

    /// Waits for a paste and its Enter, and returns the text. It sends no confirming hook.
    #[track_caller]
    pub fn read_prompt(&mut self) -> String {
        let typed = self.read_input_until("\x1b[201~\r");
        typed
            .rsplit("\x1b[200~")
            .next()
            .unwrap()
            .trim_end_matches("\x1b[201~\r")
            .replace('\r', "\n")
    }

    pub fn exit(&self, status: u8) {
        fs::write(self.state_directory.join("status"), format!("{status}\n")).unwrap();
    }
}
