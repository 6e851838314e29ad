//! Builds the command for the user's shell so that the shims stay first on PATH after its startup
//! files run. A shim installs the hooks of a manually started agent.

use std::ffi::OsString;
use std::path::Path;

use shell_words::quote;

use crate::config::Environment;
use crate::data_dir::DataDir;
use crate::error::Result;
use crate::platform::fs::write_atomically;

const BASH_INIT_SCRIPT: &str = r#"[ -r ~/.bashrc ] && . ~/.bashrc
PATH="$NATAMUX_SHIMS:$PATH"
"#;

/// zsh reads this instead of the user's .zshenv, and the other startup files from the user's
/// directory.
const ZSH_INIT_SCRIPT: &str = r#"if [ -n "$NATAMUX_ZDOTDIR" ]; then ZDOTDIR=$NATAMUX_ZDOTDIR; else unset ZDOTDIR; fi
unset NATAMUX_ZDOTDIR
[ -r "${ZDOTDIR:-$HOME}/.zshenv" ] && . "${ZDOTDIR:-$HOME}/.zshenv"
_natamux_shims() { path=("$NATAMUX_SHIMS" "${(@)path:#$NATAMUX_SHIMS}") }
precmd_functions+=(_natamux_shims)
"#;

const FISH_INIT_COMMAND: &str = "set -gx PATH $NATAMUX_SHIMS $PATH";

pub fn get_shell_program(environment: &Environment) -> OsString {
    let configured = environment.get("SHELL").filter(|shell| !shell.is_empty());
    configured.unwrap_or("/bin/sh".as_ref()).to_owned()
}

pub fn build_shell_command(data: &DataDir, environment: &mut Environment) -> Result<Vec<OsString>> {
    write_shims(data, environment)?;
    environment.set("NATAMUX_SHIMS", data.get_shim_directory());
    let shell = get_shell_program(environment);
    let write_init_file = |name: &str, content: &str| {
        let path = data.root().join("shell").join(name);
        write_if_changed(&path, content).map(|()| path)
    };
    Ok(match Path::new(&shell).file_name().and_then(|name| name.to_str()) {
        Some("bash") => {
            vec![shell, "--rcfile".into(), write_init_file("bashrc", BASH_INIT_SCRIPT)?.into()]
        }
        Some("fish") => vec![shell, "--init-command".into(), FISH_INIT_COMMAND.into()],
        Some("zsh") => {
            let mut directory = write_init_file(".zshenv", ZSH_INIT_SCRIPT)?;
            directory.pop();
            environment
                .set("NATAMUX_ZDOTDIR", environment.get("ZDOTDIR").unwrap_or_default().to_owned());
            environment.set("ZDOTDIR", directory);
            vec![shell]
        }
        _ => vec![shell],
    })
}

/// Only an installed agent gets a shim, so that `command -v` stays accurate.
fn write_shims(data: &DataDir, environment: &Environment) -> Result<()> {
    let natamux = data.get_program_path();
    for profile in crate::agent::list_built_in().iter().map(|agent| agent.get_profile()) {
        if DataDir::find_shim_target(profile.program, environment).is_some() {
            let script = format!(
                "#!/bin/sh\nexec {} agent shim {} -- \"$@\"\n",
                quote(&natamux.to_string_lossy()),
                profile.id
            );
            write_if_changed(&data.get_shim_directory().join(profile.program), &script)?;
        }
    }
    Ok(())
}

fn write_if_changed(path: &Path, content: &str) -> Result<()> {
    if std::fs::read(path).is_ok_and(|existing| existing == content.as_bytes()) {
        return Ok(());
    }
    write_atomically(path, content.as_bytes(), 0o700)
}
