use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::bail;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use stockade_api::Stream;
use stockade_toolbox::{Delivery, Job, Toolbox, Wake};

use super::allow::SavingHint;
use super::wait::conclude;
use crate::cli::print::warn;
use crate::cli::streams::write;
use crate::cli::terminal::Console;

/// Ctrl-], as in telnet.
const DETACH_KEY: u8 = 0x1d;
const ENTER_SCREEN: &str = "\x1b[?1049h";
/// Undoes every mode that drawing a job's screen can set: colours, cursor, keypad, paste and mouse.
const LEAVE_SCREEN: &str = "\x1b[m\x1b[?25h\x1b[0 q\x1b[?1l\x1b>\x1b[?2004l\x1b[?9l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1005l\x1b[?1006l\x1b[?1049l";

pub fn attach(toolbox: &Toolbox, id: u64) -> anyhow::Result<u8> {
    let mut job = toolbox.job(id)?;
    if !job.is_live() {
        bail!("job {id} has ended. `{} logs {id}` prints its output", toolbox.command());
    }
    if job.record().is_ok_and(|record| record.terminal.is_none()) {
        bail!(
            "job {id} has no terminal: it was started without `tty`. `{} logs -f {id}` follows its output",
            toolbox.command()
        );
    }
    let Some(mut console) = Console::open().filter(|_| io::stdout().is_terminal()) else {
        bail!("attach needs a terminal, and must run in its foreground");
    };
    let told_to_leave = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&told_to_leave))?;
        console.wake_on(signal)?;
    }
    warn(format_args!("attaching to job {id}; Ctrl-] detaches"));
    // Echo goes off first, so that nothing typed from here on shows unless the job echoes it.
    console.enter_raw_mode()?;
    match job.attach(console.size()) {
        Delivery::Accepted => {}
        Delivery::Occupied => bail!("someone else is at the terminal of job {id}. They must detach first"),
        _ => bail!("job {id} has ended, or its supervisor does not answer"),
    }

    write(Stream::Stdout, ENTER_SCREEN.as_bytes())?;
    let relayed = relay(&mut job, &mut console, &told_to_leave);
    let _ = write(Stream::Stdout, LEAVE_SCREEN.as_bytes());
    drop(console);
    relayed?;
    if job.is_live() {
        warn(format_args!("detached; job {id} runs on"));
        return Ok(0);
    }
    // Leaving the alternate screen took the job's last words with it.
    if let Some(terminal) = job.terminal().filter(|terminal| !terminal.screen.text.trim().is_empty()) {
        write(Stream::Stdout, terminal.screen.text.as_bytes())?;
    }
    conclude(&mut job, Default::default(), SavingHint::Plain(toolbox), false)
        .map(|result| crate::cli::exit::of_job(&result))
}

fn relay(job: &mut Job, console: &mut Console, told_to_leave: &AtomicBool) -> io::Result<()> {
    while job.is_live() && !console.is_hung_up() && !told_to_leave.load(Ordering::SeqCst) {
        if let Wake::Chunk(_, drawing) = job.wait(None, Some(console.as_fd())) {
            write(Stream::Stdout, &drawing)?;
        }
        let keys = console.take_input(job);
        let detach_at = keys.iter().position(|&key| key == DETACH_KEY);
        if let keys @ [_, ..] = &keys[..detach_at.unwrap_or(keys.len())] {
            job.press(keys);
        }
        if detach_at.is_some() {
            break;
        }
    }
    Ok(())
}
