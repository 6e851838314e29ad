//! How a daemon starts, and what it must not inherit from its parent.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use natamux::protocol::DaemonStatus;

use crate::harness::{State, TestEnvironment, expect_success, is_running, wait_until};

#[test]
fn concurrent_commands_start_one_daemon_over_a_stale_socket() {
    let env = TestEnvironment::new();
    fs::create_dir(env.get_data_path("")).unwrap();
    for socket in ["daemon.sock", "keeper.sock"] {
        UnixListener::bind(env.get_data_path(socket)).unwrap();
    }
    let script = "natamux list && natamux daemon status --json";
    let start =
        || env.build_command("sh").args(["-c", script]).stdout(Stdio::piped()).spawn().unwrap();
    let daemons = BTreeSet::from([(); 8].map(|()| start()).map(|command| {
        let status = expect_success(command.wait_with_output().unwrap());
        serde_json::from_str::<DaemonStatus>(&status).unwrap().pid
    }));
    assert_eq!(daemons.len(), 1);
}

#[test]
fn a_hundred_terminals_open_and_inherit_a_low_descriptor_limit() {
    let env = TestEnvironment::new();
    let start = "ulimit -Sn 256 && natamux daemon start";
    expect_success(env.build_command("sh").args(["-c", start]).output().unwrap());
    let shells = Vec::from_iter((0..100).map(|_| env.create_plain_shell()));
    super::crash_daemon(&env);
    assert_eq!(env.get_daemon_status().unwrap().terminals, 100);
    assert_eq!(env.run_in_shell(&shells[99], "ulimit -Sn"), "256");
    assert_eq!(env.run_in_shell(&env.create_plain_shell(), "ulimit -Sn"), "256");
}

#[test]
fn terminals_inherit_nothing_of_an_agent_or_of_tmux() {
    let mut env = TestEnvironment::new();
    let names = ["CLAUDECODE", "CLAUDE_CODE_CHILD_SESSION", "TMUX", "GIT_DIR"];
    names.iter().for_each(|name| env.set_variable(name, "/nowhere"));
    env.run_successfully(&["new", "Fix the cart"]);
    let agent = env.wait_for_agent();
    assert!(!names.iter().any(|name| agent.environment.contains_key(*name)));
    assert_eq!(env.run_in_shell(&env.create_plain_shell(), "env | grep -c =/nowhere"), "0");
}

#[test]
fn the_daemon_holds_no_pipe_of_the_command_that_started_it() {
    let env = TestEnvironment::new();
    let mut command = env.build_command("sh");
    let mut piped =
        command.args(["-c", "natamux daemon start 7>&1 | cat >/dev/null"]).spawn().unwrap();
    wait_until("the pipe to close", || piped.try_wait().unwrap().is_some());
}

#[test]
fn agents_and_checks_get_the_callers_path_even_after_a_crash() {
    let mut env = TestEnvironment::new();
    env.write_config("checks = ['managed-tool']");
    env.run_successfully(&["daemon", "start"]);
    let managed = env.root.join("managed");
    fs::create_dir(&managed).unwrap();
    for program in [env.install_program("managed-tool", "true"), env.root.join("bin/claude")] {
        fs::rename(&program, managed.join(program.file_name().unwrap())).unwrap();
    }
    env.set_variable("PATH", format!("{}:{}/bin", managed.display(), env.root.display()));
    env.set_variable("SECRET", "never-on-disk");
    let (id, agent) = env.start_agent_task("Fix the cart");
    super::crash_daemon(&env);
    agent.run_successfully(&["done"]);
    env.wait_for_state(&id, State::Review);
    let found = env
        .build_command("grep")
        .args(["-rl", "-D", "skip", "never-on-disk"])
        .arg(env.get_data_path(""))
        .output();
    assert_eq!(found.unwrap().stdout, b"");
}

#[test]
fn after_a_new_login_old_terminals_reach_its_ssh_agent_and_new_ones_its_display() {
    let mut env = TestEnvironment::new();
    env.set_variable("SSH_AUTH_SOCK", env.write_file("first-agent", "first"));
    env.set_variable("DISPLAY", ":10");
    let id = env.create_plain_shell();
    assert_eq!(env.run_in_shell(&id, "cat $SSH_AUTH_SOCK"), "first");

    env.set_variable("SSH_AUTH_SOCK", env.write_file("second-agent", "second"));
    env.set_variable("DISPLAY", ":11");
    let mut client = env.attach_client(120, 30, &["attach", &id]);
    client.wait_for_text("first");
    assert_eq!(env.run_in_shell(&id, "cat $SSH_AUTH_SOCK"), "second");
    client.send_prefixed_key("t");
    wait_until("a new shell", || env.run_natamux(&["send", "2", "true"]).status.success());
    assert_eq!(env.run_in_shell("2", "echo $DISPLAY"), ":11");
}

#[test]
fn all_processes_exit_once_the_data_directory_is_deleted() {
    let env = TestEnvironment::new();
    let shell = env.run_in_shell(&env.create_plain_shell(), "echo $$").parse().unwrap();
    let status = env.get_daemon_status().unwrap();
    wait_until("the directory to be deleted", || fs::remove_dir_all(env.get_data_path("")).is_ok());
    wait_until("all to end", || {
        ![status.pid, status.keeper_pid, shell].into_iter().any(is_running)
    });
    assert!(!env.get_data_path("").exists());
}
