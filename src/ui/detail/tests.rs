use super::*;
use crate::task::{Event, EventKind, RecordedEvent, State, Timestamp};
use crate::ui::tests::support::{create_task, encode_click, parse_inputs, render_to_string};

const PLAN_PATH: &str = "04_planning/plan.md";

fn create_detail(events: i64) -> TaskDetail {
    let event = |seq| RecordedEvent {
        seq,
        task: TaskId(1),
        timestamp: Timestamp(seq * 60_000),
        event: Event::new(EventKind::ChecksFailed)
            .with_field("command", format!("make \x1b{seq}.")),
    };
    let documents = [
        (PLAN_PATH, "# Plan\n\nRound **once**, at the end.\n\n- Sum in cents\n- Add a test\n"),
        ("04_planning/plan.yaml", "# groups\ngroups:\n  - group_id: a\n"),
    ];
    TaskDetail {
        task: TaskId(1),
        request: "The total is a cent off.".into(),
        timeline: (1..=events).map(event).collect(),
        check_output: Some("1 failed".into()),
        documents: documents.map(|(path, text)| (path.into(), text.into())).into(),
        back_targets: Vec::new(),
    }
}

struct TestDetailView(DetailView, TaskView);

impl TestDetailView {
    fn new_at_gate() -> Self {
        let mut task = create_task(1, "Fix the cart total", State::Review, Some("planning"));
        task.gate.as_mut().unwrap().document = Some(PLAN_PATH.into());
        task.summary = "Read plan.md".into();
        let mut harness = Self(DetailView::new(task.id), task);
        assert!(harness.render_screen(80, 24).contains("Loading…"));
        assert_eq!(harness.send_input("A"), None);
        harness.0.set_detail(create_detail(50));
        harness
    }

    fn render_screen(&mut self, width: u16, height: u16) -> String {
        render_to_string(width, height, |canvas, area| self.0.render(canvas, area, &self.1))
    }

    fn send_input(&mut self, input_text: &str) -> Option<DetailAction> {
        self.render_screen(120, 24);
        parse_inputs(input_text)
            .iter()
            .fold(None, |last, input| self.0.handle_input(input, &self.1).or(last))
    }

    fn click_text(&mut self, text: &str) -> Option<DetailAction> {
        let click = encode_click(&self.render_screen(120, 24), text);
        self.send_input(&click)
    }
}

#[test]
fn gate_opens_its_document() {
    let mut harness = TestDetailView::new_at_gate();
    insta::assert_snapshot!(
        [harness.render_screen(120, 14), harness.render_screen(50, 14)].concat()
    );
    assert_eq!(harness.send_input("e"), Some(DetailAction::Edit(PLAN_PATH.into())));
    assert_eq!(harness.send_input("A"), Some(DetailAction::Run(TaskCommand::Approve)));
}

#[test]
fn refresh_preserves_page_and_shows_edits() {
    let mut harness = TestDetailView::new_at_gate();
    harness.click_text("plan.yaml");
    assert!(harness.render_screen(120, 24).contains("  - group_id: a"));
    let mut edited = create_detail(50);
    edited.documents.insert("04_planning/plan.yaml".into(), "edited: true".into());
    harness.0.set_detail(edited);
    harness.0.set_detail(TaskDetail { task: TaskId(2), ..create_detail(1) });
    assert!(harness.render_screen(120, 24).contains("edited: true"));
    assert_eq!(harness.send_input("\te"), None);
    assert!(harness.render_screen(80, 24).contains("a cent off"));
}

#[test]
fn timeline_follows_new_events_until_scrolled() {
    let mut harness = TestDetailView::new_at_gate();
    harness.send_input("\x1b[Z\x1b[Z");
    harness.0.set_detail(create_detail(51));
    assert!(harness.render_screen(80, 24).contains("9m A check failed: make �51."));
    harness.send_input("k");
    harness.0.set_detail(create_detail(52));
    let rendered = harness.render_screen(80, 24);
    assert!(rendered.contains("�50.") && !rendered.contains("�51."), "{rendered}");
}

#[test]
fn send_back_lists_earlier_stages() {
    let mut harness = TestDetailView::new_at_gate();
    assert_eq!(harness.send_input("B"), Some(DetailAction::Run(TaskCommand::SendBack)));
    harness.0.set_detail(TaskDetail {
        back_targets: vec!["architect".into(), "fix".into()],
        ..create_detail(1)
    });
    assert_eq!(harness.send_input("BA\x1b"), None);
    assert_eq!(harness.send_input("Bjj\r"), Some(DetailAction::SendBackTo("fix".into())));
    harness.send_input("B");
    assert_eq!(harness.click_text("architect"), Some(DetailAction::SendBackTo("architect".into())));
}

#[test]
fn renders_at_small_sizes() {
    let mut harness = TestDetailView::new_at_gate();
    harness
        .0
        .set_detail(TaskDetail { back_targets: vec!["a".into(), "b".into()], ..create_detail(50) });
    for input_text in ["", "hh", "B"] {
        harness.send_input(input_text);
        for (width, height) in
            [1, 2, 5, 9, 100].into_iter().flat_map(|w| (1..9).map(move |h| (w, h)))
        {
            assert_eq!(harness.render_screen(width, height).lines().count(), usize::from(height));
        }
    }
}

#[test]
fn large_document_is_truncated_with_notice() {
    let mut harness = TestDetailView::new_at_gate();
    let mut huge = create_detail(1);
    huge.documents.insert(PLAN_PATH.into(), "Ünï words. ".repeat(80_000) + "The end.");
    harness.0.set_detail(huge);
    assert!(harness.render_screen(120, 24).contains("Only the first 64 of 1016 KiB"));
    harness.send_input("G");
    let rendered = harness.render_screen(120, 24);
    assert!(rendered.contains("Only the first") && !rendered.contains("The end."), "{rendered}");
}

#[test]
fn events_use_templates_and_unknown_kinds_show_fields() {
    let format_to_string = |event| {
        timeline::format_event(&event).map(|spans| ratatui::text::Line::from(spans).to_string())
    };
    let done = || Event::new(EventKind::AttemptDone).with_field("stage", "plan");
    assert_eq!(format_to_string(done()).unwrap(), "Finished plan");
    assert_eq!(
        format_to_string(done().with_field("summary", "{stage}")).unwrap(),
        "Finished plan: {stage}"
    );
    assert_eq!(format_to_string(Event::new(EventKind::TaskState)), None);
    assert_eq!(
        format_to_string(
            Event::new(EventKind::Unknown("task.moved".to_owned())).with_field("to", 3)
        )
        .unwrap(),
        "task.moved to: 3"
    );
}
