use super::*;
use crate::git::{Change, Content, Diff, FileDiff, ObjectId, Snapshot};
use crate::protocol::{NewTask, TrustReview};

const TASK: TaskId = TaskId(1);

fn create_harness() -> TestHarness {
    TestHarness::new(100, 30, create_sample_tasks())
}

#[test]
fn form_preserves_input_until_task_is_created() {
    let mut harness = create_harness();
    harness.press_keys("C-b c Enter").assert_visible("A title is required.");
    harness
        .send_bytes("Dark mode\t\x1b[200~one\rtwo\x1b[201~\rthree\t")
        .press_keys("Right Tab Right Esc C-b c Enter");
    harness.assert_visible("Working…").send_reply(Err(Error::not_found("No such base.")));
    let created = harness
        .assert_visible("No such base.")
        .press_keys("Enter")
        .send_reply(Ok(Reply::Tasks(vec![create_running_task(9, "Dark mode")])));
    let expected = NewTask {
        title: "Dark mode".into(),
        prompt: Some("one\ntwo\nthree".into()),
        agents: vec!["codex".into()],
        workflow: Some("phases".into()),
        directory: "/shop".into(),
        ..NewTask::default()
    };
    assert_eq!(created, Request::New(expected));
    assert_eq!(harness.workspace.focused(), Some(create_terminal_id(9, 1)));
    harness.press_keys("C-b c").assert_hidden("three");
}

#[test]
fn new_shell_receives_buffered_input() {
    let mut harness = create_harness();
    let starting_task = TaskView { terminals: Vec::new(), ..create_running_task(9, "shell") };
    let Request::New(shell) =
        harness.send_bytes("\x02tpwd").send_reply(Ok(Reply::Tasks(vec![starting_task])))
    else {
        panic!()
    };
    assert!(shell.here && shell.agents[0].is_shell() && shell.prompt == Some(String::new()));
    assert_eq!(
        harness
            .update_task(create_running_task(9, "shell"))
            .take_forwarded_keys(create_terminal_id(9, 1)),
        "pwd"
    );
    assert_eq!(harness.take_forwarded_keys(create_terminal_id(1, 1)), "");
}

#[test]
fn each_command_sends_its_request() {
    for (keys, request) in [
        ("& y", Request::Cancel { task: TASK }),
        ("S y", Request::Skip { task: TASK }),
        ("r y", Request::Start { task: TASK, agent: None }),
        ("4 C-b r", Request::Start { task: TaskId(4), agent: None }),
        ("R", Request::StartFailed),
        ("A", Request::Approve { task: TASK }),
        (": s n o o z Enter", Request::Snooze { task: TASK }),
        ("i C-b Z", Request::Snooze { task: TaskId(2) }),
        (", C-u x Enter", Request::Rename { task: TASK, title: "x".into() }),
        (
            "m Enter a C-j b Enter",
            Request::Send { task: TASK, terminal: None, text: "a\nb".into() },
        ),
        ("B n o Enter", Request::Back { task: TASK, reason: "no".into(), to: None }),
    ] {
        let mut harness = create_harness();
        assert_eq!(harness.press_keys("C-b").press_keys(keys).reply_done(), request, "{keys}");
        assert_eq!(harness.take_forwarded_keys(create_terminal_id(1, 1)), "", "{keys}");
    }
}

#[test]
fn removal_requires_confirmation_and_can_be_undone() {
    let mut harness = create_harness();
    assert_eq!(harness.press_keys("C-b X Esc").take_requests(), []);
    assert_eq!(
        harness.press_keys("C-b X y").assert_visible("removing…").reply_done(),
        Request::Remove { task: TASK }
    );
    assert_eq!(
        harness.assert_visible("Ctrl+B u restores it").press_keys("C-b u").reply_done(),
        Request::Restore { task: TASK }
    );
}

