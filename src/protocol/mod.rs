//! The protocol of the daemon's socket: one JSON object per line. A key, a click, a command and an
//! MCP tool all become one of these requests.

mod connection;
mod envelope;
mod policy;
mod request;
mod spool;
mod typed;
mod view;

pub use connection::Connection;
pub use envelope::*;
pub use policy::*;
pub use request::*;
pub use spool::Spool;
pub use typed::*;
pub use view::*;
