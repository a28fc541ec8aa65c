//! A workspace beside the campaign's first, for one kind of work. After each round it is left with no process.

use std::process::Command;

use serde_json::Value;

use super::processes;
use crate::support::*;

pub const FOLDERS: [&str; 4] = ["forked", "gated", "imaged", "served"];

/// One kind of work that goes on in such a workspace.
pub trait SideWork: Send {
    /// It goes as far as the faults let it.
    fn step(&mut self);

    /// With the faults over, holds Stockade to what it has acknowledged, and clears up.
    fn audit(&mut self);

    /// What the steps are called, how many were begun, and how many got to their end.
    fn tally(&self) -> (&'static str, u64, u64);
}

pub struct Side<'a> {
    pub scratch: &'a Scratch,
    folder: &'static str,
    /// The session that stands in for `default`, so that the campaign's own is the only one of that name.
    pub own: &'static str,
}

impl<'a> Side<'a> {
    pub fn new(scratch: &'a Scratch, folder: &'static str, own: &'static str) -> Self {
        assert!(FOLDERS.contains(&folder));
        std::fs::create_dir(scratch.path(folder)).unwrap();
        Self { scratch, folder, own }
    }

    pub fn command(&self, session: &str) -> Command {
        self.scratch.stockade(&["-C", &format!("../{}", self.folder), "--json", "--session", session])
    }

    /// `None` unless it succeeded.
    pub fn run(&self, session: &str, arguments: &[&str]) -> Option<Value> {
        result_of(self.command(session).args(arguments)).ok()
    }

    /// For when the faults are over.
    #[track_caller]
    pub fn run_calmly(&self, session: &str, arguments: &[&str]) -> Value {
        result_of(self.command(session).args(arguments)).unwrap()
    }

    /// All but its own.
    pub fn sessions(&self) -> Vec<String> {
        let listed = self.run_calmly(self.own, &["sessions"]);
        let names = listed["sessions"].as_array().unwrap().iter().map(|each| (&each["name"]).text());
        names.filter(|name| name != self.own).collect()
    }

    /// Drops every session, since a keeper, a gate or an engine would count as a leak.
    pub fn close(&self) {
        let sessions = self.sessions();
        let sessions = Vec::from_iter(sessions.iter().map(String::as_str));
        self.run_calmly(self.own, &[&["drop", "--force", self.own], &sessions[..]].concat());
        // An engine that started on a full disk has no pid file.
        let workspace = format!("/{}\0", self.folder);
        processes::all()
            .iter()
            .filter(|process| process.name == "stockade-engine" && process.command_line.contains(&workspace))
            .for_each(|engine| self.scratch.kill(engine.pid.as_raw_pid()));
    }
}

/// The error is all that it printed.
pub fn result_of(command: &mut Command) -> Result<Value, String> {
    let output = command.output().unwrap();
    assert!(!(&output.stderr).text().contains("panicked"), "{output:?}");
    let result = serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success());
    result.ok_or_else(|| format!("{command:?}: {output:?}"))
}
