use super::*;

fn summarize_diff(diff: &Diff) -> Vec<String> {
    let row =
        |file: &FileDiff| format!("{} +{} -{}", file.path.display(), file.added, file.removed);
    diff.files.iter().map(row).collect()
}

const EVERY_KIND_OF_CHANGE: &str = r"echo committed >>a; git commit -qam one; mv b 'b 2'; rm c; chmod +x a
    printf 'x\0y' >bin; printf 'caf\351\r\nend' >-n; echo secret >.env; echo staged >s; git add s";

#[test]
fn every_kind_of_change_is_listed_and_the_status_is_unchanged() {
    for format in ["", "--object-format=sha256"] {
        let fixture = Fixture::with_init(format);
        let base = fixture.resolve_base(None);
        let worktree = fixture.create_worktree(1, &base, EVERY_KIND_OF_CHANGE);
        fixture.run_in_main("echo later >later; git add later; git commit -qm later");
        let before = fixture.run_script(&worktree.path, "git status --porcelain");
        let diff = fixture.read_diff(&worktree.path, &base);
        let expected = ["-n +2 -0", "a +1 -0", "b 2 +0 -0", "bin +0 -0", "c +0 -20", "s +1 -0"];
        assert_eq!(summarize_diff(&diff), expected);
        assert_eq!(diff.files[1].modes, Some((0o100644, 0o100755)));
        assert_eq!(diff.files[2].change, Change::Renamed { from: "b".into() });
        assert_eq!(diff.files[3].content, Content::Binary);
        let last =
            Line { kind: LineKind::Added, number: 2, text: "end".into(), unterminated: true };
        assert_eq!(diff.files[0].iter_lines().last(), Some(&last));
        let paths = ["-n", "a", "b", "b 2", "bin", "c", "s"].map(String::from).into();
        assert_eq!(
            compute_stats(&fixture.env, &worktree.path, &base),
            Ok(Stats { files: diff.files.len(), added: 4, removed: 20, paths })
        );
        assert_eq!(fixture.run_script(&worktree.path, "git status --porcelain"), before);
    }
}

#[test]
fn the_patch_applies_regardless_of_diff_settings() {
    let fixture = Fixture::new();
    fixture.run_in_main(
        "git config diff.noprefix true; git config color.ui always; git config diff.external false",
    );
    let base = fixture.resolve_base(None);
    let worktree = fixture.create_worktree(1, &base, EVERY_KIND_OF_CHANGE);
    fs::write(
        fixture.home.join("patch"),
        fixture.read_changes(&worktree.path, &base, &[]).to_patch().unwrap().bytes,
    )
    .unwrap();
    let tree = fixture.read_diff(&worktree.path, &base).snapshot.tree;
    assert_eq!(fixture.run_in_main("git apply --index ../patch; git write-tree"), tree.to_string());
}

#[test]
fn a_touched_but_unchanged_file_is_not_counted() {
    let fixture = Fixture::new();
    let worktree =
        fixture.create_worktree(1, &fixture.resolve_base(None), "touch -t 200101010000 a");
    assert_eq!(
        compute_stats(&fixture.env, &worktree.path, &fixture.resolve_base(None)),
        Ok(Stats::default())
    );
}

#[test]
fn large_files_and_nested_repositories_are_listed_but_not_read() {
    let fixture = Fixture::new();
    let worktree = fixture.create_worktree(
        1,
        &fixture.resolve_base(None),
        "git init -q nested; rm a; ln -s b a",
    );
    for (name, megabytes) in [("huge", 101), ("large", 9)] {
        fs::File::create(worktree.path.join(name)).unwrap().set_len(megabytes << 20).unwrap();
    }
    let diff = fixture.read_diff(&worktree.path, &fixture.resolve_base(None));
    assert_eq!(summarize_diff(&diff)[0], "a +1 -20");
    let contents: Vec<_> = diff.files.into_iter().skip(1).map(|file| file.content).collect();
    assert_eq!(contents, [Content::TooLarge, Content::TooLarge, Content::NestedRepository]);
    assert_eq!(
        fixture
            .read_changes(&worktree.path, &fixture.resolve_base(None), &[])
            .to_patch()
            .unwrap()
            .omitted_paths,
        to_paths(&["huge", "nested"])
    );
}

#[test]
fn filters_and_sparse_checkouts_make_no_false_changes() {
    let fixture = Fixture::new();
    fixture.run_in_main(
        "git config filter.case.clean 'tr A-Z a-z'; git config filter.case.smudge 'tr a-z A-Z'
         echo 'word filter=case' >.gitattributes; echo word >word; mkdir far; echo far >far/f
         git add -A; git commit -qm more; git sparse-checkout set --sparse-index near",
    );
    let worktree =
        fixture.create_worktree(1, &fixture.resolve_base(None), "test ! -e far; echo MORE >>word");
    assert_eq!(
        summarize_diff(&fixture.read_diff(&worktree.path, &fixture.resolve_base(None))),
        ["word +1 -0"]
    );
    assert_eq!(
        compute_stats(&fixture.env, &worktree.path, &fixture.resolve_base(None))
            .unwrap()
            .paths
            .len(),
        1
    );
}

