//! Summarizes samples, and prints them as Markdown tables.

/// The sample that `percent` of them do not exceed.
pub fn compute_percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

pub fn compute_median(samples: &[f64]) -> f64 {
    compute_percentile(samples, 50)
}

/// With three significant digits, where they fit in three decimals.
pub fn format_value(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].into_iter().filter(|step| value.abs() < *step).count();
    format!("{value:.decimals$}")
}

/// The limit, and the ratio of `value` to it.
pub fn format_verdict(value: f64, limit: Option<f64>) -> [String; 2] {
    let Some(limit) = limit else { return Default::default() };
    [
        format_value(limit),
        format!("{:.2} {}", value / limit, if value <= limit { "met" } else { "missed" }),
    ]
}

pub fn print_header(names: &[&str]) {
    println!("\n| {} |\n|{}", names.join(" | "), "---|".repeat(names.len()));
}

pub fn print_row(cells: impl IntoIterator<Item = String>) {
    println!("| {} |", Vec::from_iter(cells).join(" | "));
}

pub fn print_load_average() {
    if let Ok(load) = std::fs::read_to_string("/proc/loadavg") {
        let load = load.split(' ').next().unwrap_or_default();
        println!("The load average is {load}. Other load distorts the results.");
    }
}
