//! What lands is the tree that the user saw and that the checks passed.

use std::fs::File;

use crate::harness::{State, TestEnvironment};

#[test]
fn a_change_after_the_diff_stops_the_landing_until_a_new_diff_or_yes() {
    for continuation in [&["diff", "1", "--stat"][..], &["diff", "1"], &["land", "1", "--yes"]] {
        let env = TestEnvironment::new();
        let (id, agent) = env.create_task_in_review("Fix the cart", "echo 5 >cart.txt");
        env.run_successfully(&["diff", &id]);
        env.run_script(&agent.directory, "echo rows >dump.sql");
        agent.run_successfully(&["diff", &id]);
        let error = env.run_expecting_error(&["land", &id]);
        assert!(error.contains("its diff: dump.sql."), "{error}");
        assert_eq!(
            env.run_script(&agent.directory, "git status --porcelain"),
            " M cart.txt\n?? dump.sql"
        );
        assert_eq!(
            (env.get_task(&id).state, env.list_commit_subjects().as_str()),
            (State::Review, "Start")
        );
        env.run_successfully(continuation);
        env.run_successfully(&["land", &id]);
        assert_eq!(env.run_in_main("git ls-files"), "cart.txt\ndump.sql");
    }
}

#[test]
fn a_change_while_the_review_is_open_stops_the_landing() {
    let env = TestEnvironment::new();
    let (id, agent) = env.create_task_in_review("Fix the cart", "echo 'total = 5' >cart.txt");
    let mut client = env.attach_client(130, 40, &["attach", &id]);
    client.wait_for_text("T-0001 Fix the cart");
    client.send_prefixed_key("v");
    client.wait_for_text("total = 5");
    env.run_script(&agent.directory, "echo rows >dump.sql");
    client.send_keys("L");
    client.wait_for_text("Land T-0001 on main");
    client.send_keys("\r");
    client.wait_for_text("dump.sql");
    assert_eq!(env.list_commit_subjects(), "Start");
}

#[test]
fn a_review_stays_valid_across_the_rebase_of_a_failed_landing() {
    let env = TestEnvironment::new();
    env.run_in_main("seq 20 >cart.txt; git commit -qam Lines");
    let (id, _) = env.create_edited_task(&[], "seq 21 >cart.txt");
    env.run_successfully(&["diff", &id]);
    env.run_in_main("seq 0 20 >cart.txt; git commit -qam Other; echo mine >>cart.txt");
    assert!(env.run_expecting_error(&["land", &id]).contains("files that you changed"));
    env.run_in_main("git checkout -q cart.txt");
    env.run_successfully(&["land", &id]);
    assert_eq!(env.run_in_main("cat cart.txt"), env.run_in_main("seq 0 21"));
}

#[test]
fn a_hook_that_rewrites_reviewed_files_stops_the_landing() {
    let env = TestEnvironment::new();
    let (id, _) = env.create_edited_task(&[], "echo 5 >cart.txt");
    env.install_git_hook("pre-commit", "echo formatted >cart.txt; git add cart.txt");
    env.run_successfully(&["diff", &id]);
    assert!(env.run_expecting_error(&["land", &id]).contains("its diff: cart.txt."));
    assert!(env.run_successfully(&["diff", &id]).contains("+formatted"));
    env.run_successfully(&["land", &id]);
}

#[test]
fn a_file_that_the_diff_omits_lands_only_with_yes() {
    let env = TestEnvironment::new();
    let (id, agent) = env.create_task_in_review("Fix the cart", "echo 5 >cart.txt");
    File::create(agent.directory.join("huge.bin")).unwrap().set_len(101 << 20).unwrap();
    assert!(env.run_expecting_error(&["land", &id]).contains(": huge.bin."));
    env.run_successfully(&["approve", &id]);
    env.run_successfully(&["diff", &id]);
    assert!(env.run_expecting_error(&["land", &id]).contains(": huge.bin."));
    env.run_successfully(&["land", &id, "--yes"]);
    assert_eq!(env.run_in_main("git ls-files"), "cart.txt\nhuge.bin");
}

#[test]
fn a_check_that_edits_a_tracked_file_stops_the_landing() {
    let env = TestEnvironment::new();
    let (id, _) = env.create_edited_task(&[], "echo bad >cart.txt");
    env.write_config("checks = ['echo good >cart.txt', 'grep -q good cart.txt']");
    assert!(env.run_expecting_error(&["land", &id]).contains("while the checks ran: cart.txt."));
    assert_eq!(env.list_commit_subjects(), "Start");
    env.run_successfully(&["land", &id]);
    assert_eq!(env.run_in_main("cat cart.txt"), "good");
}

#[test]
fn conflict_markers_go_back_to_the_agent() {
    let env = TestEnvironment::new();
    let script = r"printf '<<<<<<< HEAD\n1\n=======\n2\n>>>>>>> main\n' >merged.txt";
    let (id, mut agent) = env.create_task_in_review("Fix the cart", script);
    assert!(env.run_expecting_error(&["land", &id]).contains("back to its agent"));
    assert!(agent.read_prompt().contains("conflict markers in merged.txt"));
    assert_eq!(env.list_commit_subjects(), "Start");
}

#[test]
fn a_task_that_is_sent_back_after_landing_shows_only_its_new_work() {
    let env = TestEnvironment::new();
    let (id, _first) = env.create_task_in_review("Fix the cart", "echo 5 >cart.txt");
    env.run_successfully(&["land", &id]);
    env.run_successfully(&["back", &id, "One more line"]);
    let agent = env.wait_for_agent();
    assert!(!env.get_task(&id).landed);
    env.submit_stage(&id, &agent, "echo 6 >>cart.txt");
    assert!(env.run_successfully(&["diff", &id]).ends_with("@@ -1 +1,2 @@\n 5\n+6"));
    env.run_successfully(&["land", &id]);
    assert!(env.get_task(&id).landed);
}

#[test]
fn landing_all_does_not_offer_a_task_that_changed_nothing() {
    let env = TestEnvironment::new();
    let (idle, _first) = env.create_task_in_review("Idle", "true");
    let (_, _second) = env.create_task_in_review("Fix the cart", "echo 5 >cart.txt");
    env.wait_for_task(&idle, |task| task.changes.is_some());
    env.wait_for_task("2", |task| task.changes.is_some_and(|changes| changes.files == 1));
    let mut client = env.attach_client(130, 40, &["attach", &idle]);
    client.wait_for_text("T-0001 Idle");
    client.send_prefixed_key("M");
    client.wait_for_screen(|screen| {
        screen.contains("Land 1 task?") && screen.contains("cart → main")
    });
}

#[test]
fn a_task_that_is_edited_after_landing_no_longer_counts_as_landed() {
    let env = TestEnvironment::new();
    let (id, worktree) = env.create_edited_task(&[], "echo 5 >cart.txt");
    env.run_successfully(&["land", &id]);
    env.run_script(&worktree, "echo later >later");
    let files = env.run_successfully(&["diff", &id, "--stat"]);
    assert!(files.ends_with("later") && !files.contains("cart.txt"), "{files}");
    assert_eq!(env.run_successfully(&["remove", "--landed"]), "No task to remove.");
}
