//! Answers from outside an agent's pane.

use std::io::Write;
use std::process::{Child, Stdio};

use natamux::task::AttentionKind;

use crate::harness::{Agent, State, TestEnvironment, expect_success, wait_until};
use crate::status::{print_status_sequence, set_title, wait_for_evidence, wait_for_summary};

/// Opens a Claude Code dialog. Returns the waiting hook process and the question's number.
fn open_dialog(env: &TestEnvironment, id: &str, agent: &Agent, recording: &str) -> (Child, String) {
    let mut hook = agent.build_command(&["hook", "claude-code", "--wait"]);
    let mut hook = hook.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    write!(hook.stdin.take().unwrap(), "{}", agent.load_payload(recording)).unwrap();
    let task = env.wait_for_task(id, |task| !task.answerable.is_empty());
    (hook, task.answerable[0].0.to_string())
}

fn read_decision(hook: Child) -> String {
    expect_success(hook.wait_with_output().unwrap())
}

#[test]
fn an_answer_is_bound_to_its_request() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    let (hook, first) = open_dialog(&env, &id, &agent, "PermissionRequest");
    agent.replay_hook("PostToolUse");
    assert_eq!(read_decision(hook), "");
    let (hook, second) = open_dialog(&env, &id, &agent, "PermissionRequest");
    assert!(
        env.run_expecting_error(&["answer", &id, "--allow", "--question", &first])
            .contains("is no longer open")
    );
    env.run_successfully(&["answer", &id, "--deny", "--question", &second]);
    assert!(read_decision(hook).contains("\"deny\""));
    assert!(env.run_expecting_error(&["answer", &id, "--allow"]).contains("has no open question"));
}

#[test]
fn one_key_answers_from_needs_you() {
    for (recording, expected_text, key, expected_decision) in [
        ("PermissionRequest", "slowtest 8", "y", "\"allow\""),
        ("PermissionRequest-ask", "SQLite", "2", "?\":\"SQLite\""),
    ] {
        let env = TestEnvironment::new();
        let [(other, mut other_agent), (id, agent)] =
            ["One", "Two"].map(|it| env.start_agent_task(it));
        let (hook, _) = open_dialog(&env, &id, &agent, recording);
        let mut client = env.attach_client(130, 40, &["attach", &other]);
        client.wait_for_text("1 need");
        client.send_prefixed_key("i");
        client
            .wait_for_screen(|screen| screen.contains(expected_text) && screen.contains("snooze"));
        client.send_keys(key);
        assert!(read_decision(hook).contains(expected_decision));
        client.wait_for_text("2 running");
        wait_until("typing to reach the pane again", || {
            client.send_keys("x");
            other_agent.peek_input().starts_with(b"x")
        });
    }
}

#[test]
fn a_screen_detected_question_becomes_answerable_once_its_hook_arrives() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    let mut client = env.attach_client(130, 40, &["attach", &id]);
    print_status_sequence(&agent, "blocked:kind=permission");
    client.wait_for_text("1 need");
    client.send_prefixed_key("i");
    client.wait_for_text("only be answered in its pane");
    client.send_keys("y");
    client.wait_for_text("No answer sent");

    print_status_sequence(&agent, "working");
    client.wait_for_text("That request is no longer pending");
    print_status_sequence(&agent, "blocked:kind=permission");
    let detected = env.wait_for_state(&id, State::NeedsInput).needs[0].question.unwrap();
    client.wait_for_text("1 need");
    client.send_keys("j");
    let (mut hook, question) = open_dialog(&env, &id, &agent, "PermissionRequest");
    agent.replay_hook("PermissionRequest");
    assert_eq!(question, detected.0.to_string());
    client.wait_for_text("y allow");
    wait_until("the changed row to take a key", || {
        client.send_keys("y");
        hook.try_wait().unwrap().is_some()
    });
    assert!(read_decision(hook).contains("\"allow\""));
}

/// Sends the hook for a command's dialog, as Gemini does before it draws one.
fn send_permission_hook(agent: &Agent, command: &str) {
    let mut payload = agent.load_payload("Notification-permission");
    payload["details"]["command"] = command.into();
    agent.send_hook("Notification", &payload);
}

fn draw_dialog(agent: &Agent, command: &str) {
    let rows = format!("│ │ {command} │ │\n│ Allow execution of [Shell]? │\n│ ● 1. Allow once │");
    agent.print_output(format!("\x1b[H\x1b[2J╭─╮\n{rows}\n╰─╯"));
}

#[test]
fn a_dialog_with_no_title_is_detected_by_its_text() {
    let env = TestEnvironment::new();
    let id = env.run_successfully(&["new", "Fix the cart", "--agent", "gemini"]);
    let mut agent = env.wait_for_agent();
    agent.replay_hook("BeforeAgent");
    set_title(&agent, "✦  Working…");
    wait_for_evidence(&env, &id, "screen: working");
    send_permission_hook(&agent, "make");
    draw_dialog(&agent, "make");
    env.run_successfully(&["answer", &id, "--allow"]);
    agent.read_input_until("1");
    wait_for_summary(&env, &id, State::NeedsInput, "A dialog is still open");
    agent.print_output("\x1b[H\x1b[2J⠙ Thinking... (esc to cancel, 3s)");
    env.wait_for_state(&id, State::Running);
}

#[test]
fn keys_go_only_to_the_frontmost_dialog() {
    let env = TestEnvironment::new();
    let id = env.run_successfully(&["new", "Fix the cart", "--agent", "gemini"]);
    let mut agent = env.wait_for_agent();
    agent.replay_hook("BeforeAgent");
    ["BeforeTool", "BeforeTool-read"].iter().for_each(|name| agent.replay_hook(name));
    ["make", "make clean"].iter().for_each(|command| send_permission_hook(&agent, command));
    assert_eq!(env.get_task(&id).answerable, []);
    draw_dialog(&agent, "make clean");
    let task = env.wait_for_task(&id, |task| !task.answerable.is_empty());
    assert_eq!(task.summary, "Allow Bash: make clean");

    draw_dialog(&agent, "a command of which no hook told");
    env.wait_for_output(&id, "no hook told");
    assert!(env.run_expecting_error(&["answer", &id, "--allow"]).contains("in the pane"));
    draw_dialog(&agent, "make");
    env.wait_for_task(&id, |task| task.summary == "Allow Bash: make");
    env.run_successfully(&["answer", &id, "--deny"]);
    assert_eq!(agent.read_input_until("\x1b"), "\x1b");
}

#[test]
fn keys_go_only_to_a_visible_dialog() {
    let env = TestEnvironment::new();
    let id = env.run_successfully(&["new", "Fix the cart", "--agent", "codex"]);
    let mut agent = env.wait_for_agent();
    agent.replay_hook("UserPromptSubmit");
    set_title(&agent, "⠙ Cart");
    wait_for_evidence(&env, &id, "screen: working");
    agent.replay_hook("PermissionRequest");
    assert!(env.run_expecting_error(&["answer", &id, "--allow"]).contains("in the pane"));
    set_title(&agent, "[ ! ] Action Required");
    env.run_successfully(&["answer", &id, "--allow"]);
    assert_eq!(agent.read_input_until("1"), "1");
}

#[test]
fn a_snooze_lasts_until_the_next_question() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    agent.replay_hook("Stop");
    env.run_successfully(&["snooze", &id]);
    let task = env.get_task(&id);
    assert_eq!((task.state, task.needs_you), (State::NeedsInput, false));
    agent.run_successfully(&["ask", "Which database?"]);
    assert_eq!(env.get_task(&id).needs[0].kind, AttentionKind::Asking);
}
