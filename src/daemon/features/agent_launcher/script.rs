//! The launch script, and the short line that runs it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use shell_words::quote;

use crate::daemon::services::environment_store::LAUNCH_DIRECTORY_VARIABLE;

pub struct Script<'a> {
    pub natamux_program: &'a Path,
    pub variables: &'a BTreeMap<String, String>,
    /// None keeps the shell's working directory.
    pub directory: Option<&'a Path>,
    /// The direnv program, if the `.envrc` of `directory` is to be loaded.
    pub direnv: Option<&'a Path>,
    pub command: Vec<String>,
}

impl Script<'_> {
    /// The script reports the agent's start and exit to the daemon. `agent started` rejects a
    /// second run.
    pub fn render(&self) -> String {
        let natamux = self.natamux_program.to_string_lossy();
        let natamux = quote(&natamux);
        let mut text = "#!/bin/sh\n".to_owned();
        for (name, value) in self.variables {
            let _ = writeln!(text, "export {name}={}", quote(value));
        }
        if let Some(directory) = self.directory {
            let _ = writeln!(text, "cd {} || exit", quote(&directory.to_string_lossy()));
        }
        let mut command = shell_words::join(&self.command);
        if let Some(direnv) = self.direnv {
            // A shell with direnv's hook has loaded the file already.
            let direnv = direnv.to_string_lossy();
            let _ = writeln!(text, "[ -n \"$DIRENV_DIR\" ] || set -- {} exec .", quote(&direnv));
            command.insert_str(0, "\"$@\" ");
        }
        let _ = write!(
            text,
            "{natamux} agent started $$ || exit\n\
             trap : INT QUIT\n\
             {command}\n\
             status=$?\n\
             {natamux} agent exited $status\n\
             exit $status\n"
        );
        text
    }
}

/// The line is valid in sh, bash, zsh and fish, as the path needs no shell-specific quoting. The
/// leading space keeps it out of the shell's history.
pub fn format_launch_line(script: &Path) -> String {
    let name = script.file_name().unwrap_or_default().to_string_lossy();
    format!(" /bin/sh \"${LAUNCH_DIRECTORY_VARIABLE}/{name}\"")
}
