//! Handles agents' tool calls: resolves the caller's job, validates its outputs, and applies them.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::json;

use super::{
    AcceptedPlan, AgentSlot, AttemptId, Caller, Effect, Files, Job, JobScope, Run, Status,
    Transition, get_sibling_path,
};
use crate::error::{Error, Result};
use crate::task::{EventKind, StageId};
use crate::text::to_single_line;
use crate::workflow::definition::{Format, Stage, remove_duplicates};
use crate::workflow::diagnostics::{Diagnostic, Diagnostics, format_suggestion, quote_text};
use crate::workflow::plan::{Plan, format_subplan_file_name};
use crate::workflow::review::Review;
use crate::workflow::tools::{SUBMIT_DONE, SUBMIT_RESEARCH_DONE, ToolCall};

impl Run {
    /// The paths in the session directory whose contents `Input::Call` requires.
    pub fn list_required_files(&self, caller: &Caller) -> Vec<String> {
        let jobs = self.state.jobs.iter().cloned().chain(self.get_exhausted_job());
        jobs.filter(|job| self.matches_caller(job, caller))
            .flat_map(|job| self.list_outputs(&job))
            .collect()
    }

    /// The open attempt that a call by `caller` would apply to.
    pub fn find_attempt(&self, caller: &Caller) -> Option<AttemptId> {
        let mut jobs = self.state.jobs.iter().filter(|job| self.matches_caller(job, caller));
        jobs.next().filter(|_| jobs.next().is_none()).map(|job| job.attempt)
    }

    /// Whether `stage` matches the current job of `slot`.
    pub fn is_slot_assigned_to(&self, slot: &AgentSlot, stage: &StageId) -> bool {
        let mut jobs = self.state.jobs.iter().cloned().chain(self.get_exhausted_job());
        jobs.any(|job| {
            job.slot == *slot && self.matches_caller(&job, &Caller::Stage(stage.clone()))
        })
    }

    pub(super) fn list_outputs(&self, job: &Job) -> Vec<String> {
        match &job.scope {
            JobScope::Research(research) => research.get_output_paths().into(),
            _ => self.workflow.stages[job.stage].agent_stage.output.iter().cloned().collect(),
        }
    }

    pub(super) fn get_submit_tool(&self, job: &Job) -> Option<&str> {
        match job.scope {
            JobScope::Research(_) => Some(SUBMIT_RESEARCH_DONE),
            _ => self.workflow.stages[job.stage].agent_stage.tool.as_deref(),
        }
    }

    fn matches_caller(&self, job: &Job, caller: &Caller) -> bool {
        let is_research = matches!(job.scope, JobScope::Research(_));
        match caller {
            Caller::Slot(slot) => job.slot == *slot,
            Caller::Stage(name) => {
                job.slot.as_str().eq_ignore_ascii_case(name.as_str())
                    || (!is_research && self.workflow.stages[job.stage].matches_name(name.as_str()))
            }
            Caller::Unnamed => true,
        }
    }

    /// After retries are exhausted an agent may still call `done`: an agent without hooks has no
    /// other way to signal that the user has unblocked it.
    fn get_exhausted_job(&self) -> Option<Job> {
        let is_exhausted = matches!(self.state.status, Status::RetriesExhausted(_));
        let stage = *self.state.stage_history.last().filter(|_| is_exhausted)?;
        let (slot, attempt) = (self.resolve_slot(stage).0, AttemptId(self.state.attempt_count));
        Some(Job { slot, attempt, stage, scope: JobScope::Stage, feedback: None })
    }

    fn resolve_job(
        &self,
        caller: &Caller,
        attempt: Option<AttemptId>,
        call: &ToolCall,
    ) -> Result<Job> {
        if let Some(job) = self.get_exhausted_job().filter(|job| self.matches_caller(job, caller)) {
            return Ok(job);
        }
        let mut jobs: Vec<_> =
            self.state.jobs.iter().filter(|it| self.matches_caller(it, caller)).collect();
        if let (Caller::Stage(name), []) = (caller, &jobs[..]) {
            let name = quote_text(name.as_str());
            return Err(Error::invalid_state(format!(
                "No agent is assigned to {name}. {}",
                self.describe_status()
            )));
        }
        if jobs.is_empty() {
            return Err(Error::invalid_state(format!(
                "You have no open stage. {}",
                self.describe_status()
            ))
            .with_hint("End your turn. You will receive a prompt if there is more to do."));
        }
        jobs.retain(|job| attempt.is_none_or(|attempt| job.attempt == attempt));
        if let ToolCall::SubmitDone { subplan: Some(index), .. } = call
            && let Some(job) = jobs.iter().find(|job| job.scope == JobScope::Subplan(*index))
        {
            return Ok((*job).clone());
        }
        match jobs[..] {
            [job] => Ok(job.clone()),
            [] => Err(Error::invalid_state(
                "This call belongs to an earlier attempt, which has ended.",
            )
            .with_hint("End your turn, and follow the newest prompt.")),
            _ => {
                let slots: Vec<_> = jobs.iter().map(|job| job.slot.as_str()).collect();
                Err(Error::invalid_input("Several agents are active, and the call does not specify which one it is from.")
                    .with_hint(format!("Add --stage with one of: {}.", slots.join(", "))))
            }
        }
    }

