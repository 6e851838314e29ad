//! Every edge of the phase workflow's state machine.

use serde_json::{Value, json};

use crate::harness::{Agent, State, TestEnvironment};
use crate::workflows::{FAILING_REVIEW, PASSING_REVIEW, TASK, assert_contains_all};

pub const ARCHITECTURE: &str = "02_architecting/architecture.md";
pub const PLAN_FILE: &str = "04_planning/plan.yaml";
const LOGIC_REVIEW: &str = "07_review/review_logic.yaml";
const SUMMARY: &str = "08_completion/summary.md";
pub const PLAN: &str = "plan_overview: Sum in cents.
groups: [{group_id: all, mode: serial, plans: [{index: 1}]}]
subplans: [{index: 1, title: Cents}]
";
const PARALLEL_PLAN: &str = "plan_overview: The core, then both sides.
needs_design: true
groups:
  - {group_id: core, mode: serial, plans: [{index: 1}, {index: 2}]}
  - {group_id: sides, mode: parallel, plans: [{index: 3}, {index: 4}]}
subplans:
  - {index: 1, title: Types}
  - {index: 2, title: Sums}
  - {index: 3, title: Server, owned_files: [server/]}
  - {index: 4, title: Client, owned_files: [client/]}
";

pub fn advance_to_planning(env: &TestEnvironment) -> Agent {
    env.start_workflow("phases", &[]);
    let mut agent = env.start_agent_turn();
    agent.submit_document("submit-architecture", ARCHITECTURE, "Use whole numbers.");
    env.run_successfully(&["approve", TASK]);
    assert_contains_all(agent.start_next_turn(), &["You are the planner"]);
    agent
}

fn advance_to_reviewing(env: &TestEnvironment) -> Agent {
    let mut agent = advance_to_planning(env);
    agent.submit_document("submit-plan", PLAN_FILE, PLAN);
    env.run_successfully(&["approve", TASK]);
    agent.start_next_turn();
    agent.run_successfully(&["submit-done"]);
    agent
}

fn submit_summary(env: &TestEnvironment, agent: &mut Agent) {
    assert_contains_all(agent.start_next_turn(), &["Summarize"]);
    agent.submit_document("submit-summary", SUMMARY, "It sums in cents.");
    env.wait_for_stage("completing", State::Review);
}

fn read_state_file(env: &TestEnvironment) -> Value {
    serde_json::from_str(&env.read_document("state.json")).unwrap()
}

