//! Workflow engine features, tested with `quick`, `standard` and custom workflows.

use super::*;

#[test]
fn quick_prompt_starts_with_verbatim_request() {
    let request = "  -x {{title}} $(id)\r\n\\";
    let harness = Harness::start_workflow(
        "quick",
        TaskContext { request: request.into(), ..build_task_context() },
    );
    let rest = harness.get_prompt().strip_prefix(request).unwrap();
    assert_contains(rest, &["natamux done", "natamux ask", "make test"]);
    assert!(rest.trim().lines().count() <= 3);
    assert!(harness.list_assignments()[0].slot.is_main() && !harness.list_assignments()[0].fresh);
}

#[test]
fn quick_without_request_or_checks_opens_gate_on_done() {
    let mut harness = Harness::start_workflow(
        "quick",
        TaskContext { request: String::new(), checks: vec![], ..build_task_context() },
    );
    assert_eq!(harness.get_prompt(), "");
    harness.call_tool("main", "done", json!({ "summary": "Fixed\nit" })).unwrap();
    assert_eq!(
        harness.assert_status("completing: last gate").get_gate(),
        ("Fixed it".into(), None)
    );
    std::assert_matches!(harness.effects.last(), Some(Effect::Reply { text }) if text.contains("user's approval"));
}

#[test]
fn failed_check_is_retried_twice_then_requires_user() {
    let mut harness = Harness::start_workflow("quick", build_task_context());
    for _ in 0..2 {
        let prompt = harness
            .call_done("main")
            .fail_last_check()
            .assert_status("implementing: main")
            .get_prompt();
        assert_contains(prompt, &["`make test` failed", "expected 3", "natamux done"]);
        assert!(!prompt.contains("The total") && !prompt.contains('\x1b'));
    }
    let full_prompt = harness.run.get_assignment(&AgentSlot::new_main()).unwrap().prompt;
    assert_contains(&full_prompt, &["The total is wrong.", "expected 3"]);
    harness.call_done("main").fail_last_check().assert_status("implementing: stuck");
    assert!(harness.try_input(harness.build_approval()).is_err());
    harness.call_done("main").fail_last_check().assert_status("implementing: stuck");

    harness.apply_input(Input::Reopen(ReopenCause::Prompted(AgentSlot::new_main())));
    assert!(harness.list_assignments().is_empty());
    harness.call_done("main").fail_last_check().assert_status("implementing: main");
    harness.apply_input(Input::Skip).assert_status("completing: last gate");
    assert_eq!(harness.get_gate().0, "The last check failed: make test");
}

#[test]
fn result_of_cancelled_checks_is_rejected() {
    let mut harness = Harness::start_workflow("quick", build_task_context());
    let (attempt, _) = harness.call_done("main").get_running_commands().unwrap();
    harness.request_changes("Wait", None).assert_status("implementing: main");
    assert!(harness.effects.contains(&Effect::CancelCommands { attempt }));
    harness.call_done("main");
    assert!(
        harness.try_input(Input::CommandsFinished { attempt, outcome: Outcome::Passed }).is_err()
    );
}

#[test]
fn standard_reviews_again_after_a_conflict_at_landing() {
    let review = "07_review/review_logic.yaml";
    let mut harness = Harness::start_workflow("standard", build_task_context());
    harness
        .write_file("04_planning/plan.md", "Count.")
        .call_done("main")
        .assert_status("planning: gate")
        .approve_gate();
    harness
        .call_done("main")
        .pass_checks()
        .write_file(review, PASS)
        .call_done("agent_review")
        .approve_gate();
    harness
        .assert_status("done: finished")
        .apply_input(Input::Reopen(ReopenCause::Feedback("Resolve a.rs".into())));
    assert!(harness.assert_status("fixing: main").get_prompt().contains("Resolve a.rs"));
    harness
        .call_done("main")
        .pass_checks()
        .write_file(review, FAIL)
        .call_done("agent_review")
        .assert_status("fixing: main");
    harness.call_done("main").pass_checks().write_file(review, PASS).call_done("agent_review");
    harness
        .assert_status("completing: last gate")
        .request_changes("Shorter", None)
        .assert_status("fixing: main");
}

