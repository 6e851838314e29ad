//! Recognizes servers that start on first use and then serve all of the user's programs. Such a
//! server has the environment of whichever task happened to start it.

use crate::platform::process::ProcessInfo;

/// Process names, truncated to 15 bytes as on Linux.
const SERVER_NAMES: &[&str] = &[
    "conmon",
    "dbus-daemon",
    "dirmngr",
    "gnome-keyring-d",
    "gpg-agent",
    "keyboxd",
    "limactl",
    "mosh-server",
    "scdaemon",
    "ssh-agent",
    "tmux: server",
    "watchman",
];

/// Programs whose client has the same name. Only the server leaves its terminal's session.
const DAEMONIZING_NAMES: &[&str] = &["adb", "sccache", "screen", "tmux", "zellij"];

const GIT_SERVER_SUBCOMMANDS: &[&str] =
    &["credential-cache--daemon", "daemon", "fsmonitor--daemon", "gc", "maintenance"];

pub fn is_shared_server(process: &ProcessInfo) -> bool {
    let name = process.name.as_str();
    let arguments: Vec<_> = process.arguments.iter().map(String::as_str).collect();
    match (name, arguments.as_slice()) {
        ("natamux", [_, "keeper"] | [_, "daemon", "run"]) => true,
        // A control master sets its title to "ssh: SOCKET [mux]".
        ("ssh", _) => arguments.iter().any(|it| it.ends_with("[mux]") || *it == "-M"),
        ("git", [_, subcommand, ..]) => GIT_SERVER_SUBCOMMANDS.contains(subcommand),
        ("git-daemon" | "git-credential-", [program, ..]) => program.ends_with("daemon"),
        ("java", _) => arguments.iter().any(|it| it.ends_with(".GradleDaemon")),
        _ if name.starts_with("emacs") => {
            arguments.iter().any(|it| it.starts_with("--") && it.contains("daemon"))
        }
        _ if DAEMONIZING_NAMES.contains(&name) => process.group_id == process.session_id,
        _ => SERVER_NAMES.iter().any(|server| name.get(..15).unwrap_or(name) == *server),
    }
}
