//! Measures Stockade against a bare spawn and bubblewrap, taking turns so that noise hits all alike.

mod files;
mod mcp;
mod measure;
mod scratch;
mod store;
mod work;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::json;
use stockade_toolbox::{Authorization, Options, Patience, Program, Request, Toolbox};

use mcp::Client;
use measure::{Schedule, compare};
use scratch::Scratch;

/// One GiB, in lines that do not fold.
const FLOOD: &str =
    "yes $'a line of ordinary build output\\nand another, of no great length' | head -c 1073741824";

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

const GROUPS: [(&str, Group); 10] = [
    ("calls", warm_calls),
    ("decision", decision),
    ("runs", runs),
    ("prompt", prompt),
    ("download", |scratch, _| work::download(scratch)),
    ("build", |scratch, _| work::build(scratch)),
    ("search", |scratch, _| files::search(scratch)),
    ("tracking", files::tracking),
    ("store", |scratch, _| store::put_and_pull(scratch)),
    ("flood", |scratch, _| flood(scratch)),
];

fn main() -> Result<()> {
    let Arguments { stockade, samples, only } = Arguments::parse();
    let stockade = stockade.canonicalize().context("cannot find the binary")?;
    println!("| Measure | Stockade | Baseline | Ratio |\n| --- | --- | --- | --- |");
    for (name, group) in GROUPS {
        if only.is_empty() || only.iter().any(|wanted| wanted == name) {
            group(&Scratch::new(stockade.clone())?, samples)?;
        }
    }
    Ok(())
}

fn warm_calls(scratch: &Scratch, samples: usize) -> Result<()> {
    let mut client = Client::start(scratch)?;
    let mut echo = || client.expect("exec_command", json!({"cmd": "echo hello"}), "hello").map(drop);
    let mut bare = || expect_output(scratch.command("bash").args(["-c", "echo hello"]), "hello\n");
    let paced = Schedule { samples, in_a_row: 1, pause: Duration::from_millis(20) };
    compare("MCP `echo`, 20 ms between calls", "bare `bash -c`", paced, &mut echo, &mut bare)?;
    let back_to_back = Schedule { samples, in_a_row: 20, pause: Duration::ZERO };
    compare("MCP `echo`, back to back", "bare `bash -c`", back_to_back, &mut echo, &mut bare)
}

/// All that precedes a launch: reading the configuration and saved rules, parsing, and judging.
fn decision(scratch: &Scratch, samples: usize) -> Result<()> {
    let (workspace, state) = (Some(scratch.workspace()), Some(scratch.workspace().with_file_name("state")));
    let toolbox = Toolbox::new(Options { workspace, state, ..Options::default() })?;
    let script = Program::Script("cd src && RUST_LOG=debug cargo test --workspace 2>&1 | tail -n 40".into());
    let mut decide = || {
        let patience = Patience { time: Duration::ZERO, control: None };
        let outcome = toolbox.authorize(Request::new(script.clone(), scratch.workspace()), patience)?;
        ensure!(matches!(outcome, Authorization::Cleared(_)), "{outcome:?}");
        Ok(())
    };
    let mut bare = || expect_output(scratch.command("bash").args(["-c", "echo hello"]), "hello\n");
    let schedule = Schedule { samples, in_a_row: 20, pause: Duration::ZERO };
    compare("Deciding a three-command script", "bare `bash -c`", schedule, &mut decide, &mut bare)
}

fn runs(scratch: &Scratch, samples: usize) -> Result<()> {
    let mut run = || expect_output(scratch.stockade().args(["run", "--", "true"]), "");
    let mut bubblewrap = || {
        let mut command = scratch.command("bwrap");
        command.args(["--unshare-all", "--die-with-parent", "--new-session", "--ro-bind", "/", "/"]);
        command.args(["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind"]);
        expect_output(command.args([scratch.workspace(), scratch.workspace()]).args(["--", "true"]), "")
            .context("is Debian's bubblewrap package installed?")
    };
    let schedule = Schedule { samples, in_a_row: 20, pause: Duration::ZERO };
    compare(
        "`stockade run -- true`, live session, back to back",
        "bubblewrap",
        schedule,
        &mut run,
        &mut bubblewrap,
    )
}

fn prompt(scratch: &Scratch, samples: usize) -> Result<()> {
    let mut client = Client::start(scratch)?;
    let job_id =
        client.expect("exec_command", json!({"cmd": "python3 -q", "tty": true}), ">>> ")?["job_id"].take();
    let mut round_trip = || {
        let result =
            client.expect("write_stdin", json!({"job_id": job_id, "chars": "6 * 7\n"}), "\n42\n>>> ")?;
        ensure!(result["waiting_for_input"] == true, "{result}");
        Ok(())
    };
    let mut bare = || expect_output(scratch.command("bash").args(["-c", "echo hello"]), "hello\n");
    let schedule = Schedule { samples, in_a_row: 20, pause: Duration::ZERO };
    compare("Python prompt round trip through MCP", "bare `bash -c`", schedule, &mut round_trip, &mut bare)?;
    client.expect("stop_command", json!({"job_id": job_id}), "canceled").map(drop)
}

fn flood(scratch: &Scratch) -> Result<()> {
    let mut client = Client::start(scratch)?;
    let mut through_mcp = || client.expect("exec_command", json!({"cmd": FLOOD}), "bytes omitted").map(drop);
    let mut through_cat =
        || expect_output(scratch.command("bash").args(["-c", &format!("{FLOOD} | cat >/dev/null")]), "");
    let schedule = Schedule { samples: 5, in_a_row: 1, pause: Duration::ZERO };
    compare(
        "1 GiB of output through MCP",
        "piped to `cat >/dev/null`",
        schedule,
        &mut through_mcp,
        &mut through_cat,
    )?;

    // The leftover keeps the job's processes alive, so that their peaks can be read afterwards.
    let result =
        client.expect("exec_command", json!({"cmd": format!("{FLOOD}; sleep 600 &")}), "Left running")?;
    let peaks = scratch.peak_memory(client.pid())?;
    client.expect("stop_command", json!({"job_id": result["job_id"]}), "stopped")?;
    println!("\nPeak resident memory after 1 GiB of output:\n\n| Process | MiB |\n| --- | --- |");
    for (name, kib) in peaks {
        println!("| {name} | {:.1} |", kib as f64 / 1024.0);
    }
    Ok(())
}

fn expect_output(command: &mut Command, expected: &str) -> Result<()> {
    let output = command.stdin(Stdio::null()).output()?;
    ensure!(output.status.success() && output.stdout == expected.as_bytes(), "{command:?} gave {output:?}");
    Ok(())
}
