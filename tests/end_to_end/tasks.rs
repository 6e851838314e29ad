//! Creating, running and ending tasks from the command line.

use std::fs;

use rustix::process::Signal;

use crate::harness::{State, TestEnvironment, send_signal, wait_until};

#[test]
fn a_task_gets_a_branch_a_worktree_and_an_agent() {
    let env = TestEnvironment::new();
    assert_eq!(env.run_successfully(&["new", "Fix the cart total", "--model", "small"]), "T-0001");
    let (task, agent) = (env.get_task("1"), env.wait_for_agent());
    assert_eq!(task.branch.as_deref(), Some("natamux/t-0001-fix-the-cart-total"));
    assert!(agent.directory.starts_with(env.root.join("data")));
    assert_eq!(task.worktree.as_ref(), Some(&agent.directory));
    assert_eq!(env.run_git(&agent.directory, &["branch", "--show-current"]), task.branch.unwrap());
    assert_eq!(env.run_git(&agent.directory, &["status", "--short"]), "");
    assert_eq!(
        [&agent.environment["NATAMUX_TASK_ID"], &agent.environment["NATAMUX_TERMINAL"]],
        ["T-0001", "1"]
    );
    assert!(agent.arguments.contains(&"--model=small".to_owned()));
    assert!(agent.arguments.last().unwrap().starts_with("Fix the cart total\n"));
    assert_eq!(env.list_events("t-1", "agent.launched").len(), 1);
    assert!(!env.wait_for_output("1", "agent-launch-T-0001.sh").contains("settings"));
}

#[test]
fn the_six_hook_signals_change_a_tasks_state() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    for (recording, state, summary) in [
        ("PreToolUse-edit", State::Running, "Edit src/cart.ts"),
        ("PermissionRequest", State::NeedsInput, "Allow Bash: slowtest 8"),
        ("PostToolUse", State::Running, "Bash: ls"),
        ("Stop-background", State::Running, "Waiting for Bash: slowtest 8"),
        ("UserPromptSubmit-wake", State::Running, "Working"),
        ("Stop", State::NeedsInput, "Finished."),
        ("UserPromptSubmit", State::Running, "Working"),
        ("StopFailure-400", State::Failed, "API Error: 400 mock failure"),
        ("UserPromptSubmit", State::Running, "Working"),
    ] {
        agent.replay_hook(recording);
        let task = env.get_task(&id);
        assert_eq!((task.state, task.summary.as_str()), (state, summary), "{recording}");
        assert_eq!(task.needs_you, state != State::Running, "{recording}");
    }
    assert_eq!(env.list_events(&id, "agent.waiting").len(), 1);
}

#[test]
fn an_ask_is_answered_by_send_and_done_leads_to_review() {
    let env = TestEnvironment::new();
    let (id, mut agent) = env.start_agent_task("Pick a database");
    agent.run_successfully(&["ask", "Which database?"]);
    agent.replay_hook("PostToolUse");
    agent.replay_hook("Stop");
    assert!(env.run_successfully(&["list", "--needs-you"]).contains("Which database?"));

    env.run_successfully(&["send", &id, "SQLite"]);
    assert_eq!(agent.read_prompt().trim(), "SQLite");
    agent.replay_hook("UserPromptSubmit");
    agent.run_successfully(&["done"]);
    agent.replay_hook("Stop");
    assert_eq!(env.run_successfully(&["wait", &id, "--state", "review"]), "review");

    agent.replay_hook("UserPromptSubmit-wake");
    assert_eq!(env.get_task(&id).state, State::Review);
    agent.replay_hook("Stop");
    agent.replay_hook("UserPromptSubmit");
    assert_eq!(env.get_task(&id).state, State::Running);
}

#[test]
fn a_prompt_file_has_its_line_endings_normalized() {
    let env = TestEnvironment::new();
    let file = env.write_file("prompt.md", "one\rtwo\r\nthree\nfour");
    env.run_successfully(&["new", "Count", "--prompt-file", file.to_str().unwrap()]);
    let prompt = env.wait_for_agent().arguments.last().unwrap().clone();
    assert!(prompt.starts_with("one\ntwo\nthree\nfour"), "{prompt:?}");
}

