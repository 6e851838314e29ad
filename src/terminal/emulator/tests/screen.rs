use ratatui::buffer::CellWidth;
use ratatui::style::{Color, Modifier};

use super::*;

#[track_caller]
fn assert_screen_text(output: &str, expected: &str) {
    assert_eq!(create_emulator(10, 4, output).get_screen_text(), expected, "after {output:?}");
}

#[test]
fn handles_sequences_unsupported_by_vt100() {
    assert_screen_text("a\x1bDb\x1bEc", "a\n b\nc");
    assert_screen_text("a\x1b[s\x1b[3;3Hb\x1b[uc", "ac\n\n  b");
    assert_screen_text("\x1b[?7l0123456789abc", "012345678c");
    assert_screen_text("world\r\x1b[4hhi \x1b[4lW", "hi World");
    assert_screen_text("\x1b[3g\x1b[4G\x1bH\r\ta\tb\x1b[Zc", "   c     b");
    assert_screen_text("a\x1b[?1047hb\x1b[?1047l", "a");
    assert_screen_text("\x1b#8", &["EEEEEEEEEE"; 4].join("\n"));
    assert_screen_text("\x1b(0lqk\x1b(Bq\x1b)0\x0ex\x0fx", "┌─┐q│x");
    assert_screen_text("a\x1b[2\r;3Hb", "a\n  b");
    assert_screen_text("a\x1bkname\x1b\\b\x1b_Gi=1\x1b\\c\x1b[1\x18d", "abcd");
}

#[test]
fn invalid_utf8_becomes_replacement_characters() {
    let mut terminal = create_emulator(10, 1, "");
    terminal.feed(b"a\xffb\xe6\x97");
    terminal.feed(b"\xa5\xe6c");
    assert_eq!(terminal.get_screen_text(), "a�b日�c");
}

#[test]
fn grapheme_cluster_occupies_one_cell() {
    for (glyph, width) in [("e\u{301}", 1), ("👨‍👩‍👧‍👦", 2), ("👍🏽", 2), ("🇯🇵", 2), ("❤️", 2)]
    {
        let mut terminal = create_emulator(10, 1, &format!("{glyph}{glyph}x"));
        assert_eq!(terminal.paint_to_buffer()[(width, 0)].symbol(), glyph);
        assert_eq!(terminal.get_cursor_row_col(), (0, 2 * width + 1));
        assert_eq!(terminal.feed_str("\r\n").get_row_text(0).cells[1], (width, glyph.into()));
    }
}

#[test]
fn wide_character_wraps_without_splitting_or_padding() {
    for glyph in ["日", "❤️"] {
        let terminal = create_emulator(4, 2, &format!("abc{glyph}d"));
        assert_eq!(terminal.get_screen_text(), format!("abc\n{glyph}d"));
        assert_eq!(terminal.get_history_text(), format!("abc{glyph}d"));
    }
}

#[test]
fn colors_and_effects_are_painted() {
    let painted =
        create_emulator(9, 2, "\x1b[38;2;1;2;3;101;1;2;9ma\x1b[0;4:3;38:5:7mb\x1b[44m\x1b[K\n")
            .paint_to_buffer();
    let get_style = |x, y| (painted[(x, y)].fg, painted[(x, y)].bg, painted[(x, y)].modifier);
    let effects = Modifier::BOLD | Modifier::DIM | Modifier::CROSSED_OUT;
    assert_eq!(get_style(0, 0), (Color::Rgb(1, 2, 3), Color::Indexed(9), effects));
    assert_eq!(get_style(1, 0), (Color::Indexed(7), Color::Reset, Modifier::UNDERLINED));
    assert_eq!(get_style(8, 0), (Color::Reset, Color::Indexed(4), Modifier::empty()));
}

#[test]
fn scroll_fills_the_new_row_with_the_background_color() {
    assert_eq!(
        create_emulator(4, 2, "\n\x1b[44m\n").paint_to_buffer()[(3, 1)].bg,
        Color::Indexed(4)
    );
}

#[test]
fn link_is_preserved_in_history_and_after_resize() {
    let mut terminal =
        create_emulator(9, 2, "\x1b]8;id=1;https://a.example/x;y é\x07日\x1b]8;;\x07b\n\n\n");
    terminal.resize(create_size(5, 9));
    let painted = terminal.paint_to_buffer();
    let linked = "\x1b]8;;https://a.example/x;y%20%C3%A9\x1b\\日\x1b]8;;\x1b\\";
    assert_eq!((painted[(0, 0)].symbol(), painted[(0, 0)].cell_width()), (linked, 2));
    assert_eq!(painted[(2, 0)].symbol(), "b");
    assert_eq!(terminal.get_screen_text(), "日b");
}

