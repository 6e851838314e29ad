//! The only module that runs `git` and `gh`: in the user's environment, with no interactive input.
//! They can prompt only if this process has a terminal, and the daemon has none.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, IsTerminal, Seek, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tempfile::NamedTempFile;

use super::ObjectId;
use super::lock::{BranchLock, OWN_COMMAND_VARIABLE};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::platform::unix::FileExt;
use crate::text;

/// The whole environment of the user on whose behalf git runs.
pub type Env = [(OsString, OsString)];

/// These would point git at another repository, or change what a path means.
const REPOSITORY_OVERRIDE_VARIABLES: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

const NON_INTERACTIVE_VARIABLES: [(&str, &str); 5] = [
    (OWN_COMMAND_VARIABLE, "1"),
    ("GH_PROMPT_DISABLED", "1"),
    ("GIT_EDITOR", ":"),
    // Reading a worktree must not make an agent's own git command fail on index.lock.
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_SEQUENCE_EDITOR", ":"),
];

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_ERROR_OUTPUT_CHARS: usize = 8000;

/// A directory in which to run commands.
#[derive(Clone, Copy)]
pub(super) struct Gateway<'a> {
    directory: &'a Path,
    env: &'a Env,
    lock: Option<&'a BranchLock>,
    snapshot_store: Option<&'a Path>,
}

impl<'a> Gateway<'a> {
    pub fn new(directory: &'a Path, env: &'a Env) -> Self {
        Self { directory, env, lock: None, snapshot_store: None }
    }

    pub fn with_directory(self, directory: &'a Path) -> Self {
        Self { directory, ..self }
    }

    /// Commands inherit `lock` and are recorded in its journal.
    pub fn with_lock(self, lock: &'a BranchLock) -> Self {
        Self { lock: Some(lock), ..self }
    }

    /// Commands write new objects to the repository at `snapshot_store`.
    pub fn with_snapshot_store(self, snapshot_store: Option<&'a Path>) -> Self {
        Self { snapshot_store, ..self }
    }

    /// Reads `key` through git, so that the user's includes and variables apply.
    pub fn read_setting(self, key: &str) -> Option<String> {
        self.prepare_git("config --get").with_operands([key]).read_text().ok()
    }

    pub fn prepare_gh(self, arguments: &'static str) -> Call<'a> {
        self.prepare_call("gh", arguments)
    }

    /// `arguments` are the subcommand and its options. They are static, so that they cannot contain
    /// untrusted text.
    pub fn prepare_git(self, arguments: &'static str) -> Call<'a> {
        self.prepare_call("git", arguments)
    }

    fn prepare_call(self, program: &'static str, arguments: &'static str) -> Call<'a> {
        let mut command = Command::new(program);
        command.current_dir(self.directory).args(arguments.split(' '));
        let inherited = self
            .env
            .iter()
            .filter(|(name, _)| !REPOSITORY_OVERRIDE_VARIABLES.iter().any(|it| name == it));
        let mut env = Vec::from_iter(inherited.cloned());
        env.extend(NON_INTERACTIVE_VARIABLES.map(|(name, value)| (name.into(), value.into())));
        // A maintenance run that is killed with natamux leaves a lock that disables later ones.
        add_setting(&mut env, "maintenance.auto", "false");
        if let Some(store) = self.snapshot_store {
            env.push(("GIT_OBJECT_DIRECTORY".into(), store.join("objects").into()));
            // Compression is most of the cost of a large diff.
            add_setting(&mut env, "core.looseCompression", "0");
        }
        let (input, output_file) = (Input::Bytes(Vec::new()), None);
        Call { lock: self.lock, command, env, input, output_file, program, arguments }
    }
}

/// Overrides git's setting `key` through `env`, in which a later entry takes precedence.
pub(super) fn add_setting(
    env: &mut Vec<(OsString, OsString)>,
    key: &str,
    value: impl AsRef<OsStr>,
) {
    let count = env.iter().rfind(|(name, _)| name == "GIT_CONFIG_COUNT");
    let index: usize = count.and_then(|(_, count)| count.to_str()?.parse().ok()).unwrap_or(0);
    env.extend([
        (format!("GIT_CONFIG_KEY_{index}").into(), key.into()),
        (format!("GIT_CONFIG_VALUE_{index}").into(), value.as_ref().into()),
        ("GIT_CONFIG_COUNT".into(), (index + 1).to_string().into()),
    ]);
}

enum Input {
    Bytes(Vec<u8>),
    File(File),
}

pub(super) struct Call<'a> {
    lock: Option<&'a BranchLock>,
    command: Command,
    env: Vec<(OsString, OsString)>,
    input: Input,
    output_file: Option<File>,
    program: &'static str,
    arguments: &'static str,
}

