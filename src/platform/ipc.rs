//! Unix socket operations: descriptor passing and peer credentials.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

/// The size of the ancillary data of one message.
const CONTROL_BUFFER_SIZE: usize = rustix::cmsg_space!(ScmRights(4));

#[cfg(target_os = "linux")]
const RECEIVE_FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const RECEIVE_FLAGS: RecvFlags = RecvFlags::empty();

/// Like `write`, with up to four descriptors attached to the first byte. After a short write,
/// send the remainder without them.
pub fn send_with_descriptors(
    socket: impl AsFd,
    bytes: &[u8],
    fds: &[BorrowedFd<'_>],
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BUFFER_SIZE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() && (bytes.is_empty() || !control.push(SendAncillaryMessage::ScmRights(fds)))
    {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let bytes = [IoSlice::new(bytes)];
    Ok(retry_on_intr(|| sendmsg(&socket, &bytes, &mut control, SendFlags::empty()))?)
}

/// Like `read`, and appends the received descriptors to `fds`, with close-on-exec set.
/// The kernel drops those that exceed the descriptor limit; the bytes still arrive.
pub fn receive_with_descriptors(
    socket: impl AsFd,
    buffer: &mut [u8],
    fds: &mut Vec<OwnedFd>,
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BUFFER_SIZE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut buffer = [IoSliceMut::new(buffer)];
    let received = retry_on_intr(|| recvmsg(&socket, &mut buffer, &mut control, RECEIVE_FLAGS))?;
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            for fd in rights {
                // macOS has no flag that does this on receipt.
                fcntl_setfd(&fd, FdFlags::CLOEXEC)?;
                fds.push(fd);
            }
        }
    }
    Ok(received.bytes)
}

/// Whether the peer process has the same effective user id as this one.
pub fn is_peer_same_user(socket: impl AsFd) -> bool {
    #[cfg(target_os = "linux")]
    let uid = rustix::net::sockopt::socket_peercred(socket).map(|peer| peer.uid.as_raw());
    #[cfg(not(target_os = "linux"))]
    let uid = nix::unistd::getpeereid(socket).map(|(uid, _)| uid.as_raw());
    uid == Ok(super::process::get_user_id())
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn descriptor_is_received_with_its_message() {
        let (sender, receiver) = UnixStream::pair().unwrap();
        receiver.set_nonblocking(true).unwrap();
        let (mut buffer, mut fds) = ([0; 8], Vec::new());
        let error = receive_with_descriptors(&receiver, &mut buffer, &mut fds).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::WouldBlock);

        let file = tempfile::tempfile().unwrap();
        assert!(send_with_descriptors(&sender, b"", &[file.as_fd()]).is_err());
        assert_eq!(send_with_descriptors(&sender, b"hi", &[file.as_fd()]).unwrap(), 2);
        assert_eq!(receive_with_descriptors(&receiver, &mut buffer, &mut fds).unwrap(), 2);
        assert_eq!(rustix::io::fcntl_getfd(&fds[0]).unwrap(), FdFlags::CLOEXEC);
        File::from(fds.remove(0)).write_all(b"abc").unwrap();
        assert_eq!(file.metadata().unwrap().len(), 3);
        assert!(is_peer_same_user(&receiver));
    }
}
