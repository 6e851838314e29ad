//! The model's API fails for every agent at once.

use natamux::task::QuestionKind;

use crate::harness::{AgentKind, State, Step, TestEnvironment, run_isolated};

/// Gemini never fails: it prompts about a daily limit, and retries any other error.
fn dismiss_gemini(env: &TestEnvironment, id: &str) {
    let task = env.wait_for_state(id, State::NeedsInput);
    assert!(task.summary.starts_with("Usage limit reached"), "{task:?}");
    assert_eq!(task.needs[0].question_kind, Some(QuestionKind::Dialog));
    let mut client = env.attach_client(170, 50, &["attach", id]);
    client.wait_for_text("1. Keep trying");
    env.model.add_script(&AgentKind::Gemini.get_marker(), [Step::Error(500)]);
    client.send_keys("1");
    env.wait_for_state(id, State::Running);
    env.run_successfully(&["cancel", id]);
}

#[test]
#[ignore = "needs npm, to install the real agents"]
fn rate_limits_and_server_errors_fail_every_task_and_one_key_retries_all() {
    run_isolated(|env| {
        env.model.add_script("%%", [Step::Error(429)]);
        let [claude, codex, (_, gemini), copilot] = env.start_all_agents(|_| Vec::new());
        dismiss_gemini(env, &gemini);
        let tasks = [claude, codex, copilot];
        for (status, next) in
            [(429, Step::Error(500)), (500, Step::from_shell_command("natamux done"))]
        {
            for (kind, id) in &tasks {
                // Codex has its own message for a server error.
                let reason = match (kind, status) {
                    (AgentKind::Codex, 500) => "high demand".to_owned(),
                    _ => status.to_string(),
                };
                env.wait_for_task(id, |it| {
                    it.state == State::Failed && it.summary.contains(&reason)
                });
            }
            env.model.add_script("Continue your task", [next]);
            let mut client = env.attach_client(170, 50, &[]);
            client.wait_for_text("3 need you");
            client.send_prefixed_key("i");
            client.wait_for_text("R restart all");
            client.send_keys("R");
            client.wait_for_text("T-0004 is running");
        }
        for (_, id) in &tasks {
            env.wait_for_state(id, State::Review);
        }
    });
}
