//! The new-task form.

use std::path::{Path, PathBuf};

use ratatui::layout::{Position, Rect};
use ratatui::text::Span;

use super::choice::{ADD_KEY, SelectField, SelectOption};
use super::{Outcome, SubmitState};
use crate::error::Error;
use crate::protocol::{NewTask, Request};
use crate::task::{AgentId, State, TaskId};
use crate::terminal::{Input, KeyCode, KeyModifiers};
use crate::text::to_single_line;
use crate::ui::canvas::{
    Canvas, ClickTarget, Hint, build_key_hints, center_rect, sanitize_span, take_columns,
    take_last_rows, take_rows,
};
use crate::ui::field::TextField;
use crate::ui::input::{decode_paste, get_unmodified_key, is_ctrl};
use crate::ui::tasks::format_title;
use crate::ui::{NewTaskOptions, Tasks, format_directory_name, theme};

const WIDTH: u16 = 84;
const HEIGHT: u16 = 20;
const LABEL_WIDTH: u16 = 11;
/// The limit for a title derived from the request.
const MAX_DERIVED_TITLE_CHARS: usize = 60;

#[derive(Clone, Copy, PartialEq)]
enum FormField {
    Title,
    Request,
    Agent,
    Workflow,
    Start,
    After,
}

const FORM_FIELDS: [(FormField, &str); 6] = [
    (FormField::Title, "Title"),
    (FormField::Request, "Request"),
    (FormField::Agent, "Agent"),
    (FormField::Workflow, "Workflow"),
    (FormField::Start, "Start"),
    (FormField::After, "After"),
];

#[derive(Clone, Copy, PartialEq)]
enum StartMode {
    InWorktree,
    InCurrentDirectory,
    Draft,
}

pub struct NewTaskForm {
    heading: String,
    directory: PathBuf,
    title: TextField,
    request: TextField,
    agents: SelectField<AgentId>,
    /// `None` selects the configured default.
    workflow: SelectField<Option<String>>,
    start_mode: SelectField<StartMode>,
    dependencies: SelectField<Option<TaskId>>,
    /// An index into [`FORM_FIELDS`].
    focus_index: usize,
    pub submit_state: SubmitState,
}

fn build_agent_field(form_options: &NewTaskOptions) -> SelectField<AgentId> {
    let option = |agent: &AgentId| {
        let mut option = SelectOption::new(agent.clone(), agent, "");
        if form_options.missing_agents.contains(agent) {
            option.description = Span::styled("not found on your PATH", theme::WARNING);
        }
        option
    };
    SelectField::new(
        form_options.agents.iter().map(option).collect(),
        option(&form_options.default_agent),
    )
}

fn build_workflow_field(form_options: &NewTaskOptions) -> SelectField<Option<String>> {
    let options = form_options.workflows.iter().map(|(name, description)| {
        SelectOption::new(
            (*name != form_options.default_workflow).then(|| name.clone()),
            name,
            description,
        )
    });
    SelectField::new(options.collect(), SelectOption::new(None, &form_options.default_workflow, ""))
}

fn build_start_mode_field(is_in_repository: bool) -> SelectField<StartMode> {
    let here = || {
        SelectOption::new(
            StartMode::InCurrentDirectory,
            "here",
            "in this directory, with no worktree",
        )
    };
    let later = SelectOption::new(StartMode::Draft, "later", "save as a draft");
    let default = match is_in_repository {
        true => SelectOption::new(StartMode::InWorktree, "in a worktree", "on a new branch"),
        false => here(),
    };
    SelectField::new(vec![here(), later], default)
}

/// The options are the tasks in `repository` that can still land, newest first.
fn build_dependency_field(tasks: &Tasks, repository: Option<&Path>) -> SelectField<Option<TaskId>> {
    let mut tasks = Vec::from_iter(tasks.sorted().iter().filter(|task| {
        let is_closed = task.landed || task.state == State::Cancelled;
        task.repository.as_deref() == repository && !is_closed && !task.is_plain_shell()
    }));
    tasks.sort_by_key(|task| std::cmp::Reverse(task.id));
    let options =
        tasks.iter().map(|task| SelectOption::new(Some(task.id), task.id, &format_title(task)));
    SelectField::new(options.collect(), SelectOption::new(None, "no task", "no dependency"))
}

