//! Replies to a program's terminal queries.

use super::{Interpreter, modes};
use crate::terminal::emulator::sgr;
use crate::terminal::emulator::token::{Params, Token};
use crate::terminal::{Palette, Rgb, Size};

/// The real cell size is unknown, but programs that query it block until they get a reply.
const CELL_PIXELS: Size = Size { cols: 8, rows: 16 };

/// xterm's colors, used if the host terminal has not reported its own.
const DEFAULT_ANSI_COLORS: [u32; 16] = [
    0x000000, 0xcd0000, 0x00cd00, 0xcdcd00, 0x0000ee, 0xcd00cd, 0x00cdcd, 0xe5e5e5, 0x7f7f7f,
    0xff0000, 0x00ff00, 0xffff00, 0x5c5cff, 0xff00ff, 0x00ffff, 0xffffff,
];

/// Returns `true` if the program may be waiting for a reply to `token`.
pub fn is_query(token: Token<'_>) -> bool {
    match token {
        Token::Csi(_, b'c' | b'n' | b'p' | b't') | Token::Dcs(_) => true,
        Token::Csi(body, b'm' | b'u') => body.starts_with('?'),
        Token::Csi(body, b'q') => body.starts_with('>'),
        Token::Osc(body, _) => body.contains(";?"),
        _ => false,
    }
}

impl Interpreter {
    pub(super) fn handle_csi_query(&mut self, params: &Params, final_byte: u8) {
        let Size { cols, rows } = self.screen.size();
        let (width, height) = (CELL_PIXELS.cols, CELL_PIXELS.rows);
        let first = params.get(0);
        let reply = match (params.private, params.intermediate, final_byte, first) {
            (0, 0, b'c', 0) => "[?62;22;52c".into(),
            (b'>', 0, b'c', 0) => "[>1;10;0c".into(),
            (b'>', 0, b'q', 0) => format!("P>|natamux {}\x1b\\", env!("CARGO_PKG_VERSION")),
            (0, 0, b'n', 5) => "[0n".into(),
            (0, 0, b'n', 6) => format!("[{}R", self.format_cursor_address()),
            (b'?', 0, b'n', 6) => format!("[?{}R", self.format_cursor_address()),
            (b'?', 0, b'n', 996) => return self.report_theme(),
            (b'?', 0, b'u', _) => format!("[?{}u", self.get_input_modes().kitty_flags),
            (b'?', 0, b'm', 4) => format!("[>4;{}m", self.get_input_modes().modify_other_keys),
            (b'?', b'$', b'p', _) => format!("[?{first};{}$y", self.get_mode_state(first)),
            (0, b'$', b'p', 4) => format!("[4;{}$y", 2 - u8::from(self.screen.insert_mode)),
            (0, b'$', b'p', _) => format!("[{first};0$y"),
            (0, 0, b't', 14) => format!("[4;{};{}t", rows * height, cols * width),
            (0, 0, b't', 16) => format!("[6;{height};{width}t"),
            (0, 0, b't', 18 | 19) => format!("[{};{rows};{cols}t", first - 10),
            _ => return,
        };
        self.output_queue.push_reply(&format!("\x1b{reply}"));
    }

    fn format_cursor_address(&self) -> String {
        let cursor = self.screen.cursor();
        let row = cursor.row.saturating_sub(self.get_addressable_rows().start);
        format!("{};{}", row + 1, self.screen.size().cols.min(cursor.col + 1))
    }

    /// Returns the DECRQM value of `mode`: 0 unknown, 1 set, 2 reset, 3 permanently set.
    fn get_mode_state(&self, mode: u16) -> u8 {
        let enabled = match mode {
            // Grapheme clustering is always enabled.
            2027 => return 3,
            modes::AUTOWRAP => Some(self.screen.autowrap),
            47 | 1047 | 1049 => Some(self.screen.is_alternate()),
            _ => self.state.modes.get(mode),
        };
        enabled.map_or(0, |enabled| 2 - u8::from(enabled))
    }

    /// Handles DECRQSS, which editors use to detect true color, and XTGETTCAP, for which no
    /// capability is supported.
    pub(super) fn handle_dcs_query(&mut self, body: &str) {
        let region = self.screen.scroll_region();
        let reply = match body {
            "$qm" => {
                let mut sequence = Vec::new();
                sgr::write_style(self.screen.attributes.style, &mut sequence);
                format!("1$r{}", String::from_utf8_lossy(&sequence[2..]))
            }
            "$q q" => format!("1$r{} q", self.state.cursor_shape),
            "$qr" => format!("1$r{};{}r", region.start + 1, region.end),
            _ if body.starts_with("$q") => "0$r".into(),
            _ if body.starts_with("+q") => "0+r".into(),
            _ => return,
        };
        self.output_queue.push_reply(&format!("\x1bP{reply}\x1b\\"));
    }

    pub(super) fn handle_color_query(&mut self, command: &str, argument: &str, terminator: &str) {
        let mut reply = |name: String, color: Rgb| {
            let [r, g, b] = color.map(|channel| u16::from(channel) * 0x101);
            self.output_queue
                .push_reply(&format!("\x1b]{name};rgb:{r:04x}/{g:04x}/{b:04x}{terminator}"));
        };
        let mut fields = argument.split(';');
        if command == "4" {
            while let (Some(index), Some(value)) = (fields.next(), fields.next()) {
                if let (Ok(index), "?") = (index.parse(), value) {
                    reply(format!("4;{index}"), get_indexed_color(&self.palette, index));
                }
            }
            return;
        }
        // Successive fields refer to the foreground, background and cursor colors, starting at
        // `command`.
        let (foreground_color, background_color) =
            (get_foreground(&self.palette), get_background(&self.palette));
        let colors = [("10", foreground_color), ("11", background_color), ("12", foreground_color)];
        for ((name, color), value) in
            colors.into_iter().skip_while(|entry| entry.0 != command).zip(fields)
        {
            if value == "?" {
                reply(name.into(), color);
            }
        }
    }

    pub fn set_palette(&mut self, palette: &Palette) {
        if self.palette != *palette {
            self.palette = palette.clone();
            if self.state.modes.is_set(modes::THEME_REPORTS) {
                self.report_theme();
            }
        }
    }

    fn report_theme(&mut self) {
        let theme = 1 + u8::from(is_light(get_background(&self.palette)));
        self.output_queue.push_reply(&format!("\x1b[?997;{theme}n"));
    }
}

fn is_light(color: Rgb) -> bool {
    let [r, g, b] = color.map(u32::from);
    299 * r + 587 * g + 114 * b > 1000 * 127
}

fn get_background(palette: &Palette) -> Rgb {
    palette.background.unwrap_or([0; 3])
}

fn get_foreground(palette: &Palette) -> Rgb {
    palette.foreground.unwrap_or([if is_light(get_background(palette)) { 0 } else { 0xe5 }; 3])
}

fn get_indexed_color(palette: &Palette, index: u8) -> Rgb {
    match index {
        0..16 => {
            let [_, standard @ ..] = DEFAULT_ANSI_COLORS[usize::from(index)].to_be_bytes();
            palette.ansi[usize::from(index)].unwrap_or(standard)
        }
        16..232 => [36, 6, 1].map(|step| match (index - 16) / step % 6 {
            0 => 0,
            level => 55 + 40 * level,
        }),
        232.. => [8 + 10 * (index - 232); 3],
    }
}
