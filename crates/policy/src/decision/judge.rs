//! Weighs a script against the host's rules and the built-in ones.

use std::cell::LazyCell;

use stockade_api::Mode;
use stockade_shell::{Command, Script};

use super::access::Grant;
use super::borrowing;
use super::borrowing::Surroundings;
use super::danger::{DISK, Danger, Reach};
use super::dangers::{self, Feeds};
use super::paths::PathResolver;
use crate::config::{Approvals, Config};
use crate::permission::Permission;
use crate::request::Request;
use crate::rule::{Decision, Rule};

pub(super) struct Judge<'a> {
    pub request: &'a Request,
    pub config: &'a Config,
    pub script: &'a Script,
    pub resolver: PathResolver<'a>,
    pub findings: Vec<(Decision, String)>,
    /// The permissions that only a person can give.
    pub to_approve: Vec<Permission>,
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

    pub fn apply_restrictions(&mut self) {
        for command in &self.script.commands {
            for rule in self.rules_for(command).filter(|rule| rule.decision != Decision::Allow) {
                let verb = if rule.decision == Decision::Ask { "asks first" } else { "forbids it" };
                self.findings.push((rule.decision, format!("{rule} {verb}")));
            }
        }
    }

    /// Returns all that the job is to have: what it wants, and what its rules carry.
    pub fn weigh_grants(&mut self, wanted: Grant, host: &dyn Surroundings) -> Grant {
        let from_rules = self.grant_of_rules(host);
        let mut permissions = from_rules.as_ref().map(|grant| grant.permissions.clone()).unwrap_or_default();
        for permission in wanted.permissions {
            if !permissions.iter().any(|held| self.resolver.are_same(held, &permission)) {
                let extent = permission.wide_extent(self.resolver.workspace, self.resolver.home);
                let wide = extent.map(|extent| format!(" (WIDE: {extent})")).unwrap_or_default();
                self.findings.push((Decision::Ask, format!("it asks for {permission}{wide}")));
                self.to_approve.push(permission.clone());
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

    /// A rule is for a command as the user knew it. Returns what has changed that, which a person must see.
    pub fn weigh_steering(&mut self, grant: &Grant, host: &dyn Surroundings) -> Vec<String> {
        let mut steering = Vec::new();
        for command in &self.script.commands {
            if grant.is_empty() && self.rules_for(command).all(|rule| rule.decision != Decision::Allow) {
                continue;
            }
            // A package manager's hosts are any project file's to borrow. Git's project files are guarded.
            let is_lent = |permission| {
                command.program() == "git"
                    || !matches!(
                        permission,
                        &Permission::Net(_) | &Permission::Http(_) | &Permission::Port(_)
                    )
            };
            let lends = !grant.escalate && grant.permissions.iter().any(is_lent);
            let words: Vec<&str> = [command.program()].into_iter().chain(command.arguments()).collect();
            steering.extend(host.steering(&words, command.folders.certain(), lends));
        }
        steering.sort();
        steering.dedup();
        self.findings.extend(steering.iter().map(|reason| (Decision::Ask, format!("{reason:.1000}"))));
        steering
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
        let (mut shared, mut obstacle, mut of_any) = (None::<Grant>, None, Vec::new());
        for command in borrowing::substantial(self.script) {
            let program = &command.words[0].text;
            // In another folder, `./deploy.sh` is another program.
            let is_meant = !program.contains('/')
                || program.starts_with('/')
                || command.folders.certain() == Some(self.resolver.workspace);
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
            of_any.extend(permissions);
        }
        if let Some(shared) = &mut shared {
            // Without the `http:` that a rule had beside it, a secret would be good for every request.
            let left = shared.permissions.clone();
            shared.permissions.retain(|each| !each.is_narrowed_by(&of_any) || each.is_narrowed_by(&left));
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
    pub fn apply_built_ins(&mut self, grant: &Grant) -> bool {
        // The time that a grant's checks spent on the disk does not count.
        self.resolver = PathResolver::new(self.resolver.workspace, self.resolver.home);
        let is_confined = self.config.mode != Mode::FullAccess && !grant.escalate;
        let held = self.config.allow.iter().chain(&grant.permissions);
        let writable = held.filter(|permission| matches!(permission, Permission::Write(_)));
        let granted: Vec<_> = writable.filter_map(|permission| self.resolver.path_of(permission)).collect();
        let is_real = |danger: &Danger| match &danger.reach {
            Reach::Workspace | Reach::Remote => true,
            Reach::Outside(path) => !is_confined || granted.iter().any(|granted| path.starts_with(granted)),
            Reach::Host => !is_confined,
        };
        let (feeds, mut is_destructive) = (LazyCell::new(|| Feeds::of(self.script, self.resolver)), false);
        for command in &self.script.commands {
            let Some(danger) = dangers::of(command, self.resolver)
                .or_else(|| (command.program() == "xargs").then(|| feeds.danger_of(command))?)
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
            self.findings.push((Decision::Ask, format!("a redirection {}", DISK.effect)));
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
                || dangers::of(&named(), self.resolver)
                    .is_some_and(|named| Some(named) == dangers::of(command, self.resolver)))
            && self.resolver.has_time()
    }
}

pub(super) fn show(command: &Command) -> String {
    let quoted = command.words.iter().map(|word| {
        match word.is_fixed() && word.text.contains([' ', '\t', '\n', ';', '\'']) {
            true => shlex::try_quote(&word.text).unwrap_or_default(),
            false => (&*word.text).into(),
        }
    });
    quoted.collect::<Vec<_>>().join(" ")
}
