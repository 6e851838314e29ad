//! Landings in which git fails or is killed part way.

use super::*;

/// What a user sees of the main checkout.
const CHECKOUT_STATE: &str = "git rev-parse HEAD; git status --porcelain -uall; cksum a b c
    find . -name .git -prune -o -print | sort; find . -perm 600 -name b; find .git -name '*.lock'";

fn prepare_landing(fixture: &Fixture) -> (Worktree, RebasedWork) {
    let script = "echo agent >>a; echo agent >>b; rm c; mkdir -p c/d; echo new >c/d/new";
    let worktree = fixture.create_worktree(1, &fixture.resolve_base(None), script);
    let rebased = fixture.prepare_rebased(&worktree, &fixture.resolve_base(None));
    fixture.run_in_main("chmod 600 b; echo mine >untracked");
    (worktree, rebased)
}

#[test]
fn a_checkout_that_git_wrote_in_part_is_rolled_back() {
    let failures = [
        r#"test $1 = read-tree && { $git "$@"; head -c 9 a >t; mv t a; rm b; exit 128; }"#,
        r#"test "$1 $3" = 'update-ref land' && exit 128"#,
    ];
    for failure in failures {
        let fixture = Fixture::new();
        let (worktree, rebased) = prepare_landing(&fixture);
        let before = fixture.run_in_main(CHECKOUT_STATE);
        fixture.wrap_git(failure);
        assert_error_contains(fixture.land_squashed(&worktree, &rebased), "exit status: 128");
        fixture.unwrap_git();
        assert_eq!(fixture.run_in_main(CHECKOUT_STATE), before, "{failure}");
        fixture.land_worktree(&worktree, &fixture.resolve_base(None));
        assert_eq!(fixture.run_in_main("git status --porcelain; cat c/d/new"), "?? untracked\nnew");
    }
}

#[test]
fn an_open_update_is_closed_by_whether_the_branch_moved() {
    for has_moved in [false, true] {
        let fixture = Fixture::new();
        let (worktree, rebased) = prepare_landing(&fixture);
        let (repository, base) = (fixture.open_repository(), fixture.resolve_base(None));
        let lock = repository.lock_branch("main").unwrap();
        let checkout = checkout::Checkout::open_locked(&fixture.env, &fixture.root, &lock).unwrap();
        let [old, new] =
            [&base.commit, &rebased.head].map(|id| id.resolve(&checkout.repo).unwrap());
        repository.begin_update(&checkout, "main", old, new).unwrap();
        drop(checkout);
        drop(lock);
        fixture.run_in_main("echo 'a later edit' >a");
        if has_moved {
            fixture.run_in_main(&format!("git update-ref refs/heads/main {new}"));
        }
        repository.recover_landing(&fixture.env, &worktree, &base).unwrap();
        let state = fixture
            .run_in_main("git status --porcelain; cat a; tail -n1 b; find .git -name '*.lock'");
        let last_line = if has_moved { "agent" } else { "40" };
        assert_eq!(state, format!(" M a\n?? untracked\na later edit\n{last_line}"));
    }
}

#[test]
fn only_the_locks_of_a_killed_command_are_cleared() {
    let fixture = Fixture::new();
    let (worktree, rebased) = prepare_landing(&fixture);
    fixture.install_hook("reference-transaction", "test $1 = prepared && kill -KILL $PPID; :");
    assert_error_contains(fixture.land_squashed(&worktree, &rebased), "SIGKILL");
    assert_eq!(fixture.run_in_main("find .git -name '*.lock'"), "");

    for lock in ["index.lock", "refs/heads/main.lock"] {
        fixture.run_in_main(&format!("touch .git/{lock}"));
        assert_error_contains(fixture.land_squashed(&worktree, &rebased), lock);
        fixture.run_in_main(&format!("rm .git/{lock}"));
    }
    fixture.run_in_main("rm .git/hooks/reference-transaction");
    fixture.land_worktree(&worktree, &fixture.resolve_base(None));
}

#[test]
fn a_killed_rebase_is_undone_and_other_edits_are_kept() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    let worktree = fixture.create_worktree(
        1,
        &base,
        "echo agent >>a; echo new >new; git add -A; git commit -qm one",
    );
    fixture.run_in_main("echo other >>b; mkdir d; echo d >d/d; git add -A; git commit -qm other");
    let head = fixture.get_tip(&worktree.branch).unwrap();
    fixture.install_hook(
        "post-checkout",
        "echo later >>c; echo edited >>b; git rm -q --cached d/d; kill -KILL $PPID",
    );
    assert_error_contains(fixture.commit_and_rebase(&worktree, &base), "git rebase");
    let state = fixture
        .run_script(&worktree.path, "git status --porcelain --branch; git rev-parse HEAD; ls");
    assert_eq!(state, format!("## {}\n M c\n{head}\na\nb\nc\nnew", worktree.branch));
    assert_eq!(fixture.run_in_main("tail -n1 .git/natamux/*/rescued/*/b"), "edited");
    fixture.run_in_main("rm .git/hooks/post-checkout");
    fixture.land_worktree(&worktree, &base);
    assert_eq!(fixture.list_last_landed_files(), "a\nc\nnew");
}
