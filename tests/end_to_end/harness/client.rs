//! An emulated user terminal that runs one program.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::wait_for_value;

pub const PREFIX: &str = "\x02";

pub struct Client {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    input: Box<dyn Write + Send>,
    output: Arc<Mutex<TerminalOutput>>,
}

pub struct TerminalOutput {
    pub parser: vt100::Parser,
    /// Everything that the program has written.
    pub bytes: Vec<u8>,
}

fn to_dimension(cells: u16) -> std::num::NonZero<u16> {
    cells.try_into().unwrap()
}

impl Client {
    pub fn start(command: &Command, cols: u16, rows: u16) -> Self {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap_or_default()));
        builder.cwd(command.get_current_dir().unwrap());
        let pair =
            native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let child = pair.slave.spawn_command(builder).unwrap();
        let output = Arc::new(Mutex::new(TerminalOutput {
            parser: vt100::Parser::new(to_dimension(rows), to_dimension(cols), 0),
            bytes: Vec::new(),
        }));
        let (mut reader, shared) = (pair.master.try_clone_reader().unwrap(), Arc::clone(&output));
        std::thread::spawn(move || {
            let mut chunk = [0; 16 << 10];
            while let Ok(count @ 1..) = reader.read(&mut chunk) {
                let mut output = shared.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
                output.parser.process(&chunk[..count]);
                output.bytes.extend(&chunk[..count]);
            }
        });
        Self { child, input: pair.master.take_writer().unwrap(), master: pair.master, output }
    }

    pub fn get_pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn send_keys(&mut self, bytes: impl AsRef<[u8]>) {
        self.input.write_all(bytes.as_ref()).unwrap();
    }

    /// Sends the prefix, and then `key`.
    pub fn send_prefixed_key(&mut self, key: &str) {
        self.send_keys(format!("{PREFIX}{key}"));
    }

    /// While the guard is held, the terminal stops reading, like a stalled connection.
    pub fn lock_output(&self) -> std::sync::MutexGuard<'_, TerminalOutput> {
        self.output.lock().unwrap()
    }

    pub fn capture_screen(&self) -> String {
        let output = self.lock_output();
        let screen = output.parser.screen();
        screen.rows(0, screen.size().1.get()).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn wait_for_screen(&self, condition: impl Fn(&str) -> bool) -> String {
        wait_for_value(
            || Some(self.capture_screen()).filter(|screen| condition(screen)),
            || self.capture_screen(),
        )
    }

    #[track_caller]
    pub fn wait_for_text(&self, expected: &str) -> String {
        self.wait_for_screen(|screen| screen.contains(expected))
    }

    /// Waits for the program to have written these bytes.
    #[track_caller]
    pub fn wait_for_bytes(&self, expected: &str) {
        wait_for_value(
            || memchr::memmem::find(&self.lock_output().bytes, expected.as_bytes()),
            || format!("{expected:?} to be written"),
        );
    }

    pub fn resize(&self, cols: u16, rows: u16) {
        self.lock_output().parser.screen_mut().set_size(to_dimension(rows), to_dimension(cols));
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    /// Waits for the program to exit, and returns its exit code.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> u32 {
        wait_for_value(|| self.child.try_wait().unwrap(), || "the client to end".to_owned())
            .exit_code()
    }

    /// Whether the terminal is in the modes that a shell expects.
    pub fn is_restored(&self) -> bool {
        let is_cooked = self
            .master
            .get_termios()
            .is_some_and(|termios| format!("{:?}", termios.local_flags).contains("ICANON"));
        let output = self.lock_output();
        let screen = output.parser.screen();
        let has_modes = screen.bracketed_paste()
            || screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
        is_cooked && !screen.alternate_screen() && !screen.hide_cursor() && !has_modes
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
