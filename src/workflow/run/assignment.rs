//! Assigns jobs to agent slots.

use serde_json::json;

use super::{AgentSlot, Effect, Job, JobScope, Run, SlotState, Transition};
use crate::task::EventKind;
use crate::workflow::Launch;

impl Run {
    /// The slot of stage `index`, and whether its agent persists across stages.
    pub(super) fn resolve_slot(&self, index: usize) -> (AgentSlot, bool) {
        let stages = &self.workflow.stages;
        let launch = self.workflow.resolve_launch(&stages[index]);
        let needs_own_slot =
            |index: usize| stages[index].is_review() || stages[index].agent_stage.group.is_some();
        // A stage may itself be called "main".
        let build_slot = |index: usize| match AgentSlot(stages[index].id.to_string()) {
            slot if slot.is_main() => AgentSlot(format!("{slot}:stage")),
            slot => slot,
        };
        if needs_own_slot(index) {
            return (build_slot(index), false);
        }
        if launch == Launch::default() {
            return (AgentSlot::new_main(), true);
        }
        // Stages with identical launch options share a slot.
        let shares_slot = |other: &usize| {
            !needs_own_slot(*other) && self.workflow.resolve_launch(&stages[*other]) == launch
        };
        (build_slot((0..index).find(shares_slot).unwrap_or(index)), true)
    }

    /// The indices of the next sub-plans to run in parallel.
    fn find_next_batch(&self) -> Option<Vec<u32>> {
        let batches = &self.state.plan.as_ref()?.schedule.batches;
        let is_open = |index: &u32| !self.state.subplans_done.contains(index);
        batches.iter().find(|batch| batch.iter().any(is_open)).cloned()
    }
}

impl Transition<'_> {
    pub(super) fn assign_step(&mut self, feedback: Option<&str>) {
        if self.run.get_primary_stage().is_review() {
            self.run.state.review_round += 1;
            let stages = &self.run.workflow.stages[self.run.get_step_range()];
            for path in stages.iter().filter_map(|stage| stage.agent_stage.output.clone()) {
                self.effects.push(Effect::RemoveDocument { path });
            }
        }
        // A stage with `feedback` is assigned to one agent, and is not split into sub-plans again.
        if self.run.get_primary_stage().agent_stage.each_subplan && feedback.is_none() {
            self.run.state.subplans_done.clear();
            if self.assign_next_batch() {
                return;
            }
        }
        for stage in self.run.state.members.clone() {
            let (slot, is_persistent) = self.run.resolve_slot(stage);
            let job = self.create_job(slot, stage, JobScope::Stage, feedback.map(str::to_owned));
            self.assign_job(job, is_persistent, self.run.workflow.stages[stage].agent_stage.fresh);
        }
    }

    /// Returns false if no sub-plan remains.
    pub(super) fn assign_next_batch(&mut self) -> bool {
        let Some(batch) = self.run.find_next_batch() else { return false };
        let stage = self.run.state.members[0];
        for index in &batch {
            let (slot, is_persistent) = match batch.len() {
                1 => self.run.resolve_slot(stage),
                _ => (AgentSlot(format!("{}:{index}", self.run.get_primary_stage().id)), false),
            };
            let job = self.create_job(slot, stage, JobScope::Subplan(*index), None);
            self.assign_job(job, is_persistent, self.run.get_primary_stage().agent_stage.fresh);
        }
        true
    }

    /// Reassigns `stage` of the current step to its previous agent, with `feedback`.
    pub(super) fn reassign_stage(&mut self, stage: usize, feedback: String) {
        let (slot, is_persistent) = self.run.resolve_slot(stage);
        let job = self.create_job(slot, stage, JobScope::Stage, Some(feedback));
        self.assign_job(job, is_persistent, false);
    }

    pub(super) fn create_job(
        &mut self,
        slot: AgentSlot,
        stage: usize,
        part: JobScope,
        feedback: Option<String>,
    ) -> Job {
        Job { slot, attempt: self.allocate_attempt_id(), stage, scope: part, feedback }
    }

    pub(super) fn assign_job(&mut self, job: Job, is_persistent: bool, requires_fresh: bool) {
        let prompted_stage = (job.scope == JobScope::Stage).then_some(job.stage);
        let slot_state = self
            .run
            .state
            .slots
            .insert(job.slot.clone(), SlotState { prompted_stage, is_persistent });
        let fresh = requires_fresh || (slot_state.is_none() && !is_persistent);
        let is_follow_up = !fresh
            && prompted_stage.is_some()
            && slot_state.is_some_and(|it| it.prompted_stage == prompted_stage);
        let mut assignment = self.run.build_assignment(&job, fresh);
        if let Some(feedback) = job.feedback.as_deref().filter(|_| is_follow_up) {
            assignment.prompt = self.run.render_follow_up(&job, feedback);
        }
        self.open_job(job);
        self.effects.push(Effect::Assign(assignment));
    }

    /// Adds `job` to the open jobs.
    pub(super) fn open_job(&mut self, job: Job) {
        let stage = &self.run.workflow.stages[job.stage];
        let data = json!({ "stage": stage.id, "seat": job.slot, "attempt": job.attempt });
        if !stage.is_review() && !matches!(job.scope, JobScope::Research(_)) {
            self.record_stage_visit(job.stage);
            self.run.state.summary = None;
        }
        self.emit_event(EventKind::AttemptStarted, data);
        self.run.state.jobs.push(job);
    }

    pub(super) fn record_stage_visit(&mut self, stage: usize) {
        self.run.state.stage_history.retain(|index| *index != stage);
        self.run.state.stage_history.push(stage);
    }

    pub(super) fn release_slot(&mut self, slot: &AgentSlot) {
        if !slot.is_main() && self.run.state.slots.remove(slot).is_some() {
            self.effects.push(Effect::Release { slot: slot.clone() });
        }
    }

    pub(super) fn release_matching_slots(&mut self, predicate: impl Fn(&SlotState) -> bool) {
        for (slot, slot_state) in self.run.state.slots.clone() {
            if predicate(&slot_state) {
                self.release_slot(&slot);
            }
        }
    }
}
