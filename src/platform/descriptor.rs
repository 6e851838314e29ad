//! Unbuffered I/O and polling on file descriptors. `read` and `write` retry after `EINTR`.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::io::{Errno, retry_on_intr};

pub fn read(fd: impl AsFd, buffer: &mut [u8]) -> io::Result<usize> {
    Ok(retry_on_intr(|| rustix::io::read(&fd, &mut *buffer))?)
}

pub fn write(fd: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    Ok(retry_on_intr(|| rustix::io::write(&fd, bytes))?)
}

/// Writes `bytes` to a non-blocking `fd` as its reader drains it, until `timeout` expires or a write
/// fails. Returns the number of bytes written.
pub fn write_with_timeout(fd: impl AsFd, bytes: &[u8], timeout: Duration) -> usize {
    // `poll` on macOS is documented not to support devices, and `fd` may be a PTY.
    const RETRY_INTERVAL: Duration = Duration::from_millis(1);
    let (start, mut written) = (Instant::now(), 0);
    while written < bytes.len() {
        match write(&fd, &bytes[written..]) {
            Ok(count @ 1..) => written += count,
            Err(error)
                if error.kind() == io::ErrorKind::WouldBlock && start.elapsed() < timeout =>
            {
                std::thread::sleep(RETRY_INTERVAL);
            }
            Ok(0) | Err(_) => break,
        }
    }
    written
}

pub fn set_nonblocking(fd: impl AsFd, is_nonblocking: bool) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(fd, is_nonblocking)?)
}

/// The file status flags of a descriptor, such as `O_NONBLOCK`.
#[derive(Debug, Clone, Copy)]
pub struct StatusFlags(OFlags);

pub fn get_status_flags(fd: impl AsFd) -> io::Result<StatusFlags> {
    Ok(StatusFlags(rustix::fs::fcntl_getfl(fd)?))
}

pub fn set_status_flags(fd: impl AsFd, flags: StatusFlags) -> io::Result<()> {
    Ok(rustix::fs::fcntl_setfl(fd, flags.0)?)
}

/// Waits until one of `fds` is readable or closed, and returns the readiness of each. All are
/// false if `timeout` expires or a signal arrives first.
pub fn poll_readable<'a>(
    fds: impl IntoIterator<Item = BorrowedFd<'a>>,
    timeout: Option<Duration>,
) -> io::Result<Vec<bool>> {
    let mut fds: Vec<_> =
        fds.into_iter().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    match poll(&mut fds, to_timespec(timeout).as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(fds.iter().map(|fd| !fd.revents().is_empty()).collect()),
        Err(errno) => Err(errno.into()),
    }
}

/// Whether `fd` is readable or closed within `timeout`. A signal restarts the wait.
pub fn is_readable_within(fd: impl AsFd, timeout: Duration) -> bool {
    let (mut fds, timeout) = ([PollFd::new(&fd, PollFlags::IN)], to_timespec(Some(timeout)));
    retry_on_intr(|| poll(&mut fds, timeout.as_ref())).is_ok_and(|count| count > 0)
}

/// A `timeout` that overflows `Timespec` becomes an unlimited one.
fn to_timespec(timeout: Option<Duration>) -> Option<Timespec> {
    timeout?.try_into().ok()
}

/// Redirects standard error to `/dev/null`.
pub fn discard_stderr() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(File::options().write(true).open("/dev/null")?)?)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn write_with_timeout_continues_while_the_reader_drains() {
        let (mut reader, writer) = io::pipe().unwrap();
        set_nonblocking(&writer, true).unwrap();
        let bytes: Vec<u8> = (0..=250).cycle().take(2 << 20).collect();
        let first_count = write_with_timeout(&writer, &bytes, Duration::from_millis(5));
        assert!((1..bytes.len()).contains(&first_count));

        let reading = std::thread::spawn(move || {
            let mut received = Vec::new();
            reader.read_to_end(&mut received).map(|_| received)
        });
        let remainder = &bytes[first_count..];
        assert_eq!(write_with_timeout(writer, remainder, Duration::from_secs(60)), remainder.len());
        assert!(reading.join().unwrap().unwrap() == bytes);
    }
}
