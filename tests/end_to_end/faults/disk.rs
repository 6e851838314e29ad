//! A small tmpfs that a test can fill and free.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::Errno;

use crate::harness::{NATAMUX, expect_success};

/// Enough for any command of a cycle.
pub const WORKING_SPACE: u64 = 48 << 20;

pub struct Disk {
    mount_point: PathBuf,
    filler: File,
}

impl Disk {
    pub fn mount(mount_point: &Path) -> Self {
        // The data directory holds a copy of the program, and two while a daemon starts.
        let size = 2 * fs::metadata(NATAMUX).unwrap().len() + 2 * WORKING_SPACE;
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &format!("size={size},mode=700"), "tmpfs"]);
        expect_success(mount.arg(mount_point).output().unwrap());
        let filler = tempfile::tempfile_in(mount_point).unwrap();
        Self { mount_point: mount_point.to_owned(), filler }
    }

    /// Allocates space until at most `remaining_bytes` are free.
    pub fn fill(&self, remaining_bytes: u64) {
        loop {
            let usage = statvfs(&self.mount_point).unwrap();
            let excess = (usage.f_bavail * usage.f_frsize).saturating_sub(remaining_bytes);
            if excess == 0 {
                return;
            }
            let offset = self.filler.metadata().unwrap().len();
            // Half at a time, as the command under test allocates too.
            match fallocate(&self.filler, FallocateFlags::empty(), offset, excess.div_ceil(2)) {
                Ok(()) | Err(Errno::NOSPC | Errno::INTR) => {}
                Err(error) => panic!("cannot fill {}: {error}", self.mount_point.display()),
            }
        }
    }

    pub fn free(&self) {
        self.filler.set_len(0).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Lazy, because `filler` is still open.
        let _ = Command::new("umount").arg("--lazy").arg(&self.mount_point).status();
    }
}
