use super::*;
use crate::task::Answer;

fn create_permission_task(id: u32, question: u64) -> TaskView {
    create_asking_task(
        id,
        question,
        QuestionKind::Permission,
        &format!("Allow Bash: step {question}"),
    )
}

fn build_answer_request(task: u32, question: u64, answer: Answer) -> Request {
    Request::Answer { task: TaskId(task), question: Some(QuestionId(question)), answer }
}

fn open_inbox(tasks: impl IntoIterator<Item = TaskView>) -> TestHarness {
    let mut harness = TestHarness::new(
        120,
        30,
        tasks.into_iter().chain([create_running_task(1, "Mine")]).collect(),
    );
    harness.press_keys("C-b i");
    harness
}

#[test]
fn single_key_answers_without_changing_focused_pane() {
    assert_eq!(
        open_inbox([create_permission_task(2, 7)]).press_keys("n").reply_done(),
        build_answer_request(2, 7, Answer::Deny)
    );
    assert_eq!(
        open_inbox([create_permission_task(2, 7)]).click_text("y allow").reply_done(),
        build_answer_request(2, 7, Answer::Allow)
    );
    let mut harness = open_inbox([create_permission_task(2, 7)]);
    assert_eq!(harness.press_keys("y y").reply_done(), build_answer_request(2, 7, Answer::Allow));
    assert_eq!(harness.press_keys("Esc x").take_forwarded_keys(create_terminal_id(1, 1)), "x");
}

#[test]
fn question_accepts_digit_or_reply_and_preserves_text_on_error() {
    let mut question = create_asking_task(2, 7, QuestionKind::Question, "Which database?");
    question.needs[0].options = vec!["SQLite".into(), "Postgres".into()];
    let mut harness = open_inbox([question.clone()]);
    assert_eq!(
        harness.press_keys("y 3 2").reply_done(),
        build_answer_request(2, 7, Answer::Option(2))
    );

    let mut harness = open_inbox([question]);
    harness
        .press_keys("r")
        .send_bytes("neither\r")
        .send_reply(Err(Error::invalid_state("Not now.")));
    assert_eq!(
        harness.assert_visible("Not now.").press_keys("Enter").reply_done(),
        build_answer_request(2, 7, Answer::Text("neither".into()))
    );
}

#[test]
fn ended_turn_accepts_prompt() {
    let mut harness = open_inbox([with_need(
        create_running_task(2, "Other"),
        State::NeedsInput,
        AttentionKind::Stopped,
        "Done?",
    )]);
    let (task, terminal) = (TaskId(2), Some(TerminalNumber::FIRST));
    assert_eq!(
        harness.press_keys("r").send_bytes("go on\r").reply_done(),
        Request::Send { task, terminal, text: "go on".into() }
    );
}

#[test]
fn pane_only_question_rejects_answers_and_focuses_pane() {
    let mut harness =
        open_inbox([TaskView { answerable: Vec::new(), ..create_permission_task(2, 7) }]);
    assert_eq!(
        harness.press_keys("y n r").assert_visible("only be answered in its pane").take_requests(),
        []
    );
    harness.assert_visible("No answer sent: Enter goes to the pane");
    assert_eq!(harness.press_keys("Enter").workspace.focused(), Some(create_terminal_id(2, 1)));
}

#[test]
fn unrendered_row_rejects_answer() {
    let mut harness = TestHarness::new(
        120,
        30,
        vec![create_running_task(1, "Mine"), create_permission_task(2, 7)],
    );
    assert_eq!(
        harness.send_bytes("\x02iy").assert_visible("is new or has changed").take_requests(),
        []
    );
}

#[test]
fn inserted_row_does_not_change_selection() {
    let mut harness = open_inbox([create_permission_task(3, 7)]);
    assert_eq!(
        harness
            .update_task(create_permission_task(2, 8))
            .advance_clock(5000)
            .press_keys("y")
            .reply_done(),
        build_answer_request(3, 7, Answer::Allow)
    );
}

#[test]
fn answer_is_not_applied_to_replacement_row() {
    let mut harness = open_inbox([create_permission_task(2, 7)]);
    harness
        .update_task(create_permission_task(2, 8))
        .advance_clock(5000)
        .press_keys("y")
        .assert_visible("sent: that request is no longer pending");
    assert_eq!(harness.take_requests(), []);
    assert_eq!(
        harness.press_keys("Down y").reply_done(),
        build_answer_request(2, 8, Answer::Allow)
    );
}

#[test]
fn changed_row_rejects_answer_until_delay_elapses() {
    let mut harness = open_inbox([create_permission_task(2, 7)]);
    harness.update_task(create_asking_task(
        2,
        7,
        QuestionKind::Permission,
        "Allow Bash: make clean",
    ));
    assert_eq!(harness.press_keys("y").assert_visible("No answer sent").take_requests(), []);
    assert_eq!(
        harness.advance_clock(700).press_keys("y").reply_done(),
        build_answer_request(2, 7, Answer::Allow)
    );
}

#[test]
fn next_row_is_selected_after_answer_and_rejects_repeated_key() {
    let mut harness = open_inbox([create_permission_task(2, 7), create_permission_task(3, 8)]);
    harness.press_keys("y").update_task(create_running_task(2, "Answered")).reply_done();
    assert_eq!(
        harness.advance_clock(100).press_keys("y").assert_visible("No answer sent").take_requests(),
        []
    );
    assert_eq!(
        harness.advance_clock(600).press_keys("y").reply_done(),
        build_answer_request(3, 8, Answer::Allow)
    );
}

#[test]
fn input_returns_to_pane_after_last_answer() {
    let mut harness = open_inbox([create_permission_task(2, 7)]);
    harness.press_keys("y").update_task(create_running_task(2, "Answered")).reply_done();
    harness
        .press_keys("y")
        .advance_clock(700)
        .press_keys("a")
        .update_task(create_permission_task(2, 8))
        .advance_clock(700)
        .press_keys("n y");
    assert_eq!(
        (harness.take_forwarded_keys(create_terminal_id(1, 1)), harness.take_requests()),
        ("any".into(), Vec::new())
    );
}

#[test]
fn long_command_scrolls_to_end() {
    let command = format!("{}the-very-end", "echo padding; ".repeat(400));
    let mut harness = open_inbox([create_asking_task(2, 7, QuestionKind::Permission, &command)]);
    harness
        .assert_hidden("the-very-end")
        .assert_visible("more lines")
        .press_keys("PageDown PageDown PageDown")
        .assert_visible("the-very-end");
}

#[test]
fn next_need_cycles_through_rows() {
    let mut harness = TestHarness::new(120, 30, create_sample_tasks());
    let visited =
        [(); 3].map(|()| harness.press_keys("C-b a").workspace.get_current_task().unwrap().0);
    assert_eq!(visited, [2, 3, 2]);
}
