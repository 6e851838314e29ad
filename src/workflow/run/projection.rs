//! Renders a run's state as root files for agents and scripts. natamux never reads them.

use serde_json::json;

use super::{Run, Status};
use crate::text::to_single_line;
use crate::workflow::root_file;

impl Run {
    /// The names and contents of `state.json`, `context.md` and `runtime_state.json`. With
    /// `is_interrupted`, `phase` is `failed` and `resume_phase` is the current phase.
    pub fn render_projections(&self, is_interrupted: bool) -> [(&'static str, String); 3] {
        [
            (root_file::STATE, format!("{:#}\n", self.build_state_json(is_interrupted))),
            (root_file::CONTEXT, self.render_context()),
            (root_file::RUNTIME_STATE, format!("{:#}\n", self.build_runtime_json())),
        ]
    }

    fn build_state_json(&self, is_interrupted: bool) -> serde_json::Value {
        let progress = self.get_progress();
        json!({
            "task": self.task_context.task,
            "title": self.task_context.title,
            "workflow": progress.workflow,
            "phase": if is_interrupted { "failed" } else { self.get_phase() },
            "resume_phase": is_interrupted.then(|| self.get_phase()),
            "phase_since": progress.phase_since.to_jiff().to_string(),
            "phases": progress.phases,
            "stage": self.get_stage_id(),
            "status": match self.state.status {
                Status::NotStarted => "not_started",
                Status::Working => "working",
                Status::Checking(_) => "checking",
                Status::Gate => "gate",
                Status::RetriesExhausted(_) => "stuck",
                Status::Finished => "finished",
            },
            "product_manager": self.task_context.product_manager,
            "needs_design": self.state.plan.as_ref().map(|plan| plan.schedule.needs_design),
            "subplans": progress.subplans,
            "reviewers": self.list_reviewers(),
            "review_round": progress.review_round,
            "max_review_iterations": self.workflow.max_review_iterations,
            "open_findings": progress.open_findings,
        })
    }

    fn build_runtime_json(&self) -> serde_json::Value {
        json!({
            "seats": self.state.slots.keys().collect::<Vec<_>>(),
            "at_work": self.list_active_slots(),
            "subplans_done": self.state.subplans_done,
            "failures": self.state.failure_counts.get(&self.get_step_range().start).unwrap_or(&0),
            "last_check": self.state.last_check,
        })
    }

    fn render_context(&self) -> String {
        let task_context = &self.task_context;
        let mut text =
            format!("# {} {}\n\n", task_context.task, to_single_line(&task_context.title, 500));
        text += &format!("- Workflow: {}\n", self.workflow.name);
        text += &format!("- Phases: {}\n", self.get_progress().phases.join(" → "));
        text += &format!("- Session directory: {}\n", task_context.session_dir);
        if let Some(base) = &task_context.base {
            text += &format!("- Base: {base}\n");
        }
        for check in &task_context.checks {
            text += &format!("- Check: `{check}`\n");
        }
        text += "\n## Documents\n\nEach exists once its stage has run.\n\n";
        text += &format!("- {}: the requirements\n", root_file::REQUIREMENTS);
        for stage in self.workflow.stages.iter().filter(|stage| self.is_stage_enabled(stage)) {
            if let Some(path) = &stage.agent_stage.output {
                text += &format!("- {path}: from the stage {}\n", stage.id);
            }
        }
        text + "\n## Rules\n\n\
            - Work in this worktree only. Do not push, merge or switch branches.\n\
            - Do the work of your stage, and leave the rest to the later ones.\n\
            - In the session directory, write only the files that your prompt names.\n\
            - A stage ends when you run `natamux done`. If that is rejected, fix the listed errors.\n\
            - Only the user can approve. To ask them something, run `natamux ask \"…\"`.\n"
    }
}
