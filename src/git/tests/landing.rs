use super::*;
use crate::error::Result;

impl Fixture {
    pub(super) fn commit_work(
        &self,
        worktree: &Worktree,
        base: &Base,
        message: &str,
    ) -> Result<Commit> {
        self.open_repository().commit_all(&self.env, worktree, base, message, LargeFiles::Omit)
    }

    pub(super) fn commit_and_rebase(&self, worktree: &Worktree, base: &Base) -> Result<Update> {
        self.commit_work(worktree, base, "Work")?;
        self.open_repository().rebase_on_base(
            &self.env,
            worktree,
            base,
            &self.get_tip(&worktree.branch)?,
        )
    }

    pub(super) fn prepare_rebased(&self, worktree: &Worktree, base: &Base) -> RebasedWork {
        match self.commit_and_rebase(worktree, base) {
            Ok(Update::Ready(rebased)) => rebased,
            other => panic!("{other:?}"),
        }
    }

    pub(super) fn land_squashed(
        &self,
        worktree: &Worktree,
        rebased: &RebasedWork,
    ) -> Result<Landing> {
        self.open_repository().move_base(&self.env, worktree, rebased, Strategy::Squash, "Land")
    }

    #[track_caller]
    pub(super) fn land_worktree(&self, worktree: &Worktree, base: &Base) {
        let landing = self.land_squashed(worktree, &self.prepare_rebased(worktree, base));
        assert_eq!(landing, Ok(Landing::Landed(self.get_tip("main").unwrap())));
    }

    pub(super) fn list_last_landed_files(&self) -> String {
        self.run_in_main("git diff --name-only main~ main")
    }
}

#[test]
fn each_strategy_lands_once_and_keeps_the_checkout_clean() {
    let histories = [
        (Strategy::Squash, "--Land #1\nother\nfirst"),
        (Strategy::Rebase, "Work\none\nother\nfirst"),
        (Strategy::Merge, "--Land #1\nWork\none\nother\nfirst"),
    ];
    for (strategy, history) in histories {
        let fixture = Fixture::new();
        let base = fixture.resolve_base(None);
        let worktree = fixture.create_worktree(
            1,
            &base,
            "echo one >>a; git commit -qam one; rm c; mkdir c; echo new >c/new",
        );
        fixture.run_in_main("echo other >>b; git commit -qam other; touch -t 200101010000 a");
        let rebased = fixture.prepare_rebased(&worktree, &base);
        assert_eq!(fixture.prepare_rebased(&worktree, &base), rebased);
        let land = || {
            fixture
                .open_repository()
                .move_base(&fixture.env, &worktree, &rebased, strategy, "--Land #1")
                .unwrap()
        };
        assert_eq!(land(), Landing::Landed(fixture.get_tip("main").unwrap()));
        assert_eq!(fixture.run_in_main("git log --topo-order --format=%s"), history);
        assert_eq!(
            fixture.run_in_main("git status --porcelain; tail -n1 a; cat c/new"),
            "one\nnew"
        );
        fixture.run_in_main("echo rewritten >a; git commit -qam rewritten");
        assert_eq!(land(), Landing::AlreadyLanded);
        assert_eq!(fixture.commit_and_rebase(&worktree, &base), Ok(Update::AlreadyLanded));
    }
}

#[test]
fn a_second_landing_after_a_squash_has_only_the_new_changes() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    let worktree =
        fixture.create_worktree(1, &base, "echo one >a; git commit -qam one; echo two >a");
    fixture.land_worktree(&worktree, &base);
    fixture.run_script(&worktree.path, "echo more >>b");
    fixture.land_worktree(&worktree, &base);
    assert_eq!(fixture.list_last_landed_files(), "b");
}

#[test]
fn the_users_edits_are_preserved() {
    let fixture = Fixture::new();
    let worktree = fixture.create_worktree(1, &fixture.resolve_base(None), "echo agent >>a");
    fixture.run_in_main(
        "echo staged >>b; git add b; echo unstaged >>b; rm c; echo new >new; echo x >.env",
    );
    let edits = "git status --porcelain --ignored; git diff; git diff --cached";
    let before = fixture.run_in_main(edits);
    fixture.land_worktree(&worktree, &fixture.resolve_base(None));
    assert_eq!(
        (fixture.run_in_main(edits), fixture.run_in_main("tail -n1 a")),
        (before, "agent".to_owned())
    );
}

