//! Acts as the user in one task.

use natamux::protocol::TaskView;
use natamux::task::Timestamp;

use super::{AgentKind, Client, State, Step, TestEnvironment, wait_for_value};

/// A task, with a client attached to its pane.
pub struct TaskDriver<'a> {
    pub env: &'a TestEnvironment,
    pub kind: AgentKind,
    pub id: String,
    pub client: Client,
    /// The time of the user's last action.
    last_action_at: Timestamp,
    prompt_count: usize,
}

impl<'a> TaskDriver<'a> {
    pub fn open(env: &'a TestEnvironment, kind: AgentKind, arguments: &[&str]) -> Self {
        let last_action_at = Timestamp::now();
        let id = env.run_successfully(&[&["new", "Fix the cart"], arguments].concat());
        let client = env.attach_client(170, 50, &["attach", &id]);
        client.wait_for_text(&id);
        Self { env, kind, id, client, last_action_at, prompt_count: 0 }
    }

    pub fn send_keys(&mut self, keys: &str) {
        self.last_action_at = Timestamp::now();
        self.client.send_keys(keys);
    }

    /// Types one of the agent's own commands.
    pub fn submit_command(&mut self, command: &str) {
        // Agents treat an Enter after fast typing as part of a paste. Backspace ends that
        // detection.
        self.send_keys(&format!("{command} x"));
        self.client.wait_for_text(&format!("{command} x"));
        self.send_keys("\x7f");
        self.client.wait_for_screen(|screen| !screen.contains(&format!("{command} x")));
        self.send_keys("\r");
    }

    pub fn run_task_command(&mut self, command: &str, arguments: &[&str]) -> String {
        self.last_action_at = Timestamp::now();
        self.env.run_successfully(&[&[command, &self.id], arguments].concat())
    }

    /// Sends a prompt, which the model answers with `steps`.
    pub fn send_prompt(&mut self, steps: impl IntoIterator<Item = Step>) -> String {
        self.prompt_count += 1;
        let marker = format!("%%{}-{}%%", self.id, self.prompt_count);
        self.env.model.add_script(&marker, steps);
        self.run_task_command("send", &[&marker]);
        marker
    }

    /// Waits for `state`. Prints the latency since the last action of the user or the model, and
    /// the latest evidence.
    #[track_caller]
    pub fn measure_state_latency(&self, name: &str, state: State, summary: &str) -> TaskView {
        let task = self.wait_for_state(state, summary);
        let requests = self.env.model.list_requests().into_iter().map(|request| request.timestamp);
        let delay = Timestamp::now()
            .duration_since(requests.fold(self.last_action_at, Timestamp::max))
            .as_millis();
        let why = self.env.run_successfully(&["why", &self.id]);
        let latest = why.lines().rev().take(2).filter_map(|line| line.split_once(" ago  "));
        let latest =
            Vec::from_iter(latest.map(|(_, evidence)| format!("{evidence:.30}"))).join(", after ");
        println!("{:12} {name:24} {delay:5} ms  {latest}", self.kind.get_id());
        task
    }

    #[track_caller]
    pub fn wait_for_state(&self, state: State, summary: &str) -> TaskView {
        self.env
            .wait_for_task(&self.id, |task| task.state == state && task.summary.contains(summary))
    }

    /// Waits for the model to have read `text`, and for the turn to end.
    #[track_caller]
    pub fn wait_for_response(&self, text: &str) -> Vec<String> {
        let read = || {
            let prompts = self.env.model.list_requests().pop()?.prompts;
            prompts.iter().any(|prompt| prompt.contains(text)).then_some(prompts)
        };
        let prompts =
            wait_for_value(read, || format!("{text:.60} to be read\n{}", self.describe_state()));
        self.wait_for_turn_end();
        prompts
    }

    #[track_caller]
    pub fn wait_for_turn_end(&self) {
        let expected_summary =
            if self.kind == AgentKind::Copilot { "The turn ended" } else { "Finished." };
        self.measure_state_latency("turn end", State::NeedsInput, expected_summary);
    }

    fn describe_state(&self) -> String {
        format!(
            "{}\n{}",
            self.env.run_successfully(&["why", &self.id]),
            self.client.capture_screen()
        )
    }

    pub fn restart_daemon(&mut self) {
        self.env.run_successfully(&["daemon", "stop"]);
        self.client = self.env.attach_client(170, 50, &["attach", &self.id]);
        self.client.wait_for_text(&self.id);
    }

    /// Kills the agent, and leaves the script that launched it.
    pub fn kill_agent(&mut self) {
        self.last_action_at = Timestamp::now();
        self.env.kill_descendants(&format!("agent-launch-{}", self.id));
    }
}
