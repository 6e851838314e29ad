use super::*;
use crate::terminal::{Input, InputParser};

/// Returns the bytes that a program with `modes` reads when the host terminal sends `sent`.
fn transcode_input(sent: &[u8], modes: &InputModes) -> Vec<u8> {
    let mut parser = InputParser::default();
    let inputs = [parser.feed(sent), parser.flush()].concat();
    let encode = |input: &Input| match input {
        Input::Key(key) => encode_key(key, modes),
        Input::Mouse(mouse) => encode_mouse(mouse, modes),
        Input::Focus(focused) => encode_focus(*focused, modes),
        other => panic!("{other:?}"),
    };
    inputs.iter().flat_map(encode).collect()
}

/// `^` stands for ESC.
#[track_caller]
fn assert_encodings(modes: InputModes, cases: &[(&str, &str)]) {
    for (sent, expected) in cases {
        let actual = transcode_input(sent.replace('^', "\x1b").as_bytes(), &modes);
        assert_eq!(String::from_utf8_lossy(&actual).replace('\x1b', "^"), *expected, "{sent:?}");
    }
}

#[test]
fn legacy_keys_are_forwarded_unchanged() {
    let mut keys: Vec<String> = ["é", "日", "🦀", "\x1b[Z", "\x1b[G"].map(String::from).into();
    let numbers =
        || (1..=8).chain(11..=15).chain(17..=21).chain(23..=26).chain([28, 29, 31, 32, 33, 34]);
    for final_char in "ABCDEFHPQRS".chars() {
        keys.push(format!("\x1bO{final_char}"));
        keys.extend(
            (2..=16)
                .flat_map(|m| [format!("\x1b[1;{m}{final_char}"), format!("\x1bO{m}{final_char}")]),
        );
    }
    keys.extend(
        numbers()
            .flat_map(|n| "~$^@".chars().map(move |final_char| format!("\x1b[{n}{final_char}"))),
    );
    keys.extend(numbers().flat_map(|n| (2..=16).map(move |m| format!("\x1b[{n};{m}~"))));
    keys.extend("abcdjklmnopqrstuvwxyMX".chars().map(|final_char| format!("\x1bO{final_char}")));
    keys.extend("abcdABCDEFH".chars().map(|final_char| format!("\x1b[{final_char}")));
    keys.extend("ABCDE".chars().map(|final_char| format!("\x1b[[{final_char}")));
    for key in keys.into_iter().map(String::into_bytes).chain((0..=255).map(|byte| vec![byte])) {
        for sent in [[b"\x1b", &key[..]].concat(), key] {
            assert_eq!(
                transcode_input(&sent, &InputModes::default()),
                sent,
                "{}",
                sent.escape_ascii()
            );
        }
    }
}

#[test]
fn a_legacy_program_gets_no_extended_report() {
    assert_encodings(
        InputModes::default(),
        &[
            ("^[99;5u", "\x03"),
            ("^[1089::99;5u", "\x03"),
            ("^[27;5;92~", "\x1c"),
            ("^[27u", "^"),
            ("^[13;2u", "^\r"),
            ("^[27;2;13~", "^\r"),
            ("^[13;5u", "\r"),
            ("^[106;5u", "\n"),
            ("^[9;2u", "^[Z"),
            ("^[127;3u", "^\x7f"),
            ("^[46:62;4u", "^>"),
            ("^[27;2;65~", "A"),
            ("^[32;2u", " "),
            ("^[99;9u", ""),
            ("^[57414u", "\r"),
            ("^[1;129A", "^[A"),
            ("^[3;133~", "^[3;5~"),
            ("^[P", "^OP"),
            ("^[I", ""),
        ],
    );
}

#[test]
fn application_modes_change_the_cursor_keys_and_the_keypad() {
    let modes = InputModes {
        application_cursor: true,
        application_keypad: true,
        focus_events: true,
        ..Default::default()
    };
    assert_encodings(
        modes,
        &[
            ("^[A", "^OA"),
            ("^[1~", "^OH"),
            ("^[1;5A", "^[1;5A"),
            ("^[57400u", "^Oq"),
            ("^[57400;129u", "1"),
            ("1", "1"),
            ("^[I^[O", "^[I^[O"),
        ],
    );
}

