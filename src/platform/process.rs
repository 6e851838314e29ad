//! Reads the process table, and manages the identity and session of this process.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Pid;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::error::{Context, Result};

/// A snapshot of one running process.
#[derive(Debug, Clone, Default)]
pub struct ProcessInfo {
    pub pid: u32,
    pub parent_pid: Option<u32>,
    pub group_id: Option<u32>,
    pub session_id: Option<u32>,
    /// Seconds since the Unix epoch.
    pub start_time: u64,
    /// Linux truncates it to 15 bytes.
    pub name: String,
    pub arguments: Vec<String>,
    /// The requested variables, as of the last `exec`. Empty if the process is unreadable, or has
    /// overwritten its environment to set its title.
    pub variables: Vec<(&'static str, OsString)>,
}

impl ProcessInfo {
    pub fn get_variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.as_os_str())
    }
}

/// `pid`, its parent, and so on, with the variables among `variable_names`.
pub fn list_ancestry(pid: u32, variable_names: &[&'static str]) -> Result<Vec<ProcessInfo>> {
    let mut system = System::new().context("read the process table")?;
    let fields = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    let (mut ancestry, mut next) = (Vec::<ProcessInfo>::new(), Some(pid));
    // A reused pid could close a loop.
    while let Some(pid) = next.filter(|pid| ancestry.iter().all(|process| process.pid != *pid)) {
        let pid = sysinfo::Pid::from_u32(pid);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, fields);
        let Some(process) = system.process(pid) else { break };
        ancestry.push(read_process(process, variable_names));
        next = process.parent().map(sysinfo::Pid::as_u32);
    }
    Ok(ancestry)
}

pub fn get_session_id(pid: u32) -> Option<u32> {
    rustix::process::getsid(Some(to_pid(pid)?)).ok().map(from_pid)
}

/// Lists all processes except zombies, ordered by pid, with the non-empty environment variables
/// among `variable_names`.
pub fn list_processes(variable_names: &[&'static str]) -> Result<Vec<ProcessInfo>> {
    let mut system = System::new().context("read the process table")?;
    let fields = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_cmd(UpdateKind::Always)
        .with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, fields);
    let mut processes: Vec<_> = system
        .processes()
        .values()
        .filter(|process| !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead))
        .map(|process| read_process(process, variable_names))
        .collect();
    processes.sort_by_key(|process| process.pid);
    Ok(processes)
}

/// None if `pid` has exited or belongs to another user.
pub fn find_working_directory(pid: u32) -> Option<PathBuf> {
    inspect_process(pid, |process| process.cwd().map(PathBuf::from))
}

fn inspect_process<T>(pid: u32, inspect: impl FnOnce(&sysinfo::Process) -> Option<T>) -> Option<T> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::Pid::from_u32(pid));
    let fields = ProcessRefreshKind::nothing().without_tasks().with_cwd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, fields);
    inspect(system.process(pid)?)
}

fn read_process(process: &sysinfo::Process, variable_names: &[&'static str]) -> ProcessInfo {
    let pid = process.pid().as_u32();
    let find_variable = |&name: &&'static str| {
        let value = process
            .environ()
            .iter()
            .find_map(|entry| entry.as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        (!value.is_empty()).then(|| (name, OsStr::from_bytes(value).to_owned()))
    };
    let variables = variable_names.iter().filter_map(find_variable).collect();
    // The id is 0 for a kernel thread, or a leader outside this pid namespace. `rustix::Pid`
    // cannot represent that, so `getpgid` is called only where the session is visible.
    let session_id = process.session_id().map(sysinfo::Pid::as_u32).filter(|id| *id != 0);
    ProcessInfo {
        pid,
        parent_pid: process.parent().map(sysinfo::Pid::as_u32),
        group_id: session_id.and_then(|_| get_group_id(pid)),
        session_id,
        start_time: process.start_time(),
        name: process.name().to_string_lossy().into_owned(),
        arguments: process.cmd().iter().map(|it| it.to_string_lossy().into_owned()).collect(),
        variables,
    }
}

pub fn get_group_id(pid: u32) -> Option<u32> {
    rustix::process::getpgid(Some(to_pid(pid)?)).ok().map(from_pid)
}

/// Whether `pid` exists and this process may signal it. A zombie counts.
pub fn process_exists(pid: u32) -> bool {
    to_pid(pid).is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok())
}

