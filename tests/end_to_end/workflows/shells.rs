//! Tasks whose agent is a shell, which the user drives through a workflow manually.

use super::turns::GROUP;
use super::{PASSING_REVIEW, TASK, assert_contains_all};
use crate::harness::{State, TestEnvironment, wait_until};

#[test]
fn the_user_completes_every_stage_from_outside_the_pane() {
    for flags in [&["--agent", "shell"][..], &["--agent", "shell", "--here"]] {
        let env = TestEnvironment::new();
        env.write_trusted_file("config.toml", "checks = ['echo the sum is wrong; test -e fixed']");
        env.start_workflow("standard", flags);
        let task = env.get_task(TASK);
        let (session, done) = (task.session_dir.unwrap(), ["done", "--task", TASK]);
        env.write_file(session.join("04_planning/plan.md"), "Round once.");
        env.run_successfully(&done);
        env.run_successfully(&["approve", TASK]);
        env.run_successfully(&done);
        env.wait_for_task(TASK, |task| task.progress.as_ref().unwrap().last_check.is_some());
        for command in ["show", "why"] {
            assert_contains_all(
                env.run_successfully(&[command, TASK]),
                &["The last check failed", "\n  the sum is wrong"],
            );
        }
        assert!(!env.run_successfully(&["capture", TASK, "--history"]).contains("natamux done"));

        env.write_file(task.directory.join("fixed"), "");
        env.run_successfully(&done);
        env.wait_for_stage("agent_review", State::Running);
        assert_contains_all(
            env.run_expecting_error(&["done", "--task", TASK, "--stage", "implement"]),
            &["No agent is assigned"],
        );
        env.write_file(session.join("07_review/review_logic.yaml"), PASSING_REVIEW);
        env.run_successfully(&["done", "--task", TASK, "--stage", "agent_review"]);
        env.wait_for_stage("review", State::Review);
    }
}

#[test]
fn a_shell_of_a_group_is_identified_by_its_terminal_and_stays_open_while_in_use() {
    let env = TestEnvironment::new();
    env.write_trusted_file("workflows/own.toml", GROUP);
    env.start_workflow("own", &["--agent", "shell"]);
    env.run_successfully(&["send", TASK, "--terminal", "1", "natamux done; cat"]);
    wait_until("one to be done", || env.list_event_values("attempt.done", "stage") == ["left"]);
    env.run_successfully(&["send", TASK, "--terminal", "2", "natamux done"]);
    env.wait_for_stage("look", State::Review);
    let task = env.wait_for_task(TASK, |task| task.terminals.len() == 1);
    assert_eq!(task.terminals[0].number.0, 1);
}

#[test]
fn a_plain_shell_leaves_no_files() {
    let env = TestEnvironment::new();
    env.run_successfully(&["new", "Look around", "--agent", "shell", "--here"]);
    env.run_successfully(&["done", "--task", TASK]);
    env.run_successfully(&["approve", TASK]);
    assert_eq!(env.get_task(TASK).state, State::Done);
    assert!(!env.repository.join(".natamux").exists());
}
