//! Formats tasks and their changed files as text.

use std::fmt::Write;

use crate::protocol::{ChangedFile, TaskView};
use crate::text::{format_count, to_single_line};

pub fn format_task_table(tasks: &[TaskView]) -> String {
    let agent_width = tasks.iter().map(|task| task.agent.as_str().len()).max().unwrap_or(0);
    let row = |task: &TaskView| {
        let mut row = format!(
            "{}  {:11}  {:agent_width$}  {}",
            task.id,
            task.state,
            task.agent,
            to_single_line(&task.title, 60)
        );
        if !task.summary.is_empty() {
            let _ = write!(row, "  · {}", to_single_line(&task.summary, 100));
        }
        row
    };
    tasks.iter().map(row).collect::<Vec<_>>().join("\n")
}

pub fn format_task_details(task: &TaskView) -> String {
    let path =
        |path: &Option<std::path::PathBuf>| path.as_ref().map(|path| path.display().to_string());
    let join_items = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
    let usage = task.usage;
    let cost = usage.cost_usd.map_or_default(|cost| format!(", ${cost:.2}"));
    let tokens = format!(
        "{} in, {} out, {} cached{cost}",
        usage.input_tokens, usage.output_tokens, usage.cached_tokens
    );
    let rows = [
        ("state", Some(task.state.to_string())),
        ("removed", task.removed.then(|| format!("`natamux restore {}` restores it", task.id))),
        ("summary", (!task.summary.is_empty() && !task.needs_you).then(|| task.summary.clone())),
        ("agent", Some(task.agent.to_string())),
        ("model", task.model.clone()),
        ("workflow", Some(task.workflow.clone())),
        ("stage", task.stage.as_ref().map(ToString::to_string)),
        ("phase", task.phase.clone()),
        ("parent", task.parent.map(|parent| parent.to_string())),
        ("after", join_items(task.after.iter().map(ToString::to_string).collect())),
        ("branch", task.branch.clone()),
        ("base", task.base.clone()),
        (
            "changes",
            task.changes.filter(|changes| changes.files > 0).map(|changes| {
                format!(
                    "+{} −{} in {}",
                    changes.added,
                    changes.removed,
                    format_count(changes.files, "file")
                )
            }),
        ),
        (
            "overlaps",
            join_items(
                task.overlaps
                    .iter()
                    .map(|overlap| format!("{} ({})", overlap.task, overlap.files.join(" ")))
                    .collect(),
            ),
        ),
        (
            "pull request",
            task.pull_request.as_ref().map(|pull| {
                let ci = pull.ci.as_ref().map_or_default(|ci| format!(", CI {ci}"));
                format!("{} {}{ci}", pull.url, pull.state)
            }),
        ),
        ("directory", Some(task.directory.display().to_string())),
        ("session", path(&task.session_dir)),
        (
            "terminals",
            join_items(task.terminals.iter().map(|terminal| terminal.number.to_string()).collect()),
        ),
        ("tokens", (usage.input_tokens + usage.output_tokens > 0).then_some(tokens)),
    ];
    let mut details = format!("{}  {}\n", task.id, task.title);
    for (name, value) in rows.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        let _ = writeln!(details, "  {name:13}{value}");
    }
    if let Some(failure) =
        task.progress.as_ref().and_then(|it| it.last_check.as_ref()?.describe_failure())
    {
        let _ = write!(details, "\n{failure}");
    }
    for warning in &task.warnings {
        let _ = writeln!(details, "\nWarning: {warning}");
    }
    for need in &task.needs {
        let label = need.question.map_or_default(|question| format!(" (question {})", question.0));
        let _ = writeln!(details, "\nNeeds you{label}:\n{}", need.text);
        for (number, option) in (1..).zip(&need.options) {
            let _ = writeln!(details, "  {number}. {option}");
        }
    }
    details
}

pub fn format_diff_stat(files: &[ChangedFile]) -> String {
    let row = |file: &ChangedFile| {
        let counts = match file.binary {
            true => "binary".to_owned(),
            false => format!("+{} −{}", file.added, file.removed),
        };
        let from = file.from.as_ref().map_or_default(|from| format!("{from} → "));
        format!("{:9} {counts:13} {}\n", file.change, to_single_line(&(from + &file.path), 1_000))
    };
    files.iter().map(row).collect()
}

pub fn format_comparison_entry(task: &TaskView, files: &[ChangedFile]) -> String {
    let check = task.progress.as_ref().and_then(|progress| progress.last_check.as_ref());
    let check = check.map(|check| match check.failed_command {
        Some(_) => "  checks failed",
        None => "  checks passed",
    });
    let cost = task.usage.cost_usd.map_or_default(|cost| format!("  ${cost:.2}"));
    let mut text =
        format!("{}  {}  {}{}{cost}\n", task.id, task.agent, task.state, check.unwrap_or_default());
    for line in task.summary.lines().chain(format_diff_stat(files).lines()) {
        text.push_str(&format!("  {line}\n"));
    }
    text
}
