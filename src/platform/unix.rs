//! The standard library's Unix extension traits and socket types that other modules may use.

pub use std::os::unix::ffi::{OsStrExt, OsStringExt};
pub use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
pub use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
