//! The phase workflow, written by Claude Code and reviewed by Codex.

use serde_json::json;

use crate::harness::{AgentKind, State, Step, run_isolated};

const SESSION: &str = ".natamux/sessions/T-0001";
const PLAN: &str = "plan_overview: Set the total.
groups: [{group_id: all, mode: serial, plans: [{index: 1}]}]
subplans: [{index: 1, title: Total}]
";
/// The verdict depends on the code, so the fix must really have been made.
const REVIEW: &str = "if grep -q 'total = 2' cart.txt; then echo 'verdict: pass'; else \
    echo '{verdict: fail, findings: [{issue: One short, recommendation: Add one}]}'; fi";

fn build_write_step(path: &str, content: &str) -> Step {
    Step::Write { path: path.into(), content: content.into() }
}

#[test]
#[ignore = "needs npm, to install the real agents"]
fn claude_code_writes_and_codex_reviews_until_it_passes() {
    run_isolated(|env| {
        let document = |path, content| build_write_step(&format!("{SESSION}/{path}"), content);
        let tool = |name| Step::Mcp(name, json!({}));
        let model = &env.model;
        let architecture = document("02_architecting/architecture.md", "One file.\n");
        model.add_script("You are the architect", [architecture, tool("submit_architecture")]);
        let plan = document("04_planning/plan.yaml", PLAN);
        // Its second call must not end the next stage, however soon the plan is approved.
        model.add_script(
            "You are the planner",
            [plan, tool("submit_plan"), Step::from_shell_command("natamux done")],
        );
        model.add_script(
            "Implement what",
            [build_write_step("cart.txt", "total = 1\n"), tool("submit_done")],
        );
        model.add_script(
            "needs fixes",
            [build_write_step("cart.txt", "total = 2\n"), Step::from_shell_command("natamux done")],
        );
        let summary = document("08_completion/summary.md", "The total is 2.\n");
        model.add_script(
            "for the user, who decides whether to merge",
            [summary, tool("submit_summary")],
        );
        model.add_script(
            "Review the work on",
            [
                // Prefixed with `env`, it matches no rule that allows it outside the sandbox. There
                // is no review to submit yet.
                Step::from_shell_command("env natamux done"),
                Step::Shell(format!("{REVIEW} > {SESSION}/07_review/review_logic.yaml")),
                tool("submit_review"),
            ],
        );
        env.write_file("shop/.natamux/config.toml", "checks = ['grep total cart.txt']");
        env.write_file(
            "shop/.natamux/workflows/paired.toml",
            "extends = 'phases'\n[role.reviewer]\nagent = 'codex'\n",
        );
        env.commit_all();
        env.run_successfully(&["trust", "--yes"]);

        let id = env.run_successfully(&["new", "Fix the total", "--workflow", "paired"]);
        let wait_for_phase = |phase: &str, state| {
            env.wait_for_task(&id, |task| {
                task.state == state && task.phase.as_deref() == Some(phase)
            })
        };
        for gate in ["architecting", "planning"] {
            wait_for_phase(gate, State::Review);
            env.run_successfully(&["approve", &id]);
        }
        // Each wait has its own timeout, and each review starts a new Codex.
        for kind in ["checks.passed", "review_fail", "review_pass"] {
            env.wait_for_task(&id, |_| !env.list_events(&id, kind).is_empty());
        }
        let task = wait_for_phase("completing", State::Review);
        assert!(
            env.read_file(task.directory.join(SESSION).join("07_review/round_1.md"))
                .contains("One short")
        );
        env.run_successfully(&["approve", &id]);
        wait_for_phase("done", State::Done);
        assert_eq!(env.read_file(task.directory.join("cart.txt")), "total = 2\n");

        let history = |kind, field: &str| {
            Vec::from_iter(env.list_events(&id, kind).iter().map(|it| it.event.data[field].clone()))
        };
        assert_eq!(
            history("phase.changed", "to"),
            [
                "architecting",
                "planning",
                "implementing",
                "reviewing",
                "fixing",
                "reviewing",
                "completing"
            ]
        );
        assert_eq!(history("agent.launched", "agent"), ["claude-code", "codex", "codex"]);
        assert_eq!(history("checks.passed", "stage"), ["implementing", "fixing"]);
        assert_eq!(env.list_events(&id, "agent.asking"), []);
        let requests = env.model.list_requests();
        let has_tool_result = |kind, text| {
            let mut results =
                requests.iter().filter(|it| it.kind == kind).flat_map(|it| &it.results);
            results.any(|result| result.contains(text))
        };
        assert!(
            has_tool_result(AgentKind::Codex, "The file is missing")
                && has_tool_result(AgentKind::Codex, "Accepted")
        );
        assert!(has_tool_result(AgentKind::Claude, "Accepted"));
    });
}
