//! Workflows other than `phases`, and the helpers with which tests act as an agent in one.

mod board;
mod custom;
mod inbox;
mod session_directory;
mod shells;
mod standard;
mod turns;

use std::fs;
use std::path::PathBuf;

use crate::harness::{Agent, State, TestEnvironment, expect_failure};

/// Every test here has its own environment, so its first task has this id.
pub const TASK: &str = "T-0001";
pub const PASSING_REVIEW: &str = "verdict: pass\nsummary: Sound.\n";
pub const FAILING_REVIEW: &str = "verdict: fail\nsummary: Unsound.\nfindings:\n  \
    - {issue: The total is off by one., recommendation: Round once., location: 'cart.txt:1'}\n";

impl TestEnvironment {
    /// Writes a file of `.natamux`, and trusts it.
    pub fn write_trusted_file(&self, path: &str, text: &str) {
        self.write_file(format!("shop/.natamux/{path}"), text);
        self.run_successfully(&["trust", "--yes"]);
    }

    pub fn start_workflow(&self, workflow: &str, flags: &[&str]) {
        let new = ["new", "Fix the cart", "--workflow", workflow];
        assert_eq!(self.run_successfully(&[&new, flags].concat()), TASK);
    }

    /// Waits for the next agent to start, and starts its first turn.
    #[track_caller]
    pub fn start_agent_turn(&self) -> Agent {
        let agent = self.wait_for_agent();
        agent.replay_hook("SessionStart");
        agent.replay_hook("UserPromptSubmit");
        agent
    }

    /// Waits for `N` parallel agents, and returns them in the order of their terminals.
    #[track_caller]
    pub fn start_agent_turns<const N: usize>(&self) -> [Agent; N] {
        let mut agents = [(); N].map(|()| self.start_agent_turn());
        agents.sort_by_key(|agent| agent.get_terminal_number().parse::<u32>().unwrap());
        agents
    }

    #[track_caller]
    pub fn wait_for_stage(&self, stage: &str, state: State) {
        self.wait_for_task(TASK, |task| {
            task.state == state && task.stage.as_ref().is_some_and(|it| it.as_str() == stage)
        });
    }

    pub fn read_document(&self, path: &str) -> String {
        fs::read_to_string(self.get_task(TASK).session_dir.unwrap().join(path)).unwrap()
    }

    /// The value of `field` in each event of type `kind`.
    pub fn list_event_values(&self, kind: &str, field: &str) -> Vec<String> {
        let events = self.list_events(TASK, kind);
        events.iter().map(|it| it.event.data[field].as_str().unwrap().to_owned()).collect()
    }
}

impl Agent {
    pub fn get_first_prompt(&self) -> &str {
        self.arguments.last().unwrap()
    }

    pub fn get_terminal_number(&self) -> &str {
        &self.environment["NATAMUX_TERMINAL"]
    }

    pub fn get_session_directory(&self) -> PathBuf {
        self.environment["NATAMUX_SESSION_DIR"].clone().into()
    }

    pub fn write_document(&self, path: &str, text: &str) {
        fs::write(self.get_session_directory().join(path), text).unwrap();
    }

    #[track_caller]
    pub fn submit_document(&self, command: &str, path: &str, text: &str) -> String {
        self.write_document(path, text);
        self.run_successfully(&[command])
    }

    #[track_caller]
    pub fn run_expecting_error(&self, arguments: &[&str]) -> String {
        expect_failure(self.run_natamux(arguments))
    }

    /// Ends the agent's turn, starts the next with the prompt that arrives, and returns that
    /// prompt.
    #[track_caller]
    pub fn start_next_turn(&mut self) -> String {
        self.replay_hook("Stop");
        let prompt = self.read_prompt();
        self.replay_hook("UserPromptSubmit");
        prompt
    }
}

#[track_caller]
pub fn assert_contains_all(text: impl AsRef<str>, parts: &[&str]) {
    let text = text.as_ref();
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

/// False for a zombie.
pub fn is_alive(env: &TestEnvironment, pid: impl ToString) -> bool {
    let state =
        env.build_command("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap();
    state.stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
}
