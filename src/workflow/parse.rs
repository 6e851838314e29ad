//! Parses and validates a workflow file.

use super::definition::{
    AgentStage, Commands, Condition, Executor, Format, Launch, RESEARCH_ROLES, Role, Stage,
    Workflow,
};
use super::diagnostics::{Diagnostics, format_suggestion, quote_text};
use super::template::{self, VARIABLES};
use super::tree::{self, Syntax, Table};
use super::{BUILT_IN, TOOLS, built_in, root_file};
use crate::document::Value;
use crate::task::StageId;

const MAX_STAGES: usize = 200;
const DEFAULT_TIMEOUT_SECONDS: u32 = 30 * 60;
const DEFAULT_REVIEW_ITERATIONS: u32 = 3;

impl Workflow {
    /// `file` is the file name used in diagnostics.
    pub fn parse(name: &str, file: &str, text: &str) -> Result<Self, Diagnostics> {
        tree::parse_document(Syntax::Toml, file, text, |root| {
            let mut workflow = load_base_workflow(root);
            workflow.name = name.to_owned();
            if let Some(description) = root.get_string("description") {
                workflow.description = crate::text::to_single_line(&description, 200);
            }
            if let Some(limit) = root.get_number("max_review_iterations") {
                workflow.max_review_iterations = limit;
            }
            let tables = get_stage_tables(root);
            workflow.stages.extend(tables.iter().map(parse_stage));
            workflow.add_roles(root);
            for (index, table) in tables.iter().enumerate() {
                workflow.check_stage(index, table);
                workflow.check_group(index, table);
                table.reject_unknown_keys();
            }
            root.reject_unknown_keys();
            workflow
        })
    }

    fn add_roles(&mut self, root: &Table<'_>) {
        let tables = root.get_named_tables("role");
        for stage in self.stages.iter().filter(|stage| stage.executor == Executor::Agent) {
            let research = if stage.agent_stage.research { &RESEARCH_ROLES[..] } else { &[] };
            for name in research.iter().copied().chain([stage.agent_stage.role.as_str()]) {
                let role = self.roles.entry(name.to_owned()).or_default();
                if name != stage.agent_stage.role || stage.agent_stage.overrides.prompt.is_none() {
                    role.prompt =
                        role.prompt.take().or(built_in::find_prompt(name).map(str::to_owned));
                }
            }
        }
        for (name, table) in tables {
            let overrides = parse_role(&table);
            table.reject_unknown_keys();
            if let Some(role) = self.roles.get_mut(&name.to_lowercase()) {
                *role = Role {
                    prompt: overrides.prompt.or(role.prompt.take()),
                    launch: overrides.launch,
                };
            } else if !self.stages.is_empty() {
                let known: Vec<_> = self.roles.keys().map(String::as_str).collect();
                let hint = format_suggestion(name, &known);
                table.report_table_error(format!(
                    "No stage has the role {}. {hint}",
                    quote_text(name)
                ));
            }
        }
    }

    fn check_stage(&self, index: usize, table: &Table<'_>) {
        let (earlier, stage) = (&self.stages[..index], &self.stages[index]);
        let id = stage.id.as_str();
        if !id.is_empty() && earlier.iter().any(|other| other.id == stage.id) {
            table
                .report_key_error("id", format!("An earlier stage has the id {}.", quote_text(id)));
        }
        if stage.executor == Executor::Agent && self.resolve_prompt(stage).is_none() {
            table.report_key_error(
                "prompt",
                "The stage needs a “prompt”, or a “role” that has one.",
            );
        }
        let has_plan = earlier.iter().any(|other| other.agent_stage.format == Format::Plan);
        for (key, needs_plan) in [
            ("each", stage.agent_stage.each_subplan),
            ("when", stage.condition == Condition::NeedsDesign),
        ] {
            if needs_plan && !has_plan {
                table.report_key_error(key, "This needs an earlier stage with format = \"plan\".");
            }
        }
        let step = self.get_step_range(index);
        let shares_directory = |other: &Stage| {
            other.is_review() && other.get_output_directory() == stage.get_output_directory()
        };
        if stage.is_review() && self.stages[..step.start].iter().any(shares_directory) {
            table.report_key_error(
                "output",
                "An earlier review writes its review.md in the same directory.",
            );
        }
        // A review whose `on_fail` is itself would only repeat its verdict.
        let last_on_fail = if stage.is_review() { step.start } else { step.end };
        for (key, target, end) in
            [("on_fail", &stage.on_fail, last_on_fail), ("back", &stage.back, step.end)]
        {
            let Some(target) = target.as_ref().map(StageId::as_str) else { continue };
            let targets =
                self.stages[..end].iter().filter(|other| other.executor == Executor::Agent);
            if !targets.clone().any(|other| other.matches_name(target)) {
                let known: Vec<_> = targets.map(|other| other.id.as_str()).collect();
                let (target, hint) = (quote_text(target), format_suggestion(target, &known));
                table.report_key_error(
                    key,
                    format!("{target} is not an earlier agent stage. {hint}"),
                );
            }
        }
    }

