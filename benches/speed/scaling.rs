//! Measures natamux in a large workspace, at two sizes to show how its costs scale.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use crate::home::run_command;
use crate::host_terminal::{HostTerminal, get_elapsed_milliseconds};
use crate::job::{self, Job};
use crate::peer::{HISTORY_LINES, Peer, Server};
use crate::report::{self, compute_median, compute_percentile, format_value};
use crate::{RUN_COUNT, Result, usage, workload};

/// The nominal size, at which the targets apply, in tenths.
const NOMINAL_TENTHS: usize = 10;
const FRAME_END: &str = "\x1b[?2026l";
const PAUSE: Duration = Duration::from_millis(100);

pub struct Row {
    pub name: &'static str,
    /// Returns a value for each of `metrics`, at a size in tenths of the nominal one.
    measure: fn(usize) -> Result<Vec<f64>>,
    metrics: &'static [(&'static str, Option<f64>)],
}

pub const ROWS: &[Row] = &[
    Row {
        name: "crowd",
        measure: measure_large_workspace,
        metrics: &[
            ("With 2,000 tasks and 100 terminals: hook to redrawn row, p95", Some(5.0)),
            ("Switching task", Some(8.0)),
            ("Opening the board", Some(8.0)),
            ("`list --json`", None),
            ("`daemon restart`", None),
            ("Daemon start, until `show` has its answer", Some(50.0)),
            ("`daemon start`, which also waits for every history to be read", Some(50.0)),
        ],
    },
    Row {
        name: "agents",
        measure: measure_idle_agents,
        metrics: &[
            ("CPU time in a second, with 30 agents that wait for a prompt", Some(0.5)),
            ("The same, while all work in silence", None),
        ],
    },
    Row {
        name: "new",
        measure: measure_task_creation,
        metrics: &[
            ("`git worktree add` with 50,000 files", None),
            ("`new`, beyond that", Some(50.0)),
        ],
    },
    Row {
        name: "diff",
        measure: measure_diff,
        metrics: &[("Opening a diff of 50,000 lines", Some(100.0))],
    },
    Row {
        name: "search",
        measure: measure_search,
        metrics: &[("Searching a history of 10,000 lines", Some(20.0))],
    },
];

pub fn measure_rows(rows: Vec<&Row>, tenths: [usize; 2]) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let [small, large] = tenths.map(|tenths| format!("{}x the size", tenths as f64 / 10.0));
    report::print_header(&["Row", "Work, ms", &small, &large, "Target at 1x", "Ratio"]);
    for row in rows {
        let measure_row =
            |tenths| (row.measure)(tenths).map_err(|error| format!("{}: {error}", row.name));
        let values = [measure_row(tenths[0])?, measure_row(tenths[1])?];
        let nominal_values = &values[usize::from(tenths[1] == NOMINAL_TENTHS)];
        for (index, &(label, limit)) in row.metrics.iter().enumerate() {
            let cells = values.each_ref().map(|values| format_value(values[index]));
            let names = [format!("`{}`", row.name), label.to_owned()];
            report::print_row(
                names
                    .into_iter()
                    .chain(cells)
                    .chain(report::format_verdict(nominal_values[index], limit)),
            );
        }
    }
    Ok(())
}

fn measure_median(runs: usize, run: impl FnMut(usize) -> Result<f64>) -> Result<f64> {
    Ok(compute_median(&(0..runs).map(run).collect::<Result<Vec<_>>>()?))
}

fn time_command(command: &mut Command) -> Result<f64> {
    let started_at = Instant::now();
    run_command(command).map(|_| get_elapsed_milliseconds(started_at))
}

/// Times `keys` up to the end of the frame that has `marker`, and then types `exit_keys`.
fn time_view(
    terminal: &mut HostTerminal,
    keys: &str,
    marker: &str,
    exit_keys: &str,
) -> Result<f64> {
    terminal.discard_output(PAUSE)?;
    let time = terminal.measure_latency(keys, &[marker, FRAME_END])?;
    terminal.measure_latency(exit_keys, &[FRAME_END])?;
    Ok(time)
}

