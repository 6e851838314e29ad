//! A database that is newer, corrupt or on a full disk.

use std::fs;

use rusqlite::Connection;

use super::crash_daemon_and_run;
use crate::harness::{State, TestEnvironment, is_running};

fn edit_database(env: &TestEnvironment, sql: &str) {
    Connection::open(env.get_data_path("natamux.db")).unwrap().execute_batch(sql).unwrap();
}

#[test]
fn a_newer_corrupt_or_foreign_database_is_rejected_and_left_unchanged() {
    let env = TestEnvironment::new();
    env.run_successfully(&["new", "Fix the cart", "--draft"]);
    env.run_successfully(&["daemon", "stop"]);
    let path = env.get_data_path("natamux.db");
    let with_version = |version| {
        edit_database(&env, &format!("PRAGMA user_version = {version}"));
        fs::read(&path).unwrap()
    };
    let (valid, newer, foreign) = (with_version(1), with_version(99), with_version(0));
    let mut corrupt = valid.clone();
    corrupt[3 * 4096..4 * 4096].fill(0xa5);
    for (bytes, expected_hint) in [
        (newer, "Install the newer natamux"),
        (foreign, "move it away"),
        (corrupt, "move it away"),
        (valid[..9000].to_vec(), "move it away"),
        (b"not a database, and long enough to have a header".repeat(9), "move it away"),
    ] {
        fs::write(&path, &bytes).unwrap();
        let error_output = env.run_expecting_error(&["list"]);
        assert!(error_output.contains(expected_hint), "{error_output}");
        assert!(fs::read(&path).unwrap() == bytes);
    }
    fs::write(&path, valid).unwrap();
    assert_eq!(env.list_tasks().len(), 1);
}

#[test]
fn an_unreadable_record_is_reported_and_other_tasks_are_listed() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Damaged");
    env.run_successfully(&["new", "Sound", "--draft"]);
    crash_daemon_and_run(&env, || {
        edit_database(&env, "UPDATE tasks SET record = '!' || record WHERE id = 1")
    });
    let list = env.run_successfully(&["list"]);
    assert!(list.contains("record of T-0001 cannot be read") && list.contains("Sound"), "{list}");
    assert!(env.run_expecting_error(&["cancel", &id]).contains("left as it is"));

    crash_daemon_and_run(&env, || {
        edit_database(&env, "UPDATE tasks SET record = substr(record, 2) WHERE id = 1")
    });
    assert_eq!((env.get_task(&id).state, is_running(agent.pid)), (State::Running, true));
    assert_eq!(env.list_events(&id, "agent.launched").len(), 1);
}

/// A file size limit simulates the full disk, as it needs no root.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_causes_an_error_and_work_continues_once_space_is_free() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    use crate::harness::{expect_success, wait_until};

    let env = TestEnvironment::new();
    let (pass, passed) = (env.root.join("pass"), env.root.join("passed"));
    let check =
        format!("until [ -e {} ]; do sleep 0.02; done; touch {}", pass.display(), passed.display());
    env.write_config(&format!("checks = ['{check}']"));
    expect_success(
        env.build_command("sh")
            .args(["-c", "trap '' XFSZ; natamux daemon start"])
            .output()
            .unwrap(),
    );
    let (checked, agent) = env.start_agent_task("Checked");
    agent.run_successfully(&["done"]);
    let (id, agent) = env.start_agent_task("Works");
    let daemon = Pid::from_raw(env.get_daemon_status().unwrap().pid.cast_signed());
    let set_size_limit =
        |current| prlimit(daemon, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();

    set_size_limit(Some(1));
    assert!(env.run_expecting_error(&["new", "Refused"]).contains("Free some space"));
    agent.replay_hook("PreToolUse-edit");
    agent.replay_hook("Stop");
    env.write_file(pass, "");
    wait_until("the check to end", || passed.exists());
    assert_eq!(env.get_task(&id).state, State::Running);

    set_size_limit(None);
    env.wait_for_state(&checked, State::Review);
    assert_eq!((env.get_task(&id).summary.as_str(), env.list_tasks().len()), ("Finished.", 2));
    // A new daemon checks every page.
    super::crash_daemon(&env);
    assert_eq!(env.list_events(&id, "agent.activity").len(), 1);
}

#[test]
fn the_log_is_bounded() {
    let env = TestEnvironment::new();
    env.write_file("data/logs/daemon.log", &"x".repeat(3 << 20));
    env.run_successfully(&["list"]);
    env.run_successfully(&["daemon", "restart"]);
    assert!(fs::metadata(env.get_data_path("logs/daemon.log")).unwrap().len() < 1 << 10);
    assert_eq!(fs::read_dir(env.get_data_path("logs")).unwrap().count(), 2);
}
