//! A new user's first hour, with Claude Code.

use crate::harness::{State, Step, run_isolated};

#[test]
#[ignore = "needs npm, to install the real agents"]
fn three_agents_work_at_once() {
    run_isolated(|env| {
        let fix = Step::Write { path: "cart.txt".into(), content: "total = 1\n".into() };
        let done = || Step::from_shell_command("natamux done");
        env.model.add_script("%%fix", [fix, Step::from_shell_command("git tag tested"), done()]);
        env.model.add_script("%%ask", [Step::from_shell_command("natamux ask 'Which database?'")]);
        env.model.add_script("%%answer", [done()]);
        env.model.add_script("%%ramble", [Step::LongStream]);

        let mut client = env.attach_client(140, 40, &[]);
        client.wait_for_text("Needs you");
        client.send_prefixed_key("c");
        client.wait_for_text("Workflow");
        client.send_keys("Write a story\t%%ramble\x13");
        client.wait_for_text("word3");
        let fix_task = env.run_successfully(&["new", "Fix the cart", "--prompt", "%%fix"]);
        client.wait_for_text("Allow Bash: git tag");
        let question_task = env.run_successfully(&["new", "Store orders", "--prompt", "%%ask"]);
        client.wait_for_text("Which database?");
        assert_eq!(env.get_task("1").state, State::Running);

        client.send_prefixed_key("a");
        client.wait_for_text("Do you want to proceed?");
        client.send_keys("1");
        let task = env.wait_for_state(&fix_task, State::Review);
        assert_eq!(env.read_file(task.directory.join("cart.txt")), "total = 1\n");
        assert_eq!(env.run_git(&task.directory, &["tag"]), "tested");

        env.run_successfully(&["answer", &question_task, "SQLite %%answer"]);
        env.wait_for_state(&question_task, State::Review);
        for id in [&fix_task, &question_task] {
            assert_eq!(env.list_events(id, "agent.launched").len(), 1);
        }
        let questions = env.list_events(&question_task, "agent.asking");
        assert!(
            questions.iter().all(|question| question.event.data["kind"] == "ask"),
            "{questions:?}"
        );

        client.send_prefixed_key("d");
        assert_eq!(client.wait_for_exit(), 0);
        let client = env.attach_client(140, 40, &["attach", "1"]);
        client.wait_for_screen(|screen| screen.contains("2 need you") && screen.contains("word"));
    });
}