/// Whether the process group has a member that this process may signal.
pub fn group_exists(group_id: u32) -> bool {
    to_pid(group_id).is_some_and(|id| rustix::process::test_kill_process_group(id).is_ok())
}

/// The effective user id of this process.
pub fn get_user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Detaches this process from the terminal and the login session that started it. Call it before
/// any thread is spawned.
pub fn detach_from_session() {
    // This fails only for a process group leader, which a user started directly from a shell.
    let _ = rustix::process::setsid();
    #[cfg(target_os = "macos")]
    super::mach::enter_user_namespace();
}

/// The absolute path of the running program, without symbolic links. On macOS `current_exe` can
/// name a symbolic link with a relative target, which is how Homebrew installs a program.
pub fn get_executable_path() -> io::Result<PathBuf> {
    std::env::current_exe()?.canonicalize()
}

/// Replaces this process with `command`. It returns only on failure.
pub fn exec_command(command: &mut Command) -> io::Error {
    command.exec()
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProcessSummary {
    pub name: String,
    /// `None` if it was deleted or is unreadable.
    pub working_directory: Option<PathBuf>,
}

/// The screen thread calls this four times a second for each active shell. On Linux it therefore
/// reads only the two `/proc` entries that it needs, where sysinfo reads several more.
pub fn find_process_summary(pid: u32) -> Option<ProcessSummary> {
    if cfg!(target_os = "linux") { read_procfs_summary(pid) } else { read_sysinfo_summary(pid) }
}

fn read_sysinfo_summary(pid: u32) -> Option<ProcessSummary> {
    inspect_process(pid, |process| {
        Some(ProcessSummary {
            name: process.name().to_string_lossy().into_owned(),
            working_directory: process.cwd().filter(|path| path.is_dir()).map(PathBuf::from),
        })
    })
}

fn read_procfs_summary(pid: u32) -> Option<ProcessSummary> {
    let name = std::fs::read_to_string(format!("/proc/{pid}/comm")).ok()?.trim_end().to_owned();
    let working_directory = std::fs::read_link(format!("/proc/{pid}/cwd"))
        .ok()
        .filter(|path| !path.as_os_str().as_bytes().ends_with(b" (deleted)"));
    Some(ProcessSummary { name, working_directory })
}

pub(super) fn from_pid(pid: Pid) -> u32 {
    pid.as_raw_pid().cast_unsigned()
}

pub(super) fn to_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::Stdio;

    use super::*;

    #[test]
    fn summary_has_the_name_and_omits_a_deleted_working_directory() {
        let directory = tempfile::tempdir().unwrap();
        let mut command = Command::new("cat");
        command.current_dir(&directory).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        // `spawn` can return before the kernel has set the new name; an echoed byte cannot.
        crate::platform::descriptor::write(child.stdin.as_ref().unwrap(), b"x").unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let assert_summary = |working_directory| {
            let expected = Some(ProcessSummary { name: "cat".into(), working_directory });
            assert_eq!(read_sysinfo_summary(child.id()), expected);
            assert_eq!(find_process_summary(child.id()), expected);
        };
        assert_summary(Some(directory.path().canonicalize().unwrap()));
        directory.close().unwrap();
        assert_summary(None);
        child.wait().unwrap();
        assert_eq!(read_sysinfo_summary(child.id()), None);
        assert_eq!(find_process_summary(child.id()), None);
    }
}
