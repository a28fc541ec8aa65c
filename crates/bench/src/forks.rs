//! Forking and merging a large repository, beside `git worktree add` and `cp -a`.

use std::cell::Cell;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::measure::{Schedule, Subject, compare_prepared};
use crate::scratch::Scratch;

const FILES: usize = 30_000;
const CHANGED: usize = 10;
const DEPTH: usize = 100;
const IDLE_FORKS: usize = 1000;
/// Processes stay for a minute after their last call, so this many at a time are given one.
const WOKEN_AT_ONCE: usize = 100;
const WORKTREE: &str = "`git worktree add`";

fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

fn shell(scratch: &Scratch, script: &str) -> Result<()> {
    output(scratch.command("bash").args(["-ec", script])).map(drop)
}

fn stockade(scratch: &Scratch, session: &str, arguments: &[&str]) -> Result<String> {
    output(scratch.stockade().args(["--session", session]).args(arguments))
}

/// Of 4 KiB each, all committed and packed.
fn fill(scratch: &Scratch, files: usize) -> Result<()> {
    crate::files::fill(scratch, files, 100)?;
    shell(
        scratch,
        "git init -q; git -c core.compression=1 add -A; git -c gc.auto=0 -c user.name=b -c user.email=b@example.com commit -qm all; git repack -adq --window=0; sync",
    )
}

/// A script that adds a line to ten files, in ten folders.
fn change(line: &str) -> String {
    format!(
        "for module in $(seq {CHANGED}); do echo '{line}' >>part0/module$module/file${{module}}00.rs; done"
    )
}

/// Returns once a command has run in the new fork, and has found the latest change there.
fn fork(scratch: &Scratch, parent: &str, name: &str, expected: &str) -> Result<()> {
    stockade(scratch, parent, &["fork", name])?;
    let last = stockade(scratch, name, &["run", "--", "tail", "-1", "part0/module1/file100.rs"])?;
    ensure!(last.contains(expected), "{name} has {last}");
    Ok(())
}

/// Each of Stockade's samples follows a `prepare`, and nothing of either side's is left to be written back.
fn beside_worktree(scratch: &Scratch, title: &str, prepare: Subject<'_>, ours: Subject<'_>) -> Result<()> {
    prepare()?;
    let has_run = Cell::new(false);
    compare_prepared(
        (title, WORKTREE),
        Schedule::long(7),
        &mut || {
            has_run.take().then(&mut *prepare).transpose()?;
            shell(scratch, "sync")
        },
        &mut || ours().map(|()| has_run.set(true)),
        &mut || shell(scratch, r#"git worktree add -q --detach "$(mktemp -dp ..)""#),
    )?;
    shell(scratch, "rm -rf ../tmp.*; git worktree prune")
}

pub fn all(scratch: &Scratch) -> Result<()> {
    fill(scratch, FILES)?;
    first(scratch)?;
    let round = Cell::new(0);
    let next = || format!("round {}.", round.replace(round.get() + 1) + 1);
    let (line, name) = (|| format!("round {}.", round.get()), || format!("fork{}", round.get()));

    fork(scratch, "default", "parent", "compute")?;
    let (mut prepare, mut ours) =
        (|| shell(scratch, &change(&next())), || fork(scratch, "default", &name(), &line()));
    beside_worktree(scratch, "A later fork, after ten files have changed", &mut prepare, &mut ours)?;

    let of_fork = |title: &str, within: &Scratch, parent: &str| {
        let mut prepare = || stockade(within, parent, &["run", "-c", &change(&next())]).map(drop);
        beside_worktree(scratch, title, &mut prepare, &mut || fork(within, parent, &name(), &line()))
    };
    of_fork("A fork of a fork, after ten files have changed in that", scratch, "parent")?;
    let mut deepest = String::from("parent");
    for depth in 2..DEPTH {
        stockade(scratch, &deepest, &["run", "-c", &change(&next())])?;
        fork(scratch, &std::mem::replace(&mut deepest, format!("deep{depth}")), &deepest, &line())?;
    }
    of_fork("The same, 100 deep", scratch, &deepest)?;

    fork(scratch, "default", "merged", "round")?;
    let mut prepare = || stockade(scratch, "merged", &["run", "-c", &change(&next())]).map(drop);
    let mut merge = || {
        let result: Value =
            serde_json::from_str(&stockade(scratch, "default", &["merge", "merged", "--json"])?)?;
        ensure!(result["changes"]["counts"]["modified"] == CHANGED, "{result}");
        Ok(())
    };
    beside_worktree(scratch, "Merging ten files", &mut prepare, &mut merge)?;

    let large = scratch.another()?;
    fill(&large, 10 * FILES)?;
    fork(&large, "default", "parent", "compute")?;
    of_fork("A fork of a fork, in 300,000 files", &large, "parent")
}

fn first(scratch: &Scratch) -> Result<()> {
    let clear = || {
        let _ = scratch.stockade().args(["drop", "first"]).output()?;
        stockade(scratch, "default", &["gc"])?;
        shell(scratch, "sync")
    };
    compare_prepared(
        ("The first fork of 30,000 files", "`cp -a`"),
        Schedule::long(5),
        &mut || clear(),
        &mut || fork(scratch, "default", "first", "compute"),
        &mut || shell(scratch, r#"cp -a . "$(mktemp -dp ..)""#),
    )?;
    shell(scratch, "rm -rf ../tmp.*").and_then(|()| clear())
}

/// Each of them has run a command.
pub fn idle(scratch: &Scratch) -> Result<()> {
    fill(scratch, FILES)?;
    fork(scratch, "default", "first", "compute")?;
    let kibibytes = || {
        let total = output(scratch.command("du").args(["-sk", "../state"]))?;
        total.split('\t').next().context("no total")?.parse::<usize>().map_err(anyhow::Error::from)
    };
    let (before, names) =
        (kibibytes()?, (0..IDLE_FORKS).map(|number| format!("idle{number}")).collect::<Vec<_>>());
    output(scratch.stockade().arg("fork").args(&names))?;
    let unused = (kibibytes()? - before) / IDLE_FORKS;
    let await_fewer = |most: usize| {
        let deadline = Instant::now() + Duration::from_secs(90);
        while scratch.processes().len() > most && Instant::now() < deadline {
            std::thread::sleep(Duration::from_secs(1));
        }
    };
    for batch in names.chunks(WOKEN_AT_ONCE) {
        await_fewer(20 * WOKEN_AT_ONCE);
        batch.iter().try_for_each(|name| stockade(scratch, name, &["run", "--", "true"]).map(drop))?;
    }
    await_fewer(0);
    let (used, left) = ((kibibytes()? - before) / IDLE_FORKS, scratch.processes().len());
    println!(
        "| 1,000 idle forks | {unused} KiB each, {used} KiB once each has run a command, and {left} processes | | |"
    );
    Ok(())
}