/// Every terminal has a full history. Half of the other tasks are drafts, and half are finished.
fn measure_large_workspace(tenths: usize) -> Result<Vec<f64>> {
    let (terminals, tasks) = (10 * tenths, 200 * tenths);
    let server = Server::new(Peer::Natamux, HISTORY_LINES)?;
    let load = server.home.write_file("load", workload::generate_log(HISTORY_LINES))?;
    let mut terminal = server
        .open_terminals(&[vec![Job::Agent], vec![Job::Fill(&load); terminals - 1]].concat())?;
    run_command(&mut server.build_report_command("ls")?)?;
    for (number, title) in workload::generate_log(tasks - terminals).lines().enumerate() {
        let id =
            run_command(&mut server.build_command(&["new", title, "--draft", "--agent", "shell"]))?;
        if number % 2 == 0 {
            run_command(&mut server.build_command(&["cancel", &id]))?;
        }
        terminal.discard_output(Duration::from_micros(100))?;
    }
    terminal.discard_output(Duration::from_secs(3))?;

    let mut hook = |round| {
        let status = job::get_key_marker(job::get_key(round));
        let mut command = server.build_report_command(&status)?;
        terminal.discard_output(PAUSE / 4)?;
        let started_at = Instant::now();
        let mut hook = command.spawn()?;
        let latency =
            terminal.wait_for_marker(&status).map(|()| get_elapsed_milliseconds(started_at));
        hook.wait().map(|_| latency)?
    };
    let hooks = measure_median(RUN_COUNT, |_| {
        Ok(compute_percentile(&(0..100).map(&mut hook).collect::<Result<Vec<_>>>()?, 95))
    })?;
    let switch = measure_median(9, |_| time_view(&mut terminal, "\x022", job::END, "\x021"))?;
    let board = measure_median(9, |_| time_view(&mut terminal, "\x02b", "Board", "q"))?;
    drop(terminal);
    let list = measure_median(RUN_COUNT, |_| {
        time_command(&mut server.build_command(&["list", "--json"]))
    })?;
    let restart = measure_median(RUN_COUNT, |_| {
        std::thread::sleep(Duration::from_secs(1));
        time_command(&mut server.build_command(&["daemon", "restart"]))
    })?;
    let measure_cold_start = |arguments: &[&str]| {
        measure_median(RUN_COUNT, |_| {
            std::thread::sleep(Duration::from_secs(1));
            run_command(&mut server.build_command(&["daemon", "stop"]))?;
            std::thread::sleep(Duration::from_secs(1));
            time_command(&mut server.build_command(arguments))
        })
    };
    Ok(vec![
        hooks,
        switch,
        board,
        list,
        restart,
        measure_cold_start(&["show", "1"])?,
        measure_cold_start(&["daemon", "start"])?,
    ])
}

fn measure_idle_agents(tenths: usize) -> Result<Vec<f64>> {
    let (server, count) = (Server::new(Peer::Natamux, HISTORY_LINES)?, 3 * tenths);
    let mut terminal = server.open_terminals(&vec![Job::Agent; count])?;
    let pids = server.list_pids(&terminal)?;
    let after = |events: &[&str]| {
        for task in 1..=count {
            events.iter().try_for_each(|event| server.send_hook(task, event).map(drop))?;
        }
        usage::measure_idle_cpu(&pids, &mut terminal)
    };
    let turns: [&[&str]; 2] =
        [&["SessionStart", "UserPromptSubmit", "Stop"], &["UserPromptSubmit"]];
    turns.into_iter().map(after).collect()
}

