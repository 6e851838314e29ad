//! A task's diff, on the command line and in the workspace.

use natamux::protocol::{ChangedFile, Changes};

use crate::harness::{State, TestEnvironment, expect_success, run_with_input};

#[test]
fn the_patch_has_every_kind_of_change_and_applies() {
    let env = TestEnvironment::new();
    env.run_in_main("seq 50 >old; git add old; git commit -qm Old");
    let (id, directory) = env.create_edited_task(
        &[],
        r"git mv old moved; git commit -qm Move; printf 'caf\351\r\n' >cart.txt
          printf '\0\1' >blob; git init -q inner",
    );
    let output = env.run_natamux(&["diff", &id]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("inner"));
    expect_success(run_with_input(env.build_command("git").arg("apply"), &output.stdout));
    let script = "ls moved; od -c cart.txt blob";
    assert_eq!(env.run_in_main(script), env.run_script(&directory, script));
    let files: Vec<ChangedFile> =
        serde_json::from_str(&env.run_successfully(&["diff", &id, "--json"])).unwrap();
    let files = files.iter().map(|it| (it.path.as_str(), it.change.as_str(), it.added, it.binary));
    let expected = [
        ("blob", "added", 0, true),
        ("cart.txt", "modified", 1, false),
        ("inner", "added", 0, false),
        ("moved", "renamed", 0, false),
    ];
    assert_eq!(files.collect::<Vec<_>>(), expected);
}

#[test]
fn diff_stats_update_after_an_agents_tools_and_a_shells_output() {
    let env = TestEnvironment::new();
    let (id, agent) = env.start_agent_task("Fix the cart");
    env.wait_for_task(&id, |task| task.changes == Some(Changes::default()));
    env.run_script(&agent.directory, "seq 3 >cart.txt");
    agent.replay_hook("PostToolUse-edit");
    env.wait_for_task(&id, |task| task.changes == Some(Changes { added: 3, removed: 1, files: 1 }));
    let (shell, _) = env.create_edited_task(&[], "true");
    env.run_successfully(&["send", &shell, "seq 7 >new"]);
    env.wait_for_task(&shell, |task| task.changes.is_some_and(|changes| changes.added == 7));
    env.attach_client(130, 40, &[]).wait_for_text("+3 −1");
}

#[test]
fn a_hanging_git_blocks_nothing_else() {
    let env = TestEnvironment::new();
    let (id, directory) = env.create_edited_task(&[], "true");
    let git = crate::harness::find_program("git").unwrap();
    env.install_program(
        "git",
        &format!("{}; exec {} \"$@\"", super::BLOCKING_SCRIPT, git.display()),
    );
    env.run_successfully(&["send", &id, "touch new"]);
    env.wait_for_blocked_script();
    let mut client = env.attach_client(130, 40, &["attach", &id]);
    client.wait_for_text("touch new");
    client.send_keys("echo still$((1+1))\r");
    client.wait_for_text("still2");
    env.unblock_script();
    env.wait_for_task(&id, |task| task.changes.is_some_and(|changes| changes.files == 1));
    assert!(directory.join("new").exists());
}

#[test]
fn comments_reach_the_agent_and_one_key_lands_its_answer() {
    let env = TestEnvironment::new();
    let (id, mut agent) = env.create_task_in_review("Fix the cart", "echo 'total = 5' >cart.txt");
    let mut client = env.attach_client(130, 40, &["attach", &id]);
    client.wait_for_text("T-0001 Fix the cart");
    client.send_prefixed_key("v");
    client.wait_for_text("total = 5");
    client.send_keys("/= 5\rcWhy five?\rs");
    let prompt = agent.read_prompt();
    assert!(prompt.contains("cart.txt") && prompt.contains("Why five?"), "{prompt}");
    agent.replay_hook("UserPromptSubmit");
    env.submit_stage(&id, &agent, "echo because >reasons.txt");
    client.send_keys("r");
    assert!(!client.wait_for_text("because").contains("total = 5"));
    env.write_config(&format!("checks = ['echo checking$((1+1)); {}']", super::BLOCKING_SCRIPT));
    client.send_keys("L");
    client.wait_for_text("Land T-0001 on main");
    client.send_keys(" total\r");
    client
        .wait_for_screen(|screen| screen.contains("checking2") && !screen.contains("this message"));
    env.unblock_script();
    client.wait_for_text("Landed T-0001");
    assert_eq!(env.get_task(&id).state, State::Done);
    assert_eq!(env.list_commit_subjects(), "Fix the cart total\nStart");
}

#[test]
fn comments_reopen_a_finished_task_and_never_reach_a_shell() {
    let env = TestEnvironment::new();
    let (finished, _first) = env.create_task_in_review("Work", "echo 'total = 5' >cart.txt");
    env.run_successfully(&["approve", &finished]);
    let (shell, _) = env.create_edited_task(&[], "echo 'total = 5' >cart.txt");
    for (id, notice) in
        [(&shell, "no agent to send the comments to"), (&finished, "at stage implement")]
    {
        let mut client = env.attach_client(130, 40, &["attach", id]);
        client.wait_for_text("Needs you");
        client.send_prefixed_key("v");
        client.wait_for_text("total = 5");
        client.send_keys("/= 5\rcWhy five?\rs");
        client.wait_for_text(notice);
    }
    assert!(env.wait_for_agent().arguments.last().unwrap().contains("Why five?"));
    assert!(!env.run_successfully(&["capture", &shell]).contains("five"));
}
