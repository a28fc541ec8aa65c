//! Measures Stockade against a bare spawn and bubblewrap, taking turns so that noise hits all alike.

mod calls;
mod console;
mod files;
mod flood;
mod floor;
mod forks;
mod gate;
mod history;
mod images;
mod load;
mod mcp;
mod measure;
mod processes;
mod scratch;
mod sdk;
mod store;
mod subjects;
mod work;
mod workers;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;

use scratch::Scratch;

#[derive(Parser)]
struct Arguments {
    /// The release build to measure
    stockade: PathBuf,
    /// Samples of each short measurement
    #[arg(long, default_value_t = 400)]
    samples: usize,
    /// Run only these groups; repeats
    #[arg(long, value_parser = GROUPS.map(|(name, _)| name))]
    only: Vec<String>,
}

type Group = fn(&Scratch, usize) -> Result<()>;

const GROUPS: [(&str, Group); 26] = [
    ("calls", calls::echo),
    ("repository", calls::echo_in_repository),
    ("runs", calls::runs),
    ("flood", |scratch, _| flood::gibibyte(scratch)),
    ("floors", floor::all),
    ("start", calls::start),
    ("many", load::live_jobs),
    ("aged", load::finished_jobs),
    ("decision", calls::decision),
    ("prompt", calls::prompt),
    ("download", |scratch, _| work::download(scratch)),
    ("inspected", |scratch, _| gate::inspected(scratch)),
    ("build", |scratch, _| work::build(scratch, "default", "A full `cargo build`")),
    ("forks", |scratch, _| forks::all(scratch)),
    ("idle-forks", |scratch, _| forks::idle(scratch)),
    ("fork-build", |scratch, _| work::build_in_fork(scratch)),
    ("image-calls", images::calls),
    ("image-pull", |scratch, _| images::pull(scratch)),
    ("image-sessions", |scratch, _| images::live_sessions(scratch)),
    ("sdk", sdk::from_python),
    ("search", |scratch, _| files::search(scratch)),
    ("tracking", files::tracking),
    ("rewind", |scratch, _| history::rewind(scratch)),
    ("store", |scratch, _| store::put_and_pull(scratch)),
    ("console", |scratch, _| console::views(scratch)),
    ("workers", |_, _| workers::three_against_one()),
];

fn main() -> Result<()> {
    if let Some(state) = std::env::var_os(floor::SERVER) {
        return floor::serve(state.as_ref());
    }
    let Arguments { stockade, samples, only } = Arguments::parse();
    // A copy, as installing makes: the kernel caches the linker's own output in smaller pieces, which load slower.
    let installed = tempfile::tempdir_in("/var/tmp")?;
    let (built, stockade) = (stockade, installed.path().join("stockade"));
    std::fs::copy(built, &stockade).context("cannot find the binary")?;
    println!("| Measure | Stockade | Baseline | Ratio |\n| --- | --- | --- | --- |");
    for (name, group) in GROUPS {
        if only.is_empty() || only.iter().any(|wanted| wanted == name) {
            group(&Scratch::new(stockade.clone())?, samples)?;
        }
    }
    Ok(())
}
