//! Runs the same workloads in a bare terminal and in each multiplexer.

use std::time::{Duration, Instant};

use crate::host_terminal::{HostTerminal, get_elapsed_milliseconds};
use crate::job::{self, Job};
use crate::peer::{HISTORY_LINES, Peer, Server};
use crate::report::{self, compute_median, compute_percentile, format_value};
use crate::{RUN_COUNT, Result, usage, workload};

const KEY_COUNT: usize = 300;
const KEY_INTERVAL: Duration = Duration::from_millis(10);

pub struct Row {
    pub name: &'static str,
    /// Returns a value for each of `metrics`.
    measure: fn(&Server) -> Result<Vec<f64>>,
    /// Whether the workload can run with no multiplexer.
    has_bare: bool,
    metrics: &'static [(&'static str, Target)],
}

#[derive(Clone, Copy)]
enum Target {
    /// Half of the best peer, or 1.2 times a bare terminal if that is more.
    Flood,
    TimesTmux(f64),
    Under(f64),
}

pub const ROWS: &[Row] = &[
    Row {
        name: "plain",
        measure: |server| measure_flood(server, workload::generate_plain_text()?),
        has_bare: true,
        metrics: &[("16 MB of short plain lines, s", Target::Flood)],
    },
    Row {
        name: "color",
        measure: |server| measure_flood(server, workload::generate_colored_text()?),
        has_bare: true,
        metrics: &[("16 MB in true colour, s", Target::Flood)],
    },
    Row {
        name: "cjk",
        measure: |server| measure_flood(server, workload::generate_cjk_text()?),
        has_bare: true,
        metrics: &[("16 MB of CJK and emoji, s", Target::Flood)],
    },
    Row {
        name: "redraws",
        measure: |server| measure_flood(server, workload::generate_redraws()?),
        has_bare: true,
        metrics: &[("16 MB of full-screen redraws, s", Target::Flood)],
    },
    Row {
        name: "recordings",
        measure: |server| measure_flood(server, workload::load_recordings()?),
        has_bare: true,
        metrics: &[("16 MB of the agents' recordings, s", Target::Flood)],
    },
    Row {
        name: "echo",
        measure: |server| Ok(vec![compute_median(&measure_echo_latencies(server, 0)?)]),
        has_bare: true,
        metrics: &[("Key to screen, p50, ms", Target::TimesTmux(1.0))],
    },
    Row {
        name: "busy-echo",
        measure: |server| {
            measure_echo_latencies(server, 4)
                .map(|times| vec![compute_median(&times), compute_percentile(&times, 99)])
        },
        has_bare: false,
        metrics: &[
            ("Key to screen beside 4 hidden floods, p50, ms", Target::TimesTmux(0.5)),
            ("The same, p99, ms", Target::TimesTmux(0.5)),
        ],
    },
    Row {
        name: "idle",
        measure: measure_idle_usage,
        has_bare: false,
        metrics: &[
            ("30 terminals with 10,000 lines each, MB", Target::TimesTmux(0.25)),
            ("The same, idle, CPU ms a second", Target::Under(0.5)),
        ],
    },
    Row {
        name: "hook",
        measure: measure_status_reports,
        has_bare: true,
        metrics: &[("A status report from a new process, ms", Target::TimesTmux(0.35))],
    },
    Row {
        name: "attach",
        measure: measure_attach_latency,
        has_bare: false,
        metrics: &[("Attach to first frame, ms", Target::TimesTmux(1.0))],
    },
];

impl Target {
    fn compute_limit(self, [bare, tmux, zellij, _]: [Option<f64>; 4]) -> Option<f64> {
        match self {
            Self::Flood => {
                let best = tmux.into_iter().chain(zellij).reduce(f64::min);
                Some((1.2 * bare?).max(best.unwrap_or(0.0) / 2.0))
            }
            Self::TimesTmux(factor) => Some(factor * tmux?),
            Self::Under(limit) => Some(limit),
        }
    }
}

