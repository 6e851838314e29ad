//! Workflow definitions, plan and review files, and the workflow state machine. Pure: takes an
//! input, and returns new state and effects.

mod built_in;
mod definition;
mod diagnostics;
mod ownership;
mod parse;
mod plan;
mod review;
mod run;
mod template;
#[cfg(test)]
mod tests;
mod tools;
mod tree;

pub use built_in::{BUILT_IN, BuiltIn};
pub use definition::{Launch, Workflow};
pub use diagnostics::{Diagnostic, Diagnostics};
pub use run::*;
pub use tools::{Parameter, ParameterKind, ResearchRequest, TOOLS, Tool, ToolCall};

/// The files at the root of a session directory.
pub mod root_file {
    pub const STATE: &str = "state.json";
    pub const REQUIREMENTS: &str = "requirements.md";
    pub const CONTEXT: &str = "context.md";
    pub const RUNTIME_STATE: &str = "runtime_state.json";
    pub const LOG: &str = "orchestrator.log";
    pub const CREATED_FILES: &str = "created_files.log";
    pub const TOOL_EVENTS: &str = "tool_events.jsonl";
    pub const TOOL_EVENT_STATE: &str = "tool_event_state.json";

    /// All but the requirements, which a stage may refine.
    pub const RESERVED: [&str; 7] =
        [STATE, CONTEXT, RUNTIME_STATE, LOG, CREATED_FILES, TOOL_EVENTS, TOOL_EVENT_STATE];
}
