//! Command output. Text from a user or an agent is never printed as a control sequence.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

use crate::error::{Context, Error, ErrorKind, Result};
use crate::task::TaskId;
use crate::text::to_printable;

static HAS_PRINTED_JSON: AtomicBool = AtomicBool::new(false);

/// Exits silently if the reader, such as `head`, has closed the pipe.
pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        written => written.context("write the output"),
    }
}

/// Prints nothing for empty text.
pub fn print_lines(text: &str) -> Result<()> {
    match text.trim_end_matches('\n') {
        "" => Ok(()),
        text => print_bytes(format!("{}\n", to_printable(text)).as_bytes()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_json_text(&serde_json::to_string_pretty(value).context("encode the output")?)
}

pub fn print_json_text(text: &str) -> Result<()> {
    HAS_PRINTED_JSON.store(true, Ordering::Relaxed);
    print_bytes(escape_json_controls(text).as_bytes())
}

/// Prints nothing after a result, such as the findings of `doctor`, so that the standard output
/// stays one JSON document. A write error is ignored, so that it cannot change the exit code.
pub fn print_json_error(error: &Error) {
    if !HAS_PRINTED_JSON.load(Ordering::Relaxed) {
        let text = serde_json::json!({ "error": error }).to_string();
        let _ = io::stdout().write_all(escape_json_controls(&text).as_bytes());
    }
}

/// JSON does not escape U+007F to U+009F, and terminals interpret some of those controls.
/// Appends a newline.
fn escape_json_controls(text: &str) -> String {
    let mut safe = String::with_capacity(text.len() + 1);
    for c in text.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => safe.push(c),
        }
    }
    safe.push('\n');
    safe
}

pub fn create_unexpected_reply_error() -> Error {
    Error::protocol("The daemon sent an unexpected type of reply.")
        .with_hint("Run `natamux daemon restart`.")
}

/// Prints `step` to the standard error, if that is a terminal.
pub fn print_progress(step: &str) {
    if io::stderr().is_terminal() && !step.is_empty() {
        let _ = writeln!(io::stderr(), "{}…", to_printable(step));
    }
}

pub fn print_error(error: &Error) {
    let _ = writeln!(io::stderr(), "natamux: {}", to_printable(&error.to_string()));
}

/// Asks a yes-or-no question on the standard input.
pub fn ask_confirmation(question: &str) -> Result<bool> {
    print_bytes(format!("{question} [y/N] ").as_bytes())?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer).context("read the answer")? == 0
        && !io::stdin().is_terminal()
    {
        print_bytes(b"\n")?;
        return Err(Error::invalid_input(
            "Cannot ask for confirmation: the standard input is empty.",
        )
        .with_hint("In a script, use --yes."));
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Runs `action` for every task, even after a failure. `verb` is its past participle.
pub fn run_for_each(
    tasks: &[TaskId],
    verb: &str,
    mut action: impl FnMut(TaskId) -> Result<()>,
) -> Result<()> {
    if let [task] = tasks {
        return action(*task);
    }
    let (failed, kinds): (Vec<_>, Vec<_>) = tasks
        .iter()
        .filter_map(|task| {
            Some((task.to_string(), action(*task).inspect_err(print_error).err()?.kind))
        })
        .unzip();
    let kind = match kinds.split_first() {
        None => return Ok(()),
        Some((first, rest)) if rest.iter().all(|kind| kind == first) => *first,
        Some(_) => ErrorKind::Failed,
    };
    Err(Error::new(kind, format!("Not {verb}: {}.", failed.join(", "))))
}
