//! Kills every process of one test environment at once, and no other process.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

/// The parent's id, or `None` if `pid` has exited.
fn read_parent_id(pid: u32) -> Option<u32> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    fields.next()?.parse().ok()
}

fn has_home(pid: u32, home: &Path) -> bool {
    let expected = format!("HOME={}", home.display());
    fs::read(format!("/proc/{pid}/environ")).is_ok_and(|environment| {
        environment.split(|byte| *byte == 0).any(|entry| entry == expected.as_bytes())
    })
}

/// Stops the processes whose `HOME` is `home`, and their descendants, whose environment reads as
/// empty during `exec`. Returns their pidfds, parents first; a pidfd cannot signal a process that
/// has reused the id.
fn stop_processes(home: &Path) -> Vec<OwnedFd> {
    let mut stopped_ids = BTreeSet::new();
    let mut pidfds = Vec::new();
    let mut unchanged_scan_count = 0;
    // A process can finish a `fork` after the signal is sent, so one unchanged scan is too few.
    while unchanged_scan_count < 2 {
        unchanged_scan_count += 1;
        let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
        for pid in names.filter_map(|name| name.to_str()?.parse::<u32>().ok()) {
            let is_target = || {
                read_parent_id(pid)
                    .is_some_and(|parent| stopped_ids.contains(&parent) || has_home(pid, home))
            };
            if !stopped_ids.contains(&pid)
                && is_target()
                && let Some(id) = Pid::from_raw(pid.cast_signed())
                && let Ok(pidfd) = pidfd_open(id, PidfdFlags::empty())
                && is_target()
                && pidfd_send_signal(&pidfd, Signal::STOP).is_ok()
            {
                stopped_ids.insert(pid);
                pidfds.push(pidfd);
                unchanged_scan_count = 0;
            }
        }
    }
    pidfds
}

/// Kills every process whose `HOME` is `home`, and waits until all have exited.
pub fn kill_processes(home: &Path) {
    loop {
        let pidfds = stop_processes(home);
        if pidfds.is_empty() {
            return;
        }
        // Children first: the exit of a parent would send its stopped children SIGHUP and
        // SIGCONT, on which git deletes its lock files.
        for pidfd in pidfds.iter().rev() {
            let _already_exited = pidfd_send_signal(pidfd, Signal::KILL);
        }
        for pidfd in &pidfds {
            retry_on_intr(|| poll(&mut [PollFd::new(pidfd, PollFlags::IN)], None)).unwrap();
        }
    }
}