#[test]
fn edits_to_the_same_files_stop_the_landing() {
    let cases = [
        ("echo mine >>a", "a"),
        ("echo mine >>a; git add a", "a"),
        ("rm a", "a"),
        ("echo mine >new", "new"),
        ("mkdir new; echo mine >new/.env", "new/.env"),
        ("echo mine >.env", ".env"),
        ("mkdir node_modules; echo mine >node_modules/x", "node_modules/x"),
    ];
    for (edit, file) in cases {
        let fixture = Fixture::new();
        let script =
            "mkdir node_modules; for f in a new .env node_modules/x; do echo agent >$f; done";
        let worktree = fixture.create_worktree(
            1,
            &fixture.resolve_base(None),
            &format!("{script}; git add -Af"),
        );
        let rebased = fixture.prepare_rebased(&worktree, &fixture.resolve_base(None));
        fixture.run_in_main(edit);
        let state =
            "git rev-parse main; git status --porcelain; grep -r mine . --exclude-dir=.git || :";
        let before = fixture.run_in_main(state);
        assert_error_contains(
            fixture.land_squashed(&worktree, &rebased),
            &format!("shop: {file}."),
        );
        assert_eq!(fixture.run_in_main(state), before);
    }
}

#[test]
fn a_base_that_moves_concurrently_is_never_overwritten() {
    let theirs = "test -e \"$HOME/moved\" && exit; touch \"$HOME/moved\"; cd \"$HOME/the shop\"
        unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE
        git update-ref refs/heads/main $(git commit-tree -p main -m theirs main^{tree})";
    for timing in ["during the checks", "commit-msg", "post-index-change"] {
        let fixture = Fixture::new();
        let base = fixture.resolve_base(None);
        let worktree = fixture.create_worktree(1, &base, "echo agent >>a");
        let rebased = fixture.prepare_rebased(&worktree, &base);
        match timing {
            "during the checks" => drop(fixture.run_in_main(theirs)),
            hook => fixture.install_hook(hook, theirs),
        }
        assert_eq!(fixture.land_squashed(&worktree, &rebased), Ok(Landing::BaseMoved), "{timing}");
        assert_eq!(fixture.run_in_main("git status --porcelain"), "");
        fixture.land_worktree(&worktree, &base);
        assert_eq!(fixture.run_in_main("git log --format=%s"), "Land\ntheirs\nfirst");
    }
}

#[test]
fn a_landing_killed_between_the_files_and_the_branch_continues() {
    let fixture = Fixture::new();
    let worktree = fixture.create_worktree(
        1,
        &fixture.resolve_base(None),
        "echo agent >>a; echo new >new; rm b",
    );
    let rebased = fixture.prepare_rebased(&worktree, &fixture.resolve_base(None));
    fixture.run_in_main(&format!("git read-tree -m -u main {}", rebased.head));
    fixture.land_worktree(&worktree, &fixture.resolve_base(None));
    assert_eq!(fixture.run_in_main("git status --porcelain; cat new"), "new");
}

#[test]
fn a_conflict_changes_nothing_and_its_instructions_work() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    let worktree = fixture.create_worktree(1, &base, "echo agent >>a; git commit -qam agent");
    fixture.run_in_main("echo other >>a; git commit -qam other");
    let before = fixture.run_script(&worktree.path, "git status; git rev-parse HEAD");
    let Ok(Update::Conflict(conflict)) = fixture.commit_and_rebase(&worktree, &base) else {
        panic!()
    };
    assert_eq!(conflict.files, to_paths(&["a"]));
    assert_eq!(fixture.run_script(&worktree.path, "git status; git rev-parse HEAD"), before);

    let commands: Vec<_> = conflict.instructions.split('`').skip(1).step_by(2).collect();
    fixture.run_script(&worktree.path, &format!("! {}", commands[0]));
    assert_error_contains(fixture.commit_and_rebase(&worktree, &base), "unmerged paths: a.");
    fixture.run_script(&worktree.path, "echo both >a; git add a");
    assert_error_contains(
        fixture.commit_and_rebase(&worktree, &base),
        "`git rebase` is in progress",
    );
    fixture.run_script(&worktree.path, commands[2]);
    fixture.land_worktree(&worktree, &base);
    assert_eq!(fixture.run_in_main("cat a"), "both");
}

