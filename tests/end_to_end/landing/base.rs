//! What a landing does to the base branch, and to the user's checkout of it.

use super::BLOCKING_SCRIPT;
use crate::harness::{TestEnvironment, expect_success};

#[test]
fn the_users_edits_are_preserved() {
    let env = TestEnvironment::new();
    env.run_in_main("echo 1 >a; echo 1 >b; git add .; git commit -qm More");
    let (id, _) = env.create_edited_task(&[], "echo agent >cart.txt");
    env.run_in_main("echo staged >a; git add a; echo unstaged >>a; echo 2 >b; echo new >c");
    let read_state =
        || env.run_in_main("git status --porcelain; git diff; git diff --cached; cat c");
    let before = read_state();
    env.run_in_main("echo mine >cart.txt");
    assert!(env.run_expecting_error(&["land", &id]).contains("files that you changed"));
    assert_eq!(env.run_in_main("cat cart.txt; git checkout -q cart.txt"), "mine");
    env.run_successfully(&["land", &id]);
    assert_eq!((read_state(), env.run_in_main("cat cart.txt")), (before, "agent".to_owned()));
}

#[test]
fn unmerged_paths_are_never_committed() {
    let env = TestEnvironment::new();
    let (id, directory) =
        env.create_edited_task(&[], "echo agent >cart.txt; git commit -qam Agent");
    env.run_in_main("echo person >cart.txt; git commit -qam Mine");
    env.run_script(&directory, "git merge -q main || true");
    assert!(env.run_expecting_error(&["land", &id]).contains("unmerged paths: cart.txt"));
    env.run_successfully(&["remove", &id]);
    env.run_successfully(&["restore", &id]);
    assert!(env.run_expecting_error(&["land", &id]).contains("unmerged paths: cart.txt"));
    assert_eq!(env.run_script(&directory, "git log --format=%s"), "Agent\nStart");
    assert_eq!(env.list_commit_subjects(), "Mine\nStart");
}

#[test]
fn only_the_tasks_own_changes_land_on_a_branch_that_is_behind() {
    let env = TestEnvironment::new();
    env.run_in_main(
        "git clone -q . ../hub; git remote add origin ../hub
         (cd ../hub; echo x >theirs; git add theirs; git commit -qm Theirs); git fetch -q",
    );
    let (id, _) = env.create_edited_task(&["--base", "origin/main"], "test -e theirs; echo 1 >own");
    env.run_successfully(&["land", &id]);
    assert_eq!(env.run_in_main("git ls-files"), "cart.txt\nown");
}

#[test]
fn work_from_a_detached_head_lands_on_the_given_branch() {
    let env = TestEnvironment::new();
    env.run_in_main("git checkout -q --detach");
    let (id, _) = env.create_edited_task(&[], "echo 1 >own");
    assert!(env.run_expecting_error(&["land", &id]).contains("--onto BRANCH"));
    assert!(
        env.run_expecting_error(&["land", &id, "--onto", "HEAD"]).contains("not a local branch")
    );
    env.run_successfully(&["land", &id, "--onto", "main"]);
    assert_eq!(env.list_commit_subjects(), "Work\nStart");
    assert_eq!(env.run_in_main("git status --porcelain; git log --format=%s"), "Start");
}

#[test]
fn a_base_that_moves_during_the_checks_is_checked_again() {
    let env = TestEnvironment::new();
    env.write_config(&format!("checks = ['echo $(ls) >>~/checked; {BLOCKING_SCRIPT}']"));
    let (id, _) = env.create_edited_task(&[], "echo 1 >own");
    let landing = env.spawn_natamux(&["land", &id]);
    env.wait_for_blocked_script();
    assert!(env.run_successfully(&["capture", &id, "--terminal", "2"]).contains("$ echo $(ls)"));
    env.run_in_main("echo x >late; git add late; git commit -qm Late");
    env.unblock_script();
    expect_success(landing.wait_with_output().unwrap());
    assert_eq!(env.run_in_main("cat ~/checked"), "cart.txt own\ncart.txt late own");
    assert_eq!(env.list_commit_subjects(), "Work\nLate\nStart");
}

#[test]
fn landings_are_serialized() {
    let env = TestEnvironment::new();
    env.write_config(&format!("checks = ['echo $(ls) >>~/checked; {BLOCKING_SCRIPT}']"));
    let [a, b, c] =
        ["a", "b", "c"].map(|name| env.create_edited_task(&[], &format!("touch {name}")).0);
    let mut landings = vec![env.spawn_natamux(&["land", &c])];
    env.wait_for_blocked_script();
    for (id, ahead) in [(&a, &c), (&b, &a)] {
        landings.push(env.spawn_natamux(&["land", id]));
        env.wait_for_task(id, |task| task.summary.ends_with(&format!("behind {ahead}")));
    }
    env.unblock_script();
    landings.into_iter().for_each(|it| drop(expect_success(it.wait_with_output().unwrap())));
    assert_eq!(env.run_in_main("cat ~/checked"), "c cart.txt\na c cart.txt\na b c cart.txt");
}

#[test]
fn a_landing_updates_a_submodule_whose_work_survives_a_removal() {
    let env = TestEnvironment::new();
    env.run_in_main(
        "git config --global protocol.file.allow always
         git init -q ../lib; (cd ../lib; echo 1 >l; git add l; git commit -qm One)
         git submodule -q add ../lib lib; git commit -qm Submodule
         cd ../lib; echo 2 >l; git commit -qam Two",
    );
    let update = "cd lib; git fetch -q; git checkout -q origin/main; echo x >l";
    let (id, directory) = env.create_edited_task(&[], update);
    assert!(env.run_expecting_error(&["land", &id]).contains("submodule has uncommitted work"));
    env.run_successfully(&["remove", &id]);
    env.run_successfully(&["restore", &id]);
    assert_eq!(env.run_script(&directory, "cd lib; cat l; git checkout -q l"), "x");
    env.run_successfully(&["land", &id]);
    assert_eq!(env.run_in_main("git status --porcelain; cat lib/l"), "2");
    env.run_successfully(&["remove", &id]);
}
