use super::*;

fn create_harness_with_history() -> TestHarness {
    let mut harness = TestHarness::new(60, 14, vec![create_running_task(1, "Work")]);
    let lines = String::from_iter((1..=100).map(|n| format!("line {n} 日本 src/f{n}.rs\r\n")));
    harness.feed_output(create_terminal_id(1, 1), &lines);
    harness
}

#[test]
fn wheel_scrolls_and_typing_returns_to_live_screen() {
    let mut harness = create_harness_with_history();
    harness
        .send_mouse(64, 1, 1, 'M')
        .feed_output(create_terminal_id(1, 1), "more\r\n")
        .assert_visible("line 89 ")
        .assert_hidden("line 99 ");
    assert!(!harness.workspace.panes()[0].is_directly_paintable);
    assert_eq!(
        harness
            .press_keys("x")
            .assert_visible("more")
            .take_forwarded_keys(create_terminal_id(1, 1)),
        "x"
    );
    assert_eq!(
        harness
            .send_mouse(64, 1, 1, 'M')
            .press_keys("Esc")
            .take_forwarded_keys(create_terminal_id(1, 1)),
        ""
    );
    assert!(
        harness.send_mouse(64, 1, 1, 'M').send_mouse(65, 1, 1, 'M').workspace.panes()[0]
            .is_directly_paintable
    );
}

#[test]
fn drag_and_double_click_copy_but_single_click_does_not() {
    let mut harness = create_harness_with_history();
    assert!(
        harness.send_mouse(0, 9, 4, 'M').send_mouse(0, 9, 4, 'm').take_copied_text().is_empty()
    );
    harness.send_mouse(0, 5, 0, 'M').send_mouse(32, 6, 1, 'M').send_mouse(0, 6, 1, 'm');
    assert_eq!(harness.take_copied_text(), ["92 日本 src/f92.rs\nline 93"]);
    harness
        .send_mouse(0, 16, 2, 'M')
        .send_mouse(0, 16, 2, 'm')
        .send_mouse(0, 16, 2, 'M')
        .send_mouse(0, 16, 2, 'm');
    assert_eq!(harness.take_copied_text(), ["src/f94.rs"]);
    assert_eq!(
        harness.send_mouse(0, 16, 2, 'M').send_mouse(0, 16, 2, 'm').take_copied_text(),
        ["line 94 日本 src/f94.rs"]
    );
    assert_eq!(harness.workspace.focused(), Some(create_terminal_id(1, 1)));
}

#[test]
fn copy_mode_supports_vi_motions() {
    for (keys, copied) in [
        ("g v e y", "line"),
        ("g 2 j w v w l y", "3 日本"),
        ("g 3 W v E y", "src/f1.rs"),
        ("g $ v B y", "src/f1.rs"),
        ("g f / l v t . y", "f1"),
        ("g v 2 f s , y", "line 1 日本 s"),
        ("g $ v T 本 ; y", " src/f1.rs"),
        ("g v f Esc f q e y", "line"),
        ("g $ v b b Enter", ".rs"),
        ("k V k y", "line 99 日本 src/f99.rs\nline 100 日本 src/f100.rs"),
        ("g w C-v 2 j w y", "1 日\n2 日\n3 日"),
        ("C-u C-u H w v e o y", "82"),
    ] {
        let mut harness = create_harness_with_history();
        assert_eq!(
            harness.press_keys("C-b [").press_keys(keys).take_copied_text(),
            [copied],
            "{keys}"
        );
        assert_eq!(harness.press_keys("x").take_forwarded_keys(create_terminal_id(1, 1)), "x");
    }
}

#[test]
fn search_highlights_and_iterates_matches() {
    let mut harness = create_harness_with_history();
    harness.press_keys("C-b /").send_bytes("f1\r").press_keys("n").assert_visible("line 19 ");
    let highlighted = harness
        .buffer
        .content
        .iter()
        .filter(|cell| cell.modifier.contains(ratatui::style::Modifier::REVERSED));
    assert!(String::from_iter(highlighted.map(|cell| cell.symbol())).ends_with("f1f1f1f1f1f1"));
    assert_eq!(harness.press_keys("n v e y").take_copied_text(), ["f18"]);
    harness.press_keys("C-b /").send_bytes("absent").assert_visible("No match");
}

#[test]
fn page_up_enters_copy_mode_and_ctrl_c_exits() {
    let mut harness = create_harness_with_history();
    harness.press_keys("C-b PageUp").assert_visible("line 82 ").assert_hidden("line 99 ");
    assert_eq!(
        harness
            .press_keys("C-c x")
            .assert_visible("line 99 ")
            .take_forwarded_keys(create_terminal_id(1, 1)),
        "x"
    );
}

#[test]
fn braces_move_by_paragraph() {
    let mut harness = create_harness_with_history();
    harness.feed_output(create_terminal_id(1, 1), "\r\none\r\ntwo\r\n\r\nthree");
    assert_eq!(harness.press_keys("C-b [ { { j v } k $ y").take_copied_text(), ["one\ntwo"]);
}

#[test]
fn resize_preserves_history_position() {
    let mut harness = create_harness_with_history();
    harness.press_keys("C-b /").send_bytes("line 40 \r");
    for size in [Size { cols: 60, rows: 20 }, Size { cols: 20, rows: 24 }] {
        harness.size = size;
        harness.workspace.resize(size);
        harness.render_frame().assert_visible("line 40 ").assert_hidden("line 99 ");
    }
}

#[test]
fn tab_toggles_regex_search() {
    let mut harness = create_harness_with_history();
    harness
        .press_keys("C-b /")
        .send_bytes(r"f4(\d")
        .assert_visible("No match")
        .press_keys("Tab")
        .assert_visible("Not a valid regex");
    assert_eq!(harness.send_bytes(")\\.rs$\r").press_keys("n v e y").take_copied_text(), ["f48"]);
    assert_eq!(
        harness
            .press_keys("C-b / Tab")
            .send_bytes("0\\.rs$\r")
            .press_keys("V y")
            .take_copied_text(),
        ["line 100 日本 src/f100.rs"]
    );
}

#[test]
fn copy_mode_supports_emacs_keys() {
    for (input_text, copied) in [
        ("\x1b<\x0e\x1bf\0\x05\x02\x02\x1bw", "2 日本 src/f2.r"),
        ("\x10\x10\x05\0\x07\x01\x06R\x0e\x06\x17", "in\nin"),
        ("\x12f50\r\0\x05\x1bw", "f50.rs"),
        ("\x12f5\x12\x12\x13.\x7f\r\0\x05\x1bw", "f58.rs"),
        ("\x12f5\x12\x12\x07\x10V\x1bw", "line 100 日本 src/f100.rs"),
        ("\x1b<\x16\x16\x1bv\x1bmV\x1bw", "line 11 日本 src/f11.rs"),
    ] {
        let mut harness = create_harness_with_history();
        let keymap = Keymap::new(&Config { copy_keys: CopyKeys::Emacs, ..Config::default() });
        harness
            .workspace
            .reconfigure(Arc::new(keymap.unwrap()), create_options(harness.size).new_task_options);
        harness.press_keys("C-b [").assert_visible("Ctrl+Space select");
        assert_eq!(harness.send_bytes(input_text).take_copied_text(), [copied], "{input_text:?}");
    }
}
