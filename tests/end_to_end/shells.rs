//! Agents start in every shell, regardless of its startup file, and its prompt survives a resize.

use crate::harness::{Client, State, TestEnvironment, find_program, wait_for_value};

/// `startup_script` is slow, and consumes a line of input.
fn assert_agent_launches(shell: &str, file: &str, startup_script: &str) {
    let mut env = TestEnvironment::new();
    env.set_variable("SHELL", find_program(shell).unwrap());
    let file = env.write_file(format!("home/{file}"), startup_script);
    env.set_variable("ENV", file);
    env.set_variable("REAL", env.root.join("bin"));
    let id = env.run_successfully(&["new", "Fix the cart"]);
    let mut agent = env.wait_for_agent();
    assert_eq!(agent.environment["STARTED_UP"], "yes");
    assert_eq!(agent.peek_input(), b"");
    agent.exit(0);
    env.wait_for_state(&id, State::NeedsInput);
}

/// An agent that is started manually in a task's shell gets hooks, and keeps its arguments.
fn assert_manual_agent_gets_hooks(shell: &str, file: &str, startup_script: &str) {
    let mut env = TestEnvironment::new();
    env.set_variable("SHELL", find_program(shell).unwrap());
    env.set_variable("REAL", env.root.join("bin"));
    env.write_file(format!("home/{file}"), startup_script);
    let id = env.run_successfully(&["new", "shell", "--agent", "shell"]);
    env.run_successfully(&["send", &id, "claude --model 'my own'"]);
    let agent = env.wait_for_agent();
    assert!(agent.arguments[0].starts_with("--settings="), "{:?}", agent.arguments);
    assert!(agent.arguments.ends_with(&["--model".into(), "my own".into()]));
    agent.replay_hook("PermissionRequest");
    assert_eq!(env.get_task(&id).state, State::NeedsInput);
    agent.exit(0);
    env.wait_for_state(&id, State::Running);
}

/// `startup_script` sets a prompt of two lines, `TOP` and then `p> `.
fn assert_prompt_survives_resize(shell: &str, file: &str, startup_script: &str) {
    let mut env = TestEnvironment::new();
    env.set_variable("SHELL", find_program(shell).unwrap());
    env.write_file(format!("home/{file}"), &startup_script.replace("TOP", &"=".repeat(45)));
    let id = env.run_successfully(&["new", "shell", "--agent", "shell"]);
    let mut client = env.attach_client(70, 20, &[]);
    client.wait_for_text("p>");
    client.send_keys("seq 3\r");
    env.wait_for_output(&id, &format!("3\n{}\np>", "=".repeat(45)));
    let type_more = |client: &mut Client, text: &str| {
        client.send_keys(text);
        // zsh breaks its line where it wraps.
        let capture_history =
            || env.run_successfully(&["capture", &id, "--history"]).replace('\n', "");
        wait_for_value(|| capture_history().strip_suffix(text).map(str::to_owned), capture_history)
    };
    let typed = format!("echo {}", "x".repeat(70));
    let before = type_more(&mut client, &typed) + &typed;
    for (cols, key) in [(200, "A"), (40, "B"), (70, "C")] {
        client.resize(cols, 20);
        let is_top_border = |row: &str| row.chars().nth(usize::from(cols) - 1) == Some('╮');
        client.wait_for_screen(|screen| screen.lines().any(is_top_border));
        // The shell has redrawn once it has shown a later key.
        type_more(&mut client, key);
    }
    assert_eq!(type_more(&mut client, "D"), before + "ABC");
}

const POSIX_STARTUP_SCRIPT: &str =
    "sleep 0.3; printf 'Update? '; read -r answer; export STARTED_UP=yes\n";
const POSIX_PATH_SCRIPT: &str = "PATH=$REAL:$PATH\n";

#[test]
fn agents_launch_in_sh() {
    assert_agent_launches("sh", ".shrc", POSIX_STARTUP_SCRIPT);
    assert_manual_agent_gets_hooks("sh", ".shrc", "");
}

#[test]
#[ignore = "needs bash"]
fn agents_launch_and_the_prompt_resizes_in_bash() {
    assert_agent_launches("bash", ".bashrc", POSIX_STARTUP_SCRIPT);
    assert_manual_agent_gets_hooks("bash", ".bashrc", POSIX_PATH_SCRIPT);
    assert_prompt_survives_resize("bash", ".bashrc", r"PS1='TOP\np> '");
}

#[test]
#[ignore = "needs zsh"]
fn agents_launch_and_the_prompt_resizes_in_zsh() {
    assert_agent_launches("zsh", ".zshrc", POSIX_STARTUP_SCRIPT);
    assert_manual_agent_gets_hooks("zsh", ".zshrc", POSIX_PATH_SCRIPT);
    assert_prompt_survives_resize("zsh", ".zshrc", r"PS1=$'TOP\np> '");
}

#[test]
#[ignore = "needs fish"]
fn agents_launch_and_the_prompt_resizes_in_fish() {
    const FILE: &str = ".config/fish/config.fish";
    assert_agent_launches(
        "fish",
        FILE,
        "sleep 0.3; read -P 'Update? ' answer; set -gx STARTED_UP yes\n",
    );
    assert_manual_agent_gets_hooks("fish", FILE, "set -gx PATH $REAL $PATH\n");
    assert_prompt_survives_resize("fish", FILE, "function fish_prompt; echo TOP; echo 'p> '; end");
}
