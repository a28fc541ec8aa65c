//! What is recorded of how a job ended.

use std::io;

use serde_bytes::ByteBuf;
use stockade_guards::{Guards, Wake};
use stockade_journal::{Limit, Outcome, Status, contexts, masker};
use stockade_output::Log;
use stockade_sandbox::{Exit, Layout};

use super::denials::{self, Evidence};
use super::lifecycle::Reason;
use super::limits::{Watchdog, failed_at_file_size, open_files_note};
use super::running::Running;
use super::{audit, other_tables, shell, withheld};
use crate::protocol::Update;

const MAX_LEFT_RUNNING: usize = 10;
const NOT_FOUND: i32 = 127;
const REAPER_KILLED: &str = "Something killed the job's reaper (stockade-reaper), as `kill -9 -1` in any job of the session \
    does. That ends all of the job's processes.";

impl Running<'_, '_> {
    /// Stores the output so far, then the record that vouches for it, then tells everyone.
    pub fn publish(&mut self) {
        self.drain_output();
        self.give_back_strays();
        // Beside a job that runs for hours, it is more likely the user or the client who made a file.
        let is_awaited = !self.plan.background && (self.plan.attended || self.plan.terminal.is_none());
        self.review_guards(is_awaited && self.record.outcome.is_none());
        if self.record.outcome.is_none() {
            let report = shell::read_report(self.sandbox.mailbox());
            let outcome = self.outcome(&report);
            if !self.is_deleted {
                self.lasting_notes.extend(self.save_context(&report, &outcome).err());
                let logged = audit::outcome(self.setting.session, &self.plan, &outcome, self.job.folder.id);
                self.note_failure("The audit log lacks this job's outcome", logged);
            }
            // A change of access brings a new sandbox, and a command that misses a process mostly fails.
            if self.is_first || outcome.status == Status::Failed {
                self.lasting_notes.extend(other_tables::note(self.setting));
            }
            self.record.outcome = Some(outcome);
        }
        self.record.left_running.clear();
        self.record.produced_so_far = (!self.lifecycle.is_empty()).then(|| self.output.log.produced());
        if self.lifecycle.is_empty() {
            self.table_lock = None;
            self.record.produced = Some(self.output.log.produced());
            self.record.left_running_ended = self.lifecycle.leftovers_ended.and_then(Reason::status);
        } else {
            let processes = self.sandbox.processes();
            let named = processes
                .iter()
                .take(MAX_LEFT_RUNNING)
                .map(|process| self.masker.mask(&shell::describe(process.command_line())));
            self.record.left_running.extend(named);
        }
        if let Some(terminal) = self.terminal.as_ref().filter(|_| self.lifecycle.is_empty()) {
            self.clients.redraw(&terminal.emulator);
        }
        if self.is_deleted {
            self.annotate();
        } else {
            self.store();
        }
        if let Some(whole) = self.final_output() {
            let update = Update::WholeOutput(whole.map(ByteBuf::from));
            self.clients
                .0
                .iter_mut()
                .filter(|client| client.is_launcher)
                .for_each(|client| client.queue(&update));
        }
        self.clients.announce(&self.record);
    }

    pub fn review_guards(&mut self, is_awaited: bool) {
        // Whatever told of the job's end has told of the mounts too.
        self.attend_guards(if self.lifecycle.is_empty() { Wake::Files } else { Wake::Call });
        self.guards.iter_mut().for_each(|guards| guards.review(self.sandbox, is_awaited));
    }

    fn final_output(&self) -> Option<[&[u8]; 2]> {
        self.output.log.whole().filter(|_| self.lifecycle.is_empty())
    }

    fn store(&mut self) {
        if let Some(terminal) = self.terminal.as_ref().filter(|_| self.lifecycle.is_empty()) {
            let saved = self.job.folder.save_screen(&terminal.emulator.screen(), self.job.is_durable());
            self.note_failure("The terminal's last screen could not be stored", saved);
        }
        (self.record.unsynced_in_boot, self.record.missing_bytes) =
            (None, self.output.log.missing().try_into().ok());
        if !(self.job.is_durable() && self.sync_output()) {
            self.record.unsynced_in_boot = Some(stockade_disk::boot_id().unwrap_or_default().into());
        }
        self.annotate();
        let saved = self.job.save(&self.record);
        self.note_failure(
            "The job's record is not safely stored, so later calls may report it as unknown",
            saved,
        );
    }

