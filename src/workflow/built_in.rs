//! The workflows and prompts that are embedded in the program.

use super::Workflow;
use super::diagnostics::{format_suggestion, quote_text};
use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BuiltIn {
    pub name: &'static str,
    text: &'static str,
}

macro_rules! workflows {
    ($($name:literal),*) => {
        [$(BuiltIn {
            name: $name,
            text: include_str!(concat!("../../assets/workflows/", $name, ".toml")),
        }),*]
    };
}

macro_rules! prompts {
    ($($role:literal),*) => {
        &[$(($role, include_str!(concat!("../../assets/prompts/", $role, ".md")))),*]
    };
}

/// The default comes first.
pub const BUILT_IN: [BuiltIn; 3] = workflows!("quick", "standard", "phases");

const PROMPTS: &[(&str, &str)] = prompts!(
    "product_manager",
    "architect",
    "code_researcher",
    "web_researcher",
    "planner",
    "designer",
    "coder",
    "fixer",
    "reviewer",
    "summarizer"
);

impl BuiltIn {
    fn parse_workflow(self) -> Result<Workflow> {
        Ok(Workflow::parse(self.name, &format!("{}.toml", self.name), self.text)?)
    }
}

impl Workflow {
    pub const DEFAULT: &str = BUILT_IN[0].name;

    pub fn load_built_in(name: &str) -> Result<Self> {
        let found = BUILT_IN.iter().find(|built_in| built_in.name.eq_ignore_ascii_case(name));
        let unknown = || {
            Error::not_found(format!("There is no built-in workflow {}.", quote_text(name)))
                .with_hint(format_suggestion(name, &BUILT_IN.map(|built_in| built_in.name)))
        };
        found.ok_or_else(unknown)?.parse_workflow()
    }
}

pub(super) fn find_prompt(role: &str) -> Option<&'static str> {
    PROMPTS.iter().find(|(name, _)| *name == role).map(|(_, text)| *text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_workflows_are_valid_and_define_no_commands() {
        for built_in in BUILT_IN {
            assert_eq!(
                built_in.parse_workflow().map(|workflow| workflow.list_commands()),
                Ok(Vec::new())
            );
            assert!(!built_in.parse_workflow().unwrap().description().is_empty());
        }
        let hint = Workflow::load_built_in("phase").unwrap_err().hint;
        assert_eq!(hint.as_deref(), Some("Did you mean “phases”?"));
    }
}
