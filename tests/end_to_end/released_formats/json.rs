//! Reads and compares JSON without the product's own types, which would hide a renamed key.

use std::cell::RefCell;

use serde_json::Value;

use super::archive::SAMPLE_ROOT;
use crate::harness::{TestEnvironment, decode_output, wait_for_value};

/// Keys of human-readable messages, which may be reworded.
const MESSAGE_KEYS: &[&str] = &["summary", "text", "reason", "message", "detail", "fix"];
/// Keys of times, ids and counters that differ between runs or builds.
const VOLATILE_KEYS: &[&str] = &[
    "at",
    "since",
    "created_at",
    "phase_since",
    "started_at",
    "pid",
    "keeper_pid",
    "frames",
    "version",
];

/// The standard output of a natamux command, with the sample's paths.
fn capture_output(env: &TestEnvironment, arguments: &[&str]) -> String {
    let output = env.run_natamux(arguments);
    assert!(!output.stdout.is_empty(), "natamux {arguments:?}: {}", decode_output(&output.stderr));
    decode_output(&output.stdout).replace(env.root.to_str().unwrap(), SAMPLE_ROOT)
}

pub fn run_json_command(env: &TestEnvironment, arguments: &[&str]) -> Value {
    serde_json::from_str(&capture_output(env, &[arguments, &["--json"]].concat())).unwrap()
}

pub fn parse_lines<T: serde::de::DeserializeOwned>(lines: &str) -> Vec<T> {
    let lines = lines.lines().filter(|line| !line.is_empty());
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn read_events(env: &TestEnvironment) -> Vec<Value> {
    parse_lines(&capture_output(env, &["events"]))
}

/// Replaces sentences and volatile values with the name of their JSON type.
pub fn mask_values(value: Value) -> Value {
    let mask_field = |(key, value): (String, Value)| {
        let is_masked = MESSAGE_KEYS.contains(&&*key) || VOLATILE_KEYS.contains(&&*key);
        match value {
            Value::String(_) if is_masked => (key, "<string>".into()),
            Value::Number(_) if is_masked => (key, "<number>".into()),
            value => (key, mask_values(value)),
        }
    };
    match value {
        Value::Object(fields) => Value::Object(fields.into_iter().map(mask_field).collect()),
        Value::Array(items) => items.into_iter().map(mask_values).collect(),
        scalar => scalar,
    }
}

/// Describes each key or value of `expected` that `actual` lacks. `actual` may have more keys.
pub fn find_differences(pointer: &str, actual: &Value, expected: &Value) -> Vec<String> {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => expected
            .iter()
            .flat_map(|(key, expected)| match actual.get(key) {
                Some(actual) => find_differences(&format!("{pointer}/{key}"), actual, expected),
                None => vec![format!("{pointer}/{key}: the key is missing")],
            })
            .collect(),
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            let pairs = actual.iter().zip(expected).enumerate();
            pairs
                .flat_map(|(i, (a, b))| find_differences(&format!("{pointer}/{i}"), a, b))
                .collect()
        }
        _ if actual == expected => Vec::new(),
        _ => vec![format!("{pointer}: expected {expected}, found {actual}")],
    }
}

#[track_caller]
pub fn assert_contains(subject: &str, actual: &Value, expected: &Value) {
    let differences = find_differences(subject, actual, expected);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// Waits until the result of `read_actual` has every key and value of `expected`.
#[track_caller]
pub fn wait_until_contains(subject: &str, read_actual: impl Fn() -> Value, expected: &Value) {
    let differences = RefCell::new(Vec::new());
    wait_for_value(
        || {
            differences.replace(find_differences(subject, &read_actual(), expected));
            differences.borrow().is_empty().then_some(())
        },
        || differences.borrow().join("\n"),
    );
}

/// Waits until `show --json` has the `expected` fields.
#[track_caller]
pub fn wait_for_task(env: &TestEnvironment, id: &str, expected: Value) {
    wait_until_contains(id, || run_json_command(env, &["show", id]), &expected);
}

#[test]
fn only_a_missing_key_or_a_changed_value_is_a_difference() {
    use serde_json::json;
    let expected = json!({"a": null, "b": [{"c": 1}]});
    let count_differences = |actual| find_differences("", &actual, &expected).len();
    assert_eq!(count_differences(json!({"a": null, "b": [{"c": 1, "new": 2}]})), 0);
    assert_eq!(count_differences(json!({"renamed": null, "b": [{"c": 2}]})), 2);
    assert_eq!(count_differences(json!({"a": null, "b": []})), 1);
}
