//! Runs a check or the setup command, with no terminal of its own, and prints it in a pane.

use std::collections::VecDeque;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::daemon::services::environment_store::EnvironmentStore;
use crate::daemon::services::task_store::TaskStore;
use crate::error::{Context, Result};
use crate::screen::ScreenHandle;
use crate::task::{RunId, TerminalId};
use crate::terminal::{Emulator, Size};
use crate::workflow::Outcome;

const TAIL_BYTES: usize = 32 << 10;

const TAIL_LINES: usize = 80;

/// Runs `$1` with a watchdog that kills the process group if stdin closes without a newline. No
/// process therefore survives a timeout, a cancellation or the daemon's exit.
const WATCHDOG_SCRIPT: &str = r#"exec 3<&0 </dev/null 2>&1
{ read -r _ <&3 || kill -s KILL 0; } >/dev/null 2>&1 &
exec 3<&- /bin/sh -c "$1""#;

pub struct CommandRunner {
    screen: ScreenHandle,
    environments: Rc<EnvironmentStore>,
    tasks: Rc<TaskStore>,
}

impl CommandRunner {
    pub fn new(
        screen: &ScreenHandle,
        environments: &Rc<EnvironmentStore>,
        tasks: &Rc<TaskStore>,
    ) -> Rc<Self> {
        Rc::new(Self {
            screen: screen.clone(),
            environments: Rc::clone(environments),
            tasks: Rc::clone(tasks),
        })
    }

    /// With `keep_background_processes`, the processes that a successful command leaves, such as a
    /// server, keep running.
    pub async fn run_in_pane(
        &self,
        terminal: TerminalId,
        command: &str,
        timeout: Duration,
        keep_background_processes: bool,
    ) -> Result<Outcome> {
        let record = self.tasks.get_record(terminal.task)?;
        let environment = self
            .environments
            .build_task_environment(&record, &self.environments.get_environment(terminal.task));
        let history_lines = self.environments.load_user_config(terminal.task).history_lines;
        let print = |bytes: Vec<u8>| {
            self.screen.call(move |screen| screen.print_output(terminal, &bytes, history_lines))
        };
        print(format!("\x1b[1m$ {}\x1b[m\n", crate::text::to_printable(command)).into_bytes())
            .await?;

        let action = format!("run “{command}” in {}", record.task.get_directory().display());
        let mut child = Command::new("/bin/sh")
            .args(["-c", WATCHDOG_SCRIPT, "sh", command])
            .current_dir(record.task.get_directory())
            .env_clear()
            .envs(environment.as_pairs().iter().cloned())
            // The command may run code that the agent wrote, so it has an agent's permissions.
            .env("NATAMUX_RUN", RunId::CHECKS.as_str())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context(&action)?;
        let (mut watchdog_stdin, mut output) =
            child.stdin.take().zip(child.stdout.take()).ok_or("no pipes").context(&action)?;

        let (mut tail, mut chunk, mut is_open) = (VecDeque::new(), vec![0; 16 << 10], true);
        let mut deadline = std::pin::pin!(tokio::time::sleep(timeout));
        let mut status = None;
        loop {
            tokio::select! {
                biased;
                () = &mut deadline => break,
                exit = child.wait(), if status.is_none() => {
                    status = Some(exit.context(&action)?);
                    // A background process may hold the pipe open indefinitely.
                    deadline.set(tokio::time::sleep(Duration::from_millis(200)));
                }
                read = output.read(&mut chunk), if is_open => {
                    let bytes = &chunk[..read.unwrap_or(0)];
                    is_open = !bytes.is_empty();
                    tail.extend(bytes);
                    tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
                    print(bytes.to_vec()).await?;
                }
            }
            if status.is_some() && !is_open {
                break;
            }
        }
        let status_line = match status {
            Some(status) if status.success() => {
                if keep_background_processes && watchdog_stdin.write_all(b"\n").await.is_ok() {
                    tokio::task::spawn_local(async move {
                        tokio::io::copy(&mut output, &mut tokio::io::sink()).await
                    });
                }
                return Ok(Outcome::Passed);
            }
            Some(status) => format!("[{status}]"),
            None => format!("[timed out: ended after {} seconds]", timeout.as_secs()),
        };
        print(format!("\x1b[m{status_line}\n").into_bytes()).await?;
        let output = format!(
            "{}\n{status_line}",
            take_last_lines(&render_plain_text(tail.make_contiguous()), TAIL_LINES)
        );
        Ok(Outcome::Failed {
            command: command.to_owned(),
            output: output.trim_start_matches('\n').to_owned(),
        })
    }
}

/// Output as a terminal would show it, without colours or overwritten progress bars.
fn render_plain_text(output: &[u8]) -> String {
    let mut emulator = Emulator::new(Size { cols: 200, rows: 4 }, 2 * TAIL_LINES);
    emulator.feed(&crate::screen::convert_lf_to_crlf(output));
    emulator.get_history_text()
}

pub fn take_last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
