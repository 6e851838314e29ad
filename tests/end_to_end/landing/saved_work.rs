//! Removing several tasks, listing removed ones, and pruning them.

use serde_json::Value;

use crate::harness::{TestEnvironment, expect_failure, expect_success, run_with_input};

fn list_ids(json: &str) -> Vec<String> {
    let rows: Vec<Value> = serde_json::from_str(json).unwrap();
    rows.iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn several_tasks_are_removed_even_if_one_fails() {
    let env = TestEnvironment::new();
    for script in ["echo 1 >one", "git worktree lock .", "echo 3 >three", "echo 4 >four"] {
        env.create_edited_task(&[], script);
    }
    env.run_successfully(&["land", "4"]);
    assert!(env.run_expecting_error(&["remove", "1", "9"]).contains("T-0009"));
    env.run_successfully(&["remove", "--landed"]);
    assert_eq!(list_ids(&env.run_successfully(&["list", "--removed", "--json"])), ["T-0004"]);
    assert!(env.run_expecting_error(&["remove", "1", "2", "3"]).ends_with("Not removed: T-0002."));
    assert_eq!(list_ids(&env.run_successfully(&["list", "--json"])), ["T-0002"]);
    assert_eq!(env.run_successfully(&["remove", "1"]), "T-0001 is already removed.");
    env.run_successfully(&["restore", "1"]);
    assert_eq!(env.run_successfully(&["restore", "1"]), "T-0001 is already restored.");
}

#[test]
fn prune_shows_sizes_and_deletes_only_after_a_confirmation() {
    let env = TestEnvironment::new();
    for script in ["seq 300000 >hunter", "true", "true"] {
        env.create_edited_task(&[], script);
    }
    env.run_successfully(&["diff", "1"]);
    env.run_successfully(&["remove", "1", "2"]);
    let listed: Vec<Value> =
        serde_json::from_str(&env.run_successfully(&["prune", "--json"])).unwrap();
    let sizes = Vec::from_iter(listed.iter().map(|row| row["bytes"].as_u64().unwrap() / 1_000_000));
    assert_eq!(sizes, [4, 0]);
    let answer =
        |input: &[u8]| run_with_input(env.build_command("natamux").args(["prune", "1"]), input);
    assert!(expect_failure(answer(b"")).contains("--yes"));
    assert!(expect_failure(answer(b"n\n")).contains("Nothing was deleted"));
    assert!(env.run_expecting_error(&["prune", "3", "--yes"]).contains("not removed"));
    assert_eq!(env.run_natamux(&["prune", "--older-than", "30", "--yes"]).status.code(), Some(2));
    assert_eq!(
        env.run_successfully(&["prune", "--older-than", "1d", "--yes"]),
        "No removed task to prune."
    );

    assert!(expect_success(answer(b"y\n")).contains("MiB"));
    assert_eq!(list_ids(&env.run_successfully(&["list", "--removed", "--json"])), ["T-0002"]);
    assert!(env.run_expecting_error(&["restore", "1"]).contains("no task T-0001"));
    assert_eq!(env.run_in_main("grep -rl 299999 .git ../data || :"), "");
    env.run_successfully(&["prune", "--older-than", "0s", "--yes"]);
    assert_eq!(env.run_in_main("ls ../data/trash"), "");
}

#[test]
fn a_task_whose_repository_was_deleted_is_removed_with_its_files_kept() {
    let mut env = TestEnvironment::new();
    let (id, _) = env.create_edited_task(&[], "echo precious >new");
    std::fs::remove_dir_all(&env.repository).unwrap();
    env.repository = env.root.clone();
    env.run_successfully(&["remove", &id]);
    assert!(env.run_expecting_error(&["restore", &id]).contains("no longer exists"));
    assert_eq!(env.run_in_main("cat data/trash/*/new"), "precious");
}

#[test]
fn a_restore_into_another_clone_leaves_the_files_in_the_trash() {
    let env = TestEnvironment::new();
    let [(removed, worktree), (live, _)] =
        [(); 2].map(|()| env.create_edited_task(&[], "echo precious >new"));
    env.run_successfully(&["remove", &removed]);
    env.run_in_main("git clone -q . ../clone; rm -rf .git; mv ../clone/.git .");
    assert!(env.run_expecting_error(&["restore", &removed]).contains("files are in"));
    assert!(!worktree.exists());
    env.run_successfully(&["remove", &live]);
    assert_eq!(env.run_in_main("cat ../data/trash/*/new"), "precious\nprecious");
    env.run_successfully(&["prune", "--yes"]);
    assert_eq!(env.run_in_main("ls ../data/trash"), "");
}

#[test]
fn unlanded_work_that_a_live_task_builds_on_is_not_pruned() {
    let env = TestEnvironment::new();
    let (first, _agent) = env.create_task_in_review("First", "echo 1 >one");
    env.run_successfully(&["approve", &first]);
    let (second, _) = env.create_edited_task(&["--after", &first], "echo 2 >two");
    env.run_successfully(&["remove", &first]);
    assert!(env.run_expecting_error(&["prune", "--yes"]).contains("T-0002 builds on its work"));
    env.run_successfully(&["remove", &second]);
    env.run_successfully(&["prune", "--yes"]);
}

#[test]
#[ignore = "needs unshare, mount, and root or user namespaces"]
fn nothing_is_deleted_through_a_mount_point() {
    let env = TestEnvironment::new();
    for name in ["unshare", "mount", "umount"] {
        let program = crate::harness::find_program(name).unwrap();
        env.install_program(name, &format!("exec {} \"$@\"", program.display()));
    }
    env.run_in_main("echo node_modules >.gitignore; git add .; git commit -qm Ignore");
    let script = env.write_file(
        "script",
        "trap 'natamux daemon stop' EXIT; natamux new Work --agent shell
         modules=../data/worktrees/shop/T-0001/node_modules
         mkdir -p $modules/pkg ~/shared; touch $modules/.package-lock.json ~/shared/kept
         mount --bind ~/shared $modules/pkg; natamux remove 1; natamux prune --yes 2>&1 || :",
    );
    let output =
        env.run_in_main(&format!("unshare --map-root-user --mount sh -e {}", script.display()));
    assert!(
        output.contains("is a mount point") && !output.contains("cache directories"),
        "{output}"
    );
    assert!(env.root.join("home/shared/kept").exists());
}
