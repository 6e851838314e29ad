//! A task's state is correct, even where the agent's hooks omit an event.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Agent, State, TestEnvironment, expect_success, run_with_input, send_signal};

pub fn print_status_sequence(agent: &Agent, record: &str) {
    agent.print_output(format!("\x1b]7501;state={record}\x1b\\"));
}

pub fn set_title(agent: &Agent, text: &str) {
    agent.print_output(format!("\x1b]0;{text}\x07"));
}

#[track_caller]
pub fn wait_for_summary(env: &TestEnvironment, id: &str, state: State, summary: &str) {
    env.wait_for_task(id, |task| task.state == state && task.summary.contains(summary));
}

#[track_caller]
pub fn wait_for_evidence(env: &TestEnvironment, id: &str, expected: &str) {
    env.wait_for_task(id, |_| env.run_successfully(&["why", id]).contains(expected));
}

#[test]
fn an_approval_and_esc_are_detected_from_the_screen() {
    let by_status = |agent: &Agent, step: usize| {
        print_status_sequence(agent, ["working", "blocked", "idle"][step])
    };
    let by_title =
        |agent: &Agent, step: usize| set_title(agent, ["◐ Cart", "✳ Cart", "✳ Cart"][step]);
    for show in [by_status, by_title] {
        let env = TestEnvironment::new();
        let (id, agent) = env.start_agent_task("Fix the cart");
        show(&agent, 0);
        wait_for_evidence(&env, &id, "screen: working");
        agent.replay_hook("PermissionRequest");
        show(&agent, 1);
        assert_eq!(env.get_task(&id).summary, "Allow Bash: slowtest 8");
        show(&agent, 0);
        env.wait_for_state(&id, State::Running);
        show(&agent, 2);
        wait_for_summary(&env, &id, State::NeedsInput, "Interrupted");
        assert!(env.run_successfully(&["why", &id]).contains("hook: PermissionRequest"));
    }
}

#[test]
fn copilot_never_needs_the_user_before_a_background_wait() {
    let env = TestEnvironment::new();
    let id = env.run_successfully(&["new", "Fix the cart", "--agent", "copilot"]);
    let agent = env.wait_for_agent();
    ["userPromptSubmitted", "postToolUse-background", "agentStop"]
        .iter()
        .for_each(|name| agent.replay_hook(name));
    set_title(&agent, "Waiting for background shells");
    wait_for_summary(&env, &id, State::Running, "Waiting for background");
    assert_eq!(env.list_events(&id, "agent.turn-ended"), []);
    set_title(&agent, "Fix the cart");
    wait_for_summary(&env, &id, State::NeedsInput, "The turn ended");
}

#[test]
fn a_turn_that_copilot_rolls_back_is_interrupted() {
    let env = TestEnvironment::new();
    let id = env.run_successfully(&["new", "Fix the cart", "--agent", "copilot"]);
    let agent = env.wait_for_agent();
    let log = format!("home/.copilot/session-state/{}/events.jsonl", agent.conversation);
    let usage =
        json!({ "type": "session.usage_record", "data": { "usage": { "outputTokens": 5 } } });
    let log = env.write_file(log, &format!("{usage}\n"));
    agent.replay_hook("userPromptSubmitted");
    env.wait_for_task(&id, |task| task.usage.output_tokens == 5);
    let task = env.wait_for_task(&id, |task| {
        std::fs::rename(env.write_file("home/new", &format!("{usage}\n")), &log).unwrap();
        task.summary.starts_with("Interrupted")
    });
    assert_eq!(task.usage.output_tokens, 5);
}

#[test]
fn geminis_usage_limit_needs_the_user() {
    let env = TestEnvironment::new();
    let id = env.run_successfully(&["new", "Fix the cart", "--agent", "gemini"]);
    let agent = env.wait_for_agent();
    agent.replay_hook("BeforeAgent");
    agent.print_output(
        "\n╭─╮\n│ │\n│ Usage limit reached. │\n│ ● 1. Keep trying │\n│   2. Stop │\n╰─╯",
    );
    wait_for_summary(&env, &id, State::NeedsInput, "Usage limit reached.");
}

#[test]
fn rate_limited_tasks_are_retried_at_once() {
    let env = TestEnvironment::new();
    let mut tasks = ["One", "Two"].map(|title| env.start_agent_task(title));
    for (id, agent) in &tasks {
        agent.replay_hook("StopFailure-429");
        let task = env.get_task(id);
        assert!(task.state == State::Failed && task.needs[0].text.contains("429"), "{task:?}");
    }
    env.run_successfully(&["start", "--all-failed"]);
    for (id, agent) in &mut tasks {
        agent.read_prompt();
        agent.replay_hook("UserPromptSubmit");
        assert_eq!(env.get_task(id).state, State::Running);
    }
}

