//! Pull requests and issues, with a bare repository as the remote and a fake gh.

use crate::harness::{State, TestEnvironment};

/// Accepts only the flags of gh 2.102's manual that natamux uses.
const FAKE_GH: &str = r#"command="$1 $2"; shift 2
while test $# -gt 0; do case $1 in
    --json) fields=$2; shift;;
    --body-file) body=$2; shift;;
    --title=*) title=${1#*=};;
    --base=*) base=${1#*=};;
    --) operand=$2; shift;;
    *) echo "unknown flag: $1" >&2; exit 1;;
esac; shift; done
case "$command $fields" in
'pr create ')
    test "$(git rev-parse HEAD)" = "$(git rev-parse @{push})" || exit 1
    { echo "$title -> $base"; cat "$body"; } >>~/created
    echo '"state":"OPEN","statusCheckRollup":[]' >~/pull
    echo https://example.com/pull/7;;
'pr view number,url,state,statusCheckRollup')
    test -e ~/pull || { echo 'no pull requests found for branch' >&2; exit 1; }
    echo "{\"number\":7,\"url\":\"https://example.com/pull/7\",$(cat ~/pull)}";;
'issue view title,body,url')
    test "$operand" = 3 || { echo 'Could not resolve to an issue' >&2; exit 1; }
    printf '%s' '{"title":"Slow cart","body":"Very\r\nslow.","url":"https://example.com/issues/3"}';;
*) exit 1;;
esac"#;