#[test]
fn the_longest_path_takes_every_optional_phase() {
    let env = TestEnvironment::new();
    env.write_trusted_file("config.toml", "checks = ['echo ran >> .natamux/sessions/checks']");
    env.start_workflow("phases", &["--product-manager"]);
    let mut agent = env.start_agent_turn();
    assert_contains_all(agent.get_first_prompt(), &["You are the product manager"]);
    agent.submit_document("submit-pm-done", "requirements.md", "Totals are exact.");
    env.wait_for_stage("product_management", State::Review);
    env.run_successfully(&["approve", TASK]);

    assert_contains_all(agent.start_next_turn(), &["You are the architect"]);
    agent.write_document(ARCHITECTURE, "Use whole numbers.");
    agent.run_successfully(&["submit-architecture", "--reviewers", "logic,security"]);
    env.run_successfully(&["approve", TASK]);
    agent.start_next_turn();
    agent.submit_document("submit-plan", PLAN_FILE, PARALLEL_PLAN);
    assert_contains_all(env.read_document("04_planning/plan.md"), &["both sides", "Client"]);
    assert_contains_all(env.read_document("04_planning/plan_3.md"), &["Server", "server/"]);
    env.run_successfully(&["approve", TASK]);
    assert_contains_all(agent.start_next_turn(), &["You are the designer"]);
    agent.submit_document("submit-design", "05_design/design.md", "Two decimals.");

    for plan in ["plan_1.md", "plan_2.md"] {
        assert_contains_all(agent.start_next_turn(), &[plan]);
        agent.run_successfully(&["submit-done"]);
    }
    agent.replay_hook("Stop");
    let [server, client] = env.start_agent_turns();
    assert_contains_all(server.get_first_prompt(), &["plan_3.md"]);
    assert_contains_all(
        client.run_expecting_error(&["submit-done", "--subplan", "3"]),
        &["Your sub-plan is 4"],
    );
    client.run_successfully(&["submit-done", "--subplan", "4"]);
    let subplans = env.get_task(TASK).progress.unwrap().subplans.unwrap();
    assert_eq!((subplans.done, subplans.total), (3, 4));
    server.run_successfully(&["done"]);

    let [logic, security] = env.start_agent_turns();
    assert_eq!(env.read_document("../checks"), "ran\n");
    security.submit_document(
        "submit-review",
        "07_review/review_security.yaml",
        &FAILING_REVIEW.replace("off by one", "public"),
    );
    env.wait_for_stage("reviewing", State::Running);
    logic.submit_document("submit-review", LOGIC_REVIEW, FAILING_REVIEW);
    for merged in ["07_review/review.md", "07_review/fix_request.md"] {
        assert_contains_all(env.read_document(merged), &["off by one", "is public", "cart.txt:1"]);
    }
    assert_contains_all(agent.start_next_turn(), &["needs fixes", "fix_request.md"]);
    agent.run_successfully(&["submit-done"]);

    let [logic, security] = env.start_agent_turns();
    assert_contains_all(logic.run_expecting_error(&["done"]), &["missing"]);
    logic.submit_document("submit-review", LOGIC_REVIEW, PASSING_REVIEW);
    security.submit_document("submit-review", "07_review/review_security.yaml", PASSING_REVIEW);
    assert_eq!(env.read_document("../checks"), "ran\nran\n");
    submit_summary(&env, &mut agent);
    env.run_successfully(&["approve", TASK]);
    assert_eq!(env.wait_for_state(TASK, State::Done).phase.unwrap(), "done");
    assert_eq!(
        env.list_event_values("phase.changed", "to").join(" "),
        "product_management architecting planning designing implementing reviewing fixing reviewing completing"
    );
}

#[test]
fn requested_changes_lead_to_architecting_or_to_a_direct_fix() {
    let env = TestEnvironment::new();
    let mut agent = advance_to_reviewing(&env);
    env.start_agent_turn().submit_document("submit-review", LOGIC_REVIEW, PASSING_REVIEW);
    submit_summary(&env, &mut agent);
    env.run_successfully(&["back", TASK, "Rename it", "--to", "fixing"]);
    assert_contains_all(agent.start_next_turn(), &["needs fixes", "Rename it"]);
    agent.run_successfully(&["submit-done"]);
    env.start_agent_turn().submit_document("submit-review", LOGIC_REVIEW, PASSING_REVIEW);
    submit_summary(&env, &mut agent);

    env.run_successfully(&["back", TASK, "Support yen too"]);
    assert_contains_all(env.read_document("08_completion/changes.md"), &["Support yen too"]);
    assert_contains_all(agent.start_next_turn(), &["You are the architect", "Support yen too"]);
    agent.run_successfully(&["done"]);
    env.run_successfully(&["approve", TASK]);
    assert_eq!(
        env.list_event_values("phase.changed", "to").join(" "),
        "architecting planning implementing reviewing completing fixing reviewing completing architecting planning"
    );
}

#[test]
fn comments_after_the_summary_go_to_the_fixer_and_are_reviewed() {
    let env = TestEnvironment::new();
    let mut agent = advance_to_reviewing(&env);
    env.write_file(agent.directory.join("cart.txt"), "total = 5\n");
    env.start_agent_turn().submit_document("submit-review", LOGIC_REVIEW, PASSING_REVIEW);
    submit_summary(&env, &mut agent);
    let mut client = env.attach_client(130, 40, &["attach", TASK]);
    client.wait_for_text("T-0001 Fix the cart");
    client.send_prefixed_key("v");
    client.wait_for_text("total = 5");
    client.send_keys("/= 5\rcWhy five?\rs");
    assert_contains_all(agent.start_next_turn(), &["needs fixes", "Why five?"]);
    agent.run_successfully(&["submit-done"]);
    env.wait_for_stage("reviewing", State::Running);
}

