//! Inspects the daemon's files, socket and processes directly.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use super::{Agent, TestEnvironment, decode_output, wait_for_value};

impl TestEnvironment {
    pub fn get_data_path(&self, path: &str) -> PathBuf {
        self.root.join("data").join(path)
    }

    pub fn get_socket_path(&self) -> PathBuf {
        self.get_data_path("daemon.sock")
    }

    /// Sends a line to the daemon, and returns the first line of its reply.
    pub fn send_raw_request(&self, line: &str) -> String {
        let mut stream = UnixStream::connect(self.get_socket_path()).unwrap();
        let _write_result = stream.write_all(format!("{line}\n").as_bytes());
        let mut reply = String::new();
        BufReader::new(stream).read_line(&mut reply).unwrap();
        reply
    }

    /// Creates a shell task in the main checkout.
    pub fn create_plain_shell(&self) -> String {
        self.run_successfully(&["new", "shell", "--agent", "shell", "--here"])
    }

    /// Connects to the fake agent that started last for the task `id`.
    #[track_caller]
    pub fn wait_for_task_agent(&self, id: &str) -> Agent {
        let agents_directory = self.root.join("fake-agents");
        let read = |path: &str| std::fs::read_to_string(agents_directory.join(path)).ok();
        let belongs_to_task =
            |name: &&str| read(&format!("{name}/words")).is_some_and(|fields| fields.contains(id));
        let name = || read("started")?.lines().rev().find(belongs_to_task).map(str::to_owned);
        Agent::connect(
            &agents_directory,
            &wait_for_value(name, || {
                self.run_successfully(&["why", id]) + &self.run_successfully(&["capture", id])
            }),
        )
    }

    /// Runs `command` in a shell task, and returns its single line of output.
    #[track_caller]
    pub fn run_in_shell(&self, id: &str, command: &str) -> String {
        let marker = format!("m{}", self.run_successfully(&["capture", id, "--history"]).len());
        self.run_successfully(&[
            "send",
            id,
            &format!("echo \"{marker}\"\"<$({command})>\"'{marker}'"),
        ]);
        let printed = self.wait_for_output(id, &format!(">{marker}"));
        let output = printed.rsplit_once(&format!("{marker}<")).unwrap().1;
        output.split_once(&format!(">{marker}")).unwrap().0.to_owned()
    }
}

/// False for a zombie.
pub fn is_running(pid: u32) -> bool {
    match std::fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => !stat.contains(") Z "),
        Err(_) if cfg!(target_os = "linux") => false,
        Err(_) => {
            let state = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output();
            decode_output(&state.unwrap().stdout).starts_with(|state| state != 'Z')
        }
    }
}
