//! natamux together with the user's own setup: their hooks and rules, their shell, their first
//! start.

use natamux::task::QuestionKind;
use serde_json::json;

use crate::harness::{
    AgentKind, State, Step, TaskDriver, TestEnvironment, decode_output, expect_success,
    run_isolated,
};

/// Adds a user hook that runs `mark hook`, and a rule that denies `mark denied`. Returns the files,
/// which must not change.
fn add_user_settings(env: &mut TestEnvironment, kind: AgentKind) -> Vec<&'static str> {
    let hook = json!([{ "hooks": [{ "type": "command", "command": "mark hook" }] }]);
    match kind {
        AgentKind::Claude => {
            let deny = json!({ "deny": ["Bash(mark denied)"] });
            let settings = json!({ "hooks": { "PreToolUse": hook }, "permissions": deny });
            env.write_file("home/.claude/settings.json", settings);
            vec!["home/.claude/settings.json"]
        }
        AgentKind::Codex => {
            let config = env.read_file("home/.codex/config.toml");
            let policy = "[shell_environment_policy]\ninherit = \"core\"\n";
            env.write_file("home/.codex/config.toml", config + policy);
            env.write_file("home/.codex/hooks.json", json!({ "hooks": { "PreToolUse": hook } }));
            let rule = r#"prefix_rule(pattern=["mark", "denied"], decision="forbidden")"#;
            env.write_file("home/.codex/rules/mine.rules", rule);
            vec!["home/.codex/hooks.json", "home/.codex/rules/mine.rules"]
        }
        AgentKind::Gemini => {
            env.edit_json("home/.gemini/settings.json", |settings| {
                settings["security"]["environmentVariableRedaction"] = json!({ "enabled": true });
            });
            let rule = "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'mark denied'\n\
                decision = 'deny'\npriority = 1\n";
            env.write_file("home/.gemini/policies/mine.toml", rule);
            env.write_file(
                "shop/.gemini/settings.json",
                json!({ "hooks": { "BeforeTool": hook } }),
            );
            env.commit_all();
            vec!["home/.gemini/settings.json"]
        }
        AgentKind::Copilot => {
            let hooks = json!({ "preToolUse": [{ "type": "command", "bash": "mark hook" }] });
            env.write_file("shop/.github/hooks/mine.json", json!({ "version": 1, "hooks": hooks }));
            env.commit_all();
            let rule = "--deny-tool 'shell(mark)'";
            env.environment.insert("NATAMUX_COPILOT_ARGS".into(), rule.into());
            Vec::new()
        }
    }
}

pub fn keeps_user_settings(env: &mut TestEnvironment, kind: AgentKind) {
    let files = add_user_settings(env, kind);
    let contents = || files.iter().map(|path| env.read_file(path)).collect::<Vec<_>>();
    let before = contents();
    env.run_successfully(&["trust", "--yes"]);
    env.model.add_script(
        "%%work",
        ["mark denied", "natamux ask 'Which one?'"].map(Step::from_shell_command),
    );
    env.model.add_script("%%this", [Step::from_shell_command("natamux done")]);

    let mut driver = TaskDriver::open(env, kind, &["--agent", kind.get_id(), "--prompt", "%%work"]);
    if kind == AgentKind::Codex {
        // natamux trusts only its own hooks.
        driver.wait_for_state(State::NeedsInput, "hooks");
        driver.client.wait_for_text("Trust all");
        std::thread::sleep(natamux::agent::Reply::KEYS_DELAY);
        driver.send_keys("2\r");
    }
    driver.measure_state_latency("natamux ask", State::NeedsInput, "Which one?");
    driver.run_task_command("answer", &["%%this"]);
    let task = driver.measure_state_latency("natamux done", State::Review, "");

    assert!(env.has_marker("hook") && !env.has_marker("denied"));
    assert_eq!(contents(), before);
    assert_eq!(env.run_git(&task.directory, &["status", "--porcelain"]), "");
    assert!(env.read_file("home/.copilot/config.json").starts_with("//"));
    // Only a call that came through the inbox has the token of its run.
    let inbox = env.read_file(task.session_dir.unwrap().join("tool_events.jsonl"));
    assert_eq!(inbox.contains("\"token\":\""), kind == AgentKind::Codex, "{inbox}");
}

