//! The real direnv, whose approvals carry over to identical files in a worktree.

use std::os::unix::fs::symlink;
use std::path::Path;

use crate::harness::{TestEnvironment, expect_success, find_program};

fn create_environment() -> TestEnvironment {
    let env = TestEnvironment::new();
    symlink(find_program("direnv").unwrap(), env.root.join("bin/direnv")).unwrap();
    env
}

fn is_allowed(env: &TestEnvironment, directory: &Path) -> bool {
    let mut command = env.build_command("direnv");
    command.arg("exec").arg(directory).arg("true").output().unwrap().status.success()
}

#[test]
#[ignore = "needs direnv"]
fn only_an_identical_and_allowed_envrc_is_allowed() {
    let env = create_environment();
    env.write_config("copy = ['copied/.envrc']");
    env.run_in_main(
        "for name in . same copied edited blocked; do mkdir -p $name; echo : >$name/.envrc; done
         echo copied/.envrc >.gitignore; git add .; git commit -qm Environment
         echo 'export A=1' >edited/.envrc
         for name in . same copied edited; do direnv allow $name; done",
    );
    let (_, root) = env.create_edited_task(&[], "test -f copied/.envrc");
    let allowed = [".", "same", "copied", "edited", "blocked"]
        .map(|directory| is_allowed(&env, &root.join(directory)));
    assert_eq!(allowed, [true, true, true, false, false]);
}

#[test]
#[ignore = "needs direnv"]
fn the_agent_gets_the_variables_of_the_worktree() {
    for has_hook in [true, false] {
        let mut env = create_environment();
        env.set_variable("SHELL", env.root.join("bin/bash"));
        if has_hook {
            env.write_file("home/.bashrc", "eval \"$(direnv hook bash)\"\n");
        }
        env.write_file("shop/.envrc", "export PROJECT=$PWD; PATH_add tools; echo once >>~/loads\n");
        env.run_in_main("git add .; git commit -qm Environment; direnv allow");
        // The client has the main checkout's variables loaded.
        let mut new = env.build_command("direnv");
        expect_success(new.args(["exec", ".", "natamux", "new", "Work"]).output().unwrap());
        let agent = env.wait_for_agent();
        assert_eq!(Path::new(&agent.environment["PROJECT"]), agent.directory);
        let path = Vec::from_iter(std::env::split_paths(&agent.environment["PATH"]));
        assert_eq!(path[0], agent.directory.join("tools"));
        assert!(path.iter().any(|directory| directory.ends_with("shims")), "{path:?}");
        assert!(!path.contains(&env.repository.join("tools")), "{path:?}");
        assert_eq!(env.run_in_main("cat ~/loads"), "once\nonce");
    }
}

#[test]
#[ignore = "needs direnv"]
fn the_agent_starts_without_an_envrc_that_is_blocked() {
    let env = create_environment();
    env.write_file("shop/.envrc", "export PROJECT=$PWD\n");
    env.run_in_main("git add .; git commit -qm Environment");
    let (_, agent) = env.start_agent_task("Work");
    assert!(!agent.environment.contains_key("PROJECT") && !is_allowed(&env, &agent.directory));
}
