//! Measures natamux through a PTY, and compares it with a bare terminal, tmux and zellij.
//!
//! `cargo bench` runs every row, and `cargo bench -- echo hook` only the named ones. `--tenfold`
//! runs the scaling rows at ten times their size.

mod comparison;
mod home;
mod host_terminal;
mod job;
mod peer;
mod report;
mod scaling;
mod usage;
mod workload;

use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Each metric is the median of this many runs.
const RUN_COUNT: usize = 3;

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let result = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["job", name, file, pid_directory] => {
            job::run_job(name, file.as_ref(), pid_directory.as_ref())
        }
        ref flags if flags.contains(&"--bench") => run_benchmarks(flags),
        // `cargo test --all-targets` runs this too, with a build that is not worth timing.
        _ => Ok(()),
    };
    result
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run_benchmarks(flags: &[&str]) -> Result<()> {
    let selected =
        Vec::from_iter(flags.iter().filter(|word| !["--bench", "--tenfold"].contains(word)));
    let names =
        comparison::ROWS.iter().map(|row| row.name).chain(scaling::ROWS.iter().map(|row| row.name));
    let names = Vec::from_iter(names);
    if let Some(unknown) = selected.iter().find(|word| !names.contains(word)) {
        return Err(format!("There is no row {unknown}. The rows: {}.", names.join(" ")).into());
    }
    let can_run = |name| cfg!(target_os = "linux") || !usage::LINUX_ONLY_ROWS.contains(&name);
    let is_selected = |name| can_run(name) && (selected.is_empty() || selected.contains(&&name));
    report::print_load_average();
    comparison::measure_rows(
        comparison::ROWS.iter().filter(|row| is_selected(row.name)).collect(),
    )?;
    let tenths = if flags.contains(&"--tenfold") { [10, 100] } else { [1, 10] };
    scaling::measure_rows(
        scaling::ROWS.iter().filter(|row| is_selected(row.name)).collect(),
        tenths,
    )
}
