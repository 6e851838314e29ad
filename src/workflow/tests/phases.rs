//! Every transition of the `phases` workflow.

use super::*;

const ARCHITECTURE: &str = "02_architecting/architecture.md";
const PLAN_FILE: &str = "04_planning/plan.yaml";
const LOGIC: &str = "07_review/review_logic.yaml";
const SUMMARY: &str = "08_completion/summary.md";

impl Harness {
    fn complete_architecture(&mut self, arguments: Value) -> &mut Self {
        self.assert_status("architecting: main").write_file(ARCHITECTURE, "Use a table.");
        self.call_tool("main", "submit_architecture", arguments).unwrap();
        self.assert_status("architecting: gate").approve_gate()
    }

    fn submit_plan(&mut self, plan: &str) -> &mut Self {
        self.assert_status("planning: main")
            .write_file(PLAN_FILE, plan)
            .submit_stage("main", "submit_plan");
        self.assert_status("planning: gate")
    }

    fn complete_implementation(&mut self) -> &mut Self {
        self.assert_status("implementing: main").submit_stage("main", "submit_done");
        self.call_done("implementing:3")
            .call_done("implementing:2")
            .assert_status("implementing: checks")
            .pass_checks()
    }

    fn submit_review(&mut self, verdict: &str) -> &mut Self {
        self.assert_status("reviewing: review_logic").write_file(LOGIC, verdict);
        self.submit_stage("review_logic", "submit_review")
    }

    fn complete_fix(&mut self) -> &mut Self {
        self.assert_status("fixing: main")
            .submit_stage("main", "submit_done")
            .assert_status("fixing: checks")
            .pass_checks()
    }

    fn submit_summary(&mut self) -> &mut Self {
        self.assert_status("completing: main")
            .write_file(SUMMARY, "All well.")
            .submit_stage("main", "submit_summary");
        self.assert_status("completing: last gate")
    }
}

fn run_to_plan_gate() -> Harness {
    let mut harness = Harness::start_workflow("phases", build_task_context());
    harness.complete_architecture(Value::Null).submit_plan(PLAN);
    harness
}

fn run_to_review() -> Harness {
    let mut harness = run_to_plan_gate();
    harness.approve_gate().complete_implementation();
    harness
}

#[test]
fn minimal_run_finishes_on_approval() {
    let mut harness = run_to_review();
    assert!(harness.list_assignments()[0].fresh);
    assert!(
        harness.submit_review(PASS).has_event(EventKind::ReviewPassed)
            && harness.has_released_slot("review_logic")
    );
    assert_eq!(harness.submit_summary().get_gate().1.as_deref(), Some(SUMMARY));
    assert_eq!(harness.run.commit_message(), Some("Fix the cart total"));
    assert!(
        harness
            .approve_gate()
            .assert_status("done: finished")
            .has_event(EventKind::ApprovalReceived)
    );
    assert_eq!(harness.effects.last(), Some(&Effect::Finished));
    assert_eq!(
        harness.run.get_progress().phases,
        ["architecting", "planning", "implementing", "reviewing", "completing"]
    );
    assert!(serde_json::to_string(&harness.run).unwrap().len() < 12_000);
}

#[test]
fn the_product_manager_refines_the_requirements_first() {
    let mut harness = Harness::start_workflow(
        "phases",
        TaskContext { product_manager: true, ..build_task_context() },
    );
    assert_eq!(harness.files["requirements.md"], "# Fix the cart\n\nThe total is wrong.\n");
    harness.assert_status("product_management: main").write_file("requirements.md", "Refined");
    harness.submit_stage("main", "submit_pm_done").assert_status("product_management: gate");
    harness.approve_gate().assert_status("architecting: main");
}