#[test]
fn landing_shows_commit_message_unless_cancelled() {
    let mut harness = create_harness();
    harness.press_keys("C-b P").send_reply(Ok(Reply::Text("Limit\n\nBody\n".into())));
    let message = Some("Limit it\n\nBody".into());
    assert_eq!(
        harness.send_bytes(" it\r").reply_done(),
        Request::Land {
            task: TASK,
            message,
            pull_request: true,
            onto: None,
            allow_unreviewed: false
        }
    );
    harness.press_keys("C-b L Esc").send_reply(Ok(Reply::Text("Too late".into())));
    harness.assert_hidden("Too late");
}

#[test]
fn trust_request_uses_digest_of_displayed_commands() {
    let mut harness = create_harness();
    let (directory, digest) = (PathBuf::from("/shop"), "abc".to_owned());
    let commands = vec!["setup: pnpm install".into()];
    let review = TrustReview {
        repository: directory.clone(),
        commands,
        digest: digest.clone(),
        trusted: false,
    };
    harness.press_keys("C-b T").send_reply(Ok(Reply::Trust(review)));
    assert_eq!(
        harness.assert_visible("pnpm install").press_keys("y").reply_done(),
        Request::Trust { directory, digest }
    );
}

#[test]
fn at_most_one_detail_request_is_pending() {
    let mut harness = create_harness();
    harness
        .press_keys("C-b e")
        .update_task(create_running_task(1, "A"))
        .update_task(create_running_task(1, "B"));
    let detail = |request: &str| {
        let detail =
            serde_json::json!({"task": TASK, "request": request, "timeline": [], "documents": {}});
        Ok(Reply::Detail(serde_json::from_value(detail).unwrap()))
    };
    harness.send_reply(detail("The first"));
    assert_eq!(
        harness.assert_visible("The first").send_reply(detail("The second")),
        Request::Detail { task: TASK }
    );
    assert_eq!(harness.assert_visible("The second").press_keys("q").take_requests(), []);
    assert_eq!(harness.workspace.focused(), Some(create_terminal_id(1, 1)));
}

fn create_diff() -> Arc<Diff> {
    let id = ObjectId::try_from("0".repeat(40)).unwrap();
    let snapshot = Snapshot { tree: id.clone(), fork: id };
    let (path, change, content) = ("logo.png".into(), Change::Added, Content::Binary);
    let files = vec![FileDiff { path, change, modes: None, added: 0, removed: 0, content }];
    Arc::new(Diff { snapshot, files })
}

/// Replies to the request for a review, and checks that the diff is then reported as seen.
fn show_diff(harness: &mut TestHarness) {
    harness.send_reply(Ok(Reply::Review(create_diff())));
    assert_eq!(
        harness.reply_done(),
        Request::MarkSeen { task: TASK, snapshot: create_diff().snapshot.clone() }
    );
}

#[test]
fn approving_outdated_diff_requires_confirmation() {
    let mut harness = create_harness();
    show_diff(harness.press_keys("C-b v"));
    harness
        .assert_hidden("may be outdated")
        .update_task(create_running_task(1, "Rate limiter"))
        .assert_visible("may be outdated");
    assert_eq!(
        harness.press_keys("A").assert_visible("not seen the agent's latest work").take_requests(),
        []
    );
    show_diff(harness.press_keys("r"));
    assert_eq!(
        harness.assert_hidden("may be outdated").press_keys("A").reply_done(),
        Request::Approve { task: TASK }
    );
}

#[test]
fn review_preserves_comments_until_sent() {
    let snapshot = create_diff().snapshot.clone();
    let mut harness = create_harness();
    show_diff(harness.press_keys("C-b v"));
    harness.press_keys("c").send_bytes("Too long\r").press_keys("C-b 2");
    assert_eq!(harness.reply_done(), Request::MarkReviewed { task: TASK, snapshot });
    show_diff(harness.press_keys("C-b 1 C-b v"));
    let requests = harness.assert_visible("Too long").click_text("send 1 comment").take_requests();
    let [_, (request_id, Request::Comment { text, .. })] = &requests[..] else {
        panic!("{requests:?}")
    };
    assert!(text.contains("Too long"));
    harness
        .record_actions(|workspace, cx| {
            workspace.handle_reply(*request_id, Ok(Reply::Done(String::new())), cx)
        })
        .assert_hidden("Too long");
}

