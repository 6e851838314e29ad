//! `natamux prune`: lists the disk usage of removed tasks, and deletes them after a confirmation.

use bytesize::ByteSize;
use clap::Args;
use jiff::tz::TimeZone;
use jiff::{Span, ZonedDateTime};

use super::client::Client;
use super::output;
use crate::error::{Error, Result};
use crate::protocol::{MeasureSavedWork, PruneTask, SavedWorkView};
use crate::task::{TaskId, Timestamp};
use crate::text::{format_count, to_single_line};

#[derive(Args)]
pub struct Options {
    /// Only these tasks [default: every removed task]
    #[arg(value_name = "TASK")]
    tasks: Vec<TaskId>,
    /// Only tasks removed at least this long ago, such as 12h, 30d or 2w
    #[arg(long, value_name = "AGE", value_parser = parse_cutoff)]
    older_than: Option<Timestamp>,
    /// Delete without asking
    #[arg(long, short)]
    yes: bool,
    /// Print the list as JSON. Without --yes, nothing is deleted
    #[arg(long)]
    json: bool,
}

/// Returns the current time minus `age`.
fn parse_cutoff(age: &str) -> Result<Timestamp, &'static str> {
    let span = age.parse::<Span>().ok().filter(|span| !span.is_negative());
    let cutoff = span.and_then(|span| ZonedDateTime::now().checked_sub(span).ok());
    let cutoff = cutoff.ok_or("expected a duration with a unit, such as 12h, 30d or 2w")?;
    Ok(Timestamp::from_jiff(cutoff.timestamp()))
}

pub fn run_prune(Options { tasks, older_than, yes, json }: Options) -> Result<()> {
    let request = MeasureSavedWork { tasks, removed_before: older_than };
    let saved = Client::locate()?.call(request)?;
    let total = ByteSize(saved.iter().map(|work| work.bytes).sum());
    let summary = format!("{} ({total})", format_count(saved.len(), "removed task"));
    if json {
        output::print_json(&saved)?;
    } else if saved.is_empty() {
        return output::print_lines("No removed task to prune.");
    } else {
        output::print_lines(&String::from_iter(saved.iter().map(format_row)))?;
    }
    if !yes && json {
        return Ok(());
    }
    if !yes && !output::ask_confirmation(&format!("Delete {summary}? This cannot be undone."))? {
        return Err(Error::interrupted("Nothing was deleted."));
    }
    let removal_times =
        std::collections::BTreeMap::from_iter(saved.iter().map(|it| (it.id, it.removed_at)));
    output::run_for_each(&Vec::from_iter(removal_times.keys().copied()), "fully pruned", |task| {
        Client::locate()?.call(PruneTask { task, removed_at: removal_times[&task] })
    })?;
    if json { Ok(()) } else { output::print_lines(&format!("Deleted {summary}.")) }
}

fn format_row(work: &SavedWorkView) -> String {
    format!(
        "{}  {:>10}  removed {}  {:10}  {}\n",
        work.id,
        ByteSize(work.bytes).to_string(),
        work.removed_at.to_jiff().to_zoned_datetime(TimeZone::system()).date(),
        if work.landed { "landed" } else { "not landed" },
        to_single_line(&work.title, 60)
    )
}