#[test]
fn only_own_changes_land_when_main_is_behind_its_remote() {
    let fixture = Fixture::new();
    fixture.run_in_main(
        "git clone -q . ../remote; git remote add origin ../remote
         (cd ../remote; echo ahead >>b; git commit -qam ahead); git fetch -q; git branch -qu origin/main",
    );
    let (remote, local) = (fixture.resolve_base(Some("origin/main")), fixture.resolve_base(None));
    let from_remote = fixture.create_worktree(1, &remote, "echo agent >>a");
    let pulled = fixture.create_worktree(2, &local, "git merge -q origin/main; echo agent >>c");
    fixture.land_worktree(&from_remote, &remote);
    assert_eq!(fixture.list_last_landed_files(), "a");
    fixture.land_worktree(&pulled, &local);
    assert_eq!(fixture.list_last_landed_files(), "c");
}

#[test]
fn only_own_changes_land_after_the_parent_branch_was_squashed() {
    for merge_script in
        ["", "git merge -q --no-commit -X theirs main; echo merged >>b; git commit -qam merge"]
    {
        let fixture = Fixture::new();
        let base = fixture.resolve_base(None);
        let first = fixture.create_worktree(
            1,
            &base,
            "echo 1 >a; git commit -qam 1; echo 2 >a; git commit -qam 2",
        );
        let stacked = Base { commit: fixture.get_tip(&first.branch).unwrap(), ..base.clone() };
        let second =
            fixture.create_worktree(2, &stacked, "echo second >>b; git commit -qam second");
        fixture.run_script(&first.path, "echo 3 >a");
        fixture.land_worktree(&first, &base);
        fixture.run_script(&second.path, "echo x >>c; git commit -qam x");
        fixture.run_script(&second.path, merge_script);
        let expected = fixture.run_script(&second.path, "cat b");
        fixture.land_worktree(&second, &stacked);
        assert_eq!(
            (fixture.list_last_landed_files(), fixture.run_in_main("cat a")),
            ("b\nc".into(), "3".into())
        );
        assert_eq!(fixture.run_in_main("cat b"), expected);
    }
}

#[test]
fn hooks_may_reject_or_edit() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    let worktree = fixture.create_worktree(1, &base, "echo agent >>a");
    let commit = |message| fixture.commit_work(&worktree, &base, message);
    assert_error_contains(commit(" \n"), "empty");
    fixture.install_hook("pre-commit", "echo lint failed; exit 3");
    assert_eq!(commit("Work"), Ok(Commit::Rejected { output: "lint failed".into() }));
    fixture.install_hook("pre-commit", "echo formatted >a");
    let committed = commit("# 1");
    let head = fixture.get_tip(&worktree.branch).unwrap();
    assert_eq!(committed, Ok(Commit::Complete { head, is_empty: false }));
    assert_eq!(commit("Work"), committed);

    let rebased = fixture.prepare_rebased(&worktree, &base);
    fixture.install_hook("commit-msg", "echo no ticket >&2; exit 1");
    assert_error_contains(fixture.land_squashed(&worktree, &rebased), "no ticket");
    fixture.install_hook("commit-msg", "printf '\\nTicket: 7\\n' >>\"$1\"");
    fixture.land_worktree(&worktree, &base);
    assert_eq!(
        fixture.run_in_main("cat a; git log -1 --format=%B"),
        "formatted\nLand\n\nTicket: 7"
    );
}

#[test]
fn commits_are_signed_if_the_user_signs() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    let worktree = fixture.create_worktree(1, &base, "echo agent >>a");
    fixture
        .run_in_main("git config commit.gpgSign true; git config gpg.program \"$HOME/bin/sign\"");
    assert_error_contains(fixture.commit_and_rebase(&worktree, &base), "sign");
    let sign = "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signed";
    write_program(&fixture.home.join("bin/sign"), sign);
    fixture.land_worktree(&worktree, &base);
    for branch in ["main", &worktree.branch] {
        assert!(
            fixture.run_in_main(&format!("git cat-file commit {branch}")).contains("gpgsig signed")
        );
    }
}