#[test]
fn any_text_reaches_the_agent_as_text() {
    let mut env = TestEnvironment::new();
    env.set_variable(
        "NATAMUX_DATA_DIR",
        env.root.join(format!("it's $a \"data\" `folder` {}", "long ".repeat(20))),
    );
    let prompt =
        "-x '\"; touch pwned; $(touch pwned) `touch pwned` \\ {{title}} 日本語\n".repeat(800);
    let file = env.write_file("prompt.md", &format!("\u{feff}{}", prompt.replace('\n', "\r\n")));
    let id = env.run_successfully(&[
        "new",
        "--prompt-file",
        file.to_str().unwrap(),
        "--",
        "-$(touch pwned)\x1b[2J\n../..",
    ]);
    let agent = env.wait_for_agent();
    assert!(agent.arguments.last().unwrap().starts_with(prompt.trim_end()));
    assert!(!agent.directory.join("pwned").exists());
    agent.replay_hook("PermissionRequest");
    assert_eq!(env.get_task(&id).state, State::NeedsInput);
    assert!(!env.run_successfully(&["list"]).contains('\x1b'));
}

#[test]
fn a_prompt_too_long_for_a_command_line_goes_in_a_file() {
    let env = TestEnvironment::new();
    let prompt = "A long request. ".repeat(20_000);
    env.run_successfully(&[
        "new",
        "Long",
        "--prompt-file",
        env.write_file("prompt.md", &prompt).to_str().unwrap(),
    ]);
    let prompt_argument = env.wait_for_agent().arguments.pop().unwrap();
    let file = prompt_argument.trim().rsplit_once(": ").unwrap().1;
    assert!(fs::read_to_string(file).unwrap().starts_with(prompt.trim()));
}

#[test]
fn a_missing_agent_fails_the_task_until_it_is_started_again() {
    let mut env = TestEnvironment::new();
    fs::rename(env.root.join("bin/claude"), env.root.join("claude")).unwrap();
    let id = env.run_successfully(&["new", "Fix the cart"]);
    let summary = env.wait_for_state(&id, State::Failed).summary;
    assert!(summary.starts_with("The agent did not start: “claude: "), "{summary}");
    assert!(summary.contains("Install claude, or set NATAMUX_CLAUDE_COMMAND to its command"));

    env.set_variable("NATAMUX_CLAUDE_COMMAND", env.root.join("claude"));
    env.set_variable("NATAMUX_CLAUDE_ARGS", "--add-dir 'two words'");
    env.run_successfully(&["start", &id]);
    assert!(
        env.wait_for_agent()
            .arguments
            .windows(3)
            .any(|words| words == ["--add-dir", "two words", "--"])
    );
    assert_eq!(env.get_task(&id).state, State::Running);
}

#[test]
fn invalid_input_is_reported_and_creates_nothing() {
    let env = TestEnvironment::new();
    for (arguments, cause) in [
        (&["new", "x", "--agent", "clod"][..], "clod"),
        (&["new", "x", "--base", "nowhere"], "nowhere"),
        (&["new", "x", "--workflow", "slow"], "slow"),
        (&["new", "x", "--after", "9"], "T-0009"),
        (&["new", "x", "--prompt-file", "missing.md"], "missing.md"),
        (&["new", " "], "empty"),
        (&["show", "7"], "T-0007"),
        (&["hooks", "clod"], "clod"),
        (&["attach"], "terminal"),
    ] {
        let error_output = env.run_expecting_error(arguments);
        assert!(error_output.contains(cause), "{error_output}");
    }
    assert_eq!(env.run_natamux(&["show", "seven"]).status.code(), Some(2));
    env.write_config("\nagent = \"claude-code\"\nhistory_lines = many\n");
    assert!(env.run_expecting_error(&["new", "x"]).contains("config.toml:3"));
    env.write_config("");
    let hook = env.install_program("refuse", "echo no >&2; exit 1");
    fs::create_dir_all(env.repository.join(".git/hooks")).unwrap();
    fs::rename(hook, env.repository.join(".git/hooks/reference-transaction")).unwrap();
    env.run_expecting_error(&["new", "x"]);
    assert!(env.list_tasks().is_empty());
    assert_eq!(env.run_git(&env.repository, &["branch", "--format=%(refname:short)"]), "main");
}

