//! Plain data types shared by a program's emulator and the host terminal.

use serde::{Deserialize, Serialize};

/// The modes that select how keys, pastes, focus and mouse events are reported to a program.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct InputModes {
    pub application_cursor: bool,
    pub application_keypad: bool,
    pub bracketed_paste: bool,
    pub focus_events: bool,
    /// xterm's `modifyOtherKeys` level: 0, 1 or 2.
    pub modify_other_keys: u8,
    /// The active kitty keyboard flags.
    pub kitty_flags: u8,
    pub mouse: MouseMode,
    pub mouse_encoding: MouseEncoding,
    pub alternate_screen: bool,
    /// Mode 1007: on the alternate screen, the wheel sends arrow keys.
    pub alternate_scroll: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum MouseMode {
    #[default]
    Off,
    Press,
    PressRelease,
    Drag,
    Motion,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum MouseEncoding {
    #[default]
    Bytes,
    Utf8,
    Sgr,
}

/// A visible cursor, with zero-based coordinates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cursor {
    pub col: u16,
    pub row: u16,
    /// The parameter of DECSCUSR; 0 is the terminal's default.
    pub shape: u8,
}

pub type Rgb = [u8; 3];

/// The colors of the host terminal. `None` means not reported.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Palette {
    pub foreground: Option<Rgb>,
    pub background: Option<Rgb>,
    pub ansi: [Option<Rgb>; 16],
}

/// One record of OSC 7501, the Program Status Protocol.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProgramStatus {
    pub state: ProgramState,
    /// Set for a component of the program, such as a background job or a startup dialog.
    pub id: Option<String>,
    pub kind: Option<String>,
    /// Decoded from base64.
    pub message: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProgramState {
    Idle,
    Working,
    Blocked,
    Done,
    Error,
    Clear,
}
