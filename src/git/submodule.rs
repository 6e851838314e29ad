//! Keeps submodules at their recorded commits, and linked to their git directories.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::checkout::{Checkout, build_pathspec};
use super::registration::read_git_file;
use super::repository::open_repository;
use super::submodule_init::{is_plain_directory, link_git_directory, list_submodules};
use crate::error::Result;

/// Checks out the recorded commits of the submodules among `paths`. An outdated one would appear
/// modified, and the next commit would revert it. A missing commit is fetched from the same
/// submodule in `other_checkout` if possible, since no remote may have it.
pub(super) fn update_submodules(
    checkout: &Checkout,
    paths: &BTreeSet<PathBuf>,
    other_checkout: &Path,
) -> Result<()> {
    let (tree, git, mut pathspecs) =
        (checkout.get_head()?.tree()?, checkout.create_gateway(), Vec::new());
    if tree.get_name(".gitmodules").is_none() {
        return Ok(());
    }
    for path in paths {
        let (directory, source) = (checkout.root.join(path), other_checkout.join(path));
        let entry =
            tree.get_path(path).ok().filter(|it| it.kind() == Some(git2::ObjectType::Commit));
        let Some(commit) = entry.filter(|_| directory.join(".git").exists()).map(|it| it.id())
        else {
            continue;
        };
        let has_commit = |directory: &Path| {
            open_repository(directory).is_ok_and(|it| it.find_commit(commit).is_ok())
        };
        if !has_commit(&directory) && has_commit(&source) {
            let fetch = git
                .with_directory(&directory)
                .prepare_git("fetch --quiet --no-tags --no-recurse-submodules");
            let fetch = fetch
                .with_setting("protocol.file.allow", "always")
                .with_setting("protocol.version", "2");
            fetch
                .with_operands([source.as_os_str(), commit.to_string().as_ref()])
                .run_unchecked()?;
        }
        pathspecs.push(build_pathspec("literal", path));
    }
    if !pathspecs.is_empty() {
        // By default git fetches a commit that no reference reaches, even if it has that commit.
        let update = || git.prepare_git("submodule update --checkout --recursive");
        let offline = update().with_flag("--no-fetch").with_operands(&pathspecs).run();
        offline.or_else(|_| update().with_operands(&pathspecs).run())?;
    }
    Ok(())
}

/// Points the submodules of `root` at their repositories under `git_directory`, which has moved.
pub(super) fn repair_links(root: &Path, git_directory: &Path) -> Result<()> {
    for submodule in list_submodules(root)? {
        let directory = root.join(&submodule.path);
        if let Ok(expected) = git_directory.join("modules").join(&submodule.name).canonicalize()
            && is_plain_directory(root, &submodule.path)
            && directory.join(".git").is_file()
        {
            if read_git_file(&directory).as_ref() != Some(&expected) {
                link_git_directory(&directory, &expected)?;
            }
            repair_links(&directory, &expected)?;
        }
    }
    Ok(())
}
