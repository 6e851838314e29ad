//! User-only actions: approve, request changes, skip and reopen.

use serde_json::json;

use super::{Files, JobScope, ReopenCause, Run, SlotState, Status, Transition, get_sibling_path};
use crate::error::{Error, Result};
use crate::task::{EventKind, StageId};
use crate::text::{indent_lines, truncate_text};
use crate::workflow::definition::{Commands, Condition, Executor, remove_duplicates};
use crate::workflow::diagnostics::{Diagnostics, format_suggestion, quote_text};
use crate::workflow::plan::{OVERVIEW_FILE, Plan, format_subplan_file_name};

impl Run {
    /// The paths in the session directory whose contents `Input::Approve` requires.
    pub fn list_gate_files(&self) -> Vec<String> {
        let stages = self.iter_editable_stages().map(|index| &self.workflow.stages[index]);
        stages.filter_map(|stage| stage.agent_stage.output.clone()).collect()
    }

    /// The stages whose output the user may have edited. A review's verdict is already applied.
    fn iter_editable_stages(&self) -> impl Iterator<Item = usize> {
        let state = &self.state;
        let is_editable = state.status == Status::Gate
            && !state.is_skipped
            && !self.get_primary_stage().is_review();
        state.members.iter().copied().filter(move |_| is_editable)
    }

    /// The file that `path` is derived from, or else `path`.
    pub fn get_source_path<'a>(&'a self, path: &'a str) -> &'a str {
        let plan = self.state.plan.as_ref().filter(|plan| {
            let subplans = (1..=plan.schedule.count_subplans()).map(format_subplan_file_name);
            subplans
                .chain([OVERVIEW_FILE.to_owned()])
                .any(|page| get_sibling_path(&plan.path, &page) == path)
        });
        plan.map_or(path, |plan| &plan.path)
    }

    /// At a plan's gate, renders the edited plan into `documents`, or else its validation errors.
    pub fn derive_pages(&self, documents: &mut Files) {
        let gate_files = self.list_gate_files();
        let Some(plan) = self.state.plan.as_ref().filter(|it| gate_files.contains(&it.path)) else {
            return;
        };
        let text = documents.get(&plan.path).map_or("", String::as_str);
        let pages = match Plan::parse(&plan.path, text) {
            Ok(edited) => edited.render_pages().into_iter().collect(),
            Err(diagnostics) => {
                let list = indent_lines(&diagnostics.to_string());
                vec![(OVERVIEW_FILE.to_owned(), format!("# The plan is invalid\n{list}\n"))]
            }
        };
        documents.retain(|path, _| self.get_source_path(path) == path);
        documents.extend(
            pages.into_iter().map(|(name, text)| (get_sibling_path(&plan.path, &name), text)),
        );
    }

    /// The stages offered as targets of `natamux back`, the default first.
    pub fn list_back_targets(&self) -> Vec<StageId> {
        let is_candidate = |index: &usize| {
            let stage = &self.workflow.stages[*index];
            self.is_stage_enabled(stage)
                || stage.condition == Condition::SentBack
                || self.state.stage_history.contains(index)
        };
        let others = self.iter_back_candidates().rev().filter(is_candidate);
        let indices = self.find_default_back_target().into_iter().chain(others);
        let ids = indices.map(|index| self.workflow.stages[index].id.clone());
        remove_duplicates(ids)
    }

    fn iter_back_candidates(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.get_step_range().end)
            .filter(|index| self.workflow.stages[*index].executor == Executor::Agent)
    }

    fn find_default_back_target(&self) -> Option<usize> {
        let named = self
            .get_primary_stage()
            .back
            .as_ref()
            .and_then(|id| self.workflow.find_stage(id.as_str()));
        // While the current step is still running, the default is the preceding stage.
        let earlier = self
            .state
            .stage_history
            .iter()
            .rev()
            .find(|index| **index < self.get_step_range().start);
        let earlier = earlier.filter(|_| self.state.status == Status::Working);
        named.or(earlier.or(self.state.stage_history.last()).copied())
    }

    /// The stage that receives code comments, if the latest stage only writes a document.
    pub fn find_comment_stage(&self) -> Option<StageId> {
        let latest = &self.workflow.stages[*self.state.stage_history.last()?];
        let is_document_only =
            latest.agent_stage.output.is_some() && latest.commands == Commands::None;
        self.find_fix_stage()
            .filter(|_| is_document_only)
            .map(|index| self.workflow.stages[index].id.clone())
    }

    /// The stage that fixes code: the last one with checks. Later stages may only write documents.
    fn find_fix_stage(&self) -> Option<usize> {
        let stages = &self.workflow.stages;
        let is_checked = |index: &usize| stages[*index].commands != Commands::None;
        let fix_stages =
            self.iter_back_candidates().filter(|it| stages[*it].condition == Condition::SentBack);
        self.state.stage_history.iter().copied().chain(fix_stages).rfind(is_checked)
    }
}

