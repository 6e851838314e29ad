//! Read-only queries on a run.

use serde::{Deserialize, Serialize};

use super::{AgentSlot, Assignment, AttemptId, OpenFindings, Run, Status, get_sibling_path};
use crate::task::{StageId, Timestamp};
use crate::workflow::definition::{Commands, Executor, Format, Stage, remove_duplicates};
use crate::workflow::plan::OVERVIEW_FILE;
use crate::workflow::review::MERGED_FILE;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WorkflowStatus {
    /// Also the status before the start, when no slot is active.
    Working,
    Checking,
    /// `document` is a path in the session directory. Approving the last gate finishes the run.
    Gate {
        stage: StageId,
        summary: String,
        document: Option<String>,
        is_last: bool,
    },
    RetriesExhausted {
        reason: String,
    },
    Finished,
}

/// A slot with an open job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ActiveSlot {
    #[serde(rename = "seat")]
    pub slot: AgentSlot,
    pub attempt: AttemptId,
    pub stage: StageId,
    /// Its pending research requests. While there are any, the end of its turn is expected.
    #[serde(rename = "waits_for")]
    pub pending_research: Vec<String>,
}

/// The workflow progress shown on a board card.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub workflow: String,
    /// In order, excluding optional phases that are disabled for this task.
    pub phases: Vec<String>,
    pub phase: String,
    pub phase_since: Timestamp,
    pub subplans: Option<Count>,
    /// Zero before the first review.
    pub review_round: u32,
    pub open_findings: usize,
    pub last_check: Option<CheckResult>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    pub done: usize,
    pub total: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    pub at: Timestamp,
    /// None if all passed.
    pub failed_command: Option<String>,
    /// The tail of the failed command's output.
    #[serde(default)]
    pub output: String,
}

impl CheckResult {
    /// Describes a failed check for the user. A shell task receives no prompt with this text.
    pub fn describe_failure(&self) -> Option<String> {
        let lines: String = self.output.lines().map(|line| format!("  {line}\n")).collect();
        Some(format!("The last check failed: {}\n{lines}", self.failed_command.as_ref()?))
    }
}

impl Run {
    pub fn has_started(&self) -> bool {
        self.state.status != Status::NotStarted
    }

    pub fn get_status(&self) -> WorkflowStatus {
        match &self.state.status {
            Status::NotStarted | Status::Working => WorkflowStatus::Working,
            Status::Checking(_) => WorkflowStatus::Checking,
            Status::Gate => WorkflowStatus::Gate {
                stage: self.get_stage_id(),
                summary: self.format_gate_summary(),
                document: self.find_gate_document(),
                is_last: self.is_last_step(),
            },
            Status::RetriesExhausted(reason) => {
                WorkflowStatus::RetriesExhausted { reason: reason.clone() }
            }
            Status::Finished => WorkflowStatus::Finished,
        }
    }

    /// The id of the current stage, or the name of its group.
    pub fn get_stage_id(&self) -> StageId {
        let stage = self.get_displayed_stage();
        stage.agent_stage.group.as_deref().map_or_else(|| stage.id.clone(), StageId::from)
    }

    /// `done` once the run has finished.
    pub fn get_phase(&self) -> &str {
        if self.state.status == Status::Finished {
            "done"
        } else {
            &self.get_displayed_stage().phase
        }
    }

    /// Before the start, the stage that will be the first.
    fn get_displayed_stage(&self) -> &Stage {
        let first =
            self.workflow.stages.iter().find(|it| !self.has_started() && self.is_stage_enabled(it));
        first.unwrap_or_else(|| self.get_primary_stage())
    }

    pub fn list_active_slots(&self) -> Vec<ActiveSlot> {
        let active_slots = self.state.jobs.iter().map(|job| ActiveSlot {
            slot: job.slot.clone(),
            attempt: job.attempt,
            stage: self.workflow.stages[job.stage].id.clone(),
            pending_research: self.list_pending_research(&job.slot),
        });
        active_slots.collect()
    }

