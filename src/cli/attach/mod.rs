//! The client. It passes its terminal's descriptor to the daemon, and restores the terminal on
//! every exit path.

mod raw;

use std::io::{IsTerminal, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use self::raw::RawTerminal;
use super::{client, output};
use crate::data_dir::DataDir;
use crate::error::{Context, Error, Result};
use crate::platform::descriptor::poll_readable;
use crate::platform::signal::{Signal, SignalReceiver, suspend_current_process};
use crate::platform::{ipc, tty};
use crate::protocol::{Caller, Connection, Envelope, Reply, Request, encode_line};
use crate::task::TaskId;
use crate::terminal::Size;

/// How long a signalled client waits for the daemon to stop drawing.
const LAST_FRAME_TIMEOUT: Duration = Duration::from_secs(1);

/// Why the daemon no longer draws on the terminal.
enum DetachReason {
    FinalReply(Result<Reply>),
    DaemonExited,
    Suspended,
}

pub fn run_client(mut task: Option<TaskId>, quiet: bool) -> Result<()> {
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        return Err(Error::invalid_input("The workspace needs a terminal as its standard input and output.")
            .with_hint("Run natamux in a terminal (with ssh, add -t). In a script, use `natamux list` and the other commands."));
    }
    let data = DataDir::locate()?;
    let directory = std::env::current_dir().context("find the current directory")?;
    let mut signals = SignalReceiver::new(&[
        Signal::WindowResize,
        Signal::Terminate,
        Signal::Hangup,
        Signal::Interrupt,
        Signal::Quit,
        Signal::Suspend,
    ])
    .context("watch for signals")?;
    let mut connection = client::connect_to_daemon(&data)?;
    let mut terminal = RawTerminal::enter_raw_mode()?;
    let mut is_first_attachment = true;
    let final_reply = loop {
        match run_attachment(&mut connection, &directory, &mut task, &mut signals)? {
            DetachReason::FinalReply(result) => break result,
            DetachReason::DaemonExited => {}
            DetachReason::Suspended => {
                drop(terminal);
                suspend_current_process().context("suspend")?;
                terminal = RawTerminal::enter_raw_mode()?;
            }
        }
        connection = client::connect_to_daemon(&data)?;
        is_first_attachment = false;
    };
    // An error reply arrives before anything is drawn.
    terminal.was_drawn_on = final_reply.is_ok() || !is_first_attachment;
    drop(terminal);
    let message: String = client::convert_reply(final_reply?)?;
    if quiet { Ok(()) } else { output::print_lines(&message) }
}

/// Attaches until the daemon detaches the client. `task` is updated to the focused task.
fn run_attachment(
    connection: &mut Connection,
    directory: &Path,
    task: &mut Option<TaskId>,
    signals: &mut SignalReceiver,
) -> Result<DetachReason> {
    let request =
        Request::Attach { size: get_terminal_size(), directory: directory.to_owned(), task: *task };
    let line = encode_line(&Envelope::new(request, Caller::with_environment()))?;
    let mut stream = &connection.as_stream().try_clone().context("use the connection")?;
    let tty = open_terminal()?;
    if ipc::send_with_descriptors(stream, &line, &[tty.as_fd()])
        .and_then(|sent| stream.write_all(&line[sent..]))
        .is_err()
    {
        return Ok(DetachReason::DaemonExited);
    }
    loop {
        if connection.has_buffered_data()
            || poll_readable([stream.as_fd(), signals.as_fd()], None).is_ok_and(|ready| ready[0])
        {
            match connection.receive() {
                Some(Ok(Reply::FocusedTask(focused))) => *task = Some(focused),
                final_reply => {
                    return Ok(
                        final_reply.map_or(DetachReason::DaemonExited, DetachReason::FinalReply)
                    );
                }
            }
        }
        for signal in signals.take_pending() {
            if signal == Signal::WindowResize {
                let _ = stream.write_all(&encode_line(&get_terminal_size())?);
            } else {
                // A line that is not a `Size` requests a detach. Without one, the daemon restores
                // the terminal.
                let _ = stream
                    .write_all(b"null\n")
                    .and_then(|()| stream.set_read_timeout(Some(LAST_FRAME_TIMEOUT)));
                let final_reply = std::iter::from_fn(|| connection.receive())
                    .find(|reply| !matches!(reply, Ok(Reply::FocusedTask(_))))
                    .unwrap_or(Ok(Reply::Done(String::new())));
                return Ok(if signal == Signal::Suspend {
                    DetachReason::Suspended
                } else {
                    DetachReason::FinalReply(final_reply)
                });
            }
        }
    }
}

/// Reopens the terminal, so that the daemon's non-blocking mode does not affect the user's shell.
/// After `su` that is not permitted, and the mode is reset on exit instead.
fn open_terminal() -> Result<OwnedFd> {
    let stdin = std::io::stdin();
    tty::reopen_device(&stdin)
        .or_else(|_| stdin.as_fd().try_clone_to_owned())
        .context("open the terminal")
}

fn get_terminal_size() -> Size {
    tty::get_size(std::io::stdin()).unwrap_or(Size { cols: 80, rows: 24 })
}
