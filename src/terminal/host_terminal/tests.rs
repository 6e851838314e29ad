use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ratatui::buffer::{Buffer, Cell, CellWidth};
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};

use super::*;
use crate::terminal::{Cursor, Size};

/// A frame, its display, and a vt100 parser that processes the display's output.
struct TestScreen {
    buffer: Buffer,
    display: Display,
    terminal: vt100::Parser,
}

impl TestScreen {
    fn new(cols: u16, rows: u16, depth: ColorDepth) -> Self {
        let mut screen = Self {
            buffer: Buffer::empty(Rect::new(0, 0, cols, rows)),
            display: Display::new(Size { cols, rows }, depth),
            terminal: create_parser(cols, rows),
        };
        screen.terminal.process(b"left by the shell");
        screen.draw(screen.buffer.area, Some((0, 0)));
        screen
    }

    /// Returns the output, with `^` for ESC.
    fn draw(&mut self, area: Rect, cursor: Option<(u16, u16)>) -> String {
        let mut out = Vec::new();
        let cursor = cursor.map(|(col, row)| Cursor { col, row, shape: 0 });
        self.display.draw(&self.buffer, area, cursor, &mut out);
        self.terminal.process(&out);
        to_readable_string(out)
    }

    /// Puts `symbols` in the first cells, and draws with the cursor at `col`.
    fn draw_symbols(&mut self, symbols: &[&str], col: u16) -> String {
        for (cell, symbol) in self.buffer.content.iter_mut().zip(symbols) {
            cell.set_symbol(symbol);
        }
        self.draw(self.buffer.area, Some((col, 0)))
    }

    fn assert_matches_buffer(&self) {
        let area = self.buffer.area;
        for y in 0..area.height {
            let mut x = 0;
            while x < area.width {
                let cell = &self.buffer[(x, y)];
                let can_fit = self.buffer.cell((x + 1, y)).is_some_and(|next| next.symbol() == " ");
                let symbol = if cell.cell_width() == 1 || can_fit { cell.symbol() } else { " " };
                let actual = self.terminal.screen().cell(y, x).unwrap();
                assert_eq!(actual.contents().trim(), symbol.trim(), "at {x},{y}");
                assert_eq!(actual.bgcolor(), to_vt100_color(cell.bg), "at {x},{y}");
                assert_eq!(actual.inverse(), cell.modifier.contains(Modifier::REVERSED));
                if symbol != " " {
                    assert_eq!(actual.fgcolor(), to_vt100_color(cell.fg));
                    assert_eq!(actual.bold(), cell.modifier.contains(Modifier::BOLD));
                }
                x += symbol.cell_width();
            }
        }
    }
}

fn create_parser(cols: u16, rows: u16) -> vt100::Parser {
    vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0)
}

fn to_readable_string(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap().replace('\x1b', "^")
}

fn to_vt100_color(color: Color) -> vt100::Color {
    match color {
        Color::Rgb(r, g, b) => vt100::Color::Rgb(r, g, b),
        Color::Indexed(index) => vt100::Color::Idx(index),
        Color::LightRed => vt100::Color::Idx(9),
        _ => vt100::Color::Default,
    }
}

#[test]
fn typing_writes_only_what_changed() {
    let mut screen = TestScreen::new(20, 2, ColorDepth::TrueColor);
    assert_eq!(screen.draw_symbols(&["a"], 1), "a");
    assert_eq!(screen.draw_symbols(&["a"], 1), "");
    assert_eq!(screen.draw_symbols(&["a", "b", " ", "c"], 4), "b c");
    assert_eq!(screen.draw_symbols(&["a", "b", " ", " "], 3), "\x08 \x08");
    assert_eq!(screen.draw_symbols(&[" ", " "], 0), "^[1;1H^[K");
    screen.buffer[(0, 1)].set_char('x');
    assert_eq!(screen.draw(Rect::new(0, 0, 20, 1), None), "^[?25l");
}

#[test]
fn large_frame_is_synchronized_and_redrawn_after_resize() {
    let mut screen = TestScreen::new(40, 3, ColorDepth::TrueColor);
    let frame = screen.draw_symbols(&["x"; 120], 0);
    assert!(frame.starts_with("^[?2026h^[?25l") && frame.ends_with("^[?25h^[?2026l"), "{frame}");
    screen.assert_matches_buffer();
    screen.display.resize(Size { cols: 2, rows: 1 });
    assert_eq!(screen.draw_symbols(&[], 0), "^[m^[2J^[1;1Hxx^[1;1H");
}

#[test]
fn cursor_is_repositioned_after_an_ambiguous_width_glyph() {
    let mut screen = TestScreen::new(20, 1, ColorDepth::TrueColor);
    assert_eq!(screen.draw_symbols(&["日", " ", "a"], 3), "日a");
    assert_eq!(screen.draw_symbols(&["👩‍💻", " ", "a"], 4), "^[1;1H^[2X👩‍💻^[1;3Ha ");
}

