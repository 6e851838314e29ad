//! Step transitions: from jobs to checks, verdict and gate, then to the next or an earlier step.

use std::time::Duration;

use serde_json::json;

use super::{
    AttemptId, CheckResult, Effect, OpenFindings, Outcome, Run, Status, Transition,
    get_sibling_path,
};
use crate::error::{Error, Result};
use crate::task::EventKind;
use crate::text::{indent_lines, to_printable, to_single_line};
use crate::workflow::definition::{Commands, Condition, Executor, Stage, remove_duplicates};
use crate::workflow::review::{self, FIX_REQUEST_FILE, MERGED_FILE};
use crate::workflow::root_file;

const DEFAULT_RETRIES: u32 = 2;
const MAX_PROMPT_OUTPUT_BYTES: usize = 6000;
const MAX_DISPLAYED_OUTPUT_BYTES: usize = 1500;

/// The last `max_bytes` of `output`, sanitized for display.
fn get_output_tail(output: &str, max_bytes: usize) -> String {
    let output = output.trim_end();
    to_printable(&output[output.ceil_char_boundary(output.len().saturating_sub(max_bytes))..])
        .to_string()
}

impl Run {
    pub(super) fn is_stage_enabled(&self, stage: &Stage) -> bool {
        match &stage.condition {
            Condition::Always => true,
            Condition::ProductManager => self.task_context.product_manager,
            Condition::NeedsDesign => {
                self.state.plan.as_ref().is_some_and(|plan| plan.schedule.needs_design)
            }
            Condition::SentBack => false,
            Condition::Nominated(name) => self.list_reviewers().contains(&name.as_str()),
        }
    }

    pub(super) fn list_reviewers(&self) -> Vec<&str> {
        match self.state.selected_reviewers.as_slice() {
            [] => self.workflow.list_selectable_reviewers().into_iter().take(1).collect(),
            nominated => nominated.iter().map(String::as_str).collect(),
        }
    }

    fn find_enabled_stage(&self, from: usize) -> Option<usize> {
        (from..self.workflow.stages.len())
            .find(|index| self.is_stage_enabled(&self.workflow.stages[*index]))
    }

    pub(super) fn is_last_step(&self) -> bool {
        self.find_enabled_stage(self.get_step_range().end).is_none()
    }

    pub(super) fn get_stage_commands<'a>(&'a self, stage: &'a Stage) -> &'a [String] {
        match &stage.commands {
            Commands::None => &[],
            Commands::Configured => &self.task_context.checks,
            Commands::Listed(commands) => commands,
        }
    }

    /// The stages whose commands run at the end of the current step.
    fn list_checked_stages(&self) -> Vec<&Stage> {
        let has_commands = |stage: &&Stage| !self.get_stage_commands(stage).is_empty();
        let member_stages: Vec<_> = self.iter_member_stages().filter(has_commands).collect();
        if member_stages.is_empty() && self.state.is_reopened {
            let history =
                self.state.stage_history.iter().map(|index| &self.workflow.stages[*index]);
            return history.rev().find(has_commands).into_iter().collect();
        }
        member_stages
    }

    pub(super) fn build_commands_effect(&self, attempt: AttemptId) -> Option<Effect> {
        let stages = self.list_checked_stages();
        let seconds = stages.iter().map(|stage| stage.timeout_seconds).max()?;
        let commands = remove_duplicates(
            stages.iter().flat_map(|stage| self.get_stage_commands(stage)).cloned(),
        );
        Some(Effect::RunCommands {
            attempt,
            commands,
            timeout: Duration::from_secs(seconds.into()),
        })
    }

    /// Open findings force a final gate, even in a workflow that defines none.
    pub(super) fn has_gate(&self) -> bool {
        self.iter_member_stages().any(|stage| stage.gate)
            || (!self.state.open_findings.is_empty() && self.is_last_step())
    }
}

