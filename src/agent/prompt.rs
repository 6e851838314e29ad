//! Escapes a prompt so that an agent does not interpret it as a command.

use crate::text::to_printable;

/// Agents run a line that starts with one of these as a command, a shell line or a shortcut.
const COMMAND_PREFIXES: [char; 5] = ['/', '!', '&', '$', '?'];

/// As the entire input, these exit the agent.
const EXIT_COMMANDS: [&str; 6] = ["exit", "quit", ":q", ":q!", ":wq", ":wq!"];

/// Converts `text` to a form that every agent forwards to its model, as an argument or a paste.
///
/// Agents trim their input, so only a prefix word escapes a command. The trailing space closes an
/// `@file` completion, and prevents a backslash from escaping the Enter.
pub fn escape_prompt(text: &str) -> String {
    let text = to_printable(text.trim_start_matches('\u{feff}'));
    let text = text.trim();
    let is_command = text.starts_with(COMMAND_PREFIXES)
        || EXIT_COMMANDS.iter().any(|word| text.eq_ignore_ascii_case(word));
    format!("{}{text} ", if is_command { "Message: " } else { "" })
}