    fn check_group(&self, index: usize, table: &Table<'_>) {
        let stage = &self.stages[index];
        let Some(group) = &stage.agent_stage.group else { return };
        let step = self.get_step_range(index);
        let (before, members) = self.stages[..index].split_at(step.start);
        if before.iter().any(|other| other.agent_stage.group == stage.agent_stage.group) {
            table.report_key_error("group", "The stages of a group must be consecutive.");
        }
        if self.stages.iter().any(|other| other.id.as_str() == group) {
            table.report_key_error(
                "group",
                format!("{} is also the id of a stage.", quote_text(group)),
            );
        }
        if stage.agent_stage.each_subplan {
            table.report_key_error(
                "each",
                "A stage that runs for each sub-plan cannot be in a group.",
            );
        }
        let output = &stage.agent_stage.output;
        if output.is_some() && members.iter().any(|other| other.agent_stage.output == *output) {
            table.report_key_error("output", "Another stage of the group writes the same file.");
        }
        let Some(first) = members.first() else { return };
        for (key, differs) in [
            ("phase", first.phase != stage.phase),
            ("format", first.is_review() != stage.is_review()),
            ("on_fail", first.on_fail != stage.on_fail),
            ("retries", first.retries != stage.retries),
            ("back", first.back != stage.back),
        ] {
            if differs {
                table.report_key_error(
                    key,
                    format!("The stages of a group must have the same “{key}”."),
                );
            }
        }
    }
}

/// The built-in workflow that the file extends, or else an empty one.
fn load_base_workflow(root: &Table<'_>) -> Workflow {
    let base = root.get_choice("extends", &BUILT_IN.map(|built_in| (built_in.name, built_in.name)));
    base.and_then(|name| Workflow::load_built_in(name).ok()).unwrap_or_else(|| Workflow {
        max_review_iterations: DEFAULT_REVIEW_ITERATIONS,
        ..Workflow::default()
    })
}

fn get_stage_tables<'a>(root: &Table<'a>) -> Vec<Table<'a>> {
    let message = match (root.get_items("stage").len(), root.get_node("extends").is_some()) {
        (0, true) => return Vec::new(),
        (0, false) => "The workflow has no [[stage]].".to_owned(),
        (_, true) => "A workflow with “extends” cannot define stages.".to_owned(),
        (1..=MAX_STAGES, false) => return root.get_tables("stage"),
        _ => format!("A workflow can have at most {MAX_STAGES} stages."),
    };
    root.report_key_error("stage", message);
    Vec::new()
}

fn parse_stage(table: &Table<'_>) -> Stage {
    let id = parse_name(table.require_key("id"), "id").unwrap_or_default();
    let executors =
        [("agent", Executor::Agent), ("command", Executor::Command), ("person", Executor::User)];
    let default_executor =
        if table.get_node("run").is_some() { Executor::Command } else { Executor::Agent };
    let executor = table.get_choice("by", &executors).unwrap_or(default_executor);
    let agent_stage = if executor == Executor::Agent {
        parse_agent_stage(table, &id)
    } else {
        AgentStage::default()
    };
    if executor != Executor::Command && default_executor == Executor::Command {
        table
            .report_key_error("run", "Only a stage with by = \"command\" has “run”. Use “checks”.");
    }
    let commands = match executor {
        Executor::Agent => parse_commands(table, "checks"),
        Executor::Command => parse_commands(table.require_key("run"), "run"),
        Executor::User => Commands::None,
    };
    if agent_stage.format == Format::Review && commands != Commands::None {
        table
            .report_key_error("checks", "A review has no checks: put them on the stage before it.");
    }
    let timeout_seconds = table.get_number("timeout").unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    if timeout_seconds == 0 {
        table.report_key_error("timeout", "“timeout” is in seconds, and must be at least 1.");
    }
    let gate = table.get_choice("gate", &[("auto", false), ("manual", true)]);
    if executor == Executor::User && gate == Some(false) {
        table.report_key_error("gate", "A stage with by = \"person\" is always a manual gate.");
    }
    let target = |key| parse_name(table, key).map(|name| StageId::from(name.as_str()));
    Stage {
        phase: parse_name(table, "phase")
            .or_else(|| agent_stage.group.clone())
            .unwrap_or_else(|| id.clone()),
        id: id.as_str().into(),
        executor,
        condition: parse_condition(table),
        directory: parse_path(table, "folder"),
        commands,
        timeout_seconds,
        gate: executor == Executor::User || gate == Some(true),
        on_fail: target("on_fail"),
        retries: table.get_number("retries"),
        back: target("back"),
        agent_stage,
    }
}

