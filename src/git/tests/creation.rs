use super::*;

#[test]
fn the_root_is_the_main_checkout_from_anywhere() {
    let fixture = Fixture::new();
    fixture.add_submodule();
    let worktree = fixture.create_worktree(1, &fixture.resolve_base(None), "mkdir deep");
    fixture.run_in_main(
        "git clone -q --bare . ../bare; git -C ../bare worktree add -q ../of-bare main",
    );
    fixture.run_in_main("git -C lib worktree add -q --detach \"$HOME/of-lib\"");
    let root =
        |directory: PathBuf| Repository::discover(&directory).unwrap().unwrap().root().to_owned();
    assert_eq!(root(worktree.path.join("deep")), fixture.root);
    assert_eq!(root(fixture.root.join(".git/refs")), fixture.root);
    assert_eq!(root(fixture.root.join("lib")), fixture.root.join("lib"));
    assert_eq!(root(fixture.home.join("of-lib")), fixture.root.join("lib"));
    assert_eq!(root(fixture.home.join("of-bare")), fixture.home.join("bare"));
    assert_eq!(Repository::discover(&fixture.home), Ok(None));
}

#[test]
fn an_unreadable_repository_is_named_with_the_cause() {
    let fixture = Fixture::new();
    fixture.run_in_main(
        "git config core.repositoryFormatVersion 1; git config extensions.fromTheFuture 1",
    );
    assert_error_contains(Repository::discover(&fixture.root), "fromthefuture");
}

#[test]
fn a_base_has_a_branch_when_work_can_land_on_one() {
    let fixture = Fixture::new();
    fixture
        .run_in_main("git tag v1; git update-ref refs/remotes/origin/main HEAD; git branch side");
    let branch = |name| fixture.resolve_base(name).branch;
    for name in [None, Some("HEAD"), Some("main"), Some("origin/main")] {
        assert_eq!(branch(name).as_deref(), Some("main"), "{name:?}");
    }
    assert_eq!(branch(Some("side")).as_deref(), Some("side"));
    assert_eq!((branch(Some("v1")), branch(Some("main~0"))), (None, None));
    let commit =
        fixture.run_in_main("git checkout -q --detach; git rev-parse HEAD").try_into().unwrap();
    assert_eq!(fixture.resolve_base(None), Base { commit, branch: None });
}

#[test]
fn a_bad_base_is_explained() {
    let fixture = Fixture::new();
    let resolve = |name| fixture.open_repository().resolve_base(&fixture.root, name);
    assert_error_contains(resolve(Some("mian")), "Did you mean `main`?");
    for name in ["--all", "", "HEAD:a", "a\0b"] {
        assert_error_contains(resolve(Some(name)), "names no branch");
    }
    fixture.run_in_main("git checkout -q --orphan fresh");
    assert_error_contains(resolve(None), "no commit yet");
}

#[test]
fn any_title_gives_a_slug() {
    assert_eq!(slugify("Fix the cart's total!"), "fix-the-carts-total");
    assert_eq!(slugify("--Café ../über.lock"), "cafe-uber-lock");
    assert_eq!(slugify("Złoty’s Cafe\u{301}, корзина"), "zlotys-cafe-korzina");
    assert_eq!(slugify("?!"), "task");
    assert_eq!(slugify(&"x".repeat(500)).len(), 32);
    assert_eq!(slugify(&"word ".repeat(500)), "word-word-word-word-word-word");
}

#[test]
fn worktrees_are_created_concurrently_with_progress() {
    let mut fixture = Fixture::new();
    let (repo, base) = (fixture.open_repository(), fixture.resolve_base(None));
    fixture.env.push(("GIT_DIR".into(), "/nowhere".into()));
    std::thread::scope(|scope| {
        for number in 1..=8 {
            let (fixture, repo, base) = (&fixture, &repo, &base);
            scope.spawn(move || {
                let mut last = None;
                repo.add_worktree(
                    &fixture.env,
                    &fixture.plan_worktree(number),
                    "us",
                    &base.commit,
                    |progress| last = Some(progress),
                )
                .unwrap();
                assert_eq!(last, Some(Progress { done: 4, total: 4 }));
            });
        }
    });
    assert_eq!(fixture.run_in_main("ls .git/worktrees").lines().count(), 8);
}

