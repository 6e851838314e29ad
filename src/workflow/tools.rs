//! The tools that agents can call. `TOOLS` defines both the MCP tools and the CLI subcommands.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::diagnostics::{format_suggestion, quote_text};
use crate::error::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "tool", content = "payload", rename_all = "snake_case")]
pub enum ToolCall {
    Done { summary: Option<String> },
    SubmitPmDone { summary: Option<String> },
    SubmitArchitecture { summary: Option<String>, reviewers: Option<Vec<String>> },
    SubmitPlan { summary: Option<String> },
    SubmitDesign { summary: Option<String> },
    SubmitDone { summary: Option<String>, subplan: Option<u32> },
    SubmitReview { summary: Option<String> },
    SubmitSummary { summary: Option<String> },
    SubmitResearchDone { summary: Option<String> },
    ResearchDispatchCode(ResearchRequest),
    ResearchDispatchWeb(ResearchRequest),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResearchRequest {
    pub topic: String,
    pub context: String,
    pub questions: Vec<String>,
}

impl ToolCall {
    /// Parses a tool's `name` and `arguments`, received from MCP, the CLI or the inbox.
    pub fn parse(name: &str, arguments: Value) -> Result<Self> {
        let Some(tool) = TOOLS.iter().find(|tool| tool.name == name) else {
            return Err(Error::not_found(format!("There is no tool {}.", quote_text(name)))
                .with_hint(format_suggestion(name, &TOOLS.map(|tool| tool.name))));
        };
        let payload = if arguments.is_null() { json!({}) } else { arguments };
        let known: Vec<_> = tool.parameters.iter().map(|parameter| parameter.name).collect();
        let keys = payload.as_object().into_iter().flat_map(Map::keys);
        let unknown: Vec<_> =
            keys.filter(|key| !known.contains(&key.as_str())).map(|key| quote_text(key)).collect();
        let build_error = |cause: String| {
            Error::invalid_input(format!("Invalid arguments for {name}: {cause}.")).with_hint(
                format!(
                    "Its parameters are: {}. Write documents to their files.",
                    known.join(", ")
                ),
            )
        };
        if !unknown.is_empty() {
            return Err(build_error(format!("unknown parameter {}", unknown.join(", "))));
        }
        serde_json::from_value(json!({ "tool": name, "payload": payload }))
            .map_err(|cause| build_error(crate::text::to_single_line(&cause.to_string(), 300)))
    }

    pub fn get_name(&self) -> &'static str {
        match self {
            Self::Done { .. } => "done",
            Self::SubmitPmDone { .. } => "submit_pm_done",
            Self::SubmitArchitecture { .. } => "submit_architecture",
            Self::SubmitPlan { .. } => "submit_plan",
            Self::SubmitDesign { .. } => "submit_design",
            Self::SubmitDone { .. } => SUBMIT_DONE,
            Self::SubmitReview { .. } => "submit_review",
            Self::SubmitSummary { .. } => "submit_summary",
            Self::SubmitResearchDone { .. } => SUBMIT_RESEARCH_DONE,
            Self::ResearchDispatchCode(_) => "research_dispatch_code",
            Self::ResearchDispatchWeb(_) => "research_dispatch_web",
        }
    }

    /// The arguments, in the format that [`Self::parse`] accepts.
    pub fn to_payload(&self) -> Value {
        json!(self)["payload"].take()
    }

    pub fn get_summary(&self) -> Option<&str> {
        match self {
            Self::Done { summary }
            | Self::SubmitPmDone { summary }
            | Self::SubmitArchitecture { summary, .. }
            | Self::SubmitPlan { summary }
            | Self::SubmitDesign { summary }
            | Self::SubmitDone { summary, .. }
            | Self::SubmitReview { summary }
            | Self::SubmitSummary { summary }
            | Self::SubmitResearchDone { summary } => summary.as_deref(),
            Self::ResearchDispatchCode(_) | Self::ResearchDispatchWeb(_) => None,
        }
    }
}

