//! A data directory of each schema version, as that version wrote it, must always open.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::wait_for_checkpoint;
use crate::harness::{State, TestEnvironment};

/// Replaces the test's root directory in a sample.
const SAMPLE_ROOT: &str = "/sample";
const REGENERATE_COMMAND: &str =
    "NATAMUX_WRITE_SAMPLE=1 cargo test --test end_to_end daemon::sample";

fn get_sample_path(version: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/data_folders/{version}"))
}

fn replace_paths(database: &Connection, from: &str, to: &str) {
    for (table, column) in
        [("tasks", "record"), ("runs", "run"), ("events", "data"), ("documents", "text")]
    {
        let sql = format!("UPDATE {table} SET {column} = replace({column}, ?, ?)");
        database.execute(&sql, [from, to]).unwrap();
    }
}

/// Writes a draft, a task at its gate, and one with a question and a queued prompt.
fn write_sample(directory: &Path) {
    let env = TestEnvironment::new();
    env.write_config("checks = ['true']");
    env.run_successfully(&["new", "A draft", "--draft"]);
    let (id, agent) = env.start_agent_task("At the gate");
    agent.print_output("last words");
    agent.run_successfully(&["done"]);
    env.wait_for_state(&id, State::Review);
    wait_for_checkpoint(&env, &id, "last words");
    let (id, agent) = env.start_agent_task("Asking");
    agent.replay_hook("PermissionRequest");
    env.run_successfully(&["send", &id, "A queued prompt"]);
    env.run_successfully(&["daemon", "stop"]);

    let _ = fs::remove_dir_all(directory);
    fs::create_dir_all(directory.join("screens")).unwrap();
    fs::copy(env.get_data_path("screens/T-0002.1"), directory.join("screens/T-0002.1")).unwrap();
    let database = Connection::open(env.get_data_path("natamux.db")).unwrap();
    replace_paths(&database, env.root.to_str().unwrap(), SAMPLE_ROOT);
    database.pragma_update(None, "page_size", 512).unwrap();
    database.execute("VACUUM INTO ?", [directory.join("natamux.db").to_str()]).unwrap();
    let bytes = fs::read(directory.join("natamux.db")).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains(env.root.to_str().unwrap()));
}

fn read_current_version() -> u32 {
    let env = TestEnvironment::new();
    env.run_successfully(&["list"]);
    let database = Connection::open(env.get_data_path("natamux.db")).unwrap();
    database.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

#[test]
fn every_version_of_the_data_directory_opens() {
    let current = read_current_version();
    if std::env::var_os("NATAMUX_WRITE_SAMPLE").is_some() {
        write_sample(&get_sample_path(current));
    }
    for version in 1..=current {
        assert!(
            get_sample_path(version).exists(),
            "Version {version} has no sample. Run: {REGENERATE_COMMAND}"
        );
        let env = TestEnvironment::new();
        for directory in ["screens", "worktrees/shop/T-0002/.git", "worktrees/shop/T-0003/.git"] {
            fs::create_dir_all(env.get_data_path(directory)).unwrap();
        }
        for file in ["natamux.db", "screens/T-0002.1"] {
            fs::copy(get_sample_path(version).join(file), env.get_data_path(file)).unwrap();
        }
        let database = Connection::open(env.get_data_path("natamux.db")).unwrap();
        replace_paths(&database, SAMPLE_ROOT, env.root.to_str().unwrap());
        drop(database);

        let titles = Vec::from_iter(env.list_tasks().into_iter().map(|task| task.title));
        assert_eq!(
            titles,
            ["A draft", "At the gate", "Asking"],
            "{}\nBefore a version is released, remake its sample: {REGENERATE_COMMAND}",
            env.run_successfully(&["show", "2"])
        );
        assert_eq!(env.get_task("2").state, State::Review);
        env.wait_for_output("2", "last words");
        assert_eq!(env.list_events("3", "agent.asking").len(), 1);
        assert!(env.run_successfully(&["why", "3"]).contains("queued prompts: 1"));
        assert!(env.run_successfully(&["back", "2", "Once more"]).contains("implement"));
        assert_eq!(env.run_successfully(&["new", "Next", "--draft"]), "T-0004");
    }
}
