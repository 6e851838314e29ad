//! The wire protocol between the daemon and the keeper: length-prefixed JSON, with at most one
//! descriptor attached.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{BorrowedFd, OwnedFd};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::platform::ipc;
use crate::platform::unix::UnixStream;
use crate::terminal::Size;

/// A keeper outlives upgrades, so increment this only when an old one cannot serve a new daemon.
pub const VERSION: u32 = 1;
/// Well above the largest environment and arguments that a system accepts.
const MAX_MESSAGE_BYTES: u32 = 32 << 20;

/// The keeper's first message. Its format must never change.
#[derive(Serialize, Deserialize)]
pub struct Handshake {
    pub version: u32,
    pub pid: u32,
}

/// The daemon's settings for the processes that the keeper spawns.
#[derive(Serialize, Deserialize)]
pub struct SpawnConfig {
    pub program: OsString,
    pub descriptor_limit: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct SpawnParams {
    pub argv: Vec<OsString>,
    pub cwd: OsString,
    pub env: Vec<(OsString, OsString)>,
    pub size: Size,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Marks the connection as a daemon's.
    Attach(SpawnConfig),
    Keys,
    Fetch(String),
    Spawn(String, SpawnParams),
    /// Carries the PTY master descriptor.
    Adopt(String, u32),
    Close(String),
    /// Writes the bytes to a terminal, and records the number as its last paste id.
    Paste(String, i64, Vec<u8>),
    LastPaste(String),
    #[serde(rename = "Remember")]
    SetBlob(String, Vec<u8>),
    #[serde(rename = "Recall")]
    GetBlob(String),
    #[serde(rename = "Forget")]
    RemoveBlob(String),
    Stop,
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    Done,
    Keys(Vec<String>),
    /// The program's pid. Carries the PTY master descriptor.
    Terminal(u32),
    /// The number of bytes written.
    Pasted(usize),
    LastPaste(Option<i64>),
    Blob(Option<Vec<u8>>),
    Failed(Error),
}

fn validate_length(len: usize) -> io::Result<u32> {
    let len = u32::try_from(len).ok().filter(|len| *len <= MAX_MESSAGE_BYTES);
    len.ok_or_else(|| io::Error::other(format!("the message exceeds {} bytes", MAX_MESSAGE_BYTES)))
}

pub fn send_message(
    mut socket: &UnixStream,
    message: &impl Serialize,
    fd: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let frame = [&validate_length(body.len())?.to_be_bytes()[..], &body].concat();
    let sent = ipc::send_with_descriptors(socket, &frame[..1], fd.as_slice())?;
    socket.write_all(&frame[sent..])
}

pub fn receive_message<T: DeserializeOwned>(
    mut socket: &UnixStream,
) -> io::Result<(T, Option<OwnedFd>)> {
    let (mut len, mut fds) = ([0; 4], Vec::new());
    let received = ipc::receive_with_descriptors(socket, &mut len, &mut fds)?;
    socket.read_exact(&mut len[received..])?;
    let mut body = vec![0; validate_length(u32::from_be_bytes(len) as usize)? as usize];
    socket.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&body)?, fds.pop()))
}