#[test]
fn a_late_subagent_and_a_nested_agent_change_nothing() {
    let env = TestEnvironment::new();
    let (id, mut agent) = env.start_agent_task("Fix the cart");
    let original_conversation = std::mem::replace(&mut agent.conversation, "nested".into());
    ["SessionStart", "UserPromptSubmit", "Stop"].iter().for_each(|name| agent.replay_hook(name));
    assert_eq!(env.get_task(&id).state, State::Running);
    assert!(env.run_successfully(&["why", &id]).contains(&original_conversation));
    agent.conversation = original_conversation;
    agent.replay_hook("Stop");
    agent.replay_hook("SubagentStop");
    assert_eq!(env.get_task(&id).state, State::NeedsInput);
    agent.conversation = "cleared".into();
    agent.replay_hook("SessionStart-clear");
    assert!(env.run_successfully(&["why", &id]).contains("conversation cleared"));
}

#[test]
fn a_question_needs_the_user_though_permissions_are_bypassed() {
    let env = TestEnvironment::new();
    env.write_config("permissions = 'all'");
    let (id, agent) = env.start_agent_task("Fix the cart");
    let mut question = agent.load_payload("PermissionRequest-ask");
    question["permission_mode"] = json!("bypassPermissions");
    agent.send_hook("PermissionRequest", &question);
    wait_for_summary(&env, &id, State::NeedsInput, "Which database");
}

#[test]
fn a_killed_agent_fails_its_task() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    send_signal(agent.pid, Signal::KILL);
    wait_for_summary(&env, &id, State::Failed, "signal 9");
}

#[test]
fn hooks_need_only_the_task_id() {
    for kind in ["shell", "claude-code"] {
        let mut env = TestEnvironment::new();
        let id = env.run_successfully(&["new", "Fix the cart", "--agent", kind]);
        let _agent = (kind != "shell").then(|| env.wait_for_agent());
        env.set_variable("NATAMUX_TASK_ID", &id);
        for (name, state) in [
            ("UserPromptSubmit", State::Running),
            ("PermissionRequest-ask", State::NeedsInput),
            ("PostToolUse-ask", State::Running),
            ("Stop-background", State::Running),
            ("Stop", State::NeedsInput),
            ("UserPromptSubmit", State::Running),
            ("StopFailure-500", State::Failed),
        ] {
            let directory =
                concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings/hooks/claude-code");
            let payload = std::fs::read(format!("{directory}/{name}.json")).unwrap();
            expect_success(run_with_input(
                env.build_command("natamux").args(["hook", "claude-code"]),
                &payload,
            ));
            assert_eq!(env.get_task(&id).state, state, "{kind} {name}");
        }
    }
}

#[test]
fn cursor_status_follows_its_documented_payloads() {
    let env = TestEnvironment::new();
    env.write_config("permissions = 'all'");
    let id = env.run_successfully(&["new", "Fix the cart", "--agent", "cursor"]);
    let agent = env.wait_for_agent();
    assert!(agent.arguments.contains(&"--force".to_owned()));
    assert!(agent.directory.join(".cursor/hooks.json").exists());
    assert_eq!(env.run_git(&agent.directory, &["status", "--porcelain"]), "");
    for (event, stop_status, state, summary) in [
        ("beforeSubmitPrompt", "", State::Running, "Working"),
        ("preToolUse", "", State::Running, "Bash: ls"),
        ("stop", "aborted", State::NeedsInput, "Interrupted"),
        ("beforeSubmitPrompt", "", State::Running, "Working"),
        ("stop", "error", State::Failed, "error"),
    ] {
        let input = json!({ "command": "ls" });
        let payload = json!({ "conversation_id": "c", "status": stop_status, "tool_name": "Shell", "tool_input": input });
        agent.send_hook(event, &payload);
        wait_for_summary(&env, &id, state, summary);
    }
}

#[test]
fn a_configured_agent_gets_every_fallback() {
    let env = TestEnvironment::new();
    env.install_program("aide", r#"exec cursor-agent "$@""#);
    env.write_config("quiet_seconds = 1\n[agents.aide]\ncommand = 'aide'\nprompt = ['{prompt}']");
    let id = env.run_successfully(&["new", "Fix the cart", "--agent", "aide"]);
    let mut agent = env.wait_for_agent();
    wait_for_summary(&env, &id, State::Running, "Quiet");
    env.wait_for_task(&id, |task| {
        agent.print_output(".");
        !task.needs_you
    });
    // A bell counts only after the startup period.
    env.wait_for_task(&id, |task| {
        agent.print_output("\x07");
        task.summary.contains("rang the bell")
    });
    print_status_sequence(&agent, "working");
    env.wait_for_state(&id, State::Running);
    print_status_sequence(&agent, "blocked:kind=question:msg=V2h5Pw==");
    wait_for_summary(&env, &id, State::NeedsInput, "Why?");
    print_status_sequence(&agent, "idle");
    wait_for_evidence(&env, &id, "screen: idle");
    agent.run_successfully(&["ask", "Which database?"]);
    env.run_successfully(&["answer", &id, "SQLite"]);
    assert_eq!(agent.read_prompt(), "SQLite ");
    print_status_sequence(&agent, "working");
    agent.run_successfully(&["done"]);
    env.wait_for_state(&id, State::Review);
}