    /// The open assignment of `slot`, with the full prompt.
    pub fn get_assignment(&self, slot: &AgentSlot) -> Option<Assignment> {
        let job = self.state.jobs.iter().find(|job| job.slot == *slot)?;
        Some(self.build_assignment(job, false))
    }

    #[cfg(test)]
    pub(in crate::workflow) fn get_running_commands(&self) -> Option<super::Effect> {
        let Status::Checking(attempt) = self.state.status else { return None };
        self.build_commands_effect(attempt)
    }

    /// The checks that the latest checked stage lists explicitly, and their timeout.
    pub fn get_stage_checks(&self) -> (&[String], std::time::Duration) {
        let mut history =
            self.state.stage_history.iter().rev().map(|index| &self.workflow.stages[*index]);
        let stage = history
            .find(|stage| stage.commands != Commands::None)
            .unwrap_or(self.get_primary_stage());
        let listed = match &stage.commands {
            Commands::Listed(commands) if stage.executor == Executor::Agent => commands.as_slice(),
            _ => &[],
        };
        (listed, std::time::Duration::from_secs(stage.timeout_seconds.into()))
    }

    /// The latest commit message that a reviewer proposed.
    pub fn commit_message(&self) -> Option<&str> {
        self.state.commit_message.as_deref()
    }

    pub fn get_progress(&self) -> Progress {
        let state = &self.state;
        let stages = self.workflow.stages.iter().enumerate().filter(|(index, stage)| {
            self.is_stage_enabled(stage)
                || state.stage_history.contains(index)
                || (self.has_started() && state.members.contains(index))
        });
        let done = state.subplans_done.len();
        Progress {
            workflow: self.workflow.name.clone(),
            phases: remove_duplicates(stages.map(|(_, stage)| stage.phase.clone())),
            phase: self.get_phase().to_owned(),
            phase_since: state.phase_since,
            subplans: state
                .plan
                .as_ref()
                .map(|plan| Count { done, total: plan.schedule.count_subplans() }),
            review_round: state.review_round,
            open_findings: state.open_findings.values().map(|findings| findings.count).sum(),
            last_check: state.last_check.clone(),
        }
    }

    /// Findings apply only to gates at or after their review: an earlier gate precedes their fix.
    fn find_open_findings(&self) -> Option<&OpenFindings> {
        self.state
            .open_findings
            .range(..=self.get_step_range().start)
            .map(|(_, found)| found)
            .next()
    }

    /// Failures take precedence over the agent's summary.
    fn format_gate_summary(&self) -> String {
        let failed = self.state.last_check.as_ref().and_then(|it| it.failed_command.as_ref());
        match (self.find_open_findings(), failed, &self.state.summary) {
            (Some(OpenFindings { count, first, .. }), ..) => match count {
                1 => format!("Review failed, 1 finding open: {first}"),
                _ => format!("Review failed, {count} findings open: {first}"),
            },
            (None, Some(command), _) => format!("The last check failed: {command}"),
            (None, None, Some(summary)) => summary.clone(),
            (None, None, None) => match self.find_step_document() {
                Some(path) => format!("Read {}", path.rsplit('/').next().unwrap_or_default()),
                None => "Ready for your review".to_owned(),
            },
        }
    }

    fn find_gate_document(&self) -> Option<String> {
        let open = self.find_open_findings().map(|findings| findings.document.clone());
        open.or_else(|| self.find_step_document())
    }

    fn find_step_document(&self) -> Option<String> {
        let mut stages = self.iter_member_stages().filter(|_| !self.state.is_skipped);
        stages.find_map(|stage| {
            let path = stage.agent_stage.output.as_ref()?;
            Some(match stage.agent_stage.format {
                Format::Text => path.clone(),
                Format::Plan => get_sibling_path(path, OVERVIEW_FILE),
                Format::Review => get_sibling_path(path, MERGED_FILE),
            })
        })
    }
}