/// Writes files in directories of 100, each of `lines` lines that end in `suffix`.
fn write_files(
    server: &Server,
    directory: &Path,
    files: usize,
    lines: usize,
    suffix: &str,
) -> Result<()> {
    let log = workload::generate_log(files * lines);
    for (number, lines) in Vec::from_iter(log.lines()).chunks(lines).enumerate() {
        let name = format!("part{:04}/file{:02}.rs", number / 100, number % 100);
        let text = String::from_iter(lines.iter().flat_map(|line| [line, suffix, "\n"]));
        server.home.write_file(directory.join(name), text)?;
    }
    Ok(())
}

fn create_repository(server: &Server, files: usize, lines: usize) -> Result<PathBuf> {
    let directory = server.home.resolve_path("shop");
    write_files(server, &directory, files, lines, "")?;
    for arguments in [&["init"][..], &["add", "."], &["commit", "-qm", "Start"], &["repack", "-ad"]]
    {
        run_command(server.home.build_command("git").current_dir(&directory).args(arguments))?;
    }
    Ok(directory)
}

fn build_new_command(server: &Server, repository: &Path) -> Command {
    let mut command = server.build_command(&["new", "Change", "--agent", "shell", "--json"]);
    command.current_dir(repository);
    command
}

fn measure_task_creation(tenths: usize) -> Result<Vec<f64>> {
    let server = Server::new(Peer::Natamux, HISTORY_LINES)?;
    let directory = create_repository(&server, 5_000 * tenths, 5)?;
    run_command(&mut server.build_command(&["daemon", "start"]))?;
    // Dirty pages from an earlier step would slow the next.
    let time_after_sync = |command: &mut Command| {
        rustix::fs::sync();
        time_command(command)
    };
    let (mut git_times, mut natamux_times) = (Vec::new(), Vec::new());
    for round in 0..RUN_COUNT {
        let mut git = server.home.build_command("git");
        git_times.push(time_after_sync(git.current_dir(&directory).args([
            "worktree",
            "add",
            &format!("../plain{round}"),
        ]))?);
        natamux_times.push(time_after_sync(&mut build_new_command(&server, &directory))?);
    }
    Ok(vec![
        compute_median(&git_times),
        compute_median(&natamux_times) - compute_median(&git_times),
    ])
}

/// In each file, 250 lines are replaced by uncommitted ones that differ in each run.
fn measure_diff(tenths: usize) -> Result<Vec<f64>> {
    let server = Server::new(Peer::Natamux, HISTORY_LINES)?;
    let directory = create_repository(&server, 10 * tenths, 250)?;
    let task: serde_json::Value =
        serde_json::from_str(&run_command(&mut build_new_command(&server, &directory))?)?;
    let worktree = Path::new(task["worktree"].as_str().ok_or("The task has no worktree.")?);
    let mut terminal = HostTerminal::start(&server.build_attach_command())?;
    let open = |round| {
        write_files(&server, worktree, 10 * tenths, 250, &format!(" {round}"))?;
        // An unchanged line keeps the marker above the removed lines.
        let first = worktree.join("part0000/file00.rs");
        let text = format!(
            "{}\n{}{}",
            job::FOUND,
            workload::generate_log(1),
            std::fs::read_to_string(&first)?
        );
        std::fs::write(first, text)?;
        terminal.discard_output(Duration::from_secs(2))?;
        time_view(&mut terminal, "\x02v", job::FOUND, "q")
    };
    Ok(vec![measure_median(RUN_COUNT, open)?])
}

/// The one match is in the oldest line.
fn measure_search(tenths: usize) -> Result<Vec<f64>> {
    let lines = 1_000 * tenths;
    let server = Server::new(Peer::Natamux, lines)?;
    let load = server
        .home
        .write_file("load", format!("needle {}\n{}", job::FOUND, workload::generate_log(lines)))?;
    let mut terminal = server.open_terminals(&[Job::Fill(&load)])?;
    let search = "\x02/\x1b[200~needle\x1b[201~";
    Ok(vec![measure_median(9, |_| time_view(&mut terminal, search, job::FOUND, "\rq"))?])
}
