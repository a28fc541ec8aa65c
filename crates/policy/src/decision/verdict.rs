//! Judges a request, and says what follows from that.

use std::path::Path;

use stockade_api::Refusal;
use stockade_shell::Script;

use super::access::{Clearance, Grant};
use super::borrowing::Surroundings;
use super::judge::{Judge, show};
use super::paths::PathResolver;
use super::risk::Risk;
use super::{access, borrowing, traits};
use crate::config::{Approvals, Config};
use crate::permission::Permission;
use crate::request::{Program, Request};
use crate::rule::{Decision, Rule};

const MAX_REASONS: usize = 20;

#[derive(Debug, Clone)]
pub struct Verdict {
    decision: Decision,
    pub risk: Risk,
    /// Those that made the decision come first.
    pub reasons: Vec<String>,
    pub request: Request,
    pub config: Config,
    /// What it will have if it runs.
    pub grant: Grant,
    /// Those of the grant's permissions that no rule gives.
    pub to_approve: Vec<Permission>,
    /// Whether it would still ask if it had them.
    pub asks_for_more: bool,
    /// Those of the reasons that are about what an earlier command has left, in full.
    pub steering: Vec<String>,
    script: Script,
}

pub fn decide(
    request: Request,
    config: Config,
    workspace: &Path,
    home: Option<&Path>,
    host: &dyn Surroundings,
) -> Result<Verdict, Refusal> {
    request.validate()?;
    let script = match &request.program {
        Program::Script(text) => Script::parse(text, request.folder()),
        Program::Argv(argv) => {
            Script::of_argv(argv.iter().map(|word| word.to_string_lossy().into()), request.folder())
        }
    };
    let resolver = PathResolver::new(workspace, home);
    let wanted = Grant::wanted(&request, &config, resolver, host)?;
    let mut judge = Judge {
        request: &request,
        config: &config,
        script: &script,
        resolver,
        findings: Vec::new(),
        to_approve: Vec::new(),
    };
    let grant = judge.weigh_grants(wanted, host);
    let steering = judge.weigh_steering(&grant, host);
    judge.apply_restrictions();
    let is_destructive = judge.apply_built_ins(&grant);
    let Judge { mut findings, to_approve, .. } = judge;
    let objections = findings.iter().filter(|(decision, _)| *decision != Decision::Allow).count();
    let asks_for_more = objections > to_approve.len();
    access::check_workdir(&request, &grant.widen(config.clone()), resolver, host)?;

    findings.sort_by_key(|(decision, _)| std::cmp::Reverse(*decision));
    findings.dedup();
    let mut decision = findings.first().map_or(Decision::Allow, |(decision, _)| *decision);
    let mut reasons: Vec<String> = findings.into_iter().take(MAX_REASONS).map(|(_, reason)| reason).collect();
    if decision == Decision::Ask && config.approvals == Approvals::Never {
        decision = Decision::Deny;
        reasons.push(r#"nobody can be asked, since approvals = "never""#.into());
    }
    let writes = script.redirections.iter().any(|each| each.writes && each.target.text != "/dev/null");
    let only_reads = script.doubt.is_none() && !writes && script.commands.iter().all(traits::only_reads);
    let risk = match is_destructive {
        true => Risk::Destructive,
        false if only_reads && grant.is_empty() => Risk::Routine,
        false => Risk::Elevated,
    };
    Ok(Verdict {
        decision,
        risk,
        reasons,
        request,
        config,
        grant,
        to_approve,
        asks_for_more,
        steering,
        script,
    })
}

impl Verdict {
    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// Each simple command that was found, wrappers before what they start.
    pub fn commands(&self) -> Vec<String> {
        self.script.commands.iter().map(show).collect()
    }

    pub fn is_understood(&self) -> bool {
        self.script.doubt.is_none()
    }

    pub fn needs_network(&self) -> bool {
        self.script.commands.iter().any(traits::needs_network)
    }

    /// The rule that would let this very command run again, or why there can be none.
    pub fn narrowest_rule(&self, host: &dyn Surroundings) -> Result<Rule, String> {
        if let Some(command) =
            borrowing::substantial(&self.script).find(|command| traits::is_interpreter(command))
        {
            return Err(format!("`{:.80}` is a shell or an interpreter", command.program()));
        }
        if let Some(obstacle) = borrowing::borrower(&self.request, &self.script, host) {
            return Err(obstacle);
        }
        if self.request.has_input() {
            return Err("the command is given input".into());
        }
        // Saved rules are read as the configuration's are.
        let is_misread = |held: &&Permission| held.to_string().parse().as_ref() != Ok(*held);
        if let Some(permission) = self.grant.permissions.iter().find(is_misread) {
            return Err(format!("a rule cannot name {:.200}", permission.to_string()));
        }
        match borrowing::substantial(&self.script).collect::<Vec<_>>()[..] {
            [command] if command.words.iter().all(|word| word.is_fixed()) => Ok(Rule {
                prefix: command.words.iter().map(|word| word.text.clone()).collect(),
                decision: Decision::Allow,
                permissions: self.grant.permissions.clone(),
                escalate: self.grant.escalate,
                reason: None,
                folder: Some(command.folders.certain().ok_or("its folder cannot be told")?.into()),
                is_exact: true,
            }),
            [_] => Err("the command holds a pattern".into()),
            _ => Err("the script is not a single command".into()),
        }
    }

    /// `None` unless the policy allows it without asking.
    pub fn clear(self) -> Option<Clearance> {
        (self.decision == Decision::Allow).then(|| self.into_clearance())
    }

    /// `None` unless the policy leaves it to a person.
    pub fn clear_by_approval(mut self, approval_id: &str, covers_input: bool) -> Option<Clearance> {
        (self.grant.approval_id, self.grant.covers_input) = (Some(approval_id.into()), covers_input);
        (self.decision == Decision::Ask).then(|| self.into_clearance())
    }

    fn into_clearance(self) -> Clearance {
        let Self { request, config, grant, risk, .. } = self;
        Clearance { request, configured_mode: config.mode, config: grant.widen(config), grant, risk }
    }
}