#[test]
fn user_edit_of_plan_is_applied_and_can_enable_design_stage() {
    let mut harness = run_to_plan_gate();
    assert_eq!(harness.get_gate().1.as_deref(), Some("04_planning/plan.md"));
    assert_contains(&harness.files["04_planning/plan_1.md"], &["Sub-plan 1: Model", "- Migrate"]);
    let invalid_approval = harness.write_file(PLAN_FILE, "groups: [").build_approval();
    assert_contains(
        &harness.try_input(invalid_approval).unwrap_err().message,
        &["/s/04_planning/plan.yaml:1"],
    );

    let smaller_plan = "needs_design: true\ngroups: [{group_id: a, mode: serial, plans: [1]}]\n\
                   subplans: [{index: 1, title: All}]";
    harness.write_file(PLAN_FILE, smaller_plan).approve_gate().assert_status("designing: main");
    assert!(!harness.files.contains_key("04_planning/plan_2.md"));
    harness.write_file("05_design/design.md", "A table.").submit_stage("main", "submit_design");
    harness
        .assert_status("implementing: main")
        .call_done("main")
        .assert_status("implementing: checks");
}

#[test]
fn groups_run_in_order_and_the_checks_wait_for_every_subplan() {
    let mut harness = run_to_plan_gate();
    assert_contains(harness.approve_gate().get_prompt(), &["/s/04_planning/plan_1.md"]);
    harness.call_done("main").assert_status("implementing: implementing:2 implementing:3");
    assert_contains(&harness.list_assignments()[1].prompt, &["plan_3.md"]);
    assert_contains(&harness.expect_rejection("main", "done", Value::Null), &["no open stage"]);
    let index_error =
        harness.expect_rejection("implementing:2", "submit_done", json!({ "subplan": 3 }));
    assert_contains(&index_error, &["Your sub-plan is 2"]);

    let (stage, done) = (Caller::Stage("implementing".into()), ToolCall::Done { summary: None });
    let ambiguity_error = harness.send_call(stage.clone(), None, done).unwrap_err();
    assert_contains(&ambiguity_error.to_string(), &["implementing:2, implementing:3"]);
    harness
        .send_call(stage, None, ToolCall::SubmitDone { summary: None, subplan: Some(3) })
        .unwrap();
    assert!(
        harness.assert_status("implementing: implementing:2").has_released_slot("implementing:3")
    );
    assert_eq!(harness.run.get_progress().subplans, Some(Count { done: 2, total: 3 }));

    harness.call_done("implementing:2").fail_last_check().assert_status("implementing: main");
    assert_contains(harness.get_prompt(), &["/s/04_planning/plan.md", "expected 3"]);
    harness.call_done("main").pass_checks().assert_status("reviewing: review_logic");
}

#[test]
fn selected_reviewers_run_in_parallel_and_findings_are_merged() {
    let mut harness = Harness::start_workflow("phases", build_task_context());
    let errors = harness.expect_rejection(
        "main",
        "submit_architecture",
        json!({ "reviewers": ["securty"] }),
    );
    assert_contains(
        &errors,
        &["Did you mean “security”?", "architecture.md: The file is missing."],
    );
    harness
        .complete_architecture(json!({ "reviewers": ["Security, logic"] }))
        .submit_plan(PLAN)
        .approve_gate()
        .complete_implementation();
    harness.assert_status("reviewing: review_logic review_security");
    harness.write_file("07_review/review_security.yaml", FAIL).call_done("review_security");
    assert!(
        harness
            .submit_review(PASS)
            .assert_status("fixing: main")
            .has_event(EventKind::ReviewFailed)
    );
    assert_contains(harness.get_prompt(), &["/s/07_review/fix_request.md"]);
    assert_contains(&harness.files["07_review/fix_request.md"], &["Off by one", "Count"]);
    assert_contains(&harness.files["07_review/review.md"], &["security: fail", "logic: pass"]);

    harness.complete_fix().assert_status("reviewing: review_logic review_security");
    assert_contains(&harness.expect_rejection("review_logic", "done", Value::Null), &["missing"]);
    harness
        .write_file("07_review/review_security.yaml", PASS)
        .call_done("review_security")
        .submit_review(PASS);
    assert_eq!(
        (
            harness.submit_summary().run.get_progress().review_round,
            harness.run.get_progress().open_findings
        ),
        (2, 0)
    );
    assert!(!harness.files.contains_key("07_review/fix_request.md"));
}

