//! Registers descriptors with the runtime for readiness events.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::pty::Pty;

/// A type that owns one descriptor, and keeps that same one open for as long as it lives.
pub trait SoleDescriptor: AsRawFd {}

impl SoleDescriptor for OwnedFd {}
impl SoleDescriptor for Pty {}

#[expect(unsafe_code, reason = "tokio has no safe way to watch a descriptor of another type")]
fn register_descriptor<T: SoleDescriptor>(owner: T, interest: Interest) -> io::Result<AsyncFd<T>> {
    // SAFETY: the `AsyncFd` takes `owner`, and with it the descriptor, which nothing replaces.
    Ok(unsafe { AsyncFd::register_with_interest(owner, interest) }?)
}

pub fn register_for_reading<T: SoleDescriptor>(owner: T) -> io::Result<AsyncFd<T>> {
    register_descriptor(owner, Interest::READABLE)
}

/// Watches a copy, so that the interest in writing can be dropped on its own.
pub fn register_for_writing(original: impl AsFd) -> io::Result<AsyncFd<OwnedFd>> {
    register_descriptor(original.as_fd().try_clone_to_owned()?, Interest::WRITABLE)
}
