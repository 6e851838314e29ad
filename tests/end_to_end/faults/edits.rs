//! Random files and edits. The task edits `source/`, other commits on the base branch edit
//! `upstream/`, and the user edits `notes/`, so no landing has a conflict.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::TestRng;

use super::fixture::Fixture;
use super::report::Result;
use super::snapshot::{FileState, Snapshot};

const SOURCE_FILE_COUNT: usize = 200;
const IGNORE_RULES: &str = "*.local\nprivate/\n";

fn is_ignored(path: &Path) -> bool {
    path.starts_with("private") || path.extension().is_some_and(|extension| extension == "local")
}

fn get_source_path(index: usize) -> String {
    format!("source/module-{}/file-{index}", index % 12)
}

pub struct Editor<'a> {
    pub fixture: &'a Fixture,
    pub checkout: &'a Path,
    pub rng: &'a mut TestRng,
}

impl Editor<'_> {
    /// Replaces whatever is at `path` with a few kilobytes of text, or with binary data.
    fn write_file(&mut self, path: &str) {
        self.delete_path(path);
        let content = if self.rng.random_ratio(1, 20) {
            let mut bytes = vec![0; self.rng.random_range(0..200_000)];
            self.rng.fill_bytes(&mut bytes);
            bytes
        } else {
            let line_count = self.rng.random_range(0..150);
            let lines = (0..line_count).map(|_| format!("value = {:064b}\n", self.rng.next_u64()));
            String::from_iter(lines).into_bytes()
        };
        let path = self.checkout.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn write_file_with_mode(&mut self, path: &str, mode: u32) {
        self.write_file(path);
        fs::set_permissions(self.checkout.join(path), Permissions::from_mode(mode)).unwrap();
    }

    fn write_symlink(&mut self, path: &str) {
        self.write_file(path);
        self.delete_path(path);
        let target = format!("file-{}", self.rng.random_range(0..SOURCE_FILE_COUNT));
        symlink(target, self.checkout.join(path)).unwrap();
    }

    fn delete_path(&self, path: &str) {
        let path = self.checkout.join(path);
        match fs::symlink_metadata(&path) {
            Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).unwrap(),
            Ok(_) => fs::remove_file(path).unwrap(),
            Err(_) => {}
        }
    }

    /// Changes, adds, deletes, or changes the type of, random paths under `source/`.
    fn edit_sources(&mut self) {
        for _ in 0..self.rng.random_range(15..40) {
            let path = get_source_path(self.rng.random_range(0..SOURCE_FILE_COUNT + 40));
            match self.rng.random_range(0..10) {
                0 => self.delete_path(&path),
                1 => self.write_symlink(&path),
                2 => self.write_file_with_mode(&path, 0o755),
                3 => self.write_file_with_mode(&path, 0o600),
                4 => {
                    self.delete_path(&path);
                    self.write_file(&format!("{path}/nested"));
                }
                _ => self.write_file(&path),
            }
        }
    }

    fn run_git(&self, arguments: &[&str]) -> Result {
        self.fixture.run_git(self.checkout, arguments).map(drop)
    }

    fn commit_all(&self, message: &str) -> Result {
        self.run_git(&["add", "--all"])?;
        self.run_git(&["commit", "--message", message])
    }

    pub fn create_repository(&mut self) -> Result {
        self.run_git(&["init"])?;
        fs::write(self.checkout.join(".gitignore"), IGNORE_RULES).unwrap();
        for index in 0..SOURCE_FILE_COUNT {
            let path = get_source_path(index);
            match index % 20 {
                0 => self.write_file(&format!("{path}/nested")),
                1 => self.write_symlink(&path),
                _ => self.write_file(&path),
            }
        }
        for path in ["source/becomes-file/nested", "notes/staged", "notes/unstaged"] {
            self.write_file(path);
        }
        self.write_file("source/becomes-directory");
        self.commit_upstream_changes()
    }

    /// Leaves commits, and staged, unstaged, untracked and ignored files.
    pub fn edit_task(&mut self) -> Result {
        for index in 0..self.rng.random_range(0..4) {
            self.edit_sources();
            self.commit_all(&format!("Task commit {index}"))?;
        }
        self.edit_sources();
        self.run_git(&["add", "--all"])?;
        self.edit_sources();
        self.write_file("source/becomes-file");
        self.delete_path("source/becomes-directory");
        self.write_file("source/becomes-directory/nested");
        // It compresses well, so a disk can have room for its object and none for its checkout.
        let table = "0,0,0,0,0,0,0,0\n".repeat(self.rng.random_range(50_000..200_000));
        fs::write(self.checkout.join("source/table.csv"), table).unwrap();
        self.write_file("source/name with spaces and é");
        self.write_file_with_mode("source/deploy.pem", 0o600);
        self.write_file_with_mode("settings.local", 0o600);
        self.write_file_with_mode("private/run", 0o755);
        self.write_symlink("private/link");
        for index in 0..20 {
            self.write_file(&format!("private/drafts/{index}"));
        }
        Ok(())
    }

    pub fn commit_upstream_changes(&mut self) -> Result {
        for _ in 0..30 {
            let path = format!("upstream/file-{}", self.rng.random_range(0..60));
            self.write_file(&path);
        }
        self.commit_all("Upstream commit")
    }

    pub fn leave_user_edits(&mut self) -> Result {
        self.write_file("notes/staged");
        self.run_git(&["add", "notes/staged"])?;
        self.write_file("notes/staged");
        self.write_file_with_mode("notes/unstaged", 0o600);
        self.write_file_with_mode("notes/untracked", 0o600);
        self.write_file("settings.local");
        Ok(())
    }
}

/// The files that `main_checkout` must have once the changes from `base` to `edited` have landed.
pub fn predict_landed_files(main_checkout: &Path, base: &Snapshot, edited: &Snapshot) -> Snapshot {
    // git stores only the executable bit. The rest follows the umask, as this directory's mode did.
    let executable_mode = fs::metadata(main_checkout.join("notes")).unwrap().mode() & 0o777;
    let mut files = super::snapshot::take_snapshot(main_checkout);
    files.retain(|path, _| edited.contains_key(path) || !base.contains_key(path));
    for (path, file) in edited {
        if base.get(path) != Some(file) && !is_ignored(path) {
            let mode = match file {
                FileState { is_symlink: true, mode, .. } => *mode,
                FileState { mode, .. } if mode & 0o100 != 0 => executable_mode,
                _ => executable_mode & 0o666,
            };
            files.insert(path.clone(), FileState { mode, ..file.clone() });
        }
    }
    files
}
