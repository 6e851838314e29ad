use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

const TEXT: &[&str] = &[
    "a",
    "word ",
    "   ",
    "0123456789",
    "日",
    "本語",
    "é",
    "e\u{301}",
    "👨‍👩‍👧",
    "❤️",
    "🇯🇵",
    "👍🏽",
    "\u{fffd}",
];
const COMBINING_CHARS: &[&str] =
    &["\u{301}", "\u{200d}", "\u{fe0f}", "🇯", "🏽", "👩", "❤", "\u{85}"];
const ATTRIBUTE_SEQUENCES: &[&str] = &[
    "\x1b[m",
    "\x1b[m",
    "\x1b[1;31m",
    "\x1b[2;9m",
    "\x1b[44m",
    "\x1b[38;2;1;2;3m",
    "\x1b]8;;a:b\x07",
    "\x1b]8;;\x1b\\",
];
const CONTROLS: &[&str] = &[
    "\r",
    "\n",
    "\t",
    "\x08",
    "\x0e",
    "\x0f",
    "\x07",
    "\x1b7",
    "\x1b8",
    "\x1bD",
    "\x1bM",
    "\x1bH",
    "\x1bc",
    "\x1b#8",
    "\x1b)0",
    "\x1b[4h",
    "\x1b[4l",
    "\x1b[!p",
    "\x1b[>1u",
    "\x1b[6n",
    "\x1b]2;t\x07",
];

/// Bytes that are printed as text in a failure report.
struct Output(Vec<u8>);

impl std::fmt::Debug for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        String::from_utf8_lossy(&self.0).fmt(f)
    }
}

fn select_fragment(fragments: &'static [&str]) -> impl Strategy<Value = Vec<u8>> {
    select(fragments).prop_map(Vec::from)
}

fn generate_sequence() -> impl Strategy<Value = Vec<u8>> {
    let number = || prop_oneof![9 => 0..7u16, 1 => Just(u16::MAX)];
    let modes = select(&[1, 6, 7, 25, 47, 1002, 1049, 2004, 2026][..]);
    prop_oneof![
        4 => (number(), number(), select(&b"@ABCDEFGHHHIJKKLMPSTXZbdgr"[..]))
            .prop_map(|(a, b, final_byte)| format!("\x1b[{a};{b}{}", char::from(final_byte)).into()),
        1 => (modes, select(&['h', 'l'][..]))
            .prop_map(|(mode, final_byte)| format!("\x1b[?{mode}{final_byte}").into()),
        2 => select_fragment(CONTROLS),
        1 => vec(any::<u8>(), 1..4),
    ]
}

/// Generates text fragments mixed with `separators`, with about one other sequence per
/// `text_weight` fragments.
fn generate_output(separators: &'static [&str], text_weight: u32) -> impl Strategy<Value = Output> {
    let fragment = prop_oneof![
        8 * text_weight => select_fragment(TEXT),
        2 * text_weight => select_fragment(COMBINING_CHARS),
        3 * text_weight => select_fragment(ATTRIBUTE_SEQUENCES),
        7 * text_weight => select_fragment(separators),
        20 => generate_sequence(),
    ];
    vec(fragment, 0..150).prop_map(|fragments| Output(fragments.concat()))
}

fn generate_line_output() -> impl Strategy<Value = Output> {
    generate_output(
        &["\r\n", "\r\n", "\r\n", "\r\n", "\n", "\t", "\x1b[K", "\r\x1b[K", "\x1b[H\x1b[2J"],
        20,
    )
}

fn generate_redraws() -> impl Strategy<Value = Output> {
    generate_output(&["\r", "\x1b[H", "\x1b[2H", "\x1b[K", "\x1b[2X"], 10)
}

fn generate_mixed_output() -> impl Strategy<Value = Output> {
    prop_oneof![generate_line_output(), generate_redraws(), generate_output(&["\r\n"], 1)]
}

fn generate_size() -> impl Strategy<Value = Size> {
    (1..14u16, 1..6u16).prop_map(|(cols, rows)| create_size(cols, rows))
}

fn create_with_output(size: Size, bytes: &[u8]) -> Emulator {
    let mut terminal = Emulator::new(size, 10_000);
    terminal.feed(bytes);
    terminal
}

/// Returns all observable state of `terminal`.
fn capture_visible_state(terminal: &Emulator) -> impl PartialEq + std::fmt::Debug + use<> {
    let rows = terminal.get_last_row() + 1 - terminal.get_first_row();
    let mut all = Buffer::empty(Rect::new(0, 0, terminal.get_size().cols, rows as u16));
    terminal.paint_viewport(terminal.get_first_row(), all.area, &mut all);
    let cursor = (terminal.get_cursor(), terminal.get_cursor_position());
    let state = (
        terminal.get_input_modes(),
        terminal.get_title().to_owned(),
        terminal.get_sync_frame_id().is_some(),
    );
    (terminal.get_history_text(), cursor, state, terminal.paint_to_buffer().content, all.content)
}

