//! Research requests: parallel researcher agents answer them, and the requester is notified.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::calls::reject_if_any;
use super::{AgentSlot, Effect, Files, Job, JobScope, Run, Status, Transition};
use crate::error::Result;
use crate::task::EventKind;
use crate::text::to_single_line;
use crate::workflow::ResearchRequest;
use crate::workflow::definition::RESEARCH_DIRECTORY;
use crate::workflow::diagnostics::Diagnostics;

const MAX_CONCURRENT_RESEARCHERS: usize = 8;
const MAX_SLUG_CHARS: usize = 48;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Research {
    /// Such as `code-cart-totals`.
    name: String,
    pub role: String,
    #[serde(rename = "asker")]
    requester: AgentSlot,
}

impl Research {
    fn get_file_path(&self, name: &str) -> String {
        format!("{RESEARCH_DIRECTORY}/{}/{name}", self.name)
    }

    pub fn get_request_path(&self) -> String {
        self.get_file_path("request.md")
    }

    pub fn get_output_paths(&self) -> [String; 2] {
        ["summary.md", "detail.md"].map(|name| self.get_file_path(name))
    }
}

impl Run {
    fn iter_open_research(&self) -> impl Iterator<Item = &Research> {
        self.state.jobs.iter().filter_map(|job| match &job.scope {
            JobScope::Research(research) => Some(research),
            _ => None,
        })
    }

    /// The names of the research that `slot` waits for.
    pub(super) fn list_pending_research(&self, slot: &AgentSlot) -> Vec<String> {
        self.iter_open_research()
            .filter(|it| it.requester == *slot)
            .map(|it| it.name.clone())
            .collect()
    }
}

impl Transition<'_> {
    pub(super) fn dispatch_research(
        &mut self,
        requester: &Job,
        kind: &str,
        request: &ResearchRequest,
    ) -> Result<String> {
        let slug = to_slug(&request.topic);
        let name = format!("{kind}-{slug}");
        let questions = request.questions.iter().map(|it| it.trim()).filter(|it| !it.is_empty());
        let questions: String =
            questions.map(|it| format!("- {}\n", it.replace('\n', "\n  "))).collect();
        let run = &*self.run;
        let is_allowed = run.workflow.stages[requester.stage].agent_stage.research
            && run.state.status == Status::Working
            && !matches!(requester.scope, JobScope::Research(_));
        let limit_message =
            format!("At most {MAX_CONCURRENT_RESEARCHERS} researchers can run concurrently.");
        let validations = [
            (!is_allowed, "You cannot request research in this stage. Find the answer yourself."),
            (slug.is_empty(), "The topic needs a letter or a digit."),
            (questions.is_empty(), "Give at least one question."),
            (
                run.iter_open_research().any(|it| it.name == name),
                "Research on this topic is already running.",
            ),
            (run.iter_open_research().count() >= MAX_CONCURRENT_RESEARCHERS, &limit_message),
        ];
        let reasons = validations
            .iter()
            .filter(|(is_invalid, _)| *is_invalid)
            .map(|(_, reason)| reason.to_string());
        reject_if_any(&reasons.collect::<Vec<_>>())?;

        let role = format!("{kind}_researcher");
        let research = Research { name: name.clone(), role, requester: requester.slot.clone() };
        let mut text = format!("# {}\n\n", to_single_line(&request.topic, 200));
        if !request.context.trim().is_empty() {
            text += &format!("## Context\n\n{}\n\n", request.context.trim());
        }
        self.write_document(
            research.get_request_path(),
            format!("{text}## Questions\n\n{questions}"),
        );
        for path in research.get_output_paths() {
            self.remove_document(path);
        }
        self.emit_event(
            EventKind::ResearchRequested,
            json!({ "topic": name, "seat": requester.slot }),
        );
        let slot = AgentSlot(format!("research:{name}"));
        let job = self.create_job(slot, requester.stage, JobScope::Research(research), None);
        self.assign_job(job, false, true);
        Ok(format!(
            "The research {name} is starting. Request more or continue; when you need the answer, end \
             your turn, and it will arrive as a prompt."
        ))
    }

    pub(super) fn accept_research(
        &mut self,
        research: &Research,
        files: &Files,
    ) -> Result<(), Diagnostics> {
        let mut diagnostics = Vec::new();
        for path in research.get_output_paths() {
            match self.get_required_text(&path, files) {
                Ok(text) => self.write_document(path, text),
                Err(found) => diagnostics.extend(found.0),
            }
        }
        if diagnostics.is_empty() { Ok(()) } else { Err(Diagnostics(diagnostics)) }
    }

    /// Notifies the requester, and returns the reply for the researcher.
    pub(super) fn report_research(&mut self, research: &Research) -> String {
        let [summary, detail] =
            research.get_output_paths().map(|path| self.run.resolve_session_path(&path));
        let next = match self.run.list_pending_research(&research.requester).join(", ").as_str() {
            "" => "Then continue your stage.".to_owned(),
            pending => format!("Still running: {pending}."),
        };
        let name = &research.name;
        let text = format!(
            "The research {name} is done. Read {summary}; the evidence is in {detail}. {next}"
        );
        self.emit_event(
            EventKind::ResearchDone,
            json!({ "topic": name, "seat": research.requester }),
        );
        self.effects.push(Effect::Notify { slot: research.requester.clone(), text });
        "Accepted, and forwarded to the requesting agent. End your turn now.".to_owned()
    }
}

fn to_slug(topic: &str) -> String {
    let topic = topic.to_lowercase();
    let words = topic.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let slug: String = words.collect::<Vec<_>>().join("-").chars().take(MAX_SLUG_CHARS).collect();
    slug.trim_end_matches('-').to_owned()
}
