use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn parse_key(name: &str) -> Input {
    Input::Key(name.parse().unwrap())
}

fn parse_chunks<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Input> {
    let mut parser = InputParser::default();
    let mut inputs: Vec<_> = chunks.into_iter().flat_map(|chunk| parser.feed(chunk)).collect();
    inputs.extend(parser.flush());
    assert_eq!(parser.get_flush_timeout(), None);
    inputs
}

fn list_sample_reports() -> Vec<(&'static [u8], Input)> {
    let kind = MouseKind::Drag(MouseButton::Left);
    let drag = Mouse { kind, column: 299, row: 4, modifiers: KeyModifiers::CTRL };
    let color = |slot, rgb| Input::Reply(Reply::Color(slot, rgb));
    vec![
        (b"\x1b[<48;300;5M", Input::Mouse(drag)),
        (b"\x1b]11;rgb:1e1e/ffff/0000\x1b\\", color(ColorSlot::Background, [0x1e, 255, 0])),
        (b"\x1b]4;12;rgb:f/80/000\x07", color(ColorSlot::Ansi(12), [255, 0x80, 0])),
        (b"\x1b[?5u", Input::Reply(Reply::KittyKeyboard(5))),
        (b"\x1b[?62;22c", Input::Reply(Reply::DeviceAttributes)),
        (b"\x1b[?997;1n", Input::Reply(Reply::ColorSchemeChanged)),
    ]
}

#[test]
fn key_parses_identically_in_every_protocol() {
    let cases: &[(&str, &[&str])] = &[
        ("C-b", &["\x02", "\x1b[98;5u", "\x1b[27;5;98~", "\x1b[98;197u", "\x1b[1080::98;5u"]),
        ("ctrl+\\", &["\x1c", "\x1b[92;5u", "\x1b[27;5;92~"]),
        ("C-/", &["\x1f", "\x1b[47;5u", "\x1b[45:95;6u"]),
        ("C-Space", &["\0", "\x1b[32;5u"]),
        ("%", &["%", "\x1b[27;2;37~", "\x1b[53:37;2u"]),
        ("M-X", &["\x1bX", "\x1b[120:88;4u", "\x1b[120;4u", "\x1b[27;4;88~"]),
        ("M-é", &["\x1bé", "\x1b[233;3u"]),
        ("M-[", &["\x1b[", "\x1b[91;3u"]),
        ("Esc", &["\x1b", "\x1b[27u", "\x1b[91;5u"]),
        ("Shift+Enter", &["\x1b[13;2u", "\x1b[27;2;13~"]),
        ("C-j", &["\n", "\x1b[106;5u"]),
        ("S-Tab", &["\x1b[Z", "\x1b[9;2u"]),
        ("Up", &["\x1b[A", "\x1bOA", "\x1b[1;129A", "\x1b[57419u"]),
        ("M-Up", &["\x1b[1;3A", "\x1b\x1b[A"]),
        ("C-Up", &["\x1b[1;5A", "\x1bOa"]),
        ("F3", &["\x1bOR", "\x1b[13~", "\x1b[[C"]),
    ];
    for (name, reports) in cases {
        for report in *reports {
            assert_eq!(parse_chunks([report.as_bytes()]), [parse_key(name)], "{report:?}");
        }
    }
}

#[test]
fn esc_key_is_not_merged_with_following_input() {
    let mut parser = InputParser::default();
    assert_eq!(parser.feed(b"\x1b"), []);
    assert_eq!(parser.get_flush_timeout(), Some(ESC_TIMEOUT));
    assert_eq!(parser.flush(), [parse_key("Esc")]);
    assert_eq!(parser.feed(b"["), [parse_key("[")]);
    assert_eq!(parser.feed(b"\x1b[27uj"), [parse_key("Esc"), parse_key("j")]);
    assert_eq!(parser.feed(b"\x1b\x1b[I"), [parse_key("Esc"), Input::Focus(true)]);
    assert_eq!(parse_chunks([&b"\x1b\x1b"[..]]), [parse_key("Esc"), parse_key("Esc")]);
}

#[test]
fn report_split_at_any_offset_parses_as_one_input() {
    for (report, input) in list_sample_reports() {
        for split_index in 0..report.len() {
            assert_eq!(
                parse_chunks([&report[..split_index], &report[split_index..]]),
                std::slice::from_ref(&input)
            );
        }
    }
}

#[test]
fn report_remainder_after_timeout_is_not_parsed_as_text() {
    for (report, input) in list_sample_reports() {
        for split_index in 1..report.len() - 1 {
            let mut parser = InputParser::default();
            parser.feed(&report[..split_index]);
            assert!(
                parser
                    .flush()
                    .iter()
                    .all(|early| matches!(early, Input::Key(key) if key.to_char().is_none()))
            );
            assert_eq!(parser.feed(&report[split_index..]), std::slice::from_ref(&input));
        }
    }
}

#[test]
fn malformed_and_unknown_reports_are_dropped() {
    for report in
        ["\x1b[<0;0;0M", "\x1b[32;0;0M", "\x1b[?1;2$y", "\x1b]52;c;YQ==\x07", "\x1b[97;1:3u"]
    {
        assert_eq!(parse_chunks([report.as_bytes(), b"a"]), [parse_key("a")], "{report:?}");
    }
}

#[test]
fn large_chunked_paste_parses_as_one_input() {
    let text = b"line\x1b[201\r\x02".repeat(500_000);
    let stream = [PASTE_START, &text, PASTE_END, b"a"].concat();
    assert!(parse_chunks(stream.chunks(1021)) == [Input::Paste(text), parse_key("a")]);
}

#[test]
fn paste_over_the_limit_is_dropped_entirely() {
    let mut parser = InputParser::default();
    parser.feed(PASTE_START);
    for _ in 0..=PASTE_LIMIT >> 20 {
        assert_eq!(parser.feed(&vec![b'x'; 1 << 20]), []);
    }
    assert!(parser.buffer.len() <= PASTE_END.len());
    assert_eq!(parser.feed(b"\x1b[201~a"), [Input::PasteTooLarge, parse_key("a")]);
}

#[test]
fn unterminated_paste_is_delivered_on_flush() {
    assert_eq!(parse_chunks([PASTE_START, b"abc"]), [Input::Paste(b"abc".to_vec())]);
}

#[test]
fn key_names_round_trip_through_display() {
    for (input_name, displayed) in [
        ("C-b", "Ctrl+B"),
        ("CTRL+shift+b", "Ctrl+Shift+B"),
        ("M-x", "Alt+x"),
        ("S-x", "X"),
        ("-", "-"),
        ("alt++", "Alt++"),
        ("c", "c"),
        ("f5", "F5"),
        ("npage", "PageDown"),
        ("C-space", "Ctrl+Space"),
    ] {
        assert_eq!(input_name.parse::<Key>().unwrap().to_string(), displayed);
        assert_eq!(parse_key(displayed), parse_key(input_name));
    }
    for name in ["", "C-", "F0", "Hyper+x", "ab", "\x07"] {
        assert!(name.parse::<Key>().is_err(), "{name:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 3000, ..Default::default() })]

    #[test]
    fn parsing_is_independent_of_chunk_boundaries(
        bytes in prop::collection::vec(
            prop::sample::select(&b"\x1b\x1b\x1b\x1b[[[[]O<?;;:00124~uMmA$\\\x07\xc3\xa9\xff"[..]),
            0..40,
        ),
        size in 1..5_usize,
    ) {
        prop_assert_eq!(parse_chunks(bytes.chunks(size)), parse_chunks([&bytes[..]]));
    }
}