impl Transition<'_> {
    pub(super) fn approve_gate(&mut self, files: &Files) -> Result<()> {
        if self.run.state.status != Status::Gate {
            let task = self.run.task_context.task;
            let error =
                Error::invalid_state(format!("No gate is open. {}", self.run.describe_status()));
            return Err(match self.run.state.status {
                Status::Finished => error,
                _ => error.with_hint(format!("`natamux skip {task}` skips the stage.")),
            });
        }
        let mut diagnostics = Vec::new();
        for stage in self.run.iter_editable_stages().collect::<Vec<_>>() {
            diagnostics.extend(self.accept_output(stage, files).err().unwrap_or_default().0);
        }
        if !diagnostics.is_empty() {
            return Err(Diagnostics(diagnostics).into());
        }
        self.emit_step_event(EventKind::ApprovalReceived);
        self.emit_step_event(EventKind::StageDone);
        self.advance_step();
        Ok(())
    }

    pub(super) fn request_changes(&mut self, reason: &str, to: Option<&StageId>) -> Result<()> {
        if reason.trim().is_empty() {
            return Err(Error::invalid_input("The reason is empty.")
                .with_hint("Say what the agent should change."));
        }
        let run = &*self.run;
        let target = match to.map(StageId::as_str) {
            None => run.find_default_back_target().ok_or_else(build_no_agent_error)?,
            Some(name) => {
                let is_named = |index: &usize| run.workflow.stages[*index].matches_name(name);
                run.iter_back_candidates().find(is_named).ok_or_else(|| {
                    let targets = run.list_back_targets();
                    let known: Vec<_> = targets.iter().map(StageId::as_str).collect();
                    Error::invalid_input(format!(
                        "{} is not an earlier agent stage.",
                        quote_text(name)
                    ))
                    .with_hint(format_suggestion(name, &known))
                })?
            }
        };
        let (from, to) = (run.get_stage_id(), run.workflow.stages[target].id.clone());
        if let Some(directory) = &run.get_primary_stage().directory {
            let text = format!("# Changes requested\n\n{}\n", reason.trim_end());
            self.write_document(format!("{directory}/changes.md"), text);
        }
        let data = json!({ "stage": from, "to": to, "reason": truncate_text(reason, 2000) });
        self.emit_event(EventKind::ChangesRequested, data);
        self.run.state.failure_counts.clear();
        self.enter_step(target, Some(&format!("The user requests these changes:\n\n{reason}")));
        Ok(())
    }

    pub(super) fn skip_step(&mut self) -> Result<()> {
        let status = self.run.state.status.clone();
        if status == Status::Finished {
            return Err(Error::invalid_state(
                "The workflow has finished: there is no stage to skip.",
            ));
        }
        self.emit_step_event(EventKind::StageSkipped);
        // Skipping the last step's jobs does not approve its gate.
        if status != Status::Gate && self.run.is_last_step() && self.run.has_gate() {
            self.cancel_commands();
            self.release_matching_slots(|slot_state| !slot_state.is_persistent);
            self.run.state.jobs.clear();
            self.run.state.is_skipped = true;
            self.open_gate();
        } else {
            self.advance_step();
        }
        Ok(())
    }

    pub(super) fn reopen_stage(&mut self, cause: ReopenCause) -> Result<()> {
        let state = &self.run.state;
        match (&state.status, &cause) {
            (Status::Working, ReopenCause::Prompted(_)) => return Ok(()),
            (Status::Working, ReopenCause::Feedback(_)) => {
                return Err(Error::invalid_state(format!(
                    "Agents are still active. {}",
                    self.run.describe_status()
                )));
            }
            _ => {}
        }
        let latest = *state.stage_history.last().ok_or_else(build_no_agent_error)?;
        let target = match &cause {
            // In a group, select the stage of the prompted agent.
            ReopenCause::Prompted(slot) => self
                .run
                .workflow
                .get_step_range(latest)
                .find(|it| self.run.resolve_slot(*it).0 == *slot),
            ReopenCause::Feedback(_) => self.run.find_fix_stage(),
        };
        let stage = target.unwrap_or(latest);
        self.emit_event(
            EventKind::StageReopened,
            json!({ "stage": self.run.workflow.stages[stage].id }),
        );
        self.run.state.failure_counts.clear();
        // `switch_step` must not release the prompted agent.
        let retained_state = match &cause {
            ReopenCause::Prompted(slot) => self.run.state.slots.remove(slot),
            ReopenCause::Feedback(_) => None,
        };
        self.switch_step(stage, true);
        match cause {
            ReopenCause::Feedback(prompt) => self.reassign_stage(stage, prompt),
            ReopenCause::Prompted(slot) => {
                let slot_state = retained_state
                    .unwrap_or(SlotState { prompted_stage: None, is_persistent: slot.is_main() });
                self.run.state.slots.insert(slot.clone(), slot_state);
                let job = self.create_job(slot, stage, JobScope::Stage, None);
                self.open_job(job);
            }
        }
        Ok(())
    }
}

fn build_no_agent_error() -> Error {
    Error::invalid_state("No agent has worked on this task yet, so there is no stage to return to.")
}
