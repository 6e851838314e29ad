use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::ui::command::list_commands;

const TEXT: &str = "日本語 \x1b]0;x\x07\u{9b}\u{202e}e\u{301}👩‍💻\t long-word-without-any-break\r\n";

#[derive(Debug, Clone)]
enum Step {
    Command(&'static str),
    Key(&'static str),
    Paste,
    Mouse(u8, u16, u16, char),
    Resize(u16, u16),
    /// The task id, its terminal count, and a selector for its state.
    Update(u32, u32, u8),
    Output,
    Reply(u8),
}

fn generate_step() -> impl Strategy<Value = Step> {
    let commands = Vec::from_iter(list_commands().map(|entry| entry.default_keys[0]));
    let keys = Vec::from_iter(
        "Enter Esc Tab Up Down Left PageDown End Space C-u y n r s v V w b e g G / 1 日".split(' '),
    );
    prop_oneof![
        4 => select(commands).prop_map(Step::Command),
        5 => select(keys).prop_map(Step::Key),
        1 => Just(Step::Paste),
        5 => (select(&[0u8, 0, 32, 64, 65][..]), 0..100u16, 0..100u16, select(&['M', 'M', 'm'][..]))
            .prop_map(|(button, x, y, last)| Step::Mouse(button, x, y, last)),
        1 => (prop_oneof![1..12u16, 12..130u16], prop_oneof![1..8u16, 8..30u16]).prop_map(|(cols, rows)| Step::Resize(cols, rows)),
        2 => (1..7u32, 0..5u32, 0..5u8).prop_map(|(task, terminals, kind)| Step::Update(task, terminals, kind)),
        1 => Just(Step::Output),
        1 => (0..3u8).prop_map(Step::Reply),
    ]
}

fn apply_step(step: Step, harness: &mut TestHarness) {
    match step {
        Step::Command(key) => {
            harness.send_input(Input::Key("C-b".parse().unwrap())).press_keys(key)
        }
        Step::Key(key) => harness.press_keys(key),
        Step::Paste => harness.send_input(Input::Paste(TEXT.into())),
        Step::Mouse(button, x, y, last) => {
            let (x, y) = (harness.size.cols * x / 95 + 1, harness.size.rows * y / 95 + 1);
            harness.send_bytes(&format!("\x1b[<{button};{x};{y}{last}"))
        }
        Step::Resize(cols, rows) => {
            harness.size = Size { cols, rows };
            harness.workspace.resize(harness.size);
            harness
        }
        Step::Update(id, terminals, kind) => {
            let mut task = match kind {
                0 => create_asking_task(
                    id,
                    terminals.into(),
                    QuestionKind::Question,
                    &TEXT.repeat(20),
                ),
                1 => with_need(
                    create_running_task(id, TEXT),
                    State::Failed,
                    AttentionKind::Failed,
                    TEXT,
                ),
                2 => TaskView { removed: true, ..create_running_task(id, TEXT) },
                3 => TaskView { state: State::Done, ..create_running_task(id, TEXT) },
                _ => TaskView { repository: Some(TEXT.into()), ..create_running_task(id, TEXT) },
            };
            task.terminals.clear();
            (1..=terminals).for_each(|number| add_terminal(&mut task, number, Some(TEXT)));
            harness.update_task(task)
        }
        Step::Output => {
            harness
                .emulators
                .values_mut()
                .for_each(|it| it.feed("日本語 text\r\n".repeat(40).as_bytes()));
            harness
        }
        Step::Reply(kind) => {
            for (request_id, _) in harness.take_requests() {
                let replies = [
                    Err(Error::internal(TEXT)),
                    Ok(Reply::Text(TEXT.into())),
                    Ok(Reply::Done(TEXT.into())),
                ];
                harness.record_actions(|workspace, cx| {
                    workspace.handle_reply(request_id, replies[usize::from(kind)].clone(), cx)
                });
            }
            harness
        }
    };
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(24) })]

    #[test]
    fn random_input_at_any_size_renders_valid_frame(steps in prop::collection::vec(generate_step(), 80)) {
        let mut rig = TestHarness::new(100, 24, create_sample_tasks());
        for step in steps {
            apply_step(step, &mut rig);
            let frame_area = rig.advance_clock(250).render_frame().buffer.area;
            prop_assert!(rig.cursor.is_none_or(|position| frame_area.contains((position.col, position.row).into())));
            let is_unsafe_char = |c: char| c.is_control() || c == '\u{202e}';
            prop_assert!(!rig.buffer.content.iter().any(|cell| cell.symbol().contains(is_unsafe_char)));
            let panes = rig.workspace.panes();
            for (index, pane) in panes.iter().enumerate().filter(|(_, pane)| !pane.area.is_empty()) {
                prop_assert_eq!(frame_area.union(pane.area), frame_area);
                prop_assert!(panes[..index].iter().all(|other| other.area.intersection(pane.area).is_empty()));
            }
            let focused = rig.workspace.focused();
            prop_assert!(focused.is_none_or(|focused| panes.iter().any(|pane| pane.terminal == focused)));
        }
    }
}
