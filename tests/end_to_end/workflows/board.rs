//! Gate decisions by key, on the board and in a task's details.

use super::{TASK, assert_contains_all};
use crate::harness::{Client, State, TestEnvironment};
use crate::phases::{PLAN, PLAN_FILE, advance_to_planning};

pub fn open_detail(client: &mut Client, document: &str) {
    client.wait_for_text(TASK);
    client.send_prefixed_key("b");
    client.wait_for_text("details");
    client.send_keys("e");
    client.wait_for_text(document);
}

#[test]
fn a_plan_is_read_edited_sent_back_and_approved() {
    let mut env = TestEnvironment::new();
    let editor = env.install_program(
        "editor",
        r#"echo "editing ${1##*/}"; read -r _; sed 's/Sum in cents/Sum in pence/' "$1" > "$1.new"; mv "$1.new" "$1""#,
    );
    env.set_variable("EDITOR", editor);
    let mut agent = advance_to_planning(&env);
    agent.submit_document("submit-plan", PLAN_FILE, PLAN);
    let mut client = env.attach_client(140, 40, &["attach", TASK]);
    open_detail(&mut client, "Sum in cents");
    client.send_keys("B");
    let offered = client.wait_for_text("Send back to");
    assert!(!offered.contains("product_management"), "{offered}");
    client.send_keys("j\r");
    client.wait_for_text("back to architecting");
    client.send_keys("Think again\r");
    assert_contains_all(agent.start_next_turn(), &["You are the architect", "Think again"]);

    agent.run_successfully(&["done"]);
    env.wait_for_stage("architecting", State::Review);
    client.wait_for_text("A approve");
    client.send_keys("A");
    agent.start_next_turn();
    agent.run_successfully(&["done"]);
    client.send_keys("e");
    client.wait_for_text("Sum in cents");
    client.send_keys("e");
    client.wait_for_text("editing plan.yaml");
    client.send_keys("\r");
    client.wait_for_text("Sum in pence");
    client.send_keys("A");
    env.wait_for_stage("implementing", State::Running);
    assert_contains_all(env.read_document("04_planning/plan.md"), &["Sum in pence"]);

    client.wait_for_text("e details");
    client.send_keys("S");
    client.wait_for_text("continues without implementing");
    client.send_keys("y");
    env.wait_for_stage("reviewing", State::Running);
}