    /// Returns whether it has worked.
    pub fn sync_output(&mut self) -> bool {
        let synced = self.output.log.sync();
        let is_synced = synced.is_ok();
        self.note_failure("The output could not be synced, so a power cut may lose it", synced);
        is_synced
    }

    /// Puts a failure that the job can go on after in its results, and in the log.
    pub fn note_failure(&mut self, what: &str, result: io::Result<()>) {
        let Err(error) = result else { return };
        let note = format!("{what}: {:.300}.", error.to_string());
        self.setting.session.log(format_args!("job {}: {note}", self.job.folder.id));
        if !self.lasting_notes.contains(&note) {
            self.record.notes.push(note.clone());
            self.lasting_notes.push(note);
        }
    }

    /// Brings the record's notes and denials up to date. At the job's end this also closes its network.
    pub fn annotate(&mut self) {
        self.record.notes = self.notes();
        let layout = self.setting.layout();
        if layout.is_none() && self.plan.withheld.is_empty() {
            return;
        }
        let logs = self.final_output().map(Log::whole).or_else(|| self.job.folder.logs(&self.record).ok());
        let output = denials::scanned(logs.as_ref().map_or(&[], |logs| logs));
        match layout {
            Some(layout) => self.add_denials(layout, &output),
            None => self.record.denied.clear(),
        }
        self.add_withheld(&output);
    }

    fn has_failed(&self) -> bool {
        let exit_code = self.record.outcome.as_ref().and_then(|outcome| outcome.exit_code);
        exit_code.is_some_and(|code| code != 0 && code != NOT_FOUND)
    }

    fn add_withheld(&mut self, output: &str) {
        let missed = withheld::mentioned(&self.plan.withheld, [&self.command_text, output]);
        let is_explained = !(missed.notes.is_empty()
            && self.record.denied.is_empty()
            && self.record.likely_denied.is_none());
        self.record.notes.extend(missed.notes);
        if self.has_failed() {
            self.record.denied.extend(missed.permissions);
            self.record.denied.truncate(denials::MAX_DENIED);
            // A person's own command fails as it would in their shell, with no remark.
            if !is_explained && !self.plan.attended {
                self.record.notes.extend(withheld::reminder(&self.plan.withheld));
            }
        }
    }

    fn add_denials(&mut self, layout: &Layout, output: &str) {
        let is_over = self.lifecycle.is_empty();
        let findings =
            self.network.as_mut().map(|network| network.findings(is_over).clone()).unwrap_or_default();
        let guarded = self.guards.as_deref().map(Guards::findings);
        let evidence = Evidence {
            layout,
            plan: &self.plan,
            command: &self.command_text,
            findings: &findings,
            refused_writes: guarded.map_or(&[], |guarded| &guarded.denied_writes),
            has_failed: self.has_failed(),
        };
        let denials = denials::find(&evidence, output);

        let of_guards = guarded.into_iter().flat_map(|guarded| guarded.notes.clone());
        let is_moot = denials.denied.iter().any(|denied| self.plan.mode.rules_out(denied));
        let is_moot = is_moot.then(|| {
            "In read-only mode no write: permission applies, and only the user can change the mode.".into()
        });
        self.record.notes.extend(
            findings.notes.into_iter().chain(of_guards).chain(is_moot).map(|note| self.masker.mask(&note)),
        );
        // A name is lower-cased on its way here, where masking would not know it.
        let values = self.plan.secrets.iter().map(|(_, value)| value);
        let secrets: Vec<String> = values
            .chain(self.plan.withheld.iter().filter_map(|each| each.masked.as_ref()))
            .map(|value| value.to_string_lossy().trim().to_lowercase())
            .collect();
        let is_safe = |denied: &String| {
            !secrets.iter().any(|secret| !secret.is_empty() && denied.to_lowercase().contains(secret))
        };
        self.record.denied = denials.denied.into_iter().filter(is_safe).collect();
        self.record.denied_seen = denials.seen.into_iter().filter(is_safe).collect();
        self.record.likely_denied = denials.likely;
    }

