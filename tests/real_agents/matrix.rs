//! Each agent goes through every situation in one long task, and natamux reports the correct state.

use natamux::protocol::TaskView;
use natamux::task::{AttentionKind, QuestionKind};

use crate::harness::{
    AgentKind, State, Step, TaskDriver, TestEnvironment, wait_for_value, wait_until,
};

const ESC: &str = "\x1b";

impl TaskDriver<'_> {
    fn wait_for_dialog(&self) {
        self.client.wait_for_text(match self.kind {
            AgentKind::Claude => "Do you want to proceed?",
            AgentKind::Codex => "Would you like to run",
            AgentKind::Gemini => "Allow once",
            AgentKind::Copilot => "Do you want to run",
        });
        std::thread::sleep(natamux::agent::Reply::KEYS_DELAY);
    }

    fn check_permissions(&mut self) {
        self.send_prompt([Step::Escalate("hold long".into())]);
        self.measure_state_latency("permission", State::NeedsInput, "Allow Bash: hold long");
        let queued = self.send_prompt([]);
        self.wait_for_dialog();
        assert!(!self.env.has_marker("long"));
        self.send_keys("1");
        self.measure_state_latency("long command allowed", State::Running, "hold long");
        self.env.unblock_command("long");
        self.wait_for_response(&queued);

        self.send_prompt([Step::Escalate("mark unwanted".into())]);
        self.wait_for_state(State::NeedsInput, "Allow Bash: mark unwanted");
        self.wait_for_dialog();
        self.send_keys(ESC);
        self.measure_state_latency("denial", State::NeedsInput, "Interrupted");
        assert!(!self.env.has_marker("unwanted"));
    }

    fn check_answers(&mut self) {
        let commands = ["one", "two", "three"].map(|name| Step::Escalate(format!("mark {name}")));
        self.send_prompt(commands);
        self.run_task_command("wait", &["--state", "needs-input", "--timeout", "60"]);
        self.run_task_command("answer", &["--allow"]);
        self.wait_for_state(State::NeedsInput, "mark two");
        self.run_task_command("answer", &["--allow"]);
        self.wait_for_state(State::NeedsInput, "mark three");
        self.run_task_command("answer", &["--deny"]);
        let is_stopped =
            |task: &TaskView| task.needs.iter().any(|it| it.kind == AttentionKind::Stopped);
        self.env.wait_for_task(&self.id, is_stopped);
        assert_eq!(
            ["one", "two", "three"].map(|name| self.env.has_marker(name)),
            [true, true, false]
        );

        self.send_prompt([Step::Ask("Which database?", &["Postgres", "SQLite"])]);
        let task = self.measure_state_latency("question", State::NeedsInput, "Which database?");
        if self.kind == AgentKind::Copilot {
            assert_eq!(task.needs[0].question_kind, Some(QuestionKind::Dialog));
            assert!(
                self.env.run_expecting_error(&["answer", &self.id, "2"]).contains("in the pane")
            );
            self.client.wait_for_text("❯ Postgres");
            self.send_keys("\x1b[B");
            self.client.wait_for_text("❯ SQLite");
            self.send_keys("\r");
        } else {
            self.run_task_command("answer", &["2"]);
        }
        self.wait_for_turn_end();
        let result = self.env.model.list_requests().pop().unwrap().results.pop().unwrap();
        assert!(result.contains("SQLite") && !result.contains("Postgres"), "{result}");
    }

    /// A command that needs a permission, and that the agent runs in parallel with others.
    fn build_restricted_command(&self, name: &str) -> String {
        match self.kind {
            AgentKind::Claude => format!("cat {}/{name}", self.env.root.display()),
            _ => format!("mark {name}"),
        }
    }

    fn check_request_among_allowed_commands(&mut self) {
        let requested = Step::Escalate(self.build_restricted_command("beside"));
        self.send_prompt([Step::Parallel(vec![
            Step::from_shell_command("ls"),
            requested,
            Step::from_shell_command("pwd"),
        ])]);
        self.wait_for_dialog();
        self.wait_for_state(State::NeedsInput, "beside");
        self.run_task_command("answer", &["--allow"]);
        self.wait_for_turn_end();
    }

    /// The agent reports three requests at once, and shows them in its own order.
    fn check_concurrent_requests(&mut self) {
        let names = ["first", "second", "third"];
        let commands = names.map(|name| self.build_restricted_command(name));
        self.send_prompt([Step::Parallel(commands.clone().map(Step::Escalate).into())]);
        let mut allowed = Vec::new();
        while allowed.len() < commands.len() {
            let task = self.env.wait_for_task(&self.id, |task| !task.answerable.is_empty());
            let question = task.answerable[0].0.to_string();
            let requested = commands.iter().position(|it| task.summary.ends_with(it)).unwrap();
            let mut ran = names.iter().enumerate().filter(|(_, it)| self.env.has_marker(it));
            assert!(ran.all(|(index, _)| allowed.contains(&index)), "after {allowed:?}");
            // The first reported request may still be replaced by the one that is shown.
            let answer = ["answer", &self.id, "--allow", "--question", &question];
            if self.env.run_natamux(&answer).status.success() {
                assert!(!allowed.contains(&requested));
                allowed.push(requested);
            }
        }
        self.wait_for_turn_end();
    }

    fn send_interrupt(&mut self) {
        self.send_keys(ESC);
        if self.kind == AgentKind::Copilot {
            self.client.wait_for_screen(|screen| screen.to_lowercase().contains("esc again"));
            self.send_keys(ESC);
        }
    }

    fn check_interrupts(&mut self) {
        self.send_prompt([Step::LongStream]);
        self.client.wait_for_text("word3");
        self.wait_for_state(State::Running, "");
        self.send_interrupt();
        self.measure_state_latency("Esc", State::NeedsInput, "Interrupted");

        // Some agents put the prompt back in their input line if no answer had begun.
        self.env.model.add_script("%%stall", [Step::Stall]);
        let before = self.env.model.list_requests().len();
        self.run_task_command("send", &["%%stall\nsecond line\nthird line"]);
        wait_until("the model to be asked", || self.env.model.list_requests().len() > before);
        self.send_interrupt();
        self.measure_state_latency("early Esc", State::NeedsInput, "Interrupted");
        let next = self.send_prompt([]);
        let prompts = self.wait_for_response(&next);
        let last = prompts.iter().rfind(|prompt| prompt.contains(&next)).unwrap();
        assert!(!last.contains(" line"), "{last}");
    }

    fn check_background_work(&mut self) {
        self.send_prompt([Step::Background("hold background".into())]);
        let turns_ended =
            |driver: &Self| driver.env.list_events(&driver.id, "agent.turn-ended").len();
        let before = turns_ended(self);
        if self.kind != AgentKind::Codex {
            self.wait_for_state(State::NeedsInput, "Allow Bash: hold background");
            self.run_task_command("answer", &["--allow"]);
        }
        match self.kind {
            AgentKind::Claude | AgentKind::Copilot => {
                let task =
                    self.measure_state_latency("background work", State::Running, "Waiting for");
                assert!(!task.needs_you);
                assert_eq!(turns_ended(self), before);
            }
            // These agents do not resume when background work ends.
            AgentKind::Codex | AgentKind::Gemini => self.wait_for_turn_end(),
        }
        self.env.unblock_command("background");
        self.wait_for_turn_end();
    }

    fn check_api_error(&mut self) {
        let marker = self.send_prompt([Step::Error(400)]);
        self.measure_state_latency("API error", State::Failed, "scripted failure");
        self.env.model.add_script(&marker, []);
        self.env.run_successfully(&["start", "--all-failed"]);
        self.wait_for_turn_end();
    }

    fn check_prompts_stay_text(&mut self) {
        let longest = natamux::agent::find_built_in(&self.kind.get_id().into())
            .unwrap()
            .get_profile()
            .max_paste_bytes;
        let long: String =
            (0..longest / 21).map(|index| format!("line {index:05} of a text\n")).collect();
        for prompt in ["!mark ran", "/help me", "-x", "exit", "see @READ", "a path\\", &long] {
            self.run_task_command("send", &["--", prompt]);
            self.wait_for_response(prompt.trim());
        }
        assert!(!self.env.has_marker("ran"));
    }

    fn check_shift_enter(&mut self) {
        self.send_keys("upper half");
        self.client.wait_for_text("upper half");
        self.send_keys("\x1b[13;2u");
        self.submit_command("lower half");
        self.wait_for_response("upper half\nlower half");
    }

    /// Each response of the model has 1,000 input tokens, 200 cached tokens and 50 output tokens.
    #[track_caller]
    fn wait_for_token_usage(&self, response_count: u64) {
        let read_usage = || {
            let usage = self.env.get_task(&self.id).usage;
            [usage.input_tokens, usage.cached_tokens, usage.output_tokens]
        };
        let expected = [1000, 200, 50].map(|each| each * response_count);
        wait_for_value(
            || (read_usage() == expected).then_some(()),
            || format!("{:?}", read_usage()),
        );
    }
}

