//! The daemon's interface: the socket, attached clients, and the handling of their requests.

pub mod attach;
pub mod authentication;
mod authorization;
pub mod dispatch;
pub mod idempotency;
pub mod notices;
pub mod server;
