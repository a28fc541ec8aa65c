//! What `allow --denied` takes from a denied job.

use stockade_api::{Backend, ErrorCode, Refusal, Status};
use stockade_jobs::Job;
use stockade_journal::list_jobs;
use stockade_output::plain_ends;
use stockade_policy::{Config, Denials, Host, NetRule, Permission};

use super::registries::configured_mirrors;
use crate::host::Toolbox;
use crate::report::without_output;

/// How many of the latest finished jobs are searched.
const RECENT_JOBS: usize = 100;
/// Of each end of each stream.
const SCANNED: u64 = 16 << 10;

#[derive(Debug)]
pub struct JobDenial {
    pub job_id: u64,
    pub command: String,
    /// What Stockade saw itself, or what the user's own settings name as a registry.
    pub certain: Vec<String>,
    /// The same hosts, at the ports that the user's settings give.
    pub companions: Vec<String>,
    /// Only the job's output speaks for these, and a command can print anything.
    pub guessed: Vec<String>,
}

pub fn latest_denial(toolbox: &Toolbox) -> Result<JobDenial, Refusal> {
    let (config, mirrors) = (toolbox.config()?, configured_mirrors(toolbox));
    for (id, _) in list_jobs(&toolbox.session()?, RECENT_JOBS)?.jobs.into_iter().rev() {
        // It may have been pruned since it was listed.
        let Ok(mut job) = toolbox.job(id) else { continue };
        if let Some(denial) = read_denial(toolbox, &mut job, &config, &mirrors)? {
            return Ok(denial);
        }
    }
    let message = format!(
        "Nothing was saved: no recent job of the session {} was denied a permission. Name another with --session, \
         or the permission itself, as in `stockade allow net:example.com`.",
        toolbox.session_name()
    );
    Err(Refusal::new(ErrorCode::NotFound, message))
}

/// `None` if the job was denied nothing.
pub fn denial_of(toolbox: &Toolbox, job: &mut Job) -> Result<Option<JobDenial>, Refusal> {
    read_denial(toolbox, job, &toolbox.config()?, &configured_mirrors(toolbox))
}

fn read_denial(
    toolbox: &Toolbox,
    job: &mut Job,
    config: &Config,
    mirrors: &[NetRule],
) -> Result<Option<JobDenial>, Refusal> {
    let denials = Denials::new(&config.deny, toolbox.workspace(), toolbox.home());
    job.review();
    let mut state = without_output(job, Vec::new()).job;
    let missed = missed_mirrors(job, mirrors, config);
    state.denied.extend(missed.iter().filter(|mirror| !denials.forbid(mirror)).map(ToString::to_string));
    let Some(record) = job.record().ok().filter(|_| !state.denied.is_empty()) else { return Ok(None) };
    let (certain, companions, guessed) = Default::default();
    let denial =
        JobDenial { job_id: job.id(), command: record.command.clone(), certain, companions, guessed };
    denial.with(&denials, mirrors, &state.denied, &state.denied_seen).map(Some)
}

/// An address needs no lookup, so the sandbox does not see that it was tried. A job that fails and names it has.
fn missed_mirrors(job: &Job, mirrors: &[NetRule], config: &Config) -> Vec<Permission> {
    let Ok(record) = job.record() else { return Vec::new() };
    let is_closed = |mirror: &&NetRule| {
        let permission = Permission::Net((*mirror).clone());
        matches!(mirror.host, Host::Address(_) | Host::Localhost)
            && !config.allow.iter().chain(&record.grant.permissions).any(|held| *held == permission)
    };
    let closed: Vec<&NetRule> = mirrors.iter().filter(is_closed).collect();
    if closed.is_empty() || record.status() != Status::Failed || record.sandbox.backend != Backend::Namespaces
    {
        return Vec::new();
    }
    let output: String = job.logs().iter().flatten().flat_map(|log| plain_ends(log, SCANNED)).collect();
    let output = output.replace("127.0.0.1", "localhost");
    let is_named = |mirror: &&NetRule| output.contains(&format!("{mirror}/"));
    closed.into_iter().filter(is_named).cloned().map(Permission::Net).collect()
}

impl JobDenial {
    fn with(
        mut self,
        denials: &Denials,
        mirrors: &[NetRule],
        denied: &[String],
        seen: &[String],
    ) -> Result<Self, Refusal> {
        let mut following = Vec::new();
        for text in denied {
            match &text.parse()? {
                Permission::Net(rule) if seen.contains(text) || mirrors.contains(rule) => {
                    if !self.certain.contains(text) {
                        self.certain.push(text.clone());
                    }
                    // A refused lookup does not tell the port.
                    following.extend(mirrors.iter().filter(|mirror| mirror.host == rule.host).cloned());
                }
                _ => self.guessed.push(text.clone()),
            }
        }
        for permission in following.into_iter().map(Permission::Net).filter(|each| !denials.forbid(each)) {
            let text = permission.to_string();
            if !self.certain.contains(&text) && !self.companions.contains(&text) {
                self.companions.push(text);
            }
        }
        Ok(self)
    }
}
