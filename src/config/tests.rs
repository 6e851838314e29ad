use std::fs;

use tempfile::TempDir;

use super::*;
use crate::agent;

/// A temporary directory with a home directory and a repository.
struct Fixture(TempDir);

impl Fixture {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write_file(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn write_user_config(&self, content: impl AsRef<[u8]>) -> &Self {
        self.write_file("home/.config/natamux/config.toml", content)
    }

    fn write_repository_config(&self, content: &str) -> &Self {
        self.write_file("repo/.natamux/config.toml", content)
    }

    fn build_environment(&self) -> Environment {
        Environment::from_iter([("HOME", self.0.path().join("home"))])
    }

    fn get_repository_path(&self) -> PathBuf {
        self.0.path().join("repo")
    }

    fn load_config(&self) -> Result<Config> {
        Config::load(&self.build_environment(), Some(&self.get_repository_path()))
    }

    fn expect_load_error(&self) -> String {
        self.load_config().unwrap_err().to_string()
    }

    fn load_project(&self) -> Project {
        Project::load(&self.get_repository_path()).unwrap()
    }

    fn load_commands(&self) -> Commands {
        let worktree = self.0.path().join("worktree");
        Commands::from_project(&self.load_project(), Some(&worktree), Path::new("/bin/natamux"))
            .unwrap()
    }
}

fn extract_documented_samples() -> Vec<&'static str> {
    let blocks = include_str!("../../docs/configuration.md").split("```toml\n").skip(1);
    blocks.map(|block| block.split("```").next().unwrap()).collect()
}

#[test]
fn documented_samples_load_and_cover_every_key() {
    let [user_sample, repository_sample] = extract_documented_samples()[..] else {
        panic!("two samples")
    };
    let config = Fixture::new()
        .write_user_config(user_sample)
        .write_repository_config(repository_sample)
        .load_config()
        .unwrap();
    assert_eq!(config.agent.as_str(), "codex");
    assert_eq!(config.land, Strategy::Rebase);
    assert_eq!(config.prefix.unwrap(), ["Ctrl+A", "Ctrl+\\"].map(|key| key.parse().unwrap()));
    assert_eq!(config.checks, ["pnpm lint", "pnpm test"]);
    assert_eq!(config.agents[&"aider".into()].model, ["--model", "{model}"]);
    let both = format!("\n{user_sample}{repository_sample}").replace("\n[", "\n");
    for key in SHARED_KEYS.iter().chain(&USER_KEYS) {
        assert!(both.contains(&format!("\n{key}")), "{key}");
    }
}

#[test]
fn missing_files_yield_default_config() {
    assert_eq!(Fixture::new().load_config(), Ok(Config::default()));
    assert_eq!(Config::load(&Environment::default(), None), Ok(Config::default()));
}

#[test]
fn user_config_path_is_resolved_from_given_environment() {
    let files = |xdg| {
        let environment = Environment::from_iter([("HOME", "/h"), ("XDG_CONFIG_HOME", xdg)]);
        Config::list_files(&environment, Some(Path::new("/r")))
    };
    assert_eq!(files("/x"), ["/x/natamux/config.toml", "/r/.natamux/config.toml"].map(Path::new));
    assert_eq!(files("relative")[0], Path::new("/h/.config/natamux/config.toml"));
}

#[test]
fn repository_config_overrides_individual_keys() {
    let fixture = Fixture::new();
    fixture.write_user_config("setup = 'a'\nchecks = 'b'\n[agents.codex]\ncommand = '/opt/codex'");
    let config = fixture
        .write_repository_config("setup = ''\nagents.codex.args = \"-c 'x y'\"")
        .load_config()
        .unwrap();
    assert_eq!((config.setup.as_deref(), &config.checks[..]), (None, &["b".to_owned()][..]));

    let codex = agent::find_built_in(&"codex".into()).unwrap();
    let mut environment = Environment::from_iter([("NATAMUX_CODEX_ARGS", "-v")]);
    let line = config.build_command_line(codex, &environment).unwrap();
    assert_eq!(line.program, ["/opt/codex"]);
    assert_eq!(line.extra_args, ["-c", "x y", "-v"]);
    environment.set("NATAMUX_CODEX_COMMAND", "npx 'my codex'");
    assert_eq!(
        config.build_command_line(codex, &environment).unwrap().program,
        ["npx", "my codex"]
    );
    environment.set("NATAMUX_CODEX_ARGS", "'open");
    let error = config.build_command_line(codex, &environment).unwrap_err();
    assert!(error.message.contains("NATAMUX_CODEX_ARGS"), "{error}");
}

