//! File system operations that the standard library does not offer in one call.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Context, Result};

/// Creates `path` and its missing parents with mode 0700.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Whether the current user owns the directory, and it is not a shared one such as `/tmp`.
pub fn is_exclusively_owned(directory: &Metadata) -> bool {
    const STICKY_BIT: u32 = 0o1000;
    directory.uid() == super::process::get_user_id() && directory.mode() & STICKY_BIT == 0
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Opens `path` for reading and appending. A missing file is created with mode 0600.
pub fn open_private_file(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

/// Whether `path` still names the open `file`. An I/O error other than `NotFound` counts as true,
/// because callers shut down on false and the error may be transient.
pub fn is_same_file(file: &File, path: &Path) -> bool {
    match (file.metadata(), fs::metadata(path)) {
        (Ok(open), Ok(named)) => is_same_inode(&open, &named),
        (_, named) => !named.is_err_and(|error| error.kind() == io::ErrorKind::NotFound),
    }
}

/// Replaces the file at `path` by a rename, so that no reader sees partial content. The umask
/// applies to `mode`. Missing parents are created with mode 0700.
pub fn write_atomically(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    create_private_directory(get_parent(path))
        .and_then(|()| replace_file(path, content, mode, None))
        .context(format_args!("write {}", path.display()))
}

/// Like [`write_atomically`], for a file that the user or another program owns: an existing file
/// keeps its mode, a new one gets 0600, and missing parents get the default mode.
pub fn write_preserving_mode(path: &Path, content: &[u8]) -> io::Result<()> {
    fs::create_dir_all(get_parent(path))?;
    replace_file(path, content, 0o600, path.metadata().ok().map(|old| old.permissions()))
}

fn replace_file(
    path: &Path,
    content: &[u8],
    creation_mode: u32,
    final_permissions: Option<Permissions>,
) -> io::Result<()> {
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(creation_mode))
        .tempfile_in(get_parent(path))?;
    file.write_all(content)?;
    if let Some(permissions) = final_permissions {
        file.as_file().set_permissions(permissions)?;
    }
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

fn get_parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

pub fn create_symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Fails unless `path` is a directory that this process may use as its working directory.
pub fn check_directory_access(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path.join("."), rustix::fs::Access::EXEC_OK)?)
}

/// The first executable file called `name` in `directories`, which are entries of a `PATH`.
pub fn find_executable(
    name: impl AsRef<OsStr>,
    directories: impl IntoIterator<Item = PathBuf>,
) -> Option<PathBuf> {
    directories
        .into_iter()
        .find_map(|it| which::which_in_global(name.as_ref(), Some(it)).ok()?.next())
}

/// Maps `NotFound` to `None`.
pub fn ignore_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Whether `path` names a directory entry. A dangling symbolic link counts.
pub fn entry_exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

pub fn is_same_inode(first: &Metadata, second: &Metadata) -> bool {
    (first.dev(), first.ino()) == (second.dev(), second.ino())
}

/// Copies a file or a symbolic link, with its mode and modification time.
pub fn copy_entry(source: &Path, destination: &Path) -> io::Result<()> {
    let metadata = source.symlink_metadata()?;
    if metadata.is_symlink() {
        return create_symlink(source.read_link()?, destination);
    }
    fs::copy(source, destination)?;
    File::open(destination)?.set_modified(metadata.modified()?)
}

/// Creates a hard link, or a copy where the file system allows none.
pub fn link_or_copy(source: &Path, destination: &Path) -> io::Result<()> {
    fs::hard_link(source, destination).or_else(|_| copy_entry(source, destination))
}

/// Renames a file or a symbolic link, or copies it to another file system.
pub fn move_entry(source: &Path, destination: &Path) -> io::Result<()> {
    match fs::rename(source, destination) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            copy_entry(source, destination).and_then(|()| fs::remove_file(source))
        }
        other => other,
    }
}

/// Whether a file system, or with a bind mount any directory, is mounted at `path`.
pub fn is_mount_point(path: &Path) -> bool {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
        if let Ok(status) = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
            && status.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT)
        {
            return status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
        }
    }
    let get_device = |path: &Path| path.symlink_metadata().ok().map(|metadata| metadata.dev());
    get_device(path)
        .zip(path.parent().and_then(get_device))
        .is_some_and(|(own, parent)| own != parent)
}

/// Deletes `path` recursively, read-only directories included, but nothing that is mounted below
/// it. It continues after an error, and returns the first one. A missing `path` is not an error.
pub fn delete_tree(path: &Path) -> io::Result<()> {
    let Some(metadata) = ignore_missing(path.symlink_metadata())? else { return Ok(()) };
    if !metadata.is_dir() {
        return ignore_missing(fs::remove_file(path)).map(drop);
    }
    if is_mount_point(path) {
        let message = format!("{} is a mount point; unmount it first", path.display());
        return Err(io::Error::new(io::ErrorKind::ResourceBusy, message));
    }
    if metadata.mode() & 0o700 != 0o700 {
        set_mode(path, 0o700)?;
    }
    let mut result = Ok(());
    for entry in ignore_missing(fs::read_dir(path))?.into_iter().flatten() {
        result = result.and(entry.and_then(|entry| delete_tree(&entry.path())));
    }
    result.and_then(|()| ignore_missing(fs::remove_dir(path)).map(drop))
}

/// The bytes allocated to `path` and everything readable below it.
pub fn measure_disk_usage(path: &Path) -> u64 {
    let (mut pending, mut byte_count) = (vec![path.to_owned()], 0);
    while let Some(path) = pending.pop() {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        byte_count += metadata.blocks() * 512;
        if metadata.is_dir() && !is_mount_point(&path) {
            pending.extend(list_directory(&path));
        }
    }
    byte_count
}

/// The paths of the entries of `directory`; none if it cannot be read.
pub fn list_directory(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}
