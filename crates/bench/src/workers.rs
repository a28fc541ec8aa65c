//! Flows on many machines. `tests/workers/bench.py` measures them, since the tests have Temporal, the bucket and the workers.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn three_against_one() -> Result<()> {
    let tools = std::env::var_os("STOCKADE_BENCH_TOOLS").context("scripts/bench sets this group up")?;
    let mut run = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/workers/run"));
    run.arg(&tools).arg(Path::new(&tools).join("release")).arg("bench.py");
    ensure!(run.status()?.success(), "bench.py has failed");
    Ok(())
}
