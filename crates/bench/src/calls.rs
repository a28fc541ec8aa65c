//! What one call costs, through each door.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use stockade_toolbox::{ApprovalWait, Authorization, Options, Program, Request, Toolbox, authorize};

use crate::files::fill;
use crate::mcp::Client;
use crate::measure::{Schedule, compare, compare_prepared};
use crate::processes::Process;
use crate::scratch::Scratch;
use crate::subjects::{BARE, bare_spawn, bubblewrap, expect_output};

pub fn echo(scratch: &Scratch, samples: usize) -> Result<()> {
    fill(scratch, 1000, 5)?;
    let mut client = Client::start(scratch)?;
    for (name, schedule) in [
        ("MCP `echo`, 20 ms between calls", Schedule::paced(samples)),
        ("MCP `echo`, back to back", Schedule::back_to_back(samples)),
    ] {
        compare(name, BARE, schedule, &mut || client.echo(), &mut || bare_spawn(scratch))?;
    }
    Ok(())
}

/// As most users have it: git's files to guard, and a home with credentials to hide and folders to mount.
pub fn echo_in_repository(scratch: &Scratch, samples: usize) -> Result<()> {
    const SET_UP: &str = "git init -q && git add . && cd && touch .bashrc .netrc notes.txt && \
        mkdir -p .cache/pip .cargo .config/gh .local/bin .npm .ssh Desktop Documents Downloads Music Pictures";
    fill(scratch, 1000, 5)?;
    expect_output(scratch.command("bash").args(["-c", SET_UP]), "")?;
    let (mut client, name) = (Client::start(scratch)?, "MCP `echo` in a repository, 20 ms between calls");
    compare(name, BARE, Schedule::paced(samples), &mut || client.echo(), &mut || bare_spawn(scratch))
}

pub fn runs(scratch: &Scratch, samples: usize) -> Result<()> {
    let run =
        |scratch: &Scratch| expect_output(scratch.stockade().args(["run", "--", "bash", "-c", "true"]), "");
    let mut bubblewrap = || bubblewrap(scratch);
    let name = "`stockade run -- bash -c true`, live session";
    compare(name, "bubblewrap", Schedule::back_to_back(samples), &mut || run(scratch), &mut bubblewrap)?;

    // Even the state folder is new, so each run starts a keeper and an engine.
    let fresh = RefCell::new(scratch.another()?);
    compare_prepared(
        ("The same, new session in an empty workspace", "bubblewrap"),
        Schedule::paced(samples / 2),
        &mut || scratch.another().map(|next| drop(fresh.replace(next))),
        &mut || run(&fresh.borrow()),
        &mut bubblewrap,
    )
}

pub fn start(scratch: &Scratch, samples: usize) -> Result<()> {
    let listed = || Client::start(scratch).and_then(|mut client| client.list_tools().map(|()| client));
    // Ending a server is no part of starting it.
    let latest = RefCell::new(None);
    compare_prepared(
        ("MCP start to tool list", BARE),
        Schedule::paced(samples / 2),
        &mut || {
            latest.take();
            Ok(())
        },
        &mut || listed().map(|client| drop(latest.replace(Some(client)))),
        &mut || bare_spawn(scratch),
    )?;
    let mut client = listed()?;
    (0..samples).try_for_each(|_| client.echo())?;
    let resident = Process(client.pid()).mebibytes("status", "VmRSS:")?;
    println!("| The idle server's resident memory, after {samples} calls | {resident:.1} MiB | | |");
    Ok(())
}

/// All that precedes a launch: reading the configuration and saved rules, parsing, and judging.
pub fn decision(scratch: &Scratch, samples: usize) -> Result<()> {
    let (workspace, state) = (Some(scratch.workspace()), Some(scratch.workspace().with_file_name("state")));
    let toolbox = Toolbox::new(Options { workspace, state, ..Options::default() })?;
    let script = Program::Script("cd src && RUST_LOG=debug cargo test --workspace 2>&1 | tail -n 40".into());
    let mut decide = || {
        let approval_wait = ApprovalWait { time: Duration::ZERO, control: None };
        let outcome = authorize(&toolbox, Request::new(script.clone(), scratch.workspace()), approval_wait)?;
        ensure!(matches!(outcome, Authorization::Cleared(_)), "{outcome:?}");
        Ok(())
    };
    let schedule = Schedule::back_to_back(samples);
    compare("Deciding a three-command script", BARE, schedule, &mut decide, &mut || bare_spawn(scratch))
}

pub fn prompt(scratch: &Scratch, samples: usize) -> Result<()> {
    let mut client = Client::start(scratch)?;
    let job_id =
        client.expect("exec_command", json!({"cmd": "python3 -q", "tty": true}), ">>> ")?["job_id"].take();
    let mut round_trip = || {
        let result =
            client.expect("write_stdin", json!({"job_id": job_id, "chars": "6 * 7\n"}), "\n42\n>>> ")?;
        ensure!(result["waiting_for_input"] == true, "{result}");
        Ok(())
    };
    let schedule = Schedule::back_to_back(samples);
    compare("Python prompt round trip through MCP", BARE, schedule, &mut round_trip, &mut || {
        bare_spawn(scratch)
    })?;
    client.expect("stop_command", json!({"job_id": job_id}), "canceled").map(drop)
}
