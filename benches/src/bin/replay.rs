//! How fast `floodwall replay` reads a combined log, and whether its memory grows with the file.
//!
//! It runs the `floodwall` binary beside its own, so build that with `--release` first. Memory is
//! read from /proc, and so only on Linux.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const TARGET: f64 = 500_000.0;
const RUNS: usize = 3;
const PER_SECOND: u32 = 1000;
const POLICY: &str = r#"
version = 1
exempt = { path = "/healthz" }
limit.per-client = { key = "ip", rate = "20/s", burst = 40 }
limit.search = { when = { path = "/search" }, key = "ip", rate = "60/min", algorithm = "sliding-window" }
limit.site = { rate = "2000/s" }
"#;

fn main() -> io::Result<()> {
    let binary = std::env::current_exe()?
        .with_file_name(format!("floodwall{}", std::env::consts::EXE_SUFFIX));
    if !binary.exists() {
        return Err(io::Error::other(
            "first run `cargo build --release -p floodwall-cli`",
        ));
    }
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("policy.toml"), POLICY)?;
    println!(
        "{:>9} {:>10} {:>12}  target of {TARGET} lines/s",
        "lines", "lines/s", "peak memory"
    );
    for lines in [500_000, 1_500_000] {
        write_log(&folder.path().join("access.log"), lines)?;
        let mut runs = (0..RUNS)
            .map(|_| replay(&binary, folder.path(), lines))
            .collect::<io::Result<Vec<_>>>()?;
        runs.sort();
        let rate = f64::from(lines) / runs[RUNS / 2].0.as_secs_f64();
        let memory = runs.iter().filter_map(|run| run.1).max();
        let memory = memory.map_or("unknown".to_owned(), |kib| format!("{} MiB", kib / 1024));
        println!(
            "{lines:>9} {rate:>10.0} {memory:>12}  {}",
            if rate >= TARGET { "met" } else { "missed" }
        );
    }
    Ok(())
}

/// 50,000 clients, ten of which send a fifth of the requests. One line in 20 is up to 3 s late.
fn write_log(path: &Path, lines: u32) -> io::Result<()> {
    let (mut log, mut random) = (
        BufWriter::new(File::create(path)?),
        fastrand::Rng::with_seed(1),
    );
    for line in 0..lines {
        let lateness = if random.u8(..20) == 0 {
            random.u32(1..=3)
        } else {
            0
        };
        let at = line / PER_SECOND + 3 - lateness;
        let clients = if random.u8(..5) == 0 { 10 } else { 50_000 };
        let [high, low] = random.u16(..clients).to_be_bytes();
        let page =
            ["/search?q=", "/products/", "/static/app.js?v=", "/reviews/"][random.usize(..4)];
        writeln!(
            log,
            "198.18.{high}.{low} - - [10/Oct/2025:{:02}:{:02}:{:02} +0000] \"GET {page}{} HTTP/1.1\" 200 {} \
             \"https://shop.example/\" \"Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0\"",
            at / 3600,
            at / 60 % 60,
            at % 60,
            random.u16(..),
            random.u16(..),
        )?;
    }
    log.into_inner()?.sync_all()
}

/// The time that one run takes, and its peak memory in KiB.
fn replay(binary: &Path, folder: &Path, lines: u32) -> io::Result<(Duration, Option<u64>)> {
    let (report, mut command) = (folder.join("report.json"), Command::new(binary));
    command
        .args(["replay", "policy.toml", "access.log", "--json"])
        .current_dir(folder);
    let start = Instant::now();
    let mut child = command
        .stdin(Stdio::null())
        .stdout(File::create(&report)?)
        .spawn()?;
    let mut peak = None;
    while child.try_wait()?.is_none() {
        peak = peak.max(peak_memory(child.id()));
        std::thread::sleep(Duration::from_millis(5));
    }
    let elapsed = start.elapsed();
    let report: serde_json::Value = serde_json::from_slice(&fs::read(report)?)?;
    assert_eq!(report["total"]["requests"], lines, "every line is replayed");
    Ok((elapsed, peak))
}

fn peak_memory(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status
        .split_once("VmHWM:")?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
