//! Parsing of hooks, logs and terminal statuses into signals.

use std::fs;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::task::{QuestionKind, Signal};
use crate::terminal::{ProgramState, ProgramStatus};

fn load_recordings(id: &str) -> Vec<(String, Value)> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings/hooks").join(id);
    let mut found: Vec<(String, Value)> = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .map(|path| {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            (name, serde_json::from_slice(&fs::read(path).unwrap()).unwrap())
        })
        .collect();
    found.sort_by(|a, b| a.0.cmp(&b.0));
    found
}

fn get_event_name(recording: &str) -> Option<&str> {
    recording.split('-').next()
}

fn load_question(id: &str, recording: &str) -> (Question, Value) {
    let (_, payload) = load_recordings(id).into_iter().find(|(name, _)| name == recording).unwrap();
    match get_agent(id).parse_hook_event(get_event_name(recording), &payload).signal {
        Some(Signal::Asking(question)) => (question, payload),
        other => panic!("{other:?}"),
    }
}

#[test]
fn recorded_hooks_parse_to_expected_signals() {
    for id in ["claude-code", "codex", "gemini", "copilot"] {
        let lines = load_recordings(id).into_iter().map(|(name, payload)| {
            let event = get_event_name(&name).filter(|_| id == "copilot");
            let hook_event = get_agent(id).parse_hook_event(event, &payload);
            assert!(hook_event.conversation.is_some() && hook_event.cwd.is_some(), "{id} {name}");
            let subject = if hook_event.subagent.is_some() { " (subagent)" } else { "" };
            let signal = hook_event.signal.map_or("-".into(), |signal| format!("{signal:?}"));
            format!("{name}{subject}: {signal}\n")
        });
        insta::assert_snapshot!(id, lines.collect::<String>());
    }
}

#[test]
fn cursor_hooks_parse_as_documented() {
    let read = |event, mut payload: Value| {
        payload["hook_event_name"] = json!(event);
        payload["conversation_id"] = json!("chat-1");
        payload["workspace_roots"] = json!(["/shop"]);
        let hook_event = get_agent("cursor").parse_hook_event(None, &payload);
        assert_eq!(
            (hook_event.conversation, hook_event.cwd),
            (Some("chat-1".into()), Some("/shop".into()))
        );
        hook_event.signal.unwrap()
    };
    let activity = |summary: &str, finished| Signal::Activity { summary: summary.into(), finished };
    let shell = json!({ "tool_name": "Shell", "tool_input": { "command": "pnpm test" } });
    let write = json!({ "tool_name": "Write", "tool_input": { "file_path": "/shop/src/a.ts" } });
    assert_eq!(read("beforeSubmitPrompt", json!({})), Signal::Prompt { is_automatic: false });
    assert_eq!(read("preToolUse", shell), activity("Bash: pnpm test", false));
    assert_eq!(read("postToolUseFailure", write), activity("Write src/a.ts", true));
    assert_eq!(read("stop", json!({ "status": "completed" })), Signal::TurnEnded { message: None });
    assert_eq!(read("stop", json!({ "status": "aborted" })), Signal::Interrupted);
    std::assert_matches!(read("stop", json!({ "status": "error" })), Signal::Failed { .. });
}

#[test]
fn only_running_background_jobs_pause_turn() {
    let payload = json!({
        "background_tasks": [
            { "type": "shell", "status": "completed", "command": "ls" },
            { "type": "monitor", "status": "running", "description": "the build" },
        ],
        "session_crons": [{ "schedule": "*/5 * * * *", "prompt": "Check the deploy" }],
    });
    let background_jobs =
        vec!["Monitor: the build".into(), "Scheduled prompt: Check the deploy".into()];
    assert_eq!(
        get_agent("claude-code").parse_hook_event(Some("Stop"), &payload).signal,
        Some(Signal::TurnPaused { background_jobs })
    );
}

