//! Colors and effects, and the single SGR sequence that changes one set of them to another.
//! crossterm's color commands would use the daemon's `NO_COLOR` rather than the client's.

use ratatui::buffer::Cell;
use ratatui::style::{Color, Modifier};

use super::ColorDepth;

const EFFECTS: [(Modifier, u8); 9] = [
    (Modifier::BOLD, 1),
    (Modifier::DIM, 2),
    (Modifier::ITALIC, 3),
    (Modifier::UNDERLINED, 4),
    (Modifier::SLOW_BLINK, 5),
    (Modifier::RAPID_BLINK, 6),
    (Modifier::REVERSED, 7),
    (Modifier::HIDDEN, 8),
    (Modifier::CROSSED_OUT, 9),
];

const FOREGROUND: u8 = 30;
const BACKGROUND: u8 = 40;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CellStyle {
    foreground: Color,
    background: Color,
    effects: Modifier,
}

impl CellStyle {
    pub fn from_cell(cell: &Cell) -> Self {
        Self { foreground: cell.fg, background: cell.bg, effects: cell.modifier }
    }

    /// Returns `true` if a space in this style is indistinguishable from an erased cell.
    pub fn is_erasable(self) -> bool {
        self.background == Color::Reset && self.effects.is_empty()
    }

    pub fn write_transition(&mut self, next: Self, depth: ColorDepth, out: &mut Vec<u8>) {
        if *self == next {
            return;
        }
        if next == Self::default() {
            *self = next;
            return out.extend_from_slice(b"\x1b[m");
        }
        out.extend_from_slice(b"\x1b[");
        if !next.effects.contains(self.effects) {
            *self = Self::default();
            write_parameter(0, out);
        }
        let added = next.effects - self.effects;
        for (_, code) in EFFECTS.iter().filter(|(effect, _)| added.contains(*effect)) {
            write_parameter(*code, out);
        }
        if self.foreground != next.foreground {
            write_color(FOREGROUND, next.foreground, depth, out);
        }
        if self.background != next.background {
            write_color(BACKGROUND, next.background, depth, out);
        }
        out.pop();
        out.push(b'm');
        *self = next;
    }
}

fn write_parameter(value: u8, out: &mut Vec<u8>) {
    let digits = [b'0' + value / 100, b'0' + value / 10 % 10, b'0' + value % 10, b';'];
    out.extend_from_slice(&digits[usize::from(value < 100) + usize::from(value < 10)..]);
}

fn write_color(base: u8, color: Color, depth: ColorDepth, out: &mut Vec<u8>) {
    let mut write = |values: &[u8]| values.iter().for_each(|value| write_parameter(*value, out));
    let index = match color {
        Color::Reset => return write(&[base + 9]),
        Color::Rgb(r, g, b) if depth == ColorDepth::TrueColor => {
            return write(&[base + 8, 2, r, g, b]);
        }
        Color::Rgb(r, g, b) => find_nearest_color_index([r, g, b]),
        Color::Indexed(index) => index,
        Color::Black => 0,
        Color::Red => 1,
        Color::Green => 2,
        Color::Yellow => 3,
        Color::Blue => 4,
        Color::Magenta => 5,
        Color::Cyan => 6,
        Color::Gray => 7,
        Color::DarkGray => 8,
        Color::LightRed => 9,
        Color::LightGreen => 10,
        Color::LightYellow => 11,
        Color::LightBlue => 12,
        Color::LightMagenta => 13,
        Color::LightCyan => 14,
        Color::White => 15,
    };
    match index {
        0..8 => write(&[base + index]),
        8..16 => write(&[base + 60 + index - 8]),
        _ => write(&[base + 8, 5, index]),
    }
}

/// Returns the nearest index in xterm's color cube and grayscale ramp. The first 16 depend on the
/// theme.
fn find_nearest_color_index(rgb: [u8; 3]) -> u8 {
    let steps = rgb.map(|value| if value < 48 { 0 } else { (value.max(75) - 35) / 40 });
    let in_cube = steps.map(|step| if step == 0 { 0 } else { 55 + 40 * step });
    let mean = rgb.map(u16::from).iter().sum::<u16>() / 3;
    let gray_step = (mean.saturating_sub(3) / 10).min(23) as u8;
    let distance = |other: [u8; 3]| -> u32 {
        rgb.iter().zip(other).map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum()
    };
    if distance([8 + 10 * gray_step; 3]) < distance(in_cube) {
        232 + gray_step
    } else {
        16 + 36 * steps[0] + 6 * steps[1] + steps[2]
    }
}
