//! A session directory that an agent deletes, or replaces with links.

use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::Signal;

use super::{TASK, assert_contains_all};
use crate::harness::{State, TestEnvironment, expect_success, send_signal, wait_until};

const PLAN: &str = "04_planning/plan.md";

/// Runs `change` while the daemon is stopped, so that it cannot rewrite the directory midway.
fn run_with_daemon_stopped<T>(env: &TestEnvironment, change: impl FnOnce() -> T) -> T {
    let daemon = env.get_daemon_status().unwrap().pid;
    send_signal(daemon, Signal::STOP);
    let result = change();
    send_signal(daemon, Signal::CONT);
    result
}

#[test]
fn a_deleted_directory_is_written_again() {
    let env = TestEnvironment::new();
    env.start_workflow("standard", &[]);
    let mut agent = env.start_agent_turn();
    agent.submit_document("done", PLAN, "Round once.");
    let mut clean = env.build_command("git");
    clean.current_dir(&agent.directory).args(["clean", "-fdx"]);
    expect_success(clean.output().unwrap());
    env.run_successfully(&["approve", TASK]);
    assert_eq!(env.read_document(PLAN), "Round once.");
    assert_contains_all(env.read_document("requirements.md"), &["Fix the cart"]);

    agent.start_next_turn();
    fs::rename(agent.directory.join(".natamux"), env.root.join("gone")).unwrap();
    wait_until("the directory to be rewritten", || {
        agent.get_session_directory().join("state.json").exists()
    });
    assert_eq!(env.read_document(PLAN), "Round once.");
    assert_eq!(env.run_git(&agent.directory, &["status", "--short"]), "");
}

#[test]
fn no_link_is_followed() {
    let env = TestEnvironment::new();
    env.start_workflow("standard", &[]);
    let agent = env.start_agent_turn();
    let outside = env.write_file("outside/plan.md", "Private.");
    symlink(&outside, agent.get_session_directory().join(PLAN)).unwrap();
    assert_contains_all(agent.run_expecting_error(&["done"]), &["symbolic link"]);

    run_with_daemon_stopped(&env, || {
        fs::rename(agent.get_session_directory(), env.root.join("moved"))?;
        symlink(env.root.join("outside"), agent.get_session_directory())
    })
    .unwrap();
    assert_contains_all(agent.run_expecting_error(&["done"]), &["missing"]);
    assert!(!agent.get_session_directory().is_symlink());
    agent.submit_document("done", PLAN, "Round once.");
    env.wait_for_stage("plan", State::Review);
    assert_eq!(fs::read_dir(env.root.join("outside")).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(outside).unwrap(), "Private.");
}

#[test]
fn a_repository_whose_own_directory_is_a_link_can_still_run_quick_tasks() {
    let env = TestEnvironment::new();
    fs::create_dir(env.root.join("outside")).unwrap();
    symlink(env.root.join("outside"), env.repository.join(".natamux")).unwrap();
    env.run_git(&env.repository, &["add", "."]);
    env.run_git(&env.repository, &["commit", "-m", "Link the settings"]);
    env.start_workflow("quick", &[]);
    env.start_agent_turn().run_successfully(&["done"]);
    env.wait_for_stage("review", State::Review);
    assert_eq!(fs::read_dir(env.root.join("outside")).unwrap().count(), 0);
}
