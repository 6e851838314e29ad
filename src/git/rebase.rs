//! Runs `git rebase` in a task's worktree, and undoes one that failed or was killed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use git2::{ObjectType, Oid};

use super::checkout::Checkout;
use super::repository::get_metadata_path;
use super::status::{self, join_paths, read_status, split_records};
use super::{Repository, branch, files, submodule};
use crate::error::{Context, Result};
use crate::platform::fs::{delete_tree, move_entry, write_atomically};

/// In the git directory during natamux's own rebase: the original HEAD, and then the paths that the
/// rebase may write, each terminated by NUL. Its modification time is a heartbeat.
const REBASE_MARKER: &str = "natamux-rebasing";
/// A file that changed this long after the last heartbeat was not written by the rebase.
const HEARTBEAT_TOLERANCE: Duration = Duration::from_millis(500);

/// No setting may reorder commits, move other branches, or use the stash that worktrees share.
const REBASE: &str = "-c rebase.updateRefs=false -c rebase.rebaseMerges=false \
    rebase --merge --no-autosquash --no-autostash --no-fork-point --no-rerere-autoupdate";

/// Rebases the commits after `fork` onto `onto`, which writes at most `paths`. Returns the files
/// that conflict; after a conflict or an error, the worktree is as it was.
pub(super) fn run_rebase(
    checkout: &Checkout,
    branch: &str,
    fork: Oid,
    onto: Oid,
    paths: &BTreeSet<PathBuf>,
) -> Result<Vec<PathBuf>> {
    let (git, marker) = (checkout.create_gateway(), checkout.repo.path().join(REBASE_MARKER));
    let content =
        [format!("{}\0", checkout.get_head()?.id()).into_bytes(), join_paths(paths)].concat();
    write_atomically(&marker, &content, 0o600)?;
    let heartbeat = File::open(&marker).context("record the rebase")?;
    let rebase = git.prepare_git(REBASE).with_flag("--onto").with_id(onto).with_id(fork);
    let output = rebase.run_with_observer(|_| drop(heartbeat.set_modified(SystemTime::now())))?;
    if output.status.success() {
        return finish_rebase(checkout, paths).map(|()| Vec::new());
    }
    let unmerged =
        read_status(git).unwrap_or_default().into_iter().filter(|entry| entry.is_unmerged());
    let conflicts = Vec::from_iter(unmerged.map(|entry| entry.path));
    if !conflicts.is_empty() && git.prepare_git("rebase --abort").run().is_ok() {
        return fs::remove_file(marker).context("record the rebase").map(|()| conflicts);
    }
    let undone = undo_interrupted_rebase(checkout, branch);
    output.into_stdout().and(undone).map(|()| conflicts)
}

/// Undoes natamux's own unfinished rebase. `git rebase --abort` cannot: a kill or a full disk
/// leaves files that the index does not list, and perhaps incomplete state.
pub(super) fn undo_interrupted_rebase(checkout: &Checkout, branch: &str) -> Result<()> {
    let (repo, git) = (&checkout.repo, checkout.create_gateway());
    let (marker, state) = (repo.path().join(REBASE_MARKER), repo.path().join("rebase-merge"));
    let Ok(content) = fs::read(&marker) else { return Ok(()) };
    let mut records_of_marker = split_records(&content);
    let original_head = String::from_utf8_lossy(records_of_marker.next().unwrap_or_default());
    let paths = BTreeSet::from_iter(records_of_marker.map(status::parse_path));
    let heartbeat =
        marker.metadata().and_then(|it| it.modified()).context("read a rebase's marker")?;
    let is_later = |path: &std::path::Path| {
        let modified_at = path.symlink_metadata().and_then(|metadata| metadata.modified());
        modified_at.is_ok_and(|modified_at| modified_at > heartbeat + HEARTBEAT_TOLERANCE)
    };
    let is_unfinished = match state.exists() {
        true => !is_later(&state.join("head-name")),
        false => branch::get_tip(repo, branch)?.to_string() == original_head,
    };
    if is_unfinished {
        for path in &paths {
            if files::has_file(&checkout.root, path) && !is_later(&checkout.root.join(path)) {
                discard_file(checkout, branch, path)?;
            }
        }
        git.prepare_git("symbolic-ref HEAD")
            .with_operands([branch::get_reference_name(branch)?])
            .run()?;
        git.prepare_git("reset --quiet").run()?;
        let missing = git.prepare_git("ls-files -z --deleted").run()?;
        git.prepare_git("checkout-index --index -z --stdin").with_input(missing).run()?;
        for leftover in [state, repo.path().join("REBASE_HEAD")] {
            delete_tree(&leftover).context("delete the state of a rebase")?;
        }
    }
    finish_rebase(checkout, &paths)
}

/// The marker stays until the submodules match HEAD, or the next commit would revert them.
fn finish_rebase(checkout: &Checkout, paths: &BTreeSet<PathBuf>) -> Result<()> {
    submodule::update_submodules(
        checkout,
        paths,
        Repository::discover_required(&checkout.root)?.root(),
    )?;
    fs::remove_file(checkout.repo.path().join(REBASE_MARKER)).context("record the rebase")
}

/// Deletes a file whose content git has. Any other is moved to `rescued/` in the branch's metadata
/// directory, in case someone edited it during the rebase.
fn discard_file(checkout: &Checkout, branch: &str, path: &std::path::Path) -> Result<()> {
    let (repo, full_path) = (&checkout.repo, checkout.root.join(path));
    let id = Oid::hash_file_ext(ObjectType::Blob, &full_path, repo.object_format());
    let result = if full_path.is_symlink() || id.is_ok_and(|id| repo.find_blob(id).is_ok()) {
        fs::remove_file(&full_path)
    } else {
        let rescued = get_metadata_path(repo.commondir(), branch).join("rescued");
        let rescued = rescued.join(jiff::Timestamp::now().as_second().to_string());
        files::create_parents(&rescued, path)
            .and_then(|destination| move_entry(&full_path, &destination))
    };
    result.context(format_args!("reset {}", full_path.display()))?;
    files::remove_empty_parents(&checkout.root, path);
    Ok(())
}
