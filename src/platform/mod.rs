//! Calls to the operating system. Outside tests, no other module uses `rustix`, `nix`,
//! `signal_hook`, `std::os::unix` or `/proc`. This module imports only `error` from the crate.

pub mod descriptor;
pub mod descriptor_limit;
pub mod directory;
pub mod fs;
pub mod ipc;
#[cfg(target_os = "macos")]
mod mach;
pub mod process;
pub mod pty;
pub mod readiness;
pub mod signal;
pub mod tty;
pub mod unix;
