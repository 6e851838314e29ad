//! Persistent storage: the database, and the session directories that mirror it.

mod database;
pub mod inbox;
mod schema;
pub mod session_directory;

pub use database::{Change, Receipt, Store};