fn parse_agent_stage(table: &Table<'_>, id: &str) -> AgentStage {
    let formats = [("text", Format::Text), ("plan", Format::Plan), ("review", Format::Review)];
    let submit_tools = TOOLS.iter().filter(|tool| tool.is_stage_submission());
    let submit_tools: Vec<_> = submit_tools.map(|tool| (tool.name, tool.name)).collect();
    let agent_stage = AgentStage {
        role: parse_name(table, "role").unwrap_or_else(|| id.to_owned()),
        overrides: parse_role(table),
        focus: table.get_string("focus").unwrap_or_default(),
        fresh: table.get_bool("fresh").unwrap_or_default(),
        group: parse_name(table, "group"),
        output: parse_path(table, "output"),
        format: table.get_choice("format", &formats).unwrap_or_default(),
        headings: table.get_strings("headings"),
        tool: table.get_choice("tool", &submit_tools).map(str::to_owned),
        each_subplan: table.get_choice("each", &[("subplan", ())]).is_some(),
        research: table.get_bool("research").unwrap_or_default(),
    };
    let has_output = table.get_node("output").is_some();
    for (key, needs_output) in [
        ("format", agent_stage.format != Format::Text),
        ("headings", !agent_stage.headings.is_empty()),
    ] {
        if needs_output && !has_output {
            table.report_key_error(key, format!("“{key}” requires an “output”."));
        }
    }
    if agent_stage.format != Format::Text && !agent_stage.headings.is_empty() {
        table.report_key_error("headings", "Only an output of the format \"text\" has headings.");
    }
    if agent_stage.each_subplan && has_output {
        table.report_key_error(
            "output",
            "A stage that runs for each sub-plan cannot have an “output”.",
        );
    }
    agent_stage
}

fn parse_role(table: &Table<'_>) -> Role {
    let prompt = table.get_string("prompt");
    template::expand_variables(prompt.as_deref().unwrap_or_default(), |name| {
        if template::find_variable(name).is_none() {
            let hint = format_suggestion(name, &VARIABLES.map(|(known, _)| known));
            table.report_key_error(
                "prompt",
                format!("Unknown variable {}. {hint}", quote_text(name)),
            );
        }
        None
    });
    // `model` is passed on the agent's command line without the trust check for `args`.
    let model = table.get_string("model");
    if model.as_ref().is_some_and(|model| model.trim().is_empty() || model.starts_with('-')) {
        table.report_key_error("model", "“model” must be a model's name. Flags go in “args”.");
    }
    let agent = table.get_string("agent").map(|agent| agent.trim().to_lowercase().as_str().into());
    Role { prompt, launch: Launch { agent, model, args: table.get_strings("args") } }
}

fn parse_commands(table: &Table<'_>, key: &'static str) -> Commands {
    match table.get_node(key).map(|node| &node.value) {
        None | Some(Value::Boolean(false)) => Commands::None,
        Some(Value::Boolean(true)) => Commands::Configured,
        Some(_) => {
            let commands = table.get_strings(key);
            if commands.iter().any(|command| command.trim().is_empty()) {
                table.report_key_error(key, format!("“{key}” contains an empty command."));
            }
            Commands::Listed(commands)
        }
    }
}

fn parse_condition(table: &Table<'_>) -> Condition {
    let Some(condition_text) = table.get_string("when") else { return Condition::Always };
    let condition_text = condition_text.trim().to_lowercase();
    match (condition_text.as_str(), condition_text.strip_prefix("nominated:").map(str::trim)) {
        ("product_manager", _) => Condition::ProductManager,
        ("needs_design", _) => Condition::NeedsDesign,
        ("sent_back", _) => Condition::SentBack,
        (_, Some(name)) if is_valid_name(name) => Condition::Nominated(name.to_owned()),
        _ => {
            let known = ["product_manager", "needs_design", "sent_back", "nominated:<name>"];
            let hint = format_suggestion(&condition_text, &known);
            table.report_key_error(
                "when",
                format!("Unknown condition {}. {hint}", quote_text(&condition_text)),
            );
            Condition::Always
        }
    }
}

fn is_valid_name(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    text.len() <= 64 && text.starts_with(char::is_alphanumeric) && text.chars().all(allowed)
}

fn parse_name(table: &Table<'_>, key: &'static str) -> Option<String> {
    let name = table.get_string(key)?.to_lowercase();
    if !is_valid_name(&name) {
        table.report_key_error(
            key,
            format!("“{key}” must be up to 64 letters, digits, “_” and “-”."),
        );
    }
    Some(name)
}

fn parse_path(table: &Table<'_>, key: &'static str) -> Option<String> {
    let text = table.get_string(key)?;
    let path = text.trim_start_matches("./").trim_end_matches('/');
    let is_valid_component =
        |part: &str| !part.is_empty() && !part.starts_with('.') && !part.contains(char::is_control);
    let top = path.split('/').next().unwrap_or_default();
    if !path.split('/').all(is_valid_component) {
        table.report_key_error(key, format!("“{key}” must be a relative path inside the session directory, with no hidden component."));
    } else if root_file::RESERVED.iter().any(|file| file.eq_ignore_ascii_case(top)) {
        table.report_key_error(key, format!("{} is reserved for natamux.", quote_text(top)));
    }
    Some(path.to_owned())
}
