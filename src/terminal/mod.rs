//! Terminals: the emulator of each pane, and the user's host terminal that displays them. This
//! module does not depend on tasks.

mod emulator;
mod encode;
mod history;
pub mod host_terminal;
mod input;
mod modes;

pub use emulator::*;
pub use encode::*;
pub use input::*;
pub use modes::*;

pub use crate::platform::tty::Size;
