use super::*;

/// An in-memory checkpoint file.
#[derive(Default)]
struct FakeCheckpointFile {
    journal: Journal,
    bytes: Vec<u8>,
    bytes_written: usize,
}

impl FakeCheckpointFile {
    fn update(&mut self, terminal: &Emulator) {
        let (offset, bytes) = match self.journal.update(&terminal.create_snapshot()) {
            JournalUpdate::Replace(bytes) => (0, bytes),
            JournalUpdate::Append { offset, bytes } => (offset, bytes),
        };
        self.bytes_written += bytes.len();
        self.bytes.splice(offset.., bytes);
    }
}

fn restore_text(checkpoint: &[u8]) -> Option<String> {
    Some(Emulator::restore(checkpoint, 10_000).ok()?.get_history_text())
}

#[test]
fn every_checkpoint_version_restores() {
    for stored in [&include_bytes!("checkpoint-1.bin")[..], include_bytes!("checkpoint-2.bin")] {
        let mut terminal = Emulator::restore(stored, 10_000).unwrap();
        assert_eq!(
            (terminal.get_title(), terminal.get_screen_text().as_str()),
            ("editor", "日本 struck")
        );
        assert!(
            terminal.get_input_modes().bracketed_paste
                && terminal.get_input_modes().kitty_flags == 1
        );
        // The checkpoint was saved partway through the sequence that leaves the alternate screen.
        let text = "same\n".repeat(7000) + "$ edit";
        assert_eq!(terminal.feed_str("49l").get_history_text(), text);
    }
}

#[test]
fn corrupt_checkpoint_is_rejected() {
    let checkpoint =
        create_emulator(9, 3, &generate_lines(0..20)).create_snapshot().to_checkpoint();
    for index in 0..checkpoint.len() {
        let mut flipped = checkpoint.clone();
        flipped[index] ^= 0x10;
        assert_eq!(
            (restore_text(&flipped), restore_text(&checkpoint[..index])),
            (None, None),
            "at {index}"
        );
    }
    assert!(Emulator::restore(&[9], 100).is_err_and(|error| error.message.contains("newer")));
}

#[test]
fn truncated_entry_restores_the_previous_entry() {
    let (mut terminal, mut stored) =
        (create_emulator(9, 3, "before"), FakeCheckpointFile::default());
    stored.update(&terminal);
    let first = stored.bytes.len();
    stored.update(terminal.feed_str(" after"));
    for length in first..stored.bytes.len() {
        assert_eq!(restore_text(&stored.bytes[..length]).as_deref(), Some("before"));
    }
    assert_eq!(restore_text(&stored.bytes).as_deref(), Some("before after"));
}

#[test]
fn incremental_updates_match_the_terminal_and_write_fewer_bytes() {
    let lines = |numbers: std::ops::Range<u64>| {
        String::from_iter(
            numbers.map(|number| format!("{:x}\r\n", u128::from(number).wrapping_pow(19))),
        )
    };
    let (mut terminal, mut stored) =
        (create_emulator(40, 9, &lines(0..10_000)), FakeCheckpointFile::default());
    let mut total_full_size = 0;
    for round in 100..160 {
        terminal.feed_str(&lines(round * 100..round * 100 + 100));
        match round {
            120 => terminal.resize(create_size(20, 900)),
            121 => terminal.resize(create_size(40, 9)),
            140 => drop(terminal.feed_str(&lines(0..25_000))),
            _ => terminal.compress_idle_history(),
        }
        stored.update(&terminal);
        let full_size = terminal.create_snapshot().to_checkpoint().len();
        total_full_size += full_size;
        assert!(stored.bytes.len() < 3 * full_size, "in round {round}");
        assert!(
            restore_text(&stored.bytes) == Some(terminal.get_history_text()),
            "in round {round}"
        );
    }
    assert!(
        stored.bytes_written < total_full_size / 4,
        "{} of {total_full_size}",
        stored.bytes_written
    );
}

#[test]
fn discarded_text_is_removed_from_the_checkpoint() {
    for (show, discard) in [("secret", "\x1b[2J\x1b[3J"), ("\x1b[?1049hsecret", "\x1b[?1049l")] {
        let (mut terminal, mut stored) =
            (create_emulator(9, 3, show), FakeCheckpointFile::default());
        stored.update(&terminal);
        assert!(memchr::memmem::find(&stored.bytes, b"secret").is_some());
        stored.update(terminal.feed_str(discard));
        assert_eq!(memchr::memmem::find(&stored.bytes, b"secret"), None);
    }
}