#[test]
fn an_issue_becomes_a_task_and_then_a_monitored_pull_request() {
    let env = TestEnvironment::new();
    assert!(env.run_expecting_error(&["new", "--issue", "3"]).contains("Cannot find `gh`"));
    env.install_program("gh", FAKE_GH);
    assert!(env.run_expecting_error(&["new", "--issue", "4"]).contains("Could not resolve"));
    let id = env.run_successfully(&["new", "--issue", "3"]);
    let agent = env.wait_for_agent();
    assert!(agent.arguments.last().unwrap().contains("Slow cart\n\nVery\nslow."));
    env.submit_stage(&id, &agent, "echo fast >cart.txt");
    assert!(env.run_expecting_error(&["land", &id, "--pr"]).contains("no remote"));
    env.run_in_main("git clone -q --bare --single-branch . ../hub; git remote add origin ~/../hub");

    assert!(env.run_successfully(&["land", &id, "--pr"]).ends_with("https://example.com/pull/7"));
    assert_eq!(env.run_in_main("cat ~/created"), "Slow cart -> main\nCloses #3");
    assert_eq!(env.run_in_main("git -C ../hub show natamux/t-0001-slow-cart:cart.txt"), "fast");
    let task = env.get_task(&id);
    assert!(task.state == State::Done && !task.landed && env.list_commit_subjects() == "Start");

    let run = r#"{"__typename":"CheckRun","status":"COMPLETED","conclusion":"FAILURE"}"#;
    env.write_file("home/pull", &format!(r#""state":"OPEN","statusCheckRollup":[{run}]"#));
    env.wait_for_task(&id, |task| task.pull_request.as_ref().unwrap().ci == Some("failed".into()));
    env.run_successfully(&["daemon", "restart"]);
    env.write_file("home/pull", r#""state":"MERGED","statusCheckRollup":[]"#);
    assert_eq!(env.wait_for_task(&id, |task| task.landed).pull_request.unwrap().state, "merged");
}

#[test]
fn a_pull_request_publishes_only_the_reviewed_tree() {
    for (strategy, subjects) in [("squash", "Work\nStart"), ("rebase", "Key\nStart")] {
        let env = TestEnvironment::new();
        env.install_program("gh", FAKE_GH);
        env.run_in_main(
            "echo .env >.gitignore; git add .; git commit -q --amend --no-edit; echo hunter2 >.env
             git clone -q --bare . ../hub; git remote add origin ~/../hub",
        );
        env.write_config(&format!("copy = ['.env']\nland = '{strategy}'"));
        let (id, directory) = env.create_edited_task(&[], "true");
        crate::harness::wait_until("the copy", || directory.join(".env").exists());
        env.run_script(
            &directory,
            "echo dist >.gitignore; echo hunter3 >key.pem; git add -A; git commit -qm Key
             rm key.pem; echo 5 >cart.txt",
        );
        for _ in 0..2 {
            env.run_successfully(&["land", &id, "--pr"]);
            let objects = env.run_in_main("git -C ../hub cat-file --batch-all-objects --batch");
            assert!(objects.contains("dist") && !objects.contains("hunter"), "{strategy}");
            assert_eq!(
                env.run_in_main("git -C ../hub log --all --topo-order --format=%s"),
                subjects
            );
        }
    }
}

#[test]
fn a_pull_request_is_squashed_unless_the_strategy_keeps_commits() {
    for (strategy, subjects) in [("squash", "Work\nStart"), ("merge", "Work\nOne\nStart")] {
        let env = TestEnvironment::new();
        env.install_program("gh", FAKE_GH);
        env.run_in_main("git clone -q --bare . ../hub; git remote add origin ~/../hub");
        env.write_config(&format!("land = '{strategy}'"));
        let (id, _) = env.create_edited_task(
            &[],
            "echo 1 >one; git add one; git commit -qm One; rm one; echo 2 >two",
        );
        env.run_successfully(&["land", &id, "--pr"]);
        assert_eq!(env.run_in_main("git -C ../hub log --all --topo-order --format=%s"), subjects);
    }
}

/// `main` has a commit that the remote lacks, and the remote one that `main` lacks.
fn create_environment_with_unpushed_commit() -> TestEnvironment {
    let env = TestEnvironment::new();
    env.install_program("gh", FAKE_GH);
    env.run_in_main(
        "git clone -q . ../hub; git remote add origin ~/../hub
         (cd ../hub; echo x >theirs; git add theirs; git commit -qm Theirs; git checkout -q --detach)
         echo private >diary; git add diary; git commit -qm Unpushed",
    );
    env
}

#[test]
fn a_pull_request_publishes_no_commit_of_the_base_that_is_not_pushed() {
    let env = create_environment_with_unpushed_commit();
    let (id, _) = env.create_edited_task(&[], "echo 5 >cart.txt");
    env.run_successfully(&["land", &id, "--pr"]);
    assert_eq!(
        env.run_in_main("git -C ../hub log --all --topo-order --format=%s"),
        "Work\nTheirs\nStart"
    );
    assert_eq!(env.run_successfully(&["diff", &id, "--stat"]).lines().count(), 1);
    env.run_successfully(&["land", &id]);
    assert_eq!(env.run_in_main("git ls-files; cat cart.txt"), "cart.txt\ndiary\n5");
}

#[test]
fn work_that_depends_on_unpushed_commits_waits_for_the_push() {
    let env = create_environment_with_unpushed_commit();
    let (first, _) = env.create_task_in_review("Add to the diary", "echo more >>diary");
    env.run_successfully(&["approve", &first]);
    let (stacked, _) = env.create_edited_task(&["--after", &first], "echo 5 >cart.txt");
    for id in [&first, &stacked] {
        assert!(env.run_expecting_error(&["land", id, "--pr"]).contains("Push main first"));
    }
    assert_eq!(env.get_task(&first).state, State::Done);
    assert_eq!(
        env.run_in_main("git -C ../hub log --all --topo-order --format=%s"),
        "Theirs\nStart"
    );
    env.run_in_main("git pull -q --no-rebase --no-edit origin main; git push -q origin main");
    for id in [&first, &stacked] {
        env.run_successfully(&["land", id, "--pr"]);
    }
}

#[test]
fn a_base_that_the_remote_lacks_gets_no_pull_request() {
    let env = create_environment_with_unpushed_commit();
    env.run_in_main("git checkout -qb private");
    let (id, _) = env.create_edited_task(&[], "echo 5 >cart.txt");
    assert!(
        env.run_expecting_error(&["land", &id, "--pr"])
            .contains("needs the branch private in origin")
    );
    assert_eq!(
        env.run_in_main("git -C ../hub log --all --topo-order --format=%s"),
        "Theirs\nStart"
    );
}