#[test]
fn compare_lists_rivals_and_keep_removes_the_others() {
    let mut harness = create_harness();
    harness.press_keys("C-b K").assert_visible("No other task has the same request as T-0001.");
    for (id, agent) in [(1, "codex"), (8, "gemini"), (9, "copilot")] {
        harness.update_task(TaskView {
            comparison_group: Some(TASK),
            agent: agent.into(),
            ..create_running_task(id, "Search")
        });
    }
    harness
        .assert_visible("gemini: Search")
        .press_keys("C-b =")
        .assert_visible("T-0008 gemini")
        .press_keys("Down Enter");
    let sent = harness.send_reply(Err(Error::not_found("No worktree.")));
    assert_eq!(sent, Request::Review { task: TaskId(8), since_last_review: false });
    harness
        .press_keys("C-b K")
        .assert_visible("Keep T-0001 by codex?")
        .assert_visible("T-0009 copilot: Search")
        .press_keys("Enter");
    assert_eq!(harness.take_requests(), []);
    let removed =
        Vec::from_iter(harness.press_keys("y").take_requests().into_iter().map(|(_, it)| it));
    assert_eq!(removed, [8, 9].map(|id| Request::Remove { task: TaskId(id) }));
}

#[test]
fn remove_landed_removes_only_landed_tasks() {
    let mut harness = create_harness();
    harness.press_keys("C-b C").assert_visible("No task has landed.");
    harness
        .update_task(TaskView { landed: true, ..create_task(6, "Dark mode", State::Done, None) });
    let removed = harness
        .press_keys("C-b C")
        .assert_visible("Remove every task that has landed?")
        .press_keys("y")
        .reply_done();
    assert_eq!(removed, Request::Remove { task: TaskId(6) });
}

#[test]
fn land_hint_is_shown_only_at_last_gate() {
    let at_gate = |is_last| TaskView {
        gate: Some(crate::protocol::GateView { document: None, is_last }),
        ..with_need(
            create_running_task(1, "Rate limiter"),
            State::Review,
            AttentionKind::Review,
            "Read it",
        )
    };
    for view in ["C-b i", "C-b b"] {
        let mut harness = TestHarness::new(120, 30, vec![at_gate(false)]);
        harness
            .assert_hidden("L land")
            .press_keys(view)
            .assert_visible("A approve")
            .assert_hidden("L land");
        harness.update_task(at_gate(true)).advance_clock(700).assert_visible("L land");
        let sent = harness.press_keys("L").send_reply(Ok(Reply::Text("Limit".into())));
        assert_eq!(sent, Request::LandingMessage { task: TASK });
    }
}

#[test]
fn board_commands_target_selected_card() {
    let mut harness = create_harness();
    assert_eq!(
        harness.press_keys("C-b b j C-b Z").reply_done(),
        Request::Snooze { task: TaskId(2) }
    );
    assert_eq!(
        harness.click_text("S skip").press_keys("y").reply_done(),
        Request::Skip { task: TaskId(2) }
    );
    harness.press_keys("C-c").assert_hidden("Board");
}

#[test]
fn hint_below_dialog_ignores_clicks() {
    for (keys, hint) in [("C-b b B", "Enter go"), ("C-b i j B", "Enter go there")] {
        let mut harness = TestHarness::new(200, 50, create_sample_tasks());
        assert_eq!(
            harness.press_keys(keys).send_bytes("Partial input").click_text(hint).take_requests(),
            []
        );
        harness.assert_visible("Partial input");
    }
}

#[test]
fn phases_pane_click_opens_task_or_board() {
    let mut harness = TestHarness::new(120, 30, create_sample_tasks());
    let row =
        harness.render_screen().lines().position(|row| row.contains("implementing")).unwrap() + 1;
    let col =
        harness.render_screen().lines().nth(row).unwrap().chars().position(|c| c == '?').unwrap();
    harness.send_bytes(&format!("\x1b[<0;{col};{}M", row + 1));
    assert_eq!(harness.workspace.get_current_task(), Some(TaskId(2)));
    harness.click_text("Phases").assert_visible("Board");
}

