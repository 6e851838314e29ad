//! `{{variables}}` in prompts. Text is scanned once, so a value is never searched for variables.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Variable {
    Task,
    Title,
    Request,
    Base,
    SessionDir,
    Stage,
    Output,
    Focus,
    Instructions,
    Feedback,
}

pub const VARIABLES: [(&str, Variable); 10] = [
    ("task", Variable::Task),
    ("title", Variable::Title),
    ("request", Variable::Request),
    ("base", Variable::Base),
    ("session_dir", Variable::SessionDir),
    ("stage", Variable::Stage),
    ("output", Variable::Output),
    ("focus", Variable::Focus),
    ("instructions", Variable::Instructions),
    ("feedback", Variable::Feedback),
];

pub fn find_variable(name: &str) -> Option<Variable> {
    VARIABLES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, found)| *found)
}

/// Replaces each `{{name}}` for which `resolve` returns a value. Other braces are preserved.
pub fn expand_variables(template: &str, mut resolve: impl FnMut(&str) -> Option<String>) -> String {
    let mut parts = template.split("{{");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let replacement = part.split_once("}}").and_then(|(name, rest)| {
            let name = name.trim();
            let is_identifier =
                !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            Some((is_identifier.then(|| resolve(name))??, rest))
        });
        match replacement {
            Some((value, rest)) => text.extend([&value, rest]),
            None => text.extend(["{{", part]),
        }
    }
    text
}
