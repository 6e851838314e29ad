use super::*;
use crate::task::State;
use crate::ui::tests::support::{NOW, create_task, encode_click, parse_inputs, render_to_string};
use crate::workflow::{CheckResult, Count};

fn create_sample_tasks() -> Vec<Arc<TaskView>> {
    let mut tasks = [
        create_task(1, "Fix the cart total", State::Review, Some("completing")),
        create_task(2, "Rate limiter for the public API", State::Running, Some("implementing")),
        create_task(
            3,
            "検索を速くする、日本語の長い題名で",
            State::NeedsInput,
            Some("implementing"),
        ),
        create_task(4, "Upgrade \x1b[2Jaxum", State::Failed, Some("planning")),
        create_task(5, "Dark mode", State::Draft, None),
        create_task(6, "Drop the old API", State::Done, Some("done")),
    ];
    tasks[1].summary = "Edit src/limit.rs".into();
    tasks[2].summary = "Allow Bash: pnpm test".into();
    let progress = tasks[1].progress.as_mut().unwrap();
    progress.subplans = Some(Count { done: 2, total: 5 });
    progress.review_round = 2;
    progress.last_check =
        Some(CheckResult { at: NOW, failed_command: Some("make".into()), output: String::new() });
    tasks.map(Arc::new).into()
}

struct TestBoard(Board, Vec<Arc<TaskView>>);

impl TestBoard {
    fn new() -> Self {
        Self(Board::new(Some(TaskId(2))), create_sample_tasks())
    }

    fn render_screen(&mut self, width: u16, height: u16) -> String {
        let mut tasks = crate::ui::Tasks::default();
        self.1.iter().for_each(|task| tasks.update(Arc::clone(task)));
        render_to_string(width, height, |canvas, area| self.0.render(canvas, area, &tasks))
    }

    fn send_input(&mut self, input_text: &str) -> Option<BoardAction> {
        self.render_screen(80, 24);
        parse_inputs(input_text)
            .iter()
            .fold(None, |last, input| self.0.handle_input(input, &self.1).or(last))
    }

    fn click_text(&mut self, text: &str) -> Option<BoardAction> {
        let click = encode_click(&self.render_screen(80, 24), text);
        self.send_input(&click)
    }
}

#[test]
fn board_renders_at_three_widths() {
    for (width, height) in [(210, 14), (80, 24), (50, 16)] {
        insta::assert_snapshot!(
            format!("board_{width}"),
            TestBoard::new().render_screen(width, height)
        );
    }
}

#[test]
fn merged_workflows_preserve_phase_order() {
    let create_with_phases = |id, phases: &[&str]| {
        let mut task = create_task(id, "", State::Running, Some(phases[0]));
        task.progress.as_mut().unwrap().phases = phases.iter().map(|it| it.to_string()).collect();
        Arc::new(task)
    };
    let tasks = [
        create_with_phases(1, &["code", "ship"]),
        create_with_phases(2, &["plan", "code", "ship"]),
        create_with_phases(3, &["code", "docs"]),
    ];
    let names: Vec<_> =
        build_columns(&tasks, "").iter().map(|column| column.kind.format_title()).collect();
    assert_eq!(names, ["plan", "code", "docs", "ship"]);
}

#[test]
fn task_keys_are_ignored_when_not_applicable() {
    let mut harness = TestBoard::new();
    assert_eq!(harness.send_input("A"), None);
    assert_eq!(harness.send_input("jS"), Some(BoardAction::Run(TaskCommand::Skip, TaskId(3))));
    assert_eq!(harness.send_input("lA"), Some(BoardAction::Run(TaskCommand::Approve, TaskId(1))));
    assert_eq!(harness.send_input("hhhhBSv"), None);
    assert_eq!(harness.send_input("e"), Some(BoardAction::Run(TaskCommand::Details, TaskId(5))));
    assert_eq!(harness.send_input("q"), Some(BoardAction::Close));
}

#[test]
fn selection_follows_task_to_another_column() {
    let mut harness = TestBoard::new();
    harness.render_screen(80, 24);
    harness.1[1] = Arc::new(create_task(2, "Next phase", State::Review, Some("reviewing")));
    assert_eq!(harness.send_input("A"), Some(BoardAction::Run(TaskCommand::Approve, TaskId(2))));
}

#[test]
fn filter_input_does_not_run_commands() {
    let mut harness = TestBoard::new();
    assert_eq!(harness.send_input("/CARTq"), None);
    assert!(harness.render_screen(80, 24).contains("No task matches."));
    assert_eq!(harness.send_input("\x7f review\r"), None);
    assert_eq!(harness.send_input("\r"), Some(BoardAction::GoTo(TaskId(1))));
    assert_eq!(harness.send_input("\x1b"), None);
    assert_eq!(harness.send_input("\x1b"), Some(BoardAction::Close));
}

#[test]
fn click_selects_cards_and_off_screen_columns() {
    let mut harness = TestBoard::new();
    assert_eq!(harness.click_text("T-0001"), None);
    assert_eq!(harness.click_text("T-0001"), Some(BoardAction::GoTo(TaskId(1))));
    harness.click_text("more ›");
    assert_eq!(harness.send_input("v"), Some(BoardAction::Run(TaskCommand::Review, TaskId(4))));
}

#[test]
fn long_column_scrolls_and_renders_only_visible_cards() {
    let tasks = (1..=2000).map(|id| Arc::new(create_task(id, "Old", State::Done, None)));
    let mut harness = TestBoard(Board::default(), tasks.collect());
    harness.send_input("G");
    assert!(harness.render_screen(80, 24).contains("1996–2000 of 2000"));
    assert_eq!(harness.0.card_areas.len(), 5);
}

#[test]
fn strip_shows_or_counts_every_task() {
    let mut tasks = create_sample_tasks();
    let draw = |width, tasks: &[_]| {
        render_to_string(width, 4, |canvas, area| render_strip(canvas, area, tasks, None))
    };
    let few = [draw(120, &tasks), draw(50, &tasks)].concat();
    tasks.splice(
        ..0,
        (7..40).map(|id| Arc::new(create_task(id, "", State::Running, Some("implementing")))),
    );
    let many = draw(70, &tasks);
    insta::assert_snapshot!(few + &many);
}

#[test]
fn renders_at_small_sizes() {
    let mut harness = TestBoard::new();
    for (width, height) in (1..60).flat_map(|width| (1..8).map(move |height| (width, height))) {
        assert_eq!(harness.render_screen(width, height).lines().count(), usize::from(height));
        render_to_string(width, height, |canvas, area| {
            render_strip(canvas, area, &harness.1, None)
        });
    }
}
