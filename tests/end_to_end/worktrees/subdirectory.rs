//! A task that is created in a subdirectory of a monorepo.

use crate::harness::{State, TestEnvironment};

/// Commands run in `packages/api`, which the branch `old` lacks.
fn create_monorepo() -> TestEnvironment {
    let mut env = TestEnvironment::new();
    env.write_file("shop/packages/api/lib.txt", "api\n");
    env.run_in_main("git branch old; git add .; git commit -qm Packages");
    env.repository.push("packages/api");
    env
}

#[test]
fn the_agent_starts_in_the_subdirectory_and_commands_run_at_the_root() {
    let env = create_monorepo();
    env.write_config("setup = 'pwd -P >~/setup'\nchecks = ['pwd -P >~/checks']");
    let (id, agent) = env.start_agent_task("Fix the API");
    let root = env.get_task(&id).directory;
    assert_eq!(agent.directory, root.join("packages/api"));
    assert!(agent.arguments.contains(&format!("--add-dir={}", root.display())));
    assert!(agent.arguments.last().unwrap().contains("They run in `../..`"));
    env.submit_stage(&id, &agent, "echo fixed >lib.txt");
    assert_eq!(env.run_in_main("sort -u ~/setup ~/checks"), root.to_str().unwrap());

    env.run_successfully(&["remove", &id]);
    env.run_successfully(&["restore", &id]);
    let resumed = env.wait_for_agent();
    assert_eq!(resumed.directory, agent.directory);
    assert!(resumed.arguments.iter().any(|word| word.contains(&agent.conversation)));
    env.run_successfully(&["diff", &id]);
    env.run_successfully(&["land", &id]);
    assert_eq!(env.run_in_main("cat lib.txt"), "fixed");
}

#[test]
fn prompts_and_settings_files_are_relative_to_the_subdirectory() {
    let env = create_monorepo();
    let id =
        env.run_successfully(&["new", "Plan it", "--workflow", "standard", "--agent", "gemini"]);
    let agent = env.wait_for_agent();
    let prompt = agent.arguments.last().unwrap();
    let path = prompt.split("Write your result to ").nth(1).unwrap().split([' ', '\n']).next();
    let document = agent.directory.join(path.unwrap().trim_end_matches(['.', ',']));
    let directory = document.parent().unwrap().canonicalize().unwrap();
    assert!(directory.starts_with(env.get_task(&id).session_dir.unwrap()), "{prompt}");
    assert!(agent.directory.join(".gemini/settings.json").is_file());
    assert_eq!(env.run_script(&agent.directory, "git status --porcelain"), "");
    // natamux's own settings file needs no approval.
    agent.exit(1);
    env.wait_for_state(&id, State::Failed);
    env.run_successfully(&["start", &id]);
}

#[test]
fn a_shell_starts_in_the_subdirectory_if_the_base_has_it() {
    let env = create_monorepo();
    for (base, expected) in [("main", "/packages/api"), ("old", "")] {
        let (id, root) = env.create_edited_task(&["--base", base], ":");
        env.run_successfully(&["send", &id, "echo \"<$(pwd -P)>\" | sed 's/.*T-/T-/'"]);
        env.wait_for_output(&id, &format!("{}{expected}>", root.file_name().unwrap().display()));
    }
}

#[test]
fn commands_in_ancestors_of_the_subdirectory_need_approval() {
    for directory in ["packages", "packages/api"] {
        let env = create_monorepo();
        let servers = r#"{"mcpServers": {"db": {"command": "run-db"}}}"#;
        env.write_file(format!("shop/{directory}/.mcp.json"), servers);
        env.run_in_main("git add -A; git commit -qm Servers");
        env.run_natamux(&["new", "Fix the API"]);
        assert!(env.wait_for_state("1", State::Blocked).summary.contains("natamux trust"));
        assert!(
            env.run_successfully(&["trust", "--yes"]).contains(&format!("{directory}/.mcp.json"))
        );
        assert!(env.wait_for_agent().directory.ends_with("packages/api"));
    }
}
