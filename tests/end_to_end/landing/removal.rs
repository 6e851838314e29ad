//! Removing and restoring tasks.

use super::BLOCKING_SCRIPT;
use crate::harness::{State, TestEnvironment, expect_success};

const WORKTREE_STATE: &str =
    "git log --format=%H; git status --porcelain; git diff; git diff --cached
    cat new .env .natamux/sessions/*/notes.md";

#[test]
fn a_restored_task_has_its_files_its_documents_its_state_and_its_conversation() {
    let env = TestEnvironment::new();
    let (id, agent) = env.create_task_in_review(
        "Fix the cart",
        "printf '.env\\nnode_modules\\n' >.gitignore; git add .gitignore; git commit -qm Ignore
         echo staged >cart.txt; git add cart.txt; echo unstaged >>cart.txt; echo new >new
         echo secret >.env; mkdir node_modules; touch node_modules/.package-lock.json
         echo thoughts >.natamux/sessions/T-0001/notes.md",
    );
    let before = env.run_script(&agent.directory, WORKTREE_STATE);
    assert!(env.run_expecting_error(&["restore", &id]).contains("has not been removed"));
    assert!(env.run_successfully(&["remove", &id]).contains("cache directories: node_modules"));
    assert!(!agent.directory.exists() && env.list_tasks().is_empty() && env.get_task(&id).removed);
    assert_eq!(env.run_in_main("git branch; git gc -q --prune=now"), "* main");
    assert!(env.run_expecting_error(&["diff", &id]).contains("natamux restore T-0001"));

    env.run_successfully(&["daemon", "restart"]);
    env.run_successfully(&["restore", &id]);
    assert_eq!(env.run_script(&agent.directory, WORKTREE_STATE), before);
    assert!(env.wait_for_agent().arguments.iter().any(|word| word.ends_with(&agent.conversation)));
    assert_eq!(env.list_tasks()[0].state, State::Review);
    env.run_successfully(&["land", &id]);
}

#[test]
fn a_directory_that_natamux_did_not_create_is_left_unchanged() {
    let env = TestEnvironment::new();
    let (id, _) = env.create_edited_task(&["--here"], "echo mine >new; echo edited >cart.txt");
    env.run_successfully(&["remove", &id]);
    assert_eq!(env.run_in_main("cat new cart.txt"), "mine\nedited");
    assert!(env.list_tasks().is_empty());
}

#[test]
fn a_locked_worktree_stops_the_removal_and_the_task_continues() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    env.run_script(&agent.directory, "git worktree lock --reason 'on a stick' .");
    assert!(env.run_expecting_error(&["remove", &id]).contains("locked: on a stick"));
    assert_eq!(env.list_events(&id, "agent.launched").len(), 1);
    assert_eq!(env.get_task(&id).state, State::Running);
}

#[test]
fn two_workspaces_keep_separate_saved_work() {
    let mut env = TestEnvironment::new();
    let directories = ["data-2", "data"].map(|data| {
        env.set_variable("NATAMUX_DATA_DIR", env.root.join(data));
        let (id, directory) = env.create_edited_task(&[], &format!("echo {data} >new"));
        env.run_successfully(&["remove", &id]);
        env.run_successfully(&["daemon", "stop"]);
        (data, directory)
    });
    for (data, directory) in directories {
        env.set_variable("NATAMUX_DATA_DIR", env.root.join(data));
        env.run_successfully(&["restore", "1"]);
        env.run_successfully(&["daemon", "stop"]);
        assert_eq!(env.run_script(&directory, "cat new"), data);
    }
}

#[test]
fn the_workspace_removes_and_undoes() {
    let env = TestEnvironment::new();
    let (id, directory) = env.create_edited_task(&[], "echo precious >new");
    let mut client = env.attach_client(130, 40, &["attach", &id]);
    client.wait_for_text("T-0001 Work");
    client.send_prefixed_key("X");
    client.wait_for_text("Remove T-0001?");
    client.send_keys("y");
    client.wait_for_text("Removed T-0001");
    assert!(!directory.exists());
    client.send_prefixed_key("u");
    client.wait_for_text("Restored T-0001");
    env.run_successfully(&["send", &id, "cat new"]);
    env.wait_for_output(&id, "precious");
}

#[test]
fn a_restored_worktree_is_set_up_before_its_agent_resumes() {
    let env = TestEnvironment::new();
    env.run_in_main(
        "printf '.env\\nbuild\\nnode_modules\\n' >.gitignore; git add .; git commit -qm Ignore
        echo shared >.env; mkdir build; echo key >build/key",
    );
    let settings = |setup: &str| format!("copy = ['.env', 'build']\nsetup = '{setup}'");
    env.write_config(&settings("mkdir node_modules"));
    let (id, agent) = env.create_task_in_review("Fix the cart", "echo own >.env; rm build/key");
    env.run_successfully(&["remove", &id]);

    env.write_config(&settings(&format!("{BLOCKING_SCRIPT}; mkdir node_modules")));
    let restore = env.spawn_natamux(&["restore", &id]);
    env.wait_for_blocked_script();
    assert!(env.list_tasks()[0].summary.starts_with("Setting up"));
    for command in [&["cancel", &id][..], &["done", "--task", &id]] {
        assert!(env.run_expecting_error(command).contains("being restored"));
    }
    env.run_successfully(&["daemon", "restart"]);
    assert_eq!(env.list_events(&id, "agent.launched").len(), 1);
    env.unblock_script();
    expect_success(restore.wait_with_output().unwrap());
    assert_eq!(
        env.run_script(&agent.directory, "ls -A node_modules; cat .env build/key"),
        "own\nkey"
    );
    assert!(env.wait_for_agent().arguments.iter().any(|word| word.ends_with(&agent.conversation)));
    assert_eq!(env.get_task(&id).state, State::Review);
}

#[test]
fn a_failing_or_untrusted_setup_does_not_prevent_a_restore() {
    let env = TestEnvironment::new();
    let (id, directory) = env.create_edited_task(&[], "echo precious >new");
    env.write_file("shop/.natamux/config.toml", "setup = 'touch ~/ran; echo no network; false'");
    for (error_output, has_run) in [("natamux trust", false), ("no network", true)] {
        env.run_successfully(&["remove", &id]);
        assert!(env.run_expecting_error(&["restore", &id]).contains(error_output));
        assert_eq!(env.root.join("home/ran").exists(), has_run);
        assert_eq!(env.run_script(&directory, "cat new"), "precious");
        env.run_successfully(&["trust", "--yes"]);
    }
    assert_eq!(env.get_task(&id).state, State::Running);
}

#[test]
fn a_shell_in_the_worktree_is_relocated_to_the_main_checkout() {
    let env = TestEnvironment::new();
    let (id, directory) = env.create_edited_task(&[], "echo 5 >cart.txt");
    let shell = env.run_script(&directory, "natamux new Look --agent shell --here");
    env.run_successfully(&[
        "send",
        &shell,
        &format!("kept=yes; natamux land {id} && natamux remove {id}"),
    ]);
    env.wait_for_output(&shell, " cd /");
    env.run_successfully(&["send", &shell, "echo $kept $(cat cart.txt)"]);
    env.wait_for_output(&shell, "yes 5");
    assert_eq!(env.get_task(&shell).directory, env.repository);
}

#[test]
fn another_tasks_agent_in_the_worktree_stops_the_removal() {
    let env = TestEnvironment::new();
    let (id, directory) = env.create_edited_task(&[], "true");
    let other_task = env.run_script(&directory, "natamux new Help --here");
    assert!(
        env.run_expecting_error(&["remove", &id])
            .contains("T-0002 works in the worktree of T-0001")
    );
    env.run_successfully(&["cancel", &other_task]);
    env.run_successfully(&["remove", &id]);
}

#[test]
fn a_restored_agent_with_no_conversation_shows_how_to_start_it() {
    let env = TestEnvironment::new();
    let script = "test -e ~/ran && echo second run || { touch ~/ran; natamux done; }; cat";
    let program = env.install_program("plain", script);
    let agent = format!("command = '{}'\nprompt = ['{{prompt}}']", program.display());
    env.write_config(&format!("[agents.plain]\n{agent}"));
    let id = env.run_successfully(&["new", "Fix the cart", "--agent", "plain"]);
    env.wait_for_state(&id, State::Review);
    env.run_successfully(&["remove", &id]);
    env.run_successfully(&["restore", &id]);
    let mut client = env.attach_client(130, 40, &["attach", &id]);
    client.wait_for_text("T-0001 Fix the cart");
    client.send_keys("x");
    client.wait_for_text("No program is running in this pane. Ctrl+B r starts the agent.");
    client.send_prefixed_key("r");
    client.wait_for_text("second run");
}