#[test]
fn gate_shows_open_findings_at_review_iteration_limit() {
    let mut harness = run_to_review();
    for _ in 0..3 {
        harness.submit_review(FAIL).complete_fix();
    }
    harness.submit_review(FAIL).assert_status("completing: main").write_file(SUMMARY, "All well.");
    harness.call_tool("main", "done", json!({ "summary": "A success" })).unwrap();
    let (summary, document) = harness.assert_status("completing: last gate").get_gate();
    assert_eq!(summary, "Review failed, 1 finding open: Off by one");
    assert_eq!(document.as_deref(), Some("07_review/review.md"));
    harness
        .request_changes("Once more", Some("fixing"))
        .complete_fix()
        .submit_review(FAIL)
        .assert_status("fixing: main");
}

#[test]
fn change_request_returns_to_architecting_or_fixing() {
    let mut harness = run_to_review();
    assert_eq!(
        harness.submit_review(PASS).submit_summary().run.list_back_targets()[0].as_str(),
        "architecting"
    );
    assert!(
        harness.request_changes("Use {{task}} cents", None).has_event(EventKind::ChangesRequested)
    );
    assert_contains(harness.get_prompt(), &["architect", "Use {{task}} cents"]);
    assert_contains(&harness.files["08_completion/changes.md"], &["Use {{task}} cents"]);
    harness
        .complete_architecture(Value::Null)
        .submit_plan(PLAN)
        .approve_gate()
        .complete_implementation()
        .submit_review(PASS)
        .submit_summary();
    assert_eq!(
        harness
            .request_changes("Rename it", Some("Fixing"))
            .get_prompt()
            .matches("Rename it")
            .count(),
        1
    );
    harness.complete_fix().submit_review(PASS).submit_summary();
}

#[test]
fn comments_are_redirected_only_from_summary_stage() {
    assert_eq!(
        Harness::start_workflow("phases", build_task_context()).run.find_comment_stage(),
        None
    );
    let mut harness = run_to_review();
    assert_eq!(harness.run.find_comment_stage(), None);
    assert_eq!(harness.submit_review(PASS).run.find_comment_stage(), Some("fixing".into()));
    assert_eq!(
        harness.submit_summary().approve_gate().run.find_comment_stage(),
        Some("fixing".into())
    );
}

#[test]
fn reopened_summary_stage_reruns_checks() {
    let mut harness = run_to_review();
    harness
        .submit_review(PASS)
        .submit_summary()
        .apply_input(Input::Reopen(ReopenCause::Prompted(AgentSlot::new_main())));
    harness
        .assert_status("completing: main")
        .call_done("main")
        .assert_status("completing: checks")
        .fail_last_check();
    harness.call_done("main").pass_checks().assert_status("completing: last gate");
}

#[test]
fn landing_conflict_is_assigned_to_fixer_and_reviewed() {
    let mut harness = run_to_review();
    harness
        .submit_review(PASS)
        .submit_summary()
        .apply_input(Input::Reopen(ReopenCause::Feedback("Resolve a.rs".into())));
    assert_contains(harness.get_prompt(), &["needs fixes", "Resolve a.rs"]);
    harness.complete_fix().submit_review(PASS).submit_summary();
}

#[test]
fn skipping_the_summary_does_not_finish_the_task() {
    let mut harness = run_to_review();
    harness
        .submit_review(PASS)
        .apply_input(Input::Skip)
        .assert_status("completing: last gate")
        .approve_gate()
        .assert_status("done: finished");
}

