//! The client side of the daemon's socket. It is blocking, and needs no async runtime.

use std::io::{self, BufRead, BufReader, Write};

use super::{
    Envelope, MAX_MESSAGE_BYTES, Reply, Response, create_too_large_error,
    create_unknown_outcome_error, encode_line,
};
use crate::data_dir::DataDir;
use crate::error::{Error, Result};
use crate::platform::unix::UnixStream;

pub struct Connection {
    reader: BufReader<UnixStream>,
}

impl Connection {
    pub fn open(data: &DataDir) -> io::Result<Self> {
        let stream = UnixStream::connect(data.get_socket_path())?;
        if !crate::platform::ipc::is_peer_same_user(&stream) {
            return Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                "the socket belongs to another user",
            ));
        }
        Ok(Self { reader: BufReader::new(stream) })
    }

    /// Whether a daemon replies. One that is shutting down still accepts connections.
    pub fn is_daemon_responding(data: &DataDir) -> bool {
        Self::open(data).is_ok_and(|mut connection| {
            let _ =
                connection.as_stream().set_read_timeout(Some(std::time::Duration::from_secs(2)));
            connection
                .send_request(&Envelope::new(super::Request::Status, super::Caller::default()))
                .is_ok()
        })
    }

    pub fn as_stream(&self) -> &UnixStream {
        self.reader.get_ref()
    }

    /// Sends a request and returns its first reply, as [`Self::receive`] does.
    pub fn try_send_request(&mut self, envelope: &Envelope) -> Option<Result<Reply>> {
        match encode_line(envelope) {
            Ok(line) if line.len() > MAX_MESSAGE_BYTES => Some(Err(create_too_large_error())),
            Ok(line) => {
                // A daemon that rejects a connection closes it without reading, but sends an error
                // first.
                let _ = self.as_stream().write_all(&line);
                self.receive()
            }
            Err(error) => Some(Err(error)),
        }
    }

    /// The next reply or error; `None` if the daemon closed the connection or the read timed out.
    pub fn receive(&mut self) -> Option<Result<Reply>> {
        let mut line = Vec::new();
        self.reader.read_until(b'\n', &mut line).ok()?;
        line.pop_if(|last| *last == b'\n')?;
        Some(match serde_json::from_slice(&line) {
            Ok(Response::Ok(reply)) => Ok(reply),
            Ok(Response::Error(error)) => Err(error),
            Err(cause) => Err(Error::protocol(format!("Cannot read the daemon's reply: {cause}."))
                .with_hint("If natamux was upgraded, run `natamux daemon restart`.")),
        })
    }

    /// Whether the read buffer holds bytes that [`Self::receive`] has not returned.
    pub fn has_buffered_data(&self) -> bool {
        !self.reader.buffer().is_empty()
    }

    pub fn send_request(&mut self, envelope: &Envelope) -> Result<Reply> {
        self.try_send_request(envelope).unwrap_or_else(|| Err(create_unknown_outcome_error()))
    }
}
