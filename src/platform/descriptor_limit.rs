//! The limit on open descriptors. natamux needs at least one per terminal, but child processes
//! must inherit the user's original limit: programs that use `select` fail above 1,024.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The maximum that macOS grants. It exceeds the number of PTYs that can exist.
const TARGET_LIMIT: u64 = 10_240;
/// Descriptors below this stay free, so that a process can be spawned under a low limit.
const RESERVED_COUNT: i32 = 64;

static ORIGINAL: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// The soft limit that this process started with. `None` is unlimited.
pub fn get_original_limit() -> Option<u64> {
    ORIGINAL.current
}

/// Raises this process's soft limit, and records the original one for child processes.
pub fn raise_limit() {
    let target = ORIGINAL.maximum.map_or(TARGET_LIMIT, |hard| hard.min(TARGET_LIMIT));
    if get_original_limit().is_some_and(|soft| soft < target) {
        set_limit(Some(target));
    }
}

/// Runs `spawn` with the soft limit set to `limit`, so that its child process inherits that.
pub fn with_limit<T>(limit: Option<u64>, spawn: impl FnOnce() -> T) -> T {
    let previous = getrlimit(Resource::Nofile).current;
    set_limit(limit);
    let result = spawn();
    set_limit(previous);
    result
}

/// Duplicates `fd` to a number of at least `RESERVED_COUNT`, with close-on-exec set.
pub fn duplicate_above_reserved(fd: impl AsFd) -> io::Result<OwnedFd> {
    Ok(rustix::io::fcntl_dupfd_cloexec(fd, RESERVED_COUNT)?)
}

fn set_limit(current: Option<u64>) {
    // On failure the previous limit stays, and an `open` that exceeds it reports its own error.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..*ORIGINAL });
}
