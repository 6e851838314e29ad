//! Renders prompts: the stage's template, repository extensions, feedback and completion
//! instructions.

use super::{Assignment, Job, JobScope, Run, get_sibling_path};
use crate::workflow::definition::remove_duplicates;
use crate::workflow::plan::{OVERVIEW_FILE, format_subplan_file_name};
use crate::workflow::root_file;
use crate::workflow::template::{self, Variable};
use crate::workflow::tools::to_subcommand;

impl Run {
    pub(super) fn build_assignment(&self, job: &Job, fresh: bool) -> Assignment {
        let stage = &self.workflow.stages[job.stage];
        let (names, launch, template) = match &job.scope {
            JobScope::Research(research) => {
                let role = self.workflow.roles.get(&research.role).cloned().unwrap_or_default();
                (vec![research.role.as_str()], role.launch, role.prompt)
            }
            _ => (
                remove_duplicates([stage.agent_stage.role.as_str(), stage.id.as_str()].into_iter()),
                self.workflow.resolve_launch(stage),
                self.workflow.resolve_prompt(stage).map(str::to_owned),
            ),
        };
        let prompt = self.render_prompt(job, &template.unwrap_or_default(), &names);
        let (slot, stage) = (job.slot.clone(), stage.id.clone());
        Assignment { slot, attempt: job.attempt, stage, launch, fresh, prompt }
    }

    /// The prompt for an agent that has already received the stage's full prompt.
    pub(super) fn render_follow_up(&self, job: &Job, feedback: &str) -> String {
        format!("{feedback}\n\n{}", self.render_completion_instructions(job))
    }

    fn render_prompt(&self, job: &Job, template: &str, extension_names: &[&str]) -> String {
        let mut feedback = job.feedback.clone();
        let mut fill = |template: &str| {
            template::expand_variables(template.trim_start_matches('\u{feff}').trim(), |name| {
                let variable = template::find_variable(name)?;
                feedback.take_if(|_| variable == Variable::Feedback);
                Some(self.resolve_variable(job, variable))
            })
        };
        let mut parts = vec![fill(template)];
        if parts[0].trim().is_empty() && job.feedback.is_none() {
            return String::new();
        }
        let extensions =
            extension_names.iter().filter_map(|it| self.task_context.prompt_extensions.get(*it));
        parts.extend(extensions.map(|text| fill(&text.replace("\r\n", "\n"))));
        parts.extend(feedback);
        parts.push(self.render_completion_instructions(job));
        parts.retain(|part| !part.trim().is_empty());
        parts.join("\n\n")
    }

    fn resolve_variable(&self, job: &Job, variable: Variable) -> String {
        let (task_context, stage) = (&self.task_context, &self.workflow.stages[job.stage]);
        match variable {
            Variable::Task => task_context.task.to_string(),
            Variable::Title => task_context.title.clone(),
            Variable::Request => task_context.request.clone(),
            Variable::Base => task_context.base.clone().unwrap_or_else(|| "HEAD".to_owned()),
            Variable::SessionDir => task_context.session_dir.clone(),
            Variable::Stage => stage.id.to_string(),
            Variable::Output => {
                self.list_outputs(job).first().map_or_default(|it| self.resolve_session_path(it))
            }
            Variable::Focus => stage.agent_stage.focus.clone(),
            Variable::Instructions => self.resolve_session_path(&self.get_instructions_path(job)),
            Variable::Feedback => job.feedback.clone().unwrap_or_default(),
        }
    }

    /// The path of the most specific document that describes `job`.
    fn get_instructions_path(&self, job: &Job) -> String {
        match (&job.scope, &self.state.plan) {
            (JobScope::Research(research), _) => research.get_request_path(),
            (JobScope::Subplan(index), Some(plan)) => {
                get_sibling_path(&plan.path, &format_subplan_file_name(*index as usize))
            }
            (_, Some(plan)) => get_sibling_path(&plan.path, OVERVIEW_FILE),
            (_, None) => root_file::REQUIREMENTS.to_owned(),
        }
    }

    fn render_completion_instructions(&self, job: &Job) -> String {
        let stage = &self.workflow.stages[job.stage];
        let is_research = matches!(job.scope, JobScope::Research(_));
        let mut lines = Vec::new();
        if stage.agent_stage.research && !is_research {
            lines.push(
                "To delegate a broad question to another agent, run `natamux research-dispatch-code \
                 --topic \"…\" --context \"…\" --questions \"…\"` (or `research-dispatch-web`), then \
                 end your turn: the answer arrives as a prompt."
                    .to_owned(),
            );
        }
        let outputs: Vec<_> =
            self.list_outputs(job).iter().map(|path| self.resolve_session_path(path)).collect();
        if !outputs.is_empty() {
            let headings = match stage.agent_stage.headings.as_slice() {
                headings @ [_, ..] if !is_research => {
                    format!(", with these Markdown headings: {}", headings.join("; "))
                }
                _ => String::new(),
            };
            lines.push(format!("Write your result to {}{headings}.", outputs.join(" and ")));
        }
        let reviewers = self.workflow.list_selectable_reviewers();
        if let Some(tool @ "submit_architecture") = self.get_submit_tool(job)
            && let [default, _, ..] = reviewers[..]
        {
            lines.push(format!(
                "The code's reviewer will be {default}. If it needs others, finish with `natamux {} \
                 --reviewers {}` instead, naming all that you want.",
                to_subcommand(tool),
                reviewers.join(",")
            ));
        }
        let tool = self
            .get_submit_tool(job)
            .map(|tool| format!(" (or call the tool {tool}, but not both)"));
        let tool = tool.unwrap_or_default();
        lines.push(format!("When you have finished, run `natamux done`{tool} and end your turn."));
        let commands = self.get_stage_commands(stage);
        if !commands.is_empty() && !is_research {
            lines.push(format!("These checks must then pass: `{}`.", commands.join("`, `")));
            if !self.task_context.path_to_root.is_empty() {
                lines.push(format!(
                    "They run in `{}`, the root of the worktree.",
                    self.task_context.path_to_root.trim_end_matches('/')
                ));
            }
        }
        lines.push(
            "If you need a decision from the user, run `natamux ask \"…\"` and end your turn."
                .to_owned(),
        );
        lines.join("\n")
    }
}
