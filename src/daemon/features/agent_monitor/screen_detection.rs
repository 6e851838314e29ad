//! Detects dialogs from an agent's screen text, where its hooks and title are insufficient.

use crate::agent;
use crate::agent::ReadyCondition;
use crate::daemon::features::agent_monitor::AgentMonitor;
use crate::task::{DetectedStatus, Evidence, Session, TerminalId};

fn is_dialog_detection_required(session: &Session) -> bool {
    let has_unreported_dialogs = agent::find_built_in(&session.agent)
        .is_some_and(|it| it.get_profile().has_unreported_dialogs);
    session.is_blocked() || (session.is_mid_turn() && has_unreported_dialogs)
}

impl AgentMonitor {
    pub(super) async fn read_screen(&self, terminal: TerminalId, session: &Session) {
        if session.can_show_dialog() {
            self.detect_startup_state(terminal, session).await;
        } else if is_dialog_detection_required(session)
            && self.watch_list.has_recent_activity(terminal, session)
        {
            self.detect_dialog(terminal, session).await;
        }
    }

    /// Start-up dialogs come before any hook.
    async fn detect_startup_state(&self, terminal: TerminalId, session: &Session) {
        let Some(text) = self.read_screen_text(terminal).await else { return };
        let agent = agent::find_built_in(&session.agent);
        let dialog = agent.and_then(|agent| agent.detect_dialog(&text));
        let is_ready = match agent
            .map_or(ReadyCondition::Output, |agent| agent.get_profile().ready_condition)
        {
            ReadyCondition::ScreenText(marker) => text.contains(marker),
            ReadyCondition::Output => true,
            ReadyCondition::Started | ReadyCondition::Idle => false,
        };
        let evidence = match (dialog, session.find_screen_dialog()) {
            (Some(dialog), None) if !session.has_dialog() => Evidence::ScreenDialog(Some(dialog)),
            (dialog, Some(known)) if dialog.as_ref() != Some(known) => Evidence::ScreenDialog(None),
            (None, None) if is_ready && !session.is_ready() => Evidence::Ready,
            _ => return,
        };
        self.record_evidence_for_run(terminal, session, evidence);
    }

    /// Detects from the screen text which dialog is open, if any.
    async fn detect_dialog(&self, terminal: TerminalId, session: &Session) {
        let Some(agent) = agent::find_built_in(&session.agent) else { return };
        let Some(text) = self.read_screen_text(terminal).await else { return };
        // A title received during the read is newer than the text.
        let Ok(record) = self.tasks.get_record(terminal.task) else { return };
        let is_current = |current: &&Session| {
            current.run_id == session.run_id && is_dialog_detection_required(current)
        };
        let Some(session) = record.task.get_session(terminal.number).filter(is_current) else {
            return;
        };
        let is_dialog_status =
            |it: &DetectedStatus| session.is_blocked() || matches!(it, DetectedStatus::Blocked(_));
        let detected =
            agent.detect_screen_status(&text).filter(is_dialog_status).map(Evidence::Status);
        let front =
            agent.detect_dialog_command(&text).and_then(|it| session.find_dialog_by_command(&it));
        for evidence in detected.into_iter().chain(front.map(Evidence::FrontDialog)) {
            if !session.is_redundant_evidence(&evidence) {
                self.workflow.record_evidence(terminal, evidence);
            }
        }
    }

    async fn read_screen_text(&self, terminal: TerminalId) -> Option<String> {
        self.screen.call(move |screen| screen.capture_text(terminal, false)).await.ok()?
    }
}