#[test]
fn truncated_command_cannot_be_allowed_outside_pane() {
    let payload = json!({ "tool_name": "Bash", "tool_input": { "command": "x".repeat(1 << 20) } });
    let hook_event = get_agent("claude-code").parse_hook_event(Some("PermissionRequest"), &payload);
    let Some(Signal::Asking(question)) = hook_event.signal else { panic!("{hook_event:?}") };
    assert!(question.text.len() < 20_000);
    assert_eq!(get_agent("claude-code").build_reply(&question, &Answer::Allow, &payload), None);
}

#[test]
fn an_id_that_could_be_a_flag_or_a_path_is_dropped() {
    for id in ["--yolo", "../other", "a b", ""] {
        assert_eq!(
            get_agent("copilot").parse_hook_event(None, &json!({ "sessionId": id })).conversation,
            None
        );
    }
}

/// Replaces the value at pre-order position `index` in `payload` with `replacement`.
fn replace_nth_value(payload: &mut Value, index: &mut usize, replacement: &Value) {
    *index = index.wrapping_sub(1);
    match payload {
        _ if *index == usize::MAX => *payload = replacement.clone(),
        Value::Object(fields) => {
            fields.values_mut().for_each(|it| replace_nth_value(it, index, replacement))
        }
        Value::Array(list) => {
            list.iter_mut().for_each(|it| replace_nth_value(it, index, replacement))
        }
        _ => {}
    }
}

#[test]
fn malformed_payload_fields_yield_bounded_sanitized_events() {
    let replacement =
        [json!(null), json!(-1), json!([[]]), json!({}), json!("é\x1b[2J".repeat(10_000))];
    for id in ["claude-code", "codex", "gemini", "copilot"] {
        for (name, recording) in load_recordings(id) {
            for (mut index, replacement) in
                (0..24).flat_map(|index| replacement.iter().map(move |it| (index, it)))
            {
                let mut payload = recording.clone();
                replace_nth_value(&mut payload, &mut index, replacement);
                let hook_event = format!(
                    "{:?}",
                    get_agent(id).parse_hook_event(get_event_name(&name), &payload)
                );
                assert!(
                    hook_event.len() < 30_000 && !hook_event.contains("\\u{1b}"),
                    "{id} {name}"
                );
            }
        }
    }
}

#[test]
fn replies_match_question_kind() {
    let claude = |recording, answer| {
        let (question, payload) = load_question("claude-code", recording);
        match get_agent("claude-code").build_reply(&question, &answer, &payload)? {
            Reply::Hook(output) => Some(output["hookSpecificOutput"]["decision"].clone()),
            keys => panic!("{keys:?}"),
        }
    };
    assert_eq!(claude("PermissionRequest", Answer::Allow), Some(json!({ "behavior": "allow" })));
    assert_eq!(
        claude("PermissionRequest", Answer::Text("Not now".into())).unwrap()["behavior"],
        "deny"
    );
    let decision = claude("PermissionRequest-ask", Answer::Option(2)).unwrap();
    assert_eq!(
        decision["updatedInput"]["answers"],
        json!({ "Which database should I use?": "SQLite" })
    );
    for answer in [Answer::Option(0), Answer::Option(3), Answer::Allow] {
        assert_eq!(claude("PermissionRequest-ask", answer), None);
    }
    assert_eq!(claude("PermissionRequest-plan", Answer::Allow), None);

    let (question, payload) = load_question("gemini", "Notification-permission");
    // Option 2 would allow the command permanently.
    assert_eq!(get_agent("gemini").build_reply(&question, &Answer::Option(2), &payload), None);
    let unidentified = Question::new(QuestionKind::Permission, "Needs a permission");
    for agent in list_built_in() {
        assert_eq!(agent.build_reply(&unidentified, &Answer::Allow, &Value::Null), None);
    }
}

