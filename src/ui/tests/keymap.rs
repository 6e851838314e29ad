use std::fmt::Write;

use super::*;
use crate::config::Environment;
use crate::terminal::Key;
use crate::ui::command::{COMMAND_GROUPS, list_commands};

fn load_keymap(settings: &str) -> Result<Keymap> {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("natamux")).unwrap();
    std::fs::write(home.path().join("natamux/config.toml"), settings).unwrap();
    let mut environment = Environment::default();
    environment.set("XDG_CONFIG_HOME", home.path());
    Keymap::new(&Config::load(&environment, None)?)
}

fn create_harness_with_settings(settings: &str, task: TaskView) -> TestHarness {
    let keymap = Arc::new(load_keymap(settings).unwrap());
    TestHarness::with_options(
        WorkspaceOptions { keymap, ..create_options(Size { cols: 80, rows: 24 }) },
        vec![task],
    )
}

#[test]
fn every_default_key_maps_to_its_command() {
    let keymap = Keymap::default();
    for entry in list_commands() {
        for key in entry.default_keys {
            assert_eq!(keymap.find_command(key.parse().unwrap()), Some(entry.command), "{key}");
        }
    }
}

#[test]
fn config_rebinds_and_unbinds_keys() {
    let settings = "prefix = 'C-a'\nkeys = { N = 'New-Task', d = 'none' }";
    let mut harness = create_harness_with_settings(settings, create_running_task(1, "Work"));
    assert_eq!(
        harness
            .assert_visible("Ctrl+A  N new")
            .press_keys("C-b C-a d")
            .take_forwarded_keys(create_terminal_id(1, 1)),
        "<Ctrl+B>"
    );
    assert_eq!(harness.actions, []);
    harness.press_keys("C-a N").assert_visible("New task in shop");
}

#[test]
fn unknown_command_error_includes_line_number() {
    let error = load_keymap("[keys]\nx = 'detatch'").unwrap_err().to_string();
    assert!(error.contains("config.toml:2: “detatch” is not a command."), "{error}");
    assert!(error.contains("Did you mean “detach”?"));
}

#[test]
fn placeholder_aligns_long_prefix_and_names_unbound_command() {
    create_harness_with_settings(
        "prefix = 'Ctrl+Space'\nkeys.'&' = 'none'",
        create_task(1, "Work", State::Ready, None),
    )
    .assert_visible("Ctrl+Space : cancel  Cancel the task")
    .assert_visible("Ctrl+Space e         Details");
}

#[test]
fn keys_doc_contains_command_tables() {
    let mut tables = String::new();
    for (group, entries) in COMMAND_GROUPS {
        write!(tables, "### {group}\n\n| Key | Command | Action |\n|---|---|---|\n").unwrap();
        for entry in *entries {
            let keys = Vec::from_iter(
                entry.default_keys.iter().map(|key| format!("`{}`", key.parse::<Key>().unwrap())),
            );
            writeln!(tables, "| {} | `{}` | {} |", keys.join(" "), entry.name, entry.description)
                .unwrap();
        }
        tables.push('\n');
    }
    assert!(
        include_str!("../../../docs/keys.md").contains(&tables),
        "docs/keys.md must hold:\n{tables}"
    );
}

#[test]
fn hints_inside_tmux_show_forwarded_prefix() {
    let chord = |keymap: Keymap| {
        keymap.with_tmux_prefix_order(true).format_chord(crate::ui::command::Command::Help)
    };
    assert_eq!(chord(Keymap::default()), "Ctrl+\\ ?");
    assert_eq!(chord(load_keymap(r"prefix = ['C-a', 'C-\']").unwrap()), "Ctrl+A ?");
}
