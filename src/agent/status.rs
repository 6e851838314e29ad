//! Parses OSC 7501 statuses, and defines the dialog texts that all agents share.

use super::payload::{format_failure_reason, sanitize_text};
use crate::task::{DetectedStatus, Question, QuestionKind};
use crate::terminal::{ProgramState, ProgramStatus};

/// Parses one OSC 7501 record. Records of background jobs are ignored.
pub fn parse_program_status(status: &ProgramStatus) -> Option<DetectedStatus> {
    let message = status.message.as_deref().filter(|message| !message.trim().is_empty());
    if let Some(id) = &status.id {
        let topic = id.strip_prefix("startup/")?;
        return match status.state {
            ProgramState::Blocked => Some(build_dialog_status(message.unwrap_or(match topic {
                "trust" => TRUST,
                "hooks" => "Review the hooks that this agent would run",
                _ => "A start-up dialog is open",
            }))),
            ProgramState::Clear => Some(DetectedStatus::Idle),
            _ => None,
        };
    }
    match status.state {
        ProgramState::Working => Some(DetectedStatus::Working),
        ProgramState::Idle | ProgramState::Done => Some(DetectedStatus::Idle),
        ProgramState::Error => {
            Some(DetectedStatus::Failed { reason: format_failure_reason(message) })
        }
        ProgramState::Blocked => {
            Some(DetectedStatus::Blocked(parse_blocked_question(status.kind.as_deref(), message)))
        }
        // The program is exiting, which the process exit reports more precisely.
        ProgramState::Clear => None,
    }
}

fn parse_blocked_question(kind: Option<&str>, message: Option<&str>) -> Question {
    let strip_prefix = |verb| message.and_then(|message: &str| message.strip_prefix(verb));
    let (kind, text) = match kind {
        // Claude Code reports its trust dialog as a permission request.
        Some("permission") if strip_prefix("trust ").is_some() => {
            (QuestionKind::Dialog, TRUST.into())
        }
        Some("permission") => match strip_prefix("approve ") {
            Some(call) => (QuestionKind::Permission, format!("Allow {call}")),
            None => (QuestionKind::Permission, message.unwrap_or("Needs a permission").into()),
        },
        Some("question") => (
            QuestionKind::Question,
            strip_prefix("answer: ").or(message).unwrap_or("Has a question").into(),
        ),
        Some("auth") => (QuestionKind::Dialog, message.unwrap_or(SIGN_IN).into()),
        _ => (QuestionKind::Dialog, message.unwrap_or(WAITING).into()),
    };
    let shell_command = strip_prefix("approve Bash: ")
        .filter(|_| kind == QuestionKind::Permission)
        .map(sanitize_text);
    Question { shell_command, ..Question::new(kind, sanitize_text(&text)) }
}

pub(super) const TRUST: &str = "Trust this folder?";
pub(super) const SIGN_IN: &str = "Sign in to the agent";
pub(super) const WAITING: &str = "A dialog is open";

pub(super) fn build_dialog_status(text: &str) -> DetectedStatus {
    DetectedStatus::Blocked(Question::new(QuestionKind::Dialog, sanitize_text(text)))
}
