//! Chooses the branch that a tip arrives as, so that the target loses no commit and no checkout changes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use gix_hash::ObjectId;

use super::Branch;
use super::fault::Fault;
use super::history::History;
use super::refs::{HEADS, Refs, parse_id, valid_name};
use super::repository::read_line;
use super::tips::{HEAD, Tip};

const FOLDER: &str = "stockade";
const MAX_LABEL_BYTES: usize = 100;
const MAX_NUMBER: usize = 10_000;

pub(super) struct Names<'a> {
    pub fork: u64,
    pub fork_name: &'a str,
    pub delivered: &'a [Branch],
    pub target: &'a Refs<'a>,
    pub checked_out: HashSet<PathBuf>,
    pub history: History<'a>,
    /// In this merge.
    pub chosen: HashSet<String>,
}

pub(super) struct Choice {
    pub branch: Branch,
    /// The target's branch is at the tip already.
    pub is_there: bool,
    /// Why it has another name than it should.
    pub note: Option<String>,
}

/// What the target has under a name.
enum Held {
    Nothing,
    Commit(ObjectId),
    /// A folder of branches, a symbolic ref, or anything else that is not ours to replace.
    Other,
}

impl Names<'_> {
    pub fn choose(&mut self, tip: &Tip) -> Result<Choice, Fault> {
        let wanted = format!("{FOLDER}/{}{}", self.fork_name, label(&tip.source));
        let is_own = |branch: &&Branch| branch.fork == self.fork && branch.source == tip.source;
        let last = self.delivered.iter().rfind(is_own).map(|branch| branch.name.clone());
        let mut problem = None;
        let stem = if self.is_folder_free()? {
            wanted.clone()
        } else {
            problem = last.is_none().then(|| format!("{FOLDER} is a branch itself"));
            wanted.replacen('/', "-", 1)
        };
        let numbered = (2..MAX_NUMBER).map(|number| format!("{stem}-{number}"));
        for name in last.into_iter().chain([stem.clone()]).chain(numbered) {
            match self.try_name(&name, name == wanted, tip)? {
                Err(why) => problem = problem.or_else(|| Some(format!("{name} {why}"))),
                Ok(choice) => {
                    let note =
                        problem.map(|problem| format!("The branch is called {name}, since {problem}."));
                    self.chosen.insert(name);
                    return Ok(Choice { note, ..choice });
                }
            }
        }
        Err(Fault::Limit("10,000 branches of one name"))
    }

    /// The inner error says why the name cannot be used.
    fn try_name(
        &mut self,
        name: &str,
        is_wanted: bool,
        tip: &Tip,
    ) -> Result<Result<Choice, &'static str>, Fault> {
        let whole = format!("{HEADS}/{name}");
        let path = valid_name(whole.as_bytes()).ok_or_else(|| Fault::Damaged(format!("the name {name}")))?;
        let last = self.delivered.iter().rfind(|branch| branch.name == name && branch.fork == self.fork);
        let is_for_another = self.chosen.contains(name) || last.is_some_and(|last| last.source != tip.source);
        let now = match self.held(path)? {
            Held::Nothing if !is_for_another => None,
            Held::Commit(now) if !is_for_another => Some(now),
            _ => return Ok(Err("is taken")),
        };
        let is_there = now == Some(tip.commit);
        if !is_there && self.checked_out.contains(path) {
            return Ok(Err("is checked out"));
        }
        // What the branch holds that no merge of this fork has put there.
        let foreign = match last.filter(|last| now.is_some() && parse_id(last.commit.as_bytes()) == now) {
            Some(last) => last.foreign.as_ref().and_then(|id| parse_id(id.as_bytes())),
            None if is_there => None,
            None if now.is_some() && !is_wanted && last.is_none() => return Ok(Err("is taken")),
            None => now,
        };
        if let Some(foreign) = foreign
            && self.history.leads_to(&[tip.commit], foreign, None)? != Some(true)
        {
            return Ok(Err("holds other commits"));
        }
        let branch = Branch {
            name: name.into(),
            commit: tip.commit.to_string(),
            fork: self.fork,
            source: tip.source.clone(),
            foreign: foreign.map(|id| id.to_string()),
        };
        Ok(Ok(Choice { branch, is_there, note: None }))
    }

    fn is_folder_free(&self) -> Result<bool, Fault> {
        let name = Path::new(HEADS).join(FOLDER);
        let is_file = self.target.repository.common.find(&name)?.is_some_and(|item| item.folder.0.is_empty());
        Ok(!is_file && !self.target.packed()?.contains_key(name.as_os_str()))
    }

    fn held(&self, name: &Path) -> Result<Held, Fault> {
        let (common, packed) = (&self.target.repository.common, self.target.packed()?);
        if common.find(name)?.is_some() {
            let line = Fault::skip(read_line(common, name))?.flatten();
            return Ok(line.and_then(|line| parse_id(&line)).map_or(Held::Other, Held::Commit));
        }
        let below = [name.as_os_str().as_encoded_bytes(), b"/"].concat();
        let is_blocked = name.parent() != Some(HEADS.as_ref()) && !self.is_folder_free()?
            || packed.keys().any(|other| other.as_encoded_bytes().starts_with(&below));
        let held = packed.get(name.as_os_str()).map_or(Held::Nothing, |id| Held::Commit(*id));
        Ok(if is_blocked { Held::Other } else { held })
    }
}

/// What follows the fork's name. It has no slash, which could make one branch the folder of another.
fn label(source: &str) -> String {
    if source == HEAD {
        return String::new();
    }
    let short = source.strip_prefix("refs/heads/").unwrap_or(source);
    let plain = short.replace(|letter: char| !letter.is_alphanumeric() && !"._".contains(letter), "-");
    let label = format!("--{}", &plain[..plain.floor_char_boundary(MAX_LABEL_BYTES)]);
    if valid_name(format!("{HEADS}/a{label}").as_bytes()).is_some() { label } else { label.replace('.', "-") }
}

#[test]
fn a_label_is_short_and_fits_in_a_branchs_name() {
    let labels =
        ["HEAD", "refs/heads/fix/v1.2", "refs/heads/$(x)'é", "worktree-a..b.lock", "stash"].map(label);
    assert_eq!(labels, ["", "--fix-v1.2", "----x--é", "--worktree-a--b-lock", "--stash"]);
    assert_eq!(label(&"語".repeat(80)).len(), 101);
}
