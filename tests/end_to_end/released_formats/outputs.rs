//! Every `--json` output and event has the keys and values that the release printed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::json::{
    assert_contains, mask_values, read_events, run_json_command, wait_until_contains,
};
use super::sample::{deliver_queued_prompt, open_sample, read_sample_json, read_sample_lines};
use super::scenario::run_scenario;
use crate::harness::TestEnvironment;

/// Commands that take `--json`, and can be repeated.
pub const QUERIES: &[&str] = &[
    "diff T-0002",
    "diff T-0006",
    "list",
    "show T-0002",
    "show T-0013",
    "compare T-0016",
    "daemon status",
];

const EVENT_TYPES: &str = "agent.activity agent.answered agent.asking agent.exited agent.failed \
    agent.launched agent.prompt agent.turn-ended agent.waiting agent.warning approval_received \
    attempt.done attempt.started call.refused changes_requested checks.failed checks.passed \
    checks.started gate.opened landing.failed landing.queued phase.changed prompt.failed \
    prompt.queued pull_request.changed pull_request.opened research.done research.requested \
    review_fail review_pass stage.done stage.reopened stage.skipped stage.started stage.stuck \
    task.broken task.created task.landed task.removed task.renamed task.restored task.state \
    terminal.closed workflow.finished worktree.copied worktree.created";

pub fn capture_query(env: &TestEnvironment, query: &str) -> Value {
    mask_values(run_json_command(env, &Vec::from_iter(query.split(' '))))
}

/// The outputs of `new`, and of the commands whose order of items may vary, by a key of each item.
pub fn capture_remaining_outputs(env: &TestEnvironment) -> Value {
    let index_items = |query, key: &str| {
        let Value::Array(items) = capture_query(env, query) else { panic!("{query}: no array") };
        Value::from_iter(items.into_iter().map(|it| (it[key].as_str().unwrap().to_owned(), it)))
    };
    // `doctor` runs each agent with `--version`.
    for program in ["claude", "codex", "gemini", "copilot", "cursor-agent"] {
        env.install_program(program, "echo 9999.0.0");
    }
    json!({
        "list --needs-you": index_items("list --needs-you", "id"),
        "doctor": index_items("doctor", "subject"),
        "new": capture_query(env, "new One --draft"),
        "new, with two agents": capture_query(env, "new Two --draft --agent codex,gemini"),
    })
}

/// The keys of each type of event.
fn collect_event_keys(events: &[Value]) -> BTreeMap<&str, BTreeSet<&String>> {
    let mut keys = BTreeMap::<_, BTreeSet<_>>::new();
    for event in events {
        let event_type = event["type"].as_str().unwrap();
        keys.entry(event_type).or_default().extend(event.as_object().unwrap().keys());
    }
    keys
}

#[test]
fn json_outputs_match_the_release() {
    let env = TestEnvironment::new();
    deliver_queued_prompt(&env, &mut open_sample(&env));
    let expected = read_sample_json("expected/queries.json");
    for query in QUERIES {
        wait_until_contains(query, || capture_query(&env, query), &expected[query]);
    }
    let expected = read_sample_json("expected/other_outputs.json");
    assert_contains("", &capture_remaining_outputs(&env), &expected);
}

#[test]
fn stored_events_print_as_in_the_release() {
    let env = TestEnvironment::new();
    open_sample(&env);
    let expected: Vec<Value> = read_sample_lines("expected/events.jsonl");
    let actual = read_events(&env).into_iter().take(expected.len()).map(mask_values).collect();
    assert_contains("events", &actual, &expected.into());
}

#[test]
fn new_events_have_the_types_and_keys_of_the_release() {
    let released_events = read_sample_lines("expected/events.jsonl");
    let released_keys = collect_event_keys(&released_events);
    assert_eq!(Vec::from_iter(released_keys.keys().copied()).join(" "), EVENT_TYPES);

    let events = run_scenario(&TestEnvironment::new()).events;
    let keys = collect_event_keys(&events);
    for (event_type, expected) in released_keys {
        let actual = keys.get(event_type).unwrap_or_else(|| panic!("no {event_type} event"));
        assert!(actual.is_superset(&expected), "{event_type} has {actual:?}, not {expected:?}");
    }
}
