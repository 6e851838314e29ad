//! What a worktree inherits from the clone: shallow history, remote branches and submodules.

use super::*;
use crate::git::gateway::Gateway;
use crate::git::submodule_init::initialize_submodules;

#[test]
fn shallow_roots_are_updated_when_the_clone_is_deepened() {
    let mut fixture = Fixture::new();
    fixture.run_in_main("for n in 1 2 3 4; do git commit -q --allow-empty -m $n; done");
    fixture.run_in_main("git clone -q --depth 1 \"file://$PWD\" ../clone");
    fixture.root = fixture.home.join("clone");
    let worktree = fixture.create_worktree(1, &fixture.resolve_base(None), ":");
    let count_commits = || {
        let repo = repository::open_repository(&worktree.path).unwrap();
        let mut walk = repo.revwalk().unwrap();
        walk.push_head().unwrap();
        walk.map(Result::unwrap).count()
    };
    assert_eq!(count_commits(), 1);
    fixture.run_script(&worktree.path, "git fetch -q --deepen 2");
    assert_eq!(count_commits(), 3);
    fixture.run_in_main("git fetch -q --unshallow; git gc -q; git fsck");
    assert_eq!(count_commits(), 5);
}

#[test]
fn a_remote_branch_is_chosen_as_git_switch_chooses_it() {
    let fixture = Fixture::new();
    let find =
        |name| fixture.open_repository().find_remote_branch(&fixture.env, &fixture.root, name);
    fixture.run_in_main(
        "git remote add origin /nowhere; git remote add fork /nowhere; git tag v1
         git config remote.fork.fetch '+refs/heads/*:refs/remotes/mirror/*'
         for name in a/one both main v1; do git update-ref refs/remotes/origin/$name HEAD; done
         git update-ref refs/remotes/mirror/both HEAD",
    );
    assert_eq!(find("a/one").unwrap().unwrap(), "refs/remotes/origin/a/one");
    for name in ["main", "v1", "HEAD", "one", "main~1", "-x"] {
        assert_eq!(find(name), Ok(None), "{name}");
    }
    assert_error_contains(find("both"), "several remotes");
    fixture.run_in_main("git config checkout.defaultRemote fork");
    fixture.open_repository().track_remote_branch(&fixture.env, &fixture.root, "both").unwrap();
    assert_eq!(fixture.run_in_main("git config branch.both.remote"), "fork");
    fixture.run_in_main("git config checkout.guess no");
    assert_eq!(find("a/one"), Ok(None));
}

/// `lib`, which has `inner`, and `unused`, which is not initialized. Their remotes are gone.
fn create_submodule_fixture() -> Fixture {
    let fixture = Fixture::new();
    fixture.run_script(
        &fixture.home,
        "for name in lib inner unused; do
           git init -q $name; echo $name >$name/file; git -C $name add .; git -C $name commit -qm 1
         done
         cd lib; git submodule -q add ../inner inner; git commit -qm 2",
    );
    fixture.run_in_main(
        "git submodule -q add --name library \"$HOME/lib\" 'vendor/the lib'
         git submodule -q add \"$HOME/unused\" unused; git commit -qm submodules
         git submodule -q update --init --recursive; git submodule -q deinit unused
         rm -rf ../lib ../inner ../unused; git config --global protocol.file.allow never",
    );
    fixture
}

#[test]
fn initialized_submodules_are_initialized_from_local_objects() {
    let fixture = create_submodule_fixture();
    let state = "git submodule status --recursive | cut -d '(' -f 1; git status --porcelain
        git submodule -q foreach --recursive 'cat file; git remote -v; git branch -r'";
    // Neither the source's own branches nor its edits come along.
    let expected = fixture.run_in_main(state);
    fixture.run_in_main(
        "cd vendor/*; git switch -qc private; echo x >file; git commit -qam x; echo y >file",
    );
    let worktree =
        fixture.create_worktree(1, &fixture.resolve_base(None), "test -z \"$(ls -A unused)\"");
    assert_eq!(fixture.run_script(&worktree.path, state), expected);
    assert!(expected.contains(&format!("origin\t{}/inner", fixture.home.display())), "{expected}");
    assert_eq!(
        fixture.run_script(&worktree.path, "cd vendor/*; git for-each-ref refs/heads; git fsck"),
        ""
    );
    fixture.remove_worktree(&worktree).unwrap();
    assert_eq!(fixture.run_in_main("cd vendor/*; git fsck; cat file"), "y");
    fixture.restore_worktree(&worktree).unwrap();
    assert_eq!(fixture.run_script(&worktree.path, state), expected);
}

#[test]
fn a_submodule_whose_commit_is_missing_stays_empty_with_a_warning() {
    let fixture = create_submodule_fixture();
    let commit = "1".repeat(40);
    fixture.run_in_main(&format!(
        "git update-index --cacheinfo '160000,{commit},vendor/the lib'; git commit -qm newer"
    ));
    let worktree = fixture.create_worktree(
        1,
        &fixture.resolve_base(None),
        "test -z \"$(ls -A vendor/*)$(git status -s)\"",
    );
    let warning =
        initialize_submodules(Gateway::new(&worktree.path, &fixture.env), &fixture.root).unwrap();
    assert!(warning.contains("vendor/the lib") && warning.contains(&commit), "{warning}");
}

#[test]
fn an_interrupted_submodule_is_finished_by_a_second_call() {
    let fixture = create_submodule_fixture();
    let worktree = fixture.create_worktree(
        1,
        &fixture.resolve_base(None),
        "cd vendor/*/inner; rm .git; echo partial >file",
    );
    assert_eq!(
        initialize_submodules(Gateway::new(&worktree.path, &fixture.env), &fixture.root),
        None
    );
    assert_eq!(
        fixture.run_script(&worktree.path, "git status -s; cat vendor/*/inner/file"),
        "inner"
    );
}
