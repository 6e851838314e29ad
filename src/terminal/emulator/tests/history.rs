use super::SearchDirection::{Backward, Forward};
use super::*;

fn create_position(row: u64, col: u16) -> Position {
    Position { row, col }
}

#[test]
fn history_retains_newest_lines_with_stable_positions() {
    let mut terminal = Emulator::new(create_size(20, 3), 100);
    terminal.feed_str(&generate_lines(0..9950));
    let line = |terminal: &Emulator| {
        terminal.get_text_between(create_position(9940, 0), create_position(9940, 19))
    };
    assert_eq!(line(&terminal), "line 9940");
    terminal.feed_str(&generate_lines(9950..10_000));
    assert_eq!(line(&terminal), "line 9940");
    assert_eq!((terminal.get_first_row(), terminal.get_screen_top()), (9898, 9998));
    assert_eq!(
        terminal.get_history_text(),
        generate_lines(9898..10_000).replace('\r', "").trim_end()
    );
    assert_eq!(terminal.get_row_text(9897), RowText::default());
}

#[test]
fn lines_enter_the_history_only_from_the_top_of_the_primary_screen() {
    let history =
        |setup: &str| create_emulator(9, 4, &format!("{setup}a\r\nb\r\nc\r\nd")).get_history_text();
    assert_eq!(history("\x1b[4Hinput\x1b[1;2r"), "a\nb\nc\nd\n\ninput");
    assert_eq!(history("\x1b[2;3r\x1b[2H"), "\nc\nd");
    assert_eq!(history("\x1b[?1049h\x1b[1;2r"), "c\nd");
}

#[test]
fn clearing_the_screen_keeps_its_text_until_the_history_is_cleared() {
    let mut terminal = create_emulator(4, 3, "abcdef\x1b[H\x1b[2Jg");
    assert_eq!(terminal.get_history_text(), "abcdef\ng");
    assert_eq!(terminal.feed_str("\x1b[3J").get_history_text(), "g");
}

#[test]
fn resize_rewraps_and_preserves_the_cursor_offset() {
    let mut terminal = create_emulator(10, 3, "first\r\n0123456789ab\r\n$ ");
    terminal.resize(create_size(20, 3));
    assert_eq!(
        (terminal.get_screen_text(), terminal.get_cursor_row_col()),
        ("first\n0123456789ab\n$".into(), (2, 2))
    );
    terminal.resize(create_size(5, 3));
    assert_eq!(
        (terminal.get_screen_text(), terminal.get_cursor_row_col()),
        ("56789\nab\n$".into(), (2, 2))
    );
    terminal.resize(create_size(1, 1));
    terminal.resize(create_size(20, 5));
    assert_eq!(terminal.feed_str("ls").get_history_text(), "first\n0123456789ab\n$ ls");
}

#[test]
fn shell_redraw_after_resize_neither_erases_nor_duplicates_text() {
    let line = "$ 0123456789ab";
    let redraws: [fn(usize) -> String; 3] = [
        |up| format!("\r\x1b[K{}\r", "\r\x1b[A\x1b[K".repeat(up)),
        |up| format!("{}\r\x1b[0m\x1b[J", "\x1b[A".repeat(up)),
        |up| format!("\x1b]0;~\x07\x1b(B\r{}", "\x1b[A".repeat(up)),
    ];
    for redraw in redraws {
        for output in ["", "a line of output\n", "1\n2\n3\n4\n5\n6\n7\n"] {
            let text = format!("{output}{line}");
            let mut terminal =
                create_emulator(10, 6, &format!("\x1b[?2004h{}", text.replace('\n', "\r\n")));
            let mut previous_cols = 10;
            for widths in [&[30][..], &[4], &[9], &[3, 40, 6], &[20]] {
                widths.iter().for_each(|&cols| terminal.resize(create_size(cols, 6)));
                terminal.feed_str(&redraw(line.len() / previous_cols)).feed_str(line);
                assert_eq!(terminal.get_history_text(), text, "at {widths:?}");
                previous_cols = terminal.get_size().cols.into();
            }
        }
    }
}

#[test]
fn resize_does_not_restore_cleared_rows() {
    let mut terminal = create_emulator(10, 4, &(generate_lines(0..9) + "\x1b[H\x1b[2J$ "));
    terminal.resize(create_size(20, 6));
    assert_eq!(terminal.get_screen_text(), "$");
}

#[test]
fn colored_trailing_blanks_add_no_rows_on_resize() {
    let mut terminal = create_emulator(10, 4, "\x1b[44mband\x1b[K\x1b[m\r\nnext");
    terminal.resize(create_size(5, 4));
    assert_eq!(terminal.get_screen_text(), "band\nnext");
}

#[test]
fn primary_screen_is_rewrapped_while_alternate_screen_is_active() {
    let mut terminal = create_emulator(10, 3, "0123456789ab\x1b[?1049h\x1b[Hfullscreen");
    terminal.resize(create_size(6, 3));
    assert_eq!(terminal.get_screen_text(), "fullsc");
    assert_eq!(terminal.feed_str("\x1b[?1049lc").get_screen_text(), "012345\n6789ab\nc");
}

