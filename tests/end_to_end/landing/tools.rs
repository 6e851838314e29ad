//! Hooks and filters work in a worktree as they do in the main checkout.

use crate::harness::{State, TestEnvironment};

/// Adds the system's PATH to the test's. The fake agents keep precedence.
fn create_environment_with_system_path() -> TestEnvironment {
    let mut env = TestEnvironment::new();
    let path = format!("{}:{}", env.root.join("bin").display(), std::env::var("PATH").unwrap());
    env.set_variable("PATH", path);
    env
}

#[test]
fn hooks_run_wherever_the_main_checkout_finds_them() {
    for directory in [".hooks/_", "../hooks", ".git/own-hooks"] {
        let env = TestEnvironment::new();
        let hook = env.install_program("hook", "! grep bad cart.txt");
        env.run_in_main(&format!(
            "mkdir -p {directory}; cp {} {directory}/pre-commit; git config core.hooksPath {directory}",
            hook.display()
        ));
        let (id, worktree) = env.create_edited_task(&[], "echo bad >cart.txt");
        assert!(env.run_expecting_error(&["land", &id]).contains("hook rejected"), "{directory}");
        env.run_script(&worktree, "echo good >cart.txt");
        env.run_successfully(&["land", &id]);
        assert_eq!(env.run_in_main("git ls-files"), "cart.txt");
    }
}

#[test]
fn a_failing_post_checkout_hook_is_shown_and_the_task_starts() {
    let env = TestEnvironment::new();
    env.install_git_hook("post-checkout", "echo no licence; exit 1");
    let created = env.run_natamux(&["new", "Work", "--agent", "shell"]);
    assert!(created.status.success());
    assert!(String::from_utf8_lossy(&created.stderr).contains("no licence"));
    env.wait_for_output("1", "no licence");
    assert!(env.run_successfully(&["show", "1"]).contains("no licence"));
    assert_eq!(
        (env.run_in_shell("1", "cat cart.txt"), env.get_task("1").state),
        ("total = 0".into(), State::Running)
    );
}

#[test]
#[ignore = "needs npm"]
fn husky_checks_the_commits_of_agents_and_of_landings() {
    let env = create_environment_with_system_path();
    let mut install = std::process::Command::new("npm");
    install.args(["install", "--silent", "--ignore-scripts", "--prefix"]).arg(env.root.join("npm"));
    crate::harness::expect_success(install.arg("husky@9").output().unwrap());
    env.run_in_main(
        "mkdir .husky; echo '! grep bad cart.txt' >.husky/pre-commit; git add .; git commit -qm Hooks
         ../npm/node_modules/.bin/husky",
    );
    let (id, worktree) =
        env.create_edited_task(&[], "echo bad >cart.txt; if git commit -qam Bad; then false; fi");
    env.run_script(&worktree, "git clean -qfdx .husky");
    assert!(env.run_expecting_error(&["land", &id]).contains("husky - pre-commit script failed"));
    env.run_script(&worktree, "echo good >cart.txt");
    env.run_successfully(&["land", &id]);
}

#[test]
#[ignore = "needs git-crypt"]
fn git_crypt_files_are_readable_and_land_encrypted() {
    let env = create_environment_with_system_path();
    env.run_in_main(
        "git-crypt init; echo 'secret filter=git-crypt diff=git-crypt' >.gitattributes
         echo hunter2 >secret; git add .; git commit -qm Secret",
    );
    let (id, _) = env.create_edited_task(&[], "grep -q hunter2 secret; echo hunter3 >>secret");
    env.run_in_main("echo x >other; git add other; git commit -qm Other");
    assert!(env.run_successfully(&["diff", &id, "--stat"]).contains("+1 −0"));
    let (marked, _) =
        env.create_edited_task(&[], r"printf '<<<<<<< a\n=======\n>>>>>>> b\n' >>secret");
    assert!(env.run_expecting_error(&["land", &marked]).contains("conflict markers to secret"));
    for command in ["diff", "remove", "restore", "land"] {
        env.run_successfully(&[command, &id]);
    }
    assert_eq!(env.run_in_main("git status --porcelain; cat secret"), "hunter2\nhunter3");
    assert!(!env.run_in_main("git cat-file --batch-all-objects --batch").contains("hunter"));
    env.run_successfully(&["remove", &id]);
    env.run_successfully(&["prune", "--yes"]);
    env.run_in_main("test -e .git/git-crypt/keys/default");
}

#[test]
#[ignore = "needs git-lfs"]
fn git_lfs_files_land_as_pointers_and_diffs_store_none() {
    let env = create_environment_with_system_path();
    env.run_in_main(
        "git lfs install; git lfs track '*.bin'; seq 9 >a.bin; git add .; git commit -qm Large",
    );
    let (id, worktree) = env.create_edited_task(&[], "grep -q 9 a.bin; seq 3 >b.bin");
    let list_stored = || env.run_in_main("ls -R .git/lfs/objects");
    let stored = list_stored();
    for _ in 0..2 {
        env.run_script(&worktree, "echo more >>a.bin");
        env.run_successfully(&["diff", &id]);
    }
    assert_eq!(list_stored(), stored);
    env.run_script(&worktree, "git add b.bin; git commit -qm Second; echo edited >b.bin");
    env.run_successfully(&["remove", &id]);
    env.run_in_main("git lfs prune");
    env.run_successfully(&["restore", &id]);
    env.run_script(&worktree, "git checkout -q b.bin");
    env.run_successfully(&["land", &id]);
    assert_eq!(env.run_in_main("git status --porcelain; cat b.bin"), "1\n2\n3");
    assert!(env.run_in_main("git show main:b.bin").starts_with("version https://git-lfs"));
}

#[test]
fn the_merge_hooks_run() {
    let env = TestEnvironment::new();
    env.write_config("land = 'merge'");
    env.install_git_hook("pre-merge-commit", "echo before >>~/hooks");
    env.install_git_hook(
        "post-merge",
        "echo after $1 $(cat cart.txt) ${PWD##*/} >>~/hooks; exit 1",
    );
    let (id, _) = env.create_edited_task(&[], "echo 5 >cart.txt");
    env.run_successfully(&["land", &id]);
    assert_eq!(env.run_in_main("cat ~/hooks"), "before\nafter 0 5 shop");
}
