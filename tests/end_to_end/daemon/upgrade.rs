//! `natamux daemon restart`, and programs of different versions.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use crate::harness::{NATAMUX, State, TestEnvironment, expect_success, is_running, wait_until};

/// Installs a separate copy of natamux on the PATH, and returns its path.
fn install_binary(env: &TestEnvironment, name: &str) -> PathBuf {
    let (file, link) = (env.root.join(name), env.root.join("bin/natamux"));
    expect_success(env.build_command("cp").arg(NATAMUX).arg(&file).output().unwrap());
    fs::remove_file(&link).unwrap();
    symlink(&file, link).unwrap();
    file
}

#[test]
fn agents_hooks_and_clients_continue_after_the_old_binary_is_deleted() {
    let env = TestEnvironment::new();
    let old = install_binary(&env, "old");
    let (id, agent) = env.start_agent_task("Fix the cart");
    let client = env.attach_client(120, 30, &["attach", &id]);
    client.wait_for_text("Fix the cart");
    let before = env.get_daemon_status().unwrap();

    let new = install_binary(&env, "new");
    fs::remove_file(old).unwrap();
    env.run_successfully(&["daemon", "restart"]);
    let after = env.get_daemon_status().unwrap();
    assert_eq!((after.pid == before.pid, after.keeper_pid), (false, before.keeper_pid));
    let inode = |path: PathBuf| fs::metadata(path).unwrap().ino();
    assert_eq!(inode(env.get_data_path("bin/natamux")), inode(new.clone()));
    if cfg!(target_os = "linux") {
        assert_eq!(inode(format!("/proc/{}/exe", after.pid).into()), inode(new));
    }

    agent.replay_hook("PreToolUse-edit");
    client.wait_for_text("Edit src/cart.ts");
    agent.exit(4);
    assert!(env.wait_for_state(&id, State::Failed).summary.contains("status 4"));
}

#[test]
fn no_line_of_output_is_lost_or_repeated() {
    let env = TestEnvironment::new();
    let id = env.create_plain_shell();
    env.install_program("count", "n=0; until [ -e stop ]; do echo line $((n += 1)); [ $((n % 5)) = 0 ] && sleep 0.01; done; echo last");
    env.run_successfully(&["send", &id, "count"]);
    env.wait_for_output(&id, "line 9");
    for _ in 0..5 {
        env.run_successfully(&["daemon", "restart"]);
    }
    env.write_file("shop/stop", "");
    let printed = env.wait_for_output(&id, "last");
    let numbers: Vec<usize> = printed
        .lines()
        .filter_map(|line| line.strip_prefix("line "))
        .map(|n| n.parse().unwrap())
        .collect();
    assert!(
        numbers.len() > 8 && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1),
        "{printed}"
    );
}

#[test]
fn input_queued_for_a_full_terminal_is_delivered() {
    let env = TestEnvironment::new();
    let id = env.create_plain_shell();
    env.install_program("late", "stty raw -echo; echo deaf; until [ -e go ]; do sleep 0.02; done; head -c 1000000 >got; echo heard");
    env.run_successfully(&["send", &id, "late"]);
    env.wait_for_output(&id, "deaf");
    let text = "0123456789".repeat(100_000);
    env.send_raw_request(&format!(
        r#"{{"version":1,"request":{{"type":"send","task":"1","text":"{text}"}}}}"#
    ));
    env.run_successfully(&["daemon", "restart"]);
    env.write_file("shop/go", "");
    env.wait_for_output(&id, "heard");
    assert!(fs::read_to_string(env.repository.join("got")).unwrap() == text);
}

#[test]
fn tasks_continue_with_no_client_attached() {
    let env = TestEnvironment::new();
    env.write_config("checks = ['sleep 0.2']\nmax_running = 1");
    let (_, agent) = env.start_agent_task("First");
    env.run_successfully(&["new", "Second"]);
    agent.run_successfully(&["done"]);
    env.run_successfully(&["daemon", "restart"]);
    wait_until("the second agent, with no further command", || {
        fs::read_to_string(env.root.join("fake-agents/started")).unwrap().lines().count() == 2
    });
}

#[test]
fn a_client_of_another_version_gets_an_error_and_nothing_is_killed() {
    let env = TestEnvironment::new();
    let (_, agent) = env.start_agent_task("Fix the cart");
    let pid = env.get_daemon_status().unwrap().pid;
    for request in ["list", "from-the-future"] {
        let reply =
            env.send_raw_request(&format!(r#"{{"version":2,"request":{{"type":"{request}"}}}}"#));
        assert!(reply.contains("version 2") && reply.contains("daemon restart"), "{reply}");
    }
    assert!(
        env.send_raw_request(r#"{"version":2,"request":{"type":"status"}}"#)
            .contains(&pid.to_string())
    );
    assert!(is_running(agent.pid));
}

#[test]
fn a_keeper_of_another_version_is_reported_and_left_running() {
    let env = TestEnvironment::new();
    fs::create_dir(env.get_data_path("")).unwrap();
    let keeper = UnixListener::bind(env.get_data_path("keeper.sock")).unwrap();
    std::thread::spawn(move || {
        let handshake = br#"{"version":99,"pid":4321}"#;
        let frame = [&(handshake.len() as u32).to_be_bytes()[..], handshake].concat();
        keeper.incoming().flatten().for_each(|mut peer| drop(peer.write_all(&frame)));
    });
    let error_output = env.run_expecting_error(&["list"]);
    assert!(
        error_output.contains("protocol 99") && error_output.contains("kill 4321"),
        "{error_output}"
    );
    fs::remove_file(env.get_data_path("keeper.sock")).unwrap();
}

#[test]
fn a_prompt_still_waits_for_the_users_unsubmitted_input() {
    let env = TestEnvironment::new();
    let (id, mut agent) = env.start_agent_task("Fix the cart");
    agent.replay_hook("Stop");
    let mut client = env.attach_client(120, 30, &["attach", &id]);
    client.wait_for_text("Fix the cart");
    client.send_keys("half a thought");
    agent.read_input_until("half a thought");
    env.run_successfully(&["daemon", "restart"]);
    env.run_successfully(&["send", &id, "Add a test"]);
    env.wait_for_task(&id, |task| task.summary.contains("A prompt is queued"));
    assert_eq!(agent.peek_input(), b"");
    client.send_keys("\x15");
    assert_eq!(agent.read_prompt().trim(), "Add a test");
}
