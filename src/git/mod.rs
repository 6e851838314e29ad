//! Worktrees, diffs and landing. Nothing here knows of tasks, and every call blocks.
//!
//! git2 reads. Anything that must honour the user's hooks, signing, filters, sparse checkout or
//! credentials runs `git` (2.36 or later) through [`gateway`].

mod archive;
mod branch;
mod caches;
mod changes;
mod checkout;
mod checkout_update;
mod combine;
mod commit;
mod copy;
mod diff;
mod files;
mod fork;
mod gateway;
mod github;
mod history;
mod hooks;
mod id;
mod index;
mod index_lock;
mod land;
mod lock;
mod private_paths;
mod rebase;
mod registration;
mod released_save;
mod relocation;
mod remote;
mod remove;
mod repository;
mod restore;
mod saved;
mod snapshot;
mod status;
mod submodule;
mod submodule_init;
#[cfg(test)]
mod tests;
mod tracking;
mod trash;
mod tree_diff;
mod update;
mod verify;
mod worktree;

pub use branch::slugify;
pub use changes::{Changes, Patch, Stats, compute_stats};
pub use combine::CombineResult;
pub use commit::Commit;
pub use copy::CopyResult;
pub use diff::{Change, Content, Diff, FileDiff, Hunk, Line, LineKind};
pub use gateway::Env;
pub use github::{Checks, Issue, PullRequest, PullRequestState};
pub use id::ObjectId;
pub use index::LargeFiles;
pub use land::{Landing, Strategy};
pub use private_paths::SESSIONS_DIRECTORY;
pub use remove::RemovalResult;
pub use repository::{Base, Repository};
pub use snapshot::{Snapshot, SnapshotStore};
pub use status::format_paths;
pub use trash::TrashSlot;
pub use update::{Conflict, RebasedWork, Update};
pub use verify::{
    compare_with_snapshot, find_conflict_markers, find_modified_files, find_omitted_files,
};
pub use worktree::{NewWorktree, Progress, Worktree};
