//! The workspace, through a real PTY.

use rustix::process::Signal;

use crate::harness::{Client, State, TestEnvironment, send_signal, wait_until};

#[test]
fn a_new_user_creates_a_task_from_the_form() {
    let env = TestEnvironment::new();
    let mut client = env.attach_client(130, 40, &[]);
    client.wait_for_screen(|screen| {
        ["Needs you", "Tasks", "Phases", "c new"].iter().all(|part| screen.contains(part))
    });
    client.send_prefixed_key("c");
    client.wait_for_text("Workflow");
    client.send_keys("Fix the cart\t\x1b[200~First line\rSecond line\x1b[201~\x13");
    let agent = env.wait_for_agent();
    assert!(agent.arguments.last().unwrap().starts_with("First line\nSecond line\n"));
    agent.print_output("Hello from the agent");
    client.wait_for_text("T-0001 Fix the cart");
    client.wait_for_text("Hello from the agent");
}

#[test]
fn a_permission_request_leads_the_user_to_its_pane() {
    let env = TestEnvironment::new();
    let [_, (id, mut asking_agent), _] =
        ["One", "Two", "Three"].map(|title| env.start_agent_task(title));
    let mut client = env.attach_client(130, 40, &["attach", "1"]);
    client.wait_for_text("3 running");
    asking_agent.print_output("Do you want to proceed?");
    asking_agent.replay_hook("PermissionRequest");
    assert!(!client.wait_for_text("Allow Bash: slowtest 8").contains("proceed?"));
    client.send_prefixed_key("a");
    client.wait_for_text("Do you want to proceed?");
    client.send_keys("1");
    assert_eq!(asking_agent.read_input_until("1"), "1");
    asking_agent.replay_hook("PostToolUse");
    asking_agent.run_successfully(&["done"]);
    assert_eq!(env.get_task(&id).state, State::Review);
    client.wait_for_text("review");
}

#[test]
fn panes_survive_a_detach_and_a_closed_terminal() {
    let env = TestEnvironment::new();
    let mut client = env.attach_client(130, 40, &[]);
    client.wait_for_text("Needs you");
    client.send_prefixed_key("techo left$((1+1))\r");
    client.wait_for_text("left2");
    client.send_prefixed_key("%echo right$((1+1))\r");
    client.wait_for_text("right2");
    client.send_prefixed_key("d");
    assert_eq!(client.wait_for_exit(), 0);
    wait_until("a restored terminal", || client.is_restored());

    let shows_both_panes =
        |screen: &str| screen.lines().any(|row| row.contains("left2") && row.contains("right2"));
    let client = env.attach_client(130, 40, &[]);
    client.wait_for_screen(shows_both_panes);
    drop(client);
    wait_until("the daemon to notice", || env.get_daemon_status().unwrap().clients == 0);
    env.attach_client(130, 40, &[]).wait_for_screen(shows_both_panes);
}

#[test]
fn the_terminal_is_restored_however_the_client_ends() {
    let env = TestEnvironment::new();
    let terminations: [&dyn Fn(u32); 3] =
        [&|pid| send_signal(pid, Signal::TERM), &|pid| send_signal(pid, Signal::INT), &|_| {
            drop(env.run_successfully(&["daemon", "stop"]))
        }];
    for end in terminations {
        let mut client = env.attach_client(100, 30, &[]);
        client.wait_for_text("natamux");
        assert!(!client.is_restored());
        end(client.get_pid());
        client.wait_for_exit();
        wait_until("a restored terminal", || client.is_restored());
    }
    let mut client = env.attach_client(100, 30, &["attach", "9"]);
    assert_eq!(client.wait_for_exit(), 1);
    client.wait_for_text("no task T-0009");
    assert!(client.is_restored());
}

#[test]
fn a_client_that_fails_restores_the_terminal_and_prints_the_error() {
    let env = TestEnvironment::new();
    let mut client = env.attach_client(100, 30, &[]);
    client.wait_for_text("No tasks yet");
    let status = env.get_daemon_status().unwrap();
    // No daemon can start again in a data directory that is a file.
    std::fs::rename(env.root.join("data"), env.root.join("moved")).unwrap();
    env.write_file("data", "");
    [status.keeper_pid, status.pid].into_iter().for_each(|pid| send_signal(pid, Signal::KILL));
    assert_eq!(client.wait_for_exit(), 1);
    client.wait_for_text("natamux: Cannot");
    assert!(client.is_restored());
}

