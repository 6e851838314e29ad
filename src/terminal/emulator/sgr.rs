//! Parses and writes SGR, the sequence that sets colors and effects.

use super::token::Params;
use crate::terminal::history::{Color, Effect, Style};

pub fn apply_params(params: &Params, style: &mut Style) {
    let mut index = 0;
    while let Some(&code) = params.as_slice().get(index) {
        let subparams = params.get_subparams(index);
        index += 1 + subparams.len();
        match code {
            0 => *style = Style::default(),
            38 | 48 | 58 => {
                let (color, consumed) = match subparams {
                    [] => parse_extended_color(&params.as_slice()[index..]),
                    // The standard form has a color space id before the channels.
                    &[2, _, r, g, b, ..] => (parse_extended_color(&[2, r, g, b]).0, 0),
                    _ => (parse_extended_color(subparams).0, 0),
                };
                index += consumed;
                match (code, color) {
                    (38, Some(color)) => style.foreground = color,
                    (48, Some(color)) => style.background = color,
                    _ => {}
                }
            }
            30..=37 => style.foreground = Color::Indexed(code as u8 - 30),
            40..=47 => style.background = Color::Indexed(code as u8 - 40),
            90..=97 => style.foreground = Color::Indexed(code as u8 - 90 + 8),
            100..=107 => style.background = Color::Indexed(code as u8 - 100 + 8),
            39 => style.foreground = Color::Default,
            49 => style.background = Color::Default,
            4 | 21 => style.effects.set(Effect::Underline, subparams != [0]),
            22 => {
                style.effects.set(Effect::Bold, false);
                style.effects.set(Effect::Dim, false);
            }
            1..=9 | 23..=29 => {
                if let Some(effect) =
                    Effect::ALL.into_iter().find(|effect| *effect as u16 == code % 20)
                {
                    style.effects.set(effect, code < 20);
                }
            }
            _ => {}
        }
    }
}

/// Returns the color at the start of `values`, and the number of values consumed.
fn parse_extended_color(values: &[u16]) -> (Option<Color>, usize) {
    match *values {
        [5, index, ..] => (u8::try_from(index).ok().map(Color::Indexed), 2),
        [2, r, g, b, ..] => ((r | g | b < 256).then_some(Color::Rgb(r as u8, g as u8, b as u8)), 4),
        _ => (None, values.len()),
    }
}

/// Writes the sequence that sets `style`, regardless of the previous style.
pub fn write_style(style: Style, out: &mut Vec<u8>) {
    out.extend_from_slice(b"\x1b[0");
    let mut param = |value: u8| {
        out.push(b';');
        write_number(value.into(), out);
    };
    style.effects.iter().for_each(|effect| param(effect as u8));
    for (code, color) in [(38, style.foreground), (48, style.background)] {
        match color {
            Color::Default => {}
            Color::Indexed(index) => [code, 5, index].into_iter().for_each(&mut param),
            Color::Rgb(r, g, b) => [code, 2, r, g, b].into_iter().for_each(&mut param),
        }
    }
    out.push(b'm');
}

/// `write!` takes several times as long, and a redraw writes thousands of numbers.
pub fn write_number(value: u16, out: &mut Vec<u8>) {
    if value >= 100 {
        write_number(value / 100, out);
    }
    if value >= 10 {
        out.push(b'0' + (value / 10 % 10) as u8);
    }
    out.push(b'0' + (value % 10) as u8);
}
