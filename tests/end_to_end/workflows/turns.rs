//! Duplicate, late and out-of-order calls, and what happens to an agent that has finished.

use super::{TASK, assert_contains_all, is_alive};
use crate::harness::{State, TestEnvironment, wait_until};

pub const TWO_STAGES: &str = "[[stage]]\nid = 'one'\nprompt = 'Do one.'\n\
    [[stage]]\nid = 'two'\nprompt = 'Do two.'\ngate = 'manual'\n";
pub const GROUP: &str = "[[stage]]\nid = 'left'\ngroup = 'both'\nprompt = 'Do left.'\n\
    [[stage]]\nid = 'right'\ngroup = 'both'\nprompt = 'Do right.'\n\
    [[stage]]\nid = 'look'\nby = 'person'\n";

#[test]
fn a_second_done_does_not_end_the_next_stage() {
    let env = TestEnvironment::new();
    env.write_trusted_file("workflows/own.toml", TWO_STAGES);
    env.start_workflow("own", &[]);
    let mut agent = env.start_agent_turn();
    assert_contains_all(agent.run_successfully(&["done"]), &["Accepted"]);
    assert_contains_all(agent.run_expecting_error(&["done"]), &["unread instructions"]);
    assert_contains_all(agent.start_next_turn(), &["Do two."]);
    assert_contains_all(agent.run_expecting_error(&["done", "--stage", "one"]), &["not open"]);
    env.wait_for_stage("two", State::Running);
    agent.run_successfully(&["done"]);
    assert_contains_all(
        agent.run_expecting_error(&["done"]),
        &["no open stage", "waiting for the user's approval"],
    );
    assert_eq!(env.list_event_values("attempt.done", "stage"), ["one", "two"]);
}

#[test]
fn a_done_from_before_the_task_was_sent_back_is_refused() {
    let env = TestEnvironment::new();
    env.write_trusted_file("workflows/own.toml", TWO_STAGES);
    env.start_workflow("own", &[]);
    let mut agent = env.start_agent_turn();
    env.run_successfully(&["back", TASK, "Use cents"]);
    assert_contains_all(agent.run_expecting_error(&["done"]), &["unread instructions"]);
    assert_contains_all(agent.start_next_turn(), &["Use cents"]);
    agent.run_successfully(&["done"]);
    env.wait_for_stage("two", State::Running);
}

#[test]
fn each_agent_of_a_group_ends_its_own_stage_only() {
    let env = TestEnvironment::new();
    env.write_trusted_file("workflows/own.toml", GROUP);
    env.start_workflow("own", &[]);
    let [left, right] = env.start_agent_turns();
    assert_contains_all(left.get_first_prompt(), &["Do left."]);
    assert_contains_all(right.get_first_prompt(), &["Do right."]);
    assert_contains_all(
        env.run_expecting_error(&["done", "--task", TASK]),
        &["--stage", "left, right"],
    );
    assert_contains_all(left.run_expecting_error(&["done", "--stage", "right"]), &["not yours"]);
    assert_contains_all(right.run_successfully(&["done"]), &["(agents: left)"]);
    right.run_expecting_error(&["done"]);
    env.wait_for_stage("both", State::Running);

    left.run_successfully(&["done", "--stage", "left"]);
    assert!(is_alive(&env, left.pid), "it has yet to read its reply");
    left.run_expecting_error(&["done"]);
    env.wait_for_stage("look", State::Review);
    left.replay_hook("Stop");
    right.replay_hook("Stop");
    wait_until("both to be gone", || !is_alive(&env, left.pid) && !is_alive(&env, right.pid));
    assert_eq!(env.get_task(TASK).terminals, []);
}

#[test]
fn finishing_ends_the_agent_and_leaves_the_users_editor() {
    let mut env = TestEnvironment::new();
    let editor = env.install_program("editor", "echo \"editing $$.\"; read -r _");
    env.set_variable("EDITOR", editor);
    env.start_workflow("standard", &[]);
    let agent = env.start_agent_turn();
    agent.submit_document("done", "04_planning/plan.md", "Round once.");
    let mut client = env.attach_client(120, 30, &["attach", TASK]);
    super::board::open_detail(&mut client, "Round once.");
    client.send_keys("e");
    client.wait_for_text("editing ");
    while !env.get_task(TASK).gate.is_some_and(|gate| gate.is_last) {
        env.run_successfully(&["skip", TASK]);
    }
    env.run_successfully(&["approve", TASK]);
    wait_until("the agent to be gone", || !is_alive(&env, agent.pid));
    let task = env.wait_for_task(TASK, |task| task.terminals.len() == 1);
    let screen = env.run_successfully(&[
        "capture",
        TASK,
        "--terminal",
        &task.terminals[0].number.to_string(),
    ]);
    assert!(is_alive(&env, screen.trim_start_matches("editing ").trim_end_matches('.')));
}