pub fn measure_rows(rows: Vec<&Row>) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let (peers, missing): (Vec<_>, Vec<_>) =
        Peer::ALL.into_iter().partition(|peer| peer.find_program().is_some());
    for peer in missing {
        println!(
            "{} is left out: put it on the PATH, or name it in {}.",
            peer.get_name(),
            peer.get_program_variable()
        );
    }
    report::print_header(
        &[&["Row", "Work"][..], &Peer::ALL.map(Peer::get_name), &["Target", "Ratio"]].concat(),
    );
    for row in rows {
        let mut runs: [Vec<Vec<f64>>; 4] = Default::default();
        // Runs are interleaved, so that a load spike on the machine does not affect only one peer.
        for _ in 0..RUN_COUNT {
            for &peer in peers.iter().filter(|peer| row.has_bare || **peer != Peer::Bare) {
                match (row.measure)(&Server::new(peer, HISTORY_LINES)?) {
                    Ok(run) => runs[peer as usize].push(run),
                    Err(error) if matches!(peer, Peer::Natamux | Peer::Bare) => {
                        return Err(format!("{}, {}: {error}", row.name, peer.get_name()).into());
                    }
                    Err(error) => {
                        eprintln!(
                            "{}: a run of {} is left out. {error}",
                            row.name,
                            peer.get_name()
                        );
                    }
                }
            }
        }
        for (index, (label, target)) in row.metrics.iter().enumerate() {
            let values = runs.each_ref().map(|runs| {
                (!runs.is_empty())
                    .then(|| compute_median(&Vec::from_iter(runs.iter().map(|run| run[index]))))
            });
            let natamux_value = values[Peer::Natamux as usize].ok_or("natamux is missing.")?;
            let cells = values.map(|value| value.map_or_default(format_value));
            let names = [format!("`{}`", row.name), (*label).to_owned()];
            report::print_row(
                names
                    .into_iter()
                    .chain(cells)
                    .chain(report::format_verdict(natamux_value, target.compute_limit(values))),
            );
        }
    }
    Ok(())
}

fn measure_flood(server: &Server, load: Vec<u8>) -> Result<Vec<f64>> {
    let mut terminal =
        server.open_terminals(&[Job::Play(&server.home.write_file("load", load)?)])?;
    Ok(vec![terminal.measure_latency("g", &[job::END])? / 1e3])
}

fn measure_echo_latencies(server: &Server, floods: usize) -> Result<Vec<f64>> {
    let load = server.home.write_file("load", workload::generate_plain_text()?)?;
    let mut terminal =
        server.open_terminals(&[vec![Job::Echo], vec![Job::Flood(&load); floods]].concat())?;
    let echo = |round| {
        terminal.discard_output(KEY_INTERVAL)?;
        terminal
            .measure_latency([job::get_key(round)], &[&job::get_key_marker(job::get_key(round))])
    };
    (0..KEY_COUNT).map(echo).collect()
}

fn measure_idle_usage(server: &Server) -> Result<Vec<f64>> {
    let load = server.home.write_file("load", workload::generate_log(HISTORY_LINES))?;
    let mut terminal = server.open_terminals(&[Job::Fill(&load); 30])?;
    let pids = server.list_pids(&terminal)?;
    let cpu_milliseconds = usage::measure_idle_cpu(&pids, &mut terminal)?;
    Ok(vec![usage::measure_memory(&pids)?, cpu_milliseconds])
}

/// Measures each report from the start of its process to its exit.
fn measure_status_reports(server: &Server) -> Result<Vec<f64>> {
    let mut terminal = server.open_terminals(&[Job::Agent])?;
    let report = |round| {
        let status = job::get_key_marker(job::get_key(round));
        let mut command = server.build_report_command(&status)?;
        let started_at = Instant::now();
        command.status()?;
        let time = get_elapsed_milliseconds(started_at);
        if server.can_show_reports() {
            terminal.wait_for_marker(&status)?;
        }
        terminal.discard_output(KEY_INTERVAL).map(|()| time)
    };
    Ok(vec![compute_median(&(0..50).map(report).collect::<Result<Vec<_>>>()?)])
}

fn measure_attach_latency(server: &Server) -> Result<Vec<f64>> {
    drop(server.open_terminals(&[Job::Echo])?);
    let attach = |_| {
        std::thread::sleep(Duration::from_millis(200));
        let mut terminal = HostTerminal::start(&server.build_attach_command())?;
        terminal.wait_for_marker(job::READY).map(|()| get_elapsed_milliseconds(terminal.started_at))
    };
    Ok(vec![compute_median(&(0..9).map(attach).collect::<Result<Vec<_>>>()?)])
}