#[test]
fn an_unsafe_link_is_plain_text() {
    for url in ["no scheme", "https://a\u{9b}2J", "https://a\rb", &"a:".repeat(2000)] {
        assert_eq!(
            create_emulator(4, 1, &format!("\x1b]8;;{url}\x07a")).paint_to_buffer()[(0, 0)]
                .symbol(),
            "a"
        );
    }
}

#[test]
fn links_are_preserved_by_garbage_collection() {
    let mut terminal = create_emulator(4, 1, "\x1b]8;;a:first\x07a");
    for number in 0..10_000 {
        terminal.feed_str(&format!("\x1b[2G\x1b]8;;a:{number}\x07b"));
    }
    let painted = terminal.paint_to_buffer();
    assert!(painted[(0, 0)].symbol().contains("a:first"));
    assert!(painted[(1, 0)].symbol().contains("a:9999"));
}

#[test]
fn painting_is_clipped_and_clears_cells_outside_the_screen() {
    let terminal = create_emulator(4, 2, "ab日cd");
    let paint = |rows, area| {
        let mut buffer = Buffer::with_lines(["......"; 4]);
        terminal.paint_screen(rows, area, &mut buffer);
        buffer
    };
    let lines = Buffer::with_lines;
    assert_eq!(paint(0..9, Rect::new(1, 1, 3, 1)), lines(["......", ".ab ..", "......", "......"]));
    assert_eq!(paint(1..9, Rect::new(1, 1, 9, 9)), lines(["......", "......", ".cd   ", ".     "]));
}

#[test]
fn echoing_a_key_damages_one_row() {
    for lines in [2, 100] {
        let mut terminal = create_emulator(20, 9, &generate_lines(0..lines));
        let row = terminal.get_cursor_row_col().0;
        assert_eq!(terminal.take_damage(), Damage::All);
        assert_eq!(terminal.feed_str("a").take_damage(), Damage::Rows(row..row + 1));
        assert_eq!(terminal.feed_str("\x1b[1m").take_damage(), Damage::None);
        assert_eq!(terminal.feed_str("\x1b[5 q").take_damage(), Damage::Rows(row..row + 1));
        assert_eq!(terminal.get_cursor(), Some(Cursor { row, col: 1, shape: 5 }));
    }
}

#[test]
fn progress_bar_in_append_mode_retains_only_its_last_state() {
    let output: String = (0..99).map(|n| format!("\r\x1b[Kline {n}\r\n[{n:>9}%]")).collect();
    let terminal = create_emulator(20, 3, &output);
    assert_eq!(
        terminal.get_history_text(),
        generate_lines(0..99).replace('\r', "") + "[       98%]"
    );
    assert!(terminal.interpreter.screen.is_in_append_mode());
}

#[test]
fn complete_frame_is_drawn_while_the_next_is_open() {
    let mut terminal = create_emulator(9, 2, "\x1b[?2026hone\x1b[?2026l\x1b[?2026h\rt");
    assert!(!terminal.is_synchronizing() && terminal.get_sync_frame_id().is_some());
    assert_eq!(terminal.get_screen_text(), "one");
    terminal.take_damage();
    assert!(terminal.feed_str("wo\x1b[?20").is_synchronizing());
    assert!(!terminal.feed_str("26l").is_synchronizing());
    assert_eq!(terminal.get_screen_text(), "two");
}

#[test]
fn query_in_open_frame_is_answered_without_drawing_the_frame() {
    let mut terminal = create_emulator(9, 2, "\x1b[?2026hab");
    assert_eq!(terminal.send_query("\x1b[6n"), "\x1b[1;3R");
    assert!(terminal.is_synchronizing());
}

#[test]
fn unterminated_frame_is_applied_after_timeout() {
    let mut terminal = create_emulator(9, 2, "\x1b[?2026hab\x1b[3");
    terminal.end_sync_frame();
    assert!(terminal.get_sync_frame_id().is_none());
    assert_eq!(terminal.feed_str("Cc").get_screen_text(), "ab   c");
}

#[test]
fn new_program_starts_below_the_text_with_default_modes() {
    let mut terminal =
        create_emulator(9, 4, "one\r\ntwo\x1b[H\x1b[?1049;1003;2004h\x1b[>1u\x1b(0vim\x1b]0;");
    terminal.reset_for_new_program();
    assert_eq!(terminal.get_input_modes(), Emulator::new(create_size(1, 1), 0).get_input_modes());
    assert_eq!(terminal.feed_str("next").get_screen_text(), "one\ntwo\nnext");
}