#[test]
fn config_parsing_ignores_value_case_bom_and_crlf() {
    let canonical = "agent = 'codex'\nland = 'merge'\npermissions = 'ask'\nsetup = '''a\nb'''\n";
    let non_canonical = "\u{feff}\r\nagent = 'Codex'\r\nland = 'MERGE'\r\n\r\npermissions = ' Ask'\r\n\
                 setup = '''a\r\nb'''";
    assert_eq!(
        Fixture::new().write_user_config(non_canonical).load_config().unwrap(),
        Fixture::new().write_user_config(canonical).load_config().unwrap()
    );
}

#[test]
fn error_includes_file_line_and_cause() {
    for (line, cause) in [
        ("chekcs = []", "Unknown key `chekcs`.\nHint: Did you mean `checks`?"),
        ("agent = codex", "This is not valid TOML"),
        ("agent = 'claude'", "There is no agent “claude”.\nHint: Did you mean claude-code?"),
        ("checks = [1]", "`checks` must be a quoted string."),
        ("max_running = 0", "`max_running` must be an integer from 1 to 10000."),
        ("history_lines = -1", "`history_lines` must be an integer"),
        ("notify = 'no'", "`notify` must be true or false"),
        ("land = 'ff'", "`land` cannot be `ff`, expected one of `squash`"),
        ("prefix = []", "`prefix` needs at least one key."),
        ("prefix = 'Ctrl+Banana'", "\"Ctrl+Banana\" is not a key."),
        ("keys.'Hyper+x' = 'help'", "\"Hyper+x\" is not a key."),
        ("keys = { C-x = 'detach', 'ctrl+x' = 'help' }", "The key Ctrl+X is bound twice."),
        ("agents.codex.prompt = []", "Unknown key `agents.codex.prompt`."),
        ("agents.codex.command = \"''\"", "`agents.codex.command` must specify a program."),
        ("agents.claude.args = []", "`agents.claude` is not built in, so it needs a `command`."),
        ("agents.shell.command = 'zsh'", "`agents.shell` is not a valid agent name."),
        ("agents.x.prompt = ['-m']", "`agents.x.prompt` must contain {prompt}."),
    ] {
        let error_text =
            Fixture::new().write_user_config(format!("# mine\n\n{line}\n")).expect_load_error();
        assert!(error_text.contains(&format!("natamux/config.toml:3: {cause}")), "{error_text}");
    }
}

#[test]
fn repository_config_rejects_user_keys() {
    for key in USER_KEYS {
        let error_text =
            Fixture::new().write_repository_config(&format!("{key} = 1")).expect_load_error();
        assert!(
            error_text.contains(&format!(":1: A repository cannot set `{key}`")),
            "{error_text}"
        );
    }
}

#[test]
fn oversized_binary_and_non_regular_files_are_rejected() {
    assert!(
        Fixture::new()
            .write_user_config(vec![b'#'; (1 << 20) + 1])
            .expect_load_error()
            .contains("1 MiB")
    );
    assert!(
        Fixture::new().write_user_config(b"\xff\xfea\0").expect_load_error().contains("not UTF-8")
    );
    let fixture = Fixture::new();
    assert!(
        fixture
            .write_file("repo/.natamux/config.toml/x", "")
            .expect_load_error()
            .contains("not a regular file")
    );
}

#[test]
fn symlink_outside_repository_is_rejected() {
    let fixture = Fixture::new();
    fixture.write_file("elsewhere/config.toml", "").write_file("repo/README", "");
    std::os::unix::fs::symlink("../elsewhere", fixture.get_repository_path().join(".natamux"))
        .unwrap();
    assert!(fixture.expect_load_error().contains("link to a path outside the repository"));
}

