//! File access below a directory that agents can modify. Each path component is opened relative to
//! a directory descriptor without following symbolic links, so no access escapes it or blocks.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

const OPEN_FLAGS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);
const FILE_MODE: Mode = Mode::from_raw_mode(0o666);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryType {
    RegularFile,
    Directory,
    Symlink,
    /// A FIFO, a socket or a device.
    Special,
}

pub struct Directory(OwnedFd);

impl Directory {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?))
    }

    pub fn get_entry_type(&self, name: &str) -> io::Result<Option<EntryType>> {
        match fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile => EntryType::RegularFile,
                FileType::Directory => EntryType::Directory,
                FileType::Symlink => EntryType::Symlink,
                _ => EntryType::Special,
            })),
            Err(Errno::NOENT) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    fn check_entry_type(&self, name: &str, expected: EntryType) -> io::Result<()> {
        let problem = match self.get_entry_type(name)? {
            None => return Err(ErrorKind::NotFound.into()),
            Some(kind) if kind == expected => return Ok(()),
            Some(EntryType::Symlink) => "is a symbolic link, which natamux does not follow",
            Some(_) if expected == EntryType::Directory => "is not a directory",
            Some(_) => "is not a regular file",
        };
        Err(io::Error::other(format!("{name} {problem}")))
    }

    pub fn open_child(&self, name: &str) -> io::Result<Self> {
        self.check_entry_type(name, EntryType::Directory)?;
        Ok(Self(fs::openat(&self.0, name, OPEN_FLAGS | OFlags::DIRECTORY, Mode::empty())?))
    }

    pub fn create_child(&self, name: &str) -> io::Result<Self> {
        match fs::mkdirat(&self.0, name, Mode::from_raw_mode(0o777)) {
            Ok(()) | Err(Errno::EXIST) => self.open_child(name),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Removes `name` unless it is a regular file or a directory. Other types hold no data.
    pub fn remove_special_entry(&self, name: &str) -> io::Result<()> {
        match self.get_entry_type(name)? {
            None | Some(EntryType::RegularFile | EntryType::Directory) => Ok(()),
            Some(_) => self.remove_file(name),
        }
    }

    fn open_regular_file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        let file = File::from(fs::openat(&self.0, name, OPEN_FLAGS | flags, FILE_MODE)?);
        // The name may have been replaced since its type was checked.
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(io::Error::other(format!("{name} is not a regular file")))
        }
    }

    pub fn open_for_reading(&self, name: &str) -> io::Result<File> {
        self.check_entry_type(name, EntryType::RegularFile)?;
        self.open_regular_file(name, OFlags::RDONLY)
    }

    pub fn open_for_appending(&self, name: &str) -> io::Result<File> {
        self.remove_special_entry(name)?;
        self.open_regular_file(name, OFlags::RDWR | OFlags::APPEND | OFlags::CREATE)
    }

    /// A reader sees the old content or the new, never a part.
    pub fn write_atomically(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let temporary_name = format!(".{}.tmp", uuid::Uuid::new_v4().simple());
        let mut file = self
            .open_regular_file(&temporary_name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
        let rename = |()| Ok(fs::renameat(&self.0, &temporary_name, &self.0, name)?);
        file.write_all(bytes)
            .and_then(rename)
            .inspect_err(|_| drop(self.remove_file(&temporary_name)))
    }

    pub fn remove_file(&self, name: &str) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, name, AtFlags::empty())?)
    }

    /// Up to `limit` names, leaving out hidden ones and those that are not UTF-8.
    pub fn list_visible_names(&self, limit: usize) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::Dir::read_from(&self.0)? {
            let entry = entry?;
            let name = entry.file_name().to_str().ok().filter(|name| !name.starts_with('.'));
            names.extend(name.map(str::to_owned));
            if names.len() >= limit {
                break;
            }
        }
        Ok(names)
    }
}