#[test]
fn at_the_round_limit_a_failed_review_reaches_the_user_as_failed() {
    let env = TestEnvironment::new();
    let mut agent = advance_to_reviewing(&env);
    for _ in 0..3 {
        env.start_agent_turn().submit_document("submit-review", LOGIC_REVIEW, FAILING_REVIEW);
        assert_contains_all(agent.start_next_turn(), &["fix_request.md"]);
        agent.run_successfully(&["submit-done"]);
    }
    env.start_agent_turn().submit_document("submit-review", LOGIC_REVIEW, FAILING_REVIEW);
    submit_summary(&env, &mut agent);
    let task = env.get_task(TASK);
    assert_contains_all(task.summary, &["Review failed, 1 finding open", "off by one"]);
    assert_eq!(task.gate.unwrap().document.unwrap(), "07_review/review.md");
    assert_eq!(task.progress.unwrap().review_round, 4);
}

#[test]
fn an_interruption_shows_as_failed_and_the_task_resumes_where_it_was() {
    let env = TestEnvironment::new();
    let agent = advance_to_planning(&env);
    agent.exit(1);
    assert_eq!(env.wait_for_state(TASK, State::Failed).phase.unwrap(), "failed");
    let state = read_state_file(&env);
    assert_eq!([&state["phase"], &state["resume_phase"]], ["failed", "planning"]);
    env.run_successfully(&["start", TASK]);
    let resumed = env.start_agent_turn();
    assert_contains_all(resumed.arguments.join(" "), &[&agent.conversation]);
    assert_eq!(read_state_file(&env)["phase"], "planning");
    agent.run_expecting_error(&["done"]);
    resumed.submit_document("submit-plan", PLAN_FILE, PLAN);
    env.wait_for_stage("planning", State::Review);
}

#[test]
fn researchers_run_in_parallel_and_the_requester_is_notified() {
    let env = TestEnvironment::new();
    env.start_workflow("phases", &[]);
    let mut requester = env.start_agent_turn();
    for (command, topic) in
        [("research-dispatch-code", "Cart totals"), ("research-dispatch-web", "../Tax")]
    {
        requester.run_successfully(&[
            command,
            "--topic",
            topic,
            "--context",
            "For sums",
            "--questions",
            "Where?",
            "Why?",
        ]);
    }
    requester.write_document(ARCHITECTURE, "Too early.");
    assert_contains_all(requester.run_expecting_error(&["done"]), &["Research is still running"]);
    requester.replay_hook("Stop");
    let researchers = env.start_agent_turns::<2>();
    assert!(!env.get_task(TASK).needs_you);
    for (researcher, name) in researchers.iter().zip(["code-cart-totals", "web-tax"]) {
        let file = |file| format!("03_research/{name}/{file}.md");
        assert_contains_all(researcher.get_first_prompt(), &[&file("request")]);
        assert_contains_all(env.read_document(&file("request")), &["For sums", "- Where?\n- Why?"]);
        assert_contains_all(
            researcher.run_expecting_error(&["done"]),
            &["summary.md", "detail.md"],
        );
        researcher.write_document(&file("detail"), "Line 1.");
        researcher.submit_document("submit-research-done", &file("summary"), "Here.");
        researcher.run_expecting_error(&["done"]);
        assert_contains_all(requester.start_next_turn(), &[&file("summary")]);
    }
    requester.run_successfully(&["done"]);
    env.wait_for_stage("architecting", State::Review);
}

