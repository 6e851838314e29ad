//! The checks that follow an agent's `done`.

use std::fs;

use crate::harness::{Agent, State, TestEnvironment, decode_output, wait_for_value, wait_until};
use crate::workflows::{TASK, assert_contains_all, is_alive};

fn start_task_with_check(env: &TestEnvironment, check: &str) -> Agent {
    env.write_trusted_file("config.toml", &format!("checks = ['''{check}''']"));
    env.start_workflow("quick", &[]);
    env.start_agent_turn()
}

fn wait_for_pid(agent: &Agent, file: &str) -> u32 {
    let read = || fs::read_to_string(agent.directory.join(file)).ok()?.trim().parse().ok();
    wait_for_value(read, || format!("a pid in {file}"))
}

#[test]
fn checks_run_visibly_in_the_worktree() {
    let env = TestEnvironment::new();
    let agent = start_task_with_check(
        &env,
        "git branch --show-current; until test -e go; do sleep 0.05; done",
    );
    assert_contains_all(agent.run_successfully(&["done"]), &["checks are starting"]);
    let capture_pane =
        || decode_output(&env.run_natamux(&["capture", TASK, "--terminal", "2"]).stdout);
    wait_until("the check's output", || capture_pane().contains("natamux/t-0001"));
    let task = env.get_task(TASK);
    assert_eq!(task.state, State::Running);
    assert_contains_all(task.summary, &["Checking: git branch"]);
    assert_contains_all(agent.run_expecting_error(&["done"]), &["are running"]);
    env.write_file(agent.directory.join("go"), "");
    assert_eq!(env.wait_for_state(TASK, State::Review).terminals.len(), 1);
}

#[test]
fn a_failure_is_sent_back_twice_and_then_needs_the_user() {
    let env = TestEnvironment::new();
    let mut agent = start_task_with_check(&env, "seq 100000 105000; test -e fixed");
    for _ in 0..2 {
        agent.run_successfully(&["done"]);
        let prompt = agent.start_next_turn();
        assert_contains_all(&prompt, &["failed", "104999\n", "natamux done"]);
        assert!(!prompt.contains("100001"));
    }
    agent.run_successfully(&["done"]);
    assert_contains_all(
        env.wait_for_state(TASK, State::NeedsInput).summary,
        &["Checks failed 3 times"],
    );
    env.run_expecting_error(&["approve", TASK]);

    env.run_successfully(&["send", TASK, "Make the file"]);
    assert_eq!(agent.start_next_turn().trim(), "Make the file");
    env.write_file(agent.directory.join("fixed"), "");
    agent.run_successfully(&["done"]);
    env.wait_for_state(TASK, State::Review);
}

#[test]
fn a_hanging_check_is_killed_with_its_process_group() {
    let env = TestEnvironment::new();
    env.write_trusted_file(
        "workflows/own.toml",
        r#"[[stage]]
id = "work"
prompt = "Work."
timeout = 2
checks = ["trap '' TERM HUP; sleep 600 & echo $! > child; echo waiting; wait"]
"#,
    );
    env.start_workflow("own", &[]);
    let mut agent = env.start_agent_turn();
    agent.run_successfully(&["done"]);
    assert_contains_all(agent.start_next_turn(), &["timed out", "    waiting"]);
    let child = wait_for_pid(&agent, "child");
    wait_until("the check's child to end", || !is_alive(&env, child));
}

#[test]
fn tasks_share_a_limit_and_a_stopped_check_frees_its_slot() {
    let env = TestEnvironment::new();
    env.write_config("max_checks = 1");
    let first = start_task_with_check(&env, "echo $$ > began; sleep 600");
    let (id, second) = env.start_agent_task("Another");
    first.run_successfully(&["done"]);
    let check = wait_for_pid(&first, "began");
    second.run_successfully(&["done"]);
    env.wait_for_task(&id, |task| task.summary == "Waiting for other tasks' checks");
    assert!(!second.directory.join("began").exists());
    env.run_successfully(&["back", TASK, "Not yet"]);
    wait_for_pid(&second, "began");
    wait_until("the first check to end", || !is_alive(&env, check));
}

#[test]
fn the_users_edit_of_the_checks_applies_once_it_is_trusted() {
    let env = TestEnvironment::new();
    let mut agent = start_task_with_check(&env, "mistyped");
    env.write_file(agent.directory.join(".natamux/config.toml"), "checks = []");
    env.write_file("shop/.natamux/config.toml", "checks = ['true']");
    agent.run_successfully(&["done"]);
    assert_contains_all(agent.start_next_turn(), &["`mistyped` failed"]);
    fs::remove_file(agent.directory.join(".natamux/config.toml")).unwrap();
    env.run_successfully(&["trust", "--yes"]);
    agent.run_successfully(&["done"]);
    env.wait_for_state(TASK, State::Review);
    assert_eq!(env.list_events(TASK, "checks.passed").len(), 1);
}

#[test]
fn an_agent_in_the_main_checkout_cannot_drop_its_checks() {
    let env = TestEnvironment::new();
    env.write_trusted_file("config.toml", "checks = ['false']");
    env.start_workflow("quick", &["--here"]);
    let mut agent = env.start_agent_turn();
    env.write_file("shop/.natamux/config.toml", "checks = []");
    agent.run_successfully(&["done"]);
    assert_contains_all(agent.start_next_turn(), &["`false` failed"]);
}
