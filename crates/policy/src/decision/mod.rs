//! Whether a request runs, asks a person first, or is refused.

mod access;
mod borrowing;
mod dangers;
mod rule;
#[cfg(test)]
pub(crate) mod tests;
mod traits;

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use stockade_shell::{Command, Script};

use crate::{Approvals, Config, Mode, Permission, Program, Refusal, Request, expand, normalize};
pub use access::{Clearance, Grant};
pub use borrowing::Surroundings;
use dangers::{Danger, Places, Reach};
pub use rule::Rule;

const MAX_REASONS: usize = 20;

/// From the most lenient to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

/// How much a command could change, going by its text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Risk {
    /// It only reads.
    Routine,
    /// It may write, asks for more access, or is not understood.
    Elevated,
    /// It destroys something that undo does not cover.
    Destructive,
}

impl fmt::Display for Decision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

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
    let places = Places { workspace, home };
    let wanted = Grant::wanted(&request, &config, places)?;
    let script = match &request.program {
        Program::Script(text) => Script::parse(text, request.folder()),
        Program::Argv(argv) => {
            Script::of_argv(argv.iter().map(|word| word.to_string_lossy().into()), request.folder())
        }
    };
    let mut judge =
        Judge { request: &request, config: &config, script: &script, places, findings: Vec::new() };
    let grant = judge.weigh_grants(wanted, host);
    judge.apply_restrictions();
    let is_destructive = judge.apply_built_ins(&grant);
    let mut findings = judge.findings;
    access::check_workdir(&request, &grant.widen(config.clone()), places)?;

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
    Ok(Verdict { decision, risk, reasons, request, config, grant, script })
}

struct Judge<'a> {
    request: &'a Request,
    config: &'a Config,
    script: &'a Script,
    places: Places<'a>,
    findings: Vec<(Decision, String)>,
}

impl<'a> Judge<'a> {
    fn rules_for(&self, command: &'a Command) -> impl Iterator<Item = &'a Rule> + Clone + use<'a> {
        // Whoever saved a rule has not seen this input.
        let has_input = self.request.has_input();
        let all = self
            .config
            .rules
            .iter()
            .filter(move |rule| rule.matches(command) && !(rule.is_exact && has_input));
        // Whoever saved a rule was answering the very question that `ask` puts.
        let is_answered = self.script.doubt.is_none() && all.clone().any(|rule| rule.is_exact);
        all.filter(move |rule| !(is_answered && rule.decision == Decision::Ask))
    }

    fn apply_restrictions(&mut self) {
        for command in &self.script.commands {
            for rule in self.rules_for(command).filter(|rule| rule.decision != Decision::Allow) {
                let verb = if rule.decision == Decision::Ask { "asks first" } else { "forbids it" };
                self.findings.push((rule.decision, format!("{rule} {verb}")));
            }
        }
    }