impl Call<'_> {
    /// Adds `name=value` as one argument.
    pub fn with_option(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.command.arg([name.as_ref(), value.as_ref()].join(OsStr::new("=")));
        self
    }

    pub fn with_flag(mut self, name: &'static str) -> Self {
        self.command.arg(name);
        self
    }

    pub fn with_id(mut self, id: git2::Oid) -> Self {
        self.command.arg(id.to_string());
        self
    }

    /// Adds a file by its absolute path, which cannot look like an option.
    pub fn with_file(mut self, file: &NamedTempFile) -> Self {
        self.command.arg(file.path());
        self
    }

    /// Adds `--` and `operands`, so that none is parsed as an option.
    pub fn with_operands(mut self, operands: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.arg("--").args(operands);
        self
    }

    pub fn with_env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn with_setting(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        add_setting(&mut self.env, key, value);
        self
    }

    pub fn with_input(self, bytes: Vec<u8>) -> Self {
        Self { input: Input::Bytes(bytes), ..self }
    }

    /// The command does not inherit the branch lock, so it must change no reference or index.
    pub fn with_input_file(self, file: File) -> Self {
        Self { input: Input::File(file), ..self }
    }

    pub fn with_output_file(self, file: File) -> Self {
        Self { output_file: Some(file), ..self }
    }

    /// Returns the standard output, or an error with git's own message.
    pub fn run(self) -> Result<Vec<u8>> {
        self.run_unchecked()?.into_stdout()
    }

    pub fn read_text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim().to_owned())
    }

    /// The object whose hash the command prints.
    pub fn read_object_id(self, repo: &git2::Repository) -> Result<git2::Oid> {
        ObjectId::try_from(self.read_text()?)?.resolve(repo)
    }

    pub fn run_unchecked(self) -> Result<CommandOutput> {
        self.run_with_observer(|_| ())
    }

    /// Runs the command, and periodically passes the standard error so far to `observer`.
    pub fn run_with_observer(mut self, mut observer: impl FnMut(&[u8])) -> Result<CommandOutput> {
        let arguments =
            self.arguments.split(' ').skip_while(|word| *word == "-c" || word.contains('='));
        let subcommand = arguments.take_while(|word| !word.starts_with('-'));
        let name = subcommand.fold(self.program.to_owned(), |name, word| name + " " + word);
        let (is_echoed, mut echoed_length) = (self.lock.is_some() && io::stderr().is_terminal(), 0);
        let directory = self.command.get_current_dir().unwrap_or(Path::new("."));
        let entry = self.lock.map(|lock| lock.begin_command(directory)).transpose();
        let entry = entry.context(format_args!("start `{name}`"))?;
        let command_output = self.spawn_and_wait(&mut |error_bytes| {
            entry.iter().for_each(|entry| entry.record_heartbeat());
            // A hook's prompt is part of this output.
            if is_echoed {
                let _ = write!(
                    io::stderr(),
                    "{}",
                    String::from_utf8_lossy(&error_bytes[echoed_length..])
                );
                echoed_length = error_bytes.len();
            }
            observer(error_bytes);
        });
        match (entry, &command_output) {
            (Some(entry), Ok(it)) if it.status.code().is_none() => entry.clear_stale_locks()?,
            (entry, _) => entry.into_iter().for_each(|entry| entry.finish()),
        }
        let command_output =
            command_output.map_err(|cause| self.create_spawn_error(&cause).with_source(cause))?;
        Ok(CommandOutput { name, ..command_output })
    }

    /// Output goes to files, not pipes: git then finishes its step if this process is killed, and a
    /// server that a hook leaves running does not block the read.
    fn spawn_and_wait(&mut self, observer: &mut dyn FnMut(&[u8])) -> io::Result<CommandOutput> {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let stdin = match (&self.input, self.lock) {
            (Input::Bytes(bytes), Some(lock)) => lock.create_input(bytes)?.into(),
            (Input::Bytes(bytes), None) if bytes.is_empty() => Stdio::null(),
            (Input::Bytes(bytes), None) => {
                let mut file = tempfile::tempfile()?;
                file.write_all(bytes).and_then(|()| file.rewind()).map(|()| file)?.into()
            }
            (Input::File(file), _) => {
                let mut file = file.try_clone()?;
                file.rewind().map(|()| file)?.into()
            }
        };
        let output = self.output_file.as_ref().unwrap_or(&stdout).try_clone()?;
        self.command.env_clear().envs(self.env.iter().cloned());
        self.command.stdin(stdin).stdout(output).stderr(stderr.try_clone()?);
        let mut child = self.command.spawn()?;
        let (status_sender, status_receiver) = mpsc::channel();
        std::thread::Builder::new().spawn(move || status_sender.send(child.wait()))?;
        let mut error_bytes = Vec::new();
        loop {
            let status = status_receiver.recv_timeout(POLL_INTERVAL);
            read_new_bytes(&stderr, &mut error_bytes)?;
            observer(&error_bytes);
            if !matches!(status, Err(RecvTimeoutError::Timeout)) {
                let status = status.map_err(io::Error::other)??;
                let mut output = Vec::new();
                read_new_bytes(&stdout, &mut output)?;
                return Ok(CommandOutput {
                    name: String::new(),
                    status,
                    stdout: output,
                    stderr: error_bytes,
                });
            }
        }
    }

    fn create_spawn_error(&self, cause: &io::Error) -> Error {
        let program = self.program;
        match self.command.get_current_dir() {
            Some(directory) if !directory.is_dir() => {
                Error::not_found(format!("The directory {} no longer exists.", directory.display()))
            }
            _ if cause.kind() == io::ErrorKind::NotFound => {
                Error::not_found(format!("Cannot find `{program}` on PATH."))
                    .with_hint(format!("Install {program}, then try again."))
            }
            _ => {
                Error::new(ErrorKind::from_cause(cause), format!("Cannot run `{program}`: {cause}"))
            }
        }
    }
}