impl Transition<'_> {
    pub(super) fn start_workflow(&mut self) {
        let task_context = &self.run.task_context;
        let text =
            format!("# {}\n\n{}", to_single_line(&task_context.title, 500), task_context.request);
        self.write_document(root_file::REQUIREMENTS, text.trim_end().to_owned() + "\n");
        self.continue_from_stage(0);
    }

    pub(super) fn advance_step(&mut self) {
        self.run.state.failure_counts.remove(&self.run.get_step_range().start);
        self.continue_from_stage(self.run.get_step_range().end);
    }

    fn continue_from_stage(&mut self, index: usize) {
        match self.run.find_enabled_stage(index) {
            Some(next) => self.enter_step(next, None),
            None => self.finish_workflow(),
        }
    }

    /// Switches to the step that contains `target`, and assigns all of its jobs.
    pub(super) fn enter_step(&mut self, target: usize, feedback: Option<&str>) {
        self.switch_step(target, false);
        match self.run.get_primary_stage().executor {
            Executor::Agent => self.assign_step(feedback),
            Executor::Command | Executor::User => self.handle_jobs_finished(),
        }
    }

    /// With `is_reopened`, the agents are retained if `target` is in the current step.
    pub(super) fn switch_step(&mut self, target: usize, is_reopened: bool) {
        let step = self.run.workflow.get_step_range(target);
        let is_running = !matches!(self.run.state.status, Status::NotStarted | Status::Finished);
        let phase = is_running.then(|| self.run.get_phase().to_owned());
        self.cancel_commands();
        if !(is_reopened && is_running && step == self.run.get_step_range()) {
            self.release_matching_slots(|slot_state| !slot_state.is_persistent);
        }
        let run = &mut *self.run;
        let is_enabled = |index: &usize| run.is_stage_enabled(&run.workflow.stages[*index]);
        let mut members: Vec<_> = step.clone().filter(is_enabled).collect();
        if members.is_empty() {
            members = step.clone().collect();
        } else if !members.contains(&target) && (is_reopened || target != step.start) {
            members.push(target);
        }
        let state = &mut run.state;
        state.members = members;
        state.status = Status::Working;
        state.stage_history.retain(|index| *index < step.start);
        state.jobs.clear();
        state.reviews.clear();
        (state.is_reopened, state.is_skipped) = (is_reopened, false);
        if phase.as_deref() != Some(self.run.get_phase()) {
            self.run.state.phase_since = self.now;
            self.emit_event(
                EventKind::PhaseChanged,
                json!({ "from": phase, "to": self.run.get_phase() }),
            );
        }
        self.emit_event(
            EventKind::StageStarted,
            json!({ "stage": self.run.get_stage_id(), "phase": self.run.get_phase() }),
        );
    }

    pub(super) fn cancel_commands(&mut self) {
        if let Status::Checking(attempt) = self.run.state.status {
            self.effects.push(Effect::CancelCommands { attempt });
            self.run.state.status = Status::Working;
        }
    }

    /// Called when every job of the step has been submitted.
    pub(super) fn handle_jobs_finished(&mut self) {
        if self.run.get_primary_stage().is_review() {
            return self.close_review_round();
        }
        let attempt = self.allocate_attempt_id();
        match self.run.build_commands_effect(attempt) {
            Some(effect) => {
                self.run.state.status = Status::Checking(attempt);
                self.emit_step_event(EventKind::ChecksStarted);
                self.effects.push(effect);
            }
            None => self.handle_step_passed(),
        }
    }

    fn handle_step_passed(&mut self) {
        self.run.state.failure_counts.remove(&self.run.get_step_range().start);
        if self.run.has_gate() {
            self.open_gate();
        } else {
            self.emit_step_event(EventKind::StageDone);
            self.advance_step();
        }
    }

    pub(super) fn open_gate(&mut self) {
        self.run.state.status = Status::Gate;
        self.emit_step_event(EventKind::GateOpened);
    }

    fn finish_workflow(&mut self) {
        self.cancel_commands();
        self.release_matching_slots(|_| true);
        self.run.state.jobs.clear();
        self.run.state.status = Status::Finished;
        self.run.state.phase_since = self.now;
        self.emit_event(EventKind::WorkflowFinished, json!({ "workflow": self.run.workflow.name }));
        self.effects.push(Effect::Finished);
    }

    /// Increments the step's failure count, and returns whether it is within the retry limit.
    fn consume_retry(&mut self, default_limit: u32) -> bool {
        let (step, limit) = (
            self.run.get_step_range().start,
            self.run.get_primary_stage().retries.unwrap_or(default_limit),
        );
        let failures = self.run.state.failure_counts.entry(step).or_default();
        *failures += 1;
        *failures <= limit
    }

    fn find_failure_target(&self) -> Option<usize> {
        self.run.workflow.find_stage(self.run.get_primary_stage().on_fail.as_ref()?.as_str())
    }

    pub(super) fn handle_commands_finished(
        &mut self,
        attempt: AttemptId,
        outcome: Outcome,
    ) -> Result<()> {
        if self.run.state.status != Status::Checking(attempt) {
            return Err(Error::invalid_state(
                "These checks belong to an earlier attempt, which has ended.",
            ));
        }
        self.run.state.status = Status::Working;
        match outcome {
            Outcome::Passed => {
                self.run.state.last_check =
                    Some(CheckResult { at: self.now, failed_command: None, output: String::new() });
                self.emit_step_event(EventKind::ChecksPassed);
                self.handle_step_passed();
            }
            Outcome::Failed { command, output } => self.handle_commands_failed(&command, &output),
        }
        Ok(())
    }

    fn handle_commands_failed(&mut self, command: &str, output: &str) {
        let command_text = to_single_line(command, 200);
        let result = CheckResult {
            at: self.now,
            failed_command: Some(command_text.clone()),
            output: get_output_tail(output, MAX_DISPLAYED_OUTPUT_BYTES),
        };
        let output = get_output_tail(output, MAX_PROMPT_OUTPUT_BYTES);
        self.run.state.last_check = Some(result);
        let data =
            json!({ "stage": self.run.get_stage_id(), "command": command_text, "output": output });
        self.emit_event(EventKind::ChecksFailed, data);

        let run = &*self.run;
        let owns_command = |index: &usize| {
            let stage = &run.workflow.stages[*index];
            stage.executor == Executor::Agent
                && run.get_stage_commands(stage).iter().any(|it| it == command)
        };
        let owner = run.state.members.iter().copied().find(owns_command);
        if let Some(owner) = owner {
            self.record_stage_visit(owner);
        }
        let (on_fail, latest) =
            (self.find_failure_target(), self.run.state.stage_history.last().copied());
        let quoted = indent_lines(&output);
        let feedback = format!(
            "The check `{}` failed. Fix the cause, and do not weaken the check. {}",
            to_printable(command),
            match quoted.as_str() {
                "" => "It printed nothing.".to_owned(),
                _ => format!("Its output ends:\n{quoted}"),
            }
        );
        match (self.consume_retry(DEFAULT_RETRIES), on_fail, latest) {
            (true, Some(target), _) => self.enter_step(target, Some(&feedback)),
            (true, None, Some(stage)) if self.run.get_step_range().contains(&stage) => {
                self.reassign_stage(stage, feedback);
            }
            (true, None, Some(stage)) => {
                self.switch_step(stage, true);
                self.reassign_stage(stage, feedback);
            }
            _ => {
                let reason =
                    match self.run.state.failure_counts.get(&self.run.get_step_range().start) {
                        Some(count @ 2..) => format!("Checks failed {count} times: {command_text}"),
                        _ => format!("Check failed: {command_text}"),
                    };
                self.emit_event(
                    EventKind::StageRetriesExhausted,
                    json!({ "stage": self.run.get_stage_id(), "reason": reason }),
                );
                self.run.state.status = Status::RetriesExhausted(reason);
            }
        }
    }

    fn close_review_round(&mut self) {
        let reviews = std::mem::take(&mut self.run.state.reviews);
        let round = self.run.state.review_round;
        let output = self.run.get_primary_stage().agent_stage.output.clone().unwrap_or_default();
        let [document, fix_request] =
            [MERGED_FILE, FIX_REQUEST_FILE].map(|it| get_sibling_path(&output, it));
        let findings: Vec<_> =
            reviews.iter().flat_map(|review| review.iter_blocking_findings()).collect();
        let verdict = if findings.is_empty() { "pass" } else { "fail" };
        let merged = review::merge_reviews(&format!("Review, round {round}: {verdict}"), &reviews);
        self.write_document(get_sibling_path(&output, &format!("round_{round}.md")), &merged);
        self.write_document(&document, merged);
        if let Some(message) = reviews.iter().find_map(|review| review.commit_message.clone()) {
            self.run.state.commit_message = Some(message);
        }
        let data =
            json!({ "stage": self.run.get_stage_id(), "round": round, "findings": findings.len() });
        let (step, count) = (self.run.get_step_range().start, findings.len());
        let Some(first) = findings.into_iter().next() else {
            self.run.state.open_findings.remove(&step);
            self.remove_document(fix_request);
            self.emit_event(EventKind::ReviewPassed, data);
            return self.handle_step_passed();
        };
        self.run.state.open_findings.insert(step, OpenFindings { count, first, document });
        self.write_document(
            &fix_request,
            review::merge_reviews(&format!("Fixes for round {round}"), &reviews),
        );
        self.emit_event(EventKind::ReviewFailed, data);
        let limit = self.run.workflow.max_review_iterations;
        match self.find_failure_target().filter(|_| self.consume_retry(limit)) {
            Some(target) => {
                let path = self.run.resolve_session_path(&fix_request);
                self.enter_step(
                    target,
                    Some(&format!("The review failed. Its findings are in {path}.")),
                );
            }
            None => self.handle_step_passed(),
        }
    }
}
