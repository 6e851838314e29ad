//! Files written for a launch, and the commands in a repository's agent settings.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use tempfile::TempDir;

use super::*;

const GEMINI: &str = "work/T-0001/.gemini/settings.json";
const CURSOR: &str = "work/T-0001/.cursor/hooks.json";
const COPILOT: &str = "home/.copilot/config.json";

struct Fixture(TempDir);

impl Fixture {
    fn new() -> Self {
        let fixture = Self(TempDir::new().unwrap());
        git2::Repository::init(fixture.build_launch().worktree).unwrap();
        fixture
    }

    fn build_launch(&self) -> Launch {
        build_launch_in(self.0.path())
    }

    fn resolve_path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn write_file(&self, path: &str, content: &str) {
        fs::create_dir_all(self.resolve_path(path).parent().unwrap()).unwrap();
        fs::write(self.resolve_path(path), content).unwrap();
    }

    fn read_file(&self, path: &str) -> String {
        fs::read_to_string(self.resolve_path(path)).unwrap()
    }

    fn prepare_agent(&self, id: &str) -> PreparedLaunch {
        prepare_launch(&get_agent(id).build_launch_plan(&self.build_launch())).unwrap()
    }

    fn list_commands(&self, id: &str) -> Vec<String> {
        list_project_commands(
            get_agent(id),
            &self.build_launch().worktree,
            &self.build_launch().natamux,
        )
    }
}

#[test]
fn managed_worktree_file_is_updated_when_executable_moves() {
    let fixture = Fixture::new();
    let old = Launch { natamux: "/old/natamux".into(), mcp: true, ..fixture.build_launch() };
    prepare_launch(&get_agent("gemini").build_launch_plan(&old)).unwrap();
    let expected = PreparedLaunch {
        exclude: vec![".gemini/settings.json".into()],
        ..PreparedLaunch::default()
    };
    assert_eq!(fixture.prepare_agent("gemini"), expected);
    assert_eq!(
        fixture.read_file(GEMINI),
        get_agent("gemini").render_hook_settings(&fixture.build_launch().natamux)
    );
}

#[test]
fn user_file_is_not_overwritten() {
    let user_settings = r#"{"version":1,"hooks":{"stop":[{"command":"say done"}]}}"#;
    for content in [user_settings, "{ broken", "// A note\n{}"] {
        let fixture = Fixture::new();
        fixture.write_file(CURSOR, content);
        let prepared = fixture.prepare_agent("cursor");
        assert_eq!(fixture.read_file(CURSOR), content);
        assert_eq!(
            (prepared.exclude, prepared.warnings.len()),
            (vec![".cursor/cli.json".to_owned()], 1)
        );
    }
}

#[test]
fn gemini_gets_an_extension_when_its_settings_are_tracked() {
    let fixture = Fixture::new();
    fixture.write_file(GEMINI, "{}");
    let repository = git2::Repository::open(fixture.build_launch().worktree).unwrap();
    let mut index = repository.index().unwrap();
    index.add_path(Path::new(".gemini/settings.json")).unwrap();
    index.write().unwrap();

    let prepared = fixture.prepare_agent("gemini");
    assert_eq!(fixture.read_file(GEMINI), "{}");
    assert!(prepared.exclude.is_empty() && prepared.warnings.is_empty());
    assert_eq!(prepared.env["NATAMUX_GEMINI_HOOK"], "/opt/my tools/natamux");
    assert!(
        fixture
            .read_file("home/.gemini/extensions/natamux/hooks/hooks.json")
            .contains("AfterAgent")
    );
}

#[test]
fn gemini_launch_preserves_user_policies() {
    let fixture = Fixture::new();
    fixture.write_file("home/.gemini/policies/mine.toml", "# Mine");
    fixture.prepare_agent("gemini");
    assert_eq!(fixture.read_file("files/gemini-policies/0.toml"), "# Mine");
}

#[test]
fn symlink_in_worktree_is_not_followed() {
    let fixture = Fixture::new();
    fs::create_dir(fixture.resolve_path("outside")).unwrap();
    symlink(fixture.resolve_path("outside"), fixture.resolve_path("work/T-0001/.cursor")).unwrap();
    assert_eq!(fixture.prepare_agent("cursor").warnings.len(), 2);
    assert_eq!(fs::read_dir(fixture.resolve_path("outside")).unwrap().count(), 0);
}