#[test]
fn a_detached_head_in_the_worktree_or_main_checkout_is_handled() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    let worktree = fixture.create_worktree(1, &base, "git checkout -q --detach; echo agent >>a");
    assert_error_contains(fixture.commit_and_rebase(&worktree, &base), "detached HEAD");
    fixture.run_script(&worktree.path, &format!("git switch -qC {}", worktree.branch));
    fixture.run_in_main("git checkout -q --detach");
    assert_error_contains(
        fixture.commit_and_rebase(&worktree, &fixture.resolve_base(None)),
        "no local branch",
    );
    fixture.land_worktree(&worktree, &base);
    assert_eq!(fixture.run_in_main("git status --porcelain; git log --format=%s"), "first");
}

#[test]
fn a_base_that_the_user_is_rebasing_is_not_moved() {
    let fixture = Fixture::new();
    let worktree = fixture.create_worktree(1, &fixture.resolve_base(None), "echo agent >>a");
    let rebased = fixture.prepare_rebased(&worktree, &fixture.resolve_base(None));
    fixture.run_in_main("! git rebase --root -x false");
    assert_error_contains(
        fixture.land_squashed(&worktree, &rebased),
        "`git rebase` is in progress",
    );
}

#[test]
fn a_rebase_never_overwrites_an_ignored_file() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    let worktree = fixture.create_worktree(1, &base, "echo agent >>a; echo mine >.env");
    fixture.run_in_main("echo theirs >.env; git add -f .env; git commit -qm env");
    assert_error_contains(fixture.commit_and_rebase(&worktree, &base), "untracked files: .env.");
}

#[test]
fn submodules_are_updated_and_their_uncommitted_work_stops_the_landing() {
    let fixture = Fixture::new();
    fixture.add_submodule();
    let base = fixture.resolve_base(None);
    fixture.run_script(&fixture.home, "cd lib; echo 2 >l; git commit -qam two");
    let bump = fixture.create_worktree(1, &base, "git submodule -q update --init --remote");
    let other = fixture.create_worktree(
        2,
        &base,
        "git submodule -q update --init; echo x >>a; echo x >lib/l; git init -q n",
    );
    assert_error_contains(fixture.commit_and_rebase(&other, &base), "nested repository");
    fixture.run_script(&other.path, "rm -r n");
    assert_error_contains(
        fixture.commit_and_rebase(&other, &base),
        "submodule has uncommitted work: lib.",
    );
    fixture.run_script(&other.path, "git -C lib checkout -q l");
    fixture.land_worktree(&bump, &base);
    fixture.prepare_rebased(&other, &base);
    fixture.land_worktree(&other, &base);
    assert_eq!(fixture.run_in_main("git status --porcelain; cat lib/l"), "2");
}

#[test]
fn several_worktrees_combine_into_one_start_commit() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    let scripts = ["echo 1 >a; git commit -qam work", "echo 2 >b", "echo 3 >a", "true"];
    let [one, two, three, idle] =
        [0, 1, 2, 3].map(|index| fixture.create_worktree(index as u32, &base, scripts[index]));
    let combine = |worktrees: &[&Worktree]| {
        let worktrees: Vec<_> = worktrees.iter().copied().cloned().collect();
        fixture
            .open_repository()
            .combine_worktrees(&fixture.env, &fixture.resolve_base(None).commit, &worktrees)
            .unwrap()
    };
    let single = CombineResult::Commit {
        commit: fixture.get_tip(&one.branch).unwrap(),
        included: vec![one.clone()],
    };
    assert_eq!(combine(&[&one, &idle]), single);
    assert_eq!(combine(&[&one, &three]), CombineResult::Conflict { files: to_paths(&["a"]) });
    let CombineResult::Commit { commit: both, .. } = combine(&[&one, &two]) else { panic!() };
    assert_eq!(fixture.run_in_main(&format!("git show {both}:a {both}:b")), "1\n2");
    fixture.run_in_main("echo moved >a; git commit -qam moved");
    assert_eq!(combine(&[&one]), single);
}

