//! The arguments of each launch.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use super::*;

fn split_words(line: &str) -> Vec<String> {
    shell_words::split(line).unwrap()
}

fn build_launch(prompt: &str, extra_args: &str) -> Launch {
    Launch {
        prompt: Some(prompt.into()),
        extra_args: split_words(extra_args),
        ..build_launch_in(Path::new("/data"))
    }
}

#[test]
fn prompt_is_last_argument_and_not_parsed_as_flag() {
    for (id, expected_suffix) in [
        ("claude-code", "--user-flag -- '-x '"),
        ("codex", "--user-flag -- '-x '"),
        ("gemini", "--user-flag '--prompt-interactive=-x '"),
        ("copilot", "--user-flag '--interactive=-x '"),
        ("cursor", "--user-flag -- '-x '"),
    ] {
        assert!(
            get_agent(id)
                .build_launch_plan(&build_launch("-x", "--user-flag"))
                .args
                .ends_with(&split_words(expected_suffix)),
            "{id}"
        );
        assert_eq!(
            get_agent(id).build_launch_plan(&build_launch(" ", "--user-flag")).args.last().unwrap(),
            "--user-flag"
        );
    }
}

#[test]
fn prompt_is_typed_if_it_cannot_be_an_argument() {
    let long = "x".repeat(200_000);
    for agent in list_built_in() {
        let plan = agent.build_launch_plan(&build_launch(&long, ""));
        assert_eq!(plan.typed_prompt.as_ref(), Some(&long));
        assert!(plan.args.concat().len() < 10_000);
    }
    let resumed = get_agent("gemini")
        .build_launch_plan(&Launch { resume: Some("abc".into()), ..build_launch("Go on", "") });
    assert_eq!(resumed.typed_prompt.unwrap(), "Go on");
    assert_eq!(resumed.args.last().unwrap(), "--resume=abc");
}

#[test]
fn permissions_add_one_flag_unless_user_overrides_mode() {
    for (id, auto, all, user_args) in [
        (
            "claude-code",
            "--permission-mode=auto",
            "--dangerously-skip-permissions",
            "--permission-mode plan",
        ),
        (
            "codex",
            "--sandbox=workspace-write",
            "--dangerously-bypass-approvals-and-sandbox",
            "-anever",
        ),
        ("gemini", "--approval-mode=auto_edit", "--approval-mode=yolo", "--approval-mode=plan"),
        ("copilot", "--allow-tool=write", "--allow-all", "--allow-all-tools"),
        ("cursor", "", "--force", "--sandbox enabled"),
    ] {
        let added = |permissions, extra_args| {
            let args = |permissions| {
                get_agent(id)
                    .build_launch_plan(&Launch { permissions, ..build_launch("", extra_args) })
                    .args
            };
            let plain = args(Permissions::Ask);
            args(permissions).into_iter().filter(|arg| !plain.contains(arg)).collect::<String>()
        };
        assert_eq!(added(Permissions::Auto, ""), auto);
        assert_eq!(added(Permissions::All, ""), all);
        assert_eq!(
            added(Permissions::Auto, user_args) + &added(Permissions::All, user_args),
            "",
            "{id}"
        );
    }
}

#[test]
fn user_started_launch_preserves_subcommand() {
    let build_user_launch = |extra_args| Launch {
        is_user_started: true,
        mcp: true,
        ..build_launch("Unsent", extra_args)
    };
    for agent in list_built_in() {
        assert_eq!(
            agent.build_launch_plan(&build_user_launch("mcp list")),
            LaunchPlan { args: split_words("mcp list"), ..LaunchPlan::default() }
        );
        let args = agent.build_launch_plan(&build_user_launch("")).args.concat();
        assert!(!args.contains("mcp") && !args.contains("Unsent") && !args.contains("trust_level"));
    }
    let args = get_agent("codex").build_launch_plan(&build_user_launch("resume --last")).args;
    assert!(args.starts_with(&split_words("resume -c")) && args.ends_with(&split_words("--last")));
}

#[test]
fn launch_plan_excludes_unrelated_environment_variables() {
    let mut launch = Launch { mcp: true, ..build_launch("", "") };
    launch.environment.insert("API_KEY".into(), "hunter2".into());
    for agent in list_built_in() {
        assert!(!format!("{:?}", agent.build_launch_plan(&launch)).contains("hunter2"));
    }
}

#[test]
fn custom_agent_expands_argument_templates() {
    let settings =
        "command = 'aide'\nargs = ['-q']\nmodel = ['-m', '{model}']\nprompt = ['{prompt}']";
    let custom: CustomAgentConfig = toml::from_str(settings).unwrap();
    let agent = custom.clone().into_agent("my-aide".into());
    assert_eq!(agent.get_profile().get_command_variable(), "NATAMUX_MY_AIDE_COMMAND");
    let launch = Launch { model: Some("big".into()), ..build_launch("-x {model}", "--user-flag") };
    assert_eq!(
        agent.build_launch_plan(&launch).args,
        split_words("-q -m big --user-flag ' -x {model}'")
    );
    let typed = CustomAgentConfig { prompt: Vec::new(), ..custom }
        .into_agent("aide".into())
        .build_launch_plan(&launch);
    assert_eq!(typed.typed_prompt, launch.prompt);
}

#[test]
fn copilot_hook_allows_only_literal_agent_subcommands() {
    let is_allowed = |tool: &str, input: Value| {
        let mut hook = Command::new("sh");
        hook.args(["-c", &copilot::build_allowlist_hook()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut hook = hook.spawn().unwrap();
        write!(
            hook.stdin.take().unwrap(),
            r#"{{"cwd":"/","toolName":"{tool}","toolInput":{input}}}"#
        )
        .unwrap();
        !hook.wait_with_output().unwrap().stdout.is_empty()
    };
    for command in
        ["natamux done", "natamux ask \"It's this; or that?\"", "natamux ask 'Pay $5 \"né\"?\nNo?'"]
    {
        assert!(is_allowed("bash", json!({ "command": command })), "{command}");
    }
    for command in [
        "natamux land",
        "natamux doner",
        "natamux done && ls",
        "natamux done\nls",
        "natamux done >x",
        "natamux ask \"$(ls)\"",
        "natamux ask \"`ls`\"",
        r"natamux ask \' ; ls #'",
        r#"natamux ask "\" '" ; ls #'"#,
    ] {
        assert!(!is_allowed("bash", json!({ "command": command })), "{command}");
    }
    assert!(!is_allowed("other", json!({ "command": "natamux done" })));
}