#[test]
fn a_pane_follows_the_size_of_its_window() {
    let env = TestEnvironment::new();
    let id = env.run_successfully(&["new", "shell", "--agent", "shell"]);
    let mut client = env.attach_client(90, 30, &["attach", &id]);
    client.wait_for_text("T-0001");
    client.resize(60, 20);
    client.wait_for_screen(|screen| {
        screen.lines().any(|row| row.ends_with('╮')) && screen.lines().count() == 20
    });
    client.send_keys("stty size\r");
    client.wait_for_text(" 58");
    client.wait_for_bytes("\x1b]");
}

#[test]
fn tasks_and_events_outlive_the_daemon() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    agent.run_successfully(&["done"]);
    env.run_successfully(&["daemon", "stop"]);
    assert!(env.get_daemon_status().is_none());
    assert_eq!(env.get_task(&id).state, State::Review);
    assert_eq!(env.list_events(&id, "task.created").len(), 1);
}

#[test]
fn a_killed_client_leaves_a_usable_terminal() {
    let env = TestEnvironment::new();
    let mut shell = env.build_command("sh");
    shell.args(["-c", r#"sh -c 'echo $$ > pid; exec natamux'; read -r line; echo "got $line""#]);
    let mut client = Client::start(&shell, 100, 30);
    client.wait_for_text("No tasks yet");
    send_signal(read_client_pid(&env), Signal::KILL);
    wait_until("a restored terminal", || client.is_restored());
    client.send_keys("typed\r");
    client.wait_for_text("got typed");
}

fn read_client_pid(env: &TestEnvironment) -> u32 {
    std::fs::read_to_string(env.repository.join("pid")).unwrap().trim().parse().unwrap()
}

#[test]
fn a_suspended_client_restores_the_terminal_until_it_resumes() {
    let env = TestEnvironment::new();
    let mut client = Client::start(&env.build_command("sh"), 100, 30);
    client.send_keys("sh -c 'echo $$ > pid; exec natamux'\r");
    client.wait_for_text("No tasks yet");
    send_signal(read_client_pid(&env), Signal::TSTP);
    client.wait_for_text("Stopped");
    assert!(client.is_restored());
    client.send_keys("fg\r");
    client.wait_for_text("No tasks yet");
    client.send_prefixed_key("techo back$((1+1))\r");
    client.wait_for_text("back2");
}

#[test]
fn late_query_responses_do_not_reach_the_shell() {
    let env = TestEnvironment::new();
    env.run_successfully(&["daemon", "start"]);
    let mut shell = env.build_command("sh");
    shell.args(["-c", r#"natamux; echo ended; read -r line; echo "got $line.""#]);
    // On a slow machine, the detach may come after the timeout for query responses.
    wait_until("a quick detach", || {
        let mut client = Client::start(&shell, 100, 30);
        client.wait_for_bytes("\x1b[c");
        client.send_prefixed_key("d");
        let was_queried = || client.lock_output().bytes.windows(4).any(|bytes| bytes == b"\x1b[5n");
        client.wait_for_screen(|screen| screen.contains("ended") || was_queried());
        client.send_keys("\x1b]11;rgb:0000/0000/0000\x1b\\\x1b[?62c\x1b[0n");
        client.wait_for_text("ended");
        client.send_keys("typed\r");
        client.wait_for_text("got ").contains("got typed.")
    });
}

#[test]
fn the_workspace_opens_on_the_last_focused_task() {
    let env = TestEnvironment::new();
    let _agents = ["One", "Two", "Three"].map(|title| env.start_agent_task(title));
    let mut client = env.attach_client(80, 24, &[]);
    client.wait_for_text("T-0003 Three");
    client.send_prefixed_key("2");
    client.send_prefixed_key("d");
    client.wait_for_exit();
    env.run_successfully(&["daemon", "restart"]);
    env.attach_client(80, 24, &[]).wait_for_text("T-0002 Two");
}

#[test]
#[cfg(target_os = "linux")]
fn a_plain_shell_shows_its_program_shares_its_directory_and_closes_on_exit() {
    let env = TestEnvironment::new();
    env.write_file("shop/inner/file", "");
    let mut client = env.attach_client(130, 40, &[]);
    client.wait_for_text("No tasks yet");
    client.send_prefixed_key("tcd inner; cat\r");
    let screen = client.wait_for_text("T-0001 cat · inner");
    assert!(!screen.contains("running") && !screen.contains("implementing"), "{screen}");
    client.send_prefixed_key("%echo split:${PWD##*/}\r");
    client.wait_for_text("split:inner");
    client.send_prefixed_key("techo new:${PWD##*/}\r");
    client.wait_for_text("new:inner");
    client.send_keys("exit\r");
    client.wait_for_screen(|screen| screen.contains("split:inner") && !screen.contains("T-0002"));
    assert_eq!(env.get_task("2").state, State::Done);
}

#[test]
fn a_hidden_shell_that_rings_the_bell_is_marked_until_it_is_focused() {
    let env = TestEnvironment::new();
    let [focused, hidden] = ["near", "far"]
        .map(|name| env.run_successfully(&["new", name, "--agent", "shell", "--here"]));
    let mut client = env.attach_client(80, 24, &["attach", &focused]);
    client.wait_for_text("2$ far");
    env.run_successfully(&["send", &hidden, r"printf '\a'"]);
    client.wait_for_text("2! far");
    client.send_prefixed_key("2");
    client.wait_for_text("2$ far");
}

#[test]
fn a_key_redraws_a_screen_that_another_program_wrote_to() {
    let env = TestEnvironment::new();
    let mut client = env.attach_client(80, 24, &[]);
    client.wait_for_text("No tasks yet");
    client.lock_output().parser.process(b"\x1b[2JBroadcast");
    client.send_prefixed_key("\x0c");
    client
        .wait_for_screen(|screen| screen.contains("No tasks yet") && !screen.contains("Broadcast"));
}

#[test]
fn one_key_lands_all_and_a_conflict_among_them_goes_back_to_its_agent() {
    let env = TestEnvironment::new();
    let scripts = ["echo one > cart.txt", "echo two > cart.txt", "echo three > other.txt"];
    let _agents = scripts.map(|script| env.create_task_in_review("Work", script));
    let mut client = env.attach_client(120, 30, &[]);
    client.wait_for_text("3 need you");
    client.send_prefixed_key("M");
    client.wait_for_text("Land 3 tasks?");
    client.send_keys("y");
    assert!(!client.wait_for_text("T-0002 was sent back to its agent").contains("Error"));
    env.wait_for_task("3", |task| task.landed);
    assert_eq!(env.run_in_main("cat cart.txt other.txt"), "one\nthree");
}

#[test]
fn the_form_shows_which_agent_is_not_installed() {
    let env = TestEnvironment::new();
    std::fs::remove_file(env.root.join("bin/codex")).unwrap();
    let mut client = env.attach_client(100, 30, &[]);
    client.wait_for_text("No tasks yet");
    client.send_prefixed_key("c");
    assert!(!client.wait_for_text("‹ claude-code ›").contains("not found"));
    client.send_keys("\t\t ");
    client.wait_for_text("‹ codex ›  not found");
}

#[test]
fn the_order_of_the_tasks_reaches_other_clients_and_outlives_the_daemon() {
    let env = TestEnvironment::new();
    let _ids =
        ["One", "Two", "Three"].map(|title| env.run_successfully(&["new", title, "--draft"]));
    let [mut moving_client, other] =
        ["3", "1"].map(|task| env.attach_client(99, 24, &["attach", task]));
    moving_client.wait_for_text("3◌ Three");
    other.wait_for_text("3◌ Three");
    moving_client.send_prefixed_key("<");
    other.wait_for_text("2◌ Three");
    env.run_successfully(&["daemon", "restart"]);
    env.attach_client(99, 24, &[]).wait_for_text("2◌ Three");
}
