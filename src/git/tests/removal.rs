use super::*;

const STATE: &str = "git rev-parse HEAD --symbolic-full-name HEAD; git status -uall
    git ls-files -v --stage; git reflog --format=%H; git fsck --no-dangling
    find . -type f ! -name .git ! -path './node_modules/*' -exec cksum {} + | sort
    find . -type l -o -type f -perm -100 -o -perm 600 | sort";
const COLLECT_GARBAGE: &str =
    "git reflog expire --expire=now --all; git gc -q --prune=now; git fsck --strict";

fn assert_round_trip(fixture: &Fixture, worktree: &Worktree) -> RemovalResult {
    let before = fixture.run_script(&worktree.path, STATE);
    let removed = fixture.remove_worktree(worktree).unwrap();
    assert!(!worktree.path.exists() && fixture.get_tip(&worktree.branch).is_err());
    assert_eq!(fixture.run_in_main("git worktree list").lines().count(), 1);
    fixture.remove_worktree(worktree).unwrap();
    fixture.run_in_main(COLLECT_GARBAGE);
    for _ in 0..2 {
        assert_eq!(fixture.restore_worktree(worktree), Ok(Vec::new()));
        assert_eq!(fixture.run_script(&worktree.path, STATE), before);
    }
    removed
}

#[test]
fn everything_is_restored_as_it_was() {
    for format in ["", "--object-format=sha256"] {
        let fixture = Fixture::with_init(format);
        fixture.run_in_main("mkdir d; echo d >d/d; echo '* text=auto' >.gitattributes; git add -A; git commit -qm d");
        let worktree = fixture.create_worktree(
            1,
            &fixture.resolve_base(None),
            r"echo one >>a; git commit -qam one; echo staged >>a; git add a; echo unstaged >>a
              rm b; mkdir b; echo x >b/x; rm -r d; ln -s b d; git rm -q --cached c
              printf 'crlf\r\n' >'-new file'; echo run >run; chmod +x run; echo key >key; chmod 600 key
              echo secret >.env; chmod 600 .env; mkdir node_modules; touch node_modules/.package-lock.json",
        );
        assert_eq!(
            assert_round_trip(&fixture, &worktree).dropped_caches,
            to_paths(&["node_modules"])
        );
        fixture.run_script(&worktree.path, "rm .env run; echo again >>a");
        assert_round_trip(&fixture, &worktree);
    }
}

#[test]
fn open_operations_nested_repositories_and_submodule_work_are_kept() {
    let init = "git submodule -q update --init; cd lib";
    let scripts = [
        "git update-index --assume-unchanged a; git update-index --skip-worktree b; echo x >a; echo y >b".to_owned(),
        "git commit -q --allow-empty -m tip; git checkout -q HEAD~; echo x >a; git commit -qam x".to_owned(),
        "git checkout -q --detach; echo x >a; git commit -qam abandoned; git checkout -q -".to_owned(),
        "git init -q deep/nested; git init -q .env/nested".to_owned(),
        "echo 1 >a; git commit -qam 1; echo 2 >a; git commit -qam 2; ! git rebase -q --onto main HEAD~".to_owned(),
        format!("{init}; echo x >l; git commit -qam x; echo y >l"),
    ];
    for script in scripts {
        let fixture = Fixture::new();
        fixture.add_submodule();
        assert_round_trip(
            &fixture,
            &fixture.create_worktree(1, &fixture.resolve_base(None), &script),
        );
    }
}

#[test]
fn a_submodule_is_relinked_if_the_git_directory_gets_another_name() {
    let fixture = Fixture::new();
    fixture.add_submodule();
    let script = "git submodule -q update --init; cd lib; echo x >l; git commit -qam local";
    let worktree = fixture.create_worktree(1, &fixture.resolve_base(None), script);
    fixture.remove_worktree(&worktree).unwrap();
    fixture.run_in_main("git worktree add -q --detach ../other/1");
    fixture.restore_worktree(&worktree).unwrap();
    let state =
        fixture.run_script(&worktree.path, "git status --porcelain; git -C lib log -1 --format=%s");
    assert_eq!(state, " M lib\nlocal");
}