#[test]
fn a_failed_creation_is_rolled_back_and_keeps_existing_names() {
    let fixture = Fixture::new();
    fixture.run_in_main(
        "git branch natamux/t-0001-work; mkdir -p ../worktrees/2; echo mine >../worktrees/2/x",
    );
    fixture.run_in_main(
        "git config filter.broken.smudge 'echo no way >&2; false'; git config filter.broken.required true
         echo 'c filter=broken' >.git/info/attributes",
    );
    for requested in [1, 2, 3].map(|number| fixture.plan_worktree(number)) {
        let added = fixture.open_repository().add_worktree(
            &fixture.env,
            &requested,
            "us",
            &fixture.resolve_base(None).commit,
            |_| (),
        );
        assert_error_contains(added, "no way");
    }
    assert_eq!(
        fixture.run_in_main("git branch --format='%(refname:short)'"),
        "main\nnatamux/t-0001-work"
    );
    assert_eq!(fixture.run_in_main("ls ../worktrees; cat ../worktrees/2/x"), "2\nmine");
    assert_eq!(fixture.run_in_main("git worktree list").lines().count(), 1);
}

#[test]
fn an_owner_finishes_its_own_worktree_and_never_gets_anothers_name() {
    let fixture = Fixture::new();
    let start = fixture.resolve_base(None).commit;
    let add = |owner| {
        fixture
            .open_repository()
            .add_worktree(&fixture.env, &fixture.plan_worktree(1), owner, &start, |_| ())
            .unwrap()
            .worktree
    };
    let first = add("us");
    assert_eq!(add("us"), first);
    fixture.run_script(&first.path, "rm a; git worktree lock --reason initializing .");
    assert_eq!(add("us"), first);
    assert!(first.path.join("a").exists());
    fixture.remove_worktree(&first).unwrap();
    assert_eq!(add("them").branch, format!("{}-2", first.branch));
}

#[test]
fn a_pattern_is_excluded_once() {
    let fixture = Fixture::new();
    fixture.run_in_main("printf old >.git/info/exclude");
    fixture.open_repository().add_exclude_pattern("/.natamux/").unwrap();
    fixture.open_repository().add_exclude_pattern("/.natamux/").unwrap();
    assert_eq!(fixture.run_in_main("cat .git/info/exclude"), "old\n/.natamux/");
}

#[test]
fn copying_stays_inside_both_checkouts() {
    let fixture = Fixture::new();
    let worktree = fixture.create_worktree(
        1,
        &fixture.resolve_base(None),
        "mkdir ../out; ln -s ../out linked",
    );
    fixture.run_in_main(
        "mkdir -p app linked node_modules/x certs/deep; echo certs >>.gitignore
         for d in . app linked node_modules/x; do echo secret >$d/.env; done
         echo key >certs/deep/k; echo far >../far; ln -s ../../far certs/far; ln -s ../.. certs/up",
    );
    let copy = |globs: &[&str]| {
        let globs: Vec<_> = globs.iter().map(|glob| (*glob).to_owned()).collect();
        fixture.open_repository().copy_ignored(&fixture.env, &worktree.path, &globs)
    };
    let copied = copy(&["**/.env", "certs/", "a"]).unwrap();
    assert_eq!(copied.files, to_paths(&[".env", "app/.env", "certs/deep/k"]));
    assert_eq!(copied.skipped, to_paths(&["certs/far", "certs/up", "linked/.env"]));
    assert_eq!(
        fixture.run_script(&worktree.path, "ls -A ../out; git status --porcelain"),
        "?? linked"
    );
    assert_eq!(copy(&["node_modules/*/.env"]).unwrap().files, to_paths(&["node_modules/x/.env"]));
    assert_error_contains(copy(&["../far"]), "leaves the repository");
    assert_error_contains(copy(&["[a"]), "copy pattern");
}

#[test]
fn files_are_written_in_parallel_unless_checkout_workers_is_set() {
    let fixture = Fixture::new();
    fixture.run_in_main(
        "git config filter.report.smudge 'git config checkout.workers >>~/workers; cat'
         echo 'a filter=report' >.git/info/attributes",
    );
    fixture.create_worktree(
        1,
        &fixture.resolve_base(None),
        "git config --global checkout.workers 1",
    );
    assert_eq!(
        fixture.run_script(
            &fixture.create_worktree(2, &fixture.resolve_base(None), "true").path,
            "cat ~/workers"
        ),
        "8\n1"
    );
}

#[test]
fn a_failing_post_checkout_hook_gets_gits_arguments_and_only_warns() {
    let fixture = Fixture::new();
    fixture.install_hook("post-checkout", "echo \"$@\" $(cat a | wc -l); exit 1");
    let start = fixture.resolve_base(None).commit;
    let added = fixture
        .open_repository()
        .add_worktree(&fixture.env, &fixture.plan_worktree(1), "us", &start, |_| ())
        .unwrap();
    let expected_output = format!("{} {start} 1 20", "0".repeat(40));
    assert!(added.warnings[0].ends_with(&expected_output), "{:?}", added.warnings);
    assert_eq!(fixture.run_script(&added.worktree.path, "git status --porcelain; ls"), "a\nb\nc");
    assert!(!fixture.run_in_main("git worktree list --porcelain").contains("locked"));
}
