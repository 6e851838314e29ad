//! SIGKILL to the daemon or the keeper.

use std::fs;
use std::process::Stdio;

use rustix::process::Signal;

use super::{crash_daemon, crash_daemon_and_run, wait_for_checkpoint};
use crate::harness::{
    State, TestEnvironment, expect_success, is_running, run_with_input, send_signal,
    wait_for_value, wait_until,
};

#[test]
fn a_shell_is_the_same_process_with_the_same_history() {
    let env = TestEnvironment::new();
    let id = env.create_plain_shell();
    let pid = env.run_in_shell(&id, "echo $$");
    env.run_successfully(&["send", &id, "seq 1000 1300"]);
    wait_for_checkpoint(&env, &id, "\n1300");
    crash_daemon(&env);
    assert!(env.run_successfully(&["capture", &id, "--history"]).contains("1000\n1001\n"));
    assert_eq!(env.run_in_shell(&id, "echo $$"), pid);
}

#[test]
fn a_client_reattaches_with_its_task_and_input_modes() {
    let env = TestEnvironment::new();
    let (first, _) = env.start_agent_task("First");
    let (id, mut agent) = env.start_agent_task("Second");
    let mut client = env.attach_client(120, 30, &["attach", &first]);
    client.wait_for_text("Second");
    client.send_prefixed_key("n");
    agent.print_output("\x1b[?1hbefore");
    client.wait_for_text("before");
    wait_for_checkpoint(&env, &id, "before");
    crash_daemon_and_run(&env, || agent.print_output(" meanwhile"));
    client.wait_for_text("before meanwhile");
    client.send_keys("\x1b[A§");
    assert_eq!(agent.read_input_until("§"), "\x1bOA§");
}

#[test]
fn a_program_is_signalled_to_repaint() {
    let env = TestEnvironment::new();
    let id = env.create_plain_shell();
    env.install_program(
        "painter",
        "trap 'echo repainted' WINCH; echo painted; while :; do sleep 0.05; done",
    );
    env.run_successfully(&["send", &id, "painter"]);
    env.wait_for_output(&id, "painted");
    crash_daemon(&env);
    env.wait_for_output(&id, "repainted");
}

#[test]
fn a_question_and_a_queued_prompt_are_restored() {
    let env = TestEnvironment::new();
    let (id, mut agent) = env.start_agent_task("Fix the cart");
    agent.replay_hook("PermissionRequest");
    env.run_successfully(&["send", &id, "Then the tests"]);
    let needs = env.get_task(&id).needs;
    // Simulates a crash before the agent's modes were saved.
    crash_daemon_and_run(&env, || drop(fs::remove_file(env.get_data_path("screens/T-0001.1"))));
    assert_eq!((needs.len(), &env.get_task(&id).needs), (1, &needs));
    assert_eq!(agent.peek_input(), b"");
    agent.replay_hook("PostToolUse");
    agent.replay_hook("Stop");
    assert_eq!(agent.read_prompt().trim(), "Then the tests");
}

#[test]
fn a_pasted_prompt_gets_its_enter_and_is_not_typed_again() {
    let env = TestEnvironment::new();
    let (id, mut agent) = env.start_agent_task("Fix the cart");
    agent.replay_hook("Stop");
    env.run_successfully(&["send", &id, "Once"]);
    agent.read_input_until("\x1b[201~");
    crash_daemon(&env);
    assert_eq!(agent.read_input_until("\r"), "\r");
    agent.replay_hook("UserPromptSubmit");
    agent.replay_hook("Stop");
    env.run_successfully(&["send", &id, "Next"]);
    assert!(!agent.read_input_until("Next").contains("Once"));
}

#[test]
fn a_prompt_that_was_stored_as_in_flight_but_never_typed_is_typed() {
    let env = TestEnvironment::new();
    let (id, mut agent) = env.start_agent_task("Fix the cart");
    agent.replay_hook("Stop");
    let (shell, status) = (env.create_plain_shell(), env.get_daemon_status().unwrap());
    // The paste is queued behind the closing of this shell, which the stopped keeper does not
    // acknowledge.
    send_signal(status.keeper_pid, Signal::STOP);
    env.run_successfully(&["cancel", &shell]);
    env.run_successfully(&["send", &id, "Late"]);
    let database = rusqlite::Connection::open(env.get_data_path("natamux.db")).unwrap();
    let mut in_flight =
        database.prepare("SELECT 1 FROM tasks WHERE record LIKE '%\"began\"%'").unwrap();
    wait_until("the prompt to be in flight", || in_flight.exists([]).unwrap());
    send_signal(status.pid, Signal::KILL);
    send_signal(status.keeper_pid, Signal::CONT);
    assert_eq!(agent.read_prompt().trim(), "Late");
}

#[test]
fn a_permission_can_still_be_answered_from_outside_the_pane() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    let mut hook = agent.build_command(&["hook", agent.id, "--wait"]);
    let payload = agent.load_payload("PermissionRequest").to_string();
    let waiting = std::thread::spawn(move || run_with_input(&mut hook, payload.as_bytes()));
    env.wait_for_task(&id, |task| !task.answerable.is_empty());
    crash_daemon(&env);
    env.wait_for_task(&id, |task| !task.answerable.is_empty());
    env.run_successfully(&["answer", &id, "--allow"]);
    assert!(expect_success(waiting.join().unwrap()).contains("allow"));
    assert_eq!(env.list_events(&id, "agent.asking").len(), 1);
}

