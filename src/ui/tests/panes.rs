use super::*;

fn create_task_with_shell() -> TaskView {
    let mut task = create_running_task(1, "Work");
    add_terminal(&mut task, 2, None);
    task
}

#[test]
fn forwarded_input_does_not_request_redraw() {
    let mut harness = TestHarness::new(120, 30, create_sample_tasks());
    harness.send_bytes("ls\r\x1b[200~pasted\x1b[201~\x1b[<35;60;10M");
    assert!(!harness.workspace.take_needs_redraw());
    assert_eq!(harness.take_forwarded_keys(create_terminal_id(1, 1)), "ls<Enter>");
    assert_eq!(
        harness.actions,
        [Action::Input(create_terminal_id(1, 1), Input::Paste(b"pasted".into()))]
    );
}

#[test]
fn repeated_prefix_is_forwarded_and_unbound_key_is_not() {
    let mut harness = TestHarness::new(80, 24, create_sample_tasks());
    assert_eq!(
        harness
            .press_keys("C-b C-b C-\\ C-\\ C-b y x")
            .take_forwarded_keys(create_terminal_id(1, 1)),
        "<Ctrl+B><Ctrl+\\>x"
    );
    assert_eq!(harness.press_keys("C-\\ d").actions, [Action::Detach]);
}

#[test]
fn tasks_are_switched_by_key_picker_and_click() {
    let mut harness = TestHarness::new(120, 30, create_sample_tasks());
    let get_current_id =
        |harness: &mut TestHarness| harness.workspace.get_current_task().unwrap().0;
    assert_eq!(get_current_id(harness.press_keys("C-b n")), 2);
    let focus =
        |task, has_focus| Action::Input(create_terminal_id(task, 1), Input::Focus(has_focus));
    assert_eq!(harness.actions, [Action::SaveLayout(TaskId(2)), focus(1, false), focus(2, true)]);
    assert_eq!(get_current_id(harness.press_keys("C-b p C-b p")), 4);
    assert_eq!(get_current_id(harness.press_keys("C-b 3 C-b l")), 4);
    assert_eq!(get_current_id(harness.press_keys("C-b w").send_bytes("cart\r")), 3);
    assert_eq!(get_current_id(harness.click_text("Rate limiter")), 1);
    assert_eq!(get_current_id(harness.press_keys("C-b b Down Enter")), 2);
}

#[test]
fn split_receives_buffered_input_in_either_event_order() {
    for reply_first in [true, false] {
        let mut harness = TestHarness::new(80, 24, vec![create_running_task(1, "Work")]);
        harness.send_bytes("\x02\"ls\r");
        if !reply_first {
            harness.update_task(create_task_with_shell());
        }
        assert_eq!(
            harness.send_reply(Ok(Reply::Terminal(create_terminal_id(1, 2)))),
            Request::OpenTerminal { task: TaskId(1), directory: None }
        );
        harness.update_task(create_task_with_shell());
        assert_eq!(harness.get_pane_areas(), [Rect::new(1, 2, 78, 9), Rect::new(1, 13, 78, 9)]);
        assert_eq!(
            (
                harness.take_forwarded_keys(create_terminal_id(1, 1)),
                harness.take_forwarded_keys(create_terminal_id(1, 2))
            ),
            (String::new(), "ls<Enter>".into())
        );
    }
}

#[test]
fn panes_are_focused_resized_zoomed_and_closed() {
    let mut harness = TestHarness::new(80, 24, vec![create_task_with_shell()]);
    let widths = |harness: &mut TestHarness| {
        Vec::from_iter(harness.get_pane_areas().iter().map(|area| area.width))
    };
    assert_eq!(harness.press_keys("C-b Right").workspace.focused(), Some(create_terminal_id(1, 2)));
    assert_eq!(widths(harness.press_keys("C-b C-Left C-Left")), [30, 46]);
    assert_eq!(
        harness
            .advance_clock(1000)
            .press_keys("C-Left")
            .take_forwarded_keys(create_terminal_id(1, 2)),
        "<Ctrl+Left>"
    );
    assert_eq!(
        widths(
            harness.send_mouse(0, 31, 5, 'M').send_mouse(32, 49, 5, 'M').send_mouse(0, 49, 5, 'm')
        ),
        [48, 28]
    );
    assert_eq!(widths(harness.press_keys("C-b z")), [78]);

    let saved = serde_json::to_string(harness.tasks.get_layout(TaskId(1)).unwrap()).unwrap();
    let mut next_client =
        TestHarness::new(80, 24, vec![create_task_with_shell(), create_running_task(2, "Other")]);
    next_client
        .press_keys("C-b 2")
        .tasks
        .set_layout(TaskId(1), serde_json::from_str(&saved).unwrap());
    assert_eq!(
        next_client.press_keys("C-b 1").workspace.panes()[0].terminal,
        create_terminal_id(1, 2)
    );
    assert_eq!(widths(next_client.press_keys("C-b z")), [48, 28]);

    assert_eq!(harness.press_keys("C-b x Enter n").take_requests(), []);
    assert_eq!(
        harness.press_keys("C-b x y").reply_done(),
        Request::CloseTerminal { terminal: create_terminal_id(1, 2) }
    );
    assert_eq!(
        harness.update_task(create_running_task(1, "Work")).workspace.focused(),
        Some(create_terminal_id(1, 1))
    );
}

