//! Puts the table into docs/benchmarks.md, and draws the plot beside it.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::figure::{Figure, TABLE_HEAD};
use crate::sandbox::BENCH;

const START: &str = "<!-- The benchmark writes from here. -->\n";
const END: &str = "<!-- The benchmark writes up to here. -->\n";

const ROW_HEIGHT: usize = 22;
const TARGET_X: f64 = 560.0;
const PIXELS_PER_DOUBLING: f64 = 50.0;

pub fn write(figures: &[Figure], machine: &str) -> Result<()> {
    let docs = Path::new(BENCH).join("../docs");
    let page = fs::read_to_string(docs.join("benchmarks.md"))?;
    let (before, rest) = page.split_once(START).context("the page has lost its first mark")?;
    let (_, after) = rest.split_once(END).context("the page has lost its second mark")?;
    let rows: String = figures.iter().map(|figure| figure.table_row() + "\n").collect();
    let page = format!("{before}{START}\n{TABLE_HEAD}\n{rows}\n{machine}\n\n{END}{after}");
    fs::write(docs.join("benchmarks.md"), page)?;
    Ok(fs::write(docs.join("benchmarks.svg"), plot(figures)?)?)
}

/// The processor, the kernel, and how busy they are now.
pub fn machine() -> Result<String> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let load = fs::read_to_string("/proc/loadavg")?;
    Ok(format!(
        "Measured on {} with {} cores ({}) and Linux {}. The load average at the start was {}.",
        if cpus.contains(" hypervisor") { "a virtual machine" } else { "a machine" },
        std::thread::available_parallelism()?,
        model.map_or(std::env::consts::ARCH, |(_, model)| model),
        kernel.split(['-', '\n']).next().unwrap_or_default(),
        load.split(' ').next().unwrap_or_default(),
    ))
}

/// A bar for each target, on a logarithmic scale: to the right if it is met, to the left if not.
fn plot(figures: &[Figure]) -> Result<String> {
    let bars: Vec<_> = figures.iter().filter_map(|it| Some((it, it.margin()?))).collect();
    let (bottom, mut svg) = (40 + bars.len() * ROW_HEIGHT, String::new());
    let x_of = |margin: f64| TARGET_X + margin.log2().clamp(-2.2, 4.4) * PIXELS_PER_DOUBLING;
    writeln!(
        svg,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="800" height="{}" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{TARGET_X}" y="22" text-anchor="middle" font-weight="bold">Times better than the target</text>"##,
        bottom + 30
    )?;
    for margin in [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0] {
        let (x, colour) = (x_of(margin), if margin == 1.0 { "#222" } else { "#ddd" });
        writeln!(svg, r#"<path d="M{x} 34V{bottom}" stroke="{colour}"/>"#)?;
        writeln!(
            svg,
            r#"<text x="{x}" y="{}" text-anchor="middle">{margin}×</text>"#,
            bottom + 18
        )?;
    }
    for (row, (figure, margin)) in bars.into_iter().enumerate() {
        let (y, what) = (50 + row * ROW_HEIGHT, figure.what.replace('`', ""));
        let (x, colour) = (x_of(margin), if figure.is_missed() { "#d55e00" } else { "#0072b2" });
        writeln!(svg, r#"<text x="440" y="{}" text-anchor="end">{what}</text>"#, y + 4)?;
        writeln!(svg, r#"<path d="M{TARGET_X} {y}H{x:.1}" stroke="{colour}" stroke-width="14"/>"#)?;
    }
    Ok(svg + "</svg>\n")
}
