//! Detects a terminal's capabilities from its client's environment. SSH forwards only `TERM` and
//! the `LC_` variables, so each rule checks those too.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColorDepth {
    Indexed,
    TrueColor,
}

/// The sequence that makes a terminal show a desktop notification.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NotificationProtocol {
    BellOnly,
    Osc9,
    Osc99,
    Osc777,
}

/// Returns the values of the variables that identify the terminal, joined and in lower case.
fn get_terminal_names(get_variable: &impl Fn(&str) -> Option<String>) -> String {
    let names =
        ["TERM", "TERM_PROGRAM", "LC_TERMINAL"].map(|name| get_variable(name).unwrap_or_default());
    names.join(" ").to_lowercase()
}

impl ColorDepth {
    pub fn detect(get_variable: impl Fn(&str) -> Option<String>) -> Self {
        // tmux accepts true color, and converts it if its own terminal requires that.
        const TRUE_COLOR_TERMINALS: [&str; 10] = [
            "tmux",
            "-direct",
            "kitty",
            "ghostty",
            "alacritty",
            "wezterm",
            "foot",
            "contour",
            "iterm",
            "vscode",
        ];
        let names = get_terminal_names(&get_variable);
        let supports_true_color =
            matches!(get_variable("COLORTERM").as_deref(), Some("truecolor" | "24bit"))
                || get_variable("WT_SESSION").is_some()
                || TRUE_COLOR_TERMINALS.iter().any(|known| names.contains(known));
        // GNU screen inherits the variables of its host terminal, but not its color depth.
        let in_screen = names.starts_with("screen");
        if get_variable("TMUX").is_some() || supports_true_color && !in_screen {
            Self::TrueColor
        } else {
            Self::Indexed
        }
    }
}

impl NotificationProtocol {
    pub fn detect(get_variable: impl Fn(&str) -> Option<String>) -> Self {
        let names = get_terminal_names(&get_variable);
        let matches_any = |known: &[&str]| known.iter().any(|known| names.contains(known));
        if matches_any(&["tmux", "screen"]) || names.starts_with("linux") {
            // The multiplexers forward only the bell, and the Linux console would print the text.
            Self::BellOnly
        } else if matches_any(&["kitty"]) {
            Self::Osc99
        } else if matches_any(&["foot", "rxvt", "ghostty", "wezterm"])
            || ["VTE_VERSION", "KONSOLE_VERSION"].iter().any(|name| get_variable(name).is_some())
        {
            Self::Osc777
        } else {
            Self::Osc9
        }
    }
}
