//! A prompt reaches the agent's input line exactly once, and goes nowhere else.

use crate::harness::{State, TestEnvironment};
use crate::status::wait_for_summary;

#[test]
fn a_prompt_waits_for_a_dialog_and_for_the_users_unsubmitted_input() {
    let env = TestEnvironment::new();
    let (id, mut agent) = env.start_agent_task("Fix the cart");
    let mut client = env.attach_client(130, 40, &["attach", &id]);
    client.wait_for_text(&id);
    client.send_keys("half a thought");
    agent.read_input_until("half a thought");
    agent.replay_hook("PermissionRequest");
    assert!(env.run_successfully(&["send", &id, "Add a test"]).contains("Queued"));
    agent.replay_hook("PostToolUse");
    agent.replay_hook("Stop");
    wait_for_summary(&env, &id, State::NeedsInput, "A prompt is queued");
    assert_eq!(agent.peek_input(), b"");
    client.send_keys("\x15");
    assert_eq!(agent.read_prompt(), "Add a test ");
}

#[test]
fn a_prompt_never_reaches_the_shell() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    env.run_successfully(&["send", &id, "touch queued"]);
    agent.exit(0);
    wait_for_summary(&env, &id, State::NeedsInput, "The agent exited");
    assert!(env.run_expecting_error(&["send", &id, "touch late"]).contains("has exited"));
    assert!(!env.run_successfully(&["capture", &id]).contains("touch"));
}

#[test]
fn an_ignored_enter_is_resent_and_a_lost_prompt_is_reported() {
    let env = TestEnvironment::new();
    let (id, mut agent) = env.start_agent_task("Fix the cart");
    agent.replay_hook("Stop");
    env.run_successfully(&["send", &id, "First"]);
    agent.read_prompt();
    assert_eq!(agent.read_input_until("\r"), "\r");
    agent.replay_hook("UserPromptSubmit");
    agent.replay_hook("Stop");
    env.run_successfully(&["send", &id, "Second"]);
    assert_eq!(agent.read_prompt(), "Second ");
    wait_for_summary(&env, &id, State::Failed, "Delivery failed");
    assert!(agent.peek_input().iter().all(|byte| *byte == b'\r'));
}

#[test]
fn any_prompt_arrives_as_text() {
    let env = TestEnvironment::new();
    let (id, mut agent) = env.start_agent_task("Fix the cart");
    for (sent, typed) in [
        ("-x", "-x "),
        ("!ls", "Message: !ls "),
        ("/clear", "Message: /clear "),
        ("see @cart", "see @cart "),
        ("a path\\", "a path\\ "),
    ] {
        agent.replay_hook("Stop");
        env.run_successfully(&["send", &id, sent]);
        assert_eq!(agent.read_prompt(), typed);
        agent.replay_hook("UserPromptSubmit");
    }
}