impl NewTaskForm {
    /// `repository` is the repository that contains `directory`.
    pub fn new(
        form_options: &NewTaskOptions,
        tasks: &Tasks,
        directory: &Path,
        repository: Option<&Path>,
    ) -> Self {
        let location_suffix =
            repository.map_or_default(|it| format!(" in {}", format_directory_name(it)));
        Self {
            heading: format!("New task{location_suffix}"),
            directory: directory.to_owned(),
            title: TextField::new_single_line("One-line summary of the task"),
            request: TextField::new_multiline("The agent's prompt. Defaults to the title."),
            agents: build_agent_field(form_options),
            workflow: build_workflow_field(form_options),
            start_mode: build_start_mode_field(repository.is_some()),
            dependencies: build_dependency_field(tasks, repository),
            focus_index: 0,
            submit_state: SubmitState::Editing,
        }
    }

    /// Restores the values of a closed form. The available options may have changed since.
    pub fn with_draft(mut self, draft: Self) -> Self {
        self.agents.restore_selection(&draft.agents);
        self.workflow.restore_selection(&draft.workflow);
        self.dependencies.restore_selection(&draft.dependencies);
        Self {
            agents: self.agents,
            workflow: self.workflow,
            dependencies: self.dependencies,
            ..draft
        }
    }

    pub fn is_blank(&self) -> bool {
        self.title.is_blank() && self.request.is_blank()
    }

    fn get_focused_field(&self) -> FormField {
        FORM_FIELDS[self.focus_index].0
    }

    pub(super) fn handle_input(&mut self, input: &Input) -> Outcome {
        let (code, row) = (get_unmodified_key(input), self.get_focused_field());
        if is_ctrl(input, 's') || (code == Some(KeyCode::Enter) && row != FormField::Request) {
            return self.submit();
        }
        match (input, code) {
            (Input::Key(key), _) if key.to_parts() == (KeyCode::Tab, KeyModifiers::SHIFT) => {
                self.focus_index = (self.focus_index + FORM_FIELDS.len() - 1) % FORM_FIELDS.len();
            }
            (_, Some(KeyCode::Tab)) => {
                self.focus_index = (self.focus_index + 1) % FORM_FIELDS.len()
            }
            _ if row == FormField::Request => self.request.handle_input(input),
            (_, Some(KeyCode::Up)) => self.focus_index = self.focus_index.saturating_sub(1),
            (_, Some(KeyCode::Down)) => {
                self.focus_index = (self.focus_index + 1).min(FORM_FIELDS.len() - 1)
            }
            // A multi-line paste goes to the request field, because the title would lose its line
            // breaks.
            (Input::Paste(bytes), _) if decode_paste(bytes).trim().contains('\n') => {
                self.focus_index = FormField::Request as usize;
                self.request.handle_input(input);
            }
            _ if row == FormField::Title => self.title.handle_input(input),
            (_, Some(code)) => self.handle_select_key(code),
            _ => {}
        }
        Outcome::KeepOpen
    }

    fn handle_select_key(&mut self, code: KeyCode) {
        let is_add_key = code == KeyCode::Char(ADD_KEY);
        match self.get_focused_field() {
            FormField::Agent if is_add_key => self.agents.add_selection(),
            FormField::After if is_add_key && self.dependencies.get_current_value().is_some() => {
                self.dependencies.add_selection()
            }
            FormField::Agent => self.agents.handle_key(code),
            FormField::Workflow => self.workflow.handle_key(code),
            FormField::Start => self.start_mode.handle_key(code),
            FormField::After => self.dependencies.handle_key(code),
            FormField::Title | FormField::Request => {}
        }
    }

    pub(super) fn handle_click(&mut self, item: usize, position: Position) {
        self.focus_index = item.min(FORM_FIELDS.len() - 1);
        match self.get_focused_field() {
            FormField::Title => self.title.handle_click(position),
            FormField::Request => self.request.handle_click(position),
            FormField::Agent => self.agents.handle_click(position),
            FormField::Workflow => self.workflow.handle_click(position),
            FormField::Start => self.start_mode.handle_click(position),
            FormField::After => self.dependencies.handle_click(position),
        }
    }

