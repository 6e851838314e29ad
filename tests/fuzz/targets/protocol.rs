//! Arbitrary lines on the socket: no panic, and an accepted request can be spooled and parsed
//! again.

#![no_main]

use natamux::protocol::{Envelope, encode_line};

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let Ok(envelope) = Envelope::parse(line) else { return };
    let spooled = encode_line(&envelope).unwrap();
    assert_eq!(spooled.iter().position(|byte| *byte == b'\n'), Some(spooled.len() - 1));
    let reparsed = Envelope::parse(&spooled).unwrap();
    assert_eq!(
        std::mem::discriminant(&reparsed.request),
        std::mem::discriminant(&envelope.request)
    );
    assert_eq!((reparsed.id, reparsed.caller.task), (envelope.id, envelope.caller.task));
});
