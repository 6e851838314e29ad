//! The state machine for one task's workflow run.
//!
//! A run is at one step: a stage, or a group of stages. A step consists of agent jobs, then
//! commands, then a gate; each is optional.

mod assignment;
mod calls;
mod flow;
mod messages;
mod projection;
mod prompt;
mod research;
mod user_actions;
mod view;

use std::collections::BTreeMap;
use std::ops::Range;

pub use messages::*;
use research::Research;
use serde::{Deserialize, Serialize};
pub use view::{ActiveSlot, CheckResult, Count, Progress, WorkflowStatus};

use super::definition::{Stage, Workflow, is_default};
use super::plan::Schedule;
use super::review::Review;
use crate::error::{Error, Result};
use crate::task::{EventKind, Timestamp};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    workflow: Workflow,
    #[serde(rename = "brief")]
    task_context: TaskContext,
    state: State,
}

/// Stages are identified by their index in the workflow, which is immutable during a run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct State {
    status: Status,
    /// The enabled stages of the current step.
    members: Vec<usize>,
    phase_since: Timestamp,
    #[serde(rename = "attempts")]
    attempt_count: u32,
    /// The open jobs.
    jobs: Vec<Job>,
    /// The slots that have an agent.
    #[serde(rename = "seated")]
    slots: BTreeMap<AgentSlot, SlotState>,
    /// The visited agent stages, excluding reviews. The latest is last.
    #[serde(rename = "trail")]
    stage_history: Vec<usize>,
    /// Consecutive failure counts, keyed by the first stage of the step.
    #[serde(rename = "failures")]
    failure_counts: BTreeMap<usize, u32>,
    /// The step was reopened, so code may have changed even if the step defines no checks.
    is_reopened: bool,
    /// The user skipped the step's jobs, so its gate has no document.
    is_skipped: bool,
    /// The latest one-line summary from an agent.
    summary: Option<String>,
    #[serde(rename = "nominated")]
    selected_reviewers: Vec<String>,
    plan: Option<AcceptedPlan>,
    subplans_done: Vec<u32>,
    review_round: u32,
    /// The reviews of the current round, until all are submitted.
    reviews: Vec<Review>,
    /// The findings of each review step whose last round failed, keyed by its first stage.
    #[serde(rename = "objections")]
    open_findings: BTreeMap<usize, OpenFindings>,
    commit_message: Option<String>,
    last_check: Option<CheckResult>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    #[default]
    NotStarted,
    Working,
    Checking(AttemptId),
    Gate,
    #[serde(rename = "stuck")]
    RetriesExhausted(String),
    Finished,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Job {
    #[serde(rename = "seat")]
    slot: AgentSlot,
    attempt: AttemptId,
    stage: usize,
    #[serde(default, skip_serializing_if = "is_default", rename = "part")]
    scope: JobScope,
    /// The reason why the stage was reassigned.
    #[serde(default, skip_serializing_if = "is_default")]
    feedback: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum JobScope {
    #[default]
    #[serde(rename = "whole")]
    Stage,
    Subplan(u32),
    Research(Research),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct SlotState {
    /// The last stage whose full prompt the agent received.
    #[serde(rename = "knows")]
    prompted_stage: Option<usize>,
    /// The agent is retained when the step ends.
    #[serde(rename = "stays")]
    is_persistent: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct AcceptedPlan {
    path: String,
    schedule: Schedule,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct OpenFindings {
    count: usize,
    first: String,
    document: String,
}

/// Applies one input to a run, and collects the effects.
struct Transition<'a> {
    run: &'a mut Run,
    now: Timestamp,
    effects: Vec<Effect>,
}

impl Run {
    pub fn new(workflow: Workflow, task_context: TaskContext) -> Self {
        Self { workflow, task_context, state: State { members: vec![0], ..State::default() } }
    }

    /// A rejected `input` leaves the state unchanged.
    pub fn apply_input(&mut self, input: Input, now: Timestamp) -> Result<Vec<Effect>> {
        let previous_state = self.state.clone();
        let mut transition = Transition { run: self, now, effects: Vec::new() };
        let result = transition.handle_input(input).map(|()| transition.effects);
        if result.is_err() {
            self.state = previous_state;
        }
        result
    }

    pub fn workflow(&self) -> &Workflow {
        &self.workflow
    }

    /// Replaces the configured checks, from their next run on.
    pub fn set_checks(&mut self, checks: Vec<String>) {
        self.task_context.checks = checks;
    }

    /// The first member stage, whose settings apply to the whole step.
    fn get_primary_stage(&self) -> &Stage {
        &self.workflow.stages[self.state.members[0]]
    }

    fn get_step_range(&self) -> Range<usize> {
        self.workflow.get_step_range(self.state.members[0])
    }

    fn iter_member_stages(&self) -> impl Iterator<Item = &Stage> {
        self.state.members.iter().map(|index| &self.workflow.stages[*index])
    }

    /// Converts `path` in the session directory to the path used in prompts.
    fn resolve_session_path(&self, path: &str) -> String {
        format!("{}/{path}", self.task_context.session_dir.trim_end_matches('/'))
    }
}

impl Transition<'_> {
    fn handle_input(&mut self, input: Input) -> Result<()> {
        match (input, self.run.state.status == Status::NotStarted) {
            (Input::Start, true) => {
                self.start_workflow();
                Ok(())
            }
            (Input::Start, false) => Err(Error::invalid_state("The workflow has already started.")),
            (_, true) => Err(Error::invalid_state("The task has not started.").with_hint(format!(
                "Start it with `natamux start {}`.",
                self.run.task_context.task
            ))),
            (Input::Call { caller, attempt, call, files }, _) => {
                self.handle_call(&caller, attempt, &call, &files)
            }
            (Input::CommandsFinished { attempt, outcome }, _) => {
                self.handle_commands_finished(attempt, outcome)
            }
            (Input::Approve { files }, _) => self.approve_gate(&files),
            (Input::Back { reason, to }, _) => self.request_changes(&reason, to.as_ref()),
            (Input::Skip, _) => self.skip_step(),
            (Input::Reopen(cause), _) => self.reopen_stage(cause),
        }
    }

    fn emit_event(&mut self, kind: EventKind, data: serde_json::Value) {
        self.effects.push(Effect::Event { kind, data });
    }

    /// Emits an event whose only field is the current stage id.
    fn emit_step_event(&mut self, kind: EventKind) {
        self.emit_event(kind, serde_json::json!({ "stage": self.run.get_stage_id() }));
    }

    fn write_document(&mut self, path: impl Into<String>, text: impl Into<String>) {
        self.effects.push(Effect::WriteDocument { path: path.into(), text: text.into() });
    }

    fn remove_document(&mut self, path: impl Into<String>) {
        self.effects.push(Effect::RemoveDocument { path: path.into() });
    }

    fn allocate_attempt_id(&mut self) -> AttemptId {
        self.run.state.attempt_count += 1;
        AttemptId(self.run.state.attempt_count)
    }
}

/// The path of `name` in the parent directory of `path`.
fn get_sibling_path(path: &str, name: &str) -> String {
    path.rsplit_once('/')
        .map_or_else(|| name.to_owned(), |(directory, _)| format!("{directory}/{name}"))
}
