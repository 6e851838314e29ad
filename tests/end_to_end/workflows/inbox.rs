//! `tool_events.jsonl` as the transport for a caller that cannot reach the socket.

use std::fs;
use std::io::Write;
use std::process::Output;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::turns::TWO_STAGES;
use super::{TASK, assert_contains_all};
use crate::harness::{
    Agent, State, TestEnvironment, expect_failure, expect_success, send_signal, wait_until,
};

const EVENTS_FILE: &str = "tool_events.jsonl";

/// Runs a command that finds no socket, as in a sandbox.
fn run_without_socket(env: &TestEnvironment, agent: &Agent, arguments: &[&str]) -> Output {
    agent.build_command(arguments).env("NATAMUX_DATA_DIR", env.root.join("empty")).output().unwrap()
}

/// Appends `text`, and waits until the daemon has read it.
fn append_to_inbox(env: &TestEnvironment, agent: &Agent, text: &str) {
    let mut file = fs::File::options()
        .append(true)
        .open(agent.get_session_directory().join(EVENTS_FILE))
        .unwrap();
    file.write_all(text.as_bytes()).unwrap();
    wait_for_inbox_read(env);
}

fn wait_for_inbox_read(env: &TestEnvironment) {
    wait_until("the inbox to be read", || {
        let state: Value =
            serde_json::from_str(&env.read_document("tool_event_state.json")).unwrap();
        state["offset"] == env.read_document(EVENTS_FILE).len()
    });
}

fn start_two_stage_task() -> (TestEnvironment, Agent) {
    let env = TestEnvironment::new();
    env.write_trusted_file("workflows/own.toml", TWO_STAGES);
    env.start_workflow("own", &[]);
    let agent = env.start_agent_turn();
    (env, agent)
}

#[test]
fn a_caller_in_a_sandbox_gets_real_replies() {
    let (env, agent) = start_two_stage_task();
    assert_contains_all(
        expect_failure(run_without_socket(&env, &agent, &["submit-plan"])),
        &["not with submit_plan"],
    );
    expect_success(run_without_socket(&env, &agent, &["ask", "Which currency?"]));
    assert_eq!(env.wait_for_state(TASK, State::NeedsInput).summary, "Which currency?");
    assert_contains_all(expect_success(run_without_socket(&env, &agent, &["done"])), &["Accepted"]);
    env.wait_for_stage("two", State::Running);
}

#[test]
fn a_line_is_applied_once_and_only_to_its_own_attempt() {
    let (env, mut agent) = start_two_stage_task();
    expect_success(run_without_socket(&env, &agent, &["done"]));
    agent.start_next_turn();
    let line = env.read_document(EVENTS_FILE);
    let mut call: Value = serde_json::from_str(&line).unwrap();
    assert_eq!((&call["tool"], &call["attempt"]), (&json!("done"), &json!(1)));

    call["attempt"] = Value::Null;
    append_to_inbox(&env, &agent, &format!("{call}\n"));
    agent.write_document(EVENTS_FILE, &format!("a truncated and rewritten file\n{call}\n"));
    wait_for_inbox_read(&env);
    (call["id"], call["attempt"]) = (json!("late"), json!(1));
    append_to_inbox(&env, &agent, &format!("{call}\n"));
    assert_eq!(env.list_event_values("attempt.done", "stage"), ["one"]);
}

#[test]
fn a_line_needs_a_live_token_and_never_passes_a_gate() {
    let (env, mut agent) = start_two_stage_task();
    let token = agent.environment["NATAMUX_RUN"].clone();
    let line = |tool, token: &str| {
        format!("{}\n", json!({ "tool": tool, "token": token, "id": format!("{tool}-{token}") }))
    };
    append_to_inbox(
        &env,
        &agent,
        &[line("done", "wrong"), line("done", ""), "{not json\n".into()].concat(),
    );
    assert_eq!(env.list_events(TASK, "attempt.done"), []);
    agent.run_successfully(&["done"]);
    agent.start_next_turn();
    append_to_inbox(&env, &agent, &line("done", &token));
    env.wait_for_stage("two", State::Review);
    append_to_inbox(
        &env,
        &agent,
        &["approve", "skip", "land"].map(|tool| line(tool, &token)).concat(),
    );
    assert_eq!(env.get_task(TASK).state, State::Review);
}

#[test]
fn calls_wait_for_a_daemon_that_is_down() {
    let (env, agent) = start_two_stage_task();
    env.run_successfully(&["daemon", "stop"]);
    assert_contains_all(agent.run_successfully(&["done"]), &["queued"]);
    assert_contains_all(agent.run_successfully(&["done"]), &["queued"]);
    assert!(env.get_daemon_status().is_none());
    env.run_successfully(&["daemon", "start"]);
    let mut resumed = env.wait_for_agent();
    resumed.conversation = agent.conversation;
    resumed.replay_hook("SessionStart-resume");
    assert_contains_all(resumed.read_prompt(), &["Do two."]);
    env.run_successfully(&["daemon", "restart"]);
    assert_eq!(env.list_event_values("attempt.done", "stage"), ["one"]);
}

#[test]
fn the_agent_is_notified_when_its_queued_call_is_rejected() {
    let env = TestEnvironment::new();
    env.start_workflow("standard", &[]);
    let mut agent = env.start_agent_turn();
    let daemon = env.get_daemon_status().unwrap().pid;
    send_signal(daemon, Signal::STOP);
    let reply = run_without_socket(&env, &agent, &["done"]);
    send_signal(daemon, Signal::CONT);
    assert_contains_all(expect_success(reply), &["queued"]);
    assert_contains_all(
        agent.start_next_turn(),
        &["rejected your queued call", "plan.md", "missing"],
    );
    agent.submit_document("done", "04_planning/plan.md", "Round once.");
    env.wait_for_stage("plan", State::Review);
}
