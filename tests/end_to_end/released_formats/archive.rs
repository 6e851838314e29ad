//! A directory tree as JSON lines. git cannot track a nested `.git`, modes or empty directories.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

/// Replaces the test's root directory in everything that a sample stores.
pub const SAMPLE_ROOT: &str = "/sample";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub path: PathBuf,
    pub mode: u32,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "content", rename_all = "lowercase")]
pub enum Content {
    Directory,
    Symlink(PathBuf),
    Text(String),
    Base64(String),
}

/// Reads `relative_path` under `root`, and all that it contains, parents first.
pub fn read_entries(root: &Path, relative_path: &Path) -> Vec<Entry> {
    let (path, root_text) = (root.join(relative_path), root.to_str().unwrap());
    let metadata = fs::symlink_metadata(&path).unwrap();
    let content = if metadata.is_dir() {
        Content::Directory
    } else if metadata.is_symlink() {
        Content::Symlink(fs::read_link(&path).unwrap())
    } else {
        let bytes = fs::read(&path).unwrap();
        match str::from_utf8(&bytes) {
            Ok(text) => Content::Text(text.replace(root_text, SAMPLE_ROOT)),
            Err(_) => {
                let has_root = String::from_utf8_lossy(&bytes).contains(root_text);
                assert!(!has_root, "the binary file {path:?} cannot be relocated");
                Content::Base64(BASE64_STANDARD.encode(bytes))
            }
        }
    };
    let mode = metadata.mode() & 0o777;
    let mut entries = vec![Entry { path: relative_path.to_owned(), mode, content }];
    if metadata.is_dir() {
        let mut names =
            Vec::from_iter(fs::read_dir(path).unwrap().map(|it| it.unwrap().file_name()));
        names.sort();
        entries.extend(names.iter().flat_map(|name| read_entries(root, &relative_path.join(name))));
    }
    entries
}

pub fn write_entry(root: &Path, entry: &Entry) {
    let path = root.join(&entry.path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    match &entry.content {
        Content::Symlink(target) => return symlink(target, path).unwrap(),
        Content::Directory => fs::create_dir(&path),
        Content::Text(text) => fs::write(&path, text.replace(SAMPLE_ROOT, root.to_str().unwrap())),
        Content::Base64(text) => fs::write(&path, BASE64_STANDARD.decode(text).unwrap()),
    }
    .unwrap();
    fs::set_permissions(path, Permissions::from_mode(entry.mode)).unwrap();
}