#[test]
fn modify_other_keys_has_two_levels() {
    let level = |modify_other_keys| InputModes { modify_other_keys, ..Default::default() };
    let both = [("^[13;2u", "^[27;2;13~"), ("^[59;5u", "^[27;5;59~"), ("A\r^[Z", "A\r^[Z")];
    assert_encodings(level(1), &both);
    assert_encodings(level(2), &both);
    assert_encodings(level(1), &[("^[99;5u", "\x03"), ("^x", "^x")]);
    assert_encodings(level(2), &[("\x03", "^[27;5;99~"), ("^[120:88;4u", "^[27;4;88~")]);
}

#[test]
fn kitty_flags_select_the_report_fields() {
    let flags = |kitty_flags| InputModes { kitty_flags, ..Default::default() };
    assert_encodings(
        flags(1),
        &[
            ("aA\r\t\x7f", "aA\r\t\x7f"),
            ("^", "^[27u"),
            ("\n", "^[106;5u"),
            ("^[27;2;13~", "^[13;2u"),
            ("^[105;5u", "^[105;5u"),
            ("^[53:37;4u", "^[53;4u"),
            ("^X", "^[120;4u"),
            ("^[Z", "^[9;2u"),
            ("^OR", "^[13~"),
            ("^[1;5D", "^[1;5D"),
        ],
    );
    assert_encodings(flags(7), &[("^[53:37;4u", "^[53:37;4u")]);
    assert_encodings(flags(8), &[("a\r", "^[97u^[13u")]);
    assert_encodings(flags(31), &[("A", "^[97:65;2;65u")]);
}

#[test]
fn mouse_mode_filters_reported_events() {
    let events = ["^[<2;3;4M", "^[<65;3;4M", "^[<2;3;4m", "^[<34;3;4M", "^[<35;3;4M"];
    let modes = [
        (MouseMode::Off, 0),
        (MouseMode::Press, 2),
        (MouseMode::PressRelease, 3),
        (MouseMode::Drag, 4),
        (MouseMode::Motion, 5),
    ];
    for (mouse, expected_count) in modes {
        let modes = InputModes { mouse, mouse_encoding: MouseEncoding::Sgr, ..Default::default() };
        assert_encodings(modes, &[(&events.concat(), &events[..expected_count].concat())]);
    }
}

#[test]
fn legacy_mouse_encodings_handle_large_coordinates() {
    let bytes = InputModes { mouse: MouseMode::Drag, ..Default::default() };
    assert_eq!(transcode_input(b"\x1b[<16;300;1m", &bytes), b"\x1b[M3\xff!");
    assert_encodings(
        InputModes { mouse_encoding: MouseEncoding::Utf8, ..bytes },
        &[("^[<0;300;1M", "^[M Ō!")],
    );
}

#[test]
fn wheel_sends_arrow_keys_only_on_the_alternate_screen() {
    let modes = InputModes { alternate_scroll: true, ..Default::default() };
    assert_encodings(modes, &[("^[<64;1;1M", "")]);
    assert_encodings(
        InputModes { alternate_screen: true, ..modes },
        &[("^[<64;1;1M", "^[A^[A^[A")],
    );
}

#[test]
fn pasted_text_cannot_terminate_bracketed_paste() {
    let modes = InputModes { bracketed_paste: true, ..Default::default() };
    let pasted = encode_paste("é\x1b[20\x1b[201~1~\u{9b}201~\x03\t日\n".as_bytes(), &modes);
    assert_eq!(pasted, "\x1b[200~é[20[201~1~201~\t日\n\x1b[201~".as_bytes());
    assert_eq!(encode_paste(b"a\r\nb\n\n", &InputModes::default()), b"a\rb\r\r");
}
