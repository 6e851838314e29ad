//! Resolves a task's working directory: the subdirectory of its worktree that it was created in.

use std::path::{Path, PathBuf};

use crate::task::Task;

/// The task's subdirectory, unless its worktree lacks it or has a symbolic link there.
pub fn find_subdirectory(task: &Task) -> Option<&Path> {
    let (subdirectory, worktree) = task.subdirectory.as_deref().zip(task.worktree.as_ref())?;
    let directory = worktree.path.canonicalize().ok()?.join(subdirectory);
    (directory.is_dir() && directory.canonicalize().ok()? == directory).then_some(subdirectory)
}

/// Where the task's agents and shells start.
pub fn find_working_directory(task: &Task) -> PathBuf {
    find_subdirectory(task)
        .map_or_else(|| task.get_directory().to_owned(), |it| task.get_directory().join(it))
}

/// The relative path from `subdirectory` to the root, such as `../../`.
pub fn format_path_to_root(subdirectory: &Path) -> String {
    "../".repeat(subdirectory.components().count())
}
