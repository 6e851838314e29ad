//! Which processes `remove` and `cancel` terminate, and which they leave running.

use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::Signal;

use crate::daemon::crash_daemon;
use crate::harness::{
    State, TestEnvironment, expect_success, find_program, is_running, send_signal, wait_for_value,
    wait_until,
};

/// Writes its pid to `~/$1.pid`, and runs until the test's directory is deleted.
const SERVER: &str = r#"echo $$ >~/"$1.pid"; while test -d ~; do sleep 0.05; done"#;
const SAVE_ON_HANGUP: &str = "trap 'trap \"\" HUP; sleep 0.5 && echo saved >late; exit' HUP";

fn create_environment() -> TestEnvironment {
    let env = TestEnvironment::new();
    env.install_program("server", SERVER);
    env.install_program("stubborn", &format!("trap '' HUP TERM; {SERVER}"));
    env
}

fn link_program(env: &TestEnvironment, name: &str) {
    symlink(find_program(name).unwrap(), env.root.join("bin").join(name)).unwrap();
}

#[track_caller]
fn wait_for_pid(env: &TestEnvironment, name: &str) -> u32 {
    let path = env.root.join(format!("home/{name}.pid"));
    wait_for_value(
        || fs::read_to_string(&path).ok()?.trim().parse().ok(),
        || format!("{name} to start"),
    )
}

/// Types `line` as soon as the task's shell has started.
#[track_caller]
fn send_line(env: &TestEnvironment, id: &str, line: &str) {
    wait_until("the shell to start", || env.run_natamux(&["send", id, line]).status.success());
}

/// Starts a task whose agent runs `script`.
fn start_agent(env: &TestEnvironment, script: &str) -> String {
    let program = env.install_program("scripted", script);
    let agent = format!("command = '{}'\nprompt = ['{{prompt}}']", program.display());
    env.write_config(&format!("[agents.scripted]\n{agent}"));
    env.run_successfully(&["new", "Work", "--agent", "scripted"])
}

#[test]
fn a_file_written_after_sighup_is_saved() {
    let env = create_environment();
    env.install_program("writer", &format!("{SAVE_ON_HANGUP}; {SERVER}"));
    let (shell_task, _) = env.create_edited_task(&[], "true");
    send_line(&env, &shell_task, "writer user");
    let agent_task = start_agent(&env, "exec writer agent");
    for (id, name) in [(shell_task, "user"), (agent_task, "agent")] {
        let (pid, directory) = (wait_for_pid(&env, name), env.get_task(&id).directory);
        assert!(!env.run_successfully(&["remove", &id]).contains("Left running"));
        assert!(!is_running(pid) && !directory.exists());
        env.run_natamux(&["restore", &id]);
        assert_eq!(env.run_script(&directory, "cat late"), "saved");
    }
}

#[test]
fn a_setup_server_is_terminated_only_with_its_own_task() {
    let mut env = create_environment();
    env.write_config("setup = 'server ${NATAMUX_DATA_DIR##*/}-$NATAMUX_TASK_ID &'");
    env.set_variable("NATAMUX_DATA_DIR", env.root.join("other"));
    send_line(&env, &env.create_edited_task(&[], "true").0, "true");
    let other_directory_pid = wait_for_pid(&env, "other-T-0001");
    env.run_successfully(&["daemon", "stop"]);
    env.set_variable("NATAMUX_DATA_DIR", env.root.join("data"));
    let (id, _) = env.create_edited_task(&[], "true");
    // Its client has the variables of the first task.
    send_line(&env, &id, "natamux new Other --agent shell");
    let [pid, other_task_pid] = ["data-T-0001", "data-T-0002"].map(|it| wait_for_pid(&env, it));
    send_line(&env, "2", "true");
    env.run_successfully(&["cancel", &id]);
    crash_daemon(&env);
    assert!(is_running(pid));
    env.run_successfully(&["remove", &id]);
    assert!(!is_running(pid));
    assert!(is_running(other_task_pid) && is_running(other_directory_pid));
}

