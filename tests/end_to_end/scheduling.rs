//! Many tasks at once: their scheduling, their worktrees, and the resources that they share.

use std::path::PathBuf;

use natamux::protocol::Overlap;
use natamux::store::Store;
use natamux::task::Timestamp;

use crate::harness::{State, TestEnvironment};
use crate::landing::BLOCKING_SCRIPT;

/// Creates a task that is done, with the changes of `script` committed on its branch.
fn create_approved_task(env: &TestEnvironment, title: &str, script: &str) -> String {
    let (id, _agent) = env.create_task_in_review(title, script);
    env.run_successfully(&["approve", &id]);
    id
}

fn create_dependent_task(env: &TestEnvironment, parents: &str, script: &str) -> (String, PathBuf) {
    env.create_edited_task(&["--after", parents], script)
}

fn open_store(env: &TestEnvironment) -> Store {
    Store::open(&env.root.join("data/natamux.db")).unwrap()
}

#[test]
fn a_worktree_is_ready_before_its_agent_starts() {
    let env = TestEnvironment::new();
    env.run_in_main("echo .env >.gitignore; echo secret >.env");
    let setup = format!("echo port $NATAMUX_PORT $(cat .env); {BLOCKING_SCRIPT}");
    env.write_config(&format!("copy = ['.env']\nsetup = '{setup}'"));
    let id = env.run_successfully(&["new", "Serve"]);
    env.wait_for_output(&id, "port 20010 secret");
    assert!(env.list_events(&id, "agent.launched").is_empty());
    env.unblock_script();
    let agent = env.wait_for_agent();
    assert_eq!(agent.environment["NATAMUX_PORT"], "20010");
    assert_eq!(env.run_successfully(&["diff", &id]), "");
}

#[test]
fn active_tasks_never_share_ports() {
    let env = TestEnvironment::new();
    let (_, first) = env.start_agent_task("First");
    open_store(&env).set_metadata("last task", &1200).unwrap();
    let (id, later) = env.start_agent_task("Later");
    assert_eq!(id, "T-1201");
    assert_eq!([first, later].map(|it| it.environment["NATAMUX_PORT"].clone()), ["20010", "20020"]);
}

#[test]
fn tasks_wait_for_a_slot_in_order() {
    let env = TestEnvironment::new();
    env.write_config("max_running = 1");
    let (first, agent) = env.start_agent_task("First");
    let [second, third] = ["Second", "Third"].map(|title| env.run_successfully(&["new", title]));
    let (shell, _) = env.create_edited_task(&["--here"], "true");
    let states = || [&second, &third, &shell].map(|id| env.get_task(id).state);
    assert_eq!(states(), [State::Ready, State::Ready, State::Running]);
    env.submit_stage(&first, &agent, "true");
    assert_eq!(states(), [State::Running, State::Ready, State::Running]);
    env.run_successfully(&["cancel", &second]);
    assert_eq!(env.get_task(&third).state, State::Running);
}

#[test]
fn the_queue_pauses_on_an_invalid_config_and_applies_a_new_limit() {
    let env = TestEnvironment::new();
    env.write_config("max_running = 1");
    let _first = env.start_agent_task("First");
    let [second, third] = ["Second", "Third"].map(|title| env.run_successfully(&["new", title]));
    env.write_config("max_runing = 2");
    env.wait_for_task(&second, |task| task.summary.contains("Unknown key `max_runing`"));
    env.write_config("max_running = 2");
    env.wait_for_state(&second, State::Running);
    assert_eq!(env.get_task(&third).state, State::Ready);
}

#[test]
fn a_task_starts_after_another_with_its_work() {
    let env = TestEnvironment::new();
    let (parent, agent) = env.start_agent_task("Parent");
    assert!(env.run_expecting_error(&["new", "Itself", "--after", "2"]).contains("no task T-0002"));
    let child = env.run_successfully(&["new", "Child", "--after", &parent]);
    assert_eq!(env.get_task(&child).summary, "After T-0001");
    env.run_successfully(&["remove", &parent]);
    assert_eq!(env.get_task(&child).state, State::Blocked);
    env.run_successfully(&["restore", &parent]);
    assert_eq!(env.get_task(&child).state, State::Ready);
    let resumed = env.wait_for_agent();
    env.submit_stage(&parent, &resumed, "echo uncommitted >parent");
    env.run_successfully(&["skip", &parent]);
    let child_agent = env.wait_for_agent();
    assert_ne!(child_agent.directory, agent.directory);
    assert_eq!(env.run_script(&child_agent.directory, "cat parent"), "uncommitted");
    assert_eq!(env.run_successfully(&["diff", &child]), "");
}

