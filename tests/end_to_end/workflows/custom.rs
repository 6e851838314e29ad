//! A repository's own workflows, and `natamux init`.

use std::fs;

use super::{TASK, assert_contains_all};
use crate::harness::{State, TestEnvironment};

#[test]
fn command_conditional_and_user_stages_run_in_order() {
    let env = TestEnvironment::new();
    env.write_trusted_file(
        "workflows/own.toml",
        r#"
[[stage]]
id = "scope"
when = "product_manager"
prompt = "Never due."

[[stage]]
id = "sign_off"
by = "person"

[[stage]]
id = "explain"
prompt = "Explain {{title}} in {{output}}."
output = "cause.md"
headings = ["Cause", "Test"]

[[stage]]
id = "fix"
when = "sent_back"
prompt = "Fix it. {{feedback}}"

[[stage]]
id = "lint"
run = ["echo untidy; test -e tidy"]
on_fail = "fix"
retries = 1
"#,
    );
    env.start_workflow("own", &[]);
    env.wait_for_stage("sign_off", State::Review);
    // The task keeps the definition that it started with.
    fs::remove_file(env.repository.join(".natamux/workflows/own.toml")).unwrap();
    env.run_successfully(&["approve", TASK]);
    let mut agent = env.start_agent_turn();
    assert_contains_all(
        agent.get_first_prompt(),
        &["Explain Fix the cart in .natamux/sessions/T-0001/cause.md."],
    );
    agent.write_document("cause.md", "Rounding.");
    assert_contains_all(
        agent.run_expecting_error(&["submit-plan"]),
        &["not with submit_plan", "“Cause”", "“Test”"],
    );
    agent.submit_document("done", "cause.md", "# Cause\nRounding.\n# Test\nNone.");
    assert_contains_all(agent.start_next_turn(), &["Fix it.", "untidy"]);
    agent.run_successfully(&["done"]);
    env.wait_for_stage("lint", State::NeedsInput);

    env.write_file(agent.directory.join("tidy"), "");
    env.run_successfully(&["back", TASK, "I tidied it"]);
    assert_contains_all(agent.start_next_turn(), &["I tidied it"]);
    assert_contains_all(agent.run_successfully(&["done"]), &["Accepted"]);
    env.wait_for_state(TASK, State::Done);
    let stages = ["sign_off", "explain", "lint", "fix", "lint", "fix", "lint"];
    assert_eq!(env.list_event_values("stage.started", "stage"), stages);
}

#[test]
fn a_stage_has_its_own_agent_model_and_arguments() {
    let env = TestEnvironment::new();
    env.write_trusted_file("config.toml", "setup = 'echo set up'");
    env.write_trusted_file(
        "workflows/own.toml",
        r#"
[[stage]]
id = "sketch"
prompt = "Sketch it."
agent = "codex"
model = "large"
args = ["--search"]

[[stage]]
id = "build"
prompt = "Build it."

[[stage]]
id = "polish"
prompt = "Polish it."
fresh = true
"#,
    );
    env.start_workflow("own", &["--model", "small"]);
    let codex = env.start_agent_turn();
    assert_eq!((codex.id, codex.get_terminal_number()), ("codex", "1"));
    assert_contains_all(codex.arguments.join(" "), &["large", "--search", "Sketch it."]);
    assert_eq!(env.get_task(TASK).terminals.len(), 1);
    codex.run_successfully(&["done"]);

    let claude = env.start_agent_turn();
    assert_eq!((claude.id, claude.get_terminal_number()), ("claude-code", "2"));
    assert_contains_all(claude.arguments.join(" "), &["--model=small", "Build it."]);
    assert_contains_all(claude.run_successfully(&["done"]), &["Accepted"]);

    let fresh = env.start_agent_turn();
    assert_contains_all(fresh.get_first_prompt(), &["Polish it."]);
    assert!(!fresh.arguments.join(" ").contains(&claude.conversation));
    claude.run_expecting_error(&["done"]);
    assert_contains_all(fresh.run_successfully(&["done"]), &["The workflow has finished"]);
    assert_eq!(env.get_task(TASK).state, State::Done);
}

#[test]
fn a_broken_workflow_has_every_problem_listed_and_makes_no_task() {
    let env = TestEnvironment::new();
    env.write_file(
        "shop/.natamux/workflows/own.toml",
        "[[stage]]\nid = 'one'\nprompt = '{{reqest}}'\ngaet = 'manual'\n\n\
         [[stage]]\nid = 'two'\nrun = ['true']\non_fail = 'none'\n",
    );
    let error_output = env.run_expecting_error(&["new", "Fix the cart", "--workflow", "own"]);
    assert_contains_all(error_output, &["own.toml:3", "own.toml:4", "own.toml:9"]);
    assert_eq!(env.list_tasks(), []);
    assert_eq!(env.run_git(&env.repository, &["branch", "--list", "natamux/*"]), "");
}

#[test]
fn init_proposes_checks_that_then_run() {
    let env = TestEnvironment::new();
    env.write_file("shop/Cargo.toml", "[package]\n");
    env.write_file("shop/go.mod", "module shop\n");
    env.install_program("cargo", "true");
    env.install_program("go", "echo \"go was run with $*\"; false");
    assert_contains_all(env.run_successfully(&["init"]), &[".natamux/config.toml"]);
    assert_contains_all(env.run_expecting_error(&["init"]), &["exists already"]);
    assert_contains_all(
        env.run_successfully(&["trust", "--yes"]),
        &["cargo test", "go test ./..."],
    );
    env.start_workflow("quick", &[]);
    let mut agent = env.start_agent_turn();
    agent.run_successfully(&["done"]);
    assert_contains_all(agent.start_next_turn(), &["go was run with test ./..."]);
}
