//! Tests of the built binary, driven as users and agents drive it: by commands, and through real
//! PTYs.

mod harness;

mod answers;
mod chaos;
mod checks;
mod daemon;
mod delivery;
mod error_codes;
#[cfg(target_os = "linux")]
mod faults;
mod hooks;
mod landing;
mod limits;
mod mcp;
mod notifications;
mod onboarding;
mod phases;
mod principals;
mod released_formats;
mod resource_usage;
mod scheduling;
mod shells;
mod status;
mod tasks;
mod terminals;
mod trust;
mod workflows;
mod workspace;
mod worktrees;
