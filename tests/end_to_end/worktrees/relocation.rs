//! Repositories and worktrees that the user moves or deletes.

use crate::harness::{State, TestEnvironment};

fn rename_repository(env: &mut TestEnvironment) {
    env.run_in_main("mv ../shop ../store");
    env.repository = env.root.join("store");
}

#[track_caller]
fn assert_lands_and_removes(env: &TestEnvironment, id: &str) {
    let task = env.get_task(id);
    assert_eq!(task.repository.as_ref(), Some(&env.repository));
    assert!(env.run_successfully(&["diff", id]).contains("+new"));
    env.run_successfully(&["land", id]);
    assert_eq!(env.run_in_main("cat new.txt"), "new");
    env.run_successfully(&["remove", id]);
    assert!(!task.directory.exists());
}

#[test]
fn tasks_and_approvals_follow_a_renamed_repository() {
    let mut env = TestEnvironment::new();
    env.write_file("shop/.natamux/config.toml", "checks = ['true']");
    env.run_in_main(
        "git init -q ../lib; git -C ../lib commit -q --allow-empty -m Library
         git -c protocol.file.allow=always submodule -q add ../lib; git add .; git commit -qm More",
    );
    env.run_successfully(&["trust", "--yes"]);
    let (id, _) = env.create_edited_task(&[], "echo new >new.txt; test -f lib/.git");
    let (removed, directory) = env.create_edited_task(&[], "echo saved >saved.txt");
    env.run_successfully(&["remove", &removed]);
    let draft = env.run_successfully(&["new", "Later", "--draft"]);
    rename_repository(&mut env);
    assert!(env.run_expecting_error(&["diff", &id]).contains("git worktree repair"));
    env.run_in_main("git worktree repair");
    assert_lands_and_removes(&env, &id);
    env.run_successfully(&["restore", &removed]);
    assert_eq!(env.run_script(&directory, "cat saved.txt"), "saved");
    assert_eq!(env.run_successfully(&["start", &draft]), format!("{draft} is running."));
}

#[test]
fn a_removed_task_finds_its_repository_through_a_sibling_or_the_client() {
    for has_sibling in [true, false] {
        let mut env = TestEnvironment::new();
        let (id, directory) = env.create_edited_task(&[], "echo saved >saved.txt");
        env.run_successfully(&["remove", &id]);
        has_sibling.then(|| env.create_edited_task(&[], ":"));
        rename_repository(&mut env);
        // Another repository at the previous path is not the task's.
        env.run_in_main("git worktree repair; git clone -q . ../shop");
        if has_sibling {
            env.repository = env.root.join("home");
        }
        env.run_successfully(&["restore", &id]);
        assert_eq!(env.run_script(&directory, "cat saved.txt"), "saved");
        assert_eq!(env.get_task(&id).repository, Some(env.root.join("store")));
    }
}

#[test]
fn a_separate_git_directory_is_not_taken_for_a_move() {
    let env = TestEnvironment::new();
    env.run_in_main("git init -q --separate-git-dir ../shop.git");
    let (id, _) = env.create_edited_task(&[], "echo new >new.txt");
    assert_lands_and_removes(&env, &id);
    assert!(env.list_events(&id, "task.relocated").is_empty());
}

#[test]
fn a_task_follows_its_moved_worktree() {
    let env = TestEnvironment::new();
    let (id, directory) = env.create_edited_task(&[], "echo new >new.txt; git switch -q --detach");
    env.run_in_main(&format!("git worktree move {} ../first", directory.display()));
    assert_eq!(env.get_task(&id).directory, env.root.join("first"));
    env.run_in_main("git -C ../first switch -q -; git worktree move ../first ../second");
    assert_lands_and_removes(&env, &id);
    env.run_successfully(&["restore", &id]);
    assert!(env.root.join("second/new.txt").exists() && !directory.exists());
}

#[test]
fn the_users_own_worktree_of_the_branch_is_not_adopted() {
    let env = TestEnvironment::new();
    let (id, directory) = env.create_edited_task(&[], ":");
    let branch = env.get_task(&id).branch.unwrap();
    env.run_in_main(&format!(
        "git worktree remove {}; git worktree add -q ../mine {branch}",
        directory.display()
    ));
    let task = env.get_task(&id);
    assert_eq!((task.state, task.directory), (State::Blocked, directory));
}

#[test]
fn a_deleted_worktree_is_reported_and_not_recreated() {
    let env = TestEnvironment::new();
    let (id, agent) = env.create_task_in_review("Fix the cart", "echo new >new.txt");
    let client = env.attach_client(160, 30, &[]);
    client.wait_for_text("1 needs you");
    let directory = agent.directory.display();
    env.run_in_main(&format!("mv {directory} ../backup"));
    // No request prompts this.
    client.wait_for_text("Its worktree was");
    let task = &env.list_tasks()[0];
    assert_eq!((task.state, task.needs.len()), (State::Blocked, 1));
    assert!(env.run_successfully(&["show", &id]).contains("worktree was deleted"));
    for command in ["diff", "land", "start"] {
        assert!(env.run_expecting_error(&[command, &id]).contains(&format!("natamux remove {id}")));
    }
    env.run_successfully(&["daemon", "restart"]);
    assert_eq!(env.get_task(&id).state, State::Blocked);
    assert!(!agent.directory.exists());

    env.run_in_main(&format!("mv ../backup {directory}"));
    assert_eq!(env.get_task(&id).state, State::Review);
    env.run_in_main(&format!("rm -r {directory}"));
    assert_eq!(env.get_task(&id).state, State::Blocked);
    env.run_successfully(&["remove", &id]);
    env.run_successfully(&["restore", &id]);
    assert_eq!(env.get_task(&id).state, State::Review);
}