    fn submit(&mut self) -> Outcome {
        if self.is_blank() {
            let error = Error::invalid_input("A title is required.")
                .with_hint("Enter a title or a request.");
            (self.submit_state, self.focus_index) =
                (SubmitState::Failed(error), FormField::Title as usize);
            return Outcome::KeepOpen;
        }
        let request = self.request.get_text();
        let title = match self.title.is_blank() {
            true => to_single_line(
                request.trim().lines().next().unwrap_or_default(),
                MAX_DERIVED_TITLE_CHARS,
            ),
            false => self.title.get_text().trim().to_owned(),
        };
        Outcome::Submit(Request::New(NewTask {
            title,
            prompt: (!self.request.is_blank()).then_some(request),
            agents: self.agents.get_selected_values().cloned().collect(),
            workflow: self.workflow.get_current_value().clone(),
            directory: self.directory.clone(),
            here: *self.start_mode.get_current_value() == StartMode::InCurrentDirectory,
            draft: *self.start_mode.get_current_value() == StartMode::Draft,
            after: self.dependencies.get_selected_values().flatten().copied().collect(),
            ..NewTask::default()
        }))
    }

    pub(super) fn build_hints(&self) -> Vec<Hint> {
        let row = self.get_focused_field();
        let (add_label, has_multiple_values) = match row {
            FormField::Agent => (Some("add an agent"), self.agents.has_multiple_values()),
            FormField::After => (
                self.dependencies.get_current_value().map(|_| "add another"),
                self.dependencies.has_multiple_values(),
            ),
            _ => (None, false),
        };
        let mut keys = build_key_hints(&[(
            if row == FormField::Request { "Ctrl+S" } else { "Enter" },
            "create",
        )]);
        keys.extend(
            (!matches!(row, FormField::Title | FormField::Request))
                .then(|| Hint::from_key("←→", "choose")),
        );
        keys.extend(add_label.map(|label| Hint::from_key(&ADD_KEY.to_string(), label)));
        keys.extend(has_multiple_values.then(|| Hint::from_key("Backspace", "remove")));
        keys.extend(build_key_hints(&[("Tab", "next field"), ("Esc", "close")]));
        keys
    }

    pub(super) fn render(&mut self, canvas: &mut Canvas, area: Rect) {
        let rows =
            HEIGHT + self.submit_state.count_error_rows(WIDTH.min(area.width).saturating_sub(4));
        let heading = sanitize_span(&self.heading, theme::STRONG);
        let mut inner =
            canvas.draw_popup(center_rect(area, WIDTH, rows), heading, ClickTarget::Popup);
        self.submit_state.render(canvas, &mut inner, self.build_hints());
        let gap = u16::from(inner.height >= 12);
        take_rows(&mut inner, gap);
        let title = take_rows(&mut inner, 1);
        take_rows(&mut inner, gap);
        let mut footer = take_last_rows(&mut inner, 4 + 2 * gap);
        take_rows(&mut footer, gap);
        let select_areas = [(); 4].map(|()| take_rows(&mut footer, 1));
        for (index, mut area) in [title, inner].into_iter().chain(select_areas).enumerate() {
            let (focused, (row, label)) = (index == self.focus_index, FORM_FIELDS[index]);
            let (marker, style) = if focused { ('›', theme::KEY) } else { (' ', theme::PLAIN) };
            canvas.add_target(area, ClickTarget::Item(index));
            let label = Span::styled(format!("{marker} {label}"), style);
            canvas.draw_line(take_columns(&mut area, LABEL_WIDTH), label);
            match row {
                FormField::Title => self.title.render(canvas, area, focused),
                FormField::Request => self.request.render(canvas, area, focused),
                FormField::Agent => self.agents.render(canvas, area, focused),
                FormField::Workflow => self.workflow.render(canvas, area, focused),
                FormField::Start => self.start_mode.render(canvas, area, focused),
                FormField::After => self.dependencies.render(canvas, area, focused),
            }
        }
    }
}
