//! Shallow, partial and single-branch clones, and branches that only a remote has.

use crate::harness::TestEnvironment;

/// Commands run in a clone of `shop`, which has five commits on `main` and one on `alice/search`.
fn create_clone(options: &str) -> TestEnvironment {
    let mut env = TestEnvironment::new();
    env.run_in_main(&format!(
        "for n in 1 2 3 4; do echo $n >count.txt; git add .; git commit -qm $n; done
         git switch -qc alice/search; echo s >search.txt; git add .; git commit -qm Search
         git switch -q main; git config uploadpack.allowFilter true
         git clone -q {options} \"file://$PWD\" ../clone"
    ));
    env.repository = env.root.join("clone");
    env
}

#[test]
fn work_lands_in_a_clone_with_partial_history() {
    let base_updates = [
        ":",
        "echo b >b.txt; git add .; git commit -qm Local",
        "git -C ../shop commit -q --allow-empty -m Remote; git pull -q; git fetch -q --deepen 1",
        // The new tip has no history in common with the task's start.
        "git -C ../shop commit -q --allow-empty -m Remote; git fetch -q --depth 1
         git reset -q --hard origin/main",
    ];
    for options in ["--depth 1", "--depth 3", "--single-branch", "--filter=blob:none"] {
        for base_update in base_updates {
            let env = create_clone(options);
            let script = "echo 1 >cart.txt; git commit -qam Own; echo new >new.txt";
            let (id, _) = env.create_edited_task(&[], script);
            env.run_in_main(base_update);
            let diff = env.run_successfully(&["diff", &id]);
            assert_eq!(diff.matches("diff --git").count(), 2, "{options} {base_update}: {diff}");
            env.run_successfully(&["land", &id]);
            assert_eq!(env.run_in_main("cat cart.txt new.txt; git status -s"), "1\nnew");
            env.run_successfully(&["remove", &id]);
        }
    }
}

#[test]
fn a_base_that_only_the_remote_has_becomes_a_tracking_branch() {
    let env = create_clone("");
    env.run_expecting_error(&["new", "Work", "--base", "alice/search", "--agent", "unknown"]);
    assert_eq!(env.run_in_main("git branch --list 'alice/*'"), "");
    let (id, _) = env.create_edited_task(&["--base", "alice/search"], "cp search.txt copy.txt");
    env.run_successfully(&["diff", &id]);
    env.run_successfully(&["land", &id]);
    let script = "git show alice/search:copy.txt; git rev-parse --abbrev-ref alice/search@{u}";
    assert_eq!(env.run_in_main(script), "s\norigin/alice/search");
}

#[test]
fn work_lands_onto_a_branch_that_only_the_remote_has() {
    let env = create_clone("");
    let (id, _) =
        env.create_edited_task(&["--base", "origin/alice/search"], "cp search.txt copy.txt");
    env.run_successfully(&["land", &id, "--onto", "alice/search"]);
    assert_eq!(env.run_in_main("git show alice/search:copy.txt"), "s");
}