#[test]
fn only_repository_commands_require_approval() {
    let fixture = Fixture::new();
    fixture
        .write_user_config("checks = ['mine']")
        .write_repository_config("agent = 'codex'\ncopy = ['.env']");
    assert!(fixture.load_commands().is_empty());

    fixture.write_repository_config(
        "setup = \"a\\nb\"\nchecks = ['make']\nagents.codex.args = ['--yolo']",
    );
    let commands = fixture.load_commands();
    assert_eq!(
        commands.lines,
        [
            r#"".natamux/config.toml: setup: a\nb""#,
            ".natamux/config.toml: checks: make",
            ".natamux/config.toml: agents.codex.args: --yolo",
        ]
    );
    fixture.write_repository_config(
        "setup = 'a b'\nchecks = ['make']\nagents.codex.args = ['--yolo']",
    );
    assert_ne!(fixture.load_commands(), commands);
}

#[test]
fn worktree_adds_only_commands_missing_from_main_checkout() {
    let servers = |command| format!(r#"{{"mcpServers": {{"db": {{"command": "{command}"}}}}}}"#);
    let fixture = Fixture::new();
    let approved = fixture.write_file("repo/.mcp.json", servers("old")).load_commands();
    assert!(!approved.is_empty());
    assert_eq!(fixture.write_file("worktree/.mcp.json", servers("old")).load_commands(), approved);
    let changed = fixture.write_file("worktree/.mcp.json", servers("new")).load_commands();
    let added = r#"worktree's .mcp.json: mcpServers.db = {"command":"new"}"#;
    assert!(changed.lines.iter().any(|line| line == added), "{changed:?}");
}

#[test]
fn config_uses_approved_project_snapshot() {
    let fixture = Fixture::new();
    let project = fixture.write_repository_config("checks = ['shown']").load_project();
    fixture.write_repository_config("checks = ['swapped']");
    assert_eq!(
        Config::from_project(&fixture.build_environment(), &project).unwrap().checks,
        ["shown"]
    );
}

#[test]
fn initial_config_detects_checks_from_project_files() {
    let jest = ("package.json", r#"{"scripts": {"test": "jest"}}"#);
    let placeholder = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    let cases: [(&[_], &[&str]); 7] = [
        (&[], &[]),
        (&[("Cargo.toml", ""), ("go.mod", "")], &["cargo test", "go test ./..."]),
        (&[jest], &["npm test"]),
        (&[jest, ("pnpm-lock.yaml", "")], &["pnpm test"]),
        (&[jest, ("yarn.lock", "")], &["yarn test"]),
        (&[("package.json", placeholder)], &[]),
        (&[("pyproject.toml", "[tool.pytest.ini_options]")], &["pytest"]),
    ];
    for (files, checks) in cases {
        let fixture = Fixture::new();
        for (name, content) in files {
            fixture.write_file(&format!("repo/{name}"), content);
        }
        assert_eq!(
            fixture
                .write_repository_config(&generate_initial_config(&fixture.get_repository_path()))
                .load_config()
                .unwrap()
                .checks,
            checks
        );
    }
}

#[test]
fn invalid_workflow_fails_only_when_requested() {
    let custom_workflow =
        "description = 'Lint'\n[[stage]]\nid = 'lint'\nby = 'command'\nrun = ['make lint']";
    let fixture = Fixture::new();
    fixture.write_file("repo/.natamux/workflows/Lint.TOML", format!("\u{feff}{custom_workflow}"));
    fixture.write_file("repo/.natamux/workflows/standard.toml", "\n[[stage");
    fixture.write_file("repo/.natamux/prompts/Coder.md", "Use tabs.\r\n");
    let project = fixture.load_project();

    assert_eq!(project.get_workflow("LINT").unwrap().description(), "Lint");
    assert!(project.get_workflow("standard").unwrap_err().message.contains("standard.toml:2"));
    let hint = project.get_workflow("lnit").unwrap_err().hint.unwrap();
    assert_eq!(hint, "Did you mean lint? The workflows are quick, standard, phases, lint.");
    let prompts = project.get_prompt_extensions(&project.get_workflow("quick").unwrap()).unwrap();
    assert_eq!(prompts["coder"], "Use tabs.\n");
    assert_eq!(fixture.load_commands().lines, [".natamux/workflows/lint.toml: make lint"]);
}
