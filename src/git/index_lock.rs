//! Takes `index.lock` in a checkout of the user's. The file's content identifies it as natamux's,
//! so after a kill it can be told from the lock of any other program.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::error::{Context, Error, Result};

const LOCK_FILE: &str = "index.lock";
const CONTENT: &[u8] = b"natamux is landing a task\n";
/// An editor's `git status` holds the lock only briefly.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// The lock file is prepared in `temporary_directory`, so that it never exists without content.
pub(super) fn acquire_lock(git_directory: &Path, temporary_directory: &Path) -> Result<()> {
    let (path, started_at) = (git_directory.join(LOCK_FILE), Instant::now());
    let action = format!("create {}", path.display());
    let mut file = tempfile::NamedTempFile::new_in(temporary_directory).context(&action)?;
    file.write_all(CONTENT).context(&action)?;
    loop {
        match file.persist_noclobber(&path) {
            Ok(_) => return Ok(()),
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(failure.error).context(action);
            }
            Err(_) if started_at.elapsed() > ACQUIRE_TIMEOUT => {
                return Err(Error::conflict(format!("Another program holds {}.", path.display()))
                    .with_hint(
                        "Let it finish, or delete the file if no git is running. Then retry.",
                    ));
            }
            Err(failure) => file = failure.file,
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}

pub(super) fn is_own_lock(path: &Path) -> bool {
    let mut content = [0; CONTENT.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut content)).is_ok()
        && content == CONTENT
}

pub(super) fn is_held(git_directory: &Path) -> bool {
    is_own_lock(&git_directory.join(LOCK_FILE))
}

/// Leaves another program's lock in place.
pub(super) fn release_lock(git_directory: &Path) -> Result<()> {
    if is_held(git_directory) {
        fs::remove_file(git_directory.join(LOCK_FILE)).context("unlock the index")?;
    }
    Ok(())
}