/// Uses neither fast path: append mode is disabled, and vt100 gets every change immediately.
fn create_without_fast_paths(size: Size, bytes: &[u8]) -> Emulator {
    let mut terminal = Emulator::new(size, 10_000);
    for byte in bytes {
        terminal.feed(&[*byte]);
        terminal.interpreter.screen.force_grid_mode();
        terminal.interpreter.screen.copy_cells();
    }
    terminal
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        // PROPTEST_CASES overrides this.
        cases: 96,
        ..ProptestConfig::default()
    })]

    #[test]
    fn append_mode_matches_the_slow_path(size in generate_size(), Output(bytes) in generate_line_output()) {
        let start = generate_lines(0..12);
        prop_assert_eq!(create_with_output(size, start.as_bytes()).interpreter.screen.is_in_append_mode(), size.cols > 1);
        let bytes = [start.as_bytes(), &bytes].concat();
        prop_assert_eq!(capture_visible_state(&create_with_output(size, &bytes)), capture_visible_state(&create_without_fast_paths(size, &bytes)));
    }

    #[test]
    fn superseded_redraw_still_erases_a_split_wide_character(split_index in 1..6usize) {
        let mut terminal = create_without_fast_paths(create_size(9, 1), "日本語".as_bytes());
        let redraws = format!("\r\x1b[41m{0}\r\x1b[42m{0}", "x".repeat(split_index));
        let expected = create_without_fast_paths(create_size(9, 1), format!("日本語{redraws}").as_bytes());
        prop_assert_eq!(capture_visible_state(terminal.feed_str(&redraws)), capture_visible_state(&expected));
    }

    #[test]
    fn queued_redraws_match_the_slow_path(size in generate_size(), Output(initial_bytes) in generate_redraws(), Output(bytes) in generate_redraws()) {
        let mut terminal = create_without_fast_paths(size, &initial_bytes);
        terminal.feed(&bytes);
        prop_assert_eq!(capture_visible_state(&terminal), capture_visible_state(&create_without_fast_paths(size, &[initial_bytes, bytes].concat())));
    }

    #[test]
    fn compaction_preserves_visible_state(size in generate_size(), Output(bytes) in generate_mixed_output(), chunk in 1..30usize) {
        let mut terminal = create_with_output(size, b"");
        for chunk in bytes.chunks(chunk) {
            terminal.feed(chunk);
            terminal.compact();
        }
        prop_assert_eq!(capture_visible_state(&terminal), capture_visible_state(&create_without_fast_paths(size, &bytes)));
    }

    #[test]
    fn chunk_boundaries_do_not_affect_the_result(size in generate_size(), Output(bytes) in generate_mixed_output(), chunk in 1..9usize) {
        let (mut unsplit, mut split) = (create_with_output(size, &bytes), create_with_output(size, b""));
        bytes.chunks(chunk).for_each(|chunk| split.feed(chunk));
        prop_assert_eq!(capture_visible_state(&unsplit), capture_visible_state(&split));
        prop_assert_eq!(unsplit.take_replies(), split.take_replies());
        prop_assert_eq!(unsplit.take_events(), split.take_events());
    }

    #[test]
    fn painting_damaged_rows_matches_a_full_repaint(size in generate_size(), Output(bytes) in generate_mixed_output(), chunk in 1..30usize) {
        let mut terminal = create_with_output(size, b"");
        let mut shown = terminal.paint_to_buffer();
        for chunk in bytes.chunks(chunk) {
            terminal.feed(chunk);
            match terminal.take_damage() {
                Damage::None => {}
                Damage::Rows(rows) => terminal.paint_screen(rows, shown.area, &mut shown),
                Damage::All => shown = terminal.paint_to_buffer(),
            }
            prop_assert_eq!(&shown.content, &terminal.paint_to_buffer().content);
        }
    }

    #[test]
    fn restored_emulator_matches_an_uninterrupted_one(size in generate_size(), Output(bytes) in generate_mixed_output(), split_index: Index) {
        let (before, after) = bytes.split_at(split_index.index(bytes.len() + 1));
        let mut restored = Emulator::restore(&create_with_output(size, before).create_snapshot().to_checkpoint(), 10_000).unwrap();
        restored.feed(after);
        prop_assert_eq!(capture_visible_state(&restored), capture_visible_state(&create_with_output(size, &bytes)));
    }

    #[test]
    fn resizes_neither_lose_nor_duplicate_text(steps in vec((generate_mixed_output(), generate_size()), 1..4)) {
        let mut terminal = create_with_output(create_size(9, 3), b"");
        for (Output(bytes), size) in steps {
            terminal.feed(&bytes);
            terminal.end_sync_frame();
            let before = terminal.get_history_text();
            terminal.resize(size);
            if !terminal.get_input_modes().alternate_screen {
                prop_assert_eq!(terminal.get_history_text(), before);
            }
        }
    }

    #[test]
    fn resize_round_trip_preserves_a_full_screen(
        original_size in generate_size(),
        other_size in generate_size(),
        fragments in vec(prop_oneof![3 => select_fragment(TEXT), 1 => select_fragment(&["x\r\n", "x\x1b[31m"])], 0..40),
    ) {
        let mut terminal = create_with_output(original_size, &[b"\n\n\n\n\n", &fragments.concat()[..], b"$"].concat());
        let shown = |emulator: &Emulator| (emulator.get_history_text(), emulator.get_cursor_row_col(), emulator.paint_to_buffer().content);
        let before = shown(&terminal);
        terminal.resize(other_size);
        terminal.resize(original_size);
        prop_assert_eq!(shown(&terminal), before);
    }
}
