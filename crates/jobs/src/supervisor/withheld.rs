//! Tells a job's reader of the withheld variables that the job may have missed.

use stockade_policy::{Permission, Withheld};

const MAX_NAMED: usize = 10;

#[derive(Debug, Default)]
pub(super) struct Missed {
    pub notes: Vec<String>,
    /// The permissions that would pass on those which the script or its output names.
    pub permissions: Vec<String>,
}

/// Those whose names stand in one of `texts`.
pub(super) fn mentioned(withheld: &[Withheld], texts: [&str; 2]) -> Missed {
    let is_mentioned = |each: &&Withheld| texts.iter().any(|text| has_word(text, &each.name));
    let mut missed = Missed::default();
    for each in withheld.iter().filter(|each| each.is_of_use()).filter(is_mentioned).take(MAX_NAMED) {
        let name = &each.name;
        match permission_for(each) {
            _ if each.is_denied => missed.notes.push(format!(
                "{name} was withheld: the configuration's `deny` forbids it, and no permission overrides that."
            )),
            Some(permission) => {
                missed.notes.push(format!(
                    "{name} was withheld, since it looks like a credential. The permission {permission} passes it on. \
                     If it only goes in an HTTP header, {permission}@HOST is safer."
                ));
                missed.permissions.push(permission);
            }
            None => {}
        }
    }
    missed
}

/// For a failure that nothing else explains: a program need not name the variable that it lacks.
pub(super) fn reminder(withheld: &[Withheld]) -> Option<String> {
    let grantable = withheld.iter().filter(|each| each.is_of_use() && !each.is_denied);
    let all: Vec<String> = grantable.filter_map(permission_for).collect();
    let more = if all.len() > MAX_NAMED { ", and more that sandbox_status lists" } else { "" };
    let named = all[..all.len().min(MAX_NAMED)].join(", ");
    (!all.is_empty()).then(|| format!("Withheld variables, should it need one: {named}{more}."))
}

/// `None` for a name that no permission can spell.
fn permission_for(withheld: &Withheld) -> Option<String> {
    let permission = Permission::Secret(withheld.name.clone());
    Some(permission.to_string()).filter(|text| text.parse().as_ref() == Ok(&permission))
}

fn has_word(text: &str, name: &str) -> bool {
    let is_part = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.contains(name)
        && text
            .match_indices(name)
            .any(|(at, _)| !text[..at].ends_with(is_part) && !text[at + name.len()..].starts_with(is_part))
}
