//! Exceeding a limit causes a clear error, and blocks no other client.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use serde_json::json;

use crate::harness::{TestEnvironment, wait_until};

fn open_connections(env: &TestEnvironment, count: usize, initial_text: &str) -> Vec<UnixStream> {
    natamux::platform::descriptor_limit::raise_limit();
    let connect = |_| {
        let mut stream = UnixStream::connect(env.get_socket_path()).unwrap();
        let _write_result = stream.write_all(initial_text.as_bytes());
        stream
    };
    (0..count).map(connect).collect()
}

#[test]
fn an_oversized_too_deep_or_invalid_request_is_rejected() {
    let env = TestEnvironment::new();
    let pid = env.run_successfully(&["daemon", "start"]);
    let deep =
        format!(r#"{{"version":1,"request":{{"type":"list","a":{}}}}}"#, "[".repeat(100_000));
    for (line, error_output) in [
        ("x".repeat(17 << 20), "limit of 16 MiB"),
        (deep, "recursion limit"),
        (String::new(), "Cannot read the request"),
        ("\u{0}\u{ff}".to_owned(), "Cannot read the request"),
        (
            r#"{"version":1,"request":{"type":"show","task":"T-99999999999"}}"#.to_owned(),
            "Cannot read",
        ),
    ] {
        let reply = env.send_raw_request(&line);
        assert!(reply.contains(error_output), "{reply}");
    }
    let file = env.write_file("prompt", &"x".repeat(5 << 20));
    assert!(
        env.run_expecting_error(&["new", "Long", "--prompt-file", file.to_str().unwrap()])
            .contains("4 MiB")
    );
    assert_eq!(env.run_successfully(&["daemon", "start"]), pid);
}

#[test]
fn a_hook_can_carry_a_file_of_many_megabytes() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    let mut payload = agent.load_payload("PreToolUse-edit");
    payload["tool_input"]["new_string"] = json!("x".repeat(20 << 20));
    agent.send_hook("PreToolUse", &payload);
    assert_eq!(env.get_task(&id).summary, "Edit src/cart.ts");
}

#[test]
fn idle_clients_block_no_other_client() {
    let env = TestEnvironment::new();
    env.run_successfully(&["daemon", "start"]);
    let mut silent = open_connections(&env, 2_100, "{");
    let _keeper_connection = UnixStream::connect(env.get_data_path("keeper.sock")).unwrap();
    assert_eq!(env.run_in_shell(&env.create_plain_shell(), "echo served"), "served");
    assert_eq!(silent[0].read(&mut [0]).unwrap_or(0), 0);
}

#[test]
fn a_connection_over_the_limit_is_rejected() {
    let env = TestEnvironment::new();
    env.run_successfully(&["new", "Never", "--draft"]);
    let wait = r#"{"version":1,"request":{"type":"wait","task":"1","states":["done"]}}"#;
    let mut waiting = Vec::new();
    while env.run_natamux(&["list"]).status.success() {
        assert!(waiting.len() < 3_000);
        waiting.extend(open_connections(&env, 100, &format!("{wait}\n")));
    }
    assert!(waiting.len() >= 2_000);
    assert!(env.run_expecting_error(&["list"]).contains("2000 connections"));
    drop(waiting);
    wait_until("room for a command", || env.run_natamux(&["list"]).status.success());
}