fn create_landable_task(id: u32) -> TaskView {
    TaskView {
        gate: Some(crate::protocol::GateView { document: None, is_last: true }),
        base: Some("main".into()),
        ..with_need(
            create_running_task(id, "Rate limiter"),
            State::Review,
            AttentionKind::Review,
            "Read it",
        )
    }
}

#[test]
fn landing_failure_is_error_only_if_user_must_act() {
    for (after, title) in [
        (create_running_task(1, "Work"), "T-0001 was sent back to its agent"),
        (create_landable_task(1), "Error"),
    ] {
        let mut harness = TestHarness::new(100, 30, vec![create_landable_task(1)]);
        harness.press_keys("C-b L").send_reply(Ok(Reply::Text("Limit".into())));
        harness.press_keys("Enter").update_task(create_running_task(1, "Work")).update_task(after);
        harness.send_reply(Err(Error::conflict("It conflicts.")));
        harness.assert_visible("It conflicts.").assert_visible(title);
    }
}

#[test]
fn form_accepts_multiple_agents_and_dependencies() {
    let mut harness = create_harness();
    harness
        .press_keys("C-b c")
        .send_bytes("Search\t\t++")
        .assert_visible("claude-code + codex + ‹ shell ›");
    harness
        .press_keys("Backspace")
        .assert_visible("claude-code + ‹ codex ›  not found on your PATH");
    harness
        .send_bytes("\t\t\t+")
        .press_keys("Right")
        .assert_visible("‹ T-0003 ›  Fix the cart total")
        .press_keys("Esc");
    harness
        .update_task(create_running_task(9, "Newer"))
        .press_keys("C-b c")
        .send_bytes("+")
        .press_keys("Left")
        .assert_visible("T-0003 + ‹ T-0009");
    let Request::New(new) = harness.press_keys("Enter").reply_done() else { panic!() };
    assert_eq!(new.agents, ["claude-code", "codex"].map(AgentId::from));
    assert_eq!(new.after, [3, 9].map(TaskId));
}

#[test]
fn land_all_confirms_and_lands_only_finished_tasks_in_repository() {
    let mut harness = create_harness();
    harness.press_keys("C-b M").assert_visible("No task can be landed.");
    let rival = |id| TaskView { comparison_group: Some(TaskId(7)), ..create_landable_task(id) };
    let elsewhere = TaskView { repository: Some("/wiki".into()), ..create_landable_task(9) };
    let approved = TaskView { state: State::Done, gate: None, ..create_landable_task(2) };
    let landed = TaskView { id: TaskId(10), landed: true, ..approved.clone() };
    for task in [create_landable_task(6), rival(7), rival(8), elsewhere, approved, landed] {
        harness.update_task(task);
    }
    harness.assert_hidden("land all").press_keys("C-b w").send_bytes("T-0006\r");
    harness
        .click_text("M land all")
        .assert_visible("Land 2 tasks?")
        .assert_visible("Tasks that share a request are skipped")
        .press_keys("Enter");
    assert_eq!(harness.take_requests(), []);
    let sent =
        Vec::from_iter(harness.press_keys("y").take_requests().into_iter().map(|(_, it)| it));
    let land = |id| Request::Land {
        task: TaskId(id),
        message: None,
        pull_request: false,
        onto: None,
        allow_unreviewed: false,
    };
    assert_eq!(sent, [2, 6].map(land));
}

#[test]
fn narrow_form_keeps_current_agent_option_visible() {
    let mut harness = TestHarness::new(44, 24, create_sample_tasks());
    harness.press_keys("C-b c Tab Tab +").assert_visible("claude-code + ‹ codex ›");
    harness.press_keys("+").assert_visible("2 more + ‹ shell ›");
}