#[test]
fn program_status_ignores_background_job_records() {
    let parse_status = |state, id: Option<&str>, message: Option<&str>| {
        let (id, message) = (id.map(Into::into), message.map(Into::into));
        parse_program_status(&ProgramStatus { state, id, kind: Some("permission".into()), message })
    };
    let blocked = |kind, text| Some(DetectedStatus::Blocked(Question::new(kind, text)));
    assert_eq!(parse_status(ProgramState::Working, Some("job"), None), None);
    assert_eq!(parse_status(ProgramState::Clear, Some("job"), None), None);
    assert_eq!(parse_status(ProgramState::Done, None, None), Some(DetectedStatus::Idle));
    assert_eq!(
        parse_status(ProgramState::Blocked, None, Some("approve Bash: ls")),
        Some(DetectedStatus::Blocked(Question {
            shell_command: Some("ls".into()),
            ..Question::new(QuestionKind::Permission, "Allow Bash: ls")
        }))
    );
    assert_eq!(
        parse_status(ProgramState::Blocked, Some("startup/trust"), None),
        blocked(QuestionKind::Dialog, "Trust this folder?")
    );
    assert_eq!(
        parse_status(ProgramState::Clear, Some("startup/trust"), None),
        Some(DetectedStatus::Idle)
    );
}

#[test]
fn only_agent_specific_titles_yield_status() {
    assert_eq!(
        get_agent("gemini").parse_title_status("◇  Ready (shop)   "),
        Some(DetectedStatus::Idle)
    );
    assert_eq!(
        get_agent("codex").parse_title_status("⠙ Fix the cart | T-0001"),
        Some(DetectedStatus::Working)
    );
    for (id, title) in
        [("gemini", "✋  Action Required (shop)"), ("codex", "[ ! ] Action Required")]
    {
        std::assert_matches!(
            get_agent(id).parse_title_status(title),
            Some(DetectedStatus::Blocked(_))
        );
    }
    assert_eq!(
        get_agent("claude-code").parse_title_status("✳ Claude Code"),
        Some(DetectedStatus::NotWorking)
    );
    assert!(
        list_built_in().iter().all(|agent| agent.parse_title_status("dev@host: ~/shop").is_none())
    );
}

#[test]
fn repeated_and_cumulative_records_count_once() {
    let usage = |id, records: &[Value]| {
        let mut state = LogState::default();
        for record in records {
            get_agent(id).read_log_line(&mut state, &record.to_string());
            state = serde_json::from_str(&serde_json::to_string(&state).unwrap()).unwrap();
        }
        (state.usage.input_tokens, state.usage.output_tokens, state.usage.cost_usd)
    };
    let build_message = |id, output| {
        let usage = json!({ "input_tokens": 100, "output_tokens": output });
        json!({ "type": "assistant", "message": { "id": id, "usage": usage } })
    };
    let cost = |total| json!({ "type": "cost-state", "totalCostUSD": total });
    let records = [
        build_message("a", 1),
        build_message("a", 7),
        cost(0.5),
        build_message("b", 3),
        build_message("a", 7),
        cost(0.75),
    ];
    assert_eq!(usage("claude-code", &records), (200, 10, Some(0.75)));

    let total = |input| {
        let usage = json!({ "input_tokens": input, "cached_input_tokens": 10, "output_tokens": 5 });
        json!({ "payload": { "type": "token_count", "info": { "total_token_usage": usage } } })
    };
    let empty = json!({ "payload": { "type": "token_count", "info": null } });
    assert_eq!(usage("codex", &[total(100), total(300), empty]), (290, 5, None));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn escaped_prompt_is_never_a_command(text in r"[ /!\n]{0,3}[a-z@\\\x1b\r\[~ ]{0,12}") {
        let prompt = escape_prompt(&text);
        prop_assert!(!prompt.trim_start().starts_with(['/', '!']) && prompt.ends_with(' '));
        prop_assert!(!prompt.contains(['\x1b', '\r']));
        prop_assert_eq!(escape_prompt(&prompt), prompt);
    }
}