#[test]
fn research_runs_concurrently_and_notifies_requester() {
    let mut harness = Harness::start_workflow("phases", build_task_context());
    let request = json!({ "topic": "../Cart totals!", "context": "Why", "questions": ["Where?"] });
    harness.call_tool("main", "research_dispatch_code", request.clone()).unwrap();
    let directory = "03_research/code-cart-totals";
    assert_contains(harness.get_prompt(), &[&format!("/s/{directory}/request.md"), "detail.md"]);
    assert_contains(&harness.files[&format!("{directory}/request.md")], &["Why", "- Where?"]);
    harness.call_tool("main", "research_dispatch_web", request.clone()).unwrap();
    assert_eq!(
        harness.run.list_active_slots()[0].pending_research,
        ["code-cart-totals", "web-cart-totals"]
    );

    let researcher = "research:code-cart-totals";
    assert_contains(
        &harness.expect_rejection("main", "research_dispatch_code", request),
        &["already running"],
    );
    let empty = harness.expect_rejection(researcher, "research_dispatch_web", json!({}));
    assert_contains(&empty, &["cannot request research", "topic", "question"]);
    harness.write_file(ARCHITECTURE, "Early");
    assert_contains(
        &harness.expect_rejection("main", "done", Value::Null),
        &["Research is still running"],
    );
    assert_contains(
        &harness.expect_rejection(researcher, "done", Value::Null),
        &["summary.md", "detail.md"],
    );

    harness
        .write_file(&format!("{directory}/summary.md"), "Here")
        .write_file(&format!("{directory}/detail.md"), "So");
    assert!(harness.submit_stage(researcher, "submit_research_done").has_released_slot(researcher));
    let is_report = |effect: &Effect| matches!(effect, Effect::Notify { slot, text } if slot.is_main() && text.contains(directory));
    assert!(harness.effects.iter().any(is_report));
    assert_eq!(harness.run.list_active_slots()[0].pending_research, ["web-cart-totals"]);
    assert!(
        harness
            .apply_input(Input::Skip)
            .assert_status("planning: main")
            .has_released_slot("research:web-cart-totals")
    );
}

#[test]
fn submit_for_wrong_stage_or_stale_attempt_is_rejected() {
    let mut harness = Harness::start_workflow("phases", build_task_context());
    let first = harness.list_assignments()[0].attempt;
    harness.write_file(ARCHITECTURE, " \r\n");
    let reasons = harness.expect_rejection("main", "submit_plan", Value::Null);
    assert_contains(&reasons, &["ends with submit_architecture", "The file is empty"]);
    harness.write_file(ARCHITECTURE, "A").call_done("main");
    assert_contains(
        &harness.expect_rejection("main", "done", Value::Null),
        &["waiting for the user's approval"],
    );
    harness.approve_gate().write_file(PLAN_FILE, PLAN);
    let stale_result =
        harness.send_call(Caller::Unnamed, Some(first), ToolCall::Done { summary: None });
    assert_contains(&stale_result.unwrap_err().message, &["earlier attempt"]);
}

#[test]
fn interrupted_run_reports_failed_with_resume_phase() {
    let [(_, state), ..] = run_to_review().run.render_projections(true);
    let state: Value = state.parse().unwrap();
    assert_eq!((&state["phase"], &state["resume_phase"]), (&json!("failed"), &json!("reviewing")));
}

#[test]
fn role_can_override_agent() {
    let text = "extends = 'phases'\nmax_review_iterations = 0\n\
                [role.reviewer]\nagent = 'codex'\nargs = ['-c', 'a b']";
    let mut harness = Harness::start_workflow(text, build_task_context());
    assert_eq!(harness.run.workflow().list_commands(), ["codex -c 'a b'"]);
    harness
        .complete_architecture(Value::Null)
        .submit_plan(PLAN)
        .approve_gate()
        .complete_implementation();
    assert_eq!(harness.list_assignments()[0].launch.agent, Some("codex".into()));
    harness.submit_review(FAIL).assert_status("completing: main");
}

#[test]
fn yaml_examples_in_prompts_are_valid() {
    let extract_example = |prompt: &str| {
        prompt.split_once("```yaml").unwrap().1.split_once("```").unwrap().0.to_owned()
    };
    let mut harness = Harness::start_workflow("phases", build_task_context());
    let plan = extract_example(harness.complete_architecture(Value::Null).get_prompt());
    let review = extract_example(
        harness.submit_plan(&plan).approve_gate().call_done("main").pass_checks().get_prompt(),
    );
    harness.submit_review(&review).assert_status("fixing: main");
}
