//! Arbitrary host terminal input, split at any offset: no panic, and a paste cannot end its
//! bracketing.

#![no_main]

use natamux::terminal::{Emulator, Input, InputParser, Size};
use natamux::terminal::{encode_key, encode_mouse, encode_paste};

const MODES: [&str; 4] =
    ["", "\x1b[>31u\x1b[?1003h\x1b[?1006h", "\x1b[>4;2m\x1b[?1000h", "\x1b[?1h\x1b[?1002;1005h"];
const PASTE_END: &[u8] = b"\x1b[201~";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [modes, length, bytes @ ..] = bytes else { return };
    let mut program = Emulator::new(Size { cols: 2, rows: 2 }, 0);
    program.feed(format!("\x1b[?2004h{}", MODES[usize::from(modes & 3)]).as_bytes());
    let (pauses, modes) = (modes & 4 != 0, program.get_input_modes());

    let (mut parser, mut inputs) = (InputParser::default(), Vec::new());
    for chunk in bytes.chunks(usize::from(*length) + 1) {
        inputs.extend(parser.feed(chunk));
        if pauses && parser.get_flush_timeout().is_some() {
            inputs.extend(parser.flush());
        }
    }
    for input in inputs.into_iter().chain(parser.flush()) {
        match input {
            Input::Key(key) => drop(encode_key(&key, &modes)),
            Input::Mouse(mouse) => drop(encode_mouse(&mouse, &modes)),
            Input::Paste(text) => {
                let paste = encode_paste(&text, &modes);
                let end = paste.windows(PASTE_END.len()).position(|window| window == PASTE_END);
                assert_eq!(end, Some(paste.len() - PASTE_END.len()));
            }
            _ => {}
        }
    }
});