    /// The reasons to reject `call`, excluding errors in its output files.
    fn list_rejection_reasons(&self, job: &Job, call: &ToolCall) -> Vec<String> {
        let mut reasons = Vec::new();
        let expected = self.get_submit_tool(job).unwrap_or(SUBMIT_DONE);
        if !matches!(call, ToolCall::Done { .. }) && call.get_name() != expected {
            let called = call.get_name();
            reasons.push(format!("Your stage ends with {expected} or done, not with {called}."));
        }
        if let (
            ToolCall::SubmitDone { subplan: Some(given_index), .. },
            JobScope::Subplan(assigned_index),
        ) = (call, &job.scope)
            && given_index != assigned_index
        {
            reasons.push(format!("Your sub-plan is {assigned_index}, not {given_index}."));
        }
        let reviewers = self.workflow.list_selectable_reviewers();
        for name in parse_reviewer_names(call).into_iter().flatten() {
            if !reviewers.contains(&name.as_str()) {
                let hint = format_suggestion(&name, &reviewers);
                reasons.push(format!("There is no reviewer {}. {hint}", quote_text(&name)));
            }
        }
        let pending_research = self.list_pending_research(&job.slot);
        if !pending_research.is_empty() {
            let topics = pending_research.join(", ");
            reasons.push(format!(
                "Research is still running: {topics}. End your turn, and wait for it."
            ));
        }
        reasons
    }

    /// A sentence that describes the run's status, for an agent or the user.
    pub(super) fn describe_status(&self) -> String {
        let stage = self.get_stage_id();
        match &self.state.status {
            Status::NotStarted => "The task has not started.".to_owned(),
            Status::Working => {
                let slots: Vec<_> = self.state.jobs.iter().map(|job| job.slot.as_str()).collect();
                format!("Stage `{stage}` is still running (agents: {}).", slots.join(", "))
            }
            Status::Checking(_) => format!("The checks of stage `{stage}` are running."),
            Status::Gate => format!("Stage `{stage}` is waiting for the user's approval."),
            Status::RetriesExhausted(reason) => {
                format!("Stage `{stage}` needs user input. {reason}")
            }
            Status::Finished => "The workflow has finished.".to_owned(),
        }
    }
}