/// natamux does not trust the directory for a manually started agent, so the agent prompts first.
pub fn runs_when_started_manually(env: &mut TestEnvironment, kind: AgentKind) {
    env.edit_json("home/.claude.json", |state| state["projects"] = json!({}));
    let mut driver = TaskDriver::open(env, kind, &["--agent", "shell"]);
    let program =
        natamux::agent::find_built_in(&kind.get_id().into()).unwrap().get_profile().program;
    let mode = if kind == AgentKind::Claude { "--permission-mode=acceptEdits" } else { "" };
    driver.run_task_command("send", &[&format!("{program} {mode}")]);
    let task = driver.measure_state_latency("trust, from the launch", State::NeedsInput, "rust");
    assert_eq!(task.needs[0].question_kind, Some(QuestionKind::Dialog));

    let sent = driver.send_prompt([Step::from_shell_command("natamux done")]);
    std::thread::sleep(natamux::agent::Reply::KEYS_DELAY);
    assert!(env.model.list_requests().is_empty());
    if kind == AgentKind::Claude {
        driver.send_keys("\x1b[B");
        driver.client.wait_for_screen(|screen| {
            screen.lines().any(|row| row.contains('❯') && row.contains("Yes"))
        });
    }
    driver.send_keys("\r");
    driver.wait_for_state(State::Review, "");
    let prompts = env.model.list_requests().pop().unwrap().prompts;
    assert_eq!(prompts.concat().matches(&sent).count(), 1);
}

/// The extension is loaded by every Gemini, here one that runs in a task's worktree.
#[test]
#[ignore = "needs npm, to install the real agents"]
fn geminis_extension_does_nothing_outside_natamux() {
    run_isolated(|env| {
        env.write_file("shop/.gemini/settings.json", "{}");
        env.commit_all();
        let id = env.run_successfully(&["new", "Fix the cart", "--agent", "gemini"]);
        let directory = env.wait_for_state(&id, State::NeedsInput).directory;
        env.run_successfully(&["daemon", "stop"]);
        assert!(env.root.join("home/.gemini/extensions/natamux").exists());

        let spy = env.root.join("spy");
        std::fs::create_dir(&spy).unwrap();
        std::os::unix::fs::symlink("../bin/mark", spy.join("natamux")).unwrap();
        let run = |variables: &[(&str, &str)]| {
            let mut gemini = env.build_command("gemini");
            gemini.env("PATH", format!("{}:{}", spy.display(), env.environment["PATH"]));
            gemini.env("GEMINI_CLI_TRUST_WORKSPACE", "true").envs(variables.iter().copied());
            gemini.current_dir(&directory).args(["--prompt", "Hello"]).output().unwrap()
        };
        let output = run(&[]);
        let stderr = decode_output(&output.stderr).to_lowercase();
        assert!(!stderr.contains("hook") && !env.has_marker("hook"), "{stderr}");
        assert_eq!(expect_success(output), "Finished.");
        // The same run calls natamux once the variable is set.
        expect_success(run(&[("NATAMUX_GEMINI_HOOK", "natamux")]));
        assert!(env.has_marker("hook"));
    });
}

#[test]
#[ignore = "needs npm, to install the real agents"]
fn a_sign_in_needs_the_user() {
    run_isolated(|env| {
        env.edit_json("home/.claude.json", |state| state["customApiKeyResponses"] = json!({}));
        let config = env.read_file("home/.codex/config.toml");
        let unsigned = config.replace("env_key = \"SCRIPTED_KEY\"", "requires_openai_auth = true");
        env.write_file("home/.codex/config.toml", unsigned);
        env.edit_json("home/.gemini/settings.json", |settings| settings["security"] = json!({}));
        // Copilot prompts only outside its offline mode, so the scripted model serves as a proxy
        // that blocks its requests.
        let proxy = env.environment.remove("GOOGLE_GEMINI_BASE_URL").unwrap();
        let copilot = format!("env HTTPS_PROXY={proxy} HTTP_PROXY={proxy} copilot");
        env.environment.retain(|name, _| {
            !["GEMINI_API", "COPILOT_PROVIDER", "COPILOT_OFFLINE"]
                .iter()
                .any(|it| name.starts_with(it))
        });
        env.environment.insert("NATAMUX_COPILOT_COMMAND".into(), copilot);
        for kind in AgentKind::ALL {
            let text = if kind == AgentKind::Claude { "API key" } else { "Sign in" };
            let mut driver = TaskDriver::open(env, kind, &["--agent", kind.get_id()]);
            let task =
                driver.measure_state_latency("sign-in, from the launch", State::NeedsInput, text);
            assert_eq!(task.needs[0].question_kind, Some(QuestionKind::Dialog), "{task:?}");
            driver.run_task_command("cancel", &[]);
        }
        assert!(env.model.list_requests().is_empty());
    });
}