    /// Returns all that the job is to have: what it wants, and what its rules carry.
    fn weigh_grants(&mut self, wanted: Grant, host: &dyn Surroundings) -> Grant {
        let from_rules = self.grant_of_rules(host);
        let place =
            |permission: &Permission| expand(permission.path()?, self.places.workspace, self.places.home);
        let mut permissions = from_rules.as_ref().map(|grant| grant.permissions.clone()).unwrap_or_default();
        for permission in wanted.permissions {
            if !permissions.iter().any(|held| access::is_same(held, &permission, place)) {
                self.findings.push((Decision::Ask, format!("it asks for {permission}")));
                permissions.push(permission);
            }
        }
        let may_escalate =
            self.config.mode == Mode::Workspace && from_rules.as_ref().is_some_and(|grant| grant.escalate);
        if wanted.escalate && !may_escalate {
            self.findings.push((Decision::Ask, "it asks to run outside the sandbox".into()));
        }
        if self.config.approvals == Approvals::Always && from_rules.is_none() {
            self.findings.push((Decision::Ask, r#"no rule allows it, and approvals = "always""#.into()));
        }
        Grant { permissions, ..wanted }
    }

    /// What every command of the script has by a rule. `None` if one has no rule, or the rules do not apply.
    fn grant_of_rules(&mut self, host: &dyn Surroundings) -> Option<Grant> {
        let lenient = |command| self.rules_for(command).filter(|rule| rule.decision != Decision::Deny);
        let first = self
            .script
            .commands
            .iter()
            .flat_map(lenient)
            .find(|rule| rule.decision == Decision::Allow || rule.grants())?;
        let (mut shared, mut obstacle) = (None::<Grant>, None);
        for command in borrowing::substantial(self.script) {
            let program = &command.words[0].text;
            // In another folder, `./deploy.sh` is another program.
            let is_meant = !program.contains('/')
                || program.starts_with('/')
                || command.folders.certain() == Some(self.places.workspace);
            let as_written = |rule: &&Rule| rule.prefix[0] == *program && (is_meant || rule.folder.is_some());
            let rules: Vec<&Rule> = lenient(command).filter(as_written).collect();
            if rules.is_empty() {
                obstacle
                    .get_or_insert_with(|| format!("the script also runs `{:.80}`", command.words[0].text));
            }
            let permissions: Vec<Permission> =
                rules.iter().flat_map(|rule| rule.permissions.clone()).collect();
            let escalate = rules.iter().any(|rule| rule.escalate);
            let shared = shared.get_or_insert_with(|| Grant {
                permissions: permissions.clone(),
                escalate,
                ..Grant::default()
            });
            shared.permissions.retain(|permission| permissions.contains(permission));
            shared.escalate &= escalate;
        }
        let obstacle = obstacle.or_else(|| borrowing::borrower(self.request, self.script, host));
        let remark = match &obstacle {
            Some(obstacle) => format!("{first} gives nothing, because {obstacle}"),
            None => format!("{first} applies"),
        };
        self.findings.push((Decision::Allow, remark));
        shared.filter(|_| obstacle.is_none())
    }

    /// Returns whether any of them knows the script to be destructive.
    fn apply_built_ins(&mut self, grant: &Grant) -> bool {
        let is_confined = self.config.mode != Mode::FullAccess && !grant.escalate;
        let granted =
            self.config.allow.iter().chain(&grant.permissions).filter_map(|permission| match permission {
                Permission::Write(path) => {
                    expand(path, self.places.workspace, self.places.home).map(|path| normalize(&path))
                }
                _ => None,
            });
        let granted: Vec<_> = granted.collect();
        let is_real = |danger: &Danger| match &danger.reach {
            Reach::Workspace | Reach::Remote => true,
            Reach::Outside(path) => !is_confined || granted.iter().any(|granted| path.starts_with(granted)),
            Reach::Host => !is_confined,
        };
        let mut is_destructive = false;
        for command in &self.script.commands {
            let Some(danger) = dangers::of(command, self.places)
                .or_else(|| dangers::of_fed(command, self.script, self.places))
                .filter(is_real)
            else {
                continue;
            };
            is_destructive = true;
            let said = format!("`{:.80}` {}", show(command), danger.effect);
            self.findings.push(match self.rules_for(command).find(|rule| self.overrides(rule, command)) {
                Some(rule) => (Decision::Allow, format!("{said}, which {rule} allows")),
                None if is_confined
                    && self.config.mode == Mode::ReadOnly
                    && danger.reach != Reach::Remote =>
                {
                    (Decision::Allow, format!("{said}, which read-only mode prevents"))
                }
                None => (Decision::Ask, said),
            });
        }
        let to_disk =
            self.script.redirections.iter().any(|each| each.writes && dangers::is_disk(&each.target.text));
        if to_disk && !is_confined {
            self.findings.push((Decision::Ask, format!("a redirection {}", dangers::DISK.effect)));
        }
        if let Some(doubt) = self.script.doubt {
            let decision =
                if self.script.is_abandoned && !is_confined { Decision::Ask } else { Decision::Allow };
            self.findings.push((decision, format!("the script is not understood: {doubt}")));
        }
        is_destructive || to_disk && !is_confined
    }

    /// A rule for `git push` is not one for a forced push: its prefix must itself name the danger.
    fn overrides(&self, rule: &Rule, command: &Command) -> bool {
        let named = || Command { words: command.words[..rule.prefix.len()].into(), ..command.clone() };
        let is_whole_verb =
            matches!(&rule.prefix[..], [git, verb] if git == "git" && (verb == "clean" || verb == "reset"));
        rule.decision == Decision::Allow
            && self.script.doubt.is_none()
            && (is_whole_verb
                || dangers::of(&named(), self.places)
                    .is_some_and(|named| Some(named) == dangers::of(command, self.places)))
    }
}

fn show(command: &Command) -> String {
    let quoted = command.words.iter().map(|word| {
        match word.is_fixed() && word.text.contains([' ', '\t', '\n', ';', '\'']) {
            true => shlex::try_quote(&word.text).unwrap_or_default(),
            false => (&*word.text).into(),
        }
    });
    quoted.collect::<Vec<_>>().join(" ")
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