#[test]
fn a_chain_lands_each_change_once_in_either_order() {
    for parent_first in [true, false] {
        let env = TestEnvironment::new();
        let parent = create_approved_task(&env, "Parent", "echo parent >>cart.txt");
        let (child, _) = create_dependent_task(&env, &parent, "echo child >>cart.txt");
        let order = if parent_first { [&parent, &child] } else { [&child, &parent] };
        order.iter().for_each(|id| drop(env.run_successfully(&["land", id])));
        assert_eq!(env.list_commit_subjects(), "Work\nParent\nStart");
        assert_eq!(env.run_in_main("cat cart.txt"), "total = 0\nparent\nchild");
    }
}

#[test]
fn a_task_can_depend_on_landed_removed_and_unlanded_tasks() {
    let env = TestEnvironment::new();
    let [a, _, _] =
        ["a", "b", "c"].map(|it| create_approved_task(&env, it, &format!("echo {it} >{it}")));
    env.run_successfully(&["land", &a]);
    env.run_in_main("echo rewritten >a; git commit -qam Rewrite");
    env.run_successfully(&["remove", &a]);
    env.run_successfully(&["remove", "3"]);
    let (child, directory) = create_dependent_task(&env, "1,2,3", "echo d >d");
    assert_eq!(env.run_script(&directory, "cat a b c"), "rewritten\nb\nc");
    assert!(env.run_expecting_error(&["land", &child]).contains("natamux restore T-0003"));
    env.run_successfully(&["restore", "3"]);
    env.run_successfully(&["land", &child]);
    assert_eq!(env.list_commit_subjects(), "Work\nc\nb\nRewrite\na\nStart");
}

#[test]
fn conflicting_dependencies_block_the_dependent_task() {
    let env = TestEnvironment::new();
    ["a", "b"]
        .iter()
        .for_each(|it| drop(create_approved_task(&env, it, &format!("echo {it} >cart.txt"))));
    let child = env.run_successfully(&["new", "Child", "--after", "1,2"]);
    assert!(env.wait_for_state(&child, State::Blocked).summary.contains("conflict in cart.txt"));
}

#[test]
fn tasks_that_edit_the_same_file_are_flagged_while_both_are_active() {
    let env = TestEnvironment::new();
    let [one, two, unrelated] = ["cart.txt", "cart.txt", "other"].map(|file| {
        let (id, _) = env.create_edited_task(&[], "true");
        env.run_successfully(&["send", &id, &format!("echo {id} >{file}")]);
        env.wait_for_task(&id, |task| task.changes.is_some_and(|changes| changes.files == 1))
    });
    for (own, other) in [(&one, &two), (&two, &one)] {
        let overlap = Overlap { task: other.id, files: vec!["cart.txt".to_owned()] };
        assert_eq!(env.get_task(&own.id.to_string()).overlaps, [overlap]);
    }
    assert_eq!(unrelated.overlaps, []);
    env.run_successfully(&["cancel", "2"]);
    env.wait_for_task("1", |task| task.overlaps.is_empty());
}

#[test]
fn one_request_goes_to_several_agents_and_the_best_is_kept() {
    let env = TestEnvironment::new();
    assert_eq!(
        env.run_successfully(&["new", "Speed", "--agent", "claude-code,codex"]),
        "T-0001\nT-0002"
    );
    for agent in [env.wait_for_agent(), env.wait_for_agent()] {
        env.run_script(&agent.directory, &format!("echo {} >cart.txt", agent.id));
        agent.run_successfully(&["done"]);
    }
    let compared = env.run_successfully(&["compare", "2"]);
    assert!(compared.contains("T-0001  claude-code  review") && compared.contains("T-0002  codex"));
    assert_eq!(compared.matches("cart.txt").count(), 2);
    env.run_successfully(&["keep", "2"]);
    assert!(env.get_task("1").removed);
    env.run_successfully(&["land", "2"]);
    assert_eq!(env.run_in_main("cat cart.txt"), "codex");
}

#[test]
fn changes_while_detached_are_summarized_and_repositories_are_grouped() {
    let mut env = TestEnvironment::new();
    create_approved_task(&env, "Finished", "touch a");
    let _waiting = env.create_task_in_review("Waiting", "touch b");
    env.run_in_main("git clone -q . ../blog");
    env.repository = env.root.join("blog");
    let (failed, agent) = env.start_agent_task("Failed");
    agent.replay_hook("StopFailure-429");
    env.wait_for_state(&failed, State::Failed);
    open_store(&env).set_metadata("last seen", &Timestamp(1)).unwrap();
    let screen =
        env.attach_client(130, 40, &[]).wait_for_text("away: 1 finished, 1 failed, 1 waiting");
    let sidebar: Vec<String> = screen.lines().map(|row| row.chars().take(20).collect()).collect();
    let tasks =
        sidebar.iter().skip_while(|row| !row.contains("Tasks")).cloned().collect::<String>();
    let positions = ["blog", "T-0003", "shop", "T-0002"].map(|it| tasks.find(it).unwrap());
    assert!(positions.is_sorted(), "{screen}");
}
