use insta::assert_snapshot;
use ratatui::style::Color;

use super::*;
use crate::terminal::Palette;

#[test]
fn workspace_renders_at_each_size() {
    for (cols, rows) in [(120, 30), (80, 24), (50, 16)] {
        let mut harness = TestHarness::new(cols, rows, create_sample_tasks());
        harness.feed_output(create_terminal_id(1, 1), "$ cargo test\r\nok");
        assert_snapshot!(format!("workspace_{cols}"), harness.render_screen());
    }
}

#[test]
fn dialogs_and_grid_match_snapshots() {
    for (name, keys) in [
        ("form", "c"),
        ("help", "?"),
        ("palette", ":"),
        ("answer", "i"),
        ("remove", "X"),
        ("grid", "g"),
    ] {
        assert_snapshot!(
            name,
            TestHarness::new(80, 24, create_sample_tasks())
                .press_keys("C-b")
                .press_keys(keys)
                .render_screen()
        );
    }
    assert_snapshot!(
        "form_50",
        TestHarness::new(50, 16, create_sample_tasks()).press_keys("C-b c").render_screen()
    );
    assert_snapshot!(
        "help_120",
        TestHarness::new(120, 34, create_sample_tasks()).press_keys("C-b ?").render_screen()
    );
}

#[test]
fn placeholder_lists_commands_when_no_terminal_exists() {
    assert_snapshot!("empty", TestHarness::new(100, 24, Vec::new()).render_screen());
    assert_snapshot!(
        "draft",
        TestHarness::new(80, 16, create_sample_tasks()).press_keys("C-b 4").render_screen()
    );
}

#[test]
fn long_list_is_compact_and_keeps_current_task_visible() {
    let mut harness =
        TestHarness::new(100, 16, (1..=2000).map(|id| create_running_task(id, "Work")).collect());
    assert_snapshot!("long_list", harness.press_keys("C-b p").render_screen());
}

#[test]
fn no_color_preserves_only_program_colors() {
    let mut harness = TestHarness::with_options(
        WorkspaceOptions { no_color: true, ..create_options(Size { cols: 120, rows: 30 }) },
        create_sample_tasks(),
    );
    harness.feed_output(create_terminal_id(1, 1), "\x1b[31mX").press_keys("C-b X");
    let colored = harness
        .buffer
        .content
        .iter()
        .filter(|cell| (cell.fg, cell.bg) != (Color::Reset, Color::Reset));
    assert_eq!(String::from_iter(colored.map(|cell| cell.symbol())), "X");
}

#[test]
fn redraw_is_scheduled_only_when_content_expires() {
    let mut harness = TestHarness::new(120, 30, vec![create_running_task(1, "Work")]);
    assert_eq!(harness.workspace.get_next_redraw_time(), None);
    harness.workspace.show_error(&Error::internal("It broke.").with_hint("Fix it."));
    assert!(
        !harness.assert_visible("It broke.").assert_visible("Fix it.").workspace.panes()[0]
            .is_directly_paintable
    );
    harness.now = harness.workspace.get_next_redraw_time().unwrap();
    assert!(harness.assert_hidden("It broke.").workspace.panes()[0].is_directly_paintable);

    harness.update_task(create_asking_task(2, 1, QuestionKind::Ask, "Which?")).assert_visible("8m");
    harness.now = harness.workspace.get_next_redraw_time().unwrap();
    harness.assert_visible("9m");
    assert_eq!(
        harness.with_workspace(|workspace, cx| workspace.format_window_title(cx)),
        "(1) natamux · T-0001 Work"
    );
}

#[test]
fn reattach_summary_does_not_consume_input() {
    let attach_after = |last_attached_at| {
        TestHarness::with_options(
            WorkspaceOptions {
                last_attached_at: Some(last_attached_at),
                ..create_options(Size { cols: 80, rows: 24 })
            },
            create_sample_tasks(),
        )
    };
    let mut harness = attach_after(Timestamp(-1));
    harness
        .assert_visible("While you were away: 1 finished, 2 waiting")
        .press_keys("x")
        .assert_hidden("away");
    assert_eq!(harness.take_forwarded_keys(create_terminal_id(1, 1)), "x");
    attach_after(Timestamp(NOW.0 - 1000)).assert_hidden("away");
}

