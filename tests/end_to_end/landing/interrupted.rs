//! A kill or a cancellation during a git operation.

use rustix::process::Signal;

use super::BLOCKING_SCRIPT;
use crate::harness::{
    State, TestEnvironment, expect_failure, expect_success, send_signal, wait_until,
};

fn kill_daemon(env: &TestEnvironment) {
    let pid = env.get_daemon_status().unwrap().pid;
    send_signal(pid, Signal::KILL);
    wait_until("a new daemon", || env.get_daemon_status().is_some_and(|status| status.pid != pid));
}

#[test]
fn a_landing_outlives_the_daemon_at_every_step() {
    let moving_main =
        format!("test $1 = committed && grep -q ' refs/heads/main' || exit 0; {BLOCKING_SCRIPT}");
    let pause_points = [
        ("pre-commit", BLOCKING_SCRIPT),
        ("post-rewrite", BLOCKING_SCRIPT),
        ("check", BLOCKING_SCRIPT),
        ("reference-transaction", &moving_main),
    ];
    for (hook, script) in pause_points {
        let env = TestEnvironment::new();
        let (id, _agent) = env.create_task_in_review("Fix the cart", "echo 5 >cart.txt");
        env.run_in_main("echo x >other; git add other; git commit -qm Other");
        env.install_git_hook(hook, script);
        if hook == "check" {
            env.write_config(&format!("checks = ['{BLOCKING_SCRIPT}']"));
        }
        let landing = env.spawn_natamux(&["land", &id]);
        env.wait_for_blocked_script();
        kill_daemon(&env);
        env.unblock_script();
        expect_success(landing.wait_with_output().unwrap());
        assert_eq!(env.list_commit_subjects(), "Fix the cart\nOther\nStart", "{hook}");
        assert_eq!(env.run_in_main("git status --porcelain; cat cart.txt"), "5");
        assert!(env.get_task(&id).landed);
    }
}

#[test]
fn cancelling_a_landing_rolls_the_main_checkout_back() {
    let env = TestEnvironment::new();
    let (id, _) = env.create_edited_task(&[], "echo 5 >cart.txt; echo new >new");
    let script =
        format!("test $1 = prepared && grep -q ' refs/heads/main' || exit 0; {BLOCKING_SCRIPT}");
    env.install_git_hook("reference-transaction", &script);
    let landing = env.spawn_natamux(&["land", &id]);
    env.wait_for_blocked_script();
    env.run_successfully(&["cancel", &id]);
    expect_failure(landing.wait_with_output().unwrap());
    wait_until("the index to be unlocked", || !env.repository.join(".git/index.lock").exists());
    let state = env.run_in_main("git status --porcelain; cat cart.txt; ls .git/*.lock 2>&- || :");
    assert_eq!((state.as_str(), env.list_commit_subjects().as_str()), ("total = 0", "Start"));
}

#[test]
fn a_prompt_during_a_landing_interrupts_it() {
    let env = TestEnvironment::new();
    let (id, mut agent) = env.create_task_in_review("Fix the cart", "echo 5 >cart.txt");
    env.write_config(&format!("checks = ['{BLOCKING_SCRIPT}']"));
    let landing = env.spawn_natamux(&["land", &id]);
    env.wait_for_blocked_script();
    assert!(env.run_expecting_error(&["remove", &id]).contains("is landing"));
    env.run_successfully(&["send", &id, "One more thing"]);
    assert!(expect_failure(landing.wait_with_output().unwrap()).contains("interrupted"));
    assert_eq!(agent.read_prompt().trim_end(), "One more thing");
    assert_eq!(
        (env.list_commit_subjects().as_str(), env.get_task(&id).terminals.len()),
        ("Start", 1)
    );
}

#[test]
fn a_partly_created_worktree_is_adopted() {
    let env = TestEnvironment::new();
    env.install_git_hook("post-checkout", BLOCKING_SCRIPT);
    let mut creation = env.spawn_natamux(&["new", "Slow", "--agent", "shell"]);
    env.wait_for_blocked_script();
    env.wait_for_task("1", |task| task.summary.starts_with("Creating the worktree"));
    env.run_successfully(&["new", "Meanwhile", "--agent", "shell", "--here"]);
    kill_daemon(&env);
    env.unblock_script();
    creation.wait().unwrap();
    let task = env.wait_for_task("1", |task| !task.terminals.is_empty());
    assert_eq!(
        (task.state, task.branch.unwrap().as_str()),
        (State::Running, "natamux/t-0001-slow")
    );
    assert_eq!(env.run_in_main("git worktree list").lines().count(), 2);
}

#[test]
fn a_removal_outlives_the_daemon() {
    let env = TestEnvironment::new();
    let (id, directory) = env.create_edited_task(&[], "echo precious >new");
    env.install_git_hook(
        "reference-transaction",
        &format!("grep -q heads/natamux/ || exit 0; {BLOCKING_SCRIPT}"),
    );
    let removal = env.spawn_natamux(&["remove", &id]);
    env.wait_for_blocked_script();
    kill_daemon(&env);
    env.unblock_script();
    expect_success(removal.wait_with_output().unwrap());
    assert!(!directory.exists());
    env.run_successfully(&["restore", &id]);
    assert_eq!(env.run_script(&directory, "cat new"), "precious");
}
