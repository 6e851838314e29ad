//! Feeds keys and clicks to a real workspace over real emulators, as the daemon does.

mod answers;
mod history;
mod keymap;
mod panes;
mod random;
mod requests;
mod screens;
pub mod support;

use std::collections::HashMap;
use std::time::Duration;

use ratatui::buffer::Buffer;

use self::support::{NOW, create_task, encode_click, parse_inputs, render_to_string};
use super::*;
use crate::config::{Config, CopyKeys};
use crate::error::{Error, Result};
use crate::protocol::{Changes, Overlap, PullRequestView, Reply, TaskView, TerminalView};
use crate::task::{AttentionItem, AttentionKind, QuestionId, QuestionKind, State, TerminalNumber};
use crate::terminal::Cursor;

impl Terminals for HashMap<TerminalId, Emulator> {
    fn get_emulator(&self, terminal: TerminalId) -> Option<&Emulator> {
        self.get(&terminal)
    }

    fn has_program(&self, _: TerminalId) -> bool {
        true
    }

    fn get_working_directory(&self, _: TerminalId) -> Option<PathBuf> {
        None
    }
}

struct TestHarness {
    workspace: Workspace,
    tasks: Tasks,
    emulators: HashMap<TerminalId, Emulator>,
    now: Timestamp,
    size: Size,
    buffer: Buffer,
    cursor: Option<Cursor>,
    actions: Vec<Action>,
}

fn create_options(size: Size) -> WorkspaceOptions {
    WorkspaceOptions {
        size,
        directory: "/shop".into(),
        repository: Some("/shop".into()),
        no_color: false,
        keymap: Arc::default(),
        new_task_options: NewTaskOptions {
            agents: ["claude-code", "codex", "shell"].map(AgentId::from).into(),
            missing_agents: vec!["codex".into()],
            default_agent: "claude-code".into(),
            workflows: [("quick", "One agent, then the checks"), ("phases", "Plan first")]
                .map(|(name, description)| (name.into(), description.into()))
                .into(),
            default_workflow: "quick".into(),
        },
        initial_task: Some(TaskId(1)),
        last_attached_at: None,
    }
}

fn create_terminal_id(task: u32, number: u32) -> TerminalId {
    TerminalId { task: TaskId(task), number: TerminalNumber(number) }
}

fn create_running_task(id: u32, title: &str) -> TaskView {
    let mut task = create_task(id, title, State::Running, Some("implementing"));
    (task.repository, task.worktree) = (Some("/shop".into()), Some("/worktree".into()));
    add_terminal(&mut task, 1, Some("claude-code"));
    task
}

fn add_terminal(task: &mut TaskView, number: u32, agent: Option<&str>) {
    let (number, agent) = (TerminalNumber(number), agent.map(AgentId::from));
    task.terminals.push(TerminalView { number, role: None, agent, in_dialog: false });
}

fn with_need(mut task: TaskView, state: State, kind: AttentionKind, text: &str) -> TaskView {
    task.needs = vec![AttentionItem {
        kind,
        text: text.into(),
        since: Timestamp(NOW.0 - 600_000 + i64::from(task.id.0) * 60_000),
        terminal: Some(TerminalNumber::FIRST),
        question: None,
        question_kind: None,
        options: Vec::new(),
    }];
    TaskView { state, needs_you: true, summary: text.into(), ..task }
}

fn create_asking_task(id: u32, question: u64, kind: QuestionKind, text: &str) -> TaskView {
    let mut task = with_need(
        create_running_task(id, "Upgrade axum"),
        State::NeedsInput,
        AttentionKind::Asking,
        text,
    );
    (task.needs[0].question, task.needs[0].question_kind) =
        (Some(QuestionId(question)), Some(kind));
    task.answerable = vec![QuestionId(question)];
    task
}

fn create_sample_tasks() -> Vec<TaskView> {
    let mut tasks = vec![
        create_running_task(1, "Rate limiter"),
        create_asking_task(2, 7, QuestionKind::Permission, "Allow Bash: pnpm test"),
        with_need(
            create_running_task(3, "Fix the cart total"),
            State::Review,
            AttentionKind::Review,
            "The checks passed",
        ),
        create_task(4, "検索を\x1b[2J速くする", State::Draft, None),
        create_task(5, "Drop the old API", State::Done, None),
    ];
    tasks[0].summary = "Edit src/limit.rs".into();
    tasks[0].overlaps = vec![Overlap { task: TaskId(3), files: vec!["src/cart.rs".into()] }];
    (tasks[0].usage.input_tokens, tasks[0].usage.cost_usd) = (48_200, Some(0.42));
    tasks[2].changes = Some(Changes { added: 84, removed: 12, files: 3 });
    let (state, ci) = ("open".into(), Some("passed".into()));
    tasks[2].pull_request = Some(PullRequestView { url: String::new(), state, ci });
    tasks[3].repository = Some("/wiki".into());
    tasks
}

impl TestHarness {
    fn new(cols: u16, rows: u16, tasks: Vec<TaskView>) -> Self {
        Self::with_options(create_options(Size { cols, rows }), tasks)
    }

    fn with_options(options: WorkspaceOptions, views: Vec<TaskView>) -> Self {
        let (mut tasks, emulators, size) = (Tasks::default(), HashMap::new(), options.size);
        views.into_iter().for_each(|view| tasks.update(Arc::new(view)));
        let mut cx = Context { tasks: &mut tasks, terminals: &emulators, now: NOW };
        let (workspace, buffer) = (Workspace::new(options, &mut cx), Buffer::default());
        let mut harness = Self {
            workspace,
            tasks,
            emulators,
            now: NOW,
            size,
            buffer,
            cursor: None,
            actions: Vec::new(),
        };
        harness.with_workspace(|workspace, cx| workspace.handle_task_change(TaskId(0), cx));
        harness.render_frame();
        harness
    }

