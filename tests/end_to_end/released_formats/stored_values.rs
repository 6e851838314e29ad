//! Every stored key and value survives a load and a store. serde would silently reset a renamed
//! key that has a default.

use std::fs;

use natamux::protocol::Envelope;
use natamux::ui::Layout;
use natamux::workflow::Run;
use rusqlite::{Connection, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::json::{assert_contains, parse_lines, run_json_command, wait_until_contains};
use super::sample::{extract_sample, read_sample_json};
use crate::harness::TestEnvironment;

fn open_database(env: &TestEnvironment) -> Connection {
    Connection::open(env.get_data_path("natamux.db")).unwrap()
}

fn select_values(env: &TestEnvironment, query: &str) -> Vec<Value> {
    let database = open_database(env);
    let mut statement = database.prepare(query).unwrap();
    let texts = statement.query_map([], |row| row.get::<_, String>(0)).unwrap();
    let values = Vec::from_iter(texts.map(|it| serde_json::from_str(&it.unwrap()).unwrap()));
    assert!(!values.is_empty(), "no rows for {query}");
    values
}

/// The value in which every field is set, and a copy of it for each other variant of its enums.
/// `variants` maps a JSON pointer to the values that replace the one there.
fn read_populated_values(name: &str) -> Vec<Value> {
    let populated = &read_sample_json("populated.json")[name];
    let mut values = vec![populated["value"].clone()];
    for (pointer, variants) in populated["variants"].as_object().unwrap() {
        for variant in variants.as_array().unwrap() {
            let mut value = populated["value"].clone();
            *value.pointer_mut(pointer).unwrap() = variant.clone();
            values.push(value);
        }
    }
    values
}

/// Replaces each sentence that the release stored as data with the typed value that it loads as.
fn migrate_sentences(value: &mut Value) {
    const UNTRUSTED: &str = "The repository carries commands that you have not approved. \
        Review them with `natamux trust`.";
    match value {
        Value::Array(items) => items.iter_mut().for_each(migrate_sentences),
        Value::Object(fields) => {
            for (key, field) in fields {
                match (key.as_str(), field.as_str()) {
                    ("blocked", Some(UNTRUSTED)) => *field = json!({"kind": "untrusted"}),
                    ("queued", Some("Waiting for a free slot")) => {
                        *field = json!({"kind": "no-free-slot"})
                    }
                    ("ended", Some("Interrupted: the agent waits for a prompt.")) => {
                        *field = json!({"kind": "interrupted"})
                    }
                    _ => migrate_sentences(field),
                }
            }
        }
        _ => {}
    }
}

fn assert_round_trip<T: Serialize + DeserializeOwned>(name: &str, stored_values: Vec<Value>) {
    for expected in stored_values.into_iter().chain(read_populated_values(name)) {
        let loaded: T = serde_json::from_str(&expected.to_string())
            .unwrap_or_else(|error| panic!("cannot load the {name} {expected}: {error}"));
        assert_contains(name, &serde_json::to_value(loaded).unwrap(), &expected);
    }
}

#[test]
fn runs_layouts_and_spooled_hooks_survive_a_load_and_a_store() {
    let env = TestEnvironment::new();
    extract_sample(&env);
    assert_round_trip::<Run>("run", select_values(&env, "SELECT run FROM runs"));
    assert_round_trip::<Layout>("layout", select_values(&env, "SELECT layout FROM layouts"));
    let spool = fs::read_to_string(env.get_data_path("spool.jsonl")).unwrap();
    assert_round_trip::<Envelope>("spooled_hook", parse_lines(&spool));
}

/// A daemon acts on the records that it loads, and so changes them. It does not act on the copy
/// that a removal keeps for `restore`. So each record is put there, in a task with no worktree
/// whose removal was interrupted; the daemon finishes the removal, and stores the task.
#[test]
fn records_survive_a_load_and_a_store() {
    let env = TestEnvironment::new();
    extract_sample(&env);
    let mut records = select_values(&env, "SELECT record FROM tasks");
    let is_removed = |record: &&Value| record["work"]["removal"].is_object();
    let mut container = records.iter().find(is_removed).unwrap().clone();
    container["task"]["worktree"] = Value::Null;
    records.extend(read_populated_values("record"));

    fs::remove_file(env.get_data_path("spool.jsonl")).unwrap();
    let database = open_database(&env);
    database.execute_batch("PRAGMA foreign_keys = ON; DELETE FROM tasks").unwrap();
    for (id, record) in (101..).zip(&records) {
        container["task"]["id"] = format!("T-{id:04}").into();
        container["work"]["removal"] = json!({"phase": "removing", "former": record});
        let row = params![id, container.to_string()];
        database.execute("INSERT INTO tasks VALUES (?, ?)", row).unwrap();
    }
    drop(database);

    env.run_successfully(&["daemon", "start"]);
    for id in (101..).take(records.len()) {
        let task = run_json_command(&env, &["show", &id.to_string()]);
        assert_eq!(task["state"], "cancelled", "a record cannot be read: {}", task["summary"]);
    }
    let read_removals =
        || select_values(&env, "SELECT record -> '$.work.removal' FROM tasks ORDER BY id").into();
    let phases = vec![json!({"phase": "removed"}); records.len()];
    wait_until_contains("removals", read_removals, &phases.into());
    records.iter_mut().for_each(migrate_sentences);
    let expected = records.into_iter().map(|record| json!({"former": record})).collect();
    assert_contains("records", &read_removals(), &expected);
}