#[test]
fn back_rejects_later_stage_and_empty_reason() {
    let mut harness = Harness::start_workflow("standard", build_task_context());
    for (reason, to) in [(" ", None), ("Go", Some("implement")), ("Go", Some("nowhere"))] {
        assert!(
            harness
                .try_input(Input::Back { reason: reason.into(), to: to.map(Into::into) })
                .is_err()
        );
    }
    harness
        .apply_input(Input::Skip)
        .assert_status("implementing: main")
        .request_changes("Plan after all", None);
    harness.assert_status("planning: main");
}

pub const MIXED: &str = r#"
[[stage]]
id = "spec"
prompt = "Specify {{ title }} in {{output}}, as {{a: 1}}"
output = "spec.md"
headings = ["Goal", "Risks"]
agent = "codex"

[[stage]]
id = "code"
group = "build"
prompt = "Code"
checks = "make code"

[[stage]]
id = "docs"
group = "build"
prompt = "Document"
checks = ["make code", "make docs"]

[[stage]]
id = "polish"
prompt = "Polish"
agent = "codex"
fresh = true

[[stage]]
id = "smoke"
run = "make smoke"
retries = 1
"#;

#[test]
fn custom_workflow_combines_agents_groups_and_commands() {
    let prompt_extensions = [("spec".into(), "\u{feff}Mind {{task}}.\r\n".into())].into();
    let mut harness =
        Harness::start_workflow(MIXED, TaskContext { prompt_extensions, ..build_task_context() });
    assert_eq!(harness.run.workflow().list_commands(), ["make code", "make docs", "make smoke"]);
    let expected_prefix = "Specify Fix the cart in /s/spec.md, as {{a: 1}}\n\nMind T-0007.\n\n";
    assert!(harness.get_prompt().starts_with(expected_prefix), "{}", harness.get_prompt());

    harness.write_file("spec.md", "```\n# Goal\n```\n");
    assert_contains(&harness.expect_rejection("spec", "done", Value::Null), &["“Goal”", "“Risks”"]);
    harness.write_file("spec.md", "\u{feff}# GOAL\r\n\r\nrisks:\r\n---\r\n").call_done("spec");
    harness
        .assert_status("build: code docs")
        .call_done("docs")
        .assert_status("build: code")
        .call_done("code");
    assert_eq!(harness.get_running_commands().unwrap().1, ["make code", "make docs"]);
    harness.fail_last_check().assert_status("build: docs").call_done("docs").pass_checks();
    assert!(
        harness.has_released_slot("code")
            && harness.has_released_slot("docs")
            && harness.list_assignments()[0].fresh
    );

    harness
        .assert_status("polish: spec")
        .call_done("spec")
        .assert_status("smoke: checks")
        .fail_last_check()
        .assert_status("polish: spec");
    harness.call_done("spec").pass_checks().fail_last_check().assert_status("smoke: stuck");
    harness.call_done("spec").pass_checks().pass_checks().assert_status("done: finished");
    assert!(harness.has_released_slot("spec"));
}

#[test]
fn failed_review_forces_final_gate() {
    let text = "stage = [{id = 'coder'}, {id = 'reviewer', output = 'a/r.yml', format = 'review'}, \
                {id = 'b', role = 'reviewer', output = 'b/r.yml', format = 'review'}]";
    let mut harness = Harness::start_workflow(text, build_task_context());
    harness
        .call_done("main")
        .write_file("a/r.yml", FAIL)
        .call_done("reviewer")
        .write_file("b/r.yml", PASS)
        .call_done("b");
    assert_eq!(harness.assert_status("b: last gate").get_gate().1.as_deref(), Some("a/review.md"));
}

#[test]
fn tool_definitions_match_tool_call_variants() {
    for tool in TOOLS {
        let arguments = tool.parameters.iter().map(|parameter| {
            let value = match parameter.kind {
                ParameterKind::Text => json!("a"),
                ParameterKind::TextList => json!(["a"]),
                ParameterKind::Number => json!(1),
            };
            assert!(tool.build_schema()["properties"][parameter.name].is_object());
            (parameter.name, value)
        });
        let arguments: Value = arguments.collect();
        let call = ToolCall::parse(tool.name, arguments.clone()).unwrap();
        assert_eq!((call.get_name(), call.to_payload()), (tool.name, arguments));
    }
    assert!(ToolCall::parse("approve", Value::Null).is_err());
    assert!(ToolCall::parse("submit_review", json!({ "verdict": "fail" })).is_err());
    assert!(ToolCall::parse("submit_done", json!({ "subplan": -1 })).is_err());
}