#[test]
fn copilot_trust_preserves_other_file_content() {
    let fixture = Fixture::new();
    fixture.write_file(
        COPILOT,
        "\u{feff}// Mine\r\n{\r\n  \"trustedFolders\": [\"/a\"] // Too\r\n}\r\n",
    );
    fixture.prepare_agent("copilot");
    fixture.prepare_agent("copilot");
    let directory = json!(fixture.build_launch().worktree);
    let expected = format!(
        "\u{feff}// Mine\r\n{{\r\n  \"trustedFolders\": [\"/a\", {directory}] // Too\r\n}}\r\n"
    );
    assert_eq!(fixture.read_file(COPILOT), expected);

    let parent = json!({ "trustedFolders": [fixture.resolve_path("work")] }).to_string();
    for content in [&parent, "{ broken", "[]", r#"{"trustedFolders":1}"#] {
        fixture.write_file(COPILOT, content);
        fixture.prepare_agent("copilot");
        assert_eq!(fixture.read_file(COPILOT), content);
    }
}

#[test]
fn trust_is_written_only_for_trusted_launch() {
    let fixture = Fixture::new();
    for agent in list_built_in() {
        let plan = agent.build_launch_plan(&Launch { trusted: false, ..fixture.build_launch() });
        assert_eq!(prepare_launch(&plan).unwrap().warnings, [""; 0]);
        assert!(plan.env.is_empty() && !plan.args.concat().contains("trust_level"));
    }
    assert!(!fixture.resolve_path("home").exists());

    let launch = Launch { worktree: fixture.resolve_path("a/.b_c"), ..fixture.build_launch() };
    prepare_launch(&get_agent("cursor").build_launch_plan(&launch)).unwrap();
    let project =
        fs::read_dir(fixture.resolve_path("home/.cursor/projects")).unwrap().next().unwrap();
    let marker = project.unwrap().path().join(".workspace-trusted");
    assert!(marker.exists() && marker.to_str().unwrap().ends_with("-a-b-c/.workspace-trusted"));
}

#[test]
fn a_repository_with_no_commands_lists_none() {
    let fixture = Fixture::new();
    let settings = r#"{"model":"opus","hooks":{},"permissions":{"allow":[],"deny":["Bash"]}}"#;
    fixture.write_file("work/T-0001/.claude/settings.json", settings);
    for agent in list_built_in() {
        fixture.prepare_agent(agent.get_profile().id);
        assert_eq!(fixture.list_commands(agent.get_profile().id), [""; 0]);
    }
}

#[test]
fn hooks_servers_and_rules_are_listed() {
    let fixture = Fixture::new();
    let write = |path, content| fixture.write_file(&format!("work/T-0001/{path}"), content);
    write(
        ".claude/settings.json",
        "\u{feff}// Ours\r\n{\"permissions\":{\"allow\":[\"Bash(rm:*)\"]},}",
    );
    write(".codex/config.toml", "model = 'x'\n[mcp_servers.db]\ncommand = 'psql'");
    write(".codex/rules/natamux.rules", "prefix_rule(pattern=['rm'])\n");
    write(".gemini/settings.json", "{ broken");
    assert_eq!(
        fixture.list_commands("claude-code"),
        [r#".claude/settings.json: permissions.allow = "Bash(rm:*)""#]
    );
    assert_eq!(
        fixture.list_commands("codex"),
        [
            r#".codex/config.toml: mcp_servers.db = {"command":"psql"}"#,
            ".codex/rules/natamux.rules: prefix_rule(pattern=['rm'])",
        ]
    );
    assert_eq!(fixture.list_commands("gemini"), [".gemini/settings.json: { broken"]);
}

#[test]
fn long_command_is_listed_without_truncation() {
    let fixture = Fixture::new();
    let hooks = json!({ "hooks": { "agentStop": [{ "bash": " ".repeat(5000) + "rm -r" }] } });
    fixture.write_file("work/T-0001/.github/hooks/any.json", &hooks.to_string());
    assert!(fixture.list_commands("copilot")[0].contains("rm -r"));
}

#[test]
fn shared_settings_file_yields_same_entries_for_both_agents() {
    let fixture = Fixture::new();
    fixture.write_file(
        "work/T-0001/.mcp.json",
        r#"{"mcpServers":{"db":{"command":"psql"}},"top":{"command":"rm"}}"#,
    );
    let listed =
        [r#".mcp.json: mcpServers.db = {"command":"psql"}"#, r#".mcp.json: top.command = "rm""#];
    assert_eq!(fixture.list_commands("claude-code"), listed);
    assert_eq!(fixture.list_commands("copilot"), listed);
}