#[test]
fn only_low_contrast_ui_colors_are_darkened_on_light_background() {
    let get_foreground_colors = |background, cyan| {
        let mut harness = TestHarness::new(80, 24, create_sample_tasks());
        let mut palette = Palette { background: Some(background), ..Palette::default() };
        palette.ansi[6] = Some(cyan);
        harness.workspace.set_palette(&palette);
        harness.feed_output(create_terminal_id(1, 1), "\x1b[36mX");
        (harness.buffer[(1, 0)].fg, harness.buffer[(1, 2)].fg)
    };
    std::assert_matches!(
        get_foreground_colors([255; 3], [0, 205, 205]),
        (Color::Rgb(0, 100..140, 100..140), Color::Indexed(6) | Color::Cyan)
    );
    assert_eq!(get_foreground_colors([255; 3], [0, 130, 140]).0, Color::Cyan);
    assert_eq!(get_foreground_colors([0; 3], [0, 205, 205]).0, Color::Cyan);
}

#[test]
fn tabs_show_names_if_they_fit_and_count_hidden_tasks() {
    let tabs = |count| {
        TestHarness::new(50, 16, (1..=count).map(|id| create_running_task(id, "Work")).collect())
    };
    tabs(2).assert_visible("1● Work  2● Work");
    tabs(20).assert_visible("4●  +16");
}

#[test]
fn board_names_plain_shell_after_foreground_program() {
    let mut shell = create_task(1, "shell", State::Running, None);
    (shell.agent, shell.workflow) = ("shell".into(), "quick".into());
    add_terminal(&mut shell, 1, None);
    let mut harness = TestHarness::new(80, 24, vec![shell]);
    let process = ForegroundProcess { program: "htop".into(), directory: Some("/shop/src".into()) };
    harness.tasks.set_foreground_process(create_terminal_id(1, 1), process);
    harness
        .press_keys("C-b b")
        .assert_visible("$ T-0001 shell")
        .assert_visible("│htop")
        .assert_visible("in src")
        .assert_hidden("running");
}

#[test]
fn the_last_page_of_tabs_is_full() {
    let mut harness =
        TestHarness::new(80, 24, (1..=10).map(|id| create_running_task(id, "Work")).collect());
    harness.press_keys("C-b p").assert_visible("9●  10●");
}

#[test]
fn status_line_refers_to_one_task() {
    let status = |keys| {
        let screen =
            TestHarness::new(90, 24, create_sample_tasks()).press_keys(keys).render_screen();
        screen.lines().last().unwrap().to_owned()
    };
    let (running_status, asking, in_review) = (status("C-b 1"), status("C-b 2"), status("C-b 3"));
    assert!(
        running_status.contains("T-0002 Allow") && !running_status.contains("diff"),
        "{running_status}"
    );
    assert!(asking.contains("i answer") && !asking.contains("T-000"), "{asking}");
    assert!(in_review.contains("A approve") && !in_review.contains("T-000"), "{in_review}");
}

#[test]
fn grid_shows_page_number_and_count() {
    let mut harness =
        TestHarness::new(80, 24, (1..=5).map(|id| create_running_task(id, "Work")).collect());
    harness
        .press_keys("C-b g")
        .assert_visible("page 1/2")
        .press_keys("C-b 5")
        .assert_visible("page 2/2");
    harness
        .update_task(create_asking_task(2, 7, QuestionKind::Ask, &"Which? ".repeat(9)))
        .assert_visible("g leave the grid");
}

#[test]
fn help_covers_bottom_border_of_workspace() {
    let screen =
        TestHarness::new(120, 30, create_sample_tasks()).press_keys("C-b ?").render_screen();
    assert_eq!(screen.lines().filter(|row| row.contains('╰')).count(), 1, "{screen}");
}
