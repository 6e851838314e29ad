//! Every process is killed, and the next command restores the workspace.

use rustix::process::Signal;

use super::wait_for_checkpoint;
use crate::harness::{Agent, State, TestEnvironment, is_running, send_signal, wait_until};

fn simulate_power_loss(env: &TestEnvironment, agent: &Agent) {
    let status = env.get_daemon_status().unwrap();
    let processes = [status.keeper_pid, status.pid];
    processes.iter().for_each(|pid| send_signal(*pid, Signal::STOP));
    processes.iter().for_each(|pid| send_signal(*pid, Signal::KILL));
    wait_until("all to end", || !processes.into_iter().chain([agent.pid]).any(is_running));
}

#[track_caller]
fn assert_resumes(env: &TestEnvironment, id: &str, previous: &Agent) -> Agent {
    assert_ne!(env.get_task(id).state, State::Failed);
    let agent = env.wait_for_agent();
    assert!(agent.arguments.iter().any(|word| word.contains(&previous.conversation)));
    assert!(!agent.arguments.iter().any(|word| word.contains("Fix the cart")));
    agent
}

#[test]
fn stages_layouts_screens_and_conversations_are_restored() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    let mut client = env.attach_client(140, 30, &["attach", &id]);
    agent.print_output("last words");
    client.wait_for_text("last words");
    client.send_prefixed_key("\"");
    let second_pane = |screen: &str| screen.lines().position(|row| row.contains("T-0001.2"));
    agent.run_successfully(&["done"]);
    let before = client
        .wait_for_screen(|screen| second_pane(screen) > Some(1) && screen.contains("1 needs you"));
    wait_for_checkpoint(&env, &id, "last words");
    drop(client);
    simulate_power_loss(&env, &agent);

    let client = env.attach_client(140, 30, &["attach", &id]);
    client.wait_for_screen(|screen| {
        screen.contains("last words") && second_pane(screen) == second_pane(&before)
    });
    assert_resumes(&env, &id, &agent);
    let task = env.get_task(&id);
    assert_eq!((task.state, task.terminals.len()), (State::Review, 2));
}

#[test]
fn a_typed_prompt_is_not_resent_and_a_queued_one_is_sent() {
    let env = TestEnvironment::new();
    let (id, mut previous) = env.start_agent_task("Fix the cart");
    previous.replay_hook("Stop");
    env.run_successfully(&["send", &id, "Typed"]);
    env.run_successfully(&["send", &id, "Waiting"]);
    previous.read_prompt();
    simulate_power_loss(&env, &previous);
    let mut agent = assert_resumes(&env, &id, &previous);
    agent.conversation.clone_from(&previous.conversation);
    agent.replay_hook("SessionStart-resume");
    assert!(!agent.read_input_until("Waiting").contains("Typed"));
}

#[test]
fn an_agent_with_no_conversation_is_not_given_its_prompt_again() {
    let env = TestEnvironment::new();
    let id = env.run_successfully(&["new", "Fix the cart"]);
    simulate_power_loss(&env, &env.wait_for_agent());
    assert!(env.wait_for_state(&id, State::Failed).summary.contains("no conversation to resume"));
    assert_eq!(env.list_events(&id, "agent.launched").len(), 1);
}

#[test]
fn stopping_the_daemon_is_not_recorded_as_an_agent_crash() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    let shell = env.create_plain_shell();
    env.run_successfully(&["daemon", "stop"]);
    wait_until("the agent to end", || !is_running(agent.pid));
    // An agent may exit before its launch script does.
    agent.replay_hook("SessionEnd-sighup");
    agent.run_successfully(&["agent", "exited", "129"]);
    assert_resumes(&env, &id, &agent);
    assert_eq!(env.list_events(&id, "agent.exited"), []);
    wait_until("a shell", || env.run_natamux(&["send", &shell, "true"]).status.success());
}

#[test]
fn an_agent_that_exits_first_in_a_shutdown_is_resumed() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    let status = env.get_daemon_status().unwrap();
    send_signal(status.keeper_pid, Signal::STOP);
    agent.run_successfully(&["agent", "exited", "143"]);
    send_signal(status.pid, Signal::TERM);
    wait_until("the daemon to end", || !is_running(status.pid));
    send_signal(status.keeper_pid, Signal::KILL);
    wait_until("the agent to end", || !is_running(agent.pid));
    assert_resumes(&env, &id, &agent);
}
