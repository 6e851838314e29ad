//! `natamux mcp`, driven over its standard input and output.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::harness::{Agent, State, TestEnvironment};
use crate::phases::ARCHITECTURE;
use crate::workflows::assert_contains_all;

struct Server {
    child: Child,
    replies: Lines<BufReader<ChildStdout>>,
    request_count: u32,
}

impl Server {
    fn start(agent: &Agent) -> Self {
        let mut command = agent.build_command(&["mcp"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut server = Self { child, replies, request_count: 0 };
        let client = json!({ "name": "test", "version": "1" });
        let handshake =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        assert_eq!(server.send_request("initialize", handshake)["serverInfo"]["name"], "natamux");
        server.send_message(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        server
    }

    fn send_message(&mut self, message: Value) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn send_request(&mut self, method: &str, params: Value) -> Value {
        self.request_count += 1;
        self.send_message(
            json!({ "jsonrpc": "2.0", "id": self.request_count, "method": method, "params": params }),
        );
        let mut reply: Value =
            serde_json::from_str(&self.replies.next().unwrap().unwrap()).unwrap();
        assert_eq!(reply["id"], self.request_count);
        reply["result"].take()
    }

    fn call_tool(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let result =
            self.send_request("tools/call", json!({ "name": name, "arguments": arguments }));
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    fn shut_down(mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success());
    }
}

#[test]
fn every_tool_has_a_command_with_the_same_arguments() {
    let env = TestEnvironment::new();
    env.start_workflow("phases", &[]);
    let agent = env.start_agent_turn();
    let mut server = Server::start(&agent);
    let listed = server.send_request("tools/list", json!({}));
    let tools = listed["tools"].as_array().unwrap();
    assert_eq!(tools.len(), 11);
    for tool in tools {
        let help =
            agent.run_successfully(&[&tool["name"].as_str().unwrap().replace('_', "-"), "--help"]);
        for argument in tool["inputSchema"]["properties"].as_object().unwrap().keys() {
            assert_contains_all(&help, &[&format!("--{argument}")]);
        }
    }
    server.shut_down();
}

#[test]
fn a_reply_reports_the_actual_result_of_the_call() {
    let env = TestEnvironment::new();
    env.start_workflow("phases", &[]);
    let mut agent = env.start_agent_turn();
    let mut server = Server::start(&agent);
    let rejection = server.call_tool("submit_architecture", json!({ "reviewers": ["speed"] }));
    assert_contains_all(
        rejection.unwrap_err(),
        &["no reviewer “speed”", "architecture.md", "missing"],
    );
    assert_contains_all(
        server.call_tool("done", json!({ "text": "x" })).unwrap_err(),
        &["unknown parameter “text”"],
    );

    let request = json!({ "topic": "Totals", "questions": ["Where is it summed?"] });
    assert_contains_all(
        server.call_tool("research_dispatch_code", request).unwrap(),
        &["code-totals"],
    );
    let researcher = env.start_agent_turn();
    researcher.write_document("03_research/code-totals/summary.md", "In cart.txt.");
    researcher.write_document("03_research/code-totals/detail.md", "Line 1.");
    let mut researcher_server = Server::start(&researcher);
    assert_contains_all(
        researcher_server.call_tool("submit_research_done", json!({})).unwrap(),
        &["forwarded"],
    );
    researcher_server.shut_down();
    agent.start_next_turn();

    agent.write_document(ARCHITECTURE, "Sum in cents.");
    let reply = server.call_tool("submit_architecture", json!({ "summary": "Cents" }));
    assert_contains_all(reply.unwrap(), &["waiting for the user's approval"]);
    assert_contains_all(server.call_tool("approve", json!({})).unwrap_err(), &["no tool"]);
    assert_eq!(env.wait_for_state("1", State::Review).summary, "Cents");
    server.shut_down();
}
