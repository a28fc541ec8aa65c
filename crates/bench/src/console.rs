//! The console's views. `tests/console/bench.mjs` measures them, since the tests have the browser.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::scratch::Scratch;

pub fn views(scratch: &Scratch) -> Result<()> {
    let mut run = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/console/run"));
    run.arg("chromium")
        .env("SCRIPT", "bench.mjs")
        .env("STOCKADE_TEST_BINARY", scratch.stockade().get_program());
    ensure!(run.status()?.success(), "bench.mjs has failed");
    Ok(())
}
