//! Shared test fixtures: tasks, rendering and input.

use ratatui::backend::TestBackend;
use ratatui::layout::{Position, Rect};
use serde_json::json;

use crate::protocol::{GateView, TaskView};
use crate::task::{State, TaskId, Timestamp, Usage};
use crate::terminal::{Input, InputParser};
use crate::ui::canvas::Canvas;
use crate::workflow::Progress;

pub const NOW: Timestamp = Timestamp(3_600_000);
const PHASES: [&str; 5] = ["architecting", "planning", "implementing", "reviewing", "completing"];

pub fn create_task(id: u32, title: &str, state: State, phase: Option<&str>) -> TaskView {
    let progress = phase.map(|phase| Progress {
        phases: PHASES.map(String::from).into(),
        phase: phase.into(),
        phase_since: Timestamp(NOW.0 - 240_000),
        ..Progress::default()
    });
    let mut task: TaskView = serde_json::from_value(json!({
        "id": TaskId(id), "title": title, "state": state, "since": 0, "created_at": 0,
        "phase": phase, "progress": progress, "agent": "claude-code", "workflow": "phases",
        "summary": "", "needs_you": false, "needs": [], "answerable": [], "folder": "/shop",
        "branch": phase.map(|_| "natamux/work"), "after": [], "terminals": [], "overlaps": [],
        "usage": Usage::default(), "landed": false, "removed": false,
    }))
    .unwrap();
    task.needs_you = matches!(state, State::Review | State::NeedsInput | State::Failed);
    task.gate = (state == State::Review).then_some(GateView { document: None, is_last: false });
    task
}

pub fn render_to_string(width: u16, height: u16, draw: impl FnOnce(&mut Canvas, Rect)) -> String {
    let mut terminal = ratatui::Terminal::new(TestBackend::new(width, height)).unwrap();
    let area = Rect::new(0, 0, width, height);
    terminal.draw(|frame| draw(&mut Canvas::new(frame.buffer_mut(), NOW), area)).unwrap();
    terminal.backend().to_string()
}

pub fn parse_inputs(input_text: &str) -> Vec<Input> {
    let mut parser = InputParser::default();
    [parser.feed(input_text.as_bytes()), parser.flush()].concat()
}

/// Returns the position of `text` in `screen`, whose rows start with a quotation mark.
fn find_text(screen: &str, text: &str) -> Position {
    let (y, row) = (0..).zip(screen.lines()).find(|(_, row)| row.contains(text)).unwrap();
    Position::new(row[..row.find(text).unwrap()].chars().count() as u16 - 1, y)
}

pub fn encode_click(screen: &str, text: &str) -> String {
    let position = find_text(screen, text);
    format!("\x1b[<0;{};{}M", position.x + 1, position.y + 1)
}