    fn outcome(&self, report: &[u8]) -> Outcome {
        let Some((exit, elapsed)) = self.lifecycle.exit else {
            return self.outcome_without_exit();
        };
        let mut outcome =
            Outcome { wall_ms: Some(elapsed.as_millis() as u64), ..Outcome::new(Status::Failed) };
        match exit {
            Exit::Code(code) => {
                let (code, pipeline) =
                    shell::resolve(report, code, self.plan.pipefail, self.sandbox.mailbox());
                (outcome.exit_code, outcome.pipeline) = (Some(code), pipeline);
            }
            Exit::Signal(signal) => outcome.signal = Some(signal),
        }
        let reason = self.lifecycle.cut_short.or_else(|| self.limit_met(&outcome).map(Reason::Limit));
        if let Some(Reason::Limit(limit)) = reason {
            outcome.limit = Some(limit);
        }
        let by_itself = if outcome.exit_code == Some(0) { Status::Completed } else { Status::Failed };
        Outcome { status: reason.and_then(Reason::status).unwrap_or(by_itself), ..outcome }
    }

    /// The reaper has died before it could tell. If it was we who ended the job, that much is known.
    fn outcome_without_exit(&self) -> Outcome {
        let reason = self.lifecycle.cut_short;
        let limit = if let Some(Reason::Limit(limit)) = reason { Some(limit) } else { None };
        Outcome { limit, ..Outcome::new(reason.and_then(Reason::status).unwrap_or(Status::Unknown)) }
    }

    /// A limit that took effect although the command ended before we could end it.
    fn limit_met(&self, outcome: &Outcome) -> Option<Limit> {
        let in_leftovers = match self.lifecycle.leftovers_ended {
            Some(Reason::Limit(limit)) => Some(limit),
            _ => None,
        };
        let file_size = failed_at_file_size(&self.plan.limits, outcome, &self.output.last_words);
        (self.watchdog.as_ref().and_then(Watchdog::enforced))
            .or(self.output.overflowed.then_some(Limit::Output))
            .or(in_leftovers)
            .or(file_size.then_some(Limit::FileSize))
    }

    fn save_context(&self, report: &[u8], outcome: &Outcome) -> Result<(), String> {
        // A background job ends at a time of its own, when nobody expects the folder to move.
        let Some(plan) = self.plan.context.as_ref().filter(|_| !self.plan.background) else { return Ok(()) };
        let left = match outcome.status {
            // A script that has a withheld value got it from a file, as with `source .env`, and may keep it.
            Status::Completed | Status::Failed => {
                shell::left_by(report, plan, &masker(&self.plan.secrets, &[]))
            }
            _ => Err("the command did not run to its end"),
        };
        left.map_err(String::from)
            .and_then(|context| {
                contexts::save(self.setting.session, &context, plan.mode, self.context_at_start.as_deref())
                    .map_err(|error| error.to_string())
            })
            .map_err(|cause| format!("The context was left as it was: {cause}."))
    }

    fn notes(&self) -> Vec<String> {
        let lost = self
            .output
            .log
            .lost()
            .map(|(bytes, cause)| format!("{bytes} bytes of output were lost: {cause}."));
        let unknown = (self.record.status() == Status::Unknown).then(|| {
            "The job's reaper was killed, so how the command ended is not known. Its processes are gone."
                .into()
        });
        let was_cut_off = self.sandbox.was_reaper_killed() && self.lifecycle.is_empty();
        let unknown = unknown.or(was_cut_off.then(|| REAPER_KILLED.into()));
        let enforced = self.watchdog.as_ref().and_then(Watchdog::enforced);
        let enforced = enforced.filter(|_| self.record.status() != Status::LimitExceeded).map(Reason::Limit);
        // They have not ended before they are gone.
        let leftovers =
            self.lifecycle.leftovers_ended.filter(|_| self.lifecycle.is_empty()).or(enforced).map(|reason| {
                let how = match reason {
                    Reason::Timeout => "ended when the job's lifetime ran out".into(),
                    Reason::Stopped => "stopped".into(),
                    Reason::Limit(limit) => format!("ended at the {limit} limit"),
                    Reason::Leftovers => "ended with it".into(),
                };
                format!("The processes that outlived the command were {how}.")
            });
        let open_files = open_files_note(&self.plan.limits, &self.output.last_words);
        let deleted =
            self.is_deleted.then(|| "The job was stopped because its state folder was deleted.".into());
        let present = [lost, unknown, leftovers, open_files, deleted].into_iter().flatten();
        present.chain(self.lasting_notes.iter().cloned()).collect()
    }
}
