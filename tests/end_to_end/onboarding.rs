//! The demo, the doctor, completions and the manual.

use std::fs;

use crate::harness::{
    Client, TestEnvironment, decode_output, expect_success, find_program, screenshot,
};

/// `NATAMUX_SCREENSHOT=assets/workspace.svg cargo test --test end_to_end the_demo` generates the
/// README's screenshot.
#[test]
fn the_demo_runs_and_deletes_its_files() {
    let mut env = TestEnvironment::new();
    let scratch = env.root.join("tmp");
    fs::create_dir(&scratch).unwrap();
    env.set_variable("TMPDIR", &scratch);
    let mut client = env.attach_client(124, 34, &["demo"]);
    let expected_texts = [
        "Scripted demo agent",
        "Allow Bash: npm test",
        "Should orders go",
        "4 need you",
        "Waiting for",
    ];
    client.wait_for_screen(|screen| expected_texts.iter().all(|part| screen.contains(part)));
    if let Some(path) = std::env::var_os("NATAMUX_SCREENSHOT") {
        fs::write(path, screenshot::render_svg(client.lock_output().parser.screen())).unwrap();
    }
    client.send_keys("y");
    client.wait_for_text("3 passed");
    client.send_prefixed_key("d");
    assert_eq!(client.wait_for_exit(), 0);
    assert!(!client.wait_for_text("The demo has ended").contains("Detached"));
    assert_eq!(fs::read_dir(scratch).unwrap().count(), 0);
    assert!(!env.root.join("data").exists());
}

#[test]
fn the_doctor_names_each_problem_and_its_fix() {
    let env = TestEnvironment::new();
    env.install_program("claude", "echo '2.1.0 (Claude Code)'");
    for missing in ["codex", "gemini", "copilot", "cursor-agent"] {
        fs::remove_file(env.root.join("bin").join(missing)).unwrap();
    }
    let report = env.run_successfully(&["doctor"]);
    for part in [
        "git version",
        "2.1.0 (Claude Code)",
        "NATAMUX_CODEX_COMMAND",
        "gh was not found",
        "xterm-256color",
        "process ",
    ] {
        assert!(report.contains(part), "{part} in {report}");
    }

    env.write_config("histroy_lines = 5");
    env.install_program("git", "echo git version 2.20.1");
    let output = env.run_natamux(&["doctor", "--json"]);
    let findings: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    let problems: Vec<_> =
        findings.iter().filter(|finding| finding["verdict"] == "problem").collect();
    assert_eq!(
        Vec::from_iter(problems.iter().map(|problem| &problem["subject"])),
        ["git", "configuration"]
    );
    assert!(problems[1]["fix"].as_str().unwrap().contains("history_lines"));
    assert_eq!(output.status.code(), Some(1));
}

fn run_documented_completion_setup(env: &TestEnvironment) {
    let page = include_str!("../../docs/getting-started.md");
    let script = page.split("```").find(|part| part.contains("natamux completions")).unwrap();
    env.run_in_main(script.trim_start_matches("sh\n"));
}

#[test]
#[ignore = "needs bash, zsh and fish"]
fn each_shell_completes_task_ids() {
    let env = TestEnvironment::new();
    env.run_successfully(&["new", "Fix the cart", "--draft"]);
    run_documented_completion_setup(&env);
    for shell in ["bash", "zsh", "fish"] {
        find_program(shell).unwrap();
        let mut terminal = Client::start(&env.build_command(shell), 100, 20);
        terminal.send_keys("echo ready''.\r");
        terminal.wait_for_text("ready.");
        terminal.send_keys("natamux show T\t");
        terminal.wait_for_text("natamux show T-0001");
    }
}

#[test]
fn the_manual_has_each_command_and_its_options() {
    let env = TestEnvironment::new();
    run_documented_completion_setup(&env);
    let page = fs::read_to_string(env.root.join("home/.local/share/man/man1/natamux.1")).unwrap();
    for part in [".TH natamux 1", ".SS \"natamux new ", "prompt\\-file", "natamux daemon restart"] {
        assert!(page.contains(part), "{part} in {page}");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let env = TestEnvironment::new();
    env.run_successfully(&["new", "Fix the cart", "--draft"]);
    for arguments in [&["list", "--json"][..], &["events", "--follow"], &["man"], &["--help"]] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = env.build_command("natamux").args(arguments).stdout(closed).output().unwrap();
        assert_eq!(decode_output(&output.stderr), "");
        expect_success(output);
    }
}

#[test]
fn an_attached_client_reloads_the_configuration() {
    let env = TestEnvironment::new();
    let client = env.attach_client(120, 30, &[]);
    client.wait_for_text("Ctrl+B");
    env.write_config("prefix = \"Ctrl+A\"");
    client.wait_for_screen(|screen| screen.contains("Ctrl+A") && !screen.contains("Ctrl+B"));
    env.write_config("prefx = \"Ctrl+A\"");
    client.wait_for_text("prefix");
}

#[test]
fn the_cli_page_lists_every_command() {
    let (help, page) =
        (TestEnvironment::new().run_successfully(&["--help"]), include_str!("../../docs/cli.md"));
    let listed = help.lines().take_while(|line| *line != "Options:");
    let names: Vec<_> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !name.is_empty())
        .collect();
    assert!(names.contains(&"new"));
    for name in names {
        assert!([' ', '`'].iter().any(|end| page.contains(&format!("| `{name}{end}"))), "{name}");
    }
}

#[test]
fn a_landing_prints_its_steps_to_a_terminal() {
    let env = TestEnvironment::new();
    env.write_file(
        "shop/.natamux/config.toml",
        "checks = ['until test -e ~/go; do sleep 0.1; done']",
    );
    env.run_successfully(&["trust", "--yes"]);
    let (id, _) = env.create_edited_task(&[], "echo 1 > cart.txt");
    let mut terminal = Client::start(env.build_command("natamux").args(["land", &id]), 100, 20);
    terminal.wait_for_text("Checking: until test");
    env.write_file("home/go", "");
    assert_eq!(terminal.wait_for_exit(), 0);
    terminal.wait_for_text("Landed T-0001");
}
