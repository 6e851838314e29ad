//! The user is notified about a task that is not visible.

use crate::harness::{TestEnvironment, wait_for_value};

#[test]
fn a_burst_of_questions_causes_one_notification() {
    let env = TestEnvironment::new();
    env.write_config(r#"notify_command = 'echo "$NATAMUX_TASKS" >> "$HOME/told"'"#);
    let tasks = ["One", "Two", "Three", "Four"].map(|title| env.start_agent_task(title));
    let client = env.attach_client(130, 40, &["attach", "1"]);
    client.wait_for_text("4 running");
    let wait_for_notification = |last: &str| {
        let notifications =
            || std::fs::read_to_string(env.root.join("home/told")).unwrap_or_default();
        wait_for_value(
            || Some(notifications()).filter(|notifications| notifications.contains(last)),
            notifications,
        )
    };
    tasks[1].1.replay_hook("PermissionRequest");
    wait_for_notification("T-0002");
    // The first of these tasks is visible.
    for index in [0, 2, 3] {
        tasks[index].1.replay_hook("PermissionRequest");
    }
    assert_eq!(wait_for_notification("T-0004"), "T-0002\nT-0003 T-0004\n");
    client.wait_for_bytes("(4) natamux");
    client.wait_for_bytes("\x07");
}