#[test]
fn mouse_events_are_forwarded_with_pane_relative_coordinates() {
    let mut harness = TestHarness::new(120, 30, create_sample_tasks());
    harness
        .feed_output(create_terminal_id(1, 1), "\x1b[?1002h")
        .send_mouse(0, 4, 2, 'M')
        .send_bytes("\x1b[<32;1;1M\x1b[<0;1;1m");
    let positions = harness.take_actions(|action| match action {
        Action::Input(_, Input::Mouse(mouse)) => Some((mouse.column, mouse.row)),
        _ => None,
    });
    assert_eq!(positions, [(4, 2), (0, 0), (0, 0)]);
}

#[test]
fn grid_keeps_focused_terminal_when_agent_exits() {
    let mut harness = TestHarness::new(120, 30, create_sample_tasks());
    assert_eq!(harness.press_keys("C-b g C-b Right a").get_pane_areas().len(), 3);
    let mut ended = create_running_task(2, "Ended");
    ended.terminals[0].agent = None;
    assert_eq!(
        harness.update_task(ended).press_keys("b").take_forwarded_keys(create_terminal_id(2, 1)),
        "ab"
    );
    assert_eq!(harness.press_keys("C-b o").get_pane_areas().len(), 2);
}

#[test]
fn workspace_enters_first_task_and_leaves_removed_task() {
    let mut harness = TestHarness::new(80, 24, Vec::new());
    assert_eq!(
        harness
            .update_task(create_running_task(1, "One"))
            .update_task(create_running_task(2, "Two"))
            .workspace
            .focused(),
        Some(create_terminal_id(1, 1))
    );
    assert_eq!(
        harness
            .update_task(TaskView { removed: true, ..create_running_task(1, "One") })
            .workspace
            .focused(),
        Some(create_terminal_id(2, 1))
    );
}

#[test]
fn last_pane_focuses_previously_focused_pane() {
    let mut task = create_task_with_shell();
    add_terminal(&mut task, 3, None);
    let mut harness = TestHarness::new(120, 30, vec![task]);
    let third = harness.press_keys("C-b o C-b o").workspace.focused();
    let first = harness.press_keys("C-b o").workspace.focused();
    assert_eq!(harness.press_keys("C-b ;").workspace.focused(), third);
    assert_eq!(harness.press_keys("C-b ;").workspace.focused(), first);
}

#[test]
fn panes_are_swapped_and_equalized() {
    let mut task = create_task_with_shell();
    add_terminal(&mut task, 3, None);
    let mut harness = TestHarness::new(90, 24, vec![task]);
    let layout = harness.tasks.get_layout_mut(TaskId(1)).unwrap();
    layout.split_pane(TerminalNumber(3), TerminalNumber(2), layout::Axis::Horizontal);
    let panes = |harness: &mut TestHarness| {
        Vec::from_iter(
            harness.workspace.panes().iter().map(|it| (it.terminal.number.0, it.area.width)),
        )
    };
    assert_eq!(panes(harness.press_keys("C-b }")), [(2, 43), (1, 20), (3, 21)]);
    assert_eq!(panes(harness.press_keys("C-b Space")), [(2, 28), (1, 28), (3, 28)]);
    assert_eq!(harness.workspace.focused(), Some(create_terminal_id(1, 1)));
}

#[test]
fn skip_is_rejected_for_plain_shell() {
    let shell = TaskView {
        agent: AgentId::SHELL.into(),
        base: None,
        workflow: "quick".into(),
        ..create_running_task(1, "shell")
    };
    assert_eq!(
        TestHarness::new(80, 24, vec![shell])
            .press_keys("C-b S y")
            .assert_visible("no workflow")
            .take_requests(),
        []
    );
}

#[test]
fn narrow_screen_stacks_panes_with_titles() {
    let mut harness = TestHarness::new(50, 24, vec![create_task_with_shell()]);
    assert_eq!(harness.get_pane_areas(), [Rect::new(1, 2, 48, 9), Rect::new(1, 13, 48, 9)]);
    harness.assert_visible("T-0001.1 Work").assert_visible("T-0001.2 shell");
}

#[test]
fn task_order_changes_within_repository_and_persists() {
    let mut harness = TestHarness::new(120, 30, create_sample_tasks());
    let order = |harness: &mut TestHarness| {
        Vec::from_iter(harness.tasks.sorted().iter().map(|task| task.id.0))
    };
    assert_eq!(order(harness.press_keys("C-b > > >")), [2, 3, 1, 4, 5]);
    harness
        .update_task(create_running_task(1, "Renamed"))
        .update_task(create_running_task(6, "New"));
    assert_eq!(order(harness.press_keys("C-b <")), [2, 1, 3, 6, 4, 5]);
    assert_eq!(
        harness.press_keys("C-b C-Left <").take_forwarded_keys(create_terminal_id(1, 1)),
        "<"
    );
}

#[test]
fn hidden_side_panes_stay_hidden_for_the_next_client() {
    let mut harness = TestHarness::new(120, 30, create_sample_tasks());
    let reattach = |harness: &mut TestHarness| {
        let options = create_options(harness.size);
        harness.workspace = harness.with_workspace(|_, cx| Workspace::new(options, cx));
    };
    reattach(harness.assert_visible("╭ Tasks").press_keys("C-b s"));
    reattach(harness.assert_hidden("╭ Tasks").press_keys("C-b s"));
    harness.assert_visible("╭ Tasks");
}

#[test]
fn grid_exit_hint_precedes_task_hints() {
    TestHarness::new(50, 24, create_sample_tasks())
        .press_keys("C-b 3 C-b g")
        .assert_visible("g leave the grid");
}
