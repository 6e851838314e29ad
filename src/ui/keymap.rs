//! The prefix keys and the command bound to each key after a prefix.

use super::command::{self, Command};
use crate::config::{Binding, Config, CopyKeys};
use crate::error::{Error, Result};
use crate::terminal::{Key, KeyCode, KeyModifiers};
use crate::text::{find_closest_match, to_single_line};

/// The second prefix is for use inside tmux, which intercepts the first.
const DEFAULT_PREFIXES: [char; 2] = ['b', '\\'];
const UNBOUND: &str = "none";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Keymap {
    /// Never empty.
    prefixes: Vec<Key>,
    /// User bindings come first, so that hints show them.
    bindings: Vec<(Key, Command)>,
    pub(super) copy_keys: CopyKeys,
}

impl Keymap {
    /// Applies the bindings in `config` on top of the defaults.
    pub fn new(config: &Config) -> Result<Self> {
        let mut keymap = Self { copy_keys: config.copy_keys, ..Self::default() };
        if let Some(prefixes) = &config.prefix {
            keymap.prefixes.clone_from(prefixes);
        }
        for Binding { key, command, location } in &config.keys {
            keymap.bindings.retain(|(bound, _)| bound != key);
            if command != UNBOUND {
                let command =
                    parse_command_name(command).map_err(|error| location.annotate_error(error))?;
                keymap.bindings.insert(0, (*key, command));
            }
        }
        Ok(keymap)
    }

    /// If `is_inside_tmux`, moves tmux's own prefix last, so that hints show one that tmux
    /// forwards.
    #[must_use]
    pub fn with_tmux_prefix_order(mut self, is_inside_tmux: bool) -> Self {
        self.prefixes
            .sort_by_key(|prefix| is_inside_tmux && *prefix == with_ctrl(DEFAULT_PREFIXES[0]));
        self
    }

    pub(super) fn prefixes(&self) -> &[Key] {
        &self.prefixes
    }

    pub(super) fn find_command(&self, key: Key) -> Option<Command> {
        self.bindings.iter().find(|(bound, _)| *bound == key).map(|(_, command)| *command)
    }

    pub(super) fn find_key(&self, command: Command) -> Option<Key> {
        self.bindings.iter().find(|(_, bound)| *bound == command).map(|(key, _)| *key)
    }

    /// Such as `Ctrl+B c`; empty if no key runs `command`.
    pub(super) fn format_chord(&self, command: Command) -> String {
        self.find_key(command).map_or_default(|key| format!("{} {key}", self.prefixes[0]))
    }

    /// Returns the chord for `command`, or else the palette chord followed by the command's name.
    pub(super) fn format_shortcut(&self, command: Command) -> String {
        match command::list_commands().find(|entry| entry.command == command) {
            Some(entry) if self.find_key(command).is_none() => {
                format!("{} {}", self.format_chord(Command::Palette), entry.name)
                    .trim_start()
                    .to_owned()
            }
            _ => self.format_chord(command),
        }
    }
}

impl Default for Keymap {
    fn default() -> Self {
        let bindings = command::list_commands().flat_map(|entry| {
            entry.default_keys.iter().filter_map(|name| Some((name.parse().ok()?, entry.command)))
        });
        Self {
            prefixes: DEFAULT_PREFIXES.map(with_ctrl).into(),
            bindings: bindings.collect(),
            copy_keys: CopyKeys::default(),
        }
    }
}

fn with_ctrl(letter: char) -> Key {
    Key::new(KeyCode::Char(letter), KeyModifiers::CTRL)
}

fn parse_command_name(name: &str) -> Result<Command> {
    let found = command::list_commands().find(|entry| entry.name == name);
    found.map(|entry| entry.command).ok_or_else(|| {
        let hint = match find_closest_match(name, command::list_commands().map(|entry| entry.name))
        {
            Some(suggestion) => format!("Did you mean “{suggestion}”?"),
            None => format!("The command palette shows the names; “{UNBOUND}” unbinds a key."),
        };
        Error::invalid_input(format!("“{}” is not a command.", to_single_line(name, 60)))
            .with_hint(hint)
    })
}
