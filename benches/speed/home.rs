//! A temporary home, so that no measured program uses the user's settings or servers.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;

pub struct Home(tempfile::TempDir);

pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|directory| directory.join(name)).find(|file| file.is_file())
}

/// Runs a command that must succeed, and returns its standard output.
pub fn run_command(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{:?} failed: {stderr}", command.get_args()).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

impl Home {
    pub fn new() -> Result<Self> {
        // A socket's path must be short, which the default directory of macOS is not.
        let home = Self(tempfile::tempdir_in("/tmp")?);
        fs::create_dir(home.resolve_path("bin"))?;
        for name in ["git", "sh", "true"] {
            let program =
                find_program(name).ok_or_else(|| format!("{name} is not on the PATH."))?;
            symlink(program, home.resolve_path("bin").join(name))?;
        }
        home.write_file(
            ".gitconfig",
            "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n",
        )?;
        Ok(home)
    }

    pub fn resolve_path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write_file(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.resolve_path(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&path, content)?;
        Ok(path)
    }

    pub fn write_script(&self, name: &str, line: &str) -> Result<PathBuf> {
        let path = self.write_file(name, format!("#!/bin/sh\n{line}\n"))?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700))?;
        Ok(path)
    }

    pub fn build_command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.resolve_path("bin").join(program));
        command.env_clear().current_dir(self.0.path());
        command.envs(["HOME", "TMPDIR", "XDG_RUNTIME_DIR"].map(|name| (name, self.0.path())));
        command
            .env("PATH", self.resolve_path("bin"))
            .env("NATAMUX_DATA_DIR", self.resolve_path("data"));
        command.env("ZELLIJ_SOCKET_DIR", self.resolve_path("zellij"));
        command.envs([
            ("SHELL", "/bin/sh"),
            ("TERM", "xterm-256color"),
            ("COLORTERM", "truecolor"),
            ("LANG", "C.UTF-8"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
        ]);
        command
    }
}