#[test]
fn no_commit_keeps_a_copied_or_session_file() {
    let scripts = [
        ": >.gitignore",
        "git add --force .env .natamux; git commit -qm leak",
        "git add --force .env; git commit -qm leak; git rm -q --cached .env; git commit -qm undo",
        "git sparse-checkout set near; git add --force --sparse .natamux",
        r"printf '#!/bin/sh\ngit add --force .env' >~/'the shop'/.git/hooks/pre-commit; chmod +x ~/'the shop'/.git/hooks/*",
    ];
    for script in scripts {
        let fixture = Fixture::new();
        let base = fixture.resolve_base(None);
        let worktree = fixture.create_worktree(
            1,
            &base,
            "mkdir -p .natamux/sessions/1; echo hunter2 >.natamux/sessions/1/log",
        );
        fixture.run_in_main("echo hunter2 >.env; echo other >>b; git commit -qam other");
        fixture
            .open_repository()
            .copy_ignored(&fixture.env, &worktree.path, &[".env".to_owned()])
            .unwrap();
        fixture.run_script(&worktree.path, &format!("echo agent >>a; {script}"));
        let is_private = |path: &Path| path == ".env" || path.starts_with(".natamux");
        assert!(
            !fixture.read_diff(&worktree.path, &base).files.iter().any(|it| is_private(&it.path)),
            "{script}"
        );
        assert!(
            !compute_stats(&fixture.env, &worktree.path, &base)
                .unwrap()
                .paths
                .iter()
                .any(|it| is_private(it.as_ref()))
        );
        let rebased = fixture.prepare_rebased(&worktree, &base);
        fixture
            .open_repository()
            .move_base(&fixture.env, &worktree, &rebased, Strategy::Rebase, "Land")
            .unwrap();
        let history = fixture.run_in_main("git log --all --patch");
        assert!(history.contains("+agent") && !history.contains("hunter2"), "{script}");
        assert_eq!(fixture.run_script(&worktree.path, "cat .env"), "hunter2");
    }
}

#[test]
fn a_rebase_keeps_an_ignored_file_that_was_once_committed() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    let script = "echo 1 >.env; git add -f .env; git commit -qm add; git rm -q --cached .env
        echo agent >>a; git commit -qam untrack; echo mine >.env";
    let worktree = fixture.create_worktree(1, &base, script);
    fixture.run_in_main("echo other >>b; git commit -qam other");
    fixture.land_worktree(&worktree, &base);
    assert_eq!(fixture.run_script(&worktree.path, "cat .env"), "mine");
}

#[test]
fn edits_that_an_index_flag_hides_are_found() {
    let fixture = Fixture::new();
    let script = "git update-index --assume-unchanged a c; git update-index --skip-worktree b";
    let worktree = fixture.create_worktree(
        1,
        &fixture.resolve_base(None),
        &format!("{script}; echo x >a; echo y >b"),
    );
    assert_eq!(find_omitted_files(&fixture.env, &worktree.path), Ok(to_paths(&["a", "b"])));
    assert_eq!(fixture.run_script(&worktree.path, "git status --porcelain"), "");
}

#[test]
fn only_new_conflict_markers_are_found() {
    let fixture = Fixture::new();
    let markers = r"printf '<<<<<<< a\n1\n=======\n2\n>>>>>>> b\n'";
    fixture.run_in_main(&format!("{markers} >old; git add old; git commit -qm old"));
    let base = fixture.resolve_base(None);
    let script = format!(
        "git mv old moved; echo 1 >>moved; {markers} >>a; (seq 30; {markers}) >new; (seq 50 90; {markers}) >sample
         echo 'sample conflict-marker-size=32' >.gitattributes; git add -A; git commit -qm work"
    );
    let worktree = fixture.create_worktree(1, &base, &script);
    assert_eq!(
        find_conflict_markers(&fixture.env, &worktree.path, &base),
        Ok(to_paths(&["a", "new"]))
    );
}

#[test]
fn a_submodule_commit_that_no_remote_has_reaches_every_checkout() {
    let fixture = Fixture::new();
    fixture.add_submodule();
    let base = fixture.resolve_base(None);
    let bump = fixture.create_worktree(1, &base, "cd lib; echo 2 >l; git commit -qam two");
    let other = fixture.create_worktree(2, &base, "echo x >>a");
    fixture.run_in_main("git config --global protocol.file.allow user; rm -r ~/lib");
    fixture.land_worktree(&bump, &base);
    fixture.land_worktree(&other, &base);
    for directory in [&fixture.root, &other.path] {
        assert_eq!(fixture.run_script(directory, "git status --porcelain; cat lib/l"), "2");
    }
}
