mod files;
mod hook_events;
mod launch_plans;

use std::path::Path;

use super::*;

fn get_agent(id: &str) -> &'static dyn Agent {
    find_built_in(&id.into()).unwrap()
}

/// A launch whose home, worktree and files are all within `root`.
fn build_launch_in(root: &Path) -> Launch {
    Launch {
        natamux: "/opt/my tools/natamux".into(),
        run_directory: root.join("files"),
        worktree: root.join("work/T-0001"),
        main_checkout: root.join("shop"),
        environment: [("HOME".into(), root.join("home").display().to_string())].into(),
        trusted: true,
        ..Launch::default()
    }
}
