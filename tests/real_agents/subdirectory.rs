//! A task that is created in a subdirectory of the repository.

use serde_json::json;

use crate::harness::{AgentKind, State, Step, TestEnvironment, expect_success};

/// The agent starts there with its hooks and tools, and writes in the session directory without a
/// permission prompt.
pub fn works_from_a_subdirectory(env: &mut TestEnvironment, kind: AgentKind) {
    env.environment.remove("NATAMUX_CLAUDE_ARGS");
    env.write_file("shop/packages/api/lib.txt", "api\n");
    env.commit_all();
    let document = "../../.natamux/sessions/T-0001/notes.md";
    let steps = [
        Step::Write { path: "a.txt".into(), content: "a\n".into() },
        Step::Write { path: document.into(), content: "notes\n".into() },
        Step::Mcp("submit_done", json!({})),
    ];
    env.model.add_script(&kind.get_marker(), steps);
    let mut new = env.build_command("natamux");
    new.args(["new", &kind.get_marker(), "--agent", kind.get_id()]);
    let id = expect_success(new.current_dir(env.repository.join("packages/api")).output().unwrap());
    let task = env.wait_for_state(&id, State::Review);
    assert_eq!(env.read_file(task.directory.join("packages/api/a.txt")), "a\n");
    assert_eq!(env.read_file(task.session_dir.unwrap().join("notes.md")), "notes\n");
    assert_eq!(env.run_git(&task.directory, &["status", "--porcelain"]), "?? packages/api/a.txt");
    env.wait_for_task(&id, |task| task.usage.output_tokens > 0);
}
