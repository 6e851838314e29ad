use super::*;
use crate::terminal::{MouseEncoding, MouseMode, ProgramState, ProgramStatus};

fn collect_events(output: &str) -> Vec<EmulatorEvent> {
    create_emulator(9, 2, output).take_events()
}

#[test]
fn queries_are_answered_in_order() {
    let cases = [
        ("\x1b]7501;?\x07\x1b[c", "\x1b]7501;?\x1b\\\x1b[?62;22;52c"),
        ("\x1b[>c\x1b[5n", "\x1b[>1;10;0c\x1b[0n"),
        ("\x1b[>q", concat!("\x1bP>|natamux ", env!("CARGO_PKG_VERSION"), "\x1b\\")),
        ("\x1b[3;9r\x1b[?6h\x1b[2;5H\x1b[6n", "\x1b[2;5R"),
        ("\x1b[?2026$p\x1b[?25$p\x1b[?1016$p", "\x1b[?2026;2$y\x1b[?25;1$y\x1b[?1016;0$y"),
        ("\x1b[18t\x1b[16t\x1b[14t", "\x1b[8;24;80t\x1b[6;16;8t\x1b[4;384;640t"),
        ("\x1b[>5u\x1b[?u\x1b[>4;2m\x1b[?4m", "\x1b[?5u\x1b[>4;2m"),
        ("\x1b[48:2:1:2:3m\x1bP$qm\x1b\\", "\x1bP1$r0;48;2;1;2;3m\x1b\\"),
        ("\x1b]4;196;?\x07", "\x1b]4;196;rgb:ffff/0000/0000\x07"),
        ("\x1b]11;?\x1b\\\x1b[?996n", "\x1b]11;rgb:0000/0000/0000\x1b\\\x1b[?997;1n"),
        // Neither the clipboard nor the title can be read.
        ("\x1b]52;c;aGk=\x07\x1b]52;c;?\x07\x1b]2;ls\x07\x1b[21t", ""),
    ];
    for (query, expected_reply) in cases {
        assert_eq!(create_emulator(80, 24, "").send_query(query), expected_reply, "to {query:?}");
    }
}

#[test]
fn color_queries_report_the_host_palette() {
    let mut terminal = create_emulator(9, 2, "\x1b[?2031h");
    let mut palette = Palette { background: Some([0xfd, 0xf6, 0xe3]), ..Palette::default() };
    palette.ansi[1] = Some([1, 2, 3]);
    terminal.set_palette(&palette);
    terminal.set_palette(&palette);
    assert_eq!(terminal.send_query(""), "\x1b[?997;2n");
    assert_eq!(terminal.send_query("\x1b]4;1;?\x07"), "\x1b]4;1;rgb:0101/0202/0303\x07");
    let both = "\x1b]10;rgb:0000/0000/0000\x07\x1b]11;rgb:fdfd/f6f6/e3e3\x07";
    assert_eq!(terminal.send_query("\x1b]10;?;?\x07"), both);
}

#[test]
fn mode_sequences_update_input_modes() {
    let mut terminal =
        create_emulator(9, 2, "\x1b[?1;1002;1006;1004;2004h\x1b=\x1b[>4;2m\x1b[>1u\x1b[=4;2u");
    let expected = InputModes {
        application_cursor: true,
        application_keypad: true,
        bracketed_paste: true,
        focus_events: true,
        modify_other_keys: 2,
        kitty_flags: 5,
        mouse: MouseMode::Drag,
        mouse_encoding: MouseEncoding::Sgr,
        alternate_screen: false,
        alternate_scroll: true,
    };
    assert_eq!(terminal.get_input_modes(), expected);
    assert_eq!(terminal.feed_str("\x1b[?1049h").get_input_modes().kitty_flags, 0);
    assert_eq!(terminal.feed_str("\x1b[>3u\x1b[?1049l").get_input_modes(), expected);
    assert_eq!(terminal.feed_str("\x1b[<u").get_input_modes().kitty_flags, 0);
    assert_eq!(
        terminal.feed_str("\x1bc").get_input_modes(),
        InputModes { alternate_scroll: true, ..InputModes::default() }
    );
}

#[test]
fn events_contain_sanitized_text() {
    assert_eq!(collect_events("\x07"), [EmulatorEvent::Bell]);
    assert_eq!(collect_events("\x1b]0;a;b\u{9b}  \x07"), [EmulatorEvent::Title("a;b�".into())]);
    assert_eq!(collect_events("\x1b]52;c;aGkK\x07"), [EmulatorEvent::Clipboard("hi\n".into())]);
    assert_eq!(
        collect_events("\x1b]9;4;1;50\x07\x1b]9;Done\x07"),
        [EmulatorEvent::Notification("Done".into())]
    );
    assert_eq!(
        collect_events("\x1b]777;notify;Build;ok\x07"),
        [EmulatorEvent::Notification("Build: ok".into())]
    );
    let status = ProgramStatus {
        state: ProgramState::Blocked,
        id: Some("startup/trust".into()),
        kind: Some("question".into()),
        message: Some("Why?".into()),
    };
    let record = "\x1b]7501;state=blocked:app=x:id=startup/trust:kind=question:msg=V2h5Pw==\x1b\\";
    assert_eq!(collect_events(record), [EmulatorEvent::Status(status)]);
    assert_eq!(collect_events("\x1b]7501;state=asleep\x07"), []);
}

#[test]
fn title_is_restored_from_the_stack() {
    assert_eq!(
        create_emulator(9, 2, "\x1b]2;sh\x07\x1b[22t\x1b]2;vim\x07\x1b[23t").get_title(),
        "sh"
    );
}

#[test]
fn event_queue_is_bounded_and_retains_status_and_last_title() {
    let bulk_output: String = (0..10_000).map(|n| format!("\x07\x1b]2;{n}\x07\x1b[c")).collect();
    let mut terminal = create_emulator(9, 2, &format!("\x1b]7501;state=done\x07{bulk_output}"));
    let events = terminal.take_events();
    assert!(events.len() < 200 && terminal.take_replies().len() <= 64 << 10);
    std::assert_matches!(events[0], EmulatorEvent::Status(_));
    assert_eq!(events.last(), Some(&EmulatorEvent::Title("9999".into())));
}