/// git and libgit2 report `ENOSPC` and `EDQUOT` only as text, whose case depends on the C library.
pub(super) fn classify_git_error(error_output: &str) -> ErrorKind {
    let error_output = error_output.to_lowercase();
    let patterns = ["no space left on device", "quota exceeded", "out of diskspace"];
    match patterns.iter().any(|pattern| error_output.contains(pattern)) {
        true => ErrorKind::DiskFull,
        false => ErrorKind::Git,
    }
}

/// A file that holds `text`, which may be too long for an argument.
pub(super) fn write_temporary_file(text: &str) -> Result<NamedTempFile> {
    let write = |mut file: NamedTempFile| writeln!(file, "{text}").map(|()| file);
    NamedTempFile::new().and_then(write).context("write a temporary file")
}

/// Reads without moving the file's offset, which the child shares.
fn read_new_bytes(file: &File, buffer: &mut Vec<u8>) -> io::Result<()> {
    let start = buffer.len();
    buffer.resize(start.max(file.metadata()?.len() as usize), 0);
    file.read_exact_at(&mut buffer[start..], start as u64)
}

pub(super) struct CommandOutput {
    name: String,
    pub status: ExitStatus,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl CommandOutput {
    pub fn into_stdout(self) -> Result<Vec<u8>> {
        if self.status.success() {
            return Ok(self.stdout);
        }
        // On a full disk, git cannot even write its message.
        let output = Some(self.get_error_output()).filter(|output| !output.is_empty());
        let kind = classify_git_error(&String::from_utf8_lossy(&self.stderr));
        Err(output.unwrap_or_else(|| self.status.to_string()))
            .context_as(kind, format_args!("finish `{}`", self.name))
    }

    pub fn is_out_of_space(&self) -> bool {
        memchr::memmem::find(&self.stderr, b"No space left on device").is_some()
    }

    /// The tail of the command's output, sanitized for display.
    pub fn get_error_output(&self) -> String {
        let all = [self.stdout.as_slice(), &self.stderr].concat();
        let all = String::from_utf8_lossy(&all);
        // A progress meter rewrites its line; only the last version is kept.
        let lines: Vec<_> = all.lines().filter_map(|line| line.rsplit('\r').next()).collect();
        let all = lines.join("\n");
        let start =
            all.char_indices().nth_back(MAX_ERROR_OUTPUT_CHARS).map_or(0, |(index, _)| index);
        text::to_printable(all[start..].trim()).into_owned()
    }
}
