//! Recognizes directories that a tool can regenerate. A name is no proof: `build` may hold source.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::files;
use crate::platform::fs::{is_mount_point, list_directory};

/// The start of `CACHEDIR.TAG`, by the Cache Directory Tagging Specification.
const CACHE_TAG_SIGNATURE: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55";
/// What npm, pnpm, Yarn 1 and later Yarns write in a `node_modules` that they manage.
const PACKAGE_MANAGER_MARKERS: [&str; 4] =
    [".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"];
/// What a Python virtual environment holds, unless someone has added to it.
const VIRTUAL_ENVIRONMENT_ENTRIES: &[&str] = &[
    ".gitignore",
    ".lock",
    "CACHEDIR.TAG",
    "bin",
    "etc",
    "include",
    "lib",
    "lib64",
    "pyvenv.cfg",
    "share",
];

/// Whether a tool marked `directory` as its own, or it holds only that tool's output.
pub(super) fn is_cache(directory: &Path) -> bool {
    let mut entries = list_directory(directory);
    if directory.join("pyvenv.cfg").is_file() {
        return entries
            .all(|entry| VIRTUAL_ENVIRONMENT_ENTRIES.iter().any(|it| entry.ends_with(it)));
    }
    if directory.ends_with("__pycache__") {
        return entries.all(|entry| entry.extension().is_some_and(|it| it == "pyc"));
    }
    if directory.ends_with("node_modules") {
        return PACKAGE_MANAGER_MARKERS.iter().any(|name| directory.join(name).is_file())
            || entries.next().is_none();
    }
    let (tag, mut signature) = (directory.join("CACHEDIR.TAG"), [0; CACHE_TAG_SIGNATURE.len()]);
    tag.is_file()
        && File::open(tag).and_then(|mut file| file.read_exact(&mut signature)).is_ok()
        && signature == CACHE_TAG_SIGNATURE
}

/// The caches in or below `ignored_directories`, relative to `root`. One that contains a repository
/// or a mount point, or that cannot be read completely, is omitted.
pub(super) fn find_caches(root: &Path, ignored_directories: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut caches = Vec::new();
    for start in ignored_directories {
        let _unreadable = files::walk_tree(root, [start], |path, metadata| {
            let directory = root.join(path);
            if !metadata.is_dir() || directory.join(".git").exists() {
                return Ok(false);
            }
            if !is_cache(&directory) {
                return Ok(true);
            }
            caches.extend((!may_contain_user_data(&directory)).then(|| path.to_owned()));
            Ok(false)
        });
    }
    caches.sort();
    caches
}

/// It reads only directories, since a cache may have hundreds of thousands of files.
fn may_contain_user_data(directory: &Path) -> bool {
    let Ok(mut entries) = directory.read_dir() else { return true };
    is_mount_point(directory)
        || entries.any(|entry| {
            let Ok(entry) = entry else { return true };
            entry.file_name() == ".git"
                || entry.file_type().is_ok_and(|it| it.is_dir())
                    && may_contain_user_data(&entry.path())
        })
}
