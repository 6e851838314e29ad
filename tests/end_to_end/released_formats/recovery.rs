//! The work that the release left unfinished continues in the current build.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::json::{read_events, run_json_command, wait_for_task};
use super::sample::{deliver_queued_prompt, open_sample, read_sample_json};
use super::scenario::*;
use crate::harness::{TestEnvironment, expect_success};
use crate::workflows::PASSING_REVIEW;

#[test]
fn every_task_keeps_its_state_and_its_conversation() {
    let env = TestEnvironment::new();
    for agent in open_sample(&env).values() {
        let is_resumed = agent.arguments.iter().any(|word| word.ends_with(&agent.conversation));
        assert!(is_resumed, "no {} in {:?}", agent.conversation, agent.arguments);
    }
    for (id, expected) in [
        (DRAFT, json!({"state": "draft"})),
        (READY, json!({"state": "ready", "after": [PHASES]})),
        (SPLITS, json!({"state": "running"})),
        (STUCK, json!({"state": "needs-input"})),
        (REVIEW, json!({"state": "review"})),
        (UNTRUSTED, json!({"state": "blocked"})),
        (FAILED_AGENT, json!({"state": "failed"})),
        (FAILED_SETUP, json!({"state": "failed"})),
        (LANDED, json!({"state": "done", "landed": true})),
        (PULL_REQUEST, json!({"state": "done", "pull_request": {"state": "open", "ci": "failed"}})),
        (CANCELLED, json!({"state": "cancelled", "removed": false})),
        (REMOVED_SHELL, json!({"removed": true})),
    ] {
        wait_for_task(&env, id, expected);
    }
}

#[test]
fn the_phases_run_continues_and_lands() {
    let env = TestEnvironment::new();
    let mut agent = open_sample(&env).remove(PHASES).unwrap();
    let subplans = json!({"done": 1, "total": 2});
    wait_for_task(&env, PHASES, json!({"progress": {"subplans": subplans}}));
    agent.replay_hook("UserPromptSubmit");
    agent.run_successfully(&["submit-done"]);
    accept_working_agent(&env).submit_document("submit-review", REVIEW_FILE, PASSING_REVIEW);
    agent.start_next_turn();
    agent.submit_document("submit-summary", SUMMARY_FILE, "It sums in cents.");
    agent.replay_hook("Stop");
    wait_for_task(&env, PHASES, json!({"state": "review", "stage": "completing"}));
    env.run_successfully(&["land", PHASES]);
    assert_eq!(env.run_git(&env.repository, &["show", "main:types.txt"]), "cents");
    assert_eq!(get_task_id(&env.wait_for_agent()), READY);
}

#[test]
fn a_task_that_was_reviewed_lands() {
    let env = TestEnvironment::new();
    open_sample(&env);
    env.run_successfully(&["land", REVIEW]);
    assert_eq!(env.run_git(&env.repository, &["show", "main:cart.txt"]), "total = 1");
}

#[test]
fn the_queued_prompt_and_the_spooled_hooks_are_applied() {
    let env = TestEnvironment::new();
    let prompt = deliver_queued_prompt(&env, &mut open_sample(&env));
    assert_eq!(prompt.trim_end(), QUEUED_TEXT);
    let mut events = read_events(&env);
    events.retain(|event| event["task"] == SPOOLED_HOOKS);
    for event_type in ["agent.activity", "agent.turn-ended"] {
        let count = events.iter().filter(|event| event["type"] == event_type).count();
        assert_eq!(count, 1, "{event_type} in {events:?}");
    }
    assert!(events.iter().any(|event| event["message"] == SPOOLED_MESSAGE), "{events:?}");
}

#[test]
fn approvals_persist_and_a_blocked_task_starts_once_it_is_trusted() {
    let env = TestEnvironment::new();
    open_sample(&env);
    let id = env.run_successfully(&["new", "Use the approved commands"]);
    assert_eq!(get_task_id(&env.wait_for_agent()), id);

    assert_eq!(run_json_command(&env, &["show", UNTRUSTED])["state"], "blocked");
    let mut trust = env.build_command("natamux");
    trust.args(["trust", "--yes"]).current_dir(env.root.join("untrusted"));
    expect_success(trust.output().unwrap());
    assert_eq!(get_task_id(&env.wait_for_agent()), UNTRUSTED);
}

#[test]
fn the_panes_keep_their_layout() {
    let env = TestEnvironment::new();
    open_sample(&env);
    // The first client's summary of what happened since the sample was written covers a pane.
    let mut first_client = env.attach_client(160, 40, &["attach", SPLITS]);
    first_client.wait_for_text("Three panes");
    first_client.send_prefixed_key("d");
    first_client.wait_for_exit();
    let client = env.attach_client(160, 40, &["attach", SPLITS]);
    client.wait_for_text("Three panes");
    let [first, second, third] = [1, 2, 3].map(|number| {
        let label = print_pane_label(&env, number);
        let screen = client.wait_for_text(&label);
        let find_column = |line: &str| Some(line[..line.find(&label)?].chars().count());
        let mut lines = screen.lines().enumerate();
        lines.find_map(|(row, line)| Some((row, find_column(line)?))).unwrap()
    });
    let screen = client.capture_screen();
    assert!(first.1 < second.1 && second.1 == third.1 && second.0 < third.0, "{screen}");
}

#[test]
fn removed_tasks_are_restored_byte_for_byte() {
    let env = TestEnvironment::new();
    open_sample(&env);
    let expected = read_sample_json("expected/removed_worktrees.json");
    for (id, state) in [(REMOVED_SHELL, "running"), (REMOVED_AGENT, "review")] {
        env.run_successfully(&["restore", id]);
        assert_eq!(describe_worktree(&env, id), expected[id]);
        let ignored_file = fs::metadata(get_worktree(&env, id).join("secret.local")).unwrap();
        assert_eq!(ignored_file.mode() & 0o777, 0o600);
        wait_for_task(&env, id, json!({"state": state, "removed": false}));
    }
    assert_eq!(get_task_id(&env.wait_for_agent()), REMOVED_AGENT);
    env.run_git(&env.repository, &["fsck"]);
}
