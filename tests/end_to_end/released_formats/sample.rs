//! Writes the sample with the released binary, and opens a relocated copy of it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde::Serialize;
use serde_json::{Value, json};

use super::archive::{SAMPLE_ROOT, read_entries, write_entry};
use super::json::{mask_values, parse_lines, wait_for_task};
use super::outputs::{QUERIES, capture_query, capture_remaining_outputs};
use super::scenario::*;
use crate::harness::{Agent, TestEnvironment};

const ARCHIVED_PATHS: [&str; 4] = ["shop", "untrusted", "data/worktrees", "data/spool.jsonl"];
/// The tasks whose agents were running when the daemon stopped.
const RESUMED_TASKS: [&str; 5] = [PHASES, REVIEW, STUCK, QUEUED_PROMPT, SPOOLED_HOOKS];

pub fn get_sample_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data_folders/release-0.1.0").join(name)
}

pub fn read_sample_json(name: &str) -> Value {
    serde_json::from_slice(&fs::read(get_sample_path(name)).unwrap()).unwrap()
}

pub fn read_sample_lines<T: serde::de::DeserializeOwned>(name: &str) -> Vec<T> {
    parse_lines(&fs::read_to_string(get_sample_path(name)).unwrap())
}

fn replace_root(database: &Connection, old_root: &str, new_root: &str) {
    for (table, column, column_type) in [
        ("tasks", "record", "TEXT"),
        ("runs", "run", "TEXT"),
        ("layouts", "layout", "TEXT"),
        ("events", "data", "TEXT"),
        ("documents", "text", "TEXT"),
        ("trusted", "repository", "BLOB"),
    ] {
        let value = format!("CAST(replace(CAST({column} AS TEXT), ?, ?) AS {column_type})");
        let statement = format!("UPDATE {table} SET {column} = {value}");
        database.execute(&statement, [old_root, new_root]).unwrap();
    }
}

/// Copies the sample into `env`, and starts no daemon.
pub fn extract_sample(env: &TestEnvironment) {
    fs::remove_dir_all(&env.repository).unwrap();
    for entry in read_sample_lines("files.jsonl") {
        write_entry(&env.root, &entry);
    }
    fs::copy(get_sample_path("natamux.db"), env.get_data_path("natamux.db")).unwrap();
    let database = Connection::open(env.get_data_path("natamux.db")).unwrap();
    replace_root(&database, SAMPLE_ROOT, env.root.to_str().unwrap());
    install_fake_gh(env);
    report_failed_ci(env);
}

/// Starts a daemon on the sample, as after a reboot. Returns the resumed agents by task id.
pub fn open_sample(env: &TestEnvironment) -> BTreeMap<String, Agent> {
    extract_sample(env);
    env.run_successfully(&["daemon", "start"]);
    let agents = BTreeMap::from(RESUMED_TASKS.map(|_| {
        let agent = accept_agent(env);
        (get_task_id(&agent).to_owned(), agent)
    }));
    assert_eq!(Vec::from_iter(agents.keys()), RESUMED_TASKS);
    agents
}

/// Lets the queued prompt arrive, after which no task changes by itself.
pub fn deliver_queued_prompt(
    env: &TestEnvironment,
    agents: &mut BTreeMap<String, Agent>,
) -> String {
    let agent = agents.get_mut(QUEUED_PROMPT).unwrap();
    let prompt = agent.read_prompt();
    agent.replay_hook("UserPromptSubmit");
    agent.replay_hook("PermissionRequest-ask");
    wait_for_task(env, QUEUED_PROMPT, json!({"needs": [{"kind": "asking"}]}));
    prompt
}

fn write_lines(name: &str, values: impl IntoIterator<Item = impl Serialize>) {
    let lines = values.into_iter().map(|value| serde_json::to_string(&value).unwrap() + "\n");
    fs::write(get_sample_path(name), String::from_iter(lines)).unwrap();
}

fn write_json(name: &str, value: &Value) {
    fs::write(get_sample_path(name), format!("{value:#}\n")).unwrap();
}

fn write_database(env: &TestEnvironment) {
    let (path, root) = (get_sample_path("natamux.db"), env.root.to_str().unwrap());
    let _ = fs::remove_file(&path);
    let database = Connection::open(env.get_data_path("natamux.db")).unwrap();
    replace_root(&database, root, SAMPLE_ROOT);
    database.pragma_update(None, "page_size", 512).unwrap();
    database.execute("VACUUM INTO ?", [path.to_str()]).unwrap();
    assert!(!String::from_utf8_lossy(&fs::read(path).unwrap()).contains(root));
}

#[test]
#[ignore = "needs NATAMUX_RELEASED_BINARY, and overwrites the sample"]
fn write_sample() {
    let binary = std::env::var_os("NATAMUX_RELEASED_BINARY").expect("NATAMUX_RELEASED_BINARY");
    let create_environment = || {
        let env = TestEnvironment::new();
        let link = env.root.join("bin/natamux");
        fs::remove_file(&link).unwrap();
        symlink(fs::canonicalize(&binary).unwrap(), link).unwrap();
        env
    };
    fs::create_dir_all(get_sample_path("expected")).unwrap();

    let env = create_environment();
    let Observations { events, removed_worktrees } = run_scenario(&env);
    write_lines("expected/events.jsonl", events.into_iter().map(mask_values));
    write_json("expected/removed_worktrees.json", &removed_worktrees);
    let entries = ARCHIVED_PATHS.iter().flat_map(|path| read_entries(&env.root, path.as_ref()));
    write_lines("files.jsonl", entries);
    write_database(&env);

    let env = create_environment();
    deliver_queued_prompt(&env, &mut open_sample(&env));
    let queries = QUERIES.iter().map(|&query| (query, capture_query(&env, query)));
    write_json("expected/queries.json", &Value::from_iter(queries));
    write_json("expected/other_outputs.json", &capture_remaining_outputs(&env));
}