    fn with_workspace<T>(&mut self, call: impl FnOnce(&mut Workspace, &mut Context) -> T) -> T {
        let mut cx = Context { tasks: &mut self.tasks, terminals: &self.emulators, now: self.now };
        call(&mut self.workspace, &mut cx)
    }

    fn record_actions(
        &mut self,
        call: impl FnOnce(&mut Workspace, &mut Context) -> Vec<Action>,
    ) -> &mut Self {
        let actions = self.with_workspace(call);
        self.actions.extend(actions);
        self
    }

    /// Renders a frame and creates or resizes the emulator of each pane.
    fn render_frame(&mut self) -> &mut Self {
        let mut buffer = std::mem::take(&mut self.buffer);
        self.cursor = self.with_workspace(|workspace, cx| workspace.render(cx, &mut buffer));
        self.buffer = buffer;
        for pane in self.workspace.panes().iter().filter(|pane| pane.resizes_terminal) {
            let size = Size { cols: pane.area.width, rows: pane.area.height };
            self.emulators
                .entry(pane.terminal)
                .or_insert_with(|| Emulator::new(size, 1000))
                .resize(size);
        }
        self
    }

    fn render_screen(&mut self) -> String {
        self.render_frame();
        render_to_string(self.size.cols, self.size.rows, |canvas, _| {
            canvas.buf.clone_from(&self.buffer)
        })
    }

    #[track_caller]
    fn assert_visible(&mut self, text: &str) -> &mut Self {
        let screen = self.render_screen();
        assert!(screen.contains(text), "no {text:?} in\n{screen}");
        self
    }

    #[track_caller]
    fn assert_hidden(&mut self, text: &str) -> &mut Self {
        let screen = self.render_screen();
        assert!(!screen.contains(text), "{text:?} in\n{screen}");
        self
    }

    fn send_input(&mut self, input: Input) -> &mut Self {
        self.record_actions(|workspace, cx| workspace.handle_input(input, cx))
    }

    /// Presses the keys in `names`, rendering a frame after each.
    fn press_keys(&mut self, names: &str) -> &mut Self {
        for name in names.split(' ') {
            self.send_input(Input::Key(name.parse().unwrap())).render_frame();
        }
        self
    }

    /// Sends `bytes` as terminal input, without rendering.
    fn send_bytes(&mut self, bytes: &str) -> &mut Self {
        for input in parse_inputs(bytes) {
            self.send_input(input);
        }
        self
    }

    fn click_text(&mut self, text: &str) -> &mut Self {
        let press = encode_click(&self.render_screen(), text);
        self.send_bytes(&press).send_bytes(&press.replace('M', "m")).render_frame()
    }

    /// Sends an SGR mouse report, with coordinates relative to the first pane.
    fn send_mouse(&mut self, button: u8, col: u16, row: u16, last: char) -> &mut Self {
        let area = self.workspace.panes()[0].area;
        self.send_bytes(&format!("\x1b[<{button};{};{}{last}", area.x + col + 1, area.y + row + 1))
            .render_frame()
    }

    fn feed_output(&mut self, terminal: TerminalId, output: &str) -> &mut Self {
        self.emulators.get_mut(&terminal).unwrap().feed(output.as_bytes());
        self.render_frame()
    }

    fn update_task(&mut self, task: TaskView) -> &mut Self {
        let id = task.id;
        self.tasks.update(Arc::new(task));
        self.record_actions(|workspace, cx| workspace.handle_task_change(id, cx)).render_frame()
    }

    fn advance_clock(&mut self, millis: u64) -> &mut Self {
        self.now = self.now + Duration::from_millis(millis);
        self
    }

    fn take_actions<T>(&mut self, extract: impl Fn(&Action) -> Option<T>) -> Vec<T> {
        let taken = self.actions.extract_if(.., |action| extract(action).is_some());
        taken.filter_map(|action| extract(&action)).collect()
    }

    fn take_requests(&mut self) -> Vec<(RequestId, Request)> {
        self.take_actions(|action| match action {
            Action::Request(request_id, request) => Some((*request_id, request.clone())),
            _ => None,
        })
    }

    /// Replies to the only pending request, and returns that request.
    #[track_caller]
    fn send_reply(&mut self, reply: Result<Reply>) -> Request {
        let [(request_id, request)] = <[_; 1]>::try_from(self.take_requests()).unwrap();
        self.record_actions(|workspace, cx| workspace.handle_reply(request_id, reply, cx))
            .render_frame();
        request
    }

    #[track_caller]
    fn reply_done(&mut self) -> Request {
        self.send_reply(Ok(Reply::Done(String::new())))
    }

    /// Returns the keys forwarded to `terminal`: characters verbatim, other keys by name.
    fn take_forwarded_keys(&mut self, terminal: TerminalId) -> String {
        let keys = self.take_actions(|action| match action {
            Action::Input(to, Input::Key(key)) if *to == terminal => Some(*key),
            _ => None,
        });
        keys.iter().map(|key| key.to_char().map_or(format!("<{key}>"), String::from)).collect()
    }

    fn take_copied_text(&mut self) -> Vec<String> {
        self.take_actions(|action| match action {
            Action::Copy(text) => Some(text.clone()),
            _ => None,
        })
    }

    fn get_pane_areas(&mut self) -> Vec<Rect> {
        self.render_frame().workspace.panes().iter().map(|pane| pane.area).collect()
    }
}
