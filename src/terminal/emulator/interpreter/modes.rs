//! The DEC private modes and the keyboard protocols that a program has enabled.

use serde::{Deserialize, Serialize};

use crate::terminal::emulator::token::Params;
use crate::terminal::{InputModes, MouseEncoding, MouseMode};

const APPLICATION_CURSOR: u16 = 1;
pub const ORIGIN: u16 = 6;
pub const AUTOWRAP: u16 = 7;
pub const CURSOR_VISIBLE: u16 = 25;
pub const KEYPAD: u16 = 66;
const FOCUS_EVENTS: u16 = 1004;
const MOUSE_UTF8: u16 = 1005;
const MOUSE_SGR: u16 = 1006;
const ALTERNATE_SCROLL: u16 = 1007;
const BRACKETED_PASTE: u16 = 2004;
pub const SYNCHRONIZED: u16 = 2026;
pub const THEME_REPORTS: u16 = 2031;

/// Checkpoints store these modes by index, so append new ones at the end.
const BOOLEAN_MODES: [u16; 11] = [
    APPLICATION_CURSOR,
    ORIGIN,
    CURSOR_VISIBLE,
    KEYPAD,
    FOCUS_EVENTS,
    MOUSE_UTF8,
    MOUSE_SGR,
    ALTERNATE_SCROLL,
    BRACKETED_PASTE,
    SYNCHRONIZED,
    THEME_REPORTS,
];

const KITTY_FLAGS_MASK: u16 = 0b1_1111;
const KITTY_STACK_LIMIT: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct Modes {
    pub modify_other_keys: u8,
    flags: u32,
    /// The number of the active mouse mode, or 0.
    mouse_mode: u16,
    /// The kitty keyboard flags of the primary screen and of the alternate one.
    kitty_stacks: [Vec<u8>; 2],
}

#[inline]
fn get_mode_mask(mode: u16) -> Option<u32> {
    BOOLEAN_MODES.iter().position(|&candidate| candidate == mode).map(|index| 1 << index)
}

fn to_mouse_mode(mode: u16) -> Option<MouseMode> {
    match mode {
        9 => Some(MouseMode::Press),
        1000 => Some(MouseMode::PressRelease),
        1002 => Some(MouseMode::Drag),
        1003 => Some(MouseMode::Motion),
        _ => None,
    }
}

impl Default for Modes {
    fn default() -> Self {
        let mut modes =
            Self { modify_other_keys: 0, flags: 0, mouse_mode: 0, kitty_stacks: [vec![], vec![]] };
        modes.set(CURSOR_VISIBLE, true);
        modes.set(ALTERNATE_SCROLL, true);
        modes
    }
}

impl Modes {
    /// Returns whether `mode` is set, or `None` if it is not tracked here.
    #[inline]
    pub fn get(&self, mode: u16) -> Option<bool> {
        let mouse = || to_mouse_mode(mode).map(|_| self.mouse_mode == mode);
        get_mode_mask(mode).map(|bit| self.flags & bit != 0).or_else(mouse)
    }

    #[inline]
    pub fn is_set(&self, mode: u16) -> bool {
        self.get(mode) == Some(true)
    }

    pub fn set(&mut self, mode: u16, enabled: bool) {
        if let Some(bit) = get_mode_mask(mode) {
            self.flags = if enabled { self.flags | bit } else { self.flags & !bit };
        } else if to_mouse_mode(mode).is_some() {
            self.mouse_mode = if enabled { mode } else { 0 };
        }
    }

    pub fn apply_soft_reset(&mut self) {
        for mode in [APPLICATION_CURSOR, ORIGIN, KEYPAD, CURSOR_VISIBLE] {
            self.set(mode, mode == CURSOR_VISIBLE);
        }
    }

    /// Pushes (`>`), pops (`<`) or changes (`=`) kitty keyboard flags.
    pub fn update_kitty_flags(&mut self, params: &Params, alternate: bool) {
        let stack = &mut self.kitty_stacks[usize::from(alternate)];
        let flags = (params.get(0) & KITTY_FLAGS_MASK) as u8;
        match params.private {
            b'<' => stack.truncate(stack.len().saturating_sub(params.get_count(0).into())),
            b'>' => {
                if stack.len() >= KITTY_STACK_LIMIT {
                    stack.remove(0);
                }
                stack.push(flags);
            }
            _ => {
                let previous_flags = stack.pop().unwrap_or(0);
                stack.push(match params.get(1) {
                    2 => previous_flags | flags,
                    3 => previous_flags & !flags,
                    _ => flags,
                });
            }
        }
    }

    /// Prevents the flags of a program that crashed on the alternate screen from affecting the
    /// next.
    pub fn clear_alternate_kitty_stack(&mut self) {
        self.kitty_stacks[1].clear();
    }

    pub fn to_input_modes(&self, alternate_screen: bool) -> InputModes {
        InputModes {
            application_cursor: self.is_set(APPLICATION_CURSOR),
            application_keypad: self.is_set(KEYPAD),
            bracketed_paste: self.is_set(BRACKETED_PASTE),
            focus_events: self.is_set(FOCUS_EVENTS),
            modify_other_keys: self.modify_other_keys,
            kitty_flags: self.kitty_stacks[usize::from(alternate_screen)]
                .last()
                .copied()
                .unwrap_or(0),
            mouse: to_mouse_mode(self.mouse_mode).unwrap_or_default(),
            mouse_encoding: match (self.is_set(MOUSE_SGR), self.is_set(MOUSE_UTF8)) {
                (true, _) => MouseEncoding::Sgr,
                (_, true) => MouseEncoding::Utf8,
                _ => MouseEncoding::Bytes,
            },
            alternate_screen,
            alternate_scroll: self.is_set(ALTERNATE_SCROLL),
        }
    }
}
