//! `natamux daemon`.

use clap::Subcommand;

use super::client::{Client, Options, is_running};
use super::output;
use crate::data_dir::DataDir;
use crate::error::{Error, Result};
use crate::platform::process::detach_from_session;
use crate::protocol::{DaemonStatus, GetStatus, RestartDaemon, StopDaemon, TypedRequest};

#[derive(Subcommand)]
pub enum Command {
    /// Start it, if it is not running
    Start,
    /// Stop it, and close every terminal. Agents are resumed at the next start
    Stop,
    /// Replace it with this natamux, and keep every terminal
    Restart,
    /// Print whether it is running. Exits with 1 if it is not
    Status {
        #[arg(long)]
        json: bool,
    },
    #[command(hide = true)]
    Run,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let data = DataDir::locate()?;
        match self {
            Self::Start => print_status(&get_status()?),
            Self::Stop => output::print_lines(match shut_down_daemon(&data, StopDaemon {})? {
                true => "The daemon has stopped.",
                false => "The daemon is not running.",
            }),
            Self::Restart => {
                if is_running(&data) {
                    data.install_program()?;
                }
                shut_down_daemon(&data, RestartDaemon {})?;
                print_status(&get_status()?)
            }
            Self::Status { .. } if !is_running(&data) => {
                Err(Error::unavailable("The daemon is not running.")
                    .with_hint("Any command starts it, such as `natamux daemon start`."))
            }
            Self::Status { json: true } => output::print_json(&get_status()?),
            Self::Status { json: false } => print_status(&get_status()?),
            Self::Run => {
                // A new session, so that closing the starting terminal does not send SIGHUP here.
                detach_from_session();
                // Pipes and locks inherited from the first command's parent must not stay open.
                portable_pty::unix::close_random_fds();
                crate::daemon::run(&data)
            }
        }
    }
}

pub fn get_status() -> Result<DaemonStatus> {
    Client::locate()?.call(GetStatus {})
}

fn print_status(status: &DaemonStatus) -> Result<()> {
    let DaemonStatus { pid, version, tasks, terminals, clients, data_dir, .. } = status;
    output::print_lines(&format!(
        "The daemon is running: natamux {version}, process {pid}.\nTasks: {tasks}. Terminals: {terminals}. Clients: {clients}.\nData: {}",
        data_dir.display()
    ))
}

/// Sends `request` and waits for the daemon to exit. Returns whether one was running.
fn shut_down_daemon(data: &DataDir, request: impl TypedRequest) -> Result<bool> {
    Ok(Client::new(data, Options::SHUTDOWN).try_call(request)?.is_some())
}
