//! A task's worktree behaves like the main checkout.

mod clones;
mod direnv;
mod relocation;
mod subdirectory;
