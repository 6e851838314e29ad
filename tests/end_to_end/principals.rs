//! What an agent may do, and how the daemon tells it from the user.

use std::fs;

use crate::harness::{State, TestEnvironment, expect_failure, expect_success, wait_for_value};

/// Runs natamux with none of an agent's variables, and appends its exit status to `~/statuses`.
const DISGUISED: &str = r#"env -i HOME="$HOME" NATAMUX_DATA_DIR="$NATAMUX_DATA_DIR" PATH="$PATH" \
    sh -c 'natamux cancel 1 2>>~/errors; echo $? >>~/statuses'"#;

fn wait_for_statuses(env: &TestEnvironment, count: usize) -> String {
    let read = || fs::read_to_string(env.root.join("home/statuses")).unwrap_or_default();
    wait_for_value(|| Some(read()).filter(|statuses| statuses.lines().count() == count), read)
}

#[test]
fn an_agent_cannot_control_other_tasks_or_the_daemon() {
    let env = TestEnvironment::new();
    let shell = env.create_plain_shell();
    let (own, agent) = env.start_agent_task("Fix the cart");
    let commands: [&[&str]; 8] = [
        &["send", &shell, "natamux land 2"],
        &["cancel", &shell],
        &["cancel", &own],
        &["start", "--all-failed"],
        &["rename", &shell, "Renamed"],
        &["done", "--task", &shell],
        &["daemon", "stop"],
        &["daemon", "restart"],
    ];
    for command in commands {
        assert!(
            expect_failure(agent.run_natamux(command)).contains("cannot be run by an agent"),
            "{command:?}"
        );
    }
    for command in [&["list"][..], &["capture", &shell], &["diff", &own], &["rename", &own, "Cart"]]
    {
        agent.run_successfully(command);
    }
    assert_eq!(env.get_task(&shell).state, State::Running);
}

#[test]
fn clearing_the_environment_makes_no_agent_or_check_the_user() {
    let env = TestEnvironment::new();
    let shell = env.create_plain_shell();
    let check = env.install_program("check", &format!("exec {DISGUISED}"));
    // The second call is orphaned, so only its session links it to the agent.
    let script = format!(
        "{DISGUISED}\n( (until test -e ~/go; do sleep 0.02; done; exec {DISGUISED}) & )\ntouch ~/go; natamux done; cat"
    );
    let program = env.install_program("plain", &script);
    env.write_config(&format!(
        "checks = ['exec {}']\n[agents.plain]\ncommand = '{}'\nprompt = ['{{prompt}}']",
        check.display(),
        program.display()
    ));
    env.run_successfully(&["new", "Work", "--agent", "plain"]);
    assert_eq!(wait_for_statuses(&env, 3), "1\n1\n1\n");
    assert_eq!(env.run_in_main("grep -c 'cannot be run by an agent' ~/errors"), "3");

    env.run_successfully(&["send", &shell, "natamux cancel 2"]);
    env.wait_for_state("2", State::Cancelled);
}

#[test]
fn an_agents_new_task_is_a_subtask_that_it_can_prompt_and_land_on_its_own_branch() {
    let env = TestEnvironment::new();
    let (parent, agent) = env.start_agent_task("Fix the cart");
    let subtask = expect_success(
        agent.build_command(&["new", "Help"]).env("INJECTED", "1").output().unwrap(),
    );
    let mut helper = env.wait_for_agent();
    assert!(!helper.environment.contains_key("INJECTED"));
    assert_eq!(env.get_task(&subtask).parent.unwrap().to_string(), parent);
    helper.replay_hook("SessionStart");
    helper.replay_hook("UserPromptSubmit");
    helper.replay_hook("PermissionRequest");
    helper.replay_hook("Notification-permission");
    env.wait_for_state(&subtask, State::NeedsInput);
    assert!(
        expect_failure(agent.run_natamux(&["answer", &subtask, "--allow"]))
            .contains("cannot answer a dialog")
    );
    helper.replay_hook("PostToolUse");
    helper.replay_hook("Stop");

    agent.run_successfully(&["send", &subtask, "Add a file"]);
    assert!(
        helper
            .read_prompt()
            .trim_end()
            .ends_with("the agent of T-0001, not from the user:\n> Add a file")
    );
    helper.replay_hook("UserPromptSubmit");
    env.submit_stage(&subtask, &helper, "echo 1 >added");
    assert_eq!(
        env.list_events(&subtask, "agent.prompt").last().unwrap().event.data["by_person"],
        false
    );
    assert!(
        expect_failure(helper.run_natamux(&["cancel", &parent]))
            .contains("cannot be run by an agent")
    );
    assert!(
        expect_failure(agent.run_natamux(&["land", &subtask, "--onto", "main"]))
            .contains("its own branch")
    );
    agent.run_successfully(&["land", &subtask]);
    assert!(agent.directory.join("added").exists());
    assert_eq!(env.list_commit_subjects(), "Start");

    let shell = agent.run_successfully(&["new", "Shell", "--agent", "shell"]);
    assert!(
        expect_failure(agent.run_natamux(&["send", &shell, "natamux land 1"]))
            .contains("cannot type")
    );
}

#[test]
fn the_notification_command_counts_as_the_user() {
    let env = TestEnvironment::new();
    env.write_config("notify_command = 'natamux snooze $NATAMUX_TASKS; echo $? >>~/statuses'");
    env.create_task_in_review("Fix the cart", "true");
    assert_eq!(wait_for_statuses(&env, 1), "0\n");
}