#[test]
fn a_rewritten_base_adds_nothing_to_the_diff() {
    let fixture = Fixture::new();
    fixture.run_in_main("echo draft >>b; git commit -qam draft");
    let base = fixture.resolve_base(None);
    let worktree = fixture.create_worktree(1, &base, "echo mine >>a; git commit -qam mine");
    fixture.run_in_main("echo final >>b; git commit -qa --amend -m final");
    assert_eq!(summarize_diff(&fixture.read_diff(&worktree.path, &base)), ["a +1 -0"]);
}

#[test]
fn changes_since_a_review_exclude_rebased_upstream_changes() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    let worktree =
        fixture.create_worktree(1, &base, "echo one >>a; echo one >>c; git commit -qam one");
    let reviewed = fixture.read_diff(&worktree.path, &base).snapshot;
    let since = || {
        summarize_diff(
            &fixture
                .read_changes(&worktree.path, &base, std::slice::from_ref(&reviewed))
                .to_diff_since(&reviewed)
                .unwrap(),
        )
    };
    assert_eq!(since(), [""; 0]);
    fixture.run_in_main("echo theirs >>b; seq 0 20 >a; git rm -q c; git commit -qam theirs");
    fixture.run_script(
        &worktree.path,
        "git rebase main || { git add c; GIT_EDITOR=: git rebase --continue; }; echo two >>a",
    );
    assert_eq!(since(), ["a +1 -0"]);
}

#[test]
fn work_in_the_main_checkout_shows_its_commits() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    fixture.run_in_main("echo one >>a; git commit -qam one; mkdir deep; echo new >new");
    assert_eq!(
        summarize_diff(&fixture.read_diff(&fixture.root.join("deep"), &base)),
        ["a +1 -0", "new +1 -0"]
    );
}

#[test]
fn line_counts_match_git_for_many_and_special_files() {
    let fixture = Fixture::new();
    fixture.add_submodule();
    fixture.run_in_main(
        r"printf 'x\0y' >bin; echo '*.lock -diff' >.gitattributes; git add .; git commit -qm more",
    );
    let base = fixture.resolve_base(None);
    let worktree = fixture.create_worktree(
        1,
        &base,
        "for n in $(seq 70); do seq 100 1$n >many$n; done; mv bin moved; echo 1 >a.lock; touch empty
         mv b renamed; echo more >>renamed; git -C lib commit -q --allow-empty -m next",
    );
    let diff = fixture.read_diff(&worktree.path, &base);
    let row = |file: &FileDiff| match file.content {
        Content::Binary => "-\t-".to_owned(),
        _ => format!("{}\t{}", file.added, file.removed),
    };
    let actual: Vec<_> = diff.files.iter().map(row).collect();
    let expected_numstat =
        fixture.run_script(&worktree.path, "git add -A; git diff --cached --numstat | cut -f1,2");
    assert_eq!((actual.len(), actual.join("\n")), (75, expected_numstat));
}

#[test]
fn diffs_store_nothing_in_the_repository_and_keep_only_retained_snapshots() {
    let fixture = Fixture::new();
    let base = fixture.resolve_base(None);
    let worktree = fixture.create_worktree(1, &base, "mkdir d; echo 1 >d/small");
    let log = fs::File::create(worktree.path.join("d/log")).unwrap();
    log.set_len(9 << 20).unwrap();
    let repository_files = fixture.run_in_main("find .git -type f | sort");
    let first = [fixture.read_diff(&worktree.path, &base).snapshot];
    let measure_store =
        || crate::platform::fs::measure_disk_usage(&fixture.get_store(&[]).directory);
    for round in 2..6 {
        log.set_len((9 << 20) + round).unwrap();
        fixture.run_script(&worktree.path, "seq 30000 | sed s/^/$$/ >d/small");
        fixture.read_changes(&worktree.path, &base, &first);
        assert!(measure_store() < 600_000, "{}", measure_store());
    }
    assert_eq!(fixture.run_in_main("find .git -type f | sort"), repository_files);
    fixture.run_script(&worktree.path, "rm d/log; echo new >new");
    let since =
        fixture.read_changes(&worktree.path, &base, &first).to_diff_since(&first[0]).unwrap();
    assert_eq!(summarize_diff(&since), ["d/log +0 -0", "d/small +30000 -1", "new +1 -0"]);
}
