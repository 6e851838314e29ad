//! `permissions` and `--model`, as each agent applies them.

use natamux::task::QuestionKind;
use serde_json::json;

use crate::harness::{AgentKind, State, Step, TestEnvironment, run_isolated};

fn set_permissions(env: &mut TestEnvironment, mode: &str) {
    env.write_file("home/.config/natamux/config.toml", format!("permissions = '{mode}'"));
    env.environment.remove("NATAMUX_CLAUDE_ARGS");
}

#[test]
#[ignore = "needs npm, to install the real agents"]
fn with_ask_the_users_own_mode_applies_and_an_edit_is_allowed_from_outside() {
    run_isolated(|env| {
        set_permissions(env, "ask");
        env.edit_json("home/.claude/settings.json", |settings| {
            settings["permissions"] = json!({ "defaultMode": "default" });
        });
        let config = env.read_file("home/.codex/config.toml");
        env.write_file("home/.codex/config.toml", format!("sandbox_mode = 'read-only'\n{config}"));
        let file = |index| env.root.join(format!("data/worktrees/shop/T-000{}/a.txt", index + 1));
        for (index, kind) in AgentKind::ALL.into_iter().enumerate() {
            let path = file(index).display().to_string();
            let done = Step::Mcp("submit_done", json!({}));
            env.model.add_script(
                &kind.get_marker(),
                [Step::Write { path, content: "a\n".into() }, done],
            );
        }
        for (index, (_, id)) in env.start_all_agents(|_| Vec::new()).iter().enumerate() {
            let task = env.wait_for_task(id, |task| !task.answerable.is_empty());
            assert!(task.summary.ends_with(" a.txt") && !file(index).exists(), "{task:?}");
            env.run_successfully(&["answer", id, "--allow"]);
            env.wait_for_state(id, State::Review);
            assert_eq!(env.read_file(file(index)), "a\n");
        }
    });
}

#[test]
#[ignore = "needs npm, to install the real agents"]
fn with_all_only_a_question_needs_the_user_and_the_chosen_model_is_used() {
    run_isolated(|env| {
        set_permissions(env, "all");
        let model = |kind| match kind {
            AgentKind::Claude => "claude-sonnet-4-5",
            AgentKind::Codex => "gpt-5.2",
            AgentKind::Gemini => "gemini-2.5-pro",
            AgentKind::Copilot => "gpt-4o",
        };
        let outside = |kind: AgentKind| env.root.join("home").join(kind.get_id());
        for kind in AgentKind::ALL {
            let touch = Step::Shell(format!("touch {}", outside(kind).display()));
            let ask = Step::Ask("Which database?", &["Postgres", "SQLite"]);
            env.model.add_script(&kind.get_marker(), [touch, ask]);
        }
        for (kind, id) in env.start_all_agents(|kind| vec!["--model", model(kind)]) {
            let task = env.wait_for_task(&id, |task| task.summary == "Which database?");
            assert!(task.state == State::NeedsInput && outside(kind).exists(), "{task:?}");
        }
        for request in env.model.list_requests() {
            assert_eq!(request.model, model(request.kind));
        }
    });
}

/// The scripted model cannot perform the check that lets Claude run a command without a prompt.
#[test]
#[ignore = "needs npm, to install the real agents"]
fn claude_in_auto_mode_edits_without_prompts_and_runs_nothing_unchecked() {
    run_isolated(|env| {
        set_permissions(env, "auto");
        let edit = Step::Write { path: "a.txt".into(), content: "a\n".into() };
        env.model.add_script("%%edit", [edit, Step::from_shell_command("natamux done")]);
        env.model.add_script("%%run", [Step::from_shell_command("mark unchecked")]);
        let id = env.run_successfully(&["new", "%%edit"]);
        let task = env.wait_for_state(&id, State::Review);
        assert_eq!(env.read_file(task.directory.join("a.txt")), "a\n");
        env.wait_for_output(&id, "auto mode on");
        env.run_successfully(&["send", &id, "%%run"]);
        let task = env.wait_for_state(&id, State::NeedsInput);
        assert!(!env.has_marker("unchecked"));
        assert_eq!(task.needs[0].question_kind, Some(QuestionKind::Dialog));
    });
}
