//! The memory and processor time of processes, as Linux counts them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use crate::Result;
use crate::host_terminal::HostTerminal;

/// The rows that need this module, and so Linux.
pub const LINUX_ONLY_ROWS: [&str; 2] = ["idle", "agents"];
const IDLE_PERIOD: Duration = Duration::from_secs(5);

/// The proportional set size of `pids`, in which a shared page counts once.
pub fn measure_memory(pids: &BTreeSet<u32>) -> Result<f64> {
    let read_megabytes = |pid| -> Result<f64> {
        let sums = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
        Ok(parse_first_number(sums.split_once("\nPss:").ok_or("There is no PSS.")?.1)? * 1024.0
            / 1e6)
    };
    pids.iter().map(read_megabytes).sum()
}

/// The CPU milliseconds per second of `pids`, after a warm-up period.
pub fn measure_idle_cpu(pids: &BTreeSet<u32>, terminal: &mut HostTerminal) -> Result<f64> {
    terminal.discard_output(IDLE_PERIOD)?;
    let before = CpuTimes::read(pids)?;
    terminal.discard_output(IDLE_PERIOD)?;
    Ok(CpuTimes::read(pids)?.get_milliseconds_since(&before) / IDLE_PERIOD.as_secs_f64())
}

/// The CPU time of each thread, in nanoseconds.
struct CpuTimes(BTreeMap<PathBuf, f64>);

impl CpuTimes {
    fn read(pids: &BTreeSet<u32>) -> Result<Self> {
        let mut times = BTreeMap::new();
        for pid in pids {
            for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
                let file = thread?.path().join("schedstat");
                let time = parse_first_number(&fs::read_to_string(&file)?)?;
                times.insert(file, time);
            }
        }
        Ok(Self(times))
    }

    /// A thread that exited in between is not counted.
    fn get_milliseconds_since(&self, earlier: &Self) -> f64 {
        self.0.iter().map(|(file, time)| time - earlier.0.get(file).unwrap_or(&0.0)).sum::<f64>()
            / 1e6
    }
}

fn parse_first_number(text: &str) -> Result<f64> {
    Ok(text.split_whitespace().next().unwrap_or_default().parse()?)
}
