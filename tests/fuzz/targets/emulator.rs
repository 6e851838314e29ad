//! Arbitrary output, interleaved with resizes and checkpoints: no panic, and checkpoints are
//! lossless.

#![no_main]

use natamux::terminal::{Emulator, SearchDirection, Size};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

const HISTORY_LINES: usize = 30;
/// This byte never occurs in UTF-8. The next byte selects the operation before the next output.
const OPERATION_MARKER: u8 = 0xff;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Emulator::restore(bytes, HISTORY_LINES);
    let mut emulator = Emulator::new(Size { cols: 12, rows: 5 }, HISTORY_LINES);
    for (step, output) in
        bytes.split(|byte| *byte == OPERATION_MARKER).filter_map(<[u8]>::split_first)
    {
        match *step {
            0 => emulator = round_trip_checkpoint(&emulator),
            1 => emulator.compact(),
            2 => emulator.end_sync_frame(),
            3 => emulator.reset_for_new_program(),
            4 => emulator.clear_history(),
            5 => check_invariants(&emulator),
            0x80.. => {
                let (cols, rows) = (u16::from(step & 0xf) + 1, u16::from(step >> 4 & 7) + 1);
                emulator.resize(Size { cols, rows });
            }
            _ => emulator.feed(&[*step]),
        }
        emulator.feed(output);
    }
    check_invariants(&emulator);
});

fn round_trip_checkpoint(emulator: &Emulator) -> Emulator {
    let restored = Emulator::restore(&emulator.create_snapshot().to_checkpoint(), HISTORY_LINES).unwrap();
    let capture_state = |emulator: &Emulator| {
        (emulator.get_screen_text(), emulator.get_input_modes(), emulator.get_cursor(), emulator.get_size())
    };
    assert_eq!(capture_state(&restored), capture_state(emulator));
    restored
}

fn check_invariants(emulator: &Emulator) {
    let Size { cols, rows } = emulator.get_size();
    let area = Rect::new(0, 0, cols, rows);
    let mut buffer = Buffer::empty(area);
    emulator.paint_screen(0..rows, area, &mut buffer);
    emulator.paint_viewport(emulator.get_first_row(), area, &mut buffer);
    let query = natamux::query::Query::from_literal("a").unwrap();
    emulator.find_nearest_match(&query, emulator.get_cursor_position(), SearchDirection::Backward);
    let text = emulator.get_history_text() + emulator.get_title();
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    assert!(emulator.get_cursor().is_none_or(|cursor| cursor.col < cols && cursor.row < rows));
}
