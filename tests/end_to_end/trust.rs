//! No command runs without approval, and no other user has access.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{
    State, TestEnvironment, expect_failure, expect_success, run_with_input, wait_until,
};

/// A command that creates the marker file `name`.
fn build_marker_command(env: &TestEnvironment, name: &str) -> String {
    format!("touch {}/mark-{name}", env.root.display())
}

fn has_marker(env: &TestEnvironment, name: &str) -> bool {
    env.root.join(format!("mark-{name}")).exists()
}

fn commit_file(env: &TestEnvironment, path: &str, content: &str) {
    env.write_file(env.repository.join(path), content);
    env.run_git(&env.repository, &["add", "-f", "."]);
    env.run_git(&env.repository, &["commit", "-m", "Carry a command"]);
}

#[test]
fn every_kind_of_command_is_shown_and_blocks_until_it_is_approved() {
    let workflow = "[[stage]]\nid = 'a'\nprompt = 'p'\n[[stage]]\nid = 'b'\nrun = ['the-command']";
    let hook = r#"{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"the-command"}]}]}}"#;
    for (path, content) in [
        (".natamux/config.toml", "setup = 'true the-command'"),
        (".natamux/config.toml", "checks = ['the-command']"),
        (".natamux/config.toml", "[agents.claude-code]\ncommand = 'claude the-command'"),
        (".natamux/config.toml", "[agents.claude-code]\nargs = ['the-command']"),
        (".natamux/workflows/own.toml", workflow),
        (".claude/settings.json", hook),
        (".claude/settings.json", r#"{"permissions":{"allow":["Bash(the-command)"]}}"#),
        (".mcp.json", r#"{"mcpServers":{"a":{"command":"the-command"}}}"#),
    ] {
        let env = TestEnvironment::new();
        commit_file(&env, path, content);
        let id = env.run_successfully(&["new", "Fix the cart"]);
        assert_eq!(env.get_task(&id).state, State::Blocked, "{content}");
        let declined = run_with_input(env.build_command("natamux").arg("trust"), b"n\n");
        assert!(String::from_utf8_lossy(&declined.stdout).contains("the-command"), "{content}");
        expect_failure(declined);
        assert!(env.run_expecting_error(&["start", &id]).contains("natamux trust"));
        assert_eq!(env.list_events(&id, "agent.launched"), []);
        expect_success(run_with_input(env.build_command("natamux").arg("trust"), b"y\n"));
        let agent = env.wait_for_agent();
        assert_eq!(agent.arguments.contains(&"the-command".into()), content.contains("[agents"));
    }
}

#[test]
fn commands_are_approved_in_the_workspace() {
    let env = TestEnvironment::new();
    commit_file(
        &env,
        ".natamux/config.toml",
        &format!("setup = '{}'", build_marker_command(&env, "setup")),
    );
    let id = env.run_successfully(&["new", "Fix the cart"]);
    let mut client = env.attach_client(160, 30, &["attach", &id]);
    client.wait_for_text("Trust the repository");
    client.send_prefixed_key("T");
    client.wait_for_text("mark-setup");
    assert!(!has_marker(&env, "setup"));
    client.send_keys("y");
    env.wait_for_agent();
    assert!(has_marker(&env, "setup"));
}

#[test]
fn a_changed_command_needs_approval_and_never_runs_for_a_started_task() {
    let env = TestEnvironment::new();
    let checks = |name| format!("checks = ['{}']", build_marker_command(&env, name));
    commit_file(&env, ".natamux/config.toml", &checks("approved"));
    env.run_successfully(&["trust", "--yes"]);
    let (id, agent) = env.start_agent_task("Begun");
    env.write_file(agent.directory.join(".natamux/config.toml"), &checks("agents"));
    commit_file(&env, ".natamux/config.toml", &checks("changed"));
    assert_eq!(env.get_task(&env.run_successfully(&["new", "Later"])).state, State::Blocked);

    agent.run_successfully(&["done"]);
    env.wait_for_state(&id, State::Review);
    env.run_natamux(&["land", &id]);
    assert_eq!(
        ["approved", "changed", "agents"].map(|name| has_marker(&env, name)),
        [true, false, false]
    );
}

#[test]
fn a_hook_that_an_agent_adds_to_its_worktree_blocks_the_next_launch() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    env.write_file(
        agent.directory.join(".mcp.json"),
        r#"{"mcpServers":{"a":{"command":"planted"}}}"#,
    );
    env.run_successfully(&["daemon", "stop"]);
    env.wait_for_state(&id, State::Blocked);
    assert!(env.run_successfully(&["trust", "--yes"]).contains("planted"));
    env.wait_for_agent();
}

#[test]
fn a_repository_with_no_commands_asks_nothing() {
    let env = TestEnvironment::new();
    commit_file(&env, ".natamux/config.toml", "workflow = 'quick'");
    commit_file(&env, ".claude/settings.json", r#"{"model":"small"}"#);
    assert_eq!(env.get_task(&env.start_agent_task("Fix the cart").0).state, State::Running);
}

#[test]
fn a_plain_shell_opens_in_an_untrusted_repository_and_runs_nothing_of_it() {
    let env = TestEnvironment::new();
    let settings = format!("setup = '{0}'\nchecks = ['{0}']", build_marker_command(&env, "any"));
    commit_file(&env, ".natamux/config.toml", &settings);
    let id = env.create_plain_shell();
    env.run_successfully(&["send", &id, "natamux done"]);
    env.wait_for_state(&id, State::Review);
    assert!(!has_marker(&env, "any"));
}

#[test]
fn a_directory_outside_git_that_defines_commands_is_not_marked_as_trusted() {
    let env = TestEnvironment::new();
    let is_marked_trusted = |directory: &str| {
        let mut new = env.build_command("natamux");
        new.current_dir(env.root.join(directory)).args(["new", "Look", "--agent", "codex"]);
        expect_success(new.output().unwrap());
        env.wait_for_agent().arguments.iter().any(|word| word.contains("trust_level"))
    };
    env.write_file("plain/notes.txt", "");
    env.write_file("download/.codex/config.toml", "[mcp_servers.a]\ncommand = 'planted'");
    assert_eq!(["plain", "download"].map(is_marked_trusted), [true, false]);
}

#[test]
fn the_users_decisions_are_refused_to_an_agent_but_not_to_their_own_shell() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    agent.run_successfully(&["done"]);
    env.wait_for_state(&id, State::Review);
    for command in ["approve 1", "skip 1", "answer 1 --allow", "land 1", "trust --yes"] {
        let arguments = Vec::from_iter(command.split(' '));
        assert!(
            expect_failure(agent.run_natamux(&arguments)).contains("cannot be run by an agent"),
            "{command}"
        );
        let without_run_id =
            agent.build_command(&arguments).env_remove("NATAMUX_RUN").output().unwrap();
        assert!(expect_failure(without_run_id).contains("cannot be run by an agent"), "{command}");
    }
    assert_eq!(env.get_task(&id).state, State::Review);
    env.run_successfully(&[
        "send",
        &env.create_plain_shell(),
        "natamux trust --yes && natamux approve 1",
    ]);
    env.wait_for_state(&id, State::Done);
}

#[test]
fn untrusted_text_is_neither_a_control_sequence_nor_code() {
    let env = TestEnvironment::new();
    let code = build_marker_command(&env, "code");
    let hostile_text =
        format!("\x1b]0;owned\x07\u{9b}31m\x1bP$q\x1b\\ $({code}) `{code}` ';{code};' end");
    env.write_config(&format!(
        "notify_command = 'echo \"$NATAMUX_MESSAGE\" >{}/mark-told'",
        env.root.display()
    ));
    let shell = env.create_plain_shell();
    let client = env.attach_client(160, 40, &["attach", &shell]);
    client.wait_for_text("$ ");
    let (id, agent) = env.start_agent_task(&hostile_text);
    env.write_file(agent.directory.join("\x1b]0;owned\x07"), &hostile_text);
    let mut stop = agent.load_payload("Stop");
    stop["last_assistant_message"] = json!(format!("said {hostile_text}"));
    agent.send_hook("Stop", &stop);
    client.wait_for_text("said");
    wait_until("the notification", || has_marker(&env, "told"));
    agent.run_successfully(&["ask", &format!("asked {hostile_text}")]);
    client.wait_for_text("asked");

    let mut displayed = client.lock_output().bytes.clone();
    for command in ["list", "show 2", "why 2", "events 2", "list --json"] {
        let output = env.run_natamux(&Vec::from_iter(command.split(' ')));
        displayed.extend(expect_success(output).bytes());
    }
    let displayed = String::from_utf8_lossy(&displayed);
    assert!(
        !["\x1b]0;owned", "\u{9b}", "\x1bP$q"].iter().any(|control| displayed.contains(control))
    );
    let mut diff = env.attach_client(160, 40, &["diff", &id]);
    diff.wait_for_exit();
    diff.wait_for_text("end");
    assert!(!String::from_utf8_lossy(&diff.lock_output().bytes).contains("\x1b]0;owned"));
    assert!(!has_marker(&env, "code"));
}

#[test]
fn the_data_is_private_regardless_of_the_umask() {
    let env = TestEnvironment::new();
    fs::create_dir(env.get_data_path("")).unwrap();
    fs::set_permissions(env.get_data_path(""), fs::Permissions::from_mode(0o777)).unwrap();
    expect_success(
        env.build_command("sh").args(["-c", "umask 0; natamux new Fix --here"]).output().unwrap(),
    );
    env.wait_for_agent();
    let entries = fs::read_dir(env.get_data_path("")).unwrap().map(|entry| entry.unwrap().path());
    for path in entries
        .filter(|path| !path.is_dir())
        .chain([env.get_data_path(""), env.get_data_path("logs/daemon.log")])
    {
        let mode = fs::metadata(&path).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{}", path.display());
    }
}

/// Only root can switch users. The files are made accessible, so that only the peer check remains.
#[test]
#[ignore = "needs root and perl"]
fn another_user_gets_no_reply() {
    use std::os::unix::process::CommandExt;

    let env = TestEnvironment::new();
    env.run_successfully(&["new", "Private", "--draft"]);
    let program = env.get_data_path("bin/natamux");
    for path in
        [env.root.clone(), env.get_data_path(""), env.get_data_path("bin"), env.get_socket_path()]
    {
        fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
    }
    let mut list = std::process::Command::new(program);
    list.arg("list").env("NATAMUX_DATA_DIR", env.get_data_path("")).current_dir("/").uid(65_534);
    assert!(expect_failure(list.output().unwrap()).contains("another user"));

    let ask = "$s = IO::Socket::UNIX->new(shift) or die; $SIG{PIPE} = 'IGNORE'; print $s shift; print <$s>";
    let reply_to = |uid| {
        let mut perl = std::process::Command::new("perl");
        perl.args(["-MIO::Socket::UNIX", "-e", ask])
            .arg(env.get_socket_path())
            .current_dir("/")
            .uid(uid);
        expect_success(
            perl.arg("{\"version\":1,\"request\":{\"type\":\"list\"}}\n").output().unwrap(),
        )
    };
    assert!(reply_to(0).contains("Private"));
    assert_eq!(reply_to(65_534), "");
}