impl Transition<'_> {
    pub(super) fn handle_call(
        &mut self,
        caller: &Caller,
        attempt: Option<AttemptId>,
        call: &ToolCall,
        files: &Files,
    ) -> Result<()> {
        let job = self.run.resolve_job(caller, attempt, call)?;
        let text = match call {
            ToolCall::ResearchDispatchCode(request) => {
                self.dispatch_research(&job, "code", request)?
            }
            ToolCall::ResearchDispatchWeb(request) => {
                self.dispatch_research(&job, "web", request)?
            }
            _ => self.submit_job(&job, call, files)?,
        };
        self.effects.push(Effect::Reply { text });
        Ok(())
    }

    fn submit_job(&mut self, job: &Job, call: &ToolCall, files: &Files) -> Result<String> {
        if matches!(self.run.state.status, Status::RetriesExhausted(_))
            && !self.run.get_step_range().contains(&job.stage)
        {
            self.switch_step(job.stage, true);
            self.record_stage_visit(job.stage);
        }
        let mut reasons = self.run.list_rejection_reasons(job, call);
        let accepted = match &job.scope {
            JobScope::Research(research) => self.accept_research(research, files),
            _ => self.accept_output(job.stage, files),
        };
        reasons.extend(accepted.err().map(|diagnostics| diagnostics.to_string()));
        reject_if_any(&reasons)?;

        let summary =
            call.get_summary().map(|it| to_single_line(it, 300)).filter(|it| !it.is_empty());
        let stage = &self.run.workflow.stages[job.stage];
        // A group's agent is retained while a check or the gate can reassign its stage.
        let should_release = stage.is_review() || job.scope != JobScope::Stage;
        let is_review = stage.is_review();
        let data = json!({
            "stage": stage.id, "seat": job.slot, "attempt": job.attempt,
            "tool": call.get_name(), "summary": summary,
        });
        self.emit_event(EventKind::AttemptDone, data);
        let state = &mut self.run.state;
        state.status = Status::Working;
        state.jobs.retain(|open| open.attempt != job.attempt);
        if let Some(names) = parse_reviewer_names(call) {
            state.selected_reviewers = names;
        }
        if should_release
            && state.slots.get(&job.slot).is_some_and(|slot_state| !slot_state.is_persistent)
        {
            self.release_slot(&job.slot);
        }
        match &job.scope {
            JobScope::Research(research) => return Ok(self.report_research(research)),
            JobScope::Subplan(index) => self.run.state.subplans_done.push(*index),
            JobScope::Stage => {}
        }
        if summary.is_some() && !is_review {
            self.run.state.summary = summary;
        }
        let is_subplan = matches!(job.scope, JobScope::Subplan(_));
        if self.run.state.jobs.is_empty() && !(is_subplan && self.assign_next_batch()) {
            self.handle_jobs_finished();
        }
        let has_next_job = self.run.state.jobs.iter().any(|next| next.slot == job.slot);
        Ok(match (&self.run.state.status, has_next_job) {
            (_, true) => "Accepted. End your turn now: your next prompt follows.".to_owned(),
            (Status::Checking(_), _) => {
                "Accepted, and the checks are starting. End your turn now: a prompt follows if one \
                 fails."
                    .to_owned()
            }
            _ => format!("Accepted. {} End your turn now.", self.run.describe_status()),
        })
    }

    /// Validates the output of stage `index`, and stores it with its derived documents.
    pub(super) fn accept_output(&mut self, index: usize, files: &Files) -> Result<(), Diagnostics> {
        let stage = self.run.workflow.stages[index].clone();
        let Some(path) = &stage.agent_stage.output else { return Ok(()) };
        let (file, text) =
            (self.run.resolve_session_path(path), self.get_required_text(path, files)?);
        self.write_document(path, text);
        match stage.agent_stage.format {
            Format::Text => check_headings(&stage, &file, text)?,
            Format::Plan => self.accept_plan(path, &Plan::parse(&file, text)?),
            Format::Review => {
                self.run.state.reviews.push(Review::parse(stage.id.as_str(), &file, text)?);
            }
        }
        Ok(())
    }

    /// The text of `path` in `files`. Fails if it is missing or blank.
    pub(super) fn get_required_text<'f>(
        &self,
        path: &str,
        files: &'f Files,
    ) -> Result<&'f str, Diagnostics> {
        let message = match files.get(path).map(|text| text.trim_start_matches('\u{feff}')) {
            Some(text) if !text.trim().is_empty() => return Ok(text),
            Some(_) => "The file is empty.",
            None => "The file is missing.",
        };
        Err(Diagnostics::from_file_error(&self.run.resolve_session_path(path), message))
    }

    fn accept_plan(&mut self, path: &str, plan: &Plan) {
        let schedule = plan.build_schedule();
        let total = schedule.count_subplans();
        let accepted = AcceptedPlan { path: path.to_owned(), schedule };
        if let Some(old) = self.run.state.plan.replace(accepted) {
            for index in total + 1..=old.schedule.count_subplans() {
                self.remove_document(get_sibling_path(&old.path, &format_subplan_file_name(index)));
            }
        }
        self.run.state.subplans_done.clear();
        for (name, text) in plan.render_pages() {
            self.write_document(get_sibling_path(path, &name), text);
        }
    }
}

pub(super) fn reject_if_any(reasons: &[String]) -> Result<()> {
    if reasons.is_empty() {
        return Ok(());
    }
    Err(Error::invalid_input(format!("The call was rejected.\n{}", reasons.join("\n")))
        .with_hint("Fix the listed errors, then call again."))
}

fn parse_reviewer_names(call: &ToolCall) -> Option<Vec<String>> {
    let ToolCall::SubmitArchitecture { reviewers: Some(names), .. } = call else { return None };
    let names = names.iter().flat_map(|list| list.split(',')).map(|it| it.trim().to_lowercase());
    Some(remove_duplicates(names.filter(|name| !name.is_empty())))
}

fn check_headings(stage: &Stage, file: &str, text: &str) -> Result<(), Diagnostics> {
    let (mut found, mut open) = (Vec::new(), None::<String>);
    for event in Parser::new(text) {
        match (event, &mut open) {
            (Event::Start(Tag::Heading { .. }), _) => open = Some(String::new()),
            (Event::Text(text) | Event::Code(text), Some(heading)) => heading.push_str(&text),
            (Event::End(TagEnd::Heading(_)), _) => found.extend(open.take()),
            _ => {}
        }
    }
    let normalize =
        |heading: &str| heading.trim_matches(['#', ':', ' ']).replace('`', "").to_lowercase();
    let found: Vec<_> = found.iter().map(|heading| normalize(heading)).collect();
    let missing =
        stage.agent_stage.headings.iter().filter(|heading| !found.contains(&normalize(heading)));
    let diagnostics: Vec<_> = missing
        .map(|heading| format!("The heading {} is missing.", quote_text(heading)))
        .map(|message| Diagnostic { file: file.to_owned(), line: None, message })
        .collect();
    if diagnostics.is_empty() { Ok(()) } else { Err(Diagnostics(diagnostics)) }
}