#[test]
fn only_ignored_directories_whose_content_proves_a_cache_are_dropped() {
    let fixture = Fixture::new();
    let worktree = fixture.create_worktree(
        1,
        &fixture.resolve_base(None),
        "printf 'build\\ntarget\\n*venv\\n__pycache__\\n' >>.gitignore
         make() { mkdir -p ${1%/*}; echo ${2:-x} >$1; }
         tag='Signature: 8a477f597d28d172789f06886806bc55'
         make src/commands/build/index.ts; make build/sub/CACHEDIR.TAG \"$tag\"; make build/notes
         make target/CACHEDIR.TAG \"$tag\"; make x/target/CACHEDIR.TAG; make untracked/CACHEDIR.TAG \"$tag\"
         make .venv/pyvenv.cfg; make .venv/lib/x; git init -q .venv/lib/editable
         make venv/pyvenv.cfg; make venv/lib/x; make ownvenv/pyvenv.cfg; make ownvenv/script.py
         make p/__pycache__/a.pyc; make q/__pycache__/notes; make node_modules/mine/index.js",
    );
    let dropped = fixture.remove_worktree(&worktree).unwrap().dropped_caches;
    assert_eq!(dropped, to_paths(&["build/sub", "p/__pycache__", "target", "venv"]));
    fixture.get_trash_slot(&worktree).delete_garbage().unwrap();
    fixture.restore_worktree(&worktree).unwrap();
    fixture.run_script(&worktree.path, "cat src/commands/build/index.ts build/notes .venv/lib/editable/.git/HEAD; test ! -e target");
}

#[test]
fn no_push_publishes_saved_work_and_a_rewritten_base_does_not_lose_it() {
    for has_remote in [false, true] {
        let fixture = Fixture::new();
        if has_remote {
            fixture.run_in_main(
                "git clone -q --bare . ../hub; git remote add origin ~/hub; git fetch -q",
            );
        }
        fixture.run_in_main("echo hunter1 >>b; git commit -qam unpushed");
        let script =
            "echo hunter2 >a; git commit -qam one; echo hunter3 >c; git add c; echo hunter4 >new";
        let worktree = fixture.create_worktree(1, &fixture.resolve_base(None), script);
        let before = fixture.run_script(&worktree.path, STATE);
        fixture.remove_worktree(&worktree).unwrap();
        fixture.run_in_main(
            "git checkout -q --orphan new HEAD~; git commit -qm rewritten; git branch -M main",
        );
        fixture.run_in_main("git update-ref -d refs/remotes/origin/main");
        fixture.run_in_main("git init -q --bare ../mirror; git push -q --mirror ../mirror");
        assert!(
            !fixture
                .run_in_main("git -C ../mirror cat-file --batch-all-objects --batch")
                .contains("hunter")
        );
        fixture.run_in_main(COLLECT_GARBAGE);
        fixture.restore_worktree(&worktree).unwrap();
        assert_eq!(fixture.run_script(&worktree.path, STATE), before);
        assert_eq!(fixture.run_in_main("git for-each-ref refs/natamux"), "");
    }
}

#[test]
fn no_directory_of_the_users_is_removed() {
    let fixture = Fixture::new();
    fixture.run_in_main("git worktree add -q ../theirs; mkdir ../plain deep");
    for path in [
        fixture.root.clone(),
        fixture.root.join("deep"),
        fixture.home.join("theirs"),
        fixture.home.join("plain"),
    ] {
        let worktree = Worktree { path, branch: "theirs".into() };
        assert_error_contains(fixture.remove_worktree(&worktree), "was not changed");
        assert!(worktree.path.exists());
    }
}

#[test]
fn a_locked_worktree_or_an_unusable_trash_changes_nothing() {
    let fixture = Fixture::new();
    let worktree = fixture.create_worktree(
        1,
        &fixture.resolve_base(None),
        "echo x >new; git worktree lock --reason 'on a stick' .",
    );
    let before = fixture.run_script(&worktree.path, STATE);
    assert_error_contains(fixture.remove_worktree(&worktree), "locked: on a stick");
    fixture.run_script(&worktree.path, "git worktree unlock .; touch ~/trash");
    assert_error_contains(fixture.remove_worktree(&worktree), "to the trash");
    assert_eq!(fixture.run_script(&worktree.path, STATE), before);
    assert!(!fixture.run_in_main("git worktree list").contains("locked"));
}

#[test]
fn a_retry_succeeds_after_any_git_command_fails() {
    let fixture = Fixture::new();
    fixture.run_in_main("git clone -q --bare . ../hub; git remote add origin ~/hub; git fetch -q");
    let worktree = fixture.create_worktree(
        1,
        &fixture.resolve_base(None),
        "echo x >a; git commit -qam x; echo y >a; git add a; echo z >new",
    );
    let before = fixture.run_script(&worktree.path, STATE);
    let mut failure_count = 0;
    for call_number in 1..=6 {
        let fail_once = || {
            fixture.run_in_main(": >~/calls");
            fixture.wrap_git(&format!(
                "echo >>~/calls; test $(wc -l <~/calls) = {call_number} && exit 128"
            ));
        };
        fail_once();
        failure_count += usize::from(fixture.remove_worktree(&worktree).is_err());
        fixture.unwrap_git();
        fixture.remove_worktree(&worktree).unwrap();
        assert!(!worktree.path.exists() && fixture.get_tip(&worktree.branch).is_err());
        fixture.run_in_main(COLLECT_GARBAGE);
        fail_once();
        failure_count += usize::from(fixture.restore_worktree(&worktree).is_err());
        fixture.unwrap_git();
        fixture.restore_worktree(&worktree).unwrap();
        assert_eq!(fixture.run_script(&worktree.path, STATE), before, "call {call_number}");
    }
    assert!(failure_count >= 6, "{failure_count}");
}

#[test]
fn commits_and_staged_work_outlive_a_directory_that_was_deleted() {
    for (cleanup, expected) in [("true", "staged\nM  a"), ("git worktree prune", "x")] {
        let fixture = Fixture::new();
        let worktree = fixture.create_worktree(
            1,
            &fixture.resolve_base(None),
            "echo x >a; git commit -qam x; echo staged >a; git add a",
        );
        fs::remove_dir_all(&worktree.path).unwrap();
        fixture.run_in_main(cleanup);
        fixture.remove_worktree(&worktree).unwrap();
        fixture.run_in_main(&format!("{COLLECT_GARBAGE}; git branch {}", worktree.branch));
        assert_error_contains(fixture.restore_worktree(&worktree), "Another branch");
        fixture.run_in_main(&format!("git branch -D {}", worktree.branch));
        assert_eq!(fixture.restore_worktree(&worktree), Ok(Vec::new()));
        assert_eq!(fixture.run_script(&worktree.path, "cat a; git status --porcelain"), expected);
        assert_error_contains(
            fixture.restore_worktree(&fixture.plan_worktree(2)),
            "Nothing is saved",
        );
    }
}

#[test]
fn files_outlive_a_git_directory_that_was_deleted() {
    let fixture = Fixture::new();
    let worktree =
        fixture.create_worktree(1, &fixture.resolve_base(None), "echo x >a; echo new >new");
    fixture.run_in_main("rm -r .git/worktrees");
    fixture.remove_worktree(&worktree).unwrap();
    fixture.restore_worktree(&worktree).unwrap();
    assert_eq!(fixture.run_script(&worktree.path, "git status --porcelain"), " M a\n?? new");
}

#[test]
fn a_restore_replaces_no_file_at_the_worktrees_path() {
    let fixture = Fixture::new();
    let worktree = fixture.create_worktree(1, &fixture.resolve_base(None), "echo saved >new");
    fixture.remove_worktree(&worktree).unwrap();
    fixture.run_script(&fixture.home, "mkdir worktrees/1; echo later >worktrees/1/new");
    assert_error_contains(fixture.restore_worktree(&worktree), "is not empty");
    assert_eq!(fixture.run_script(&worktree.path, "cat new; rm new"), "later");
    fixture.restore_worktree(&worktree).unwrap();
    assert_eq!(fixture.run_script(&worktree.path, "cat new"), "saved");
}

#[test]
fn deleting_saved_work_keeps_only_the_name_reservation() {
    let fixture = Fixture::new();
    fixture.run_in_main("git clone -q --bare . ../hub; git remote add origin ~/hub; git fetch -q");
    let worktree = fixture.create_worktree(
        1,
        &fixture.resolve_base(None),
        "echo x >a; git commit -qam x; git push -qu origin HEAD",
    );
    fixture.remove_worktree(&worktree).unwrap();
    fixture.open_repository().delete_saved_work(&fixture.env, &worktree).unwrap();
    let remains = fixture.run_in_main(
        "git for-each-ref refs/natamux; ls .git/natamux/*; git config --get-regexp ^branch || :",
    );
    assert_eq!(remains, "lock\nowner");
}

#[test]
fn a_worktree_inside_the_removed_one_survives_a_prune_of_worktrees() {
    let f = Fixture::new();
    let script = "git worktree add -q -b inner .env/inner; cd .env/inner; echo x >a; git add a";
    let work = f.create_worktree(1, &f.resolve_base(None), script);
    f.remove_worktree(&work).unwrap();
    f.run_in_main(&format!("git worktree prune; {COLLECT_GARBAGE}"));
    f.restore_worktree(&work).unwrap();
    assert_eq!(f.run_script(&work.path, "git -C .env/inner status --porcelain"), "M  a");
    assert!(!f.run_in_main("git worktree list").contains("locked"));
}