#[test]
fn a_draft_waits_until_it_is_started() {
    let env = TestEnvironment::new();
    let id = env.run_successfully(&["new", "Later", "--draft", "--prompt", ""]);
    assert_eq!((env.get_task(&id).state, env.get_task(&id).worktree), (State::Draft, None));
    assert!(
        env.run_expecting_error(&["wait", &id, "--state", "running", "--timeout", "0.05"])
            .contains("still draft")
    );
    env.run_successfully(&["rename", &id, "Now"]);
    env.run_successfully(&["start", &id, "--agent", "codex"]);
    let (agent, task) = (env.wait_for_agent(), env.get_task(&id));
    assert_eq!((agent.id, task.agent.as_str(), task.title.as_str()), ("codex", "codex", "Now"));
    assert!(!agent.arguments.contains(&"--".to_owned()));
}

#[test]
fn cancelling_ends_the_agent_and_keeps_the_work() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    let work = env.write_file(agent.directory.join("work.txt"), "half done");
    env.run_successfully(&["cancel", &id]);
    wait_until("the agent to end", || {
        rustix::process::getpgid(rustix::process::Pid::from_raw(agent.pid.cast_signed())).is_err()
    });
    agent.replay_hook("UserPromptSubmit");
    assert_eq!(env.get_task(&id).state, State::Cancelled);
    assert!(work.exists());
    assert!(env.run_expecting_error(&["wait", &id, "--state", "review"]).contains("cancelled"));
}

#[test]
fn a_plain_shell_takes_lines_and_leaves_no_files() {
    let env = TestEnvironment::new();
    let id = env.run_successfully(&["new", "shell", "--agent", "shell", "--here"]);
    env.run_successfully(&["send", &id, "echo $NATAMUX_TASK_ID in $PWD"]);
    env.wait_for_output(&id, &format!("T-0001 in {}", env.repository.display()));
    assert!(!env.repository.join(".natamux").exists());
    env.run_successfully(&["send", &id, "exit"]);
    env.wait_for_state(&id, State::Done);
}

#[test]
fn a_silent_agent_is_flagged_as_quiet_and_a_shell_is_not() {
    let env = TestEnvironment::new();
    env.write_config("quiet_seconds = 1");
    let shell = env.run_successfully(&["new", "shell", "--agent", "shell"]);
    let (id, agent) = env.start_agent_task("Fix the cart");
    assert_eq!(env.wait_for_task(&id, |task| task.needs_you).state, State::Running);
    assert!(!env.get_task(&shell).needs_you);
    env.write_config("");
    env.wait_for_task(&id, |task| {
        agent.print_output(".");
        !task.needs_you
    });
}

#[test]
fn a_killed_agent_fails_its_task_and_gets_no_prompt() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    send_signal(agent.pid, Signal::KILL);
    env.wait_for_state(&id, State::Failed);
    assert!(env.run_expecting_error(&["send", &id, "touch pwned"]).contains("exited"));
    env.run_successfully(&["start", "--all-failed"]);
    assert!(env.wait_for_agent().arguments.contains(&format!("--resume={}", agent.conversation)));
}

#[test]
fn an_agent_that_exited_at_a_gate_is_restarted_and_accepts_a_prompt() {
    let env = TestEnvironment::new();
    let (id, first) = env.create_task_in_review("Fix the cart", "echo 5 >cart.txt");
    assert!(env.run_expecting_error(&["start", &id]).contains("No agent of T-0001 has stopped"));
    first.exit(0);
    env.wait_for_task(&id, |task| task.terminals[0].agent.is_none());
    assert!(env.run_expecting_error(&["send", &id, "Why 5?"]).contains("natamux start T-0001"));

    assert_eq!(env.run_successfully(&["start", &id]), "T-0001 waits for your review.");
    let mut second = env.wait_for_agent();
    assert!(second.arguments.contains(&format!("--resume={}", first.conversation)));
    assert!(!second.arguments.contains(&"--".to_owned()), "{:?}", second.arguments);
    second.replay_hook("SessionStart");
    assert_eq!(env.get_task(&id).state, State::Review);
    env.run_successfully(&["send", &id, "Why 5?"]);
    assert_eq!(second.read_prompt().trim(), "Why 5?");
}