#[test]
fn adjacent_cells_with_the_same_url_share_one_link() {
    let link = |url: &str, text: &str| format!("\x1b]8;;{url}\x1b\\{text}\x1b]8;;\x1b\\");
    let mut screen = TestScreen::new(20, 1, ColorDepth::TrueColor);
    let written = screen.draw_symbols(&[&link("a:b", "x"), &link("a:b", "日"), " ", "z"], 4);
    assert_eq!(written, "^]8;;a:b^\\x日^]8;;^\\z");
    let written =
        screen.draw_symbols(&[&link("a:\x07", "y"), &link("a:b", "\x1b[2J"), "\n", "\u{9b}"], 4);
    assert_eq!(written, "^[1;1Hy���");
}

#[test]
fn rgb_colors_are_quantized_without_true_color_support() {
    let mut screen = TestScreen::new(20, 1, ColorDepth::Indexed);
    screen.buffer[(0, 0)].set_fg(Color::Rgb(250, 100, 0)).set_bg(Color::Rgb(30, 30, 32));
    assert_eq!(screen.draw_symbols(&["a"], 1), "^[38;5;202;48;5;234ma");
}

#[test]
fn titles_and_notifications_are_sanitized_and_settings_are_sent_once() {
    let mut display = Display::new(Size { cols: 1, rows: 1 }, ColorDepth::TrueColor);
    let mut out = Vec::new();
    for enabled in [true, true, false] {
        display.set_title("a\x07\nb", &mut out);
        display.set_motion_tracking(enabled, &mut out);
    }
    write_notification(NotificationProtocol::Osc777, "a;b", "\x1b\\c", &mut out);
    set_clipboard(b"hi\x07", &mut out);
    assert_eq!(
        to_readable_string(out),
        "^]0;a� b\x07^[?1003h^[?1003l^[?1002h\x07^]777;notify;a,b;�\\c^\\^]52;c;aGkH\x07"
    );
}

#[test]
fn leaving_restores_the_terminal_after_entering_twice() {
    let mut terminal = create_parser(20, 4);
    terminal.process(b"$ natamux\r\n");
    let before = terminal.screen().state_formatted();
    terminal
        .process(&[ENTER_SEQUENCE, b"\x1b[?25l\x1b[31mtext\x1b]0;cut", ENTER_SEQUENCE].concat());
    assert!(terminal.screen().alternate_screen() && terminal.screen().bracketed_paste());
    terminal.process(LEAVE_SEQUENCE);
    assert_eq!(terminal.screen().state_formatted(), before);
}

#[test]
fn capabilities_are_detected_from_the_environment() {
    use ColorDepth::*;
    use NotificationProtocol::*;
    for (environment, depth, protocol) in [
        ("", Indexed, Osc9),
        ("TERM=xterm-256color COLORTERM=truecolor VTE_VERSION=1", TrueColor, Osc777),
        ("TERM=xterm-256color LC_TERMINAL=iTerm2", TrueColor, Osc9),
        ("TERM=xterm-kitty", TrueColor, Osc99),
        ("TERM=tmux-256color", TrueColor, BellOnly),
        ("TERM=screen-256color TMUX=1", TrueColor, BellOnly),
        ("TERM=screen COLORTERM=truecolor", Indexed, BellOnly),
    ] {
        let get_variable = |name: &str| {
            let mut pairs = environment.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        };
        assert_eq!(
            (ColorDepth::detect(get_variable), NotificationProtocol::detect(get_variable)),
            (depth, protocol)
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn terminal_contents_match_each_frame(
        (cols, rows) in (1..30_u16, 1..4_u16),
        edits in prop::collection::vec((0..30_u16, 0..4_u16, 1..20_u16, 0..8_usize, 0..7_usize), 1..60),
    ) {
        let symbols = [" ", " ", " ", "a", "─", "日", "🦀", "e\u{301}"];
        let styles = [
            Style::new().bold().fg(Color::LightRed),
            Style::new().reversed().fg(Color::Indexed(200)),
            Style::new().bg(Color::Rgb(1, 20, 255)),
            Style::new().fg(Color::Indexed(3)),
        ];
        let mut screen = TestScreen::new(cols, rows, ColorDepth::TrueColor);
        for (x, y, len, symbol, style) in edits {
            let (x, y) = (x % cols, y % rows);
            let area = Rect::new(x, y, len, 1).intersection(screen.buffer.area);
            for position in area.positions() {
                let is_covered = (position.x - x) % symbols[symbol].cell_width() == 1;
                screen.buffer[position] = Cell::new(if is_covered { " " } else { symbols[symbol] });
                screen.buffer[position].set_style(styles.get(style).copied().unwrap_or_default());
            }
            screen.draw(area, Some((x, y)));
            screen.assert_matches_buffer();
            prop_assert_eq!(screen.terminal.screen().cursor_position(), (y, x));
        }
    }
}