pub(super) const SUBMIT_DONE: &str = "submit_done";
pub(super) const SUBMIT_RESEARCH_DONE: &str = "submit_research_done";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub parameters: &'static [Parameter],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Parameter {
    pub name: &'static str,
    pub description: &'static str,
    pub kind: ParameterKind,
    pub required: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ParameterKind {
    Text,
    TextList,
    Number,
}

impl Tool {
    /// The equivalent subcommand, such as `submit-plan`.
    pub fn get_subcommand(&self) -> String {
        to_subcommand(self.name)
    }

    /// The JSON Schema of the arguments.
    pub fn build_schema(&self) -> Map<String, Value> {
        let properties = self.parameters.iter().map(|parameter| {
            let mut schema = match parameter.kind {
                ParameterKind::Text => json!({ "type": "string" }),
                ParameterKind::TextList => {
                    json!({ "type": "array", "items": { "type": "string" } })
                }
                ParameterKind::Number => json!({ "type": "integer" }),
            };
            schema["description"] = parameter.description.into();
            (parameter.name, schema)
        });
        let required = self.parameters.iter().filter(|it| it.required).map(|it| it.name);
        Map::from_iter([
            ("type".to_owned(), "object".into()),
            ("properties".to_owned(), properties.collect()),
            ("required".to_owned(), required.collect()),
        ])
    }

    pub(super) fn is_stage_submission(&self) -> bool {
        self.name.starts_with("submit_") && self.name != SUBMIT_RESEARCH_DONE
    }
}

pub(super) fn to_subcommand(tool: &str) -> String {
    tool.replace('_', "-")
}

const fn define_optional_parameter(
    name: &'static str,
    kind: ParameterKind,
    description: &'static str,
) -> Parameter {
    Parameter { name, description, kind, required: false }
}

const fn define_required_parameter(
    name: &'static str,
    kind: ParameterKind,
    description: &'static str,
) -> Parameter {
    Parameter { required: true, ..define_optional_parameter(name, kind, description) }
}

const SUMMARY: Parameter = define_optional_parameter(
    "summary",
    ParameterKind::Text,
    "A one-line summary of the result, for the user",
);

const RESEARCH: &[Parameter] = &[
    define_required_parameter("topic", ParameterKind::Text, "A short name for the research"),
    define_optional_parameter(
        "context",
        ParameterKind::Text,
        "What the researcher should know, and why you ask",
    ),
    define_required_parameter("questions", ParameterKind::TextList, "The questions to answer"),
];

const fn define_submit_tool(name: &'static str, description: &'static str) -> Tool {
    Tool { name, description, parameters: &[SUMMARY] }
}

pub const TOOLS: [Tool; 11] = [
    define_submit_tool("done", "Mark your current stage as finished, whichever stage it is"),
    define_submit_tool(
        "submit_pm_done",
        "Submit the requirements, once you have written their file",
    ),
    Tool {
        name: "submit_architecture",
        description: "Submit the architecture, once you have written its file",
        parameters: &[
            SUMMARY,
            define_optional_parameter(
                "reviewers",
                ParameterKind::TextList,
                "The reviewers of the code: logic (the default), quality, security",
            ),
        ],
    },
    define_submit_tool("submit_plan", "Submit the plan, once you have written its file"),
    define_submit_tool("submit_design", "Submit the design, once you have written its file"),
    Tool {
        name: SUBMIT_DONE,
        description: "Mark your sub-plan, or the requested fixes, as finished",
        parameters: &[
            SUMMARY,
            define_optional_parameter("subplan", ParameterKind::Number, "The sub-plan's index"),
        ],
    },
    define_submit_tool("submit_review", "Submit your review, once you have written its file"),
    define_submit_tool(
        "submit_summary",
        "Submit the final summary, once you have written its file",
    ),
    define_submit_tool(
        SUBMIT_RESEARCH_DONE,
        "Submit your research, once you have written both of its files",
    ),
    Tool {
        name: "research_dispatch_code",
        description: "Have another agent study this repository. The answer arrives as a prompt",
        parameters: RESEARCH,
    },
    Tool {
        name: "research_dispatch_web",
        description: "Have another agent search the web. The answer arrives as a prompt",
        parameters: RESEARCH,
    },
];