#[test]
fn a_broken_plan_or_review_has_every_problem_listed_and_changes_nothing() {
    let env = TestEnvironment::new();
    let mut agent = advance_to_planning(&env);
    let broken = PARALLEL_PLAN.replace("serial", "cereal").replace("client/", "server/a.rs");
    agent.write_document(PLAN_FILE, &broken);
    let before = read_state_file(&env);
    assert_contains_all(
        agent.run_expecting_error(&["submit-plan"]),
        &["plan.yaml:4", "cereal", "plan.yaml:10", "server/"],
    );
    assert_eq!(read_state_file(&env), before);
    assert!(!agent.get_session_directory().join("04_planning/plan.md").exists());

    agent.submit_document("submit-plan", PLAN_FILE, PLAN);
    agent.write_document(PLAN_FILE, &broken);
    assert_contains_all(env.run_expecting_error(&["approve", TASK]), &["plan.yaml:4"]);
    agent.write_document(PLAN_FILE, PLAN);
    env.run_successfully(&["approve", TASK]);
    agent.start_next_turn();
    agent.run_successfully(&["done"]);
    let reviewer = env.start_agent_turn();
    reviewer.write_document(
        LOGIC_REVIEW,
        "verdict: fail\nfindings:\n  - issue: Wrong.\n  - recommendation: Fix it.\n",
    );
    assert_contains_all(
        reviewer.run_expecting_error(&["done"]),
        &["review_logic.yaml:3", "review_logic.yaml:4"],
    );
    assert_eq!(env.get_task(TASK).stage.unwrap().as_str(), "reviewing");
}

#[test]
fn the_session_files_record_the_tasks_history() {
    let env = TestEnvironment::new();
    let agent = advance_to_planning(&env);
    agent.run_expecting_error(&["submit-design"]);
    assert_eq!(read_state_file(&env)["phase"], "planning");
    assert_contains_all(env.read_document("requirements.md"), &["Fix the cart"]);
    assert_contains_all(env.read_document("context.md"), &[TASK, ARCHITECTURE, "natamux done"]);
    let runtime: Value = serde_json::from_str(&env.read_document("runtime_state.json")).unwrap();
    assert_eq!(runtime["at_work"][0]["stage"], "planning");
    assert_contains_all(
        env.read_document("orchestrator.log"),
        &["gate.opened", "approval_received"],
    );

    let created = env.read_document("created_files.log");
    let entries: Vec<_> =
        created.lines().filter_map(|line| line.strip_suffix(ARCHITECTURE)).collect();
    assert_eq!(entries.len(), 1, "{created}");
    assert_eq!(entries[0].replace(|c: char| c.is_ascii_digit(), "0"), "0000-00-00 00:00:00 ");

    let events = env.read_document("tool_events.jsonl");
    let calls: Vec<Value> =
        events.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let tools: Vec<_> = calls.iter().map(|call| &call["tool"]).collect();
    assert_eq!(tools, ["submit_architecture", "submit_design"]);
    assert_eq!(calls[1]["attempt"], runtime["at_work"][0]["attempt"]);
    assert!(calls[0]["id"] != calls[1]["id"] && calls[0]["payload"].is_object());
    calls[0]["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let cursor: Value = serde_json::from_str(&env.read_document("tool_event_state.json")).unwrap();
    assert_eq!(cursor, json!({ "offset": events.len() }));
    for directory in ["01_product_management", "03_research", "05_design", "06_implementation"] {
        assert!(agent.get_session_directory().join(directory).is_dir(), "{directory}");
    }
}

#[test]
fn asking_for_a_product_manager_is_never_ignored() {
    let env = TestEnvironment::new();
    let new = ["new", "Fix the cart", "--product-manager"];
    assert_contains_all(
        env.run_expecting_error(&[&new[..], &["--workflow", "quick"]].concat()),
        &["no product manager"],
    );
    env.run_successfully(&new);
    env.wait_for_stage("product_management", State::Running);
}
