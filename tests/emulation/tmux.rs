//! Replays bytes in a private tmux server, and captures its screen.

use std::process::Command;
use std::time::{Duration, Instant};

use natamux::terminal::Size;
use ratatui::style::{Color, Modifier};
use tempfile::TempDir;
use unicode_width::UnicodeWidthChar;

use crate::{CellStyle, ScreenCapture};

pub struct Tmux {
    directory: TempDir,
}

impl Tmux {
    pub fn capture_screen(size: Size, bytes: &[u8]) -> ScreenCapture {
        let tmux = Self { directory: tempfile::tempdir().expect("a temporary directory") };
        // The title indicates that all preceding input has been processed.
        let input = [bytes, b"\x1b[?2026l\x1b]2;played\x07"].concat();
        std::fs::write(tmux.directory.path().join("input"), input)
            .expect("the input file is writable");
        let (cols, rows) = (size.cols.to_string(), size.rows.to_string());
        let script = "stty raw -echo; cat input; exec cat >/dev/null";
        tmux.run_command(&["new-session", "-d", "-x", &cols, "-y", &rows, "sh", "-c", script]);
        let deadline = Instant::now() + Duration::from_secs(60);
        while tmux.get_variable("pane_title") != "played" {
            assert!(Instant::now() < deadline, "tmux did not process the input before the timeout");
            std::thread::sleep(Duration::from_millis(5));
        }
        let number = |name| tmux.get_variable(name).parse::<u16>().expect("a number");
        let cursor = (number("cursor_y"), number("cursor_x").min(size.cols - 1));
        ScreenCapture {
            rows: parse_capture(&tmux.run_command(&["capture-pane", "-p", "-e", "-N"]), size),
            cursor: (number("cursor_flag") == 1).then_some(cursor),
        }
    }

    fn build_command(&self) -> Command {
        let mut command = Command::new(std::env::var_os("TMUX_PROGRAM").unwrap_or("tmux".into()));
        command.current_dir(self.directory.path()).env_remove("TMUX");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(self.directory.path().join("socket"));
        command
    }

    fn run_command(&self, arguments: &[&str]) -> String {
        let output = self.build_command().args(arguments).output().expect("tmux is installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy_owned(output.stdout)
    }

    fn get_variable(&self, name: &str) -> String {
        self.run_command(&["display-message", "-p", &format!("#{{{name}}}")]).trim().to_owned()
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let _ = self.build_command().arg("kill-server").output();
    }
}

/// Parses `capture` independently of the emulator under test.
fn parse_capture(mut capture: &str, size: Size) -> Vec<Vec<(char, CellStyle)>> {
    let mut rows = vec![Vec::new()];
    let (mut style, mut is_line_drawing) = (CellStyle::default(), false);
    while let Some(c) = capture.chars().next() {
        capture = &capture[c.len_utf8()..];
        match c {
            '\x1b' => {
                let end = if capture.starts_with(']') { "\x1b\\" } else { "m" };
                let (body, rest) = capture.split_once(end).expect("a complete sequence");
                body.strip_prefix('[').into_iter().for_each(|codes| apply_sgr(codes, &mut style));
                capture = rest;
            }
            '\x0e' | '\x0f' => is_line_drawing = c == '\x0e',
            '\n' => rows.push(Vec::new()),
            _ => {
                let row = rows.last_mut().expect("a row");
                let col: usize = row.iter().filter_map(|(c, _): &(char, _)| c.width()).sum();
                match c {
                    // tmux 3.6 stores a tab as one cell that extends to the next tab stop.
                    '\t' => row.extend(vec![
                        (' ', style);
                        (8 - col % 8).min(usize::from(size.cols) - 1 - col)
                    ]),
                    _ => row
                        .push((if is_line_drawing { translate_line_drawing(c) } else { c }, style)),
                }
            }
        }
    }
    rows.truncate(size.rows.into());
    rows
}

fn translate_line_drawing(c: char) -> char {
    let mut pairs = ('`'..='~').zip("◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·".chars());
    pairs.find(|(from, _)| *from == c).map_or(c, |(_, to)| to)
}

fn apply_sgr(codes: &str, style: &mut CellStyle) {
    let mut codes = codes.split(';').map(|code| code.split(':').next()?.parse::<u8>().ok());
    let mut next = || codes.next().flatten();
    while let Some(code) = next() {
        let color = match (code, code % 10) {
            (38 | 48 | 58, _) => match (next(), next().unwrap_or(0)) {
                (Some(5), index) => Color::Indexed(index),
                (_, red) => Color::Rgb(red, next().unwrap_or(0), next().unwrap_or(0)),
            },
            (_, 9) => Color::Reset,
            (90.., index) => Color::Indexed(index + 8),
            (_, index) => Color::Indexed(index),
        };
        match code {
            0 => *style = CellStyle::default(),
            1 => style.effects |= Modifier::BOLD,
            2 => style.effects |= Modifier::DIM,
            3 => style.effects |= Modifier::ITALIC,
            4 => style.effects |= Modifier::UNDERLINED,
            5 => style.effects |= Modifier::SLOW_BLINK,
            7 => style.effects |= Modifier::REVERSED,
            8 => style.effects |= Modifier::HIDDEN,
            9 => style.effects |= Modifier::CROSSED_OUT,
            30..=39 | 90..=97 => style.foreground = color,
            40..=49 | 100..=107 => style.background = color,
            _ => {}
        }
    }
}
