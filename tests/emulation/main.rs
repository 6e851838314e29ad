//! Compares the emulator with tmux: the same bytes must give the same text, colors and cursor.

mod tmux;

use natamux::terminal::{Emulator, Size};
use ratatui::buffer::{Buffer, CellWidth};
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier};
use tmux::Tmux;

/// The number of offsets in each recording at which the screens are compared.
const SAMPLE_COUNT: usize = 12;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct CellStyle {
    foreground: Color,
    background: Color,
    effects: Modifier,
}

struct ScreenCapture {
    rows: Vec<Vec<(char, CellStyle)>>,
    cursor: Option<(u16, u16)>,
}

fn capture_emulator(size: Size, bytes: &[u8]) -> ScreenCapture {
    let mut emulator = Emulator::new(size, 100);
    bytes.chunks(4095).for_each(|chunk| emulator.feed(chunk));
    emulator.end_sync_frame();
    let area = Rect::new(0, 0, size.cols, size.rows);
    let mut buffer = Buffer::empty(area);
    emulator.paint_screen(0..size.rows, area, &mut buffer);
    let read_row = |y| {
        let (mut row, mut x) = (Vec::new(), 0);
        while let Some(cell) = buffer.cell((x, y)) {
            let style =
                CellStyle { foreground: cell.fg, background: cell.bg, effects: cell.modifier };
            let linked =
                cell.symbol().split_once("\x1b\\").and_then(|parts| parts.1.split('\x1b').next());
            row.extend(linked.unwrap_or(cell.symbol()).chars().map(|c| (c, style)));
            x += cell.cell_width();
        }
        row
    };
    let cursor = emulator.get_cursor().map(|cursor| (cursor.row, cursor.col));
    ScreenCapture { rows: (0..size.rows).map(read_row).collect(), cursor }
}

fn assert_matches_tmux(name: &str, size: Size, bytes: &[u8]) {
    let (actual, expected) = (capture_emulator(size, bytes), Tmux::capture_screen(size, bytes));
    let text = |capture: &ScreenCapture| -> Vec<String> {
        let rows = capture.rows.iter().map(|row| row.iter().map(|(c, _)| c).collect::<String>());
        rows.map(|row| row.trim_end_matches(' ').to_owned()).collect()
    };
    let (actual_text, expected_text) = (text(&actual).join("\n"), text(&expected).join("\n"));
    assert!(
        actual_text == expected_text,
        "{name}\n--- natamux\n{actual_text}\n--- tmux\n{expected_text}"
    );
    // A capture omits the trailing erased cells of a row, so their color is not compared.
    for (row, (actual, expected)) in actual.rows.iter().zip(&expected.rows).enumerate() {
        for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            assert_eq!(actual, expected, "{name}: row {row}, character {index}\n{actual_text}");
        }
    }
    assert_eq!(actual.cursor, expected.cursor, "{name}: the cursor\n{actual_text}");
}

fn compare_recording(name: &str, size: Size) {
    let path = format!("{}/tests/recordings/screens/{name}.raw", env!("CARGO_MANIFEST_DIR"));
    let bytes = std::fs::read(path).expect("the recording exists");
    for sample in 1..=SAMPLE_COUNT {
        let from = bytes.len() * sample / SAMPLE_COUNT;
        let between_sequences = |&offset: &usize| bytes[offset..].starts_with(b"\x1b[");
        let end = (from..bytes.len()).find(between_sequences).unwrap_or(bytes.len());
        assert_matches_tmux(&format!("{name} up to byte {end}"), size, &bytes[..end]);
    }
}

macro_rules! recordings {
    ($($name:ident: $cols:literal x $rows:literal,)*) => {$(
        #[test]
        #[ignore = "needs tmux"]
        fn $name() {
            compare_recording(&stringify!($name).replace('_', "-"), Size { cols: $cols, rows: $rows });
        }
    )*};
}

recordings! {
    claude_code: 120 x 40,
    claude_code_osc7501: 120 x 40,
    codex: 120 x 40,
    codex_inline: 120 x 40,
    copilot: 120 x 40,
    gemini: 120 x 40,
    fzf: 80 x 24,
    htop: 80 x 24,
    less: 80 x 24,
    vim: 80 x 24,
    vttest: 80 x 24,
    zsh: 80 x 24,
}

#[test]
#[ignore = "needs tmux"]
fn edge_cases_match_tmux() {
    let cases = [
        "0123456789\x08x",
        "0123456789\x1b[Kx",
        "0123456789\nx",
        "0123456789ab\r\x08x",
        "012345678日x",
        "日本語\x1b[2Gx\x1b[5Gy",
        "\x1b[?7l0123456789abc日",
        "abcdef\r\x1b[4hxy\x1b[4lz",
        "ab\x1b[20b",
        "e\u{301}👨‍👩‍👧x👍🏽y\x1b[2;1H🇯🇵z",
        "\x1b[1;2;9ma\x1b[22;8mb\x1b[0;4:3;38:2::1:2:3mc\x1b[4:0;58;5;1;48;5;200md",
        "a\r\nb\r\nc\x1b[44m\x1b[2H\x1b[L\x1b[m\x1b[5Cx",
        "abcdef\x1b[41m\x1b[2G\x1b[2@\x1b[6G\x1b[X",
        "\x1b[2;3r\x1b[?6ha\nb\nc\x1b[9;9Hd",
        "a\x1b[31m\x1b[?1049h\x1b[32m\x1b[3;3Hb\x1b[?1049lc",
        "a\x1b[?1047hb\x1b[?1047lc",
        "\x1b)0a\x0elqk\x0fq\x1b7\x1b[3;3H\x1b8b",
        "a\x1bkname\x1b\\b\x1b_Gi=1\x1b\\c\x1b[1\x18d",
    ];
    for case in cases {
        assert_matches_tmux(&format!("{case:?}"), Size { cols: 10, rows: 4 }, case.as_bytes());
    }
}
