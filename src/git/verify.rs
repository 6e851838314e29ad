//! Checks that the tree that lands is the one that was reviewed and checked.

use std::path::{Path, PathBuf};

use git2::AttrCheckFlags;

use super::checkout::Checkout;
use super::fork::{find_fork_point, get_tree};
use super::index::{Index, LargeFiles};
use super::{Base, Content, Env, ObjectId, Snapshot, SnapshotStore, tree_diff};
use crate::error::Result;

/// The changed files of `worktree` that no diff shows: untracked ones above the size limit, and
/// edits that an index flag hides.
pub fn find_omitted_files(env: &Env, worktree: &Path) -> Result<Vec<PathBuf>> {
    let checkout = Checkout::discover(env, worktree)?;
    let index = Index::open_copy(&checkout)?;
    let (_, omitted) = index.list_untracked(LargeFiles::Omit)?;
    let large = omitted.into_iter().filter(|(_, reason)| *reason == Content::TooLarge);
    Ok(large.map(|(path, _)| path).chain(index.find_hidden_edits()?).collect())
}

/// The paths in which `commit` differs from `snapshot`, which is in `store`.
pub fn compare_with_snapshot(
    env: &Env,
    worktree: &Path,
    commit: &ObjectId,
    snapshot: &Snapshot,
    store: &SnapshotStore,
) -> Result<Vec<PathBuf>> {
    let mut checkout = Checkout::discover(env, worktree)?;
    let tree = get_tree(&checkout.repo, commit.resolve(&checkout.repo)?)?.id();
    if snapshot.tree == tree.into() {
        return Ok(Vec::new());
    }
    let store = store.open(&checkout.repo)?;
    checkout.redirect_objects(store.get_directory())?;
    Ok(Vec::from_iter(checkout.list_changed_paths(snapshot.tree.resolve(&checkout.repo)?, tree)?))
}

/// The tracked files of `worktree` that differ from `commit`, in HEAD, the index or on disk.
pub fn find_modified_files(env: &Env, worktree: &Path, commit: &ObjectId) -> Result<Vec<PathBuf>> {
    let checkout = Checkout::discover(env, worktree)?;
    let (expected, head) = (commit.resolve(&checkout.repo)?, checkout.get_head()?.id());
    let mut paths =
        if head == expected { [].into() } else { checkout.list_changed_paths(expected, head)? };
    let entries = checkout.read_idle_status()?.into_iter();
    paths.extend(entries.filter(|entry| entry.is_tracked()).map(|entry| entry.path));
    Ok(Vec::from_iter(paths))
}

/// The files to which the commits of `worktree` add conflict markers. A file that is meant to hold
/// some is exempted as git exempts it, by the attribute `conflict-marker-size`.
pub fn find_conflict_markers(env: &Env, worktree: &Path, base: &Base) -> Result<Vec<PathBuf>> {
    let checkout = Checkout::discover(env, worktree)?;
    let repo = &checkout.repo;
    let (old, new) =
        (find_fork_point(repo, base)?, get_tree(repo, checkout.get_head()?.id())?.id());
    let mut paths = Vec::new();
    for pair in tree_diff::list_pairs(&checkout, old, new)? {
        let count = |side: &tree_diff::FileVersion, size| {
            side.read_text(&checkout).map_or(0, |text| count_conflicts(&text, size))
        };
        let attribute =
            repo.get_attr(&pair.new.path, "conflict-marker-size", AttrCheckFlags::default());
        let marker_size = attribute.ok().flatten().and_then(|size| size.parse().ok()).unwrap_or(7);
        let conflict_count = count(&pair.new, marker_size);
        if conflict_count > 0 && conflict_count > count(&pair.old, marker_size) {
            paths.push(pair.new.path);
        }
    }
    Ok(paths)
}

/// Counts the lines that open or close a conflict. A line of `=` alone also underlines a heading.
fn count_conflicts(content: &[u8], marker_size: usize) -> usize {
    let is_marker = |line: &&[u8]| {
        let Some((marker, rest)) = line.split_at_checked(marker_size) else { return false };
        b"<>".iter().any(|symbol| marker.iter().all(|byte| byte == symbol))
            && rest.starts_with(b" ")
            && rest.get(1).is_some_and(u8::is_ascii_graphic)
    };
    content.split(|byte| *byte == b'\n').filter(is_marker).count()
}

#[cfg(test)]
mod tests {
    use super::count_conflicts;

    #[test]
    fn only_labelled_markers_of_the_exact_size_count() {
        assert_eq!(count_conflicts(b"<<<<<<< HEAD\r\na\r\n=======\r\nb\r\n>>>>>>> main\r\n", 7), 2);
        assert_eq!(count_conflicts(b"Title\n=======\n>>>>>>>> quote\n <<<<<<< a\n<<<<<<<\n", 7), 0);
        assert_eq!(count_conflicts(b"<<<<<<< HEAD\n>>>>>>> main\n", 32), 0);
    }
}