#[test]
#[ignore = "needs setsid"]
fn detached_children_of_an_agent_are_terminated_even_if_the_daemon_is_killed() {
    let env = create_environment();
    link_program(&env, "setsid");
    let script = "setsid -f server session
        setsid -f sh -c 'server forked &'
        setsid -f sh -c 'env -i HOME=$HOME PATH=$PATH stubborn unmarked; :'
        setsid -f stubborn stubborn
        exec server agent";
    let id = start_agent(&env, script);
    let [agent, session, forked, stubborn] =
        ["agent", "session", "forked", "stubborn"].map(|it| wait_for_pid(&env, it));
    let unmarked = wait_for_pid(&env, "unmarked");
    env.run_successfully(&["remove", &id]);
    assert_eq!([agent, session, forked, stubborn, unmarked].map(is_running), [false; 5]);

    let id = start_agent(&env, "setsid -f stubborn second; exec server second-agent");
    let [stubborn, agent] = ["second", "second-agent"].map(|it| wait_for_pid(&env, it));
    let removal = env.spawn_natamux(&["remove", &id]);
    wait_until("the agent to exit", || !is_running(agent));
    crash_daemon(&env);
    expect_success(removal.wait_with_output().unwrap());
    assert!(!is_running(stubborn));
}

#[test]
#[ignore = "needs bash, dash, setsid and nohup"]
fn background_jobs_are_terminated_and_detached_programs_are_reported() {
    for (shell, detach) in [("dash", "(server c &);"), ("bash", "server c & disown;")] {
        let mut env = create_environment();
        link_program(&env, "setsid");
        link_program(&env, "nohup");
        env.set_variable("SHELL", env.root.join("bin").join(shell));
        let (id, _) = env.create_edited_task(&[], "true");
        let line = format!("setsid -f server a; nohup server b >/dev/null & {detach} server job &");
        send_line(&env, &id, &line);
        let [job, detached @ ..] = ["job", "a", "b", "c"].map(|it| wait_for_pid(&env, it));
        let output = env.run_successfully(&["remove", &id]);
        assert!(!is_running(job), "{shell}: {output}");
        for pid in detached {
            assert!(is_running(pid), "{shell}: {output}");
            assert!(output.contains(&format!("server (pid {pid})")), "{shell}: {output}");
        }
    }
}

#[test]
#[ignore = "needs tmux"]
fn a_tmux_server_that_an_agent_started_is_named_and_left_running() {
    let env = create_environment();
    let id = start_agent(&env, "tmux -S ~/tmux.sock new -d 'server pane'; exec server agent");
    let [pane, _] = ["pane", "agent"].map(|it| wait_for_pid(&env, it));
    let output = env.run_successfully(&["remove", &id]);
    assert!(output.contains("Left running: tmux"), "{output}");
    assert!(is_running(pane));
    env.run_in_main("tmux -S ~/tmux.sock kill-server");
}

#[test]
#[ignore = "needs nohup"]
fn the_client_in_the_tasks_own_terminal_gets_its_reply() {
    let env = create_environment();
    link_program(&env, "nohup");
    let (id, _) = env.create_edited_task(&[], "true");
    send_line(&env, &id, &format!("nohup natamux remove {id} >~/output 2>&1 &"));
    let read_output = || fs::read_to_string(env.root.join("home/output")).ok();
    let output =
        wait_for_value(|| read_output().filter(|it| it.contains("Removed")), || "a reply".into());
    assert!(!output.contains("Left running"), "{output}");
}

#[test]
fn a_task_is_removed_from_the_foreground_of_its_own_terminal() {
    let env = create_environment();
    let (id, directory) = env.create_edited_task(&[], "true");
    send_line(&env, &id, &format!("natamux remove {id}"));
    env.wait_for_task(&id, |task| task.removed && !directory.exists());
}

#[test]
fn cancel_kills_a_hanging_post_checkout_hook() {
    for kills_daemon in [false, true] {
        let mut env = create_environment();
        env.set_variable("TMUX", "/no/such/socket");
        env.install_git_hook("post-checkout", "stubborn child & server hook");
        let mut new = env.spawn_natamux(&["new", "Slow", "--agent", "shell"]);
        let pids = ["hook", "child"].map(|it| wait_for_pid(&env, it));
        if kills_daemon {
            send_signal(env.get_daemon_status().unwrap().pid, Signal::KILL);
        }
        env.run_successfully(&["cancel", "1"]);
        assert_eq!(pids.map(is_running), [false; 2]);
        assert_eq!(env.get_task("1").state, State::Cancelled);
        env.run_successfully(&["remove", "1"]);
        new.wait().unwrap();
        assert_eq!(env.run_in_main("git worktree list").lines().count(), 1);
        assert_eq!(env.run_in_main("git branch"), "* main");
    }
}