pub fn reports_correct_status(env: &mut TestEnvironment, kind: AgentKind) {
    let first = "/clear the cart, see @README.md";
    let mut driver = TaskDriver::open(env, kind, &["--agent", kind.get_id(), "--prompt", first]);
    driver.wait_for_response("/clear the cart, see");
    driver.check_permissions();
    driver.check_answers();
    driver.check_request_among_allowed_commands();
    driver.check_concurrent_requests();
    driver.check_interrupts();
    driver.check_background_work();
    driver.check_api_error();
    driver.check_prompts_stay_text();
    driver.check_shift_enter();
    driver.submit_command("/exit");
    driver.measure_state_latency("exit", State::NeedsInput, "The agent exited");
    // Claude Code writes its cost on exit.
    env.wait_for_task(&driver.id, |task| {
        task.usage.cost_usd.is_some() == (kind == AgentKind::Claude)
    });
    assert!(env.run_expecting_error(&["send", &driver.id, "mark ran"]).contains("has exited"));
}

pub fn resumes_conversations(env: &mut TestEnvironment, kind: AgentKind) {
    let mut driver = TaskDriver::open(env, kind, &["--agent", kind.get_id(), "--prompt", ""]);
    let first = driver.send_prompt([]);
    driver.wait_for_response(&first);
    driver.wait_for_token_usage(1);

    driver.submit_command("/clear");
    driver.client.wait_for_screen(|screen| !screen.contains(&first) && !screen.contains("/clear "));
    let second = driver.send_prompt([]);
    assert!(!driver.wait_for_response(&second).concat().contains(&first));
    driver.wait_for_token_usage(2);

    driver.restart_daemon();
    let third = driver.send_prompt([]);
    let prompts = driver.wait_for_response(&third).concat();
    assert!(prompts.contains(&second) && !prompts.contains(&first));
    driver.wait_for_token_usage(3);

    driver.kill_agent();
    driver.measure_state_latency("crash", State::Failed, "The agent");
    env.model.add_script("Continue your task", [Step::from_shell_command("natamux done")]);
    driver.run_task_command("start", &[]);
    driver.wait_for_state(State::Review, "");
    driver.wait_for_token_usage(5);
}
