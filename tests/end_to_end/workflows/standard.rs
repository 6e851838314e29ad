//! The workflow `standard`, and the user's three commands.

use super::{FAILING_REVIEW, PASSING_REVIEW, TASK, assert_contains_all};
use crate::harness::{State, TestEnvironment};

const PLAN: &str = "04_planning/plan.md";
const REVIEW: &str = "07_review/review_logic.yaml";

#[test]
fn a_plan_is_approved_and_a_second_agent_reviews_the_code() {
    let env = TestEnvironment::new();
    env.write_trusted_file("prompts/planner.md", "Name the owner of {{task}}.");
    env.start_workflow("standard", &[]);
    let mut agent = env.start_agent_turn();
    assert_contains_all(
        agent.get_first_prompt(),
        &["Fix the cart", PLAN, "Name the owner of T-0001."],
    );
    assert_contains_all(agent.run_expecting_error(&["done"]), &[PLAN, "missing"]);
    agent.write_document(PLAN, "Round once.");
    assert_contains_all(env.run_expecting_error(&["approve", TASK]), &["No gate is open"]);
    agent.run_successfully(&["done"]);
    env.wait_for_stage("plan", State::Review);
    for command in [&["approve", TASK][..], &["skip", TASK], &["back", TASK, "No"]] {
        assert_contains_all(agent.run_expecting_error(command), &["cannot be run by an agent"]);
    }

    env.run_successfully(&["back", TASK, "Say how you test it"]);
    assert_contains_all(agent.start_next_turn(), &["Say how you test it"]);
    agent.submit_document("submit-plan", PLAN, "Round once, and test it.");
    env.run_successfully(&["approve", TASK]);
    assert_contains_all(agent.start_next_turn(), &["Implement the approved plan"]);
    agent.run_successfully(&["done"]);

    env.start_agent_turn().submit_document("submit-review", REVIEW, FAILING_REVIEW);
    assert_contains_all(agent.start_next_turn(), &["fix_request.md"]);
    agent.run_successfully(&["done"]);
    env.start_agent_turn().submit_document("done", REVIEW, PASSING_REVIEW);
    env.wait_for_stage("review", State::Review);
    env.run_successfully(&["approve", TASK]);
    env.wait_for_task(TASK, |task| task.state == State::Done && task.terminals.is_empty());
}

#[test]
fn skipping_sends_the_agent_only_the_newest_stage() {
    let env = TestEnvironment::new();
    let stage = |id| format!("[[stage]]\nid = '{id}'\nprompt = 'Do {id}.'\n");
    let stages = ["one", "two", "three"].map(stage).concat();
    env.write_trusted_file("workflows/own.toml", &format!("{stages}gate = 'manual'\n"));
    env.start_workflow("own", &[]);
    let mut agent = env.start_agent_turn();
    env.run_successfully(&["skip", TASK]);
    assert_contains_all(env.run_successfully(&["skip", TASK]), &["three"]);
    assert_contains_all(agent.start_next_turn(), &["Do three."]);
    env.run_successfully(&["skip", TASK]);
    env.wait_for_stage("three", State::Review);
    assert_contains_all(
        env.run_expecting_error(&["back", TASK, "Again", "--to", "tow"]),
        &["tow", "two"],
    );
    assert_contains_all(env.run_expecting_error(&["back", TASK, " "]), &["empty"]);
    env.run_successfully(&["back", TASK, "Again", "--to", "two"]);
    assert_contains_all(agent.start_next_turn(), &["Do two.", "Again"]);
}