#[test]
fn events_during_the_downtime_are_applied_once_and_in_order() {
    let env = TestEnvironment::new();
    let (working, agent) = env.start_agent_task("Works");
    let (exiting, other) = env.start_agent_task("Leaves");
    crash_daemon_and_run(&env, || {
        agent.replay_hook("PreToolUse-edit");
        agent.replay_hook("Stop");
        // Simulates a crash after the entries were applied, and before the spool was truncated.
        let spool = fs::read(env.get_data_path("spool.jsonl")).unwrap();
        fs::write(env.get_data_path("spool.jsonl"), spool.repeat(2)).unwrap();
        other.exit(3);
        wait_until("the agent to end", || !is_running(other.pid));
    });
    assert_eq!(env.get_task(&working).summary, "Finished.");
    assert_eq!(env.list_events(&working, "agent.turn-ended").len(), 1);
    assert!(env.wait_for_state(&exiting, State::Failed).summary.contains("status 3"));
}

#[test]
fn a_command_interrupted_by_a_crash_takes_effect_once() {
    let env = TestEnvironment::new();
    env.run_successfully(&["daemon", "start"]);
    let slow = env.root.join("slow");
    let hook = format!("touch {0}; while [ -e {0} ]; do sleep 0.02; done", slow.display());
    fs::create_dir_all(env.repository.join(".git/hooks")).unwrap();
    fs::rename(env.install_program("hook", &hook), env.repository.join(".git/hooks/post-checkout"))
        .unwrap();
    let mut new = env.build_command("natamux");
    let new = new.args(["new", "Only one"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    wait_until("git to be at work", || slow.exists());
    crash_daemon(&env);
    fs::remove_file(slow).unwrap();
    assert_eq!(expect_success(new.unwrap().wait_with_output().unwrap()), "T-0001");
    assert_eq!(env.list_tasks().len(), 1);
    assert!(env.wait_for_agent().directory.ends_with("T-0001"));
    assert_eq!(env.run_git(&env.repository, &["worktree", "list"]).lines().count(), 2);
}

#[test]
fn a_line_for_a_shell_is_never_typed_twice() {
    let env = TestEnvironment::new();
    let id = env.create_plain_shell();
    let send =
        r#"{"version":1,"id":"a","request":{"type":"send","task":"1","text":"echo x >>lines"}}"#;
    assert!(env.send_raw_request(send).starts_with(r#"{"ok""#));
    assert!(env.send_raw_request(send).contains("exited before it replied"));
    assert_eq!(env.run_in_shell(&id, "cat lines"), "x");
}

#[test]
fn a_running_check_is_killed_and_run_again() {
    let env = TestEnvironment::new();
    let (runs, pass) = (env.root.join("runs"), env.root.join("pass"));
    let check = format!(
        "echo $$ >>{}; until [ -e {} ]; do sleep 0.02; done",
        runs.display(),
        pass.display()
    );
    env.write_config(&format!("checks = ['{check}']"));
    let (id, agent) = env.start_agent_task("Fix the cart");
    agent.run_successfully(&["done"]);
    let run = |n| fs::read_to_string(&runs).ok()?.lines().nth(n)?.parse::<u32>().ok();
    let first = wait_for_value(|| run(0), || "the check".to_owned());
    crash_daemon(&env);
    wait_until("the first check to end, and a second", || !is_running(first) && run(1).is_some());
    env.write_file(pass, "");
    env.wait_for_state(&id, State::Review);
}

#[test]
fn a_killed_keeper_is_replaced_and_then_outlives_the_daemon() {
    let env = TestEnvironment::new();
    let id = env.create_plain_shell();
    let (pid, keeper) =
        (env.run_in_shell(&id, "echo $$"), env.get_daemon_status().unwrap().keeper_pid);
    send_signal(keeper, Signal::KILL);
    wait_until("another keeper", || env.get_daemon_status().unwrap().keeper_pid != keeper);
    crash_daemon(&env);
    assert_eq!(env.run_in_shell(&id, "echo $$"), pid);
}

#[test]
fn a_task_starts_if_the_keeper_is_killed_while_its_terminal_opens() {
    let env = TestEnvironment::new();
    let existing = env.create_plain_shell();
    let shell_pid = env.run_in_shell(&existing, "echo $$");
    let status = env.get_daemon_status().unwrap();
    send_signal(status.keeper_pid, Signal::STOP);
    let new = env.spawn_natamux(&["new", "Interrupted"]);
    // The daemon creates the pane directly before it sends the request to the keeper.
    wait_until("the second pane", || env.get_daemon_status().unwrap().terminals == 2);
    send_signal(status.keeper_pid, Signal::KILL);
    let id = expect_success(new.wait_with_output().unwrap());
    let agent = env.wait_for_agent();
    assert!(env.list_events(&id, "task.broken").is_empty());
    assert_eq!(env.get_daemon_status().unwrap().pid, status.pid);
    crash_daemon(&env);
    assert_eq!(env.run_in_shell(&existing, "echo $$"), shell_pid);
    assert!(is_running(agent.pid));
}

#[test]
fn a_corrupt_or_orphaned_checkpoint_closes_no_terminal() {
    let env = TestEnvironment::new();
    let id = env.create_plain_shell();
    let pid = env.run_in_shell(&id, "echo $$");
    crash_daemon_and_run(&env, || {
        env.write_file("data/screens/T-0001.1", "garbage");
        env.write_file("data/screens/T-0009.1", "garbage");
    });
    assert_eq!(env.run_in_shell(&id, "echo $$"), pid);
    assert!(!env.get_data_path("screens/T-0009.1").exists());
}