#[test]
fn selection_joins_wrapped_rows_and_does_not_split_wide_characters() {
    let terminal = create_emulator(6, 2, "日本語 two\r\nend   \r\nx");
    assert_eq!(
        terminal.get_text_between(create_position(2, 5), create_position(0, 3)),
        "本語 two\nend"
    );
    assert_eq!(terminal.get_text_between(create_position(0, 0), create_position(0, 2)), "日本");
    let cells = vec![(0, "日".into()), (2, "本".into()), (4, "語".into())];
    assert_eq!(terminal.get_row_text(0), RowText { cells, wrapped: true });
}

#[test]
fn a_viewport_spans_the_history_and_the_screen() {
    let mut buffer = Buffer::with_lines(["...."; 4]);
    create_emulator(4, 2, "a\r\nb\r\nc\r\nd").paint_viewport(1, buffer.area, &mut buffer);
    assert_eq!(buffer, Buffer::with_lines(["b   ", "c   ", "d   ", "    "]));
}

#[test]
fn search_spans_wrapped_rows_and_pages_and_wraps_around() {
    let text = format!("日本 an Écrou\r\n{}écrou", generate_lines(0..5000));
    let terminal = create_emulator(10, 3, &text);
    let first = Match { start: create_position(0, 8), end: create_position(1, 2) };
    let last = Match { start: create_position(5002, 0), end: create_position(5002, 4) };
    let plain = |text| crate::query::Query::from_literal(text).unwrap();
    assert_eq!(
        terminal.find_nearest_match(&plain("écrou"), create_position(0, 0), Forward),
        Some(first)
    );
    assert_eq!(terminal.find_nearest_match(&plain("écrou"), first.start, Forward), Some(last));
    assert_eq!(terminal.find_nearest_match(&plain("écrou"), last.start, Forward), Some(first));
    assert_eq!(terminal.find_nearest_match(&plain("écrou"), last.start, Backward), Some(first));
    assert_eq!(terminal.find_nearest_match(&plain("écrou"), first.start, Backward), Some(last));
    assert_eq!(terminal.find_nearest_match(&plain("Écrou"), first.start, Forward), Some(first));
    assert_eq!(terminal.find_nearest_match(&plain("LINE"), first.start, Forward), None);
    assert_eq!(terminal.find_matches(&plain("écrou"), 1..9), [first]);
    assert_eq!(terminal.find_matches(&plain("line"), 100..110).len(), 10);
}

#[test]
fn unterminated_input_uses_bounded_memory() {
    let mut rng_state = 1u32;
    let mut digits = || {
        rng_state = rng_state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (rng_state >> 8).to_string()
    };
    let chunk: String = (0..40_000).map(|_| digits()).collect();
    // A control string is buffered up to 4 MB, so more input is needed to reach its limit.
    for (start, chunks, retained_chunks) in
        [("", 6, 1), ("\x1b[", 6, 0), ("\x1b[?2026h", 6, 1), ("\x1b]0;", 18, 15)]
    {
        let mut terminal = Emulator::new(create_size(80, 4), 10);
        terminal.feed_str(start);
        for _ in 0..chunks {
            terminal.feed_str(&chunk);
        }
        assert!(
            terminal.create_snapshot().to_checkpoint().len() < retained_chunks * chunk.len() + 1000,
            "after {start:?}"
        );
        assert_eq!(terminal.feed_str("\x07m\x1b[?2026l\x1b[2J\x1b[Hok").get_screen_text(), "ok");
        assert_eq!(terminal.get_title(), "");
    }
}

#[test]
fn rows_are_restored_from_compressed_pages() {
    // For any page size, some of these screens span a page boundary.
    let line = "0123456789".repeat(200);
    let mut terminal = create_emulator(500, 9, "");
    for count in 1..12 {
        terminal.feed_str(&format!("{line}\r\n").repeat(5)).feed_str("\x1b[Ax\x1b[B\r");
        let lines = terminal.get_history_text();
        assert_eq!(lines.replace('x', "0"), vec![line.as_str(); 5 * count].join("\n"));
        terminal.resize(create_size(300, 30));
        terminal.resize(create_size(500, 9));
        assert_eq!(terminal.get_history_text(), lines);
    }
}

#[test]
fn bulk_output_is_compressed_only_after_it_ends() {
    let count_uncompressed_bytes = |terminal: &Emulator| -> usize {
        terminal
            .interpreter
            .screen
            .history()
            .sealed_pages()
            .filter_map(|page| page.get_uncompressed_bytes())
            .sum()
    };
    let mut terminal = create_emulator(20, 3, &generate_lines(0..9000));
    assert_eq!(count_uncompressed_bytes(&terminal), 0);
    let text = terminal.feed_str(&generate_lines(9000..40_000)).get_history_text();
    assert!(text == generate_lines(29_998..40_000).replace('\r', "").trim_end());
    terminal.compress_idle_history();
    terminal.resize(create_size(7, 5));
    assert!(count_uncompressed_bytes(&terminal) > 0 && terminal.get_history_text() == text);
    terminal.compress_idle_history();
    assert!(count_uncompressed_bytes(&terminal) == 0 && terminal.get_history_text() == text);

    let link = |number| format!("\x1b]8;;x:{number:02000}\x07link\r\n");
    terminal.resize(create_size(20, 3));
    terminal.feed_str(&generate_lines(0..20_000)).feed_str(&String::from_iter((0..4000).map(link)));
    assert!((1..=4 << 20).contains(&count_uncompressed_bytes(&terminal)));
}
