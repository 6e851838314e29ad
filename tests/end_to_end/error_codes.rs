//! The `code` of an error, with `--json` and on the socket.

use serde_json::{Value, json};

use crate::harness::{TestEnvironment, decode_output};

#[test]
fn a_failed_json_command_prints_its_error_on_both_streams() {
    let env = TestEnvironment::new();
    let cases: [(&[&str], &str, i32); 4] = [
        (&["daemon", "status"], "unavailable", 1),
        (&["show", "99"], "not-found", 1),
        (&["new", "Title", "--agent", "missing"], "not-found", 1),
        (&["show", "not-an-id"], "invalid-input", 2),
    ];
    for (arguments, expected_code, expected_status) in cases {
        let text_output = env.run_natamux(arguments);
        let json_output = env.run_natamux(&[arguments, &["--json"]].concat());
        assert_eq!(decode_output(&text_output.stdout), "");
        assert_eq!(json_output.stderr, text_output.stderr);
        assert_eq!(
            [text_output.status.code(), json_output.status.code()],
            [Some(expected_status); 2]
        );
        let document: Value = serde_json::from_slice(&json_output.stdout).unwrap();
        assert_eq!(document["error"]["code"], expected_code, "{document}");
        let message = document["error"]["message"].as_str().unwrap();
        assert!(decode_output(&json_output.stderr).contains(message), "{document}");
    }
}

#[test]
fn a_failed_doctor_prints_only_its_findings() {
    let env = TestEnvironment::new();
    env.write_config("not toml");
    let output = env.run_natamux(&["doctor", "--json"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(serde_json::from_slice::<Value>(&output.stdout).unwrap().is_array());
}

#[test]
fn a_socket_error_has_a_code() {
    let env = TestEnvironment::new();
    let task = env.create_plain_shell();
    let build_rename_request = |task: &str, title: &str| json!({ "version": 1, "request": { "type": "rename", "task": task, "title": title } });
    for (request, expected_code) in [
        (build_rename_request("T-0099", "Cart"), "not-found"),
        (build_rename_request(&task, ""), "invalid-input"),
        (json!({ "version": 1 }), "protocol"),
    ] {
        let response = env.send_raw_request(&request.to_string());
        let response: Value = serde_json::from_str(&response).unwrap();
        assert_eq!(response["error"]["code"], expected_code, "{response}");
    }
}
