use super::*;

/// A fake gh: it stores one pull request, with the checks in the file `checks`.
const FAKE_GH: &str = r#"case "$1 $2" in
'pr create') cp "$4" ~/body; shift 4; printf '%s\n' "$@" >>~/created; echo https://example.com/pull/7;;
'pr view') test -e ~/created || { echo 'no pull requests found' >&2; exit 1; }
    echo "{\"number\":7,\"url\":\"https://example.com/pull/7\",\"state\":\"OPEN\",
        \"statusCheckRollup\":[$(cat ~/checks)]}";;
'issue view') test "$6" = 3 || { echo 'Could not resolve to an issue' >&2; exit 1; }
    echo '{"number":3,"title":"Slow","body":"Very.","url":"https://example.com/issues/3"}';;
esac"#;

#[test]
fn a_push_replaces_only_the_tasks_own_commits() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    let worktree = fixture.create_worktree(1, &base, "echo x >a; git commit -qam one");
    let push = || {
        fixture.open_repository().push_branch(
            &fixture.env,
            &worktree,
            &base,
            &fixture.get_tip(&worktree.branch).unwrap(),
        )
    };
    assert_error_contains(push(), "no remote");
    fixture.run_in_main(
        "git clone -q --bare --single-branch . ../remote; git remote add hub \"$HOME/remote\"",
    );
    push().unwrap();
    fixture.run_script(&worktree.path, "git commit -q --amend -m two");
    push().unwrap();
    let (remote, name) = (fixture.home.join("remote"), &worktree.branch);
    let pushed = || fixture.run_script(&remote, &format!("git log -1 --format=%s {name}"));
    assert_eq!(pushed(), "two");
    fixture.run_script(
        &remote,
        &format!("git branch -f {name} $(git commit-tree -p {name} -m theirs main^{{tree}})"),
    );
    fixture.run_script(&worktree.path, "git fetch -q; git commit -q --amend -m three");
    assert_error_contains(push(), "rejected");
    assert_eq!(pushed(), "theirs");
}

#[test]
fn a_pull_request_is_opened_once_and_shows_its_worst_check() {
    let fixture = Fixture::new();
    write_program(&fixture.home.join("bin/gh"), FAKE_GH);
    let worktree = fixture.create_worktree(1, &fixture.resolve_base(None), "touch ~/checks");
    let open = || {
        fixture
            .open_repository()
            .open_pull_request(
                &fixture.env,
                &worktree,
                &fixture.resolve_base(None),
                "--web",
                "$(body)",
            )
            .unwrap()
    };
    let opened = open();
    assert_eq!(
        (opened.number, opened.state, opened.checks),
        (7, PullRequestState::Open, Checks::None)
    );
    assert_eq!(open(), opened);
    assert_eq!(fixture.run_in_main("cat ~/created ~/body"), "--title=--web\n--base=main\n$(body)");
    let cases = [
        (r#"{"status":"COMPLETED","conclusion":"SKIPPED"},{"state":"SUCCESS"}"#, Checks::Passed),
        (r#"{"status":"QUEUED","conclusion":""},{"state":"SUCCESS"}"#, Checks::Pending),
        (r#"{"status":"COMPLETED","conclusion":"TIMED_OUT"},{"state":"PENDING"}"#, Checks::Failed),
    ];
    for (rollup, checks) in cases {
        fs::write(fixture.home.join("checks"), rollup).unwrap();
        assert_eq!(
            fixture.open_repository().get_pull_request(&fixture.env, &opened.url).unwrap().checks,
            checks
        );
    }
}

#[test]
fn an_issue_is_read_or_the_failure_explained() {
    let fixture = Fixture::new();
    let nothing_installed = [("PATH".into(), fixture.home.join("bin").into())];
    assert_error_contains(
        fixture.open_repository().get_issue(&nothing_installed, 3),
        "Cannot find `gh`",
    );
    write_program(&fixture.home.join("bin/gh"), FAKE_GH);
    assert_eq!(fixture.open_repository().get_issue(&fixture.env, 3).unwrap().body, "Very.");
    assert_error_contains(
        fixture.open_repository().get_issue(&fixture.env, 4),
        "Could not resolve",
    );
}

#[test]
fn a_single_branch_clone_can_replace_its_own_push() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    fixture.run_in_main(
        "git clone -q --bare . ../remote; git remote add -t main origin \"$HOME/remote\"",
    );
    let worktree = fixture.create_worktree(1, &base, "echo x >a; git commit -qam one");
    for subject in ["two", "three"] {
        fixture.run_script(&worktree.path, &format!("git commit -q --amend -m {subject}"));
        fixture
            .open_repository()
            .push_branch(
                &fixture.env,
                &worktree,
                &base,
                &fixture.get_tip(&worktree.branch).unwrap(),
            )
            .unwrap();
        assert_eq!(
            fixture
                .run_in_main(&format!("git -C ../remote log -1 --format=%s {}", worktree.branch)),
            subject
        );
    }
}
