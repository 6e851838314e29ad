//! `natamux hook`, and how a hook finds its task.

use crate::harness::{State, TestEnvironment, expect_success, run_with_input};

#[test]
fn a_hook_never_fails_and_starts_no_daemon() {
    let mut env = TestEnvironment::new();
    env.set_variable("NATAMUX_TASK_ID", "T-0001");
    let deep = "[".repeat(100_000);
    let large =
        format!(r#"{{"hook_event_name":"PostToolUse","tool_response":"{}"}}"#, "x".repeat(8 << 20));
    let payloads: [&[u8]; 6] =
        [b"", b"\xff\x00{", b"[1]", b"{}", deep.as_bytes(), large.as_bytes()];
    for has_daemon in [false, true] {
        for payload in payloads {
            for arguments in
                [&["hook", "claude-code"][..], &["hook", "nobody", "x", "--y"], &["hook"]]
            {
                let output = run_with_input(env.build_command("natamux").args(arguments), payload);
                assert_eq!(
                    (output.status.code(), output.stdout.len(), output.stderr.len()),
                    (Some(0), 0, 0)
                );
            }
        }
        assert_eq!(env.get_daemon_status().is_some(), has_daemon);
        env.run_successfully(&["daemon", "start"]);
    }
}

#[test]
fn a_directory_identifies_a_task_only_after_its_own_agent_exits() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    let mut payload = agent.load_payload("PermissionRequest");
    payload["cwd"] =
        env.write_file(agent.directory.join("src/a.ts"), "").parent().unwrap().to_str().into();
    let send_external_hook = || {
        expect_success(run_with_input(
            env.build_command("natamux").args(["hook", "claude-code"]),
            payload.to_string().as_bytes(),
        ))
    };
    send_external_hook();
    assert_eq!(env.get_task(&id).state, State::Running);
    agent.exit(0);
    env.wait_for_task(&id, |task| task.summary.contains("exited"));
    send_external_hook();
    assert_eq!(env.get_task(&id).summary, "Allow Bash: slowtest 8");
}

#[test]
fn a_prompt_hook_starts_a_draft() {
    let mut env = TestEnvironment::new();
    let id = env.run_successfully(&["new", "Later", "--draft"]);
    env.set_variable("NATAMUX_TASK_ID", &id);
    let prompt = include_bytes!("../recordings/hooks/claude-code/UserPromptSubmit.json");
    expect_success(run_with_input(
        env.build_command("natamux").args(["hook", "claude-code"]),
        prompt,
    ));
    assert_eq!(env.get_task(&id).state, State::Running);
    env.run_successfully(&["done"]);
    assert_eq!(env.get_task(&id).state, State::Review);
}

#[test]
fn the_printed_settings_run_the_hook() {
    let settings: serde_json::Value =
        serde_json::from_str(&TestEnvironment::new().run_successfully(&["hooks", "claude-code"]))
            .unwrap();
    let command = settings["hooks"]["Stop"][0]["hooks"][0]["command"].as_str().unwrap();
    assert!(command.ends_with("natamux hook claude-code"), "{command}");
}
