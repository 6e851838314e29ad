//! The program inside each terminal, which is this executable run again.
//!
//! A multiplexer sends only the cells that change, so it may split a word. Each marker is therefore
//! one character that appears nowhere else on the screen.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use crate::Result;
use crate::home::Home;

pub const READY: &str = "Ѫ";
pub const END: &str = "Ѭ";
/// Marks the line that a benchmark searches for.
pub const FOUND: &str = "Ѯ";
/// Each job writes a file with its parent's pid to this directory once it has started.
pub const PID_DIRECTORY: &str = "notes";

/// Resets the modes that a truncated recording may have left set.
const RESET: &str = "\x18\x1b[?2026l\x1b[?1049l\x1b[r\x1b[m\r\n";

#[derive(Clone, Copy)]
pub enum Job<'a> {
    /// Shows `READY`, and then the marker of each key.
    Echo,
    /// As `Echo`, but natamux starts it as Claude Code.
    Agent,
    /// Shows `READY`, waits for a key, and prints the file and `END`.
    Play(&'a Path),
    /// Prints the file and `END` at once.
    Fill(&'a Path),
    /// Prints the file in a loop.
    Flood(&'a Path),
}

/// The key of a round.
pub fn get_key(round: usize) -> u8 {
    b'a' + (round % 26) as u8
}

/// The marker that is echoed for `key`.
pub fn get_key_marker(key: u8) -> String {
    ('а'..='я').cycle().skip(key.into()).take(1).collect()
}

impl Job<'_> {
    pub fn write_script(self, home: &Home, index: usize) -> Result<PathBuf> {
        let (name, file) = match self {
            Self::Echo | Self::Agent => ("echo", Path::new("/dev/null")),
            Self::Play(file) => ("play", file),
            Self::Fill(file) => ("fill", file),
            Self::Flood(file) => ("flood", file),
        };
        std::fs::create_dir_all(home.resolve_path(PID_DIRECTORY))?;
        let arguments = [
            &std::env::current_exe()?,
            Path::new("job"),
            name.as_ref(),
            file,
            &home.resolve_path(PID_DIRECTORY),
        ]
        .map(|word| word.display().to_string());
        home.write_script(
            &format!("job-{index}"),
            &format!("exec {}", shell_words::join(arguments)),
        )
    }
}

pub fn run_job(name: &str, file: &Path, pid_directory: &Path) -> Result<()> {
    let mut terminal = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let mut modes = tcgetattr(&terminal)?;
    modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
    tcsetattr(&terminal, OptionalActions::Now, &modes)?;
    let record_pid = || {
        let parent = std::os::unix::process::parent_id().to_string();
        std::fs::write(pid_directory.join(std::process::id().to_string()), parent)
    };
    let (content, mut key) = (std::fs::read(file)?, [0]);
    if name != "fill" {
        terminal.write_all(READY.as_bytes())?;
        record_pid()?;
    }
    match name {
        "echo" => loop {
            terminal.read_exact(&mut key)?;
            terminal.write_all(format!("\r{}", get_key_marker(key[0])).as_bytes())?;
        },
        "flood" => loop {
            terminal.write_all(&content)?;
        },
        "play" => terminal.read_exact(&mut key)?,
        _ => {}
    }
    terminal.write_all(&content)?;
    terminal.write_all(RESET.as_bytes())?;
    terminal.write_all(END.as_bytes())?;
    drop(content);
    record_pid()?;
    std::io::copy(&mut terminal, &mut std::io::sink())?;
    Ok(())
}
