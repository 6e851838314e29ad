//! Tests against real repositories, and the fixture that they share.

mod clones;
mod creation;
mod diffing;
mod errors;
mod github;
mod landing;
mod recovery;
mod removal;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::*;

/// A repository with one commit on `main`, and an environment that sees no settings but its own.
struct Fixture {
    _scratch: tempfile::TempDir,
    home: PathBuf,
    root: PathBuf,
    env: Vec<(OsString, OsString)>,
}

impl Fixture {
    fn new() -> Self {
        Self::with_init("")
    }

    fn with_init(options: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        let settings = "[user]\nname = Test\nemail = test@example.com\n\
            [init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n";
        fs::write(home.join(".gitconfig"), settings).unwrap();
        let path = format!("{}/bin:{}", home.display(), std::env::var("PATH").unwrap());
        let env = [("HOME", home.to_str().unwrap()), ("PATH", &path), ("GIT_CONFIG_NOSYSTEM", "1")];
        let env = env.map(|(name, value)| (name.into(), value.into())).to_vec();
        let fixture = Self { _scratch: scratch, root: home.join("the shop"), home, env };
        fixture.run_script(&fixture.home, &format!("git init -q {options} 'the shop'"));
        fixture.run_in_main(
            "seq 1 20 >a; seq 21 40 >b; seq 41 60 >c; printf '.env\\nnode_modules/\\n' >.gitignore
             git add -A; git commit -qm first",
        );
        fixture
    }

    fn run_script(&self, directory: &Path, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(directory).env_clear().envs(self.env.clone());
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    fn run_in_main(&self, script: &str) -> String {
        self.run_script(&self.root, script)
    }

    fn open_repository(&self) -> Repository {
        Repository::discover(&self.root).unwrap().unwrap()
    }

    fn resolve_base(&self, reference: Option<&str>) -> Base {
        self.open_repository().resolve_base(&self.root, reference).unwrap()
    }

    fn get_tip(&self, branch: &str) -> crate::error::Result<ObjectId> {
        Ok(branch::get_tip(&self.open_repository().open()?, branch)?.into())
    }

    fn plan_worktree(&self, number: u32) -> Worktree {
        let path = self.home.join(format!("worktrees/{number}"));
        Worktree { path, branch: format!("natamux/t-{number:04}-work") }
    }

    /// Creates a worktree, and runs `script` in it.
    fn create_worktree(&self, number: u32, base: &Base, script: &str) -> Worktree {
        let (requested, repo) = (self.plan_worktree(number), self.open_repository());
        let worktree =
            repo.add_worktree(&self.env, &requested, "us", &base.commit, |_| ()).unwrap().worktree;
        self.run_script(&worktree.path, script);
        worktree
    }

    fn get_store(&self, retained: &[Snapshot]) -> SnapshotStore {
        SnapshotStore { directory: self.home.join("snapshots"), retained: retained.to_vec() }
    }

    fn read_changes(&self, directory: &Path, base: &Base, retained: &[Snapshot]) -> Changes<'_> {
        Changes::read(&self.env, directory, base, &self.get_store(retained)).unwrap()
    }

    fn read_diff(&self, directory: &Path, base: &Base) -> Diff {
        self.read_changes(directory, base, &[]).to_diff().unwrap()
    }

    fn get_trash_slot(&self, worktree: &Worktree) -> TrashSlot {
        TrashSlot::new(&self.home.join("trash"), &worktree.branch.replace('/', "-"), &worktree.path)
    }

    fn remove_worktree(&self, worktree: &Worktree) -> crate::error::Result<RemovalResult> {
        let start = self.get_tip("main").unwrap();
        self.open_repository().remove_worktree(
            &self.env,
            worktree,
            &start,
            &self.get_trash_slot(worktree),
        )
    }

    fn restore_worktree(&self, worktree: &Worktree) -> crate::error::Result<Vec<String>> {
        self.open_repository().restore_worktree(&self.env, worktree, &self.get_trash_slot(worktree))
    }

    /// Makes git run `script` before each command, until [`Self::unwrap_git`].
    fn wrap_git(&self, script: &str) {
        self.unwrap_git();
        let git = self.run_in_main("command -v git");
        write_program(
            &self.home.join("bin/git"),
            &format!("git={git}; {script}; exec $git \"$@\""),
        );
    }

    fn unwrap_git(&self) {
        let _missing = fs::remove_file(self.home.join("bin/git"));
    }

    fn install_hook(&self, name: &str, script: &str) {
        write_program(&self.root.join(".git/hooks").join(name), script);
    }

    /// Adds the submodule `lib`.
    fn add_submodule(&self) {
        self.run_script(
            &self.home,
            "git init -q lib; cd lib; echo 1 >l; git add l; git commit -qm lib",
        );
        self.run_in_main("git submodule -q add \"$HOME/lib\" lib; git commit -qm submodule");
    }
}

/// A shell writes the file: a descriptor of this process could leak into another test's child, and
/// cause ETXTBSY.
fn write_program(path: &Path, script: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let write = ["-c", "printf '#!/bin/sh\\n%s\\n' \"$1\" >\"$2\"", "sh", script];
    assert!(Command::new("sh").args(write).arg(path).status().unwrap().success());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[track_caller]
fn assert_error_contains<T: std::fmt::Debug>(result: crate::error::Result<T>, cause: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

fn to_paths(names: &[&str]) -> Vec<PathBuf> {
    names.iter().map(PathBuf::from).collect()
}
